//! A stretch of a launch as numbers that can be added and scaled.

use std::ops::{Add, Mul, Sub};

use crate::{
    config::Hardware,
    model::{LaunchStats, Snapshot, types::Cycle},
    stats::{Counters, Counts, ratio},
};

#[derive(Clone)]
pub(super) struct Tally {
    pub cycles: f64,
    pub records: f64,
    pub dram_bytes: f64,
    /// The bytes that took a place in L2.
    pub l2_fills: f64,
    pub written: f64,
    counts: Vec<f64>,
}

/// The bytes that some work makes dirty in L2. Stores that each write a part of a sector may well complete one another.
pub(super) fn l2_writes(gpu: &Hardware, Counters { global, local, l2, dram, .. }: &Counters) -> f64 {
    let stores = [&global.store, &global.bulk_store, &global.surface_store, &local.store];
    let stored: u64 = stores.iter().map(|kind| kind.bytes_used).sum();
    let bytes = |sectors: u64| sectors as f64 * gpu.sector.0 as f64;
    bytes(l2.write_sectors).min(stored.max(dram.write_bytes) as f64) + bytes(l2.atomic.miss)
}

/// The bytes that it brings into L2, copies in the other partition included.
pub(super) fn l2_fills(gpu: &Hardware, counters @ Counters { l2, .. }: &Counters) -> f64 {
    let read = (l2.read.miss + l2.fabric_read.miss) as f64 * gpu.sector.0 as f64;
    read + l2_writes(gpu, counters) * (1.0 + ratio(l2.fabric_write_sectors, l2.write_sectors))
}

impl Tally {
    fn new(gpu: &Hardware, cycles: u64, records: u64, mut counters: Counters) -> Self {
        let (dram_bytes, l2_fills, mut counts) = (counters.dram.bytes() as f64, l2_fills(gpu, &counters), Vec::new());
        let written = l2_writes(gpu, &counters);
        counters.for_each(&mut |count| counts.push(*count as f64));
        Self { cycles: cycles as f64, records: records as f64, dram_bytes, l2_fills, written, counts }
    }

    /// From the launch's `start`.
    pub(super) fn until(gpu: &Hardware, start: Cycle, snapshot: Snapshot) -> Self {
        Self::new(gpu, snapshot.time - start, snapshot.records, snapshot.counters)
    }

    pub(super) fn of_run(gpu: &Hardware, stats: &LaunchStats, records: u64) -> Self {
        Self::new(gpu, stats.cycles, records, stats.counters.clone())
    }

    pub(super) fn per_record(&self) -> Self {
        self * self.records.max(1.0).recip()
    }

    pub(super) fn counters(&self) -> Counters {
        let (mut counters, mut counts) = (Counters::default(), self.counts.iter());
        counters.for_each(&mut |count| *count = counts.next().map_or(0, |own| own.round() as u64));
        counters
    }

    fn zip(&self, other: &Self, join: impl Fn(f64, f64) -> f64) -> Self {
        Self {
            cycles: join(self.cycles, other.cycles),
            records: join(self.records, other.records),
            dram_bytes: join(self.dram_bytes, other.dram_bytes),
            l2_fills: join(self.l2_fills, other.l2_fills),
            written: join(self.written, other.written),
            counts: self.counts.iter().zip(&other.counts).map(|(&a, &b)| join(a, b)).collect(),
        }
    }
}

impl Add for &Tally {
    type Output = Tally;

    fn add(self, other: Self) -> Tally {
        self.zip(other, |a, b| a + b)
    }
}

impl Sub for &Tally {
    type Output = Tally;

    fn sub(self, other: Self) -> Tally {
        self.zip(other, |a, b| a - b)
    }
}

impl Mul<f64> for &Tally {
    type Output = Tally;

    fn mul(self, factor: f64) -> Tally {
        self.zip(self, |own, _| own * factor)
    }
}

/// A whole launch, as extended from a part of it.
pub(super) struct Estimate {
    pub cycles: f64,
    pub counters: Counters,
    pub simulated_records: f64,
    /// Bounds on the errors.
    pub cycles_error: f64,
    pub dram_bytes_error: f64,
}
