//! What share of a launch's time some work keeps each unit busy.

use crate::{
    config::Hardware,
    report::{KernelReport, Uses},
    stats::{Counters, ratio},
};

pub(crate) struct Units<'a> {
    pub gpu: &'a Hardware,
    pub report: &'a KernelReport,
    /// Those that had a block.
    pub sms: u64,
}

impl<'a> Units<'a> {
    pub(crate) fn new(gpu: &'a Hardware, report: &'a KernelReport) -> Self {
        Self { gpu, report, sms: report.blocks.clamp(1, gpu.sm.count.into()) }
    }

    fn share(&self, cycles: f64) -> f64 {
        cycles / self.running_cycles()
    }

    fn running_cycles(&self) -> f64 {
        self.report.cycles.saturating_sub(self.report.cold_start_cycles).max(1) as f64
    }

    /// For cycles of a unit that each SM has one of.
    pub(super) fn in_sms(&self, cycles: f64) -> f64 {
        self.share(cycles / self.sms as f64)
    }

    pub(super) fn banks(&self, passes: u64) -> f64 {
        self.in_sms(passes as f64 * f64::from(self.gpu.shared.pass_cycles))
    }

    /// L1 takes a line's worth of sectors in a cycle at best.
    pub(super) fn l1(&self, sectors: u64) -> f64 {
        self.in_sms((sectors * self.gpu.sector.0) as f64 / self.gpu.line.0 as f64)
    }

    fn slices(&self, reads: u64, writes: u64) -> f64 {
        let l2 = &self.gpu.l2;
        let cycles = reads as f64 * l2.read_sector_cycles + writes as f64 * l2.write_sector_cycles;
        self.share(cycles / f64::from(l2.slices))
    }

    fn links(&self, reads: u64, writes: u64) -> f64 {
        let crossbar = &self.gpu.crossbar;
        let receiving = reads as f64 / crossbar.receive_sectors_per_cycle;
        self.in_sms(receiving.max(writes as f64 / crossbar.send_sectors_per_cycle))
    }

    /// The busier of the SMs' links and the slices.
    pub(super) fn l2(&self, reads: u64, writes: u64) -> f64 {
        self.links(reads, writes).max(self.slices(reads, writes))
    }

    /// Updates of one address wait for each other, in one slice.
    pub(super) fn atomics_in_turn(&self, repeats: u64, lines: u64, floating_point: bool) -> f64 {
        let l2 = &self.gpu.l2;
        let each = if floating_point { l2.float_atomic_repeat_cycles } else { l2.atomic_repeat_cycles };
        let slices = (lines * self.gpu.line.0).div_ceil(l2.interleave.0).clamp(1, l2.slices.into());
        self.share(repeats as f64 * each / slices as f64)
    }

    pub(super) fn dram(&self, bytes: u64) -> f64 {
        let dram = &self.gpu.dram;
        self.share(bytes as f64 * self.gpu.clock_mhz / (dram.gigabytes_per_second * dram.efficiency * 1e3))
    }

    /// The warps' wait for memory, shared out by the latency that some reads from L2 and from DRAM add.
    pub(super) fn latency(&self, from_l2: u64, from_dram: u64) -> f64 {
        let (gpu, counters) = (self.gpu, &self.report.counters);
        let [l2, dram] = [gpu.least_round_trip(), gpu.dram.latency_cycles].map(f64::from);
        let cycles = |from_l2: u64, from_dram: u64| from_l2 as f64 * l2 + from_dram as f64 * dram;
        let all = cycles(counters.l1.read_sectors, counters.dram.read_sectors)
            + counters.l1_lookups().total() as f64 * f64::from(gpu.l1.latency_cycles);
        ratio(counters.warp_cycles.memory, counters.warp_cycles.total()) * cycles(from_l2, from_dram) / all.max(1.0)
    }

    /// What the launch would take even if it had no work.
    pub(crate) fn fixed_microseconds(&self) -> f64 {
        self.gpu.sm.overhead_microseconds
    }

    /// Turns a share of the cycles into one of the running time, for a unit that keeps its speed when the SMs' clock sags.
    fn beyond_sms(&self, share: f64) -> f64 {
        let running = self.report.microseconds - self.fixed_microseconds();
        share * self.running_cycles() / (running * self.gpu.clock_mhz).max(1.0)
    }

    /// Of the whole launch. Reads that shared an answer never reached a slice.
    pub(crate) fn l2_slices(&self) -> f64 {
        let l2 = &self.report.counters.l2;
        self.beyond_sms(self.slices(l2.read.total(), l2.write_sectors + l2.atomic.total())).min(1.0)
    }

    /// Of the whole launch.
    pub(crate) fn uses(&self) -> Uses {
        let Counters { global, shared, busy_cycles: busy, l1, dram, .. } = &self.report.counters;
        let in_schedulers = |cycles: u64| self.in_sms(cycles as f64 / f64::from(self.gpu.sm.schedulers));
        let past_l1 = global.bulk_load.bytes_moved + global.bulk_store.bytes_moved;
        let sectors = (self.report.counters.accesses().bytes_moved - past_l1) / self.gpu.sector.0;
        let issuing = self.in_sms(shared.requests as f64 * f64::from(self.gpu.shared.request_cycles));
        let shared_memory = self.banks(shared.wavefronts).max(issuing);
        // Shuffles and barriers pass over the banks too, and L1 needs at most two passes for each sector.
        let others = (self.in_sms(busy.banks as f64) - shared_memory).max(0.0);
        let for_l1 = others.min(self.in_sms(2.0 * sectors as f64));
        let links = self.links(l1.read_sectors, l1.write_sectors + l1.atomic_sectors);
        // Writes and atomics that queue for a few slices keep the launch waiting, however idle the other slices are.
        let draining = self.share(self.report.drain_cycles as f64);
        let unit = |share: f64| share.clamp(0.0, 1.0);
        Uses {
            dram: unit(self.beyond_sms(self.dram(dram.read_bytes + dram.write_bytes))),
            l2: if self.gpu.has_l2() { unit(self.l2_slices().max(links).max(draining)) } else { 0.0 },
            l1: unit(self.l1(sectors).max(for_l1)),
            shared_memory: unit(shared_memory + others - for_l1),
            issue: unit(in_schedulers(busy.issue)),
            arithmetic: unit(in_schedulers(busy.arithmetic)),
            fp32: unit(in_schedulers(busy.fp32)),
            fp64: unit(in_schedulers(busy.fp64)),
            tensor: unit(in_schedulers(busy.tensor)),
            launch: unit(self.fixed_microseconds() / self.report.microseconds.max(f64::MIN_POSITIVE)),
        }
    }
}
