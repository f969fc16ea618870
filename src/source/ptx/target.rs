//! The GPU that a kernel is compiled for and run on.

use crate::{
    Config,
    trace::{LANES, Launch, USUAL_REGISTERS},
};

/// More than any GPU holds. It bounds the memory of a run on a made-up one.
const MOST_RESIDENT_WARPS: u64 = 1 << 14;

/// What compiling and running a kernel need to know of a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// The compute capability, times ten.
    pub architecture: u32,
    pub(super) most_registers: u32,
    sm_registers: u32,
    pub(super) room: Room,
}

/// The SMs, and what each of them holds at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Room {
    sms: u32,
    pub warps: u32,
    blocks: u32,
    shared_bytes: u64,
    /// The driver's part of each block's shared memory.
    reserved_bytes: u64,
}

impl Target {
    pub(crate) fn of(config: &Config) -> Self {
        let gpu = &config.hardware;
        Self {
            architecture: (10.0 * gpu.compute_capability).round() as u32,
            most_registers: gpu.sm.thread_registers,
            sm_registers: gpu.sm.registers,
            room: Room {
                sms: gpu.sm.count,
                warps: gpu.sm.warps,
                blocks: gpu.sm.blocks,
                shared_bytes: gpu.shared.size.0,
                reserved_bytes: gpu.shared.reserved.0,
            },
        }
    }

    /// How many of a launch's blocks the GPU runs at once. Allocation units are left out, so it may be a few too many.
    pub(super) fn resident_blocks(self, launch: &Launch) -> usize {
        let Room { sms, warps, blocks, shared_bytes, reserved_bytes } = self.room;
        let own_warps = launch.warps() as u64;
        let warp_registers =
            u64::from(launch.registers.unwrap_or(USUAL_REGISTERS).max(1)).next_multiple_of(8) * LANES as u64;
        let by_warps = u64::from(warps).min(u64::from(self.sm_registers) / warp_registers) / own_warps;
        let by_shared = shared_bytes / (u64::from(launch.shared_bytes.unwrap_or(0)) + reserved_bytes).max(1);
        let each = by_warps.min(by_shared).min(blocks.into()).max(1);
        (each * u64::from(sms)).min(launch.blocks()).min(MOST_RESIDENT_WARPS / own_warps) as usize
    }

    /// The largest block that an SM has the registers for.
    pub(super) fn most_threads(self, registers: u32) -> u64 {
        // Warps get theirs in groups of four, in steps of eight for each thread.
        let warps = self.sm_registers / (registers.max(1).next_multiple_of(8) * LANES as u32) / 4 * 4;
        u64::from(warps) * LANES as u64
    }

    /// The most for each thread with which a block fits. Early GPUs give them out to pairs of warps.
    pub(super) fn registers_for(self, threads: u64) -> u32 {
        (self.sm_registers / (threads as u32).next_multiple_of(2 * LANES as u32)).min(self.most_registers)
    }
}
