//! A slice's MSHR entries, which bound the lines that it can be fetching.

use std::cmp::Reverse;

use crate::model::types::{Cycle, Ring};

/// Holds when the latest fetch of each entry ends. Any entry whose fetch has ended will do, and the oldest usually has.
#[derive(Default)]
pub(super) struct SliceMshrs {
    in_order_of_start: Ring<Cycle>,
    /// None of those ends before this.
    earliest: Cycle,
    /// Those that were there when the oldest was still busy. The last ends first.
    in_order_of_end: Vec<Cycle>,
}

impl SliceMshrs {
    /// Takes one of `entries`, and returns when it is free.
    #[inline(always)]
    pub(super) fn allocate(&mut self, entries: u32, now: Cycle) -> Cycle {
        let has_unused = self.in_order_of_start.len() + (self.in_order_of_end.len() as u32) < entries;
        if has_unused || self.in_order_of_start.pop_if(|&end| end <= now).is_some() {
            now
        } else {
            self.take_first(now)
        }
    }

    /// A new fetch ends long after the earliest, so one sort serves many.
    #[inline(never)]
    fn take_first(&mut self, now: Cycle) -> Cycle {
        if self.in_order_of_end.last().is_none_or(|&first| first > now.max(self.earliest)) {
            self.in_order_of_end.extend(std::iter::from_fn(|| self.in_order_of_start.pop_if(|_| true)));
            self.in_order_of_end.sort_unstable_by_key(|&end| Reverse(end));
            self.earliest = Cycle::NEVER;
        }
        self.in_order_of_end.pop().map_or(now, |first| first.max(now))
    }

    /// Gives back the entry that was last taken.
    #[inline(always)]
    pub(super) fn release_at(&mut self, end: Cycle) {
        self.in_order_of_start.push(end);
        self.earliest = self.earliest.min(end);
    }

    pub(super) fn used(&mut self, now: Cycle) -> u32 {
        let ends = &mut self.in_order_of_end;
        while let Some(end) = self.in_order_of_start.pop_if(|_| true) {
            ends.insert(ends.partition_point(|&other| other > end), end);
        }
        ends.truncate(ends.partition_point(|&end| end > now));
        ends.len() as u32
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded(64))]

        /// The reference is a list of when each entry is free.
        #[test]
        fn a_fetch_takes_the_first_free_entry(entries in 1..8u32, fetches in prop::collection::vec((0..40u64, 1..300u64), 99)) {
            let mut mshrs = SliceMshrs::default();
            let mut free = vec![Cycle::ZERO; entries as usize];
            let mut now = Cycle::ZERO;
            for (gap, latency) in fetches {
                now += gap;
                let start = mshrs.allocate(entries, now);
                let first = free.iter_mut().min().unwrap();
                prop_assert_eq!(start, now.max(*first));
                *first = start + latency;
                mshrs.release_at(*first);
            }
            prop_assert_eq!(mshrs.used(now) as usize, free.iter().filter(|&&end| end > now).count());
        }
    }
}
