//! Start-up, and what more threads gain.

use std::path::PathBuf;

use crate::{Result, timing};

/// The bundled traces that take longest.
const LONG: [&str; 6] =
    ["l2_reread_64mib", "copy_vec4_64mib", "copy_write_stride_32", "fill_96mib", "torch_transpose", "transpose_naive"];

fn bundled(name: &str) -> PathBuf {
    format!("traces/h100/{name}.wtrace").into()
}

pub(crate) fn run() -> Result {
    let [one_warp] = timing::race([timing::warpsim().arg("run").arg(bundled("overlap_one_warp"))], 51)?;
    println!("One warp: {:.1} ms\n", one_warp * 1e3);

    let threads = std::thread::available_parallelism()?.get().max(2);
    println!("| Trace | 1 thread, ms | {threads} threads, ms | Speed-up |\n|---|--:|--:|--:|");
    let mut gains = Vec::new();
    for trace in LONG.map(bundled) {
        let [one, several] =
            timing::race([&mut timing::run_command(&trace, 1), &mut timing::run_command(&trace, threads)], 11)?;
        println!("| `{}` | {:.0} | {:.0} | {:.2} |", timing::case(&trace), one * 1e3, several * 1e3, one / several);
        gains.push(one / several);
    }
    // Amdahl's law solved for the serial part, as Karp and Flatt do.
    let (gain, threads) = (timing::geometric_mean(&gains), threads as f64);
    println!("\nGeometric mean {gain:.2}, serial fraction {:.2}", (threads / gain - 1.0) / (threads - 1.0));
    Ok(())
}
