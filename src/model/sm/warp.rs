//! A resident warp: where it is in its records, and what it has in flight.

use super::{Context, Program, scoreboard::Sequence};
use crate::{
    base::bits::mix,
    model::{
        observer::Observer,
        types::{CounterTable, Cycle, ScoreboardSlot, SiteId, StallCause, WarpId},
    },
    trace::{DecodeError, WarpReader},
};

/// A wait, and the site that it is counted for.
#[derive(Clone, Copy, Default)]
pub(super) struct Stall {
    pub cause: StallCause,
    pub site: SiteId,
    /// The load, if it is for one.
    pub slot: Option<ScoreboardSlot>,
}

impl Stall {
    #[inline(always)]
    pub(super) fn on(cause: StallCause, site: SiteId) -> Self {
        Self { cause, site, slot: None }
    }
}

#[derive(Default)]
pub(super) struct Warp {
    pub id: WarpId,
    /// What it will have been waiting for when it next runs.
    pub stall: Stall,
    /// The site of its latest access.
    pub latest_site: SiteId,
    /// When its block started, plus all its waits but those for issue.
    accounted: Cycle,
    pub reader: WarpReader,
    /// When it can issue again, as far as is known.
    pub time: Cycle,
    /// When the load/store unit is through with its latest access.
    pub accesses_done: Cycle,
    pub form: u32,
    pub step: u32,
    /// A step can be longer than the instruction cache, so a warp that has waited for one does not ask again.
    pub has_fetched_step: bool,
    /// Instructions that it may still issue ahead of the other warps of its scheduler.
    pub greedy_slots: u32,
    /// Whether it has used L1 since it last had to wait for its scheduler.
    pub in_burst: bool,
    /// How many it has started of each of the scoreboard's sequences.
    pub started: [u32; 3],
    pub copy_groups_awaited: u32,
    /// The copy groups that an arrival at an mbarrier has been put behind.
    pub copy_groups_signalled: u32,
    /// Decides which executions an edit leaves out.
    thinning_phase: u32,
}

impl Warp {
    pub(super) fn new(id: WarpId) -> Self {
        Self { id, thinning_phase: mix(u64::from(id.sm) << u8::BITS | u64::from(id.index)) as u32, ..Self::default() }
    }

    /// Keeps the reader, which the block has opened.
    pub(super) fn restart(&mut self, block_start: Cycle, time: Cycle) {
        (self.accounted, self.stall) = (block_start, Stall::default());
        (self.time, self.accesses_done, self.copy_groups_signalled) = (time, Cycle::ZERO, 0);
        (self.greedy_slots, self.started, self.copy_groups_awaited) = (0, [0; 3], 0);
    }

    /// Moves its time on to `until`, if that is later.
    #[inline(always)]
    pub(super) fn wait(&mut self, stall: Stall, until: Cycle, context: &mut Context<impl Observer>) {
        if until > self.time {
            let cycles = self.wait_uncounted(stall, until, context.observer);
            context.count_stall(stall, cycles);
        }
    }

    /// The same, but returns the cycles for the caller to count.
    #[inline(always)]
    pub(super) fn wait_uncounted(&mut self, stall: Stall, until: Cycle, observer: &mut impl Observer) -> u64 {
        let (from, cycles) = (self.time, until.since(self.time));
        self.time += cycles;
        if stall.cause != StallCause::Issue {
            self.accounted += cycles;
            observer.warp_stalls(self.id, stall.cause, stall.slot, from..self.time);
        }
        cycles
    }

    /// Whatever of its life is not accounted for was spent on issue.
    pub(super) fn end(&self, counters: &mut CounterTable) {
        counters.of(SiteId::NONE).warp_cycles.issue += self.time - self.accounted;
    }

    /// Returns the number of the sequence's next member.
    #[inline]
    pub(super) fn start(&mut self, sequence: Sequence) -> u32 {
        let started = &mut self.started[sequence as usize];
        std::mem::replace(started, started.wrapping_add(1))
    }

    /// Moves on to the next record, or to the end. Returns whether there was a record.
    #[inline(always)]
    pub(super) fn fetch(&mut self, program: &Program) -> Result<bool, DecodeError> {
        let end = program.forms;
        let form = match self.reader.next_form(program.file)? {
            Some(form) if form < end => form,
            Some(_) => return Err(DecodeError::Value),
            None => end,
        };
        let form = match program.ops[form].thinning {
            Some(thinning) => thinning.choose(form, &mut self.thinning_phase),
            None => form,
        };
        (self.form, self.step) = (form as u32, program.ops[form].steps.start);
        Ok(form != end)
    }
}
