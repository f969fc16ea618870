//! Takes launches through the GPU one after another, and keeps their reports.

use super::{
    Simulation,
    benchmark_loops::BenchmarkLoops,
    fast::Fast,
    host::Host,
    machine::Machine,
    reporter::Reporter,
    schedule::{Demand, Schedule, schedule},
};
use crate::{
    Config, Error, Report, Result, Trace,
    model::{Gpu, Observer, types::Cycle},
    report::KernelReport,
    trace::{Event, Kernel},
};

/// Runs one launch, and is told whether that is reported.
pub(super) type Replay<'r, 'a, O> =
    &'r mut dyn FnMut(&mut Machine<'a, O>, &Kernel, bool, &mut Reporter) -> Result<KernelReport>;

pub(super) struct Sequence<'a, O> {
    config: &'a Config,
    machine: Machine<'a, O>,
    loops: Option<BenchmarkLoops>,
    keeps_going: bool,
    wants_breakdowns: bool,
    reports: Vec<KernelReport>,
    /// For each launch that has run: its index and demand, and whether it is reported.
    demands: Vec<(usize, Option<Demand>)>,
    are_reported: Vec<bool>,
    first_error: Option<Error>,
    /// A launch without an answer that no report has told of yet.
    lost: Option<usize>,
}

impl<'a, O: Observer> Sequence<'a, O> {
    pub(super) fn new(
        config: &'a Config,
        options: &Simulation,
        threads: usize,
        observer: &'a dyn Fn() -> O,
    ) -> Result<Self> {
        let hardware = &config.hardware;
        let fast = options.is_fast.then(|| Fast::new(hardware));
        Ok(Self {
            config,
            loops: (options.shortens_loops && fast.is_none()).then(BenchmarkLoops::default),
            machine: Machine { gpu: Gpu::new(hardware, threads, observer)?, fast, observer },
            keeps_going: options.keeps_going,
            wants_breakdowns: options.observed.sites,
            reports: Vec::new(),
            demands: Vec::new(),
            are_reported: Vec::new(),
            first_error: None,
            lost: None,
        })
    }

    pub(super) fn launches_run(&self) -> usize {
        self.demands.len()
    }

    /// Each of `launches` is an index, and whether that launch is reported.
    pub(super) fn run(
        &mut self,
        trace: &Trace,
        launches: &[(usize, bool)],
        mut reporter: Reporter,
        replay: Replay<'_, 'a, O>,
    ) -> Result<()> {
        let (hardware, host, traced) = (&self.config.hardware, Host::new(trace), Vec::from_iter(trace.launches()));
        for &(index, is_reported) in launches {
            if !hardware.l2.keep_between_kernels && self.machine.gpu.now() > Cycle::ZERO {
                self.machine.gpu.restart(self.machine.observer);
            }
            for event in host.events_before(index) {
                if let Event::HostCopy { address, bytes } = *event {
                    self.machine.copy_from_host(address, bytes);
                    self.loops.iter_mut().for_each(|loops| loops.add_copy(address, bytes));
                }
            }
            let launch = traced[index];
            reporter.begin_launch(
                self.machine.gpu.now(),
                trace.records(index),
                is_reported && !launch.marks.traffic_missing,
            );
            let replayed = match launch.failure {
                Some(_) => Ok(KernelReport::new(index, launch)),
                None => trace.kernel(index).and_then(|kernel| {
                    self.report(&kernel, is_reported, &mut reporter, replay).map_err(|error| kernel.blame(error))
                }),
            };
            let mut report = match replayed {
                Err(error) if (self.keeps_going || !is_reported) && error.is_bad_input() => {
                    let failure = Some(error.without_place());
                    self.first_error = self.first_error.take().or(is_reported.then_some(error));
                    KernelReport { failure, ..KernelReport::new(index, launch) }
                }
                report => report?,
            };
            reporter.end_launch(self.machine.gpu.now());
            self.demands.push((index, Demand::of(hardware, &report).filter(|_| is_reported || !launch.marks.warm_up)));
            self.are_reported.push(is_reported);
            if is_reported {
                let note =
                    |lost| format!("Kernel {lost} before it has no answer, so L2 lacks what that one left there.");
                report.notes.extend(self.lost.take().map(note));
                self.reports.push(report);
            } else if report.is_withheld() {
                self.lost = Some(index);
            }
        }
        Ok(())
    }

    fn report(
        &mut self,
        kernel: &Kernel,
        is_reported: bool,
        reporter: &mut Reporter,
        replay: Replay<'_, 'a, O>,
    ) -> Result<KernelReport> {
        // A launch that only warmed L2 has no breakdowns to pass on.
        let is_usable =
            |earlier: &KernelReport| !(is_reported && self.wants_breakdowns) || earlier.attribution.is_some();
        let mut simulate =
            || self.machine.report(kernel, is_usable, |machine| replay(machine, kernel, is_reported, reporter));
        match &mut self.loops {
            Some(loops) => loops.report(kernel, is_usable, simulate),
            None => simulate(),
        }
    }

    pub(super) fn schedule(&self, trace: &Trace) -> Schedule {
        schedule(trace, &self.config.hardware, &self.demands)
    }

    pub(super) fn finish(mut self, trace: &Trace) -> Result<Report> {
        let spans = self.schedule(trace).spans.into_iter().zip(self.are_reported);
        for (report, (span, _)) in self.reports.iter_mut().zip(spans.filter(|&(_, is_reported)| is_reported)) {
            (report.start_microseconds, report.end_microseconds) = span;
        }
        match self.first_error.filter(|_| self.reports.iter().all(|report| report.failure.is_some())) {
            Some(error) => Err(error),
            None => Ok(Report::new(self.config, self.reports)),
        }
    }
}
