use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use signal_hook::{consts::TERM_SIGNALS, flag};

use super::{Output, options, progress};
use crate::{Result, source};

/// Import a trace once, into a .wtrace file that replays at full speed
#[derive(clap::Args)]
pub(super) struct Convert {
    /// An Accel-Sim .traceg or .traceg.xz
    input: PathBuf,
    /// The file to write; an earlier one is replaced only when the new one is whole
    #[arg(short, long, value_name = "OUT.wtrace")]
    output: PathBuf,
}

/// The first Ctrl-C asks the import to stop, so that its draft is removed. A second ends the process.
fn catch_interruption() -> Arc<AtomicBool> {
    let interrupted = Arc::new(AtomicBool::new(false));
    for &signal in TERM_SIGNALS {
        _ = flag::register_conditional_default(signal, interrupted.clone());
        _ = flag::register(signal, interrupted.clone());
    }
    interrupted
}

impl Convert {
    pub(super) fn execute(self, out: &mut Output) -> Result<()> {
        let (interrupted, bar) = (catch_interruption(), progress::bar("importing"));
        let progress = move |done, all| bar(done, all) && !interrupted.load(Relaxed);
        let trace = source::convert_with_progress(&self.input, &self.output, &progress)?;
        drop(progress);
        options::announce(out, &self.output, &trace)
    }
}
