use std::{num::NonZeroUsize, path::PathBuf};

use clap::ArgMatches;

use super::{
    Output,
    options::{FastOption, WorkloadOptions},
};
use crate::{
    Error, Result,
    base::text::between_commas,
    jobs::{self, CompareRequest, Context, GpuBase, GpuChoice},
    render::{Format, Render},
};

/// Set traces and GPUs side by side, with their changes from the first
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  warpsim compare direct.wtrace staged.wtrace
  warpsim compare old.wtrace new.wtrace --fail-above 5%
  warpsim compare app.wtrace --gpu h100 --gpu h100,l1.size=64KiB --config mine.toml
  warpsim compare app.wtrace@3-5 app.wtrace@fused      launches of one trace, which share L2
  warpsim compare scale.wtrace+add.wtrace fused.wtrace  the sum of several files, each run from cold")]
pub(super) struct Compare {
    /// A trace, a .pattern file, or a .cu or .ptx file; `@WHICH` picks its launches or kernels as --kernel does elsewhere, and `+` adds another
    #[arg(required = true, value_name = "TRACE")]
    traces: Vec<String>,
    /// A built-in GPU or a file, then any changes after commas; can be repeated [default: h100]
    #[arg(long, value_name = "NAME[,KEY=VALUE]...")]
    gpu: Vec<String>,
    /// A file that describes a GPU; can be repeated
    #[arg(long, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Change one setting of every GPU; can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Threads to simulate on; results do not depend on it [default: one for each core, up to 16]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    speed: FastOption,
    /// Exit with status 3 if a kernel of the second trace is slower than in the first by more than this, as in 5%
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    fail_above: Option<f64>,
    /// How to print the results
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    format: Format,
    /// Also write one page that works offline, with each column's findings and pictures
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    launch: WorkloadOptions,
}

/// Without its sign, 0.05 could be meant as 5%.
fn percentage(typed: &str) -> std::result::Result<f64, &'static str> {
    let number = typed.trim().strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    number
        .filter(|own| (0.0..1e6).contains(own))
        .map(|own| own / 100.0)
        .ok_or("write a percentage with its sign, as in 5%")
}

fn gpu_with_settings(typed: &str) -> Result<GpuChoice> {
    let mut words = between_commas(typed, "[", "]").into_iter().map(String::from);
    let gpu = GpuChoice { base: GpuBase::Named(words.next().unwrap_or_default()), settings: words.collect() };
    if gpu.settings.iter().any(|word| !word.contains('=')) {
        return Err(Error::input("only KEY=VALUE can follow a GPU's name; repeat --gpu for another GPU"));
    }
    Ok(gpu)
}

impl Compare {
    /// In the order in which they were typed.
    fn gpus(&self, matches: &ArgMatches) -> Result<Vec<GpuChoice>> {
        let positions = |flag| matches.indices_of(flag).into_iter().flatten();
        let file = |path: &PathBuf| Ok(GpuChoice { base: GpuBase::File(path.clone()), settings: Vec::new() });
        let named = positions("gpu").zip(self.gpu.iter().map(|typed| gpu_with_settings(typed)));
        let mut gpus = Vec::from_iter(named.chain(positions("config").zip(self.config.iter().map(file))));
        gpus.sort_by_key(|(position, _)| *position);
        gpus.into_iter().map(|(_, gpu)| gpu).collect()
    }

    pub(super) fn execute(self, out: &mut Output, context: &dyn Context, matches: &ArgMatches) -> Result<()> {
        let request = CompareRequest {
            gpus: self.gpus(matches)?,
            traces: self.traces,
            settings: self.set,
            launch: self.launch.into(),
            threads: self.threads,
            fast: self.speed.fast,
            attribute: self.html.is_some(),
            html: self.html,
            tolerance: self.fail_above,
        };
        let compared = jobs::compare(&request, context)?;
        let regressions = compared.regressions();
        out.status = (!regressions.is_empty()).then_some(3);
        regressions.into_iter().filter(|_| self.format != Format::Text).for_each(|line| context.warn(line));
        out.print(compared.render(self.format))
    }
}
