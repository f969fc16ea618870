//! Runs a sweep, whole or in parts that other machines can take.

use std::{
    fmt,
    num::NonZeroUsize,
    ops::Range,
    path::{Path, PathBuf},
};

use serde::Serialize;

use super::{Context, LaunchOptions, gpu::warn_of_losses, outputs::check_outputs};
use crate::{
    Config, Result,
    base::{
        atomic_file::{AtomicFile, Kind},
        text::{counted, printable},
    },
    render::{Format, Render, html},
    simulation::cores,
    study::sweep::{Checkpoint, Plan, Results, Sweep, SweepPart, Tuning, tidy_setting},
};

#[derive(Clone, Default)]
pub struct SweepRequest {
    /// Files to run, each with an optional `@WHICH`, or TOML files that describe the sweep.
    pub inputs: Vec<PathBuf>,
    /// A key and its values, which may be ranges, or several parted by commas.
    pub vary: Vec<(String, Vec<String>)>,
    pub baseline: Vec<(String, String)>,
    /// A built-in GPU or a file.
    pub gpu: Option<String>,
    /// For every point.
    pub settings: Vec<(String, String)>,
    pub kernels: Vec<String>,
    pub launch: LaunchOptions,
    pub fast: bool,
    pub threads: Option<NonZeroUsize>,
    /// For CSV, or for JSON if the name says so.
    pub output: Option<PathBuf>,
    pub html: Option<PathBuf>,
    /// Only for [`tune`](super::tune).
    pub tuning: Option<Tuning>,
}

#[derive(Serialize)]
pub struct Swept(Results);

fn ends_in(path: &Path, ending: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending))
}

impl SweepRequest {
    fn plan(&self) -> Result<Plan> {
        let mut plan = Plan {
            launch: self.launch.clone(),
            kernels: self.kernels.clone(),
            fast: self.fast,
            tuning: self.tuning.clone(),
            ..Plan::default()
        };
        for input in &self.inputs {
            if ends_in(input, "toml") { plan.read(input)? } else { plan.add_trace(input) }
        }
        plan.fixed.extend(self.gpu.clone().map(|gpu| ("gpu".to_owned(), gpu)));
        plan.fixed.extend(self.settings.iter().map(tidy_setting));
        plan.baseline.extend(self.baseline.iter().map(tidy_setting));
        for (key, values) in &self.vary {
            plan.vary(key, values.iter().flat_map(|value| value.split(',')))?;
        }
        Ok(plan)
    }

    /// Refuses the outputs that cannot be written too.
    fn checked_plan(&self, context: &dyn Context) -> Result<Plan> {
        let plan = self.plan()?;
        let config_files = plan.config_files();
        let inputs = self.inputs.iter().chain(&plan.traces).chain(&config_files).map(AsRef::as_ref);
        let outputs = [(&self.output, Kind::SweepResults), (&self.html, Kind::Page)];
        let outputs = outputs.into_iter().filter_map(|(path, kind)| Some((path.as_ref()?, kind)));
        check_outputs(inputs.chain(plan.launch.files()), outputs, context)?;
        Ok(plan)
    }

    pub(super) fn write_output(&self, results: &impl Render) -> Result<()> {
        let format = |path| if ends_in(path, "json") { Format::Json } else { Format::Csv };
        self.output.iter().try_for_each(|path| AtomicFile::write(path, &results.render(format(path))))
    }

    /// Gives `finish` the outcomes of all points: the `parts` that other machines have run, or else those of this one.
    /// With an output, this machine goes on from where an interrupted run stopped.
    pub(super) fn complete<T>(
        &self,
        parts: Option<Vec<SweepPart>>,
        context: &dyn Context,
        finish: impl FnOnce(&Sweep, Vec<SweepPart>) -> Result<T>,
    ) -> Result<T> {
        let plan = self.checked_plan(context)?;
        let checkpoint = self.output.as_deref().filter(|_| parts.is_none()).map(Checkpoint::open).transpose()?;
        let mut sweep = Sweep::new(&plan)?;
        warn_of_imported_configs(&plan, context);
        (sweep.threads, sweep.checkpoint) = (self.threads.map_or_else(cores, usize::from), checkpoint.as_ref());
        let parts = parts.map_or_else(|| run(&sweep, sweep.points(), context).map(|part| vec![part]), Ok)?;
        let finished = finish(&sweep, parts)?;
        checkpoint.map_or(Ok(()), Checkpoint::remove).map(|()| finished)
    }
}

fn warn_of_imported_configs(plan: &Plan, context: &dyn Context) {
    warn_of_losses(&Vec::from_iter(plan.gpus().filter_map(|gpu| Config::named(gpu).ok())), context);
}

fn run(sweep: &Sweep, points: Range<usize>, context: &dyn Context) -> Result<SweepPart> {
    sweep.run(points, &context.progress("importing"), &context.progress("sweeping"))
}

/// Runs it on this machine, or joins the `parts` that [`sweep_part`] gave.
pub fn sweep(request: &SweepRequest, parts: Option<Vec<SweepPart>>, context: &dyn Context) -> Result<Swept> {
    request.complete(parts, context, |sweep, parts| {
        let swept = Swept(sweep.results(parts)?);
        request.html.iter().try_for_each(|path| AtomicFile::write(path, &swept.page()))?;
        request.write_output(&swept).map(|()| swept)
    })
}

/// How many traces there are, and how many points for each. Points are numbered trace by trace.
pub fn sweep_shape(request: &SweepRequest, context: &dyn Context) -> Result<[usize; 2]> {
    Ok(Sweep::new(&request.checked_plan(context)?)?.shape())
}

/// Runs some points on one thread, and writes nothing.
pub fn sweep_part(request: &SweepRequest, points: Range<usize>, context: &dyn Context) -> Result<SweepPart> {
    run(&Sweep::new(&request.plan()?)?, points, context)
}

impl Swept {
    pub fn page(&self) -> String {
        html::sweep_page(&self.0)
    }

    /// A warning for those who do not read the text, which names them all.
    pub fn invalid_points(&self) -> Option<String> {
        let errors = Vec::from_iter(self.0.points.iter().filter_map(|point| point.error.as_ref()));
        let points = counted(errors.len() as u64, "point");
        Some(format!("{points} could not run, the first for this: {}", printable(errors.first()?)))
    }
}

impl fmt::Display for Swept {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Render for Swept {
    fn to_csv(&self) -> String {
        self.0.to_csv()
    }
}
