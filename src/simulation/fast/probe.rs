//! Decodes a few of a launch's blocks, to learn what they do and which data they share.

use std::ops::Range;

use hashbrown::HashMap;

use crate::{
    base::bits::mix,
    config::Hardware,
    model::{TouchReader, types::Command},
    trace::{Block, DecodeError, Kernel, Launch},
};

/// One line in so many is remembered, to find those that blocks share.
const LINE_SAMPLING: u64 = 4;
const MOST_PROBES: u64 = 1 << 15;
const MOST_LINES: usize = 1 << 18;
/// A line that one probe in so many touches is common to the grid.
const COMMON: u32 = 4;
const FEW_LINES: u64 = 64;
/// One line in so many decides nothing.
const NEGLIGIBLE_LINES: usize = 1000;
/// So many consecutive blocks are read to their ends, and may share so much of their data unnoticed.
const DEEP_NEIGHBOURS: u64 = 5;
const NEGLIGIBLE_SHARE: f64 = 0.02;

#[derive(Clone, Copy, Default)]
pub(super) struct Probed {
    pub records: f64,
    pub instructions: f64,
    pub bytes: f64,
    pub touches: f64,
    /// Among the remembered lines, scaled up: each counts for the share that it has of the blocks that touch it.
    pub own_lines: f64,
}

impl Probed {
    /// A guess at the GPU's time, in no unit.
    pub(super) fn time(&self) -> f64 {
        self.records + self.instructions / 4.0 + 4.0 * self.touches
    }
}

/// What the probes did to a line.
struct Use {
    first: u64,
    /// The latest block that touched it, and the most blocks between one such and the next.
    latest: u64,
    reach: u64,
    probes: u32,
}

/// The lines between which an instruction's accesses lie.
#[derive(Clone, Copy)]
struct Span {
    low: u64,
    high: u64,
    touches: u32,
    command: Command,
}

/// What a grid's blocks share.
#[derive(Clone, Copy, Default)]
pub(super) struct Sharing {
    /// The bytes that much of the grid touches, and whether its stores meet on a few lines.
    pub common_bytes: f64,
    pub writes_common: bool,
    /// How far apart the blocks lie that share other data. It is zero if none do.
    pub reach: u64,
}

/// In order. There are enough for two blocks that share a line to meet, wherever they lie.
pub(super) fn positions(launch: &Launch, cells: impl ExactSizeIterator<Item = Range<u64>>) -> Vec<u64> {
    let (blocks, [x, y, _]) = (launch.blocks(), launch.grid.map(u64::from));
    let root = blocks.isqrt().min(MOST_PROBES / 4);
    let in_cell = (4 * root).div_ceil(cells.len() as u64).max(2);
    let mut all = Vec::new();
    for cell in cells {
        let length = cell.end - cell.start;
        let starts = (0..in_cell).map(|number| cell.start + number * length / in_cell);
        all.extend(starts.map(|start| start + (mix(start + 1) >> 32) % (length / in_cell).max(1)));
    }
    // Neighbours in the grid share most often.
    let neighbours = all.iter().step_by(all.len().div_ceil(16)).flat_map(|&own| [own + x, own + x * y]);
    all.extend(Vec::from_iter(neighbours.filter(|&own| own < blocks)));
    all.extend(blocks / 2..(blocks / 2 + root / 4).min(blocks));
    all.sort_unstable();
    all.dedup();
    all
}

/// In order: the grid's ends, and a block in its middle with its neighbours.
pub(super) fn deep_positions(launch: &Launch) -> Vec<u64> {
    let (blocks, [x, y, _]) = (launch.blocks(), launch.grid.map(u64::from));
    let middle = blocks * 3 / 7;
    let mut all = Vec::from_iter((middle..middle + DEEP_NEIGHBOURS).chain([0, blocks - 1, middle + x, middle + x * y]));
    all.retain(|&own| own < blocks);
    all.sort_unstable();
    all.dedup();
    all
}

/// Reads the first records of some blocks, in the order of the grid.
pub(super) struct Prober<'a> {
    line_bytes: f64,
    reader: TouchReader<'a>,
    pub probes: u32,
    uses: HashMap<u64, Use>,
    /// A line, and the cell of a probe that touched it.
    users: Vec<(u64, usize)>,
    /// For each instruction.
    spans: Vec<Option<Span>>,
}

impl<'a> Prober<'a> {
    pub(super) fn new(gpu: &Hardware, kernel: &'a Kernel) -> Self {
        let (reader, spans) = (TouchReader::new(gpu, kernel), vec![None; kernel.instructions().len()]);
        Self { line_bytes: gpu.line.0 as f64, reader, probes: 0, uses: HashMap::new(), users: Vec::new(), spans }
    }

    /// Adds to `probed` what `depth` records of each warp do.
    pub(super) fn probe(
        &mut self,
        block: &Block,
        depth: u64,
        cell: usize,
        probed: &mut Probed,
    ) -> Result<(), DecodeError> {
        let (index, Self { reader, probes, uses, users, spans, .. }) = (block.index(), self);
        *probes += 1;
        let extent = reader.read(block, depth, |touch| {
            let line = touch.line.0;
            probed.touches += 1.0;
            let new = Span { low: line, high: line, touches: 0, command: touch.command };
            let span = spans[touch.instruction as usize].get_or_insert(new);
            (span.low, span.high, span.touches) =
                (line.min(span.low), line.max(span.high), span.touches.saturating_add(1));
            if (mix(line) >> 32).is_multiple_of(LINE_SAMPLING) && users.len() < MOST_LINES {
                let own = uses.entry(line).or_insert(Use { first: index, latest: index, reach: 0, probes: 0 });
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

    /// Each cell's part in each line, unless there were too many lines.
    pub(super) fn own_lines(&self) -> Option<impl Iterator<Item = (usize, f64)>> {
        let part = |&(line, cell): &(u64, usize)| (cell, LINE_SAMPLING as f64 / f64::from(self.uses[&line].probes));
        (self.users.len() < MOST_LINES).then(|| self.users.iter().map(part))
    }

    fn bytes(&self, remembered: usize) -> f64 {
        (remembered as u64 * LINE_SAMPLING) as f64 * self.line_bytes
    }

    fn writes_common(&self) -> bool {
        let is_hot = |own: &Span| own.high - own.low < FEW_LINES && own.touches > self.probes / 2;
        self.spans.iter().flatten().any(|own| matches!(own.command, Command::Write { .. }) && is_hot(own))
    }

    /// After probes all over the grid.
    pub(super) fn sharing(&self) -> Sharing {
        let shared = self.uses.values().filter(|own| own.probes > 1);
        let (common, mut others): (Vec<_>, Vec<_>) = shared.partition(|own| own.probes >= self.probes / COMMON);
        others.sort_unstable_by_key(|own| std::cmp::Reverse(own.reach));
        Sharing {
            common_bytes: self.bytes(common.len()),
            writes_common: self.writes_common(),
            reach: others.get(self.uses.len() / NEGLIGIBLE_LINES).map_or(0, |own| own.reach),
        }
    }

    /// After probes at the [`deep_positions`] of a grid of so many `blocks`. These cannot tell how far sharing reaches.
    pub(super) fn deep_sharing(&self, blocks: u64) -> Sharing {
        let shared = self.uses.values().filter(|own| own.probes > 1);
        let (common, others): (Vec<_>, Vec<_>) = shared.partition(|own| own.first == 0 && own.probes > 2);
        let repeated: u32 = others.iter().map(|own| own.probes - 1).sum();
        Sharing {
            common_bytes: self.bytes(common.len()),
            writes_common: self.writes_common(),
            reach: if f64::from(repeated) > NEGLIGIBLE_SHARE * self.users.len() as f64 { blocks } else { 0 },
        }
    }

    /// Takes in the ranges of addresses that other probes have seen.
    pub(super) fn widen_spans(&mut self, other: &Prober) {
        for (own, other) in self.spans.iter_mut().zip(&other.spans) {
            *own = own.iter().chain(other).copied().reduce(|a, b| Span {
                low: a.low.min(b.low),
                high: a.high.max(b.high),
                ..a
            });
        }
    }

    /// The bytes in the union of the instructions' ranges.
    pub(super) fn span(&self, with_writes: bool) -> f64 {
        let counted =
            self.spans.iter().flatten().filter(|own| with_writes || matches!(own.command, Command::Read { .. }));
        let mut ranges = Vec::from_iter(counted.map(|own| (own.low, own.high)));
        ranges.sort_unstable();
        let mut covered_to = 0;
        let uncovered = |(low, high): (u64, u64)| {
            let from = low.max(covered_to);
            covered_to = covered_to.max(high.saturating_add(1));
            covered_to.saturating_sub(from) as f64
        };
        ranges.into_iter().map(uncovered).sum::<f64>() * self.line_bytes
    }
}
