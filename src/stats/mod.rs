//! What the model and the sources produce: figures, notes and failures, as plain data.

mod array_usage;
mod counters;
mod digest;
mod failure;
mod note;
mod occupancy;

pub(crate) use array_usage::ArrayUsage;
pub use counters::*;
pub(crate) use digest::Digest;
pub(crate) use failure::{Amount, BlockNeed, Failure, StuckWait};
pub(crate) use note::{Feature, Note};
pub use occupancy::{Limit, Occupancy};
