//! Runs every source on every GPU, to set them side by side.

use std::{
    fmt,
    iter::repeat,
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use hashbrown::HashMap;
use serde::Serialize;

use super::{Context, GpuChoice, LaunchOptions, gpu::warn_of_losses, outputs::check_outputs, simulation};
use crate::{
    Config, Error, Report, Result,
    base::atomic_file::{AtomicFile, Kind},
    render::{Render, html},
    study::{
        comparison::{Comparison, Run},
        regression::Regression,
        workload::{Workload, file_and_choice, labels},
    },
};

#[derive(Default)]
pub struct CompareRequest {
    /// Each is a file. `@WHICH` picks its launches or kernels, and `+` adds another.
    pub traces: Vec<String>,
    /// If empty, the default one.
    pub gpus: Vec<GpuChoice>,
    /// For every GPU, before its own.
    pub settings: Vec<String>,
    pub launch: LaunchOptions,
    pub threads: Option<NonZeroUsize>,
    pub fast: bool,
    /// Whether the page is to have findings and breakdowns.
    pub attribute: bool,
    pub html: Option<PathBuf>,
    /// The share by which a kernel of the second run may be slower than in the first.
    pub tolerance: Option<f64>,
}

#[derive(Serialize)]
#[serde(transparent)]
pub struct Compared {
    comparison: Comparison,
    #[serde(skip)]
    runs: Vec<Run>,
}

/// A file, and the launches that are picked from it.
type Term<'a> = (&'a Path, Option<&'a str>);

/// The files that an argument adds up. A file's own name may have `+` or `@` in it.
fn terms(argument: &str) -> Vec<Term<'_>> {
    let whole = file_and_choice(argument);
    if whole.0.exists() { vec![whole] } else { argument.split('+').map(file_and_choice).collect() }
}

impl CompareRequest {
    fn configs(&self) -> Result<Vec<Config>> {
        let load = |gpu: &GpuChoice| {
            let settings = repeat("--set").zip(&self.settings).chain(repeat("--gpu").zip(&gpu.settings));
            gpu.base.load()?.with_options(settings)
        };
        self.gpus.iter().chain(self.gpus.is_empty().then_some(&GpuChoice::default())).map(load).collect()
    }

    /// `paths` are the sums' files, sorted. Each is opened once, and traced once for each launch.
    fn runs(&self, sums: &[Vec<Term>], paths: &[&Path], configs: &[Config], context: &dyn Context) -> Result<Vec<Run>> {
        let open = |path: &&Path| Workload::open(path, &context.progress("importing"));
        let workloads = paths.iter().map(open).collect::<Result<Vec<_>>>()?;
        let labels = labels(paths);
        let position = |path| paths.partition_point(|known| *known < path);
        let (mut traces, mut runs) = (HashMap::new(), Vec::new());
        for (sum, config) in sums.iter().flat_map(|sum| configs.iter().map(move |config| (sum, config))) {
            let (mut reports, mut names) = (Vec::new(), Vec::new());
            for &(path, which) in sum {
                let selectors = Vec::from_iter(which.into_iter().flat_map(|which| which.split(',')).map(String::from));
                let launch = self.launch.fast_if(self.fast).for_file(path, &selectors, config);
                let selectors = if launch.kernels.is_empty() { selectors } else { Vec::new() };
                let make = || workloads[position(path)].trace(&launch, &context.progress("tracing"));
                let (trace, _) = traces.entry((path, launch.clone())).or_insert_with(make).clone()?;
                let simulation = simulation(&trace, config, &selectors, self.threads)?.fast_if(self.fast);
                let simulation = if self.attribute || self.tolerance.is_some() {
                    simulation.attribute().findings_if(self.attribute)
                } else {
                    simulation
                };
                reports.push(simulation.run_with(&context.progress("simulating"), None)?);
                names.push(labels[position(path)].clone() + &which.map_or(String::new(), |which| format!("@{which}")));
            }
            runs.push(Run { label: names.join("+"), config: config.clone(), report: Report::in_turn(config, reports) });
        }
        Ok(runs)
    }
}

pub fn compare(request: &CompareRequest, context: &dyn Context) -> Result<Compared> {
    let configs = request.configs()?;
    warn_of_losses(&configs, context);
    let sums = Vec::from_iter(request.traces.iter().map(|argument| terms(argument)));
    if sums.len() * configs.len() < 2 {
        return Err(Error::input("there is nothing to compare it with; add a trace, or give --gpu or --config twice"));
    } else if sums.len() * configs.len() > 2 && request.tolerance.is_some() {
        return Err(Error::input(
            "--fail-above sets one run against another; give the old trace and the new, on one GPU",
        ));
    }
    let mut paths = Vec::from_iter(sums.iter().flatten().map(|(path, _)| *path));
    paths.sort();
    paths.dedup();
    request.launch.check_applies(&paths, false)?;
    let inputs = paths.iter().copied().chain(configs.iter().flat_map(Config::files)).chain(request.launch.files());
    check_outputs(inputs, request.html.iter().map(|path| (path, Kind::Page)), context)?;
    let runs = request.runs(&sums, &paths, &configs, context)?;
    let mut comparison = Comparison::new(&runs);
    if let Some(tolerance) = request.tolerance {
        if let Some(run) = runs.iter().find(|run| run.report.total.kernels_withheld > 0) {
            return Err(Error::input(format!(
                "{} has launches without a time, which --fail-above cannot judge; pick the others with @",
                run.label
            )));
        }
        comparison.regressions = Some(Regression::all(&runs[0].report, &runs[1].report, tolerance));
    }
    let compared = Compared { comparison, runs };
    request.html.iter().try_for_each(|path| AtomicFile::write(path, &compared.page()))?;
    Ok(compared)
}

impl Compared {
    /// A line for each kernel that is slower than the limit allows.
    pub(crate) fn regressions(&self) -> Vec<String> {
        self.comparison.regressions.iter().flatten().map(ToString::to_string).collect()
    }

    pub fn page(&self) -> String {
        html::comparison_page(&self.comparison, &self.runs)
    }
}

impl fmt::Display for Compared {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.comparison.fmt(f)
    }
}

impl Render for Compared {
    fn to_csv(&self) -> String {
        self.comparison.to_csv()
    }
}
