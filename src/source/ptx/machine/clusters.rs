//! The other blocks of the running block's cluster, and their common barrier.

use super::{
    Machine,
    blocks::Block,
    paths::{Wait, Warp},
    tracer::Outcome,
};
use crate::{
    Result,
    source::ptx::memory::rank_in_address,
    trace::{ClusterAddress, Operand, Operation},
};

const NEVER_COMES: &str = "It waits at the cluster's barrier, at which some warp does not arrive";

impl Machine<'_, '_, '_> {
    /// Where the block of `rank` sits, if that is another block that can be reached.
    pub(super) fn seat_of(&self, rank: u32) -> Option<usize> {
        let is_other = rank != self.block.rank && (rank as usize) < self.run.group();
        is_other.then(|| self.block.seat - self.block.rank as usize + rank as usize)
    }

    /// From a kernel's address of shared memory.
    pub(super) fn in_cluster(&self, address: u64) -> ClusterAddress {
        ClusterAddress::new(rank_in_address(address).unwrap_or(self.block.rank), address as u32)
    }

    /// Lets the other blocks know of all that the warp has done or knows of.
    pub(super) fn release_to_cluster(&mut self, warp: usize) {
        self.block.ordering.fence(warp, true);
        self.block.ordering.release(Some((self.block.number, &mut self.releases)));
    }

    /// Every path of the warp is at the cluster's barrier. If it has to wait, it stays there and tries again.
    pub(super) fn meet_cluster(&mut self, warp: &mut Warp, at: u32, mask: u32, waits: bool) -> Result<()> {
        let own = self.block.cluster_arrivals[warp.number];
        let has_arrived = |block: &Block| block.cluster_arrivals.iter().all(|&arrivals| arrivals >= own);
        let mut others = (0..self.run.group() as u32).filter_map(|rank| self.seat_of(rank));
        if waits && !(has_arrived(&self.block) && others.all(|seat| has_arrived(&self.seats[seat].0))) {
            warp.paths.iter_mut().for_each(|path| path.wait = Wait::Nothing);
            (warp.time, warp.awaits_cluster) = (warp.time.max(self.latest) + 1, true);
            self.latest = warp.time;
            self.tracer.executed += 1;
            return self.check_deadline(&self.program.ops[at as usize], warp, mask, NEVER_COMES);
        } else if waits {
            self.block.ordering.pass(warp.number, None);
            self.block.ordering.acquire(warp.number, true);
        } else {
            self.block.cluster_arrivals[warp.number] += 1;
            self.block.ordering.arrive(warp.number, None);
            self.release_to_cluster(warp.number);
        }
        self.pass_barrier(warp, 0);
        self.tracer.resume(warp.number, at);
        let operation = if waits { Operation::ClusterWait } else { Operation::ClusterArrive };
        self.tracer.record(at, Outcome::Control(operation), mask, &Operand::None)
    }
}
