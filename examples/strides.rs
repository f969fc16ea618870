//! Writes a trace of strided loads, and asks what each stride costs.

use std::io::Write;

use warpsim::{
    Config, Result, Simulation, Trace,
    trace::{Instruction, Launch, Operand, Operation, Space, TraceWriter},
};

const BLOCKS: u32 = 1024;
const WARPS: u64 = 8;

/// Thread `i` loads the float at `i * stride`.
fn strided_loads(stride: u64) -> Result<Trace> {
    let mut writer = TraceWriter::temporary()?;
    let mut kernel = writer.kernel(Launch::new("strided", [BLOCKS, 1, 1], [32 * WARPS as u32, 1, 1]))?;
    let load = kernel.instruction(Instruction::access(Operation::Load, Space::Global, 4));
    let site = kernel.site(load, &[])?;
    for block in 0..BLOCKS.into() {
        kernel.begin_block(block)?;
        for warp in 0..WARPS {
            let first_thread = (block * WARPS + warp) * 32;
            let lanes = Operand::Strided { base: first_thread * stride * 4, stride: stride as i64 * 4 };
            kernel.record(warp as usize, site, u32::MAX, &lanes)?;
        }
    }
    kernel.finish()?;
    writer.finish()
}

fn main() -> std::result::Result<(), Box<dyn std::error::Error>> {
    let (config, mut out) = (Config::preset("h100")?, std::io::stdout());
    writeln!(out, "stride  efficiency  DRAM MiB  cycles")?;
    for stride in [1, 2, 4, 8, 16, 32] {
        let total = Simulation::new(&strided_loads(stride)?, &config).run()?.total;
        let (efficiency, mebibytes) = (total.counters.global.load.efficiency(), total.counters.dram.read_bytes >> 20);
        writeln!(out, "{stride:6}  {:9.1}%  {mebibytes:8}  {:6}", 100.0 * efficiency, total.cycles)?;
    }
    Ok(())
}
