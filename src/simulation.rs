//! Runs a trace's launches through one GPU.

use std::cell::Cell;

use crate::{Config, Progress, Report, Result, Trace, model::Gpu};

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
}

impl<'a> Simulation<'a> {
    /// Every launch of `trace`, from cold caches.
    pub fn new(trace: &'a Trace, config: &'a Config) -> Self {
        Self { trace, config, threads: None, kernels: (0..trace.launches().len()).collect() }
    }

    /// How many threads to use, instead of one for each core. Results do not depend on it.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Runs only the launches at these indices, in this order. The others do not warm the caches.
    pub fn kernels(self, indices: impl IntoIterator<Item = usize>) -> Self {
        Self { kernels: indices.into_iter().collect(), ..self }
    }

    /// Runs it.
    pub fn run(&self) -> Result<Report> {
        self.run_with_progress(&|_, _| true)
    }

    pub(crate) fn run_with_progress(&self, progress: Progress) -> Result<Report> {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MOST_DEFAULT_THREADS);
        let mut gpu = Gpu::new(&self.config.hardware, self.threads.unwrap_or_else(cores));
        let all = self.kernels.iter().map(|&index| self.trace.records(index)).fold(0, u64::saturating_add);
        let before = Cell::new(0u64);
        let run_kernel = |&index: &usize| {
            let kernel = self.trace.kernel(index)?;
            let before = before.replace(before.get().saturating_add(kernel.records()));
            gpu.run(&kernel, &|done| progress(before.saturating_add(done), all)).map_err(|error| kernel.blame(error))
        };
        Ok(Report::new(self.config, self.kernels.iter().map(run_kernel).collect::<Result<_>>()?))
    }
}
