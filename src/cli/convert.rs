use std::path::PathBuf;

use super::{Output, output::announcement};
use crate::{
    Result,
    jobs::{self, Context, GpuChoice, Source},
};

/// Import a trace once, into a .wtrace file that replays at full speed
#[derive(clap::Args)]
pub(super) struct Convert {
    /// Accel-Sim's kernelslist, kernel file or folder, an NVBit mem_trace log, CUTracer's NDJSON or folder, or a CSV of
    /// lane accesses; plain, xz, zstd or gzip. An older .wtrace is written anew, with each launch that repeats stored once
    input: PathBuf,
    /// The file to write; an earlier one is replaced only when the new one is whole
    #[arg(short, long, value_name = "OUT.wtrace")]
    output: PathBuf,
}

impl Convert {
    pub(super) fn execute(self, out: &mut Output, context: &dyn Context) -> Result<()> {
        let trace = jobs::write_trace(&Source::Trace(self.input), &GpuChoice::default(), &self.output, false, context)?;
        out.print(announcement(&self.output, &trace))
    }
}
