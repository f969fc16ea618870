//! Records that do not pass through the load/store unit: waits, fences, barriers, work for other units, and a warp's end.

use super::{
    Context, Program, Sm,
    local::is_local,
    program::Action,
    scoreboard::{Ready, Scoreboard, Sequence},
    warp::{Stall, Warp},
};
use crate::{
    base::bits::ones,
    model::{
        dispatch::Placement,
        observer::Observer,
        types::{Cycle, StallCause},
    },
    stats::Failure,
    trace::{Mbarrier, OperandKind, Space},
};

impl Sm {
    /// Executes such a record. If the warp cannot go on at once, returns when it can.
    #[inline(always)]
    pub(super) fn control(
        &mut self,
        context: &mut Context<impl Observer>,
        index: usize,
        now: Cycle,
    ) -> Result<Option<Cycle>, Failure> {
        let program = context.program;
        let warp = &mut self.warps[index];
        let scoreboard = &mut self.unit.scoreboard;
        let gpu = program.gpu;
        let op = &program.ops[warp.form as usize];
        let [loads, _, groups] = warp.started;
        let mut barrier = None;
        let site = context.observer.site(op.instruction_number, None);
        match op.action {
            Action::Unaddressed | Action::Omitted => {
                if op.operand != OperandKind::None {
                    warp.reader.base()?;
                }
                if op.returns_value {
                    let is_shared = op.instruction.space == Space::Shared;
                    let sequence = if is_shared { Sequence::SharedLoads } else { Sequence::Loads };
                    let slot = scoreboard.slot(index, sequence, warp.start(sequence));
                    let latency = if matches!(op.action, Action::Omitted) { 0 } else { gpu.l1.latency_cycles };
                    scoreboard.expect(slot, warp.time + latency, 0);
                    scoreboard.assign(slot, site, false);
                }
            }
            Action::Branch { diverged } => context.counters.of(site).branches.count(diverged),
            Action::Commit => _ = warp.start(Sequence::CopyGroups),
            Action::AwaitCopies { pending } => {
                let due = groups.saturating_sub(pending);
                let awaited = warp.copy_groups_awaited.max(due.saturating_sub(gpu.sm.copy_groups))..due;
                if !await_slot(warp, scoreboard.ready(index, Sequence::CopyGroups, awaited), scoreboard, context) {
                    return Ok(Some(Cycle::NEVER));
                }
                warp.copy_groups_awaited = warp.copy_groups_awaited.max(due);
            }
            Action::Bulk(_)
            | Action::Mbarrier(_)
            | Action::ClusterArrive
            | Action::ClusterWait
            | Action::Multiply { .. } => return self.asynchronous(context, index, now),
            Action::CommitMatrices => self.commit_matrices(program, index),
            Action::AwaitMatrices { pending } => {
                if !program.commits_matrices {
                    self.commit_matrices(program, index);
                }
                self.warps[index].time = self.warps[index].time.max(self.tensor_cores.wait(index, pending));
            }
            Action::Fence => {
                if !await_slot(warp, scoreboard.ready(index, Sequence::Writes, 0..1), scoreboard, context) {
                    return Ok(Some(Cycle::NEVER));
                }
                let round_trip = gpu.crossbar.latency_cycles + gpu.l2.latency_cycles + gpu.l2.fabric.latency_cycles;
                let visible = warp.time.max(self.unit.crossbar.empty_from()) + round_trip;
                warp.wait(Stall::on(StallCause::Memory, site), visible, context);
            }
            Action::Invalidate => self.unit.l1.invalidate(|line| is_local(program.geometry.address(line))),
            Action::Barrier { id, threads, waits } => {
                barrier = Some((id, threads, waits, warp.time.max(warp.accesses_done)))
            }
            Action::End => {
                let loads = loads.min(scoreboard.rows(Sequence::Loads));
                let groups = if program.copies { gpu.sm.copy_groups } else { 0 };
                let in_flight = [(Sequence::Loads, loads), (Sequence::CopyGroups, groups), (Sequence::Writes, 1)];
                let mut ready = Ready::default();
                for (sequence, rows) in in_flight {
                    if ready.time != Cycle::UNKNOWN {
                        ready = ready.or_later(scoreboard.ready(index, sequence, 0..rows));
                    }
                }
                if await_slot(warp, ready, scoreboard, context) {
                    warp.wait(Stall::on(StallCause::Memory, warp.latest_site), warp.accesses_done, context);
                    warp.end(&mut context.counters);
                    let time = warp.time;
                    context.observer.warp_ends(warp.id, time);
                    self.end_warp(context, index, time, now)?;
                }
                return Ok(Some(Cycle::NEVER));
            }
            _ => {}
        }
        let warp = &mut self.warps[index];
        let mask =
            op.lanes.as_ref().map_or_else(|| warp.reader.lanes().map(|lanes| lanes.mask), |lanes| Ok(lanes.mask))?;
        self.next_record(context, index)?;
        let Some((id, threads, waits, time)) = barrier.filter(|_| mask != 0) else { return Ok(None) };
        let slot = usize::from(program.block_of[index]);
        self.blocks[slot].arrive(id, threads, waits.then(|| index - slot * program.block_warps), time);
        let released = self.release_barriers(program, slot, index, now)?;
        self.warps[index].stall = Stall::on(if waits { StallCause::Barrier } else { StallCause::Issue }, site);
        Ok(waits.then_some(released))
    }

    /// Executes a record that other warps or units see at once, so the warp must not be ahead of its SM.
    #[inline(never)]
    fn asynchronous(
        &mut self,
        context: &mut Context<impl Observer>,
        index: usize,
        now: Cycle,
    ) -> Result<Option<Cycle>, Failure> {
        let (program, warp) = (context.program, &mut self.warps[index]);
        let op = &program.ops[warp.form as usize];
        let slot = usize::from(program.block_of[index]);
        // A signal must not overtake the accesses that it stands for.
        if matches!(op.action, Action::Mbarrier(_) | Action::ClusterArrive) {
            warp.wait(Stall::on(StallCause::Memory, warp.latest_site), warp.accesses_done, context);
        }
        if warp.time > now {
            return Ok(Some(warp.time));
        }
        let site = context.observer.site(op.instruction_number, None);
        let mut must_wait = false;
        match op.action {
            Action::Bulk(kind) => self.bulk_copy(context, index, kind)?,
            Action::Mbarrier(action) => {
                must_wait = self.mbarrier(context, index, action, now)?;
                if matches!(action, Mbarrier::Wait { .. }) && !must_wait {
                    self.warps[index].time += program.gpu.sm.mbarrier_wait_cycles;
                }
            }
            Action::Multiply { span, work, commits } => {
                if !self.meet_warpgroup(program, index, now) {
                    self.warps[index].stall = Stall::on(StallCause::Barrier, site);
                    return Ok(Some(Cycle::NEVER));
                }
                let warp = &mut self.warps[index];
                op.read_lanes(&mut warp.reader)?;
                if op.operand == OperandKind::Matrices {
                    warp.reader.first_matrix()?;
                }
                warp.time = self.tensor_cores.multiply(index, span, now);
                self.schedulers[usize::from(program.scheduler_of[index])].add_tensor_work(work);
                if commits {
                    self.commit_matrices(program, index);
                }
            }
            action => {
                let barrier = &mut self.blocks[slot].cluster_barrier;
                let place = index % program.block_warps;
                match (action, op.read_lanes(&mut warp.reader)?.1.mask) {
                    (_, 0) => {}
                    (Action::ClusterWait, _) => must_wait = barrier.wait(place),
                    _ => barrier
                        .arrive(place)
                        .into_iter()
                        .for_each(|count| self.announce_arrivals(context, slot, count, now)),
                }
            }
        }
        self.schedule_units();
        self.next_record(context, index)?;
        self.warps[index].stall = Stall::on(if must_wait { StallCause::Barrier } else { StallCause::Issue }, site);
        Ok(must_wait.then_some(Cycle::NEVER))
    }

    /// Returns whether a warp can multiply now. If not, the last of its warpgroup to come will wake it.
    fn meet_warpgroup(&mut self, program: &Program, index: usize, now: Cycle) -> bool {
        let slot = usize::from(program.block_of[index]);
        let warp = index % program.block_warps;
        let groups = &mut self.blocks[slot].warpgroups;
        if !groups.may_multiply(warp) {
            ones(groups.arrive(warp) & !(1 << warp)).for_each(|other| self.due.set(index - warp + other, now));
        }
        groups.may_multiply(warp)
    }

    fn commit_matrices(&mut self, program: &Program, index: usize) {
        self.tensor_cores.commit(index);
        self.blocks[usize::from(program.block_of[index])].warpgroups.commit(index % program.block_warps);
    }

    /// Wakes the warps of a block's complete barriers. Returns when `running` goes on, if it is among them.
    #[inline]
    fn release_barriers(
        &mut self,
        program: &Program,
        slot: usize,
        running: usize,
        now: Cycle,
    ) -> Result<Cycle, Failure> {
        let mut own = Cycle::NEVER;
        while let Some((waiting, complete)) = self.blocks[slot].release()? {
            let queued = if program.gpu.sm.barrier_uses_banks {
                self.unit.use_banks(1, now, complete).earlier_by(1)
            } else {
                complete
            };
            let time = queued + program.gpu.sm.barrier_cycles;
            for index in ones(waiting).map(|warp| slot * program.block_warps + warp) {
                self.warps[index].greedy_slots = 0;
                if index == running { own = time } else { self.due.set(index, time) }
            }
        }
        Ok(own)
    }

    fn end_warp(
        &mut self,
        context: &mut Context<impl Observer>,
        index: usize,
        time: Cycle,
        now: Cycle,
    ) -> Result<(), Failure> {
        let slot = context.program.block_of[index];
        if context.program.multiplies {
            self.tensor_cores.end_warp(index);
            let warp = index % context.program.block_warps;
            ones(self.blocks[usize::from(slot)].warpgroups.exit(warp))
                .for_each(|other| self.due.set(index - warp + other, now));
        }
        if context.program.has_cluster_barrier
            && let Some(count) =
                self.blocks[usize::from(slot)].cluster_barrier.exit(index % context.program.block_warps)
        {
            self.announce_arrivals(context, slot.into(), count, time.max(now));
            self.schedule_units();
        }
        if let Some(time) = self.blocks[usize::from(slot)].exit(time) {
            (self.resident_blocks, self.last_exit) = (self.resident_blocks - 1, self.last_exit.max(time));
            context.finished.push(Placement { time, sm: self.number, slot: slot.into() });
        }
        self.release_barriers(context.program, slot.into(), index, now).map(drop)
    }
}

/// Makes a warp wait for a slot. Returns false if it has to sleep until L2 has answered.
#[inline(always)]
fn await_slot(
    warp: &mut Warp,
    Ready { time, slot }: Ready,
    scoreboard: &Scoreboard,
    context: &mut Context<impl Observer>,
) -> bool {
    let stall = scoreboard.stall_on(slot);
    if time == Cycle::UNKNOWN {
        warp.stall = stall
    } else {
        warp.wait(stall, time, context)
    }
    time != Cycle::UNKNOWN
}
