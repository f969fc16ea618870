//! L2 cache policies, in the 64 bits that ptxas gives them.

use crate::trace::{L2Policy, Priority};

const FRACTIONAL: u64 = 0b10 << 59;
const RANGE: u64 = 0b11 << 59;
/// A range is up to 127 pieces of a size that is a power of two, and at least a page.
const PIECE_MASK: u64 = 0x7f;
const LEAST_PIECE_BITS: u32 = 12;

/// The bits that both kinds have. `priority` is a position in `unchanged, first, last, normal`.
pub(crate) fn priorities(priority: usize, evicts_others_first: bool) -> u64 {
    (priority as u64) << 57 | u64::from(evicts_others_first) << 56
}

pub(crate) fn fractional(priorities: u64, fraction: f32) -> u64 {
    FRACTIONAL | priorities | ((fraction * 15.99) as u64 % 16) << 52
}

/// The priority holds for the first `chosen_bytes` from `start`, of `all_bytes`.
pub(crate) fn range(priorities: u64, start: u64, chosen_bytes: u32, all_bytes: u32) -> u64 {
    let piece_bits = u64::from(all_bytes).next_power_of_two().ilog2().saturating_sub(7).max(LEAST_PIECE_BITS);
    let first = start >> piece_bits;
    let end = start.saturating_add(chosen_bytes.into()).div_ceil(1 << piece_bits);
    let size = u64::from(piece_bits - LEAST_PIECE_BITS);
    RANGE | priorities | size << 52 | (first & PIECE_MASK) << 44 | (end - first).min(PIECE_MASK) << 37
}

pub(crate) fn for_all(priority: Priority) -> L2Policy {
    L2Policy { priority, sixteenths: 16, evicts_others_first: false }
}

pub(crate) fn is_range(bits: u64) -> bool {
    bits & RANGE == RANGE
}

/// What a policy means for an access at `address`.
pub(crate) fn at(bits: u64, address: u64) -> Option<L2Policy> {
    if !is_range(bits) {
        return L2Policy::from_bits(bits);
    }
    let piece = (address >> (u64::from(LEAST_PIECE_BITS) + (bits >> 52) % 16)).wrapping_sub(bits >> 44) & PIECE_MASK;
    if piece < bits >> 37 & PIECE_MASK {
        L2Policy::from_bits(fractional(bits & priorities(3, false), 1.0))
    } else {
        (bits & priorities(0, true) != 0).then(|| for_all(Priority::First))
    }
}
