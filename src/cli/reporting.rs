//! The options of `run`, which `pattern` and `exec` have too.

use std::path::{Path, PathBuf};

use super::{
    Output,
    options::{FastOption, SimulationOptions},
    output::announcement,
};
use crate::{
    Result,
    jobs::{self, By, Context, RunRequest, Source},
    render::{Format, Render},
};

#[derive(clap::Args)]
pub(super) struct Reporting {
    #[command(flatten)]
    pub simulation: SimulationOptions,
    #[command(flatten)]
    speed: FastOption,
    /// Print every launch in full, and every row of a program's tables
    #[arg(long)]
    all: bool,
    /// Add what matters most in each kernel, with remedies, and the costs of its lines
    #[arg(long, help_heading = "Explaining costs")]
    why: bool,
    /// Break costs down; can be repeated, or joined by commas
    #[arg(
        long,
        value_enum,
        ignore_case = true,
        value_delimiter = ',',
        value_name = "WHAT",
        help_heading = "Explaining costs"
    )]
    by: Vec<By>,
    /// Split misses into first touch, capacity and conflict, and draw miss-ratio curves
    #[arg(long, help_heading = "Explaining costs")]
    misses: bool,
    /// Show this source file's text beside its lines' costs; can be repeated
    #[arg(long, value_name = "FILE", help_heading = "Explaining costs")]
    source: Vec<PathBuf>,
    /// Also write the findings and breakdowns, with pictures, as one page that works offline
    #[arg(long, value_name = "FILE", help_heading = "Explaining costs")]
    html: Option<PathBuf>,
    /// Write the launches' time line as JSON that Perfetto and chrome://tracing open
    #[arg(long, value_name = "FILE", help_heading = "Exporting")]
    timeline: Option<PathBuf>,
    /// Write DRAM's requests for Ramulator 2's LoadStoreTrace front end
    #[arg(long, value_name = "FILE", help_heading = "Exporting")]
    ramulator: Option<PathBuf>,
    /// Write DRAM's requests for DRAMsim3
    #[arg(long, value_name = "FILE", help_heading = "Exporting")]
    dramsim3: Option<PathBuf>,
    /// The memory clock that DRAMsim3's times count: 1000 / tCK of its config
    #[arg(long, value_name = "MHZ", default_value_t = 1000, requires = "dramsim3", help_heading = "Exporting")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    dramsim3_mhz: u32,
}

impl Reporting {
    /// The options that only a simulation can honour.
    pub(super) const OUTPUTS: [&str; 9] =
        ["all", "why", "by", "misses", "source", "html", "timeline", "ramulator", "dramsim3"];

    pub(super) fn into_request(self) -> (RunRequest, Format) {
        let SimulationOptions { gpu, kernels, threads, format } = self.simulation;
        let request = RunRequest {
            gpu: gpu.into(),
            kernels: kernels.kernel,
            threads,
            fast: self.speed.fast,
            findings: self.why,
            is_data: format == Format::Json,
            by: self.by,
            misses: self.misses,
            source_files: self.source,
            all: self.all,
            html: self.html,
            timeline: self.timeline,
            ramulator: self.ramulator,
            dramsim3: self.dramsim3.map(|path| (path, self.dramsim3_mhz)),
        };
        (request, format)
    }

    pub(super) fn run(self, source: &Source, out: &mut Output, context: &dyn Context) -> Result<()> {
        let (request, format) = self.into_request();
        let simulated = jobs::run(source, &request, context)?;
        out.print(simulated.render(format))?;
        out.check_answered(&simulated.failures)
    }

    /// Writes the trace in place of a report.
    pub(super) fn write(self, source: &Source, path: &Path, out: &mut Output, context: &dyn Context) -> Result<()> {
        let trace = jobs::write_trace(source, &self.simulation.gpu.into(), path, self.speed.fast, context)?;
        out.print(announcement(path, &trace))?;
        out.print_notes(trace.launches().flat_map(|launch| &launch.notes))
    }
}
