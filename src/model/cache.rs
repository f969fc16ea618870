//! The one tag array, used at every level. What a line holds is its user's business.
//!
//! A set's directory is two rows of 16-bit lanes, which vector instructions search and update:
//! a fingerprint of each way's line, and each way's rank in the replacement order. A miss so
//! reads one host cache line. Zeroed memory is an empty cache, so untouched sets cost nothing.

use bytemuck::{Pod, Zeroable};
use wide::i16x8;

use super::{geometry::Line, hash::mix};
use crate::config::Replacement;

const LANES: usize = 8;
/// A fingerprint's two low bits are marks that the user sets on a way.
const MARK_BITS: i16 = 3;

#[derive(Clone, Copy, Zeroable)]
pub(crate) struct Entry<T> {
    pub line: Line,
    pub state: T,
}

/// A way of a set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Slot {
    set: u32,
    way: u32,
}

pub(crate) struct Cache<T> {
    /// For each set: fingerprints, then ranks. An empty way has 0 for both. The latest line ranks `ways`.
    directory: Vec<i16x8>,
    /// Way by way, so that a cache that is nearly empty touches few pages.
    entries: Vec<Entry<T>>,
    sets: usize,
    ways: usize,
    row_length: usize,
    replacement: Replacement,
    random_draws: u64,
}

#[inline]
fn fingerprint(line: Line) -> i16 {
    (line.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as i16 & !MARK_BITS | 4
}

fn lanes<T: Pod>(row: &mut [i16x8]) -> &mut [T] {
    bytemuck::cast_slice_mut(row)
}

/// The ways for which `test` gives all ones, in order.
#[inline]
fn ways_where(row: &[i16x8], test: impl Fn(i16x8) -> i16x8 + Copy) -> impl Iterator<Item = usize> {
    let matches = move |(n, &vector)| crate::bits::ones(test(vector).to_bitmask()).map(move |lane| n * LANES + lane);
    row.iter().enumerate().flat_map(matches)
}

impl<T: Copy + Zeroable> Cache<T> {
    pub(crate) fn new(sets: usize, ways: usize, replacement: Replacement) -> Self {
        let row_length = ways.div_ceil(LANES);
        let (directory, entries) = (bytemuck::zeroed_vec(sets * 2 * row_length), bytemuck::zeroed_vec(sets * ways));
        Self { directory, entries, sets, ways, row_length, replacement, random_draws: 0 }
    }

    pub(crate) fn clear(&mut self) {
        self.directory.fill(i16x8::ZERO);
        self.random_draws = 0;
    }

    #[inline]
    fn rows(&mut self, set: u32) -> (&mut [i16x8], &mut [i16x8]) {
        self.directory[set as usize * 2 * self.row_length..][..2 * self.row_length].split_at_mut(self.row_length)
    }

    #[inline]
    pub(crate) fn entry(&mut self, slot: Slot) -> &mut Entry<T> {
        &mut self.entries[slot.way as usize * self.sets + slot.set as usize]
    }

    #[inline]
    pub(crate) fn find(&self, set: u32, line: Line) -> Option<Slot> {
        let fingerprints = &self.directory[set as usize * 2 * self.row_length..][..self.row_length];
        let wanted = i16x8::splat(fingerprint(line));
        let mut candidates = ways_where(fingerprints, |lanes| (lanes & i16x8::splat(!MARK_BITS)).simd_eq(wanted));
        candidates
            .find(|way| self.entries[way * self.sets + set as usize].line == line)
            .map(|way| Slot { set, way: way as u32 })
    }

    /// Tells the replacement policy of a hit.
    #[inline]
    pub(crate) fn touch(&mut self, slot: Slot) {
        if self.replacement == Replacement::Lru {
            self.promote(slot);
        }
    }

    #[inline]
    fn promote(&mut self, slot: Slot) {
        let top = self.ways as i16;
        let (_, ranks) = self.rows(slot.set);
        let own = i16x8::splat(lanes(ranks)[slot.way as usize]);
        // A true lane is -1.
        ranks.iter_mut().for_each(|rank| *rank += rank.simd_gt(own));
        lanes(ranks)[slot.way as usize] = top;
    }

    /// Makes a line its set's next victim.
    pub(crate) fn demote(&mut self, slot: Slot) {
        let ranks: &mut [i16] = lanes(self.rows(slot.set).1);
        let own = ranks[slot.way as usize];
        let passed = ranks.iter_mut().filter(|rank| (1..own).contains(*rank)).map(|rank| *rank += 1).count();
        ranks[slot.way as usize] = own - passed as i16;
    }

    pub(crate) fn remove(&mut self, slot: Slot) {
        self.demote(slot);
        let (fingerprints, ranks) = self.rows(slot.set);
        lanes(fingerprints)[slot.way as usize] = 0i16;
        lanes(ranks)[slot.way as usize] = 0i16;
    }

    /// Gives `line` a way, with a zeroed state. Also returns the line evicted, if it had a mark.
    #[inline]
    pub(crate) fn insert(&mut self, set: u32, line: Line) -> (Slot, Option<Entry<T>>) {
        // Only a full set has a rank of 1, and padding comes after the real ways.
        let (_, ranks) = self.rows(set);
        let mut way = ways_where(ranks, |rank| i16x8::splat(2).simd_gt(rank)).next().unwrap_or(0);
        if lanes::<i16>(ranks)[way] != 0 && self.replacement == Replacement::Random {
            self.random_draws += 1;
            way = (mix(self.random_draws) >> 32) as usize % self.ways;
        }
        let slot = Slot { set, way: way as u32 };
        let marks = std::mem::replace(&mut lanes(self.rows(set).0)[way], fingerprint(line)) & MARK_BITS;
        self.promote(slot);
        let entry = self.entry(slot);
        let evicted = (marks != 0).then(|| *entry);
        *entry = Entry { line, state: T::zeroed() };
        (slot, evicted)
    }

    #[inline]
    pub(crate) fn set_marks(&mut self, slot: Slot, marks: i16) {
        let fingerprint: &mut i16 = &mut lanes(self.rows(slot.set).0)[slot.way as usize];
        *fingerprint = *fingerprint & !MARK_BITS | marks;
    }

    /// The lowest-ranked line with `mark` in the set of `slot`, if more than `limit` have it.
    #[inline]
    pub(crate) fn oldest_beyond(&mut self, slot: Slot, mark: i16, limit: u32) -> Option<Slot> {
        let (fingerprints, ranks) = self.rows(slot.set);
        let marked = |lanes: i16x8| (lanes & i16x8::splat(mark)).simd_gt(i16x8::ZERO);
        if fingerprints.iter().fold(i16x8::ZERO, |count, &lanes| count - marked(lanes)).reduce_add() as u32 <= limit {
            return None;
        }
        let way = ways_where(fingerprints, marked).min_by_key(|&way| lanes::<i16>(ranks)[way])?;
        Some(Slot { way: way as u32, ..slot })
    }

    /// Every line with a mark.
    pub(crate) fn marked(&self) -> Vec<Slot> {
        let in_set = |(set, rows): (usize, &[i16x8])| {
            let ways =
                ways_where(&rows[..self.row_length], |lanes| (lanes & i16x8::splat(MARK_BITS)).simd_gt(i16x8::ZERO));
            ways.map(|way| Slot { set: set as u32, way: way as u32 }).collect::<Vec<_>>()
        };
        self.directory.chunks(2 * self.row_length).enumerate().flat_map(in_set).collect()
    }

    /// A number for `slot` below the cache's count of lines.
    pub(crate) fn position(&self, slot: Slot) -> usize {
        slot.way as usize * self.sets + slot.set as usize
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        /// The reference is a list, next victim first.
        #[test]
        fn one_set_acts_as_a_list(ways in 1..20usize, lru: bool, uses in prop::collection::vec((0..30u64, 0..8u8), 300)) {
            let mut cache = Cache::<u8>::new(1, ways, if lru { Replacement::Lru } else { Replacement::Fifo });
            let mut list: Vec<Line> = Vec::new();
            for (line, action) in uses {
                let (slot, position) = (cache.find(0, line), list.iter().position(|&held| held == line));
                prop_assert_eq!(slot.is_some(), position.is_some());
                match (slot.zip(position), action) {
                    (Some((slot, position)), 0) => { cache.remove(slot); list.remove(position); }
                    (Some((slot, position)), 1) => { cache.demote(slot); list[..=position].rotate_right(1); }
                    (Some((slot, position)), _) => { cache.touch(slot); list[position..].rotate_left(usize::from(lru)); }
                    (None, _) => {
                        let (slot, evicted) = cache.insert(0, line);
                        cache.set_marks(slot, 1);
                        prop_assert_eq!(evicted.map(|entry| entry.line), (list.len() == ways).then(|| list.remove(0)));
                        list.push(line);
                    }
                }
            }
        }
    }
}
