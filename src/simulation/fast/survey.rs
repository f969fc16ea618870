//! Learns cheaply how a launch's work is spread over its grid, and whether its blocks share data.
//!
//! Every block's length in the trace is read, and a few blocks are probed: their first records are decoded.

use std::ops::Range;

use super::probe::{self, Probed, Prober, Sharing};
use crate::{
    config::Hardware,
    trace::{Block, DecodeError, Kernel, Launch, WarpReader},
};

/// With fewer waves, single blocks matter.
pub(super) const FEW_WAVES: u64 = 4;
const MOST_RECORDS: u64 = 1 << 44;
const MOST_CELLS: u64 = 256;
const LEAST_CELL_WAVES: u64 = 3;
/// In a larger grid, only the first blocks of each cell are measured.
const MOST_MEASURED_BLOCKS: u64 = 1 << 21;
/// Probes read at most this share of the records, and at most so many.
const PROBED_SHARE: u64 = 48;
const MOST_PROBED_RECORDS: u64 = 1 << 20;
/// A warp that is the first to have some shape of lanes takes a few more bytes.
const SLACK_BYTES: f64 = 16.0;
const LEAST_DEPTH: u64 = 48;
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
    /// The probed blocks, each with a guess at the GPU's time for what was read of it.
    probes: Vec<(u64, f64)>,
    /// The longest warp of any block.
    pub longest_warp: f64,
    /// What it takes to simulate the launch, in records.
    pub cost: f64,
    /// The bytes that it touches, and the size of the ranges of addresses that it reads.
    pub footprint: f64,
    pub read_span: f64,
    pub sharing: Sharing,
    /// Whether its blocks can hold the records that the trace states, and the counters can hold their sums.
    pub is_plausible: bool,
}

fn cluster_unit(launch: &Launch) -> u64 {
    let ([x, y, _], [wide, high, deep]) = (launch.grid.map(u64::from), launch.cluster.map(u64::from));
    match (high, deep) {
        (1, 1) => wide,
        (_, 1) => x * high,
        _ => x * y * deep,
    }
}

/// Finds blocks' lengths.
#[derive(Default)]
struct Ruler {
    reader: WarpReader,
    /// Opening every warp would take as long as the sample, so short blocks of one size are taken to be alike.
    recent: [Option<(usize, Length)>; 32],
}

impl Ruler {
    fn measure(&mut self, block: &Block, warps: usize) -> Result<Length, DecodeError> {
        let size = block.short_bytes();
        let recent = &mut self.recent[size.unwrap_or(0) % 32];
        if let Some((_, length)) = recent.filter(|&(own, _)| Some(own) == size) {
            return Ok(length);
        }
        let (mut entries, mut length) = (block.warps(), Length::default());
        for _ in 0..warps {
            entries.open_next(&mut self.reader)?;
            let bytes = self.reader.bytes_left() as f64;
            length = Length { bytes: length.bytes + bytes, longest_warp: length.longest_warp.max(bytes) };
        }
        *recent = size.map(|size| (size, length));
        Ok(length)
    }
}

impl Survey {
    /// The trace must have all of the launch's blocks.
    pub(super) fn of(gpu: &Hardware, kernel: &Kernel, wave: u64) -> Result<Self, DecodeError> {
        let (launch, blocks, unit) = (kernel.launch(), kernel.stored_blocks(), cluster_unit(kernel.launch()));
        let count = (blocks / (LEAST_CELL_WAVES * wave).max(unit)).clamp(1, MOST_CELLS);
        let bound = |cell: u64| cell * (blocks / unit) / count * unit;
        let cells = (0..count).map(|own| Cell { blocks: bound(own)..bound(own + 1), ..Cell::default() }).collect();
        let mut survey = Self { cells, unit, ..Self::default() };
        let warp_records = (kernel.records() / PROBED_SHARE).min(MOST_PROBED_RECORDS) / launch.warps() as u64;
        let positions = probe::positions(launch, survey.cells.iter().map(|cell| cell.blocks.clone()));
        let depth = (warp_records / positions.len() as u64).max(LEAST_DEPTH);
        let mut prober = Prober::new(gpu, kernel);
        survey.walk(kernel, &mut prober, (&positions, depth), blocks < FEW_WAVES * wave)?;
        survey.sharing = prober.sharing();
        let intensity = survey.look_deeper(gpu, kernel, &mut prober, depth)?;
        survey.extend_probes(gpu, kernel, &prober, intensity);
        Ok(survey)
    }

    /// Measures the blocks, and probes those at `positions` as far as `depth`.
    fn walk(
        &mut self,
        kernel: &Kernel,
        prober: &mut Prober,
        (positions, depth): (&[u64], u64),
        keeps_lengths: bool,
    ) -> Result<(), DecodeError> {
        let (mut blocks, mut next, mut ruler) = (kernel.blocks_from(0), 0, Ruler::default());
        let most = MOST_MEASURED_BLOCKS / self.cells.len() as u64;
        for (number, Cell { blocks: range, length, probed, .. }) in self.cells.iter_mut().enumerate() {
            let (size, first_left_out) = (range.end - range.start, range.end.min(range.start + most));
            let others = &positions[positions.partition_point(|&own| own < first_left_out)..];
            let mut measured = 0.0;
            for index in
                (range.start..first_left_out).chain(others.iter().copied().take_while(|own| range.contains(own)))
            {
                if std::mem::replace(&mut next, index + 1) != index {
                    blocks = kernel.blocks_from(index);
                }
                let block = blocks.read()?.filter(|block| block.index() == index).ok_or(DecodeError::Value)?;
                let own = ruler.measure(&block, kernel.launch().warps())?;
                (length.bytes, length.longest_warp) =
                    (length.bytes + own.bytes, length.longest_warp + own.longest_warp);
                (self.longest_warp, measured) = (self.longest_warp.max(own.longest_warp), measured + 1.0);
                self.lengths.extend(keeps_lengths.then_some(own));
                if positions.get(prober.probes as usize) == Some(&index) {
                    let before = probed.time();
                    prober.probe(&block, depth, number, probed)?;
                    self.probes.push((index, probed.time() - before));
                }
            }
            [&mut length.bytes, &mut length.longest_warp].into_iter().for_each(|sum| *sum *= size as f64 / measured);
        }
        Ok(())
    }

    /// Reads a few blocks to their ends, since they may share data only beyond `depth`. Returns how many times as many
    /// lines their records touch as the first ones do.
    fn look_deeper(
        &mut self,
        gpu: &Hardware,
        kernel: &Kernel,
        shallow: &mut Prober,
        depth: u64,
    ) -> Result<f64, DecodeError> {
        let (mut deep, mut again) = (Prober::new(gpu, kernel), Prober::new(gpu, kernel));
        let (mut whole, mut first) = (Probed::default(), Probed::default());
        for index in probe::deep_positions(kernel.launch()) {
            let block = kernel.blocks_from(index).read()?.ok_or(DecodeError::Value)?;
            deep.probe(&block, MOST_PROBED_RECORDS / 8 / kernel.launch().warps() as u64, 0, &mut whole)?;
            again.probe(&block, depth, 0, &mut first)?;
        }
        if whole.records <= first.records {
            return Ok(1.0);
        }
        let (own, later) = (&mut self.sharing, deep.deep_sharing(kernel.stored_blocks()));
        own.common_bytes = own.common_bytes.max(later.common_bytes);
        own.writes_common |= later.writes_common;
        own.reach = own.reach.max(later.reach);
        shallow.widen_spans(&deep);
        Ok((whole.touches + 1.0) / whole.records / ((first.touches + 1.0) / first.records.max(1.0)))
    }

    /// Takes each cell to be like its probes, but with `intensity` times their traffic.
    fn extend_probes(&mut self, gpu: &Hardware, kernel: &Kernel, prober: &Prober, intensity: f64) {
        match prober.own_lines() {
            Some(parts) => parts.for_each(|(cell, lines)| self.cells[cell].probed.own_lines += lines),
            None => self.cells.iter_mut().for_each(|cell| cell.probed.own_lines = cell.probed.touches),
        }
        let records = |cell: &Cell| cell.length.bytes * cell.probed.records / cell.probed.bytes.max(1.0);
        let scale = kernel.records() as f64 / self.cells.iter().map(records).sum::<f64>().max(1.0);
        self.is_plausible = (0.1..10.0).contains(&scale) && kernel.records() < MOST_RECORDS;
        for cell in &mut self.cells {
            let Probed { records: probed, instructions, touches, own_lines, .. } = cell.probed;
            let [touches, own_lines] = [touches, own_lines].map(|own| intensity * own / probed.max(1.0));
            cell.records = records(cell) * scale;
            cell.weight = 1.0 + instructions / probed.max(1.0) / 4.0 + touches + 6.0 * own_lines;
            self.cost += cell.records * (1.0 + LINE_COST * touches);
            self.footprint += cell.records * own_lines * gpu.line.0 as f64;
        }
        // Probes are too sparse to see most of what blocks share.
        if self.sharing.reach > 0 {
            self.footprint = self.footprint.min(prober.span(true));
        }
        self.read_span = prober.span(false);
    }

    pub(super) fn blocks(&self) -> u64 {
        self.cells.last().map_or(0, |last| last.blocks.end)
    }

    /// The bytes that a cache must keep for blocks to find there what they share, when so many run at once.
    pub(super) fn reuse_bytes(&self, wave: u64) -> f64 {
        self.sharing.common_bytes
            + self.footprint * ((self.sharing.reach + wave) as f64 / self.blocks() as f64).min(1.0)
    }

    pub(super) fn mean_length(&self) -> Length {
        let mean = |of: fn(&Cell) -> f64| (self.cells.iter().map(of).sum::<f64>() / self.blocks() as f64).max(1.0);
        Length { bytes: mean(|cell| cell.length.bytes), longest_warp: mean(|cell| cell.length.longest_warp) }
    }

    /// A guess at the mean time of some blocks, in no unit. Each is taken to be like the next one that was probed.
    pub(super) fn mean_time(&self, runs: &[Range<u64>]) -> f64 {
        let (mut time, mut blocks) = (0.0, 0);
        for run in runs {
            let (mut from, first) = (run.start, self.probes.partition_point(|&(block, _)| block < run.start));
            for &(block, own) in &self.probes[first..] {
                let end = (block + 1).min(run.end);
                (time, blocks, from) = (time + own * (end - from) as f64, blocks + end - from, end);
                if from == run.end {
                    break;
                }
            }
        }
        (time / blocks.max(1) as f64).max(1.0)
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
