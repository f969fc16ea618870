//! Simulates a share of a launch's blocks on a GPU that has the same share of everything.

use std::ops::{ControlFlow, Range};

use super::{survey::Survey, tally::Tally};
use crate::{
    base::{bits::mix, size::Size},
    config::Hardware,
    model::{Sampler, Snapshot, types::Cycle},
};

/// The blocks are taken in at most so many runs.
pub(super) const MOST_RUNS: u64 = 128;
/// Of so many choices of blocks, the one most like the whole grid is taken.
const DRAWS: u64 = 32;

/// The shares that a smaller GPU has of the whole one.
#[derive(Clone, Copy)]
pub(super) struct Shares {
    pub sms: u32,
    pub l2_size: f64,
    /// Of L2's speed.
    pub l2: f64,
    /// Of the speed of DRAM, and of the fabric between L2's partitions.
    pub dram: f64,
}

impl Shares {
    pub(super) fn even(sms: u32, share: f64) -> Self {
        Self { sms, l2_size: share, l2: share, dram: share }
    }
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
    l2.size = Size((l2.size.0 as f64 * shares.l2_size).ceil() as u64);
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

/// Runs of whole clusters from all over the grid, with at least so many `blocks`.
fn runs(survey: &Survey, blocks: u64, seed: u64) -> Vec<Range<u64>> {
    let (all, chosen) = (survey.blocks() / survey.unit, blocks.div_ceil(survey.unit));
    let count = chosen.min(MOST_RUNS);
    let run = |number: u64| {
        let part = |of: u64| number * of / count..(number + 1) * of / count;
        let (room, length) = (part(all), part(chosen).count() as u64);
        // A run at the same place in each part could miss what repeats with that period.
        let spare = (room.end - room.start).saturating_sub(length);
        let start = room.start + (mix(seed * MOST_RUNS + number + 1) >> 32) % (spare + 1);
        start * survey.unit..(start + length) * survey.unit
    };
    (0..count).map(run).collect()
}

/// Runs of blocks from all over the grid.
pub(super) struct Spread<'a> {
    gpu: &'a Hardware,
    /// Last first.
    runs: Vec<Range<u64>>,
    end: u64,
    pub blocks: u64,
    /// If the launch has few waves: the chosen blocks' mean work and longest life, over those of all.
    pub work: f64,
    pub life: f64,

    wave: u64,
    dispatched: u64,
    pub records: u64,
    /// When the second wave and the last block started.
    tallies: Vec<Tally>,
}

impl<'a> Spread<'a> {
    /// `gpu` runs a `wave` at once.
    pub(super) fn new(gpu: &'a Hardware, survey: &Survey, blocks: u64, wave: u64) -> Self {
        let mean_bytes = survey.mean_length().bytes;
        let draw = |seed| {
            let mut runs = runs(survey, blocks, seed);
            let lengths = runs.iter().cloned().flatten().filter_map(|block| survey.lengths.get(block as usize));
            let (blocks, is_known) = (blocks.next_multiple_of(survey.unit), !survey.lengths.is_empty());
            let work = lengths.clone().map(|own| own.bytes).sum::<f64>() / blocks as f64 / mean_bytes;
            let life = lengths.map(|own| own.longest_warp).fold(0.0, f64::max) / survey.longest_warp.max(1.0);
            let (work, life) = if is_known && work > 0.0 { (work, life) } else { (1.0, 1.0) };
            runs.reverse();
            let end = survey.blocks();
            Self { gpu, runs, end, blocks, work, life, wave, dispatched: 0, records: 0, tallies: Vec::new() }
        };
        (1..DRAWS).map(draw).fold(draw(0), |best, own| if own.unlikeness() < best.unlikeness() { own } else { best })
    }

    pub(super) fn unlikeness(&self) -> f64 {
        (self.work - 1.0).abs() + (1.0 - self.life)
    }

    /// For each record, while the GPU was full.
    pub(super) fn rate(&self) -> Option<Tally> {
        rate_between(&self.tallies)
    }
}

fn rate_between(tallies: &[Tally]) -> Option<Tally> {
    let [from, to] = tallies else { return None };
    (to.records > from.records).then(|| (to - from).per_record())
}

impl Sampler for Spread<'_> {
    fn next_block(&mut self, next: u64) -> u64 {
        self.dispatched += 1;
        while self.runs.pop_if(|run| run.end <= next).is_some() {}
        self.runs.last().map_or(self.end, |run| run.start.max(next))
    }

    fn wants_snapshot(&mut self, records: u64) -> bool {
        self.records = records;
        // The two are whole waves apart, in case blocks run in step.
        let first = self.wave + self.wave / 2;
        let due = [first, first + self.blocks.saturating_sub(first) / self.wave * self.wave];
        due.get(self.tallies.len()).is_some_and(|&due| self.dispatched >= due)
    }

    fn take_snapshot(&mut self, snapshot: Snapshot) -> ControlFlow<()> {
        self.tallies.push(Tally::until(self.gpu, Cycle::ZERO, snapshot));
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
        rate_between(&self.tallies)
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
