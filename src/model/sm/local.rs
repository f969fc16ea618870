//! Where local memory lies. A word of all 32 lanes takes 128 consecutive bytes, so equal indices coalesce.

use super::banks::WORD_BYTES;
use crate::trace::LANES;

/// Above any virtual address.
const BASE: u64 = 1 << 60;
/// Warps take turns at pages, so that the memory in use is dense however little each thread has.
const PAGE_WORDS: u64 = 32;

/// One of the GPU's places for a resident warp.
#[derive(Clone, Copy)]
pub(super) struct Stack {
    pub number: u64,
    pub of: u64,
}

impl Stack {
    /// The address of a lane's byte at `offset`.
    #[inline]
    pub(super) fn address(self, lane: usize, offset: u64) -> u64 {
        let (word, byte) = (u64::from(offset as u32 / WORD_BYTES), offset % u64::from(WORD_BYTES));
        let row = (word / PAGE_WORDS * self.of + self.number) * PAGE_WORDS + word % PAGE_WORDS;
        BASE + (row * LANES as u64 + lane as u64) * u64::from(WORD_BYTES) + byte
    }
}
