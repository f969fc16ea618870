//! Timing whole processes.

use std::{
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use crate::Result;

/// Those of the comparison with Accel-Sim.
pub(crate) const TEN_TRACES: [&str; 10] = [
    "copy",
    "write_then_read",
    "gather_32kib",
    "spmv_row_per_thread",
    "histogram_shared",
    "matmul_tiled",
    "nbody",
    "transpose_naive",
    "overlap_global",
    "torch_softmax",
];

pub(crate) fn bundled(name: &str) -> PathBuf {
    format!("traces/h100/{name}.wtrace").into()
}

pub(crate) fn given_or_bundled(given: &[PathBuf], names: &[&str]) -> Vec<PathBuf> {
    if given.is_empty() { names.iter().copied().map(bundled).collect() } else { given.to_vec() }
}

pub(crate) fn warpsim() -> Command {
    Command::new(env!("CARGO_BIN_EXE_warpsim"))
}

pub(crate) fn run_command(trace: &Path, threads: usize) -> Command {
    let mut command = warpsim();
    command.arg("run").arg(trace).args(["--threads", &threads.to_string()]);
    command
}

/// Wall-clock seconds.
pub(crate) fn time(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let status = command.stdout(Stdio::null()).status()?;
    if status.success() { Ok(start.elapsed().as_secs_f64()) } else { Err(format!("{command:?} failed").into()) }
}

pub(crate) fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Each command's median time. They take turns, so that a busy moment slows them all.
pub(crate) fn race<const N: usize>(mut commands: [&mut Command; N], rounds: usize) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (command, times) in commands.iter_mut().zip(&mut times) {
            times.push(time(command)?);
        }
    }
    Ok(times.map(median))
}

pub(crate) fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

/// A file's name up to its first dot.
pub(crate) fn case(path: &Path) -> String {
    path.file_prefix().unwrap_or_default().to_string_lossy().into_owned()
}
