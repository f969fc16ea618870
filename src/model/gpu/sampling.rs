//! What a run that leaves work out needs of the GPU: L2 as that work would have left it, and times for its estimates.

use super::{Gpu, LaunchStats, clocked_for, epochs::lock, memory_worker::Link};
use crate::{
    config::Hardware,
    model::{
        observer::Observer,
        touches::Touch,
        types::{CounterTable, Origin, ReplyTo, Request, SiteId},
    },
    trace::Kernel,
};

impl<O: Observer> Gpu<'_, O> {
    /// Passes SMs' requests through L2 between launches, and counts nothing.
    pub(crate) fn warm_l2(&mut self, touches: &[(u16, Touch)]) {
        let (time, origin) = (self.now, Origin::of_no_warp(SiteId::NONE));
        let mut links = Vec::from_iter(self.memory.iter().map(|_| Link::default()));
        for &(sm, Touch { line, sectors, command, .. }) in touches {
            let request = Request { time, line, sectors, command, reply_to: ReplyTo::NEW_CREDIT, origin };
            let packet = self.crossbar.route(sm, request);
            links[self.crossbar.map.worker(packet.home_slice)].requests.push(packet);
        }
        for (mut worker, link) in self.memory.iter().map(lock).zip(&mut links) {
            worker.serve(time..time + 1u32, &mut [link]);
            worker.end_launch(&mut CounterTable::default());
            self.now = self.now.max(worker.last_response);
        }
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
