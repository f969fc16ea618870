//! Lets a registered policy drive a tag array.

use bytemuck::Zeroable;

use super::cache::{Cache, Slot};
use crate::policy::{Lookup, Policy, Rank};

pub(crate) struct Steering {
    pub policy: Box<dyn Policy>,
    pub line_bits: u32,
}

impl Steering {
    pub(crate) fn hit<T: Copy + Zeroable>(&mut self, tags: &mut Cache<T>, slot: Slot, lookup: &Lookup) {
        match self.policy.hit(lookup) {
            Rank::Newest => tags.promote(slot),
            Rank::Oldest => tags.demote(slot),
            Rank::Unchanged => {}
        }
    }

    /// Makes the policy's victim the one that the next insertion evicts.
    pub(crate) fn make_room<T: Copy + Zeroable>(&mut self, tags: &mut Cache<T>, set: u32, lookup: &Lookup) {
        let Some(slots) = tags.full_set(set) else { return };
        let lines: Vec<u64> = slots.iter().map(|&slot| tags.entry(slot).line << self.line_bits).collect();
        let victim = slots.get(self.policy.victim(lookup, &lines));
        tags.demote(*victim.expect("`Policy::victim` must return a position in `lines`"));
    }

    /// Whether a new line is its set's next victim.
    pub(crate) fn inserts_as_oldest(&mut self, lookup: &Lookup) -> bool {
        self.policy.insert(lookup) == Rank::Oldest
    }
}
