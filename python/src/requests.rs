//! Fills the jobs' requests from the classes of `_requests.py`. A bad value gets the command's message.

use std::{fmt::Display, num::NonZeroUsize, path::PathBuf};

use pyo3::{prelude::*, types::PyString};
use warpsim::jobs::{self, GpuBase, GpuChoice, KernelSource, LaunchOptions, Statements, SweepRequest};

use crate::context::InputError;

/// Any kind of number will do, such as NumPy's, and so will text such as "4 KiB".
pub(crate) type Optional<'py> = Option<Bound<'py, PyAny>>;

#[derive(FromPyObject)]
pub(crate) struct Gpu {
    name: PathBuf,
    is_file: bool,
    settings: Vec<(String, String)>,
}

#[derive(FromPyObject)]
pub(crate) struct Launch<'py> {
    grid: Optional<'py>,
    block: Optional<'py>,
    registers: Optional<'py>,
    shared_bytes: Optional<'py>,
    seed: Optional<'py>,
    defines: Vec<(String, String)>,
    arguments: Vec<String>,
    variables: Vec<String>,
    flags: Vec<String>,
}

#[derive(FromPyObject)]
pub(crate) enum Source<'py> {
    Kernel { code: PathBuf, kernels: Vec<String>, saves: Vec<(String, PathBuf)>, launch: Launch<'py> },
    Pattern { pattern: PathBuf, launch: Launch<'py> },
    Trace { trace: PathBuf },
}

#[derive(FromPyObject)]
pub(crate) struct Sweep<'py> {
    inputs: Vec<PathBuf>,
    launch: Launch<'py>,
    vary: Vec<(String, Vec<String>)>,
    gpu: Option<String>,
    settings: Vec<(String, String)>,
    baseline: Vec<(String, String)>,
    kernels: Vec<String>,
    output: Option<PathBuf>,
    threads: Optional<'py>,
    fast: bool,
    tuning: Option<Tuning>,
}

#[derive(FromPyObject)]
struct Tuning {
    constraints: Vec<String>,
    block: Option<String>,
    grid: Option<String>,
    shared_bytes: Option<String>,
    best: usize,
    checks_values: bool,
}

fn checked<T, E: Display>(text: &str, flag: &str, parse: impl Fn(&str) -> Result<T, E>) -> PyResult<T> {
    parse(text).map_err(|cure| InputError::new_err(format!("invalid value '{text}' for '{flag}': {cure}")))
}

fn scalar<T, E: Display>(value: &Optional, flag: &str, parse: fn(&str) -> Result<T, E>) -> PyResult<Option<T>> {
    value.as_ref().map(|value| checked(&value.to_string(), flag, parse)).transpose()
}

/// One side or a sequence of them, as in `16x16`.
pub(crate) fn sides(value: &Bound<PyAny>) -> PyResult<String> {
    match value.try_iter() {
        Ok(each) if !value.is_instance_of::<PyString>() => {
            Ok(each.map(|side| Ok(side?.to_string())).collect::<PyResult<Vec<_>>>()?.join("x"))
        }
        _ => Ok(value.to_string()),
    }
}

fn dimensions(value: &Optional, flag: &str) -> PyResult<Option<[u32; 3]>> {
    value.as_ref().map(|value| checked(&sides(value)?, flag, jobs::dimensions)).transpose()
}

fn registers(text: &str) -> Result<u32, String> {
    let number = text.parse::<i64>().map_err(|error| error.to_string())?;
    number.try_into().map_err(|_| format!("{number} is not in 0..={}", u32::MAX))
}

pub(crate) fn threads(value: &Optional) -> PyResult<Option<NonZeroUsize>> {
    scalar(value, "--threads <N>", str::parse)
}

fn assignments(pairs: &[(String, String)]) -> impl Iterator<Item = String> {
    pairs.iter().map(|(name, value)| format!("{name}={value}"))
}

impl From<Gpu> for GpuChoice {
    fn from(Gpu { name, is_file, settings }: Gpu) -> Self {
        let base = if is_file { GpuBase::File(name) } else { GpuBase::Named(name.display().to_string()) };
        Self { base, settings: assignments(&settings).collect() }
    }
}

impl Launch<'_> {
    pub(crate) fn options(self) -> PyResult<LaunchOptions> {
        let constant = |text: String| checked(&text, "--define <NAME=VALUE>", jobs::definition);
        Ok(LaunchOptions {
            grid: dimensions(&self.grid, "--grid <X[,Y[,Z]]>")?,
            block: dimensions(&self.block, "--block <X[,Y[,Z]]>")?,
            registers: scalar(&self.registers, "--registers <N>", registers)?,
            shared_bytes: scalar(&self.shared_bytes, "--shared-bytes <N>", jobs::shared_bytes)?,
            seed: scalar(&self.seed, "--seed <N>", str::parse)?,
            defines: assignments(&self.defines).map(constant).collect::<PyResult<_>>()?,
            arguments: self.arguments,
            variables: self.variables,
            compiler_flags: self.flags,
            ..LaunchOptions::default()
        })
    }
}

impl Source<'_> {
    pub(crate) fn request(self) -> PyResult<jobs::Source> {
        Ok(match self {
            Self::Trace { trace } => jobs::Source::Trace(trace),
            Self::Pattern { pattern, launch } => jobs::Source::Pattern(Statements::File(pattern), launch.options()?),
            Self::Kernel { code, kernels, saves, mut launch } => {
                // A macro's value need not be a number.
                let macros = std::mem::take(&mut launch.defines);
                launch.flags.extend(assignments(&macros).map(|text| format!("-D{text}")));
                let launch = LaunchOptions { kernels, ..launch.options()? };
                jobs::Source::Kernel(KernelSource { file: code, saves, ..KernelSource::default() }, launch)
            }
        })
    }
}

impl Sweep<'_> {
    pub(crate) fn request(self) -> PyResult<SweepRequest> {
        let Self { inputs, vary, gpu, settings, baseline, kernels, output, .. } = self;
        let launch = self.launch.options()?;
        let threads = threads(&self.threads)?;
        Ok(SweepRequest {
            inputs,
            vary,
            baseline,
            gpu,
            settings,
            kernels,
            launch,
            threads,
            fast: self.fast,
            output,
            html: None,
            tuning: self.tuning.map(|Tuning { constraints, block, grid, shared_bytes, best, checks_values }| {
                jobs::Tuning {
                    constraints,
                    block,
                    grid,
                    shared_bytes,
                    compiled: Vec::new(),
                    best: best.max(1),
                    checks_values,
                }
            }),
        })
    }
}
