//! Options that several subcommands share.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};

use super::progress;
use crate::{Config, Report, Result, Simulation, Trace, source};

#[derive(Args)]
pub(super) struct GpuOptions {
    /// A built-in GPU; `warpsim gpus` lists them
    #[arg(long, value_name = "NAME", default_value = "h100")]
    gpu: String,
    /// A TOML file that describes the GPU, instead of --gpu
    #[arg(long, value_name = "FILE", conflicts_with = "gpu")]
    config: Option<PathBuf>,
    /// Change one setting, as in l1.size=64KiB; can be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

#[derive(Args)]
pub(super) struct KernelOptions {
    /// Only these launches: an index from 0, a range such as 3-7, or part of a name; can be repeated
    #[arg(long, value_name = "WHICH")]
    kernel: Vec<String>,
}

#[derive(Args)]
pub(super) struct SimulationOptions {
    #[command(flatten)]
    pub gpu: GpuOptions,
    #[command(flatten)]
    kernels: KernelOptions,
    /// Threads to simulate on; results do not depend on it [default: one for each core, up to 16]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// How to print the results
    #[arg(long, value_enum, ignore_case = true, default_value = "text")]
    pub format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum Format {
    Text,
    Json,
    Csv,
}

pub(super) fn open(path: &Path) -> Result<Trace> {
    source::open_with_progress(path, &progress::bar("importing"))
}

impl GpuOptions {
    /// The user's settings come after `defaults`.
    pub(super) fn load(&self, defaults: &[&str]) -> Result<Config> {
        let base = self.config.as_ref().map_or_else(|| Config::preset(&self.gpu), Config::load)?;
        base.with(defaults.iter().copied().chain(self.set.iter().map(String::as_str)))
    }
}

impl KernelOptions {
    pub(super) fn select(&self, trace: &Trace) -> Result<Vec<usize>> {
        trace.select(&self.kernel)
    }
}

impl SimulationOptions {
    pub(super) fn simulate(&self, trace: &Trace, config: &Config) -> Result<Report> {
        let mut simulation = Simulation::new(trace, config).kernels(self.kernels.select(trace)?);
        if let Some(threads) = self.threads {
            simulation = simulation.threads(threads.get());
        }
        simulation.run_with_progress(&progress::bar("simulating"))
    }
}
