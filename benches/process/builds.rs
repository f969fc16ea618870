//! This build against another, on one thread.

use std::{path::PathBuf, process::Command};

use crate::{Result, timing};

#[derive(clap::Args)]
pub(crate) struct Builds {
    /// The other build's warpsim
    other: PathBuf,
    /// How often each runs
    #[arg(long, default_value_t = 21)]
    rounds: usize,
    /// Traces to replay instead of the ten of the comparison with Accel-Sim
    traces: Vec<PathBuf>,
}

impl Builds {
    pub(crate) fn run(&self) -> Result {
        println!("| Trace | The other build, ms | This build, ms | Speed-up |\n|---|--:|--:|--:|");
        let mut gains = Vec::new();
        for trace in timing::given_or_bundled(&self.traces, &timing::TEN_TRACES) {
            let (mut other, mut own) = (Command::new(&self.other), timing::run_command(&trace, 1));
            let [other, own] = timing::race([other.args(own.get_args()), &mut own], self.rounds)?;
            println!("| `{}` | {:.1} | {:.1} | {:.2} |", timing::case(&trace), other * 1e3, own * 1e3, other / own);
            gains.push(other / own);
        }
        println!("| Geometric mean | | | {:.2} |", timing::geometric_mean(&gains));
        Ok(())
    }
}
