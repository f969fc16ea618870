//! Simulates a share of a launch's blocks on a GPU that has the same share of everything.

use std::ops::{ControlFlow, Range};

use super::{survey::Survey, tally::Tally};
use crate::{
    base::{bits::mix, size::Size},
    config::Hardware,
    model::{Sampler, Snapshot, types::Cycle},
};

/// The blocks are taken in at most so many runs.
const MOST_RUNS: u64 = 64;

/// The shares that a smaller GPU has of the whole one.
#[derive(Clone, Copy)]
pub(super) struct Shares {
    pub sms: u32,
    /// Of L2's size and speed.
    pub l2: f64,
    /// Of the speed of DRAM, and of the fabric between L2's partitions.
    pub dram: f64,
}

/// Slices and channels come whole, so their speeds make up for the rounding.
pub(super) fn scale_down(whole: &Hardware, shares: Shares, cluster_blocks: u32) -> Hardware {
    let mut gpu = whole.clone();
    let Hardware { sm, dispatch, l2, dram, .. } = &mut gpu;
    dispatch.blocks_per_cycle *= f64::from(shares.sms) / f64::from(sm.count);
    // GPCs hold pairs of SMs, and take turns among the partitions.
    let is_divisible = shares.sms.is_multiple_of(l2.partitions * cluster_blocks.max(2));
    (sm.count, sm.groups, dispatch.spare_sms) = (shares.sms, if is_divisible { l2.partitions } else { 1 }, 0);

    let slices = shares.l2 * f64::from(l2.slices);
    l2.slices = ((slices / f64::from(l2.partitions)).round() as u32).max(1) * l2.partitions;
    let slowing = f64::from(l2.slices) / slices;
    for cycles in [
        &mut l2.request_cycles,
        &mut l2.read_sector_cycles,
        &mut l2.fill_sector_cycles,
        &mut l2.write_sector_cycles,
        &mut l2.atomic_sector_cycles,
        &mut l2.atomic_repeat_cycles,
        &mut l2.float_atomic_repeat_cycles,
    ] {
        *cycles *= slowing;
    }
    l2.mshr.entries = (f64::from(l2.mshr.entries) * shares.dram / shares.l2 / slowing).ceil() as u32;
    l2.size = Size((l2.size.0 as f64 * shares.l2).ceil() as u64);
    l2.fabric.sectors_per_cycle *= shares.dram;

    let channels = shares.dram * f64::from(dram.channels);
    // A slice's lines are to lie on as many channels as in the whole GPU, where that is possible.
    let per_slice = f64::from(whole.dram.channels) / f64::from(whole.l2.slices);
    dram.channels = ((channels / f64::from(l2.slices) / per_slice).round().max(1.0) * per_slice * f64::from(l2.slices))
        .ceil() as u32;
    let slowing = f64::from(dram.channels) / channels;
    for cycles in [&mut dram.read_activate_cycles, &mut dram.write_activate_cycles, &mut dram.turnaround_cycles] {
        *cycles *= slowing;
    }
    dram.gigabytes_per_second *= shares.dram;
    gpu
}

/// Runs of blocks from all over the grid.
pub(super) struct Spread {
    /// Last first.
    runs: Vec<Range<u64>>,
    end: u64,
    pub records: u64,
}

impl Spread {
    /// Takes `blocks`, rounded up to whole clusters.
    pub(super) fn new(survey: &Survey, blocks: u64) -> Self {
        let (all, chosen) = (survey.blocks() / survey.unit, blocks.div_ceil(survey.unit));
        let count = chosen.min(MOST_RUNS);
        let run = |number: u64| {
            let part = |of: u64| number * of / count..(number + 1) * of / count;
            let (room, length) = (part(all), part(chosen).count() as u64);
            // A run at the same place in each part could miss what repeats with that period.
            let start = room.start + (mix(number + 1) >> 32) % ((room.end - room.start).saturating_sub(length) + 1);
            start * survey.unit..(start + length) * survey.unit
        };
        Self { runs: (0..count).rev().map(run).collect(), end: survey.blocks(), records: 0 }
    }

    pub(super) fn runs(&self) -> &[Range<u64>] {
        &self.runs
    }
}

impl Sampler for Spread {
    fn next_block(&mut self, next: u64) -> u64 {
        while self.runs.pop_if(|run| run.end <= next).is_some() {}
        self.runs.last().map_or(self.end, |run| run.start.max(next))
    }

    fn wants_snapshot(&mut self, records: u64) -> bool {
        self.records = records;
        false
    }

    fn take_snapshot(&mut self, _: Snapshot) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }
}

/// Runs only a launch's beginning, and measures the last two thirds of that.
pub(super) struct Beginning<'a> {
    gpu: &'a Hardware,
    start: Cycle,
    records: u64,
    tallies: Vec<Tally>,
}

impl<'a> Beginning<'a> {
    pub(super) fn new(gpu: &'a Hardware, start: Cycle, records: f64) -> Self {
        Self { gpu, start, records: records as u64, tallies: Vec::new() }
    }

    /// For each record.
    pub(super) fn rate(&self) -> Option<Tally> {
        let [from, to] = &self.tallies[..] else { return None };
        Some((to - from).per_record())
    }
}

impl Sampler for Beginning<'_> {
    fn next_block(&mut self, next: u64) -> u64 {
        next
    }

    fn wants_snapshot(&mut self, records: u64) -> bool {
        records >= if self.tallies.is_empty() { self.records / 3 } else { self.records }
    }

    fn take_snapshot(&mut self, snapshot: Snapshot) -> ControlFlow<()> {
        self.tallies.push(Tally::until(self.gpu, self.start, snapshot));
        if self.tallies.len() < 2 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    }
}
