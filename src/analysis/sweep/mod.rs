//! Runs every trace under every combination of some settings, a point on each core.

mod checkpoint;
mod plan;
mod results;

use std::{
    collections::BTreeSet,
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

pub(crate) use checkpoint::Checkpoint;
use hashbrown::HashMap;
pub(crate) use plan::{Plan, setting};
pub(crate) use results::Results;
use serde::{Deserialize, Serialize};

use super::{
    measures::{Measures, measures},
    workload::{Launching, Workload},
};
use crate::{Config, Error, Progress, Result, Simulation, Trace, source::ptx::is_kernel_file};

/// What one point gave.
#[derive(Clone, Serialize, Deserialize)]
struct Outcome {
    measures: Measures,
    total: serde_json::Value,
    notes: BTreeSet<String>,
}

/// Holds the message of an invalid point.
type Checked<T> = std::result::Result<T, String>;

/// Bad input spoils only its own point. A failure of the machine ends the sweep.
fn checked<T>(result: Result<T>) -> Result<Checked<T>> {
    match result {
        Err(error) if error.is_bad_input() => Ok(Err(error.to_string())),
        other => other.map(Ok),
    }
}

/// A trace, or a pattern or kernel with one launch. It is made when a point first needs it, and once.
struct Subject<'a> {
    workload: &'a Workload,
    stamp: u64,
    launch: Launching,
    trace: OnceLock<Result<Arc<Trace>>>,
}

pub(crate) struct Sweep<'a> {
    pub plan: &'a Plan,
    pub threads: usize,
    pub checkpoint: Option<&'a Checkpoint>,
}

impl Sweep<'_> {
    /// `importing` is told of each trace's import, and `progress` of the points done.
    pub(crate) fn run(&self, importing: Progress, progress: Progress) -> Result<Results> {
        let (plan, combinations, baseline) = (self.plan, self.plan.combinations()?, self.plan.baseline_positions()?);
        plan.launch.check_applies(&plan.traces, plan.fixed.iter().any(|(key, _)| plan::is_for_patterns(key)))?;
        let varies_launch = plan.varied.iter().any(|(key, _)| plan::is_for_patterns(key));
        plan.traces.iter().try_for_each(|path| Launching::default().check_applies(&[path], varies_launch))?;
        let settings: Vec<_> = combinations.iter().map(|combination| plan.settings(combination)).collect();
        let resolve =
            |varied: &Vec<_>| checked(plan.config(varied).and_then(|config| Ok((config, plan.launch(varied)?))));
        let resolved = settings.iter().map(resolve).collect::<Result<Vec<_>>>()?;
        if let (Err(first), true) = (&resolved[0], resolved.iter().all(Checked::is_err)) {
            return Err(Error::input(first));
        }
        let workloads = plan.traces.iter().map(|path| Workload::open(path, importing)).collect::<Result<Vec<_>>>()?;
        let texts = workloads.iter().filter_map(Workload::pattern);
        // A macro may be for a kernel's headers.
        let checks = usize::from(!plan.traces.iter().any(|path| is_kernel_file(path)));
        resolved.iter().flatten().take(checks).try_for_each(|(_, launch)| launch.check_defines(texts.clone()))?;
        let (mut subjects, mut known, mut points) = (Vec::new(), HashMap::new(), Vec::new());
        // A new build may give other results, or have other policies.
        let program = checkpoint::stamp(&std::env::current_exe().unwrap_or_default());
        for (position, (workload, path)) in workloads.iter().zip(&plan.traces).enumerate() {
            points.extend(resolved.iter().map(|resolved| {
                let (config, launch) = resolved.as_ref().map_err(String::clone)?;
                let launch = launch.for_file(path, &plan.kernels, config);
                let subject = *known.entry((position, launch.clone())).or_insert_with(|| {
                    let inputs = self
                        .checkpoint
                        .map(|_| (workload.stamp(&launch), launch.files().map(checkpoint::stamp).collect::<Vec<_>>()));
                    let stamp = checkpoint::key((&program, inputs, &plan.kernels));
                    subjects.push(Subject { workload, stamp, launch, trace: OnceLock::new() });
                    subjects.len() - 1
                });
                Ok((subject, config))
            }));
        }
        let outcomes = self.run_points(&subjects, &points, progress)?;
        if let (Err(first), true) = (&outcomes[0], outcomes.iter().all(Checked::is_err)) {
            return Err(Error::input(first));
        }
        let paths: Vec<&Path> = plan.traces.iter().map(AsRef::as_ref).collect();
        let configs: Vec<_> =
            resolved.iter().map(|resolved| resolved.as_ref().ok().map(|(config, _)| config)).collect();
        Ok(Results::new(plan, &super::workload::labels(&paths), (&combinations, &baseline), &configs, &outcomes))
    }

    fn run_points(
        &self,
        subjects: &[Subject],
        points: &[Checked<(usize, &Config)>],
        progress: Progress,
    ) -> Result<Vec<Checked<Outcome>>> {
        let (workers, next) = (self.threads.min(points.len()), AtomicUsize::new(0));
        let (sender, receiver) = crossbeam::channel::unbounded();
        let work = |sender: crossbeam::channel::Sender<_>| {
            while let Some((position, point)) =
                Some(next.fetch_add(1, Relaxed)).and_then(|position| Some((position, points.get(position)?)))
            {
                let outcome = match point {
                    Ok((subject, config)) => self.run_point(&subjects[*subject], config, self.threads / workers),
                    Err(message) => Ok(Err(message.clone())),
                };
                if sender.send((position, outcome)).is_err() {
                    return;
                }
            }
        };
        let finished = crossbeam::scope(|scope| {
            std::iter::repeat_n(sender, workers).for_each(|sender| _ = scope.spawn(|_| work(sender)));
            let mut done = Vec::new();
            for (position, outcome) in receiver {
                done.push((position, outcome?));
                progress(done.len() as u64, points.len() as u64);
            }
            done.sort_by_key(|(position, _)| *position);
            Ok(done.into_iter().map(|(_, outcome)| outcome).collect())
        });
        finished.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn run_point(&self, subject: &Subject, config: &Config, threads: usize) -> Result<Checked<Outcome>> {
        let key = checkpoint::key((subject.stamp, &subject.launch, config.to_toml()));
        if let Some(outcome) = self.checkpoint.and_then(|checkpoint| checkpoint.get(key)) {
            return Ok(Ok(outcome));
        }
        let simulate = || {
            let trace = subject.trace.get_or_init(|| subject.workload.trace(&subject.launch, &|_, _| true)).clone()?;
            let selectors = if subject.launch.kernels.is_empty() { &self.plan.kernels[..] } else { &[] };
            let report = Simulation::new(&trace, config).kernels(trace.select(selectors)?).threads(threads).run()?;
            let notes = report.kernels.iter().flat_map(|kernel| kernel.notes.clone()).collect();
            Ok(Outcome { measures: measures(&report), total: serde_json::json!(report.total), notes })
        };
        let outcome = checked(simulate())?;
        self.checkpoint
            .zip(outcome.as_ref().ok())
            .map_or(Ok(()), |(checkpoint, outcome)| checkpoint.put(key, outcome))?;
        Ok(outcome)
    }
}
