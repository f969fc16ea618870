//! How fast `exec` turns PTX into a trace. It does so on one core.

use crate::{Result, scale, timing};

/// A kernel of `calibration.cu`, its grid, its block, and its arguments.
const LAUNCHES: [&str; 10] = [
    "overlap_global 65536 256 f32[16777225] f32[16777216]",
    "overlap_shared 65536 256 f32[16777225] f32[16777216]",
    "copy_strided 65536 256 f32[16777216] f32[16777216] 0 1 1",
    "gather 65536 256 f32[8192] i32[16777216]:random(8192) f32[16777216]",
    "transpose_tiled 128,128 32,8 f32[4096,4096] f32[4096,4096] 4096",
    "stencil_2d 128,512 32,8 f32[4096,4096] f32[4096,4096] 4096",
    "matmul_naive 32,32 16,16 f32[512,512]:random f32[512,512]:random f32[512,512] 512",
    "matmul_tiled 64,64 16,16 f32[1024,1024]:random f32[1024,1024]:random f32[1024,1024] 1024",
    "reduce_interleaved 32768 256 f32[8388608]:random f32[32768]",
    "histogram_shared 32768 256 i32[8388608]:random(256) i32[256]",
];
const ROUNDS: usize = 3;

pub(crate) fn run() -> Result {
    println!("| Kernel | Million warp instructions | Million a second | Peak MiB |\n|---|--:|--:|--:|");
    let (folder, mut rates) = (tempfile::tempdir()?, Vec::new());
    let path = folder.path().join("kernel.wtrace");
    for launch in LAUNCHES {
        let [kernel, grid, block, ref arguments @ ..] = launch.split(' ').collect::<Vec<_>>()[..] else {
            unreachable!()
        };
        let mut command = timing::warpsim();
        command.args(["exec", "traces/h100/source/calibration.ptx", "--registers", "32", "--kernel", kernel]);
        command.args(["--grid", grid, "--block", block, "-o"]).arg(&path);
        command.args(arguments.iter().flat_map(|argument| ["--arg", argument]));
        let ((_, mib), [seconds]) = (scale::watch(&mut command)?, timing::race([&mut command], ROUNDS)?);
        let millions = warpsim::Trace::open(&path)?.kernel(0)?.warp_instructions() as f64 / 1e6;
        println!("| `{kernel}` | {millions:.0} | {:.0} | {mib:.0} |", rates.push_mut(millions / seconds));
    }
    println!("| Geometric mean | | {:.0} | |", timing::geometric_mean(&rates));
    Ok(())
}
