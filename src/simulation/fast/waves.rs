//! Simulates some of a launch's waves, and extends them to the rest.
//!
//! The first waves run until L2 and DRAM have settled. The run then jumps to a few other places in the grid, measures
//! the rates at each, and ends with the last waves.

use std::ops::ControlFlow;

use super::{
    survey::Survey,
    tally::{Estimate, Tally},
};
use crate::{
    config::Hardware,
    model::{LaunchStats, Sampler, Snapshot, types::Cycle},
};

/// A shorter window would see DRAM's refreshes and batches of writes as noise.
const LEAST_WINDOW_CYCLES: f64 = 6000.0;
/// The rates of two windows agree within this share.
const AGREEMENT: f64 = 0.03;
/// L2 is in its steady state after so many times its size, and evicts nothing until so many.
pub(super) const SETTLED_TURNOVERS: f64 = 1.2;
pub(super) const ROOMY_TURNOVERS: f64 = 0.75;
/// Windows get about this share of the blocks, and at most this share to agree with each other.
const MEASURED_SHARE: f64 = 0.01;
const SETTLING_SHARE: f64 = 0.5;
/// Beyond this share of the grid, a first jump would lose more accuracy than its time is worth.
const LAST_JUMP: f64 = 0.6;
/// Another place is measured if that takes this much off the unexplained share of the time.
const WORTH_A_PLACE: f64 = 0.01;
const MOST_PLACES: usize = 16;
/// The error of a rate that no other window contradicts.
const LEAST_ERROR: f64 = 0.015;

/// How many places are measured in a grid that is the same throughout.
pub(super) fn regular_places(waves: f64) -> usize {
    (waves / 100.0).clamp(2.0, 6.0) as usize
}

/// The cells at which to measure. The first is the grid's start.
pub(super) fn choose_places(survey: &Survey, waves: f64) -> Vec<usize> {
    let cells = &survey.cells;
    let regular = regular_places(waves);
    let mut places = Vec::from_iter((0..regular).map(|place| 2 * place * cells.len() / (2 * regular - 1)));
    places.dedup();
    let whole: f64 = cells.iter().map(|cell| cell.records * cell.weight).sum();
    let distances = |place: usize| cells.iter().map(move |cell| cell.distance(&cells[place]));
    let mut nearest = vec![f64::INFINITY; cells.len()];
    let approach =
        |nearest: &mut [f64], place| nearest.iter_mut().zip(distances(place)).for_each(|(a, b)| *a = a.min(b));
    places.iter().for_each(|&place| approach(&mut nearest, place));
    while places.len() < MOST_PLACES {
        let gain = |place: usize| {
            let gains = distances(place).zip(&nearest).map(|(own, nearest)| (nearest - own).max(0.0));
            gains.zip(cells).map(|(gain, cell)| gain * cell.records * cell.weight).sum::<f64>() / whole.max(1.0)
        };
        let best = (0..cells.len()).map(|place| (gain(place), place)).max_by(|a, b| a.0.total_cmp(&b.0));
        let Some((_, place)) = best.filter(|&(gain, _)| gain >= WORTH_A_PLACE) else { break };
        approach(&mut nearest, place);
        places.push(place);
    }
    places.sort_unstable();
    places
}

/// What a sample of waves is to stand for, and what it may take.
#[derive(Clone, Copy)]
pub(super) struct Terms {
    /// The blocks that the GPU runs at once, and the share of the launch that it stands for.
    pub wave: u64,
    pub scale: f64,
    /// The traffic by which the launch may differ from one that finds L2 empty.
    pub inherited_bytes: f64,
    /// After so many records, nothing is waited for any longer.
    pub most_records: f64,
}

/// The rates at one place, for each record.
struct Measurement {
    cell: usize,
    rate: Tally,
    /// The share by which its blocks seem to differ from the rest of the cell.
    unlikeness: f64,
    /// The window before it at the same place, if the two had to be taken without agreeing.
    unsettled: Option<Tally>,
}

/// Consecutive blocks that run.
#[derive(Default)]
struct Stretch {
    first_block: u64,
    /// L2's fills when it began.
    fills: f64,
    /// The start of the window that is being measured, with its first block, and the rates of the one before.
    window: Option<(Tally, u64)>,
    previous: Option<Tally>,
}

pub(super) struct Waves<'a> {
    gpu: &'a Hardware,
    survey: &'a Survey,
    start: Cycle,
    terms: Terms,
    window_blocks: u64,
    settling_blocks: u64,
    /// The first blocks of the places still to come, last first, and of the last waves.
    places: Vec<u64>,
    ending: u64,

    next: u64,
    dispatched: u64,
    records: u64,
    jump: Option<u64>,
    /// A snapshot is due when so many blocks have started.
    due: u64,
    stretch: Option<Stretch>,
    measurements: Vec<Measurement>,
    /// Until the first jump, with the block that was next, and until the last block's start.
    beginning: Option<(Tally, u64)>,
    before_end: Option<Tally>,
    /// Whether the first window had to be taken while L2 was still filling.
    was_hurried: bool,
}

impl<'a> Waves<'a> {
    /// `places` are cells.
    pub(super) fn new(gpu: &'a Hardware, survey: &'a Survey, places: &[usize], start: Cycle, terms: Terms) -> Self {
        let Terms { wave, scale, .. } = terms;
        let share_of_blocks = |share: f64| (share * survey.blocks() as f64 / places.len() as f64) as u64;
        Self {
            gpu,
            survey,
            start,
            terms,
            // A smaller GPU's rates swing more.
            window_blocks: share_of_blocks(if scale < 1.0 { 3.0 * MEASURED_SHARE } else { MEASURED_SHARE })
                .min(share_of_blocks(scale / 4.0))
                .max(wave),
            settling_blocks: share_of_blocks(SETTLING_SHARE * scale),
            places: places[1..].iter().rev().map(|&cell| survey.cells[cell].blocks.start).collect(),
            ending: survey.blocks().saturating_sub(survey.last_blocks_worth(wave)),
            next: 0,
            dispatched: 0,
            records: 0,
            jump: None,
            // Where blocks run in step, half a wave later is the moment at which a wave starts.
            due: wave + wave / 2,
            stretch: Some(Stretch::default()),
            measurements: Vec::new(),
            beginning: None,
            before_end: None,
            was_hurried: false,
        }
    }

    fn cell_of(&self, block: u64) -> usize {
        self.survey.cells.partition_point(|cell| cell.blocks.end <= block).min(self.survey.cells.len() - 1)
    }

    /// Whether L2's filling up no longer changes the `rate` of a window, because it is over or will come to nothing.
    fn has_filled(&self, from: &Tally, now: &Tally, rate: &Tally, all_records: f64) -> bool {
        let (l2_bytes, all) = (self.gpu.l2.size.0 as f64, now + &(rate * (all_records - now.records)));
        let stays_clean = all.written <= ROOMY_TURNOVERS * self.gpu.l2.dirty_share * l2_bytes;
        let evicts_freely = all.written + self.terms.inherited_bytes <= AGREEMENT * all.dram_bytes
            && self.survey.reuse_bytes(self.terms.wave) <= l2_bytes / 4.0;
        from.l2_fills >= SETTLED_TURNOVERS * l2_bytes
            || all.l2_fills <= ROOMY_TURNOVERS * l2_bytes && stays_clean
            || all.l2_fills - now.l2_fills <= AGREEMENT * l2_bytes
            || evicts_freely
    }

    /// Takes a snapshot within a stretch, and returns that stretch unless it has ended.
    fn measure(&mut self, mut stretch: Stretch, now: &Tally) -> Option<Stretch> {
        let (from, first_block) = stretch.window.get_or_insert_with(|| (now.clone(), self.next)).clone();
        if self.next == first_block {
            return Some(stretch);
        }
        let (window, l2_bytes) = (now - &from, self.gpu.l2.size.0 as f64);
        let rate = window.per_record();
        let all_records = self.terms.scale * self.survey.cells.iter().map(|cell| cell.records).sum::<f64>();
        let is_late = now.records > self.terms.most_records;
        if self.measurements.is_empty() && !self.has_filled(&from, now, &rate, all_records) {
            if !is_late {
                return Some(Stretch { window: Some((now.clone(), self.next)), ..stretch });
            }
            self.was_hurried = true;
        }
        if window.cycles < LEAST_WINDOW_CYCLES || self.next - first_block + self.terms.wave / 2 < self.window_blocks {
            return Some(stretch);
        }
        // What a jump disturbs is the contents of L2.
        let all = now + &(&rate * (all_records - now.records));
        let excess = |other: &Tally, of: fn(&Tally) -> f64| (of(&rate) - of(other)) * all_records / of(&all).max(1.0);
        let excesses = |other: &Tally| [excess(other, |own| own.dram_bytes), excess(other, |own| own.l2_fills)];
        let is_undisturbed =
            self.measurements.iter().any(|own| excesses(&own.rate).iter().all(|own| own.abs() <= AGREEMENT));
        // After a jump, two windows can agree only because neither has the data of the blocks that were left out.
        let is_steady = stretch.previous.as_ref().is_some_and(|previous| {
            let is_meaningful = match self.measurements.is_empty() {
                true => excess(previous, |own| own.cycles).abs() <= AGREEMENT,
                false => first_block - stretch.first_block >= 2 * self.survey.sharing.reach,
            };
            is_meaningful && excesses(previous).iter().all(|own| own.abs() <= AGREEMENT)
        });
        let is_settled = is_undisturbed || is_steady || from.l2_fills - stretch.fills >= SETTLED_TURNOVERS * l2_bytes;
        let has_time = !is_late && self.next - stretch.first_block < self.settling_blocks;
        if !is_settled && (stretch.previous.is_none() || has_time) {
            return Some(Stretch { window: Some((now.clone(), self.next)), previous: Some(rate), ..stretch });
        }
        // The blocks that ran in the window started about half a wave before it.
        let cell = self.cell_of((first_block + self.next).saturating_sub(self.terms.wave) / 2);
        let ran = first_block.saturating_sub(self.terms.wave / 2)..self.next.saturating_sub(self.terms.wave / 2);
        let [own, all] = [ran, self.survey.cells[cell].blocks.clone()].map(|run| self.survey.mean_time(&[run]));
        let unlikeness = (own / all - 1.0).abs().min(1.0);
        self.measurements.push(Measurement {
            cell,
            rate,
            unlikeness,
            unsettled: stretch.previous.filter(|_| !is_settled),
        });
        None
    }

    /// Goes to the next place, or else to the last waves.
    fn move_on(&mut self, now: Tally) {
        let (blocks, unit) = (self.survey.blocks(), self.survey.unit);
        let reached = self.next.next_multiple_of(unit);
        if self.beginning.is_none() && reached as f64 > LAST_JUMP * blocks as f64 {
            return;
        }
        self.due = self.dispatched + (reached - self.next) + self.terms.wave;
        let first_block =
            self.places.pop().map(|place| place.max(reached)).filter(|&own| own + self.terms.wave < self.ending);
        self.stretch =
            first_block.map(|first_block| Stretch { first_block, fills: now.l2_fills, ..Stretch::default() });
        self.jump = Some(first_block.unwrap_or_else(|| {
            // The last wave is to be as full as in a whole run.
            let whole = (blocks as f64 * self.terms.scale).ceil() as u64;
            let run = self.dispatched + (reached - self.next) + (blocks - self.ending);
            let more = (whole % self.terms.wave + self.terms.wave - run % self.terms.wave) % self.terms.wave;
            (self.ending.saturating_sub(more) / unit * unit).max(reached)
        }));
        if self.jump != Some(reached) {
            self.beginning.get_or_insert((now, self.next));
        }
    }

    /// For the GPU that ran. There is none if no block was left out.
    pub(super) fn estimate(&self, stats: &LaunchStats, all_records: u64) -> Option<Estimate> {
        let ((beginning, reached), before_end) = (self.beginning.as_ref()?, self.before_end.as_ref()?);
        let exact = &(beginning + &Tally::of_run(self.gpu, stats, self.records)) - before_end;
        let cells = &self.survey.cells;
        let records = |cell: usize| {
            let left = cells[cell].blocks.end.saturating_sub(*reached) as f64 / cells[cell].size();
            cells[cell].records * left.min(1.0)
        };
        let left = all_records as f64 * self.terms.scale - exact.records;
        let scale = left / (0..cells.len()).map(records).sum::<f64>().max(1.0);
        let mut all = exact;
        // For time, and for DRAM's bytes.
        let (mut extended, mut doubts, mut mismatches) = ([0.0; 2], [0.0; 2], [0.0; 2]);
        for (position, cell) in cells.iter().enumerate() {
            // Among places that look alike, the nearest.
            let distance = |own: &&Measurement| {
                cell.distance(&cells[own.cell]) + 0.05 * own.cell.abs_diff(position) as f64 / cells.len() as f64
            };
            let mut ranked = Vec::from_iter(&self.measurements);
            ranked.sort_by(|a, b| distance(a).total_cmp(&distance(b)));
            let (best, records) = (ranked[0], scale * records(position));
            all = &all + &(&best.rate * records);
            let rival = ranked.get(1).filter(|own| distance(own) < 2.0 * distance(&best) + 0.05).map(|own| &own.rate);
            for (which, of) in [|own: &Tally| own.cycles, |own: &Tally| own.dram_bytes].into_iter().enumerate() {
                let others = rival.into_iter().chain(&best.unsettled);
                extended[which] += records * of(&best.rate);
                doubts[which] += records.abs() * others.map(|own| (of(own) - of(&best.rate)).abs()).fold(0.0, f64::max);
                // Where the survey sees a difference, the true one can be greater.
                let difference = best.unlikeness + cell.distance(&cells[best.cell]).min(1.0) / 2.0;
                doubts[which] += (records * of(&best.rate)).abs() * difference;
                mismatches[which] += records * of(&best.rate) * (cell.weight / cells[best.cell].weight - 1.0);
            }
        }
        let [cycles_error, dram_bytes_error] =
            [0, 1].map(|own| LEAST_ERROR * extended[own].abs() + doubts[own] + mismatches[own].abs());
        // The last wave can fall differently by a part of a block's life.
        let wave_share = self.terms.wave as f64 / (self.terms.scale * self.survey.blocks() as f64);
        // What L2 held at the start, or keeps at the end, is seen in full only by a sample that fills it.
        let l2_bytes = self.gpu.l2.size.0 as f64;
        let unseen = if beginning.l2_fills < l2_bytes { self.terms.inherited_bytes } else { 0.0 };
        let unseen = (unseen + if self.was_hurried { l2_bytes } else { 0.0 }).min(all.l2_fills);
        Some(Estimate {
            cycles: all.cycles,
            counters: (&all * self.terms.scale.recip()).counters(),
            simulated_records: self.records as f64,
            cycles_error: cycles_error + all.cycles * wave_share / 4.0,
            dram_bytes_error: (dram_bytes_error + unseen + all.dram_bytes * wave_share / 2.0) / self.terms.scale,
        })
    }
}

impl Sampler for Waves<'_> {
    fn next_block(&mut self, next: u64) -> u64 {
        let block = self.jump.take_if(|_| next.is_multiple_of(self.survey.unit)).map_or(next, |jump| jump.max(next));
        (self.next, self.dispatched) = (block + 1, self.dispatched + 1);
        block
    }

    fn wants_snapshot(&mut self, records: u64) -> bool {
        self.records = records;
        match self.next >= self.survey.blocks() {
            true => self.before_end.is_none(),
            false => self.stretch.is_some() && self.dispatched >= self.due,
        }
    }

    fn take_snapshot(&mut self, snapshot: Snapshot) -> ControlFlow<()> {
        let now = Tally::until(self.gpu, self.start, snapshot);
        if self.next >= self.survey.blocks() {
            self.before_end = Some(now);
        } else if let Some(stretch) = self.stretch.take() {
            self.due += (self.dispatched + 1 - self.due).next_multiple_of(self.terms.wave);
            self.stretch = self.measure(stretch, &now);
            if self.stretch.is_none() {
                self.move_on(now);
            }
        }
        ControlFlow::Continue(())
    }
}
