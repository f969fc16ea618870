//! Brings L2 up to date after launches that were not simulated, by passing their latest accesses through it.

use super::tally::{l2_fills, l2_writes};
use crate::{
    Result, Trace,
    config::Hardware,
    model::{Gpu, Observer, Touch, TouchReader},
    stats::Counters,
    trace::{DecodeError, Kernel},
};

/// Sets fill unevenly, so it takes more than L2's size to replace all that was there.
const TURNOVERS: f64 = 1.3;
const BATCH_TOUCHES: usize = 4096;
/// Bounds the work of one warming, where launches run long on little data.
const MOST_RECORDS: u64 = 8 << 20;
const MOST_LAUNCHES: usize = 256;
/// An access to one of so many recent lines would change little in L2.
const RECENT_LINES: usize = 1 << 12;

#[derive(Clone)]
enum Pending {
    Launch { index: usize, fills: f64, written: f64, records: u64 },
    Copy { address: u64, bytes: u64 },
}

/// What L2 has yet to see.
#[derive(Clone)]
pub(super) struct Backlog<'a> {
    hardware: &'a Hardware,
    pending: Vec<Pending>,
    /// What those launches bring into L2.
    pub fills: f64,
    /// The bytes that L2 lacks, because passing them on would have taken too long.
    pub lacking: f64,
}

impl<'a> Backlog<'a> {
    pub(super) fn new(hardware: &'a Hardware) -> Self {
        Self { hardware, pending: Vec::new(), fills: 0.0, lacking: 0.0 }
    }

    pub(super) fn add_launch(&mut self, kernel: &Kernel, counters: &Counters) {
        let (fills, written) = (l2_fills(self.hardware, counters), l2_writes(self.hardware, counters));
        self.fills += fills;
        self.pending.push(Pending::Launch { index: kernel.index, fills, written, records: kernel.records() });
    }

    pub(super) fn add_copy(&mut self, address: u64, bytes: u64) {
        self.pending.push(Pending::Copy { address, bytes });
    }

    /// Passes on as much of its end as fills L2.
    pub(super) fn flush<O: Observer>(&mut self, gpu: &mut Gpu<O>, trace: &Trace) -> Result<()> {
        let hardware = self.hardware;
        let (wanted, mut passed) = (std::mem::take(&mut self.fills).min(hardware.l2.size.0 as f64), 0.0);
        let (mut room, mut records_left, mut launches) =
            (TURNOVERS * hardware.l2.size.0 as f64, MOST_RECORDS as f64, 0);
        let mut chosen = Vec::new();
        for pending in self.pending.drain(..).rev() {
            let share = match pending {
                Pending::Launch { fills, records, .. } => {
                    let share = (room / fills).min(records_left / records as f64).min(1.0);
                    passed += share * fills;
                    (room, records_left, launches) = (room - fills, records_left - records as f64, launches + 1);
                    share
                }
                Pending::Copy { bytes, .. } => {
                    room -= if hardware.l2.host_copies_warm { bytes as f64 } else { 0.0 };
                    1.0
                }
            };
            chosen.push((pending, share));
            if room <= 0.0 || records_left <= 0.0 || launches == MOST_LAUNCHES {
                break;
            }
        }
        if room > 0.0 || records_left < 0.0 {
            self.lacking = self.lacking.max(wanted - passed);
        }
        for (pending, share) in chosen.into_iter().rev() {
            match pending {
                Pending::Copy { address, bytes } => gpu.copy_from_host(address, bytes),
                Pending::Launch { index, written, records, .. } => {
                    let kernel = trace.kernel(index)?;
                    // Blocks that all run at once write their results at the end, wherever they lie in the grid.
                    let ends_together = kernel.stored_blocks() <= 2 * u64::from(hardware.sm.count);
                    let all_writes =
                        ends_together && written < hardware.l2.size.0 as f64 / 8.0 && records < MOST_RECORDS;
                    pass(gpu, hardware, &kernel, share, all_writes).map_err(|damage| kernel.blame(damage))?;
                }
            }
        }
        Ok(())
    }
}

/// Passes on the accesses of the last `share` of a launch's blocks, and then perhaps the writes of all.
fn pass<O: Observer>(
    gpu: &mut Gpu<O>,
    hardware: &Hardware,
    kernel: &Kernel,
    share: f64,
    all_writes: bool,
) -> std::result::Result<(), DecodeError> {
    let all = kernel.launch().blocks();
    let first = all.saturating_sub((share * all as f64).round() as u64);
    let (mut reader, mut batch) = (TouchReader::new(hardware, kernel), Vec::<(u16, Touch)>::new());
    let mut recent = vec![None; RECENT_LINES.min(kernel.records() as usize + 1).next_power_of_two()];
    for (range, only_writes) in [(first..all, false), (0..if all_writes { all } else { 0 }, true)] {
        reader.only_writes = only_writes;
        let mut blocks = kernel.blocks_from(range.start);
        while !range.is_empty()
            && let Some(block) = blocks.read()?.filter(|block| range.contains(&block.index()))
        {
            let sm = (block.index() % u64::from(hardware.sm.count)) as u16;
            reader.read(&block, u64::MAX, |touch| {
                let place = touch.line.0 as usize & (recent.len() - 1);
                let own = Some((touch.line, touch.sectors, sm));
                if touch.writes() || std::mem::replace(&mut recent[place], own) != own {
                    batch.push((sm, touch));
                }
                if batch.len() == BATCH_TOUCHES {
                    gpu.warm_l2(&batch);
                    batch.clear();
                }
            })?;
        }
    }
    gpu.warm_l2(&batch);
    Ok(())
}
