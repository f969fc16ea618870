//! Lets a [`Policy`] drive a tag array.

use std::sync::Arc;

use bytemuck::Zeroable;

use super::{Slot, TagArray};
use crate::{
    config::Hardware,
    model::types::{Cycle, Geometry, Line, Origin},
    policy::{Lookup, Policy, Rank, Replacement},
};

/// One request's use of one line.
pub(crate) struct Use {
    pub line: Line,
    pub origin: Origin,
    pub sm: u16,
    pub writes: bool,
    pub time: Cycle,
    pub mshrs_used: u32,
    pub mshrs: u32,
}

pub(crate) struct PolicyAdapter {
    policy: Box<dyn Policy>,
    geometry: Geometry,
    /// For each instruction of the running kernel.
    pub program_counters: Arc<[Option<u64>]>,
}

impl PolicyAdapter {
    /// `None` for the policies that the tag array carries out itself.
    pub(crate) fn new(gpu: &Hardware, replacement: Replacement) -> Option<Box<Self>> {
        let policy = gpu.build_policy(replacement)?;
        Some(Box::new(Self { policy, geometry: Geometry::of(gpu), program_counters: Arc::default() }))
    }

    fn lookup(&self, used: &Use) -> Lookup {
        Lookup {
            address: self.geometry.address(used.line),
            instruction: used.origin.instruction(),
            pc: used.origin.instruction().and_then(|instruction| *self.program_counters.get(instruction)?),
            sm: used.sm.into(),
            warp: used.origin.warp.into(),
            writes: used.writes,
            cycle: used.time.0,
            mshrs_used: used.mshrs_used,
            mshrs: used.mshrs,
        }
    }

    #[inline(never)]
    pub(crate) fn hit<T: Copy + Zeroable, const GROUPS: usize>(
        &mut self,
        tags: &mut TagArray<T, GROUPS>,
        slot: Slot,
        used: &Use,
    ) {
        match self.policy.hit(&self.lookup(used)) {
            Rank::Newest => tags.promote(slot),
            Rank::Oldest => tags.demote(slot),
            Rank::Unchanged => {}
        }
    }

    #[inline(never)]
    pub(crate) fn bypasses(&mut self, used: &Use) -> bool {
        self.policy.bypass(&self.lookup(used))
    }

    /// Makes the policy's victim the one that the next insertion evicts.
    #[inline(never)]
    pub(crate) fn make_room<T: Copy + Zeroable, const GROUPS: usize>(
        &mut self,
        tags: &mut TagArray<T, GROUPS>,
        set: u32,
        used: &Use,
    ) {
        let Some(slots) = tags.full_set(set) else { return };
        let lines: Vec<u64> = slots.iter().map(|&slot| self.geometry.address(tags.entry(slot).line)).collect();
        let victim = slots.get(self.policy.victim(&self.lookup(used), &lines));
        tags.demote(*victim.expect("`Policy::victim` must return a position in `lines`"));
    }

    /// Whether a new line is its set's next victim.
    #[inline(never)]
    pub(crate) fn inserts_as_oldest(&mut self, used: &Use) -> bool {
        self.policy.insert(&self.lookup(used)) == Rank::Oldest
    }
}
