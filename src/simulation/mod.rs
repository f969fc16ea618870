//! Runs a trace's launches through one GPU.

mod host;
mod reporter;
mod schedule;
mod stream_order;

use std::sync::Arc;

use host::Host;
use reporter::Reporter;
use schedule::{Demand, schedule};

use crate::{
    Config, Report, Result, Trace,
    analysis::{attribution::ObservedLaunch, units::Units},
    base::Progress,
    model::{Gpu, LaunchStats, Observer, Transfer, Unobserved, types::Cycle},
    observe::{
        Observations, ObserveOptions, Profiler, Sites,
        warp_log::{Followed, WarpLog},
    },
    report::{Bound, KernelReport},
    trace::{Event, Kernel},
};

/// More threads than this wait for each other longer than they work.
const MOST_DEFAULT_THREADS: usize = 16;

/// A simulation about to run.
#[derive(Clone)]
#[must_use]
pub struct Simulation<'a> {
    trace: &'a Trace,
    config: &'a Config,
    threads: Option<usize>,
    kernels: Vec<usize>,
    observed: ObserveOptions,
    keeps_going: bool,
}

/// Takes DRAM's transfers as they happen.
pub(crate) type TransferSink<'a> = &'a mut dyn FnMut(&[Transfer]) -> Result<()>;

impl<'a> Simulation<'a> {
    /// Every launch of `trace`, from cold caches. Those [marked](crate::trace::Marks) as warm-up run, and are not reported.
    pub fn new(trace: &'a Trace, config: &'a Config) -> Self {
        let kernels = trace.launches().enumerate().filter(|(_, launch)| !launch.marks.warm_up).map(|(index, _)| index);
        Self {
            trace,
            config,
            threads: None,
            kernels: kernels.collect(),
            observed: ObserveOptions::default(),
            keeps_going: false,
        }
    }

    /// How many threads to use, instead of one for each core. Results do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Reports only the launches at these indices, in this order. Those that are passed over still run, to leave L2 as
    /// they would, unless `l2.keep_between_kernels` is false.
    pub fn kernels(self, indices: impl IntoIterator<Item = usize>) -> Self {
        Self { kernels: indices.into_iter().collect(), ..self }
    }

    /// Also fills in each kernel's [`attribution`](crate::report::KernelReport::attribution). No other result changes.
    pub fn attribute(mut self) -> Self {
        self.observed.sites = true;
        self
    }

    /// The same, with the causes of misses and miss-ratio curves. This remembers every line that is touched.
    pub fn attribute_misses(mut self) -> Self {
        self.observed.all_reuse = true;
        self.attribute()
    }

    /// Gives a launch that cannot be replayed a [`failure`](KernelReport::failure) and goes on, where the run would end
    /// with that error. It still does if no other launch has an answer.
    pub fn keep_going(self) -> Self {
        Self { keeps_going: true, ..self }
    }

    /// Runs it. A launch that could not be traced has a [`failure`](KernelReport::failure), and no results.
    pub fn run(&self) -> Result<Report> {
        self.run_with(&|_, _| true, None)
    }

    pub(crate) fn run_with(&self, progress: Progress, sink: Option<TransferSink>) -> Result<Report> {
        let options = ObserveOptions { dram_transfers: sink.is_some(), ..self.observed.clone() };
        let launches = self.with_warm_up()?;
        let mut no_sink = |_: &[Transfer]| Ok(());
        let reporter = self.reporter(&launches, progress, sink.unwrap_or(&mut no_sink));
        if options.any() {
            return Ok(self.run_observed(&launches, reporter, &options)?.0);
        }
        self.run_launches(
            &launches,
            reporter,
            || Unobserved,
            |gpu, kernel, _, reporter| Ok(self.report(kernel, &gpu.run(kernel, None, reporter)?)),
        )
    }

    /// Returns no log if the trace lacks the block.
    pub(crate) fn follow(&self, followed: Followed, progress: Progress) -> Result<(Report, Option<Box<WarpLog>>)> {
        let options = ObserveOptions { followed: Some(followed), ..Default::default() };
        let launches = self.with_warm_up()?;
        self.run_observed(&launches, self.reporter(&launches, progress, &mut |_| Ok(())), &options)
    }

    fn reporter<'r>(&self, launches: &[(usize, bool)], progress: Progress<'r>, sink: TransferSink<'r>) -> Reporter<'r> {
        let records = launches.iter().map(|&(index, _)| self.trace.records(index)).fold(0, u64::saturating_add);
        Reporter::new(progress, sink, records)
    }

    /// Each launch to run, and whether it is reported.
    fn with_warm_up(&self) -> Result<Vec<(usize, bool)>> {
        let count = self.trace.launches().count();
        let mut all = Vec::new();
        let mut next = 0;
        for &index in &self.kernels {
            if index >= count {
                return Err(self.trace.no_such_kernel(index));
            }
            let passed = (next..index).filter(|_| self.config.hardware.l2.keep_between_kernels);
            all.extend(passed.map(|own| (own, false)).chain([(index, true)]));
            next = next.max(index + 1);
        }
        Ok(all)
    }

    fn run_observed(
        &self,
        launches: &[(usize, bool)],
        reporter: Reporter,
        options: &ObserveOptions,
    ) -> Result<(Report, Option<Box<WarpLog>>)> {
        let (mut host, mut warp_log) = (Host::new(self.trace), None);
        let profiler = || Profiler::new(&self.config.hardware, options);
        let report = self.run_launches(launches, reporter, profiler, |gpu, kernel, is_reported, reporter| {
            let arrays = if options.sites { host.arrays_at(kernel.index) } else { &[] };
            let sites = Arc::new(Sites::new(arrays, kernel.instructions().len()));
            let mut observations = Observations::default();
            gpu.for_each_observer(|profiler| profiler.prepare(kernel.index, &sites));
            let stats = gpu.run(kernel, None, reporter);
            gpu.for_each_observer(|profiler| profiler.hand_in(&mut observations));
            warp_log = observations.warp_log.take();
            let stats = stats?;
            let mut report = self.report(kernel, &stats);
            if options.sites && is_reported {
                let config = self.config;
                let by_site = stats.by_site;
                let owners = sites.owners()?;
                let launch = ObservedLaunch { config, kernel, report: &report, arrays, by_site, owners, observations };
                report.attribution = Some(launch.attribute(options.all_reuse));
            }
            Ok(report)
        })?;
        Ok((report, warp_log))
    }

    fn report(&self, kernel: &Kernel, stats: &LaunchStats) -> KernelReport {
        let mut report = KernelReport {
            blocks: kernel.stored_blocks(),
            warp_instructions: kernel.warp_instructions(),
            cycles: stats.cycles,
            drain_cycles: stats.drain_cycles,
            cold_start_cycles: stats.cold_start_cycles,
            busiest_sm_cycles: stats.busiest_sm_cycles,
            microseconds: stats.microseconds,
            occupancy: stats.occupancy.clone(),
            counters: stats.counters.clone(),
            ..KernelReport::new(kernel.index, kernel.launch())
        };
        report.bound = Bound::of(Units::new(&self.config.hardware, &report).uses());
        report.notes.extend(stats.notes.iter().map(ToString::to_string));
        report
    }

    /// `replay` runs one launch, and is told whether that is reported.
    fn run_launches<O: Observer>(
        &self,
        launches: &[(usize, bool)],
        mut reporter: Reporter,
        observer: impl Fn() -> O,
        mut replay: impl FnMut(&mut Gpu<O>, &Kernel, bool, &mut Reporter) -> Result<KernelReport>,
    ) -> Result<Report> {
        let hardware = &self.config.hardware;
        let threads = self.threads.unwrap_or_else(|| cores().min(MOST_DEFAULT_THREADS));
        let mut gpu = Gpu::new(hardware, threads, &observer)?;
        let host = Host::new(self.trace);
        let traced = Vec::from_iter(self.trace.launches());
        let mut reports = Vec::new();
        let mut demands = Vec::new();
        let mut first_error = None;
        let mut lost = None;
        for &(index, is_reported) in launches {
            if !hardware.l2.keep_between_kernels && gpu.now() > Cycle::ZERO {
                gpu = Gpu::new(hardware, threads, &observer)?;
            }
            for event in host.events_before(index) {
                if let Event::HostCopy { address, bytes } = *event {
                    gpu.copy_from_host(address, bytes);
                }
            }
            let launch = traced[index];
            reporter.begin_launch(gpu.now(), is_reported && !launch.marks.traffic_missing);
            let replayed = match launch.failure {
                Some(_) => Ok(KernelReport::new(index, launch)),
                None => self.trace.kernel(index).and_then(|kernel| {
                    replay(&mut gpu, &kernel, is_reported, &mut reporter).map_err(|error| kernel.blame(error))
                }),
            };
            let mut report = match replayed {
                Err(error) if (self.keeps_going || !is_reported) && error.is_bad_input() => {
                    let failure = Some(error.without_place());
                    first_error = first_error.or(is_reported.then_some(error));
                    KernelReport { failure, ..KernelReport::new(index, launch) }
                }
                report => report?,
            };
            reporter.end_launch(gpu.now(), self.trace.records(index));
            demands.push((index, Demand::of(hardware, &report).filter(|_| is_reported || !launch.marks.warm_up)));
            if is_reported {
                let note =
                    |lost| format!("Kernel {lost} before it has no answer, so L2 lacks what that one left there.");
                report.notes.extend(lost.take().map(note));
                reports.push(report);
            } else if report.is_withheld() {
                lost = Some(index);
            }
        }
        let spans = schedule(self.trace, hardware, &demands).into_iter().zip(launches);
        for (report, (span, _)) in reports.iter_mut().zip(spans.filter(|(_, (_, is_reported))| *is_reported)) {
            (report.start_microseconds, report.end_microseconds) = span;
        }
        match first_error.filter(|_| reports.iter().all(|report| report.failure.is_some())) {
            Some(error) => Err(error),
            None => Ok(Report::new(self.config, reports)),
        }
    }
}

pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
