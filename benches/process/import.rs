//! How fast text traces become `.wtrace`, and how large.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Command,
};

use crate::{Result, timing};

#[derive(clap::Args)]
pub(crate) struct Import {
    /// .traceg.xz files; the `xz` command must be installed
    #[arg(required = true)]
    traces: Vec<PathBuf>,
}

impl Import {
    pub(crate) fn run(&self) -> Result {
        let folder = tempfile::tempdir()?;
        let (text, converted) = (folder.path().join("kernel.traceg"), folder.path().join("kernel.wtrace"));
        let (mut seconds, mut megabytes) = ([0.0; 3], [0.0; 3]);
        for trace in &self.traces {
            let command = |mut command: Command, arguments: &[&Path]| {
                command.args(arguments);
                command
            };
            let unpack = || command(Command::new("xz"), &["-dc".as_ref(), trace]);
            let convert =
                |input: &Path| command(timing::warpsim(), &["convert".as_ref(), input, "-o".as_ref(), &converted]);
            unpack().stdout(File::create(&text)?).status()?;
            File::open(&text)?.sync_all()?;
            let times = timing::race([&mut convert(&text), &mut convert(trace), &mut unpack()], 3)?;
            for (index, path) in [&text, trace, &converted].into_iter().enumerate() {
                seconds[index] += times[index];
                megabytes[index] += path.metadata()?.len() as f64 / 1e6;
            }
        }
        let ([from_text, from_xz, unpacking], [text, xz, wtrace]) = (seconds, megabytes);
        println!(
            "{text:.0} MB of text imports at {:.0} MB/s, and `xz -dc` makes it at {:.0} MB/s.",
            text / from_text,
            text / unpacking
        );
        println!("Importing xz takes {:.2} times the slower of those.", from_xz / from_text.max(unpacking));
        println!("The traces take {xz:.1} MB as xz and {wtrace:.1} MB as .wtrace.");
        Ok(())
    }
}
