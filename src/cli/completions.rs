use clap::CommandFactory;
use clap_complete::Shell;

use super::{Arguments, Output};
use crate::Result;

/// Print a script that completes commands and options in your shell
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(warpsim completions bash)")]
pub(super) struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Completions {
    pub(super) fn execute(self, out: &mut Output) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Arguments::command(), "warpsim", &mut script);
        out.print(String::from_utf8_lossy(&script))
    }
}
