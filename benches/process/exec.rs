//! How fast `exec` turns PTX into a trace, on one thread and on all.

use crate::{Result, scale, timing};

/// A kernel of `calibration.cu`, its grid, its block, and its arguments.
const LAUNCHES: [&str; 10] = [
    "overlap_global 4096 256 f32[1048585] f32[1048576]",
    "overlap_shared 4096 256 f32[1048585] f32[1048576]",
    "copy_strided 4096 256 f32[1048576] f32[1048576] 0 1 1",
    "gather 4096 256 f32[8192] i32[1048576]:random(8192) f32[1048576]",
    "transpose_tiled 32,32 32,8 f32[1024,1024] f32[1024,1024] 1024",
    "stencil_2d 32,128 32,8 f32[1024,1024] f32[1024,1024] 1024",
    "matmul_naive 16,16 16,16 f32[256,256]:random f32[256,256]:random f32[256,256] 256",
    "matmul_tiled 16,16 16,16 f32[256,256]:random f32[256,256]:random f32[256,256] 256",
    "reduce_interleaved 4096 256 f32[1048576]:random f32[4096]",
    "histogram_shared 4096 256 i32[1048576]:random(256) i32[256]",
];
const ROUNDS: usize = 5;
/// Launches in one process, so that making the buffers is a small part of it.
const REPEATS: usize = 16;

pub(crate) fn run() -> Result {
    println!(
        "| Kernel | Million warp instructions | Million a second, one thread | All threads | Peak MiB |\n|---|--:|--:|--:|--:|"
    );
    let (folder, mut rates) = (tempfile::tempdir()?, [Vec::new(), Vec::new()]);
    let path = folder.path().join("kernel.wtrace");
    for launch in LAUNCHES {
        let [kernel, grid, block, ref arguments @ ..] = launch.split(' ').collect::<Vec<_>>()[..] else {
            unreachable!()
        };
        let [mut alone, mut all] = [&["--threads", "1"][..], &[]].map(|threads| {
            let mut command = timing::warpsim();
            command.args(["exec", "traces/h100/source/calibration.ptx", "--registers", "32"]).args(threads);
            command.args(["--kernel", kernel].repeat(REPEATS));
            command.args(["--grid", grid, "--block", block, "-o"]).arg(&path);
            command.args(arguments.iter().flat_map(|argument| ["--arg", argument]));
            command
        });
        let ((_, mib), seconds) = (scale::watch(&mut all)?, timing::race([&mut alone, &mut all], ROUNDS)?);
        let millions = warpsim::Trace::open(&path)?.kernel(0)?.warp_instructions() as f64 * REPEATS as f64 / 1e6;
        let [alone, all] = [0, 1].map(|way| *rates[way].push_mut(millions / seconds[way]));
        println!("| `{kernel}` | {millions:.0} | {alone:.0} | {all:.0} | {mib:.0} |");
    }
    let [alone, all] = rates.map(|own| timing::geometric_mean(&own));
    println!("| Geometric mean | | {alone:.0} | {all:.0} | |");
    Ok(())
}
