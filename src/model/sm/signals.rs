//! Mbarriers and the cluster's barrier: what warps do to them, and the signals that reach them later.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::{Context, Program, Sm, barriers::WarpMask, scoreboard::Sequence};
use crate::{
    base::bits::ones,
    model::{
        observer::Observer,
        types::{Arrival, BlockSlot, Cycle, Message, Signal, StallCause},
    },
    stats::Failure,
    trace::{ClusterAddress, LANES, Mbarrier, Space},
};

/// The signals on their way to an SM's blocks, by time and then in the order of their sending.
#[derive(Default)]
pub(super) struct Inbox {
    messages: BinaryHeap<Reverse<(Cycle, u64, Message)>>,
    count: u64,
}

impl Inbox {
    pub(super) fn push(&mut self, message: Message) {
        self.count += 1;
        self.messages.push(Reverse((message.arrives, self.count, message)));
    }

    pub(super) fn next_arrival(&self) -> Cycle {
        self.messages.peek().map_or(Cycle::NEVER, |first| first.0.0)
    }

    fn pop_due(&mut self, now: Cycle) -> Option<Message> {
        (self.next_arrival() <= now).then(|| self.messages.pop()).flatten().map(|first| first.0.2)
    }
}

/// An arrival that waits for some of a warp's groups of `cp.async` copies.
pub(super) struct ArrivalAfterCopies {
    warp: usize,
    groups: std::ops::Range<u32>,
    message: Message,
}

impl Sm {
    pub(super) fn own_slot(&self, slot: usize) -> BlockSlot {
        BlockSlot { sm: self.number, slot: slot as u16, block: self.blocks[slot].index }
    }

    /// Where the block of some rank in the cluster of the block in `slot` runs, if there is one.
    pub(super) fn slot_of_rank(&self, slot: usize, rank: u32) -> Option<BlockSlot> {
        let cluster = &self.blocks[slot].cluster;
        if rank == cluster.rank { Some(self.own_slot(slot)) } else { *cluster.blocks.as_ref()?.get(rank as usize)? }
    }

    /// A signal for another SM follows the data that has been sent there.
    pub(super) fn send(&mut self, context: &mut Context<impl Observer>, to: BlockSlot, signal: Signal, at: Cycle) {
        if to.sm == self.number {
            self.inbox.push(Message { arrives: at, to, signal });
        } else {
            let arrives = at.max(self.unit.network.free()) + context.program.gpu.cluster.latency_cycles;
            context.messages.push(Message { arrives, to, signal });
        }
    }

    pub(super) fn receive_signals(&mut self, program: &Program, now: Cycle) {
        while let Some(Message { to, signal, .. }) = self.inbox.pop_due(now) {
            self.receive(program, to, signal, now);
        }
    }

    fn receive(&mut self, program: &Program, to: BlockSlot, signal: Signal, now: Cycle) {
        let (slot, sm) = (usize::from(to.slot), &program.gpu.sm);
        let Some(block) = self.blocks.get_mut(slot).filter(|block| block.index == to.block) else { return };
        let (released, cause, delay): (WarpMask, _, _) = match signal {
            Signal::Mbarrier { offset, arrival } => {
                let cause = if arrival.bytes < 0 { StallCause::Memory } else { StallCause::Barrier };
                (block.mbarriers.arrive(offset, arrival), cause, sm.mbarrier_wait_cycles)
            }
            Signal::ClusterBarrier { rank, arrivals } => {
                (block.cluster_barrier.hear(rank, arrivals), StallCause::Barrier, sm.barrier_cycles)
            }
        };
        for index in ones(released).map(|warp| slot * program.block_warps + warp) {
            (self.warps[index].stall.cause, self.warps[index].greedy_slots) = (cause, 0);
            self.due.set(index, now + delay);
        }
    }

    /// Does what each lane of a warp's record asks. Returns whether the warp has to wait.
    pub(super) fn mbarrier(
        &mut self,
        context: &mut Context<impl Observer>,
        index: usize,
        action: Mbarrier,
        now: Cycle,
    ) -> Result<bool, Failure> {
        let (program, warp) = (context.program, &mut self.warps[index]);
        let op = &program.ops[warp.form as usize];
        let slot = usize::from(program.block_of[index]);
        let (base, lanes) = op.read_lanes(&mut warp.reader)?;
        let addresses = lanes.layout.addresses(base);
        let mut active = [ClusterAddress(0); LANES];
        active.iter_mut().zip(ones(lanes.mask)).for_each(|(own, lane)| *own = ClusterAddress(addresses[lane] as u32));
        let mut groups = 0..0;
        if let Mbarrier::ArriveAfterCopies { .. } = action {
            let end = warp.start(Sequence::CopyGroups) + 1;
            groups = std::mem::replace(&mut warp.copy_groups_signalled, end)
                .max(end.saturating_sub(program.gpu.sm.copy_groups))..end;
        }
        let mut must_wait = false;
        for same in active[..lanes.mask.count_ones() as usize].chunk_by(|a, b| a == b) {
            let (offset, block) = (same[0].offset(), &mut self.blocks[slot]);
            let signal = |arrivals: u32, bytes: i32, drops| {
                let count = arrivals.saturating_mul(same.len() as u32);
                let bytes = i64::from(bytes) * same.len() as i64;
                Signal::Mbarrier { offset, arrival: Arrival { count, bytes, drops } }
            };
            match action {
                Mbarrier::Init { arrivals, odd } => block.mbarriers.init(offset, arrivals, odd),
                Mbarrier::Wait { odd } => must_wait |= block.mbarriers.wait(offset, odd, index % program.block_warps),
                Mbarrier::Arrive { arrivals, bytes, drops } => {
                    let rank = if op.instruction.space == Space::Cluster { same[0].rank() } else { block.cluster.rank };
                    match self.slot_of_rank(slot, rank) {
                        Some(to) if to.sm == self.number => {
                            self.receive(program, to, signal(arrivals, bytes, drops), now)
                        }
                        Some(to) => self.send(context, to, signal(arrivals, bytes, drops), now),
                        None => {}
                    }
                }
                Mbarrier::ArriveAfterCopies { arrivals, bytes } => {
                    let message =
                        Message { arrives: now, to: self.own_slot(slot), signal: signal(arrivals, bytes, false) };
                    self.after_copies.push(ArrivalAfterCopies { warp: index, groups: groups.clone(), message });
                    self.arrive_after_copies();
                }
            }
        }
        Ok(must_wait)
    }

    /// Sends the arrivals of which it has become known when their copies end.
    pub(super) fn arrive_after_copies(&mut self) {
        self.after_copies.retain(|ArrivalAfterCopies { warp, groups, message }| {
            let done = self.unit.scoreboard.peek(*warp, Sequence::CopyGroups, groups.clone());
            if done != Cycle::NEVER {
                self.inbox.push(Message { arrives: done.max(message.arrives), ..*message });
            }
            done == Cycle::NEVER
        });
    }

    /// Tells the cluster of the block in `slot` how often all of that block's warps have arrived.
    pub(super) fn announce_arrivals(
        &mut self,
        context: &mut Context<impl Observer>,
        slot: usize,
        arrivals: u32,
        at: Cycle,
    ) {
        let rank = self.blocks[slot].cluster.rank;
        for other in 0..context.program.cluster_blocks {
            if let Some(to) = self.slot_of_rank(slot, other) {
                self.send(context, to, Signal::ClusterBarrier { rank, arrivals }, at);
            }
        }
    }
}
