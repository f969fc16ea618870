//! How many blocks fit an SM, and what their shared memory leaves for L1.

use crate::{
    Error, Result,
    config::{Hardware, Size},
    report::{Limit, Occupancy},
    trace::{LANES, Launch},
};

/// What most kernels are compiled to, for a trace that does not say.
pub(crate) const USUAL_REGISTERS: u32 = 32;

pub(crate) fn occupancy(gpu: &Hardware, launch: &Launch) -> Result<Occupancy> {
    let (sm, shared, warps) = (&gpu.sm, &gpu.shared, launch.warps() as u64);
    let too_much = |what: String, key: &str, limit: String| {
        Err(Error::input(format!("it needs {what}, and `{key}` is {limit}; choose another GPU or raise that")))
    };
    let registers = launch.registers.unwrap_or(USUAL_REGISTERS);
    let own_bytes = u64::from(launch.shared_bytes.unwrap_or(0));
    let block_bytes = (own_bytes + shared.reserved.0).next_multiple_of(shared.unit.0);
    let least_l1 = gpu.l1.reserved.0 + u64::from(gpu.l1.ways) * gpu.line.0;
    let most_shared = shared.size.0.min(gpu.l1.size.0 - least_l1);

    // Each scheduler has its own part of the register file.
    let warp_registers = (u64::from(registers.max(1)) * LANES as u64).next_multiple_of(sm.register_unit.into());
    let by_registers = u64::from(sm.registers / sm.schedulers) / warp_registers * u64::from(sm.schedulers) / warps;
    let limits = [
        (u64::from(sm.warps) / warps, Limit::Warps),
        (sm.blocks.into(), Limit::Blocks),
        (by_registers, Limit::Registers),
        (most_shared.checked_div(block_bytes).unwrap_or(u64::MAX), Limit::SharedMemory),
    ];
    let (blocks, limited_by) = limits.into_iter().min_by_key(|(blocks, _)| *blocks).unwrap_or(limits[0]);
    match (blocks, limited_by) {
        _ if launch.threads() > sm.block_threads.into() => {
            return too_much(
                format!("{} threads in a block", launch.threads()),
                "sm.block_threads",
                sm.block_threads.to_string(),
            );
        }
        _ if registers > sm.thread_registers => {
            return too_much(
                format!("{registers} registers a thread"),
                "sm.thread_registers",
                sm.thread_registers.to_string(),
            );
        }
        (0, Limit::Registers) => {
            let needed = warps.next_multiple_of(sm.schedulers.into()) * warp_registers;
            return too_much(format!("{needed} registers a block"), "sm.registers", sm.registers.to_string());
        }
        (0, Limit::SharedMemory) => {
            let what = format!("{} of shared memory a block", Size(block_bytes));
            return match block_bytes > shared.size.0 {
                true => too_much(what, "shared.size", shared.size.to_string()),
                false => {
                    too_much(format!("{what} beside {} of L1", Size(least_l1)), "l1.size", gpu.l1.size.to_string())
                }
            };
        }
        (0, _) => return too_much(format!("{warps} warps in a block"), "sm.warps", sm.warps.to_string()),
        _ => {}
    }

    let needed = blocks * block_bytes;
    let headroom = if own_bytes == 0 { shared.headroom_when_unused } else { shared.headroom };
    let with_headroom =
        ((blocks * u64::from(headroom)).min(sm.blocks.into()) * block_bytes).min(shared.headroom_limit.0);
    let choices = shared.carveouts.iter().chain([&shared.size]).map(|size| size.0);
    let spare = choices.filter(|&size| size >= needed.max(with_headroom)).min().unwrap_or(needed) - needed;
    // A pool smaller than the largest carve-out spares less, so that L1 never shrinks as the pool grows.
    let carveout = (needed + spare * gpu.l1.size.0.min(shared.size.0) / shared.size.0.max(1)).min(most_shared);
    let set_bytes = u64::from(gpu.l1.ways) * gpu.line.0;
    Ok(Occupancy {
        blocks_per_sm: blocks,
        ratio: (blocks * warps) as f64 / f64::from(sm.warps),
        limited_by,
        shared_carveout_bytes: carveout,
        l1_bytes: (gpu.l1.size.0 - gpu.l1.reserved.0 - carveout) / set_bytes * set_bytes,
    })
}
