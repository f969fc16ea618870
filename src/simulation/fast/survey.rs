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

const MOST_CELLS: u64 = 256;
const LEAST_CELL_WAVES: u64 = 3;
/// Probes read at most this share of the records, and at most so many.
const PROBED_SHARE: u64 = 48;
const MOST_PROBED_RECORDS: u64 = 1 << 20;
const LEAST_DEPTH: u64 = 48;
/// One line in so many is remembered, to find those that blocks share.
const LINE_SAMPLING: u64 = 4;
const MOST_LINES: usize = 1 << 18;
/// A line that one probe in so many touches is common to the grid.
const COMMON: u32 = 4;
/// Simulating a line's access takes about as long as so many records.
const LINE_COST: f64 = 3.0;

/// Consecutive blocks.
#[derive(Clone, Default)]
pub(super) struct Cell {
    pub blocks: Range<u64>,
    pub records: f64,
    /// A guess at the GPU's time for each record, in no unit.
    pub weight: f64,
    bytes: f64,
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
    latest: u32,
    probes: u32,
    is_written: bool,
}

pub(super) struct Survey {
    pub cells: Vec<Cell>,
    /// The fewest consecutive blocks that make whole clusters.
    pub unit: u64,
    /// The longest warp's bytes, times the warps in a block.
    longest_block_bytes: f64,
    /// What it takes to simulate the launch, in records.
    pub cost: f64,
    /// The bytes that it touches, if blocks shared no more than the probes show.
    pub footprint: f64,
    /// Whether each block has its own data, apart from a little that all read.
    pub is_private: bool,
    /// The bytes that all read.
    pub common_bytes: f64,
    /// The size of the ranges of addresses that it reads.
    pub read_span: f64,
}

pub(super) fn cluster_unit(launch: &Launch) -> u64 {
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
    all.sort_unstable();
    all.dedup();
    all
}

/// A block's bytes, and those of its longest warp.
fn measure(block: &Block, warps: usize, reader: &mut WarpReader) -> Result<(u64, u64), DecodeError> {
    let (mut entries, mut all, mut longest) = (block.warps(), 0, 0);
    for _ in 0..warps {
        entries.open_next(reader)?;
        (all, longest) = (all + reader.bytes_left(), longest.max(reader.bytes_left()));
    }
    Ok((all, longest))
}

/// The lines in the union of some ranges.
fn union_length(mut ranges: Vec<(u64, u64)>) -> f64 {
    ranges.sort_unstable();
    let mut covered_to = 0;
    let uncovered = |(low, high): (u64, u64)| {
        let from = low.max(covered_to);
        covered_to = covered_to.max(high.saturating_add(1));
        covered_to.saturating_sub(from) as f64
    };
    ranges.into_iter().map(uncovered).sum()
}

impl Survey {
    /// The trace must have all of the launch's blocks.
    pub(super) fn of(gpu: &Hardware, kernel: &Kernel, wave: u64) -> Result<Self, DecodeError> {
        let (launch, blocks, unit) = (kernel.launch(), kernel.stored_blocks(), cluster_unit(kernel.launch()));
        let count = (blocks / (LEAST_CELL_WAVES * wave).max(unit)).clamp(1, MOST_CELLS);
        let bound = |cell: u64| cell * (blocks / unit) / count * unit;
        let mut cells =
            Vec::from_iter((0..count).map(|own| Cell { blocks: bound(own)..bound(own + 1), ..Cell::default() }));
        let positions = probe_positions(launch, &cells);
        let probed_records = (kernel.records() / PROBED_SHARE).min(MOST_PROBED_RECORDS);
        let depth = (probed_records / (positions.len() * launch.warps()) as u64).max(LEAST_DEPTH);

        let (mut touches, mut warp) = (TouchReader::new(gpu, kernel), WarpReader::default());
        let (mut uses, mut users) = (HashMap::<u64, Use>::new(), Vec::new());
        let mut spans = vec![None; kernel.instructions().len()];
        let (mut all, mut cell, mut probes, mut longest_warp) = (kernel.blocks_from(0), 0, 0, 0);
        while let Some(block) = all.read()? {
            while !cells.get(cell).ok_or(DecodeError::Value)?.blocks.contains(&block.index()) {
                cell += 1;
            }
            let Cell { bytes, probed, .. } = &mut cells[cell];
            let (own, longest) = measure(&block, launch.warps(), &mut warp)?;
            (*bytes, longest_warp) = (*bytes + own as f64, longest_warp.max(longest));
            if positions.get(probes as usize) != Some(&block.index()) {
                continue;
            }
            probes += 1;
            // One block that is read further shows how far the arrays reach.
            let depth = if probes == 1 { depth.max(probed_records / 4 / launch.warps() as u64) } else { depth };
            let extent = touches.read(&block, depth, |touch| {
                let line = touch.line.0;
                probed.touches += 1.0;
                if !touch.writes() {
                    let (low, high) = spans[touch.instruction as usize].get_or_insert((line, line));
                    (*low, *high) = (line.min(*low), line.max(*high));
                }
                if (mix(line) >> 32).is_multiple_of(LINE_SAMPLING) && users.len() < MOST_LINES {
                    let own = uses.entry(line).or_insert(Use { latest: 0, probes: 0, is_written: false });
                    own.is_written |= touch.writes();
                    if std::mem::replace(&mut own.latest, probes) != probes {
                        own.probes += 1;
                        users.push((line, cell));
                    }
                }
            })?;
            probed.records += extent.records as f64;
            probed.instructions += extent.instructions as f64;
            probed.bytes += extent.bytes as f64;
        }

        let is_common = |own: &Use| own.probes > 1 && own.probes >= probes / COMMON && !own.is_written;
        let shared = uses.values().filter(|own| own.probes > 1 && !is_common(own)).count();
        let common = uses.values().filter(|own| is_common(own)).count();
        let is_complete = users.len() < MOST_LINES;
        for (line, cell) in users {
            cells[cell].probed.own_lines += LINE_SAMPLING as f64 / f64::from(uses[&line].probes);
        }
        let mut survey = Self {
            cells,
            unit,
            longest_block_bytes: (longest_warp * launch.warps() as u64) as f64,
            cost: 0.0,
            footprint: 0.0,
            is_private: shared * 1000 <= uses.len() && uses.len() > 2 * common,
            common_bytes: (common as u64 * LINE_SAMPLING * gpu.line.0) as f64,
            read_span: union_length(spans.into_iter().flatten().collect()) * gpu.line.0 as f64,
        };
        survey.extend_probes(gpu, kernel, is_complete);
        Ok(survey)
    }

    /// Takes each cell to be like its probes.
    fn extend_probes(&mut self, gpu: &Hardware, kernel: &Kernel, knows_all_lines: bool) {
        let records = |cell: &Cell| cell.bytes * cell.probed.records / cell.probed.bytes.max(1.0);
        let scale = kernel.records() as f64 / self.cells.iter().map(records).sum::<f64>().max(1.0);
        for cell in &mut self.cells {
            let Probed { records: probed, instructions, touches, own_lines, .. } = cell.probed;
            let own_lines = if knows_all_lines { own_lines } else { touches };
            let [instructions, touches, own_lines] =
                [instructions, touches, own_lines].map(|own| own / probed.max(1.0));
            cell.records = records(cell) * scale;
            cell.weight = 1.0 + instructions / 4.0 + touches + 6.0 * own_lines;
            self.cost += cell.records * (1.0 + LINE_COST * touches);
            self.footprint += cell.records * own_lines * gpu.line.0 as f64;
        }
    }

    pub(super) fn blocks(&self) -> u64 {
        self.cells.last().map_or(0, |last| last.blocks.end)
    }

    /// How many times as long as the mean block the longest may last.
    pub(super) fn imbalance(&self) -> f64 {
        self.longest_block_bytes / self.mean_block_bytes()
    }

    pub(super) fn mean_block_bytes(&self) -> f64 {
        self.cells.iter().map(|cell| cell.bytes).sum::<f64>().max(1.0) / self.blocks() as f64
    }

    pub(super) fn bytes_of(&self, kernel: &Kernel, runs: &[Range<u64>]) -> Result<f64, DecodeError> {
        let (mut all, mut reader) = (0, WarpReader::default());
        for run in runs {
            let mut blocks = kernel.blocks_from(run.start);
            while let Some(block) = blocks.read()?.filter(|block| run.contains(&block.index())) {
                all += measure(&block, kernel.launch().warps(), &mut reader)?.0;
            }
        }
        Ok(all.max(1) as f64)
    }

    /// How many of the last blocks have as much work as `blocks` of the longest.
    pub(super) fn last_blocks_worth(&self, blocks: u64) -> u64 {
        let (mut wanted, mut taken) = (blocks as f64 * self.longest_block_bytes, 0.0);
        for cell in self.cells.iter().rev() {
            taken += (wanted / cell.bytes.max(1.0)).clamp(0.0, 1.0) * cell.length();
            wanted -= cell.bytes;
        }
        (taken as u64).max(blocks)
    }
}

impl Cell {
    pub(super) fn length(&self) -> f64 {
        (self.blocks.end - self.blocks.start) as f64
    }

    /// Roughly the share by which their times for a record may differ.
    pub(super) fn distance(&self, other: &Self) -> f64 {
        let apart = |a: f64, b: f64| (a.max(1e-9) / b.max(1e-9)).ln().abs();
        apart(self.weight, other.weight) + apart(self.records / self.length(), other.records / other.length()) / 4.0
    }
}
