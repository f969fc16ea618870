use std::path::PathBuf;

use super::{
    Output,
    options::{self, SimulationOptions},
};
use crate::Result;

/// Simulate a trace, and report requests, hit rates, traffic and cycles
#[derive(clap::Args)]
pub(super) struct Run {
    /// A .wtrace, or an Accel-Sim .traceg or .traceg.xz
    trace: PathBuf,
    #[command(flatten)]
    options: SimulationOptions,
}

impl Run {
    pub(super) fn execute(self, out: &mut Output) -> Result<()> {
        let config = self.options.gpu.load(&[])?;
        let report = self.options.simulate(&options::open(&self.trace)?, &config)?;
        self.options.print(out, &report)
    }
}
