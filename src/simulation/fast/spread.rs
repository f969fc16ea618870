//! Samplers that run blocks from all over a grid, or only a launch's beginning.

use std::ops::{ControlFlow, Range};

use super::{survey::Survey, tally::Tally};
use crate::{
    base::bits::mix,
    config::Hardware,
    model::{Sampler, Snapshot, TouchReader, types::Cycle},
    trace::{DecodeError, Kernel},
};

/// The blocks are taken in at most so many runs.
const MOST_RUNS: u64 = 128;
/// Of so many choices of blocks, the one most like the whole grid is taken.
const DRAWS: u64 = 48;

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
    /// How much the chosen blocks seem to differ from all, and how much those of other draws do.
    pub unlikeness: f64,
    pub chance: f64,

    wave: u64,
    dispatched: u64,
    pub records: u64,
    /// When the second wave and the last block started.
    tallies: Vec<Tally>,
}

impl<'a> Spread<'a> {
    /// `gpu` runs a `wave` at once.
    pub(super) fn new(gpu: &'a Hardware, survey: &Survey, blocks: u64, wave: u64) -> Self {
        let (blocks, end) = (blocks.next_multiple_of(survey.unit), survey.blocks());
        let (mean_bytes, mean_time) = (survey.mean_length().bytes, survey.mean_time(std::slice::from_ref(&(0..end))));
        let draw = |seed| {
            let runs = runs(survey, blocks, seed);
            if survey.lengths.is_empty() {
                return ((survey.mean_time(&runs) / mean_time - 1.0).abs(), runs);
            }
            let lengths = runs.iter().cloned().flatten().filter_map(|block| survey.lengths.get(block as usize));
            let work = lengths.clone().map(|own| own.bytes).sum::<f64>().max(1.0) / blocks as f64 / mean_bytes;
            // The GPCs of a smaller GPU take a pair or a cluster each, and lie in L2's partitions in turn.
            let mut sides = vec![0.0; gpu.l2.partitions as usize];
            for (place, own) in lengths.clone().enumerate() {
                sides[place / survey.unit.next_multiple_of(2) as usize % gpu.l2.partitions as usize] += own.bytes;
            }
            let busiest = sides.iter().copied().fold(1.0, f64::max) / sides.iter().sum::<f64>().max(1.0);
            let tilt = if survey.imbalance() > 1.1 { busiest * sides.len() as f64 - 1.0 } else { 0.0 };
            let life = lengths.map(|own| own.longest_warp).fold(0.0, f64::max) / survey.longest_warp.max(1.0);
            ((work - 1.0).abs() + (1.0 - life) + tilt / 2.0, runs)
        };
        let mut draws = Vec::from_iter((0..DRAWS).map(draw));
        draws.sort_by(|a, b| a.0.total_cmp(&b.0));
        let chance = if survey.lengths.is_empty() { draws[draws.len() * 3 / 4].0 } else { 0.0 };
        let (unlikeness, mut runs) = draws.swap_remove(0);
        runs.reverse();
        Self { gpu, runs, end, blocks, unlikeness, chance, wave, dispatched: 0, records: 0, tallies: Vec::new() }
    }

    /// The chosen blocks' mean records over those of all. They are counted only if they are few.
    pub(super) fn work(&self, kernel: &Kernel, survey: &Survey) -> Result<f64, DecodeError> {
        if survey.lengths.is_empty() {
            return Ok(1.0);
        }
        let (mut reader, mut records) = (TouchReader::new(self.gpu, kernel), 0);
        reader.only_writes = true;
        for run in &self.runs {
            let mut blocks = kernel.blocks_from(run.start);
            while let Some(block) = blocks.read()?.filter(|block| run.contains(&block.index())) {
                records += reader.read(&block, u64::MAX, drop)?.records;
            }
        }
        // A damaged trace can misstate its records.
        Ok((records as f64 / self.blocks as f64 * self.end as f64 / kernel.records() as f64).clamp(0.25, 4.0))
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
