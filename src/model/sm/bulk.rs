//! Bulk copies: hands them to the TMA unit, and tells their barriers and copy groups when they end.

use super::{Context, Sm, load_store::count_request, scoreboard::Sequence, tma::Copy};
use crate::{
    base::bits::ones,
    model::{
        l1::{AccessKind, Effect},
        observer::{AccessEvent, Observer},
        types::{Arrival, BlockSlot, Cycle, Origin, ScoreboardSlot, Signal, SiteId},
    },
    stats::Failure,
    trace::{BulkCopy, Update},
};

/// Who hears that a copy has ended.
pub(super) enum Completion {
    Barriers { blocks: Vec<BlockSlot>, signal: Signal },
    Group(ScoreboardSlot),
    Nobody,
}

impl Sm {
    /// A copy without a `kind` stays within its cluster.
    pub(super) fn bulk_copy(
        &mut self,
        context: &mut Context<impl Observer>,
        index: usize,
        kind: Option<AccessKind>,
    ) -> Result<(), Failure> {
        let (program, warp) = (context.program, &mut self.warps[index]);
        let (op, time) = (&program.ops[warp.form as usize], warp.time);
        let (base, lanes) = op.read_lanes(&mut warp.reader)?;
        let copy = warp.reader.bulk_copy(op.operand, base)?;
        let time = self.tma.accept(time);
        warp.time = time;
        let site = context.observer.site(op.instruction_number, (!copy.global.is_empty()).then_some((base, &lanes)));
        let completion = self.completion(usize::from(program.block_of[index]), index, &copy, kind, site);
        let Some(kind) = kind else {
            let starts = time + program.gpu.tma.latency_cycles;
            let sent = self.unit.cross_network(program, copy.bytes, time).max(starts);
            self.complete(context, completion, sent);
            return Ok(());
        };
        let (effect, counters) = (kind.effect(), context.counters.of(site));
        let (lines, totals) = context.coalescer.rows(&copy.global, effect.detail());
        count_request(counters, kind, totals, program.geometry.sector_bits);
        *match effect {
            Effect::Read => &mut counters.l1.read_sectors,
            Effect::Write => &mut counters.l1.write_sectors,
            Effect::Atomic | Effect::Reduction => &mut counters.l1.atomic_sectors,
        } += u64::from(totals.sectors);
        let access = AccessEvent { sm: self.number, site, time, base, lanes: &lanes };
        context.observer.coalesced(&access, totals.sectors, lines.iter().map(|own| own.line));
        let origin = Origin::of_warp(op.instruction_number, site, index as u8);
        let is_float = op.instruction.update == Update::Float;
        self.tma.start(Copy { effect, origin, is_float, lines: lines.to_vec().into(), completion }, time);
        self.take_ended_copies(context);
        Ok(())
    }

    fn completion(
        &mut self,
        block_slot: usize,
        index: usize,
        copy: &BulkCopy,
        kind: Option<AccessKind>,
        site: SiteId,
    ) -> Completion {
        let scoreboard = &mut self.unit.scoreboard;
        match copy.barrier {
            Some(barrier) => {
                let ranks =
                    if copy.multicast == 0 { 1u64.unbounded_shl(barrier.rank()) } else { copy.multicast.into() };
                let arrival = Arrival { bytes: -i64::from(copy.bytes), ..Arrival::default() };
                Completion::Barriers {
                    blocks: ones(ranks).filter_map(|rank| self.slot_of_rank(block_slot, rank as u32)).collect(),
                    signal: Signal::Mbarrier { offset: barrier.offset(), arrival },
                }
            }
            None if kind.is_some_and(AccessKind::joins_copy_group) => {
                let slot = scoreboard.slot(
                    index,
                    Sequence::CopyGroups,
                    self.warps[index].started[Sequence::CopyGroups as usize],
                );
                scoreboard.expect(slot, Cycle::ZERO, 1);
                scoreboard.assign(slot, site, false);
                Completion::Group(slot)
            }
            None => Completion::Nobody,
        }
    }

    fn complete(&mut self, context: &mut Context<impl Observer>, completion: Completion, at: Cycle) {
        match completion {
            Completion::Barriers { blocks, signal } => {
                blocks.into_iter().for_each(|to| self.send(context, to, signal, at))
            }
            Completion::Group(slot) => {
                self.unit.scoreboard.answer(slot, at);
                self.wake_answered_warps();
            }
            Completion::Nobody => {}
        }
    }

    /// Sends the TMA unit's requests that are due, and goes on with that copy's as far as `until`.
    pub(super) fn run_tma(&mut self, context: &mut Context<impl Observer>, now: Cycle, until: Cycle) {
        while self.tma.next_request() <= now {
            let crossbar = &mut self.unit.crossbar;
            self.tma.send(now, until, |request| {
                let has_credit = request.reply_to.returns_data() || crossbar.find_credit();
                has_credit
                    .then(|| crossbar.push(request, &mut context.counters.of(request.origin.site).l1.stall_cycles))
            });
        }
        self.take_ended_copies(context);
    }

    /// Data takes as long from the crossbar into shared memory as a load's does into its registers.
    pub(super) fn take_ended_copies(&mut self, context: &mut Context<impl Observer>) {
        while let Some((completion, done)) = self.tma.take_ended() {
            let done = done.max(context.epoch_start) + context.program.gpu.l1.latency_cycles;
            self.complete(context, completion, done);
        }
    }
}
