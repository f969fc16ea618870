//! Start-up, and what the default number of threads gains over one.

use std::{
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use crate::{Result, timing};

/// The bundled traces that take longest.
const LONG: [&str; 6] =
    ["l2_reread_64mib", "copy_vec4_64mib", "copy_write_stride_32", "fill_96mib", "torch_transpose", "transpose_naive"];

#[derive(clap::Parser)]
pub(crate) struct Threads {
    /// Keep so many other threads busy meanwhile
    #[arg(long, default_value_t = 0)]
    busy: usize,
    /// How often each runs
    #[arg(long, default_value_t = 11)]
    rounds: usize,
    /// Traces to replay instead of the longest bundled ones
    traces: Vec<PathBuf>,
}

impl Threads {
    pub(crate) fn run(&self) -> Result {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            (0..self.busy).for_each(|_| {
                _ = scope.spawn(|| {
                    while !is_over.load(Relaxed) {
                        std::hint::spin_loop()
                    }
                })
            });
            let result = self.measure();
            is_over.store(true, Relaxed);
            result
        })
    }

    fn measure(&self) -> Result {
        let [one_warp] = timing::race([timing::warpsim().arg("run").arg(timing::bundled("overlap_one_warp"))], 51)?;
        let cores = std::thread::available_parallelism()?;
        println!("{cores} cores, {} busy threads. One warp: {:.1} ms\n", self.busy, one_warp * 1e3);
        println!("| Trace | 1 thread, ms | Default, ms | Speed-up |\n|---|--:|--:|--:|");
        let mut gains = Vec::new();
        for trace in timing::given_or_bundled(&self.traces, &LONG) {
            let commands = [&mut timing::run_command(&trace, 1), &mut timing::warpsim()];
            commands[1].arg("run").arg(&trace);
            let [one, several] = timing::race(commands, self.rounds)?;
            println!("| `{}` | {:.0} | {:.0} | {:.2} |", timing::case(&trace), one * 1e3, several * 1e3, one / several);
            gains.push(one / several);
        }
        println!("| Geometric mean | | | {:.2} |", timing::geometric_mean(&gains));
        Ok(())
    }
}
