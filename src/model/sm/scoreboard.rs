//! When each warp's recent loads and copy groups complete.

use bytemuck::Zeroable;

use super::{Program, warp::Stall};
use crate::model::{
    l1::AccessKind,
    types::{Cycle, ScoreboardSlot, SiteId, StallCause, grown, host_prefetch::prefetch},
};

/// A slot is reused without being reset: it then stands for the earlier load too.
#[derive(Clone, Copy, Default, Zeroable)]
struct State {
    /// The latest of the times known so far.
    ready: Cycle,
    /// Fetches that L2 has not answered yet.
    unanswered: u32,
    /// That of its latest access.
    site: SiteId,
    /// Whether that access has data to come from L2.
    is_fetched: bool,
    is_awaited: bool,
}

/// Which of a warp's sequences a slot belongs to.
#[derive(Clone, Copy)]
pub(super) enum Sequence {
    Loads,
    SharedLoads,
    CopyGroups,
    /// One slot for all writes that L1 has yet to send on.
    Writes,
}

impl Sequence {
    #[inline]
    pub(super) fn of(kind: AccessKind) -> Self {
        match kind {
            _ if kind.joins_copy_group() => Self::CopyGroups,
            _ if kind.effect().returns_data() => Self::Loads,
            _ => Self::Writes,
        }
    }
}

/// A sequence's rows, whose count is a power of two.
#[derive(Clone, Copy, Default)]
struct Rows {
    first_slot: u16,
    /// One less than their count.
    mask: u16,
}

#[derive(Default)]
pub(super) struct Scoreboard {
    /// Row by row, a slot for each warp. The rows of loads come last, and are added when they are first used.
    states: Vec<State>,
    /// A power of two.
    row_length: u16,
    rows: [Rows; 4],
    /// Warps whose awaited slot has become known, and its time.
    pub woken: Vec<(usize, Cycle)>,
}

impl Scoreboard {
    pub(super) fn new(program: &Program) -> Self {
        let config = &program.gpu.sm;
        let [loads, shared] = program.look_back.map(u32::next_power_of_two);
        let loads = loads.max(config.scoreboard_loads);
        let groups = if program.copies { config.copy_groups } else { 1 };
        let row_length = program.sm_warps().next_power_of_two() as u16;
        let mut slots = 0;
        let [shared, groups, writes, loads] = [shared, groups, 1, loads].map(|count| {
            let first_slot = slots as u16;
            slots += count as usize * usize::from(row_length);
            Rows { first_slot, mask: count as u16 - 1 }
        });
        let states = bytemuck::zeroed_vec(usize::from(loads.first_slot) + usize::from(row_length));
        Self { states, row_length, rows: [loads, shared, groups, writes], woken: Vec::new() }
    }

    #[inline]
    pub(super) fn slot(&self, warp: usize, sequence: Sequence, number: u32) -> ScoreboardSlot {
        let Rows { first_slot, mask } = self.rows[sequence as usize];
        ScoreboardSlot(first_slot + (number as u16 & mask) * self.row_length + warp as u16)
    }

    pub(super) fn prefetch(&self, slot: ScoreboardSlot) {
        prefetch(self.states.as_ptr().wrapping_add(slot.0.into()));
    }

    pub(super) fn rows(&self, sequence: Sequence) -> u32 {
        u32::from(self.rows[sequence as usize].mask) + 1
    }

    /// Makes a slot complete no sooner than `ready`, and wait for more answers.
    #[inline]
    pub(super) fn expect(&mut self, slot: ScoreboardSlot, ready: Cycle, answers: u32) {
        let state = grown(&mut self.states, slot.0.into());
        (state.ready, state.unanswered) = (state.ready.max(ready), state.unanswered + answers);
        prefetch(std::ptr::from_ref(state).wrapping_add(self.row_length.into()));
    }

    #[inline]
    pub(super) fn assign(&mut self, slot: ScoreboardSlot, site: SiteId, is_fetched: bool) {
        let state = &mut self.states[usize::from(slot.0)];
        (state.site, state.is_fetched) = (site, is_fetched);
    }

    #[inline]
    pub(super) fn stall_on(&self, slot: ScoreboardSlot) -> Stall {
        Stall { cause: StallCause::Memory, site: self.states[usize::from(slot.0)].site, slot: Some(slot) }
    }

    #[inline]
    pub(super) fn is_fetched(&self, slot: ScoreboardSlot) -> bool {
        self.states[usize::from(slot.0)].is_fetched
    }

    #[inline]
    pub(super) fn answer(&mut self, slot: ScoreboardSlot, ready: Cycle) {
        let state = &mut self.states[usize::from(slot.0)];
        (state.ready, state.unanswered) = (state.ready.max(ready), state.unanswered - 1);
        if state.unanswered == 0 && std::mem::take(&mut state.is_awaited) {
            self.woken.push((usize::from(slot.0 & (self.row_length - 1)), state.ready));
        }
    }

    /// When all of `numbers` are complete, or [`Cycle::UNKNOWN`] while that is not known. No warp waits for them.
    pub(super) fn peek(&self, warp: usize, sequence: Sequence, numbers: impl Iterator<Item = u32>) -> Cycle {
        let states = numbers.map(|number| &self.states[usize::from(self.slot(warp, sequence, number).0)]);
        states
            .map(|state| if state.unanswered == 0 { state.ready } else { Cycle::UNKNOWN })
            .max()
            .unwrap_or(Cycle::ZERO)
    }

    /// A load from shared memory knows its time at once.
    #[inline]
    pub(super) fn shared_ready(&self, warp: usize, number: u32) -> Ready {
        let slot = self.slot(warp, Sequence::SharedLoads, number);
        Ready { time: self.states[usize::from(slot.0)].ready, slot }
    }

    /// The last of `numbers` to complete. If its time is not known yet, the warp will appear in `woken`.
    #[inline]
    pub(super) fn ready(&mut self, warp: usize, sequence: Sequence, numbers: impl Iterator<Item = u32>) -> Ready {
        let mut latest = Ready::default();
        for number in numbers {
            let slot = self.slot(warp, sequence, number);
            let Some(state) = self.states.get_mut(usize::from(slot.0)) else { continue };
            if state.unanswered != 0 {
                state.is_awaited = true;
                return Ready { time: Cycle::UNKNOWN, slot };
            }
            latest = latest.or_later(Ready { time: state.ready, slot });
        }
        latest
    }
}

/// When a slot completes, or [`Cycle::UNKNOWN`] while that is not known.
#[derive(Clone, Copy, Default)]
pub(super) struct Ready {
    pub time: Cycle,
    pub slot: ScoreboardSlot,
}

impl Ready {
    #[inline]
    pub(super) fn or_later(self, other: Self) -> Self {
        if other.time > self.time { other } else { self }
    }
}
