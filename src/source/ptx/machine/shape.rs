//! How a warp's addresses lie to each other. An instruction usually repeats its shape, which is then worked out only once.

use crate::{
    source::ptx::rows::Row,
    trace::{LANES, Lanes},
};

/// The lanes that the processor can move with one instruction.
pub(super) const GROUP: usize = 8;

#[derive(Clone)]
pub(super) struct Shape {
    /// From the first active lane's address to each active lane's.
    pub distances: Row,
    pub outline: Outline,
    /// As a trace has it, and the distance to its base.
    pub lanes: Lanes,
    pub base: u64,
}

/// Enough of a shape to check all of its lanes at once.
#[derive(Clone, Copy)]
pub(super) struct Outline {
    pub least: i64,
    pub most: i64,
    /// The bits that any distance has.
    pub bits: u64,
    /// The distance between neighbours in a group, if that is the same throughout and every lane is active.
    pub stride: Option<u64>,
}

/// All ones for an active lane.
#[inline(always)]
fn active(mask: u32, lane: usize) -> u64 {
    (u64::from(mask) >> lane & 1).wrapping_neg()
}

impl Shape {
    #[inline(always)]
    pub(super) fn of(mask: u32, addresses: &Row) -> Self {
        let first = addresses[mask.trailing_zeros() as usize % LANES];
        let distances = Row::from_fn(|lane| addresses[lane].wrapping_sub(first) & active(mask, lane));
        let (stride, mut outline) = (distances[1], Outline { least: 0, most: 0, bits: 0, stride: None });
        for &distance in distances.iter() {
            (outline.least, outline.most) = (outline.least.min(distance as i64), outline.most.max(distance as i64));
            outline.bits |= distance;
        }
        let is_even = mask == u32::MAX
            && (1..LANES).all(|lane| lane % GROUP == 0 || distances[lane].wrapping_sub(distances[lane - 1]) == stride);
        let (base, lanes) = Lanes::fit(mask, addresses);
        Self {
            distances,
            outline: Outline { stride: is_even.then_some(stride), ..outline },
            lanes,
            base: base.wrapping_sub(first),
        }
    }

    /// Only `bits` of the distances between `addresses` count.
    #[inline(always)]
    pub(super) fn fits(&self, mask: u32, addresses: &Row, bits: u64) -> bool {
        let first = addresses[mask.trailing_zeros() as usize % LANES];
        let difference = |lane: usize| addresses[lane].wrapping_sub(first) ^ self.distances[lane];
        let differences = match mask {
            _ if mask != self.lanes.mask => return false,
            u32::MAX => (0..LANES).fold(0, |all, lane| all | difference(lane)),
            _ => (0..LANES).fold(0, |all, lane| all | difference(lane) & active(mask, lane)),
        };
        differences & bits == 0
    }
}

impl Outline {
    /// Whether every lane's `width` bytes are among the `bytes` from `start`, if the first lane is at `first`.
    #[inline(always)]
    pub(super) fn lies_in(&self, first: u64, width: u64, start: u64, bytes: u64) -> bool {
        let holds =
            |distance| first.wrapping_add_signed(distance).wrapping_sub(start) < (bytes + 1).saturating_sub(width);
        holds(0) && holds(self.least) && holds(self.most)
    }
}
