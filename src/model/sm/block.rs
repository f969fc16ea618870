//! A resident block: its live warps and the barriers that they have reached.

use super::barriers::{ClusterBarrier, Mbarriers, WarpMask, Warpgroups};
use crate::{
    model::types::{Cycle, Membership},
    stats::{Failure, StuckWait},
    trace::LANES,
};

struct Barrier {
    id: u8,
    threads: Option<u32>,
    arrived: u32,
    waiting: WarpMask,
    latest: Cycle,
}

#[derive(Default)]
pub(super) struct ResidentBlock {
    pub index: u64,
    live: u32,
    last_exit: Cycle,
    open: Vec<Barrier>,
    pub cluster: Membership,
    pub mbarriers: Mbarriers,
    pub cluster_barrier: ClusterBarrier,
    pub warpgroups: Warpgroups,
}

impl ResidentBlock {
    pub(super) fn start(&mut self, index: u64, warps: usize, cluster: Membership, has_cluster_barrier: bool) {
        if has_cluster_barrier {
            let members = cluster.blocks.as_deref().unwrap_or_default();
            let is_in_trace = members.iter().map(Option::is_some).chain(members.is_empty().then_some(true));
            self.cluster_barrier = ClusterBarrier::new(warps, is_in_trace);
        }
        (self.index, self.live, self.last_exit, self.cluster) = (index, warps as u32, Cycle::ZERO, cluster);
        self.open.clear();
        self.mbarriers.clear();
        self.warpgroups = Warpgroups::new(warps);
    }

    pub(super) fn check_has_ended(&self) -> Result<(), Failure> {
        if self.live == 0 { Ok(()) } else { Err(self.deadlock()) }
    }

    /// `waiter` is the warp's place in the block, unless it goes on without waiting.
    pub(super) fn arrive(&mut self, id: u8, threads: Option<u32>, waiter: Option<usize>, time: Cycle) {
        let waiting = waiter.map_or(0, |warp| 1 << warp);
        match self.open.iter_mut().find(|open| (open.id, open.threads) == (id, threads)) {
            Some(open) => {
                (open.arrived, open.waiting, open.latest) =
                    (open.arrived + 1, open.waiting | waiting, open.latest.max(time));
            }
            None => self.open.push(Barrier { id, threads, arrived: 1, waiting, latest: time }),
        }
    }

    /// Returns when the block ends, if this was its last warp.
    pub(super) fn exit(&mut self, time: Cycle) -> Option<Cycle> {
        (self.live, self.last_exit) = (self.live - 1, self.last_exit.max(time));
        (self.live == 0).then_some(self.last_exit)
    }

    fn needed(&self, barrier: &Barrier) -> u32 {
        barrier.threads.map_or(self.live, |threads| threads.div_ceil(LANES as u32))
    }

    /// Takes a barrier that is complete: the warps that wait at it, and when it became so.
    #[inline]
    pub(super) fn release(&mut self) -> Result<Option<(WarpMask, Cycle)>, Failure> {
        if let Some(position) = self.open.iter().position(|barrier| barrier.arrived >= self.needed(barrier)) {
            let Barrier { threads, waiting, latest, .. } = self.open.swap_remove(position);
            return Ok(Some((waiting, if threads.is_none() { latest.max(self.last_exit) } else { latest })));
        }
        let waiting = self.open.iter().fold(0, |all, barrier| all | barrier.waiting);
        if waiting != 0 && waiting.count_ones() == self.live { Err(self.deadlock()) } else { Ok(None) }
    }

    #[cold]
    fn deadlock(&self) -> Failure {
        let named = self.open.iter().filter(|barrier| barrier.waiting != 0);
        let named = named.map(|own| StuckWait::Named { id: own.id, arrived: own.arrived, needed: self.needed(own) });
        let others = [self.mbarriers.stuck_wait(), self.cluster_barrier.stuck_wait(), self.warpgroups.stuck_wait()];
        Failure::Deadlock { block: self.index, waits: named.chain(others.into_iter().flatten()).collect() }
    }
}
