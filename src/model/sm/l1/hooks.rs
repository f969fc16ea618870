//! What an L1 may have attached: a registered policy, reuse stacks, and a warp's journal.

use super::{L1, Pass};
use crate::{
    model::{
        cache::Slot,
        geometry::{Line, Sectors},
        request::Kind,
        ring::Ticket,
        sm::{access::Purpose, coalescer::Piece, program::Program},
        steering::Steering,
        time::NEVER,
        watch::{
            Observations, ReuseStack,
            journal::{Journal, Visit},
        },
    },
    policy::Lookup,
};

/// If the one measured L1 is a larger share than one in this many of a launch, it is measured only until it has been
/// asked for so many times its lines.
const SAMPLE_SHARE: u64 = 8;
const SAMPLE_ROUNDS: u64 = 8;

#[derive(Default)]
pub(super) struct Hooks {
    sm: u16,
    steering: Option<Steering>,
    /// For the loads that may stay in L1, and for those that pass it by.
    reuse: Option<[ReuseStack; 2]>,
    /// How many more reads of a line those may take.
    budget: u64,
    journal: Option<Box<Journal>>,
}

/// How a read of one line ended.
pub(super) struct Outcome {
    pub wanted: Sectors,
    /// With the head of the chain of fetches that they joined.
    pub merged: (Ticket, Sectors),
    /// With their fetch.
    pub missed: (Ticket, Sectors),
    /// Whether the line is in L1 now.
    pub kept: bool,
}

impl Hooks {
    pub(super) fn new(program: &Program, sm: u16) -> Option<Box<Self>> {
        let (gpu, watch, line_bits) = (program.gpu, program.watch, program.geometry.line_bits);
        let steering = gpu.own_policy(gpu.l1.replacement).map(|policy| Steering { policy, line_bits });
        let measured = gpu.has_l1() && (watch.all_reuse || watch.accounts && sm == 0);
        let reuse = measured.then(|| [(); 2].map(|()| ReuseStack::new(program.l1_lines().into())));
        let is_cheap = watch.all_reuse || program.blocks.min(gpu.sm.count.into()) >= SAMPLE_SHARE;
        let budget = if is_cheap && measured {
            u64::MAX
        } else {
            SAMPLE_ROUNDS * u64::from(program.l1_lines()) * u64::from(measured)
        };
        (measured || steering.is_some()).then(|| Box::new(Self { sm, steering, reuse, budget, journal: None }))
    }

    #[inline]
    pub(super) fn are_idle(&self) -> bool {
        self.budget == 0 && self.steering.is_none() && self.journal.is_none()
    }
}

impl L1 {
    pub(in crate::model::sm) fn follow(&mut self, journal: Journal) {
        self.hooks.get_or_insert_default().journal = Some(Box::new(journal));
    }

    #[inline(always)]
    pub(in crate::model::sm) fn journal(&mut self) -> Option<&mut Journal> {
        self.hooks.as_mut()?.journal.as_deref_mut()
    }

    pub(in crate::model::sm) fn hand_in(&mut self, observations: &mut Observations) {
        let Some(hooks) = self.hooks.take() else { return };
        if let Some([kept, bypassed]) = &hooks.reuse {
            observations.l1_reuse.include(&kept.found);
            observations.bypassed_reuse.include(&bypassed.found);
        }
        observations.journal = observations.journal.take().or(hooks.journal);
    }
}

impl<const HOOKED: bool> Pass<'_, HOOKED> {
    /// Calls `steer` if there is a registered policy.
    fn steer<T>(
        &mut self,
        line: Line,
        steer: impl FnOnce(&mut Steering, &mut crate::model::cache::Cache<super::LineState>, &Lookup) -> T,
    ) -> Option<T> {
        let (hooks, origin) = (self.l1.hooks.as_mut()?, self.job.origin);
        let steering = hooks.steering.as_mut()?;
        let lookup = Lookup {
            address: line << steering.line_bits,
            instruction: Some(origin.instruction as usize),
            pc: self.program.instructions[origin.instruction as usize].pc,
            sm: hooks.sm.into(),
            warp: origin.warp.into(),
            writes: self.job.access.purpose.kind() != Kind::Read,
            cycle: self.now,
            mshrs_used: self.l1.mshrs.used_entries,
            mshrs: self.job.access.mshr_entries,
        };
        Some(steer(steering, &mut self.l1.tags, &lookup))
    }

    /// Returns whether a policy has dealt with the hit.
    pub(super) fn steer_hit(&mut self, slot: Slot) -> bool {
        let line = self.l1.tags.entry(slot).line;
        self.steer(line, |steering, tags, lookup| steering.hit(tags, slot, lookup)).is_some()
    }

    pub(super) fn policy_bypasses(&mut self, line: Line) -> bool {
        self.steer(line, |steering, _, lookup| steering.policy.bypass(lookup)) == Some(true)
    }

    /// Returns whether the new line is to be its set's next victim.
    pub(super) fn steer_insertion(&mut self, set: u32, line: Line) -> bool {
        let prepare = |steering: &mut Steering, tags: &mut _, lookup: &Lookup| {
            steering.make_room(tags, set, lookup);
            steering.inserts_as_oldest(lookup)
        };
        self.steer(line, prepare) == Some(true)
    }

    pub(super) fn note_fetch(&mut self, sharing: Option<Ticket>) {
        let (ticket, now) = (self.l1.instruction_fetch, self.now);
        self.l1.journal().into_iter().for_each(|journal| journal.open(ticket, sharing, now));
    }

    pub(super) fn note_read(&mut self, line: Line, Outcome { wanted, merged, missed, kept }: Outcome) {
        let Some(hooks) = &mut self.l1.hooks else { return };
        if let Some(stacks) = hooks.reuse.as_mut().filter(|_| hooks.budget > 0) {
            hooks.budget -= 1;
            let (stack, brought) = (&mut stacks[usize::from(!kept)], self.program.l1_fill.cover(wanted));
            match self.job.access.purpose {
                Purpose::Load | Purpose::Copy | Purpose::LocalLoad => {
                    stack.look_up(line, [wanted, missed.1, brought], self.job.origin.account);
                }
                _ if kept => _ = stack.touch(line, brought),
                _ => {}
            }
        }
        let Some(journal) = &mut hooks.journal else { return };
        let (bringers, missed) =
            (self.l1.mshrs.bringers(merged.0, merged.1), Some(missed).filter(|missed| missed.1 != 0));
        bringers.iter().for_each(|&(ticket, _, arrives)| journal.join(ticket, arrives));
        missed.into_iter().for_each(|(ticket, _)| journal.join(ticket, NEVER));
        if let Some(entry) = journal.current() {
            let hit = wanted & !merged.1 & !missed.map_or(0, |missed| missed.1);
            let merged = bringers.into_iter().rev().map(|(ticket, sectors, _)| (ticket, sectors)).collect();
            entry.visits.push(Visit { line, sectors: wanted, hit, merged, missed });
        }
    }

    /// For a store or an atomic.
    pub(super) fn note_write(&mut self, Piece { line, sectors, partial, .. }: Piece) {
        let Some(hooks) = &mut self.l1.hooks else { return };
        let kind = self.job.access.purpose.kind();
        if let Some([stack, _]) = hooks.reuse.as_mut().filter(|_| hooks.budget > 0)
            && self.l1.tags.find(self.program.l1_set(line), line).is_some()
        {
            stack.touch(line, sectors & !partial);
        }
        if let Some(entry) = hooks.journal.as_mut().and_then(|journal| journal.current()) {
            let missed = kind.returns_data().then_some((self.l1.instruction_fetch, sectors));
            entry.visits.push(Visit { line, sectors, missed, ..Visit::default() });
        }
    }
}
