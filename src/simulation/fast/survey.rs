//! Learns cheaply how a launch's work is spread over its grid, and whether its blocks share data.
//!
//! Every block's length in the trace is read, and a few blocks are probed: their first records are decoded.

use std::ops::Range;

use hashbrown::HashMap;

use crate::{
    base::bits::mix,
    config::Hardware,
    model::TouchReader,
    trace::{Block, DecodeError, Kernel, Launch, WarpReader},
};

/// With fewer waves, single blocks matter.
pub(super) const FEW_WAVES: u64 = 4;
const MOST_CELLS: u64 = 256;
const LEAST_CELL_WAVES: u64 = 3;
/// Probes read at most this share of the records, and at most so many.
const PROBED_SHARE: u64 = 48;
const MOST_PROBED_RECORDS: u64 = 1 << 20;
/// A warp that is the first to have some shape of lanes takes a few more bytes.
const SLACK_BYTES: f64 = 16.0;
const LEAST_DEPTH: u64 = 48;
/// One line in so many is remembered, to find those that blocks share.
const LINE_SAMPLING: u64 = 4;
const MOST_LINES: usize = 1 << 18;
/// A line that one probe in so many touches is common to the grid.
const COMMON: u32 = 4;
const NEGLIGIBLE_LINES: usize = 1000;
/// Simulating a line's access takes about as long as so many records.
const LINE_COST: f64 = 3.0;

/// Consecutive blocks.
#[derive(Clone, Default)]
pub(super) struct Cell {
    pub blocks: Range<u64>,
    pub records: f64,
    /// A guess at the GPU's time for each record, in no unit.
    pub weight: f64,
    /// The sum over its blocks.
    length: Length,
    probed: Probed,
}

#[derive(Clone, Copy, Default)]
struct Probed {
    records: f64,
    instructions: f64,
    bytes: f64,
    touches: f64,
    /// Among the remembered lines, scaled up: each counts for the share that it has of the blocks that touch it.
    own_lines: f64,
}

/// What the probes did to a line.
struct Use {
    /// The latest block that touched it, and the most blocks between one such and the next.
    latest: u64,
    reach: u64,
    probes: u32,
    is_written: bool,
}

/// What a block's records take in the trace.
#[derive(Clone, Copy, Default)]
pub(super) struct Length {
    pub bytes: f64,
    pub longest_warp: f64,
}

#[derive(Default)]
pub(super) struct Survey {
    pub cells: Vec<Cell>,
    /// The fewest consecutive blocks that make whole clusters.
    pub unit: u64,
    /// Of each block, if the launch has few waves.
    pub lengths: Vec<Length>,
    /// The longest warp of any block.
    pub longest_warp: f64,
    /// What it takes to simulate the launch, in records.
    pub cost: f64,
    /// The bytes that it touches, and the size of the ranges of addresses that it reads.
    pub footprint: f64,
    pub read_span: f64,
    /// The bytes that much of the grid touches, and whether it writes to them.
    pub common_bytes: f64,
    pub writes_common: bool,
    /// How far apart the blocks lie that share other data. It is zero if none do.
    pub reach: u64,
}

/// Reads the first records of some blocks.
struct Prober<'a> {
    reader: TouchReader<'a>,
    probes: u32,
    uses: HashMap<u64, Use>,
    /// A line, and the cell of a probe that touched it.
    users: Vec<(u64, usize)>,
    /// For each instruction: its lowest and highest line, and whether it writes.
    spans: Vec<Option<(u64, u64, bool)>>,
}

impl Prober<'_> {
    fn probe(&mut self, block: &Block, depth: u64, cell: usize, probed: &mut Probed) -> Result<(), DecodeError> {
        let (index, Self { reader, probes, uses, users, spans }) = (block.index(), self);
        *probes += 1;
        let extent = reader.read(block, depth, |touch| {
            let line = touch.line.0;
            probed.touches += 1.0;
            let (low, high, _) = spans[touch.instruction as usize].get_or_insert((line, line, touch.writes()));
            (*low, *high) = (line.min(*low), line.max(*high));
            if (mix(line) >> 32).is_multiple_of(LINE_SAMPLING) && users.len() < MOST_LINES {
                let own = uses.entry(line).or_insert(Use { latest: index, reach: 0, probes: 0, is_written: false });
                own.is_written |= touch.writes();
                if own.probes == 0 || own.latest != index {
                    (own.reach, own.latest, own.probes) = (own.reach.max(index - own.latest), index, own.probes + 1);
                    users.push((line, cell));
                }
            }
        })?;
        probed.records += extent.records as f64;
        probed.instructions += extent.instructions as f64;
        probed.bytes += extent.bytes as f64;
        Ok(())
    }

    /// The lines in the union of the instructions' ranges.
    fn span(&self, with_writes: bool) -> f64 {
        let mut ranges = Vec::from_iter(self.spans.iter().flatten().filter(|(_, _, writes)| with_writes || !writes));
        ranges.sort_unstable();
        let mut covered_to = 0;
        let uncovered = |&(low, high, _): &(u64, u64, bool)| {
            let from = low.max(covered_to);
            covered_to = covered_to.max(high.saturating_add(1));
            covered_to.saturating_sub(from) as f64
        };
        ranges.into_iter().map(uncovered).sum()
    }
}

fn cluster_unit(launch: &Launch) -> u64 {
    let ([x, y, _], [wide, high, deep]) = (launch.grid.map(u64::from), launch.cluster.map(u64::from));
    match (high, deep) {
        (1, 1) => wide,
        (_, 1) => x * high,
        _ => x * y * deep,
    }
}

/// In order. There are enough for two blocks that share a line to meet, wherever they lie.
fn probe_positions(launch: &Launch, cells: &[Cell]) -> Vec<u64> {
    let (blocks, [x, y, _]) = (launch.blocks(), launch.grid.map(u64::from));
    let in_cell = (4 * blocks.isqrt()).div_ceil(cells.len() as u64).max(2);
    let mut all = Vec::new();
    for Cell { blocks: cell, .. } in cells {
        let length = cell.end - cell.start;
        let starts = (0..in_cell).map(|number| cell.start + number * length / in_cell);
        all.extend(starts.map(|start| start + (mix(start + 1) >> 32) % (length / in_cell).max(1)));
    }
    // Neighbours in the grid share most often.
    let neighbours = all.iter().step_by(all.len().div_ceil(16)).flat_map(|&own| [own + x, own + x * y]);
    all.extend(Vec::from_iter(neighbours.filter(|&own| own < blocks)));
    all.extend(blocks / 2..(blocks / 2 + blocks.isqrt() / 4).min(blocks));
    all.sort_unstable();
    all.dedup();
    all
}

fn measure(block: &Block, warps: usize, reader: &mut WarpReader) -> Result<Length, DecodeError> {
    let (mut entries, mut length) = (block.warps(), Length::default());
    for _ in 0..warps {
        entries.open_next(reader)?;
        let bytes = reader.bytes_left() as f64;
        length = Length { bytes: length.bytes + bytes, longest_warp: length.longest_warp.max(bytes) };
    }
    Ok(length)
}

impl Survey {
    /// The trace must have all of the launch's blocks.
    pub(super) fn of(gpu: &Hardware, kernel: &Kernel, wave: u64) -> Result<Self, DecodeError> {
        let (launch, blocks, unit) = (kernel.launch(), kernel.stored_blocks(), cluster_unit(kernel.launch()));
        let count = (blocks / (LEAST_CELL_WAVES * wave).max(unit)).clamp(1, MOST_CELLS);
        let bound = |cell: u64| cell * (blocks / unit) / count * unit;
        let cells = (0..count).map(|own| Cell { blocks: bound(own)..bound(own + 1), ..Cell::default() }).collect();
        let mut survey = Self { cells, unit, ..Self::default() };
        let positions = probe_positions(launch, &survey.cells);
        let warp_records = (kernel.records() / PROBED_SHARE).min(MOST_PROBED_RECORDS) / launch.warps() as u64;
        let depth = (warp_records / positions.len() as u64).max(LEAST_DEPTH);

        let (reader, spans) = (TouchReader::new(gpu, kernel), vec![None; kernel.instructions().len()]);
        let mut prober = Prober { reader, probes: 0, uses: HashMap::new(), users: Vec::new(), spans };
        let (mut all, mut warp) = (kernel.blocks_from(0), WarpReader::default());
        for (number, Cell { blocks: range, length, probed, .. }) in survey.cells.iter_mut().enumerate() {
            for index in range.clone() {
                let block = all.read()?.filter(|block| block.index() == index).ok_or(DecodeError::Value)?;
                let own = measure(&block, launch.warps(), &mut warp)?;
                (length.bytes, length.longest_warp) =
                    (length.bytes + own.bytes, length.longest_warp + own.longest_warp);
                survey.longest_warp = survey.longest_warp.max(own.longest_warp);
                survey.lengths.extend((blocks < FEW_WAVES * wave).then_some(own));
                if positions.get(prober.probes as usize) == Some(&index) {
                    // One block that is read further shows how far the arrays reach.
                    let depth = if prober.probes == 0 { depth.max(warp_records / 2) } else { depth };
                    prober.probe(&block, depth, number, probed)?;
                }
            }
        }
        survey.find_sharing(gpu, &prober);
        survey.extend_probes(gpu, kernel, &prober);
        Ok(survey)
    }

    fn find_sharing(&mut self, gpu: &Hardware, Prober { probes, uses, .. }: &Prober) {
        let shared = uses.values().filter(|own| own.probes > 1);
        let (common, mut others): (Vec<_>, Vec<_>) = shared.partition(|own| own.probes >= probes / COMMON);
        self.common_bytes = (common.len() as u64 * LINE_SAMPLING * gpu.line.0) as f64;
        self.writes_common = common.iter().any(|own| own.is_written);
        // A few lines decide nothing.
        others.sort_unstable_by_key(|own| std::cmp::Reverse(own.reach));
        self.reach = others.get(uses.len() / NEGLIGIBLE_LINES).map_or(0, |own| own.reach);
    }

    /// Takes each cell to be like its probes.
    fn extend_probes(&mut self, gpu: &Hardware, kernel: &Kernel, prober: &Prober) {
        for (line, cell) in &prober.users {
            self.cells[*cell].probed.own_lines += LINE_SAMPLING as f64 / f64::from(prober.uses[line].probes);
        }
        let records = |cell: &Cell| cell.length.bytes * cell.probed.records / cell.probed.bytes.max(1.0);
        let scale = kernel.records() as f64 / self.cells.iter().map(records).sum::<f64>().max(1.0);
        let line_bytes = gpu.line.0 as f64;
        for cell in &mut self.cells {
            let Probed { records: probed, instructions, touches, own_lines, .. } = cell.probed;
            let own_lines = if prober.users.len() < MOST_LINES { own_lines } else { touches };
            let [instructions, touches, own_lines] =
                [instructions, touches, own_lines].map(|own| own / probed.max(1.0));
            cell.records = records(cell) * scale;
            cell.weight = 1.0 + instructions / 4.0 + touches + 6.0 * own_lines;
            self.cost += cell.records * (1.0 + LINE_COST * touches);
            self.footprint += cell.records * own_lines * line_bytes;
        }
        // Probes are too sparse to see most of what blocks share, and too short to see all that they reach.
        self.footprint =
            self.footprint.min(if self.reach > 0 { 2.0 * prober.span(true) * line_bytes } else { f64::MAX });
        self.read_span = prober.span(false) * line_bytes;
    }

    pub(super) fn blocks(&self) -> u64 {
        self.cells.last().map_or(0, |last| last.blocks.end)
    }

    /// The bytes that a cache must keep for blocks to find there what they share, when so many run at once.
    pub(super) fn reuse_bytes(&self, wave: u64) -> f64 {
        self.common_bytes + self.footprint * ((self.reach + wave) as f64 / self.blocks() as f64).min(1.0)
    }

    pub(super) fn mean_length(&self) -> Length {
        let mean = |of: fn(&Cell) -> f64| (self.cells.iter().map(of).sum::<f64>() / self.blocks() as f64).max(1.0);
        Length { bytes: mean(|cell| cell.length.bytes), longest_warp: mean(|cell| cell.length.longest_warp) }
    }

    /// The share by which the time for a record in so many runs of blocks may differ from that in the whole grid.
    pub(super) fn chance(&self, runs: u64) -> f64 {
        let whole: f64 = self.cells.iter().map(|cell| cell.records * cell.weight).sum();
        let (mean_records, count) = (
            self.cells.iter().map(|cell| cell.records).sum::<f64>() / self.cells.len() as f64,
            self.cells.len() as f64,
        );
        // Runs lie evenly apart, so only a change from one cell to the next can fall between them.
        let steps = self.cells.windows(2).map(|pair| (pair[0].weight - pair[1].weight).powi(2)).sum::<f64>().sqrt();
        steps * mean_records / whole.max(1.0) * (count / runs as f64).min(1.0)
    }

    /// How many times as long as the mean block the longest may last.
    pub(super) fn imbalance(&self) -> f64 {
        ((self.longest_warp - SLACK_BYTES) / self.mean_length().longest_warp).max(1.0)
    }

    /// How many of the last blocks last as long as `blocks` of the longest.
    pub(super) fn last_blocks_worth(&self, blocks: u64) -> u64 {
        let (mut wanted, mut taken) = (blocks as f64 * (self.longest_warp - SLACK_BYTES), 0.0);
        for cell in self.cells.iter().rev() {
            taken += (wanted / cell.length.longest_warp.max(1.0)).clamp(0.0, 1.0) * cell.size();
            wanted -= cell.length.longest_warp;
        }
        (taken as u64).max(blocks)
    }
}

impl Cell {
    pub(super) fn size(&self) -> f64 {
        (self.blocks.end - self.blocks.start) as f64
    }

    /// Roughly the share by which their times for a record may differ.
    pub(super) fn distance(&self, other: &Self) -> f64 {
        let apart = |a: f64, b: f64| (a.max(1e-9) / b.max(1e-9)).ln().abs();
        apart(self.weight, other.weight) + apart(self.records / self.size(), other.records / other.size()) / 4.0
    }
}
