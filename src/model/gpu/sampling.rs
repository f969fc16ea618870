//! What a run that leaves work out needs of the GPU: L2 as that work would have left it, and times for its estimates.

use super::{Gpu, LaunchStats, MemoryWorker, ResponseOutbox, clocked_for};
use crate::{
    config::Hardware,
    model::{
        observer::Observer,
        touches::Touch,
        types::{CounterTable, Cycle, Origin, ReplyTo, Request, SiteId},
    },
    trace::Kernel,
};

impl<O: Observer> Gpu<'_, O> {
    /// Passes SMs' requests through L2 between launches, and counts nothing.
    pub(crate) fn warm_l2(&mut self, touches: &[(u16, Touch)]) {
        let (time, origin) = (self.now, Origin::of_no_warp(SiteId::NONE));
        for &(sm, Touch { line, sectors, command, .. }) in touches {
            let request = Request { time, line, sectors, command, reply_to: ReplyTo::NEW_CREDIT, origin };
            let packet = self.crossbar.route(sm, request);
            self.requests[0].push(self.crossbar.map.worker(packet.home_slice), packet);
        }
        let serve = |worker: &mut MemoryWorker<O>, responses: &mut ResponseOutbox| {
            worker.serve(time..time + 1u32, &self.requests, &[0], responses);
            worker.end_launch(&mut CounterTable::default());
        };
        self.pool.for_each(true, (&mut self.memory, &mut self.responses), serve, || {});
        self.requests[0].clear();
        self.now = self.responses.iter().map(|outbox| outbox.last).fold(time, Cycle::max);
    }
}

impl LaunchStats {
    /// Makes it last `cycles`, by adding or taking out time in its middle. Its counters must be final.
    pub(crate) fn stretch(&mut self, hardware: &Hardware, kernel: &Kernel, cycles: u64) {
        let before = std::mem::replace(&mut self.cycles, cycles);
        for own in [&mut self.dispatch_cycles, &mut self.busiest_sm_cycles] {
            *own = (*own + cycles).saturating_sub(before);
        }
        self.microseconds = self.duration(&clocked_for(hardware, kernel));
    }
}
