//! Options that several subcommands share.

use std::{
    num::NonZeroUsize,
    path::{Path, PathBuf},
};

use clap::{Args, ValueEnum};

use super::{Output, progress};
use crate::{Config, Report, Result, Simulation, Trace, source, text};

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

pub(super) fn announce(out: &mut Output, path: &Path, trace: &Trace) -> Result<()> {
    let (path, kernels) = (text::printable(&path.to_string_lossy()), trace.launches().len() as u64);
    out.print(format_args!("Wrote {path}: {}, {}\n", text::counted(kernels, "kernel"), text::bytes(trace.file_bytes())))
}

pub(super) fn dimensions(text: &str) -> std::result::Result<[u32; 3], &'static str> {
    let (mut sides, cure) = ([1; 3], "write one to three positive numbers, as in 256 or 16,16");
    for (axis, side) in text.split(',').enumerate() {
        let is_thousands = axis > 0 && side.starts_with('0');
        *sides.get_mut(axis).ok_or(cure)? = side.trim().parse().ok().filter(|&n| n > 0 && !is_thousands).ok_or(cure)?;
    }
    Ok(sides)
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
    pub(super) fn print(&self, out: &mut Output, report: &Report) -> Result<()> {
        match self.format {
            Format::Text => out.print(report),
            Format::Json => out.print(report.to_json()),
            Format::Csv => out.print(report.to_csv()),
        }
    }

    pub(super) fn simulate(&self, trace: &Trace, config: &Config) -> Result<Report> {
        let mut simulation = Simulation::new(trace, config).kernels(self.kernels.select(trace)?);
        if let Some(threads) = self.threads {
            simulation = simulation.threads(threads.get());
        }
        simulation.run_with_progress(&progress::bar("simulating"))
    }
}
