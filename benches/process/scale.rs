//! Whether time grows with a trace, and memory does not.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use warpsim::trace::{Class, Instruction, Launch, Operand, Operation, Space, Step, TraceWriter};

use crate::{Result, common::scatter, timing};

/// Two loads and a store, each after four other instructions.
const ROUND_INSTRUCTIONS: u64 = 15;
const SHORT_BLOCK_ROUNDS: u64 = 4;

/// `c[i] = a[i] + b[j]`, where `i` streams and `j` jumps about in 16 MiB.
fn generate(path: &Path, blocks: u64, warps: u64, rounds: u64) -> Result {
    let mut writer = TraceWriter::create(path)?;
    let mut kernel = writer.kernel(Launch::new("add", [blocks as u32, 1, 1], [32 * warps as u32, 1, 1]))?;
    let mut site = |operation, awaits_memory| {
        let (instruction, mut step) =
            (kernel.instruction(Instruction::access(operation, Space::Global, 4)), Step::default());
        step.awaits_memory = awaits_memory;
        step.add(Class::Integer, 4, Step::LINK);
        kernel.site(instruction, &[step])
    };
    let (load, store) = (site(Operation::Load, 0)?, site(Operation::Store, 0b11)?);
    for block in 0..blocks {
        kernel.begin_block(block)?;
        for (round, warp) in (0..rounds).flat_map(|round| (0..warps).map(move |warp| (round, warp))) {
            let line = (block * rounds + round) * warps + warp;
            for (array, site, line) in [(1, load, line), (2, load, scatter(line, 0, 0) % (1 << 17)), (3, store, line)] {
                kernel.record(
                    warp as usize,
                    site,
                    u32::MAX,
                    &Operand::Strided { base: (array << 40) + line * 128, stride: 4 },
                )?;
            }
        }
    }
    kernel.finish()?;
    writer.finish()?;
    Ok(())
}

/// Seconds, and the most MiB held besides mapped files, which only Linux tells.
pub(crate) fn watch(command: &mut Command) -> Result<(f64, f64)> {
    let (start, mut child) = (Instant::now(), command.stdout(Stdio::null()).spawn()?);
    let mut most_kib = 0.0;
    while child.try_wait()?.is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let kib =
            status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok());
        most_kib = f64::max(most_kib, kib.unwrap_or(0.0));
        std::thread::sleep(Duration::from_millis(1));
    }
    if child.wait()?.success() {
        Ok((start.elapsed().as_secs_f64(), most_kib / 1024.0))
    } else {
        Err("warpsim failed".into())
    }
}

fn measure(trace: &Path) -> Result<(f64, f64)> {
    watch(&mut timing::run_command(trace, 1))
}

pub(crate) fn run() -> Result {
    println!("| Blocks | Warp instructions | Seconds | Times the shorter | Peak MiB |\n|---|--:|--:|--:|--:|");
    let folder = tempfile::tempdir()?;
    for name in ["many short", "132 long"] {
        let [short, long] = [100_000_000, 1_000_000_000].map(|instructions: u64| {
            let (path, rounds) =
                (folder.path().join(format!("{instructions}.wtrace")), instructions / ROUND_INSTRUCTIONS);
            match name {
                "many short" => generate(&path, rounds / 8 / SHORT_BLOCK_ROUNDS, 8, SHORT_BLOCK_ROUNDS),
                _ => generate(&path, 132, 32, rounds / 132 / 32),
            }
            .map(|()| path)
        });
        let (short, long) = (short?, long?);
        let (before, (seconds, mib), after) = (measure(&short)?, measure(&long)?, measure(&short)?);
        let shorter = f64::midpoint(before.0, after.0);
        println!("| {name} | 100 million | {shorter:.1} | | {:.0} |", before.1.max(after.1));
        println!("| {name} | 1 billion | {seconds:.1} | {:.1} | {mib:.0} |", seconds / shorter);
    }
    Ok(())
}
