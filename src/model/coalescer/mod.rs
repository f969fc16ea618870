//! Turns the lanes of an access into the lines and sectors that they touch.
//!
//! A GPU faults on an access that is not aligned to its width, so no lane spans two lines.
//! Such an address is rounded down.

mod generations;
mod scattered;

pub(super) use generations::Grouping;
use hashbrown::HashMap;
pub(super) use scattered::first_of_equals;
use scattered::scattered;

use super::types::{Geometry, Line, Sectors, WORD_BYTES, WriteMask, grown};
use crate::{
    base::bits::ones,
    trace::{LANES, Lanes, Rows},
};

/// L1 reads one word from each of this many banks in a cycle.
const DATA_BANKS: usize = 32;
/// Bounds the remembered footprints.
const MAX_KNOWN_ACCESSES: usize = 1 << 14;

/// What an access touches in one line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct LineAccess {
    /// Counted from the line of the access's base address.
    pub line: Line,
    /// For a write: what it covers.
    pub mask: WriteMask,
    pub sectors: Sectors,
    /// For a write: the sectors that it does not cover.
    pub partial: Sectors,
    /// For an atomic: each sector counts as often as its most repeated address.
    pub passes: u8,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct AccessTotals {
    pub lanes: u32,
    pub transactions: u32,
    /// What those move.
    pub sectors: u32,
    /// Distinct bytes.
    pub bytes: u32,
    /// Passes over L1's data banks.
    pub wavefronts: u32,
}

/// What is needed of a line access beyond its sectors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Detail {
    None,
    WriteMask,
    Passes,
}

/// What is known of lanes of one shape that start in one place of a line.
#[derive(Clone, Copy, Default)]
struct Known {
    start: u16,
    /// Its part of the known accesses.
    first: u16,
    end: u32,
    totals: AccessTotals,
}

pub(super) struct Coalescer {
    geometry: Geometry,
    /// Lanes of one shape touch the same accesses wherever they start in the same place of a line.
    known: HashMap<u64, Known>,
    /// For each shape, the latest, which usually comes again.
    latest: Vec<Option<Known>>,
    known_accesses: Vec<LineAccess>,
    scratch: Vec<LineAccess>,
    pub saw_misaligned: bool,
}

impl Coalescer {
    pub(super) fn new(geometry: Geometry) -> Self {
        Self {
            geometry,
            known: HashMap::new(),
            latest: Vec::new(),
            known_accesses: Vec::new(),
            scratch: Vec::new(),
            saw_misaligned: false,
        }
    }

    /// Calls with the same `shape` must bring the same lanes and kind: width, detail and grouping.
    #[inline(always)]
    pub(super) fn coalesce(
        &mut self,
        shape: Option<u32>,
        base: u64,
        lanes: &Lanes,
        kind: (u8, Detail, Grouping),
    ) -> (&[LineAccess], AccessTotals) {
        // Only the strict rule asks about alignment beyond a line.
        let start = base & ((1 << self.geometry.line_bits << u8::from(kind.2 == Grouping::StrictHalfWarps)) - 1);
        let Some(shape) = shape else {
            let totals = self.work_out(start, lanes, kind);
            return (&self.scratch, totals);
        };
        let known = match self.latest.get(shape as usize) {
            Some(&Some(known)) if u64::from(known.start) == start => known,
            _ => self.recall(shape, start, lanes, kind),
        };
        (&self.known_accesses[known.first.into()..known.end as usize], known.totals)
    }

    #[inline(never)]
    fn recall(&mut self, shape: u32, start: u64, lanes: &Lanes, kind: (u8, Detail, Grouping)) -> Known {
        let key = u64::from(shape) << u32::BITS | start;
        let known = self.known.get(&key).copied().unwrap_or_else(|| {
            if self.known_accesses.len().max(self.known.len()) >= MAX_KNOWN_ACCESSES {
                self.known.clear();
                self.latest.clear();
                self.known_accesses.clear();
            }
            let (totals, first) = (self.work_out(start, lanes, kind), self.known_accesses.len() as u16);
            self.known_accesses.extend(&self.scratch);
            let known = Known { start: start as u16, first, end: self.known_accesses.len() as u32, totals };
            self.known.insert(key, known);
            known
        });
        *grown(&mut self.latest, shape as usize) = Some(known);
        known
    }

    /// Leaves the accesses in `scratch`.
    fn work_out(
        &mut self,
        start: u64,
        lanes: &Lanes,
        kind @ (width, detail, grouping): (u8, Detail, Grouping),
    ) -> AccessTotals {
        self.scratch.clear();
        let width_mask = u64::from(width) - 1;
        let stride = lanes.layout.stride();
        if grouping == Grouping::Sectors
            && lanes.mask == u32::MAX
            && start & width_mask == 0
            && stride == Some(width.into())
        {
            let bytes = LANES as u32 * u32::from(width);
            let sectors = contiguous(self.geometry, start, bytes, detail, &mut self.scratch);
            let words = (start as u32 % WORD_BYTES + bytes).div_ceil(WORD_BYTES);
            return AccessTotals {
                lanes: LANES as u32,
                transactions: sectors,
                sectors,
                bytes,
                wavefronts: words.div_ceil(DATA_BANKS as u32),
            };
        }
        let addresses = lanes.layout.addresses(start);
        if addresses.iter().fold(0, |all, address| all | address) & width_mask != 0 {
            self.saw_misaligned |= ones(lanes.mask).any(|lane| addresses[lane] & width_mask != 0);
        }
        let addresses = addresses.map(|address| address & !width_mask);
        if grouping == Grouping::Sectors {
            return scattered(self.geometry, &addresses, lanes.mask, width, detail, &mut self.scratch);
        }
        let totals = generations::by_groups(self.geometry, &addresses, lanes.mask, kind, &mut self.scratch);
        self.scratch
            .iter_mut()
            .for_each(|access| access.line.0 = access.line.0.wrapping_sub(start >> self.geometry.line_bits));
        totals
    }

    /// The accesses of a bulk copy, with lines counted from address 0.
    pub(super) fn rows(&mut self, parts: &[Rows], detail: Detail) -> (&[LineAccess], AccessTotals) {
        self.scratch.clear();
        let mut totals = AccessTotals { lanes: 1, ..AccessTotals::default() };
        for &Rows { address, bytes, rows, pitch } in parts {
            let (bytes, rows) = if pitch == i64::from(bytes) { (bytes * rows, 1) } else { (bytes, rows) };
            let row = |row: u32| address.wrapping_add_signed(pitch.wrapping_mul(row.into()));
            totals.sectors +=
                (0..rows).map(|n| contiguous(self.geometry, row(n), bytes, detail, &mut self.scratch)).sum::<u32>();
            totals.bytes += bytes * rows;
        }
        (&self.scratch, AccessTotals { transactions: totals.sectors, ..totals })
    }
}

/// Bits `first` to `last`, both included.
fn run_of_ones(first: u32, last: u32) -> u64 {
    u64::MAX >> (63 - last) & u64::MAX << first
}

/// Appends the accesses of a run of bytes, and returns their sectors.
fn contiguous(
    geometry: Geometry,
    mut address: u64,
    mut bytes: u32,
    detail: Detail,
    accesses: &mut Vec<LineAccess>,
) -> u32 {
    let line_bytes = 1 << geometry.line_bits;
    let sector_bits = geometry.sector_bits;
    let mut total = 0;
    while bytes > 0 {
        let first = address as u32 & (line_bytes - 1);
        let length = bytes.min(line_bytes - first);
        let last = first + length - 1;
        let sectors = Sectors(run_of_ones(first >> sector_bits, last >> sector_bits) as u8);
        let mut access = LineAccess { line: Line(address >> geometry.line_bits), sectors, ..LineAccess::default() };
        match detail {
            Detail::None => {}
            Detail::Passes => access.passes = sectors.count() as u8,
            Detail::WriteMask => {
                let split =
                    |edge: u32, byte: u32| u8::from(edge.trailing_zeros() < sector_bits) << (byte >> sector_bits);
                access.partial = Sectors(split(first, first) | split(last + 1, last));
                access.mask = WriteMask(run_of_ones(first >> geometry.mask_bits(), last >> geometry.mask_bits()));
            }
        }
        accesses.push(access);
        (address, bytes, total) = (address.wrapping_add(length.into()), bytes - length, total + sectors.count());
    }
    total
}

#[cfg(test)]
mod tests;
