//! A trace-driven simulator of NVIDIA GPU memory hierarchies.
//!
//! ```
//! use warpsim::{Config, Simulation};
//!
//! let trace = warpsim::open("traces/h100/overlap_one_warp.wtrace")?;
//! let report = Simulation::new(&trace, &Config::preset("h100")?).run()?;
//! let lookups = &report.kernels[0].counters.l1.load;
//! assert_eq!((lookups.hit, lookups.merged, lookups.miss), (0, 42, 6));
//! # Ok::<(), warpsim::Error>(())
//! ```
//!
//! [`trace`] has what it takes to write or read a trace, [`report`] what a simulation counts, and [`policy`] a way to try
//! a cache policy of your own.

mod analysis;
mod bits;
pub mod cli;
mod config;
mod demangle;
mod draft;
mod error;
mod model;
pub mod policy;
pub mod report;
mod signals;
mod simulation;
mod source;
mod text;
pub mod trace;

pub use config::Config;
pub use error::{Error, Result};
#[doc(hidden)]
pub use model::floor;
#[doc(no_inline)]
pub use report::Report;
pub use simulation::Simulation;
pub use source::{convert, open};
#[doc(no_inline)]
pub use trace::Trace;

/// Is told how much of how much is done, and stops the work by returning false.
type Progress<'a> = &'a dyn Fn(u64, u64) -> bool;

#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { cases, rng_seed, failure_persistence: None, ..Default::default() }
}
