use std::{num::NonZeroUsize, path::PathBuf};

use super::{
    Output,
    options::{FastOption, KernelOptions, WorkloadOptions},
};
use crate::{
    Result,
    jobs::{self, Context, SweepRequest},
    render::{Format, Render},
};

/// Run traces under every combination of some settings, on all cores
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  warpsim sweep a.wtrace b.wtrace --vary l1.size=32KiB,64KiB --vary l1.mshr.entries=8,64 -o results.csv
  warpsim sweep work.pattern --gpu 8800gtx --vary grid=16:208:16 --html staircase.html
  warpsim sweep study.toml

Keys are those of a config; `gpu`; and for patterns and CUDA kernels `grid`, `block`, `registers`, `shared_bytes`, `seed` and `define.NAME`.")]
pub(super) struct Sweep {
    /// Traces, .pattern files, .cu or .ptx files, each with an optional `@WHICH` in place of --kernel, or a .toml file that describes the sweep
    #[arg(required = true, value_name = "TRACE")]
    inputs: Vec<PathBuf>,
    /// A key and its values, which may be ranges such as 16:256:16; can be repeated
    #[arg(long, value_name = "KEY=A,B,...", value_parser = setting)]
    vary: Vec<(String, String)>,
    /// Normalise each point to the one with this value instead; can be repeated [default: every key's first]
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    baseline: Vec<(String, String)>,
    #[command(flatten)]
    gpu: SweepGpu,
    /// Change one setting at every point; can be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = setting)]
    set: Vec<(String, String)>,
    #[command(flatten)]
    kernels: KernelOptions,
    /// Points to run at a time; results do not depend on it [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    speed: FastOption,
    /// How to print the results
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Also write them as CSV, or as JSON if the name ends in .json. The same command then resumes an interrupted sweep
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Also write one page with plots, which works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    launch: WorkloadOptions,
}

// It has no default, because a sweep's file may name one.
#[derive(clap::Args)]
pub(super) struct SweepGpu {
    /// A built-in GPU or a config file [default: h100]
    #[arg(long, value_name = "NAME")]
    gpu: Option<String>,
    /// A file that describes the GPU, instead of --gpu
    #[arg(long, value_name = "FILE", conflicts_with = "gpu")]
    config: Option<PathBuf>,
}

impl SweepGpu {
    pub(super) fn name(self) -> Option<String> {
        self.gpu.or(self.config.map(|path| path.display().to_string()))
    }
}

pub(super) fn setting(text: &str) -> std::result::Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, as in l1.size=64KiB")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl Sweep {
    pub(super) fn execute(self, out: &mut Output, context: &dyn Context) -> Result<()> {
        let request = SweepRequest {
            inputs: self.inputs,
            vary: self.vary.into_iter().map(|(key, values)| (key, vec![values])).collect(),
            baseline: self.baseline,
            gpu: self.gpu.name(),
            settings: self.set,
            kernels: self.kernels.kernel,
            launch: self.launch.into(),
            threads: self.threads,
            fast: self.speed.fast,
            output: self.output,
            html: self.html,
            tuning: None,
        };
        let swept = jobs::sweep(&request, None, context)?;
        if let Some(warning) = swept.invalid_points().filter(|_| self.format != Format::Text) {
            context.warn(warning);
        }
        out.print(swept.render(self.format))
    }
}
