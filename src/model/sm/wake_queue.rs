//! Which of an SM's warps has the next thing to do.

use crate::model::types::{Cycle, host_prefetch::prefetch_all};

const WARP_BITS: u32 = 8;
/// Real SMs have no more warps than this, and a fixed depth needs no loop.
const USUAL_LEAVES: usize = 64;
const NODES: usize = 2 << WARP_BITS;
/// The key of a warp that is not due.
const IDLE: u64 = u64::MAX;

#[inline(always)]
fn key(time: Cycle, warp: usize) -> u64 {
    time.0 << WARP_BITS | warp as u64
}

/// A tournament of (time, warp) keys: each node holds the least key below it, and no update branches.
pub(super) struct WakeQueue {
    nodes: Box<[u64; NODES]>,
    leaves: usize,
}

impl WakeQueue {
    pub(super) fn new(warps: usize) -> Self {
        Self { nodes: Box::new([IDLE; NODES]), leaves: warps.next_power_of_two().max(USUAL_LEAVES) }
    }

    pub(super) fn prefetch(&self) {
        prefetch_all(&self.nodes[..2 * self.leaves]);
    }

    /// Sets when `warp` next runs, which may be [`Cycle::NEVER`].
    #[inline(always)]
    pub(super) fn set(&mut self, warp: usize, time: Cycle) {
        let mut key = key(time, warp);
        let mut climb = |node: usize| {
            self.nodes[node % NODES] = key;
            key = key.min(self.nodes[(node ^ 1) % NODES]);
        };
        let mut node = self.leaves + warp;
        while node >= 2 * USUAL_LEAVES {
            std::hint::cold_path();
            climb(node);
            node /= 2;
        }
        (0..USUAL_LEAVES.ilog2()).for_each(|level| climb(node >> level));
        self.nodes[1] = key;
    }

    /// A bit for each of the first 64 warps that is due before `end`.
    #[inline(always)]
    pub(super) fn due_before(&self, end: Cycle) -> u64 {
        let leaves = &self.nodes[self.leaves..][..USUAL_LEAVES];
        leaves.iter().rfold(0, |due, &own| 2 * due + u64::from(own < key(end, 0)))
    }

    /// The earliest time, and the lowest warp that has it.
    #[inline]
    pub(super) fn first(&self) -> (Cycle, usize) {
        let key = self.nodes[1];
        // Real times are far below the top bit, so only `NEVER` has it.
        (Cycle((key as i64 >> WARP_BITS) as u64), key as u8 as usize)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded(64))]

        #[test]
        fn the_first_is_the_least(warps in 1..=256usize, changes in prop::collection::vec((0..256usize, (0..50u64).prop_map(Cycle)), 200)) {
            let mut queue = WakeQueue::new(warps);
            let mut times = vec![Cycle::NEVER; warps];
            for (warp, time) in changes {
                times[warp % warps] = time;
                queue.set(warp % warps, time);
                prop_assert_eq!(Some(queue.first()), times.iter().copied().zip(0..).min());
            }
        }
    }
}
