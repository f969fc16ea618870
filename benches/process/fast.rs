//! What `--fast` gains, and how far it is from a full run.

use std::{
    path::{Path, PathBuf},
    time::Instant,
};

use serde_json::Value;

use crate::{Result, timing};

/// Each has a name, a grid, and a pattern for blocks of 256 threads.
const KERNELS: [(&str, &str, &str); 14] = [
    ("copy", "262144", "load f32 a[i]; store f32 b[i]"),
    ("triad", "50000", "load f32x4 a[i]; load f32x4 b[i]; compute 4; store f32x4 c[i]"),
    ("fill", "160000", "store f32x4 b[i]"),
    ("compute", "25000", "for n in 0..12 { load f32 a[i + n * 8000000]; compute 200; barrier }; store f32 b[i]"),
    (
        "triangle",
        "40000",
        "for n in 0..1 + blockIdx.x / 2000 { load f32 a[i + n * 12000000]; compute 10 }; store f32 b[i]",
    ),
    ("ragged", "45000", "load dependent f32 a[i + n * 12000000] for n in 0..1 + (blockIdx.x * 2654435761 >> 13) % 16"),
    ("halves", "100000", "load f32 a[i] if blockIdx.x < 50000; load f32 b[i * 8] if blockIdx.x >= 50000"),
    ("band", "100000", "load f32 a[i * (1 + 31 * (blockIdx.x / 3000 == 17))]; store f32 b[i]"),
    ("stencil", "131072", "load f32 a[i + 8192 * n] for n in 0..3; load f32 a[i + 8193]; store f32 b[i]"),
    ("histogram", "40000", "load f32 a[i]; atomic u32 bins[random(256)]"),
    ("planes", "131072", "load f32 a[i + 1048576 * n] for n in 0..3; store f32 b[i]"),
    ("gather", "22000", "load f32 a[random(128000000)]; store f32 b[i]"),
    ("table", "100000", "load f32x4 a[i % 1000000]"),
    (
        "straggler",
        "100000",
        "load f32 a[i]; if blockIdx.x == 70000 { load dependent f32 c[n * 256 + tid] for n in 0..400 }",
    ),
];
/// A kernel matters if its launches take this share of the time.
const MATTERS: f64 = 0.01;

#[derive(clap::Args)]
pub(crate) struct Fast {
    /// Traces to run, instead of the built-in kernels
    traces: Vec<PathBuf>,
    #[arg(long, default_value_t = 1)]
    threads: usize,
    /// How often each runs
    #[arg(long, default_value_t = 3)]
    rounds: usize,
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

/// The largest error in the time of a kernel that matters.
fn worst_kernel(full: &Value, fast: &Value) -> f64 {
    let groups = |report: &'_ Value| report["groups"]["kernels"].as_array().cloned().unwrap_or_default();
    let (full, fast) = (groups(full), groups(fast));
    let error = |group: &Value| {
        let own = fast.iter().find(|own| own["name"] == group["name"]).map_or(0.0, |own| number(&own["microseconds"]));
        (own / number(&group["microseconds"]) - 1.0).abs()
    };
    full.iter().filter(|group| number(&group["share"]) >= MATTERS).map(error).fold(0.0, f64::max)
}

impl Fast {
    pub(crate) fn run(&self) -> Result {
        println!("| Trace | Full, s | Fast, s | Ratio | Time: error | bound | DRAM: error | bound | Worst kernel |");
        println!("|---|--:|--:|--:|--:|--:|--:|--:|--:|");
        if !self.traces.is_empty() {
            return self.traces.iter().try_for_each(|trace| self.compare(trace));
        }
        let folder = tempfile::tempdir()?;
        for (name, grid, pattern) in KERNELS {
            let trace = folder.path().join(format!("{name}.wtrace"));
            timing::time(
                timing::warpsim().args(["pattern", pattern, "--block", "256", "--grid", grid, "-o"]).arg(&trace),
            )?;
            self.compare(&trace)?;
        }
        Ok(())
    }

    fn report(&self, trace: &Path, options: &[&str]) -> Result<(f64, Vec<u8>)> {
        let start = Instant::now();
        let output = timing::run_command(trace, self.threads).args(["--format", "json"]).args(options).output()?;
        Ok((start.elapsed().as_secs_f64(), output.stdout))
    }

    fn compare(&self, trace: &Path) -> Result {
        let (mut times, mut reports) = ([Vec::new(), Vec::new()], [Value::Null, Value::Null]);
        for _ in 0..self.rounds.max(1) {
            for (which, options) in [&[][..], &["--fast"]].into_iter().enumerate() {
                let (seconds, json) = self.report(trace, options)?;
                times[which].push(seconds);
                reports[which] = serde_json::from_slice(&json).map_err(|_| format!("{trace:?} gave no report"))?;
            }
        }
        let ([slow, quick], [full, fast]) = (times.map(timing::median), &reports);
        let cells = |of: fn(&Value) -> f64, bound: &str| {
            let (real, own) = (of(&full["total"]).max(f64::MIN_POSITIVE), of(&fast["total"]));
            format!(
                "{:+.1}% | {:.1}%",
                100.0 * (own / real - 1.0),
                100.0 * number(&fast["total"]["fast"][bound]) / real
            )
        };
        println!(
            "| `{}` | {slow:.2} | {quick:.3} | {:.1} | {} | {} | {:.1}% |",
            timing::case(trace),
            slow / quick,
            cells(|total| number(&total["microseconds"]), "microseconds_error"),
            cells(
                |total| number(&total["dram"]["read_bytes"]) + number(&total["dram"]["write_bytes"]),
                "dram_bytes_error"
            ),
            100.0 * worst_kernel(full, fast),
        );
        Ok(())
    }
}
