//! One thread's share of L2's slices, with their DRAM channels.

use std::{
    ops::{DerefMut, Range},
    sync::Arc,
};

use crate::{
    config::Hardware,
    model::{
        crossbar::Crossbar,
        dram::Dram,
        l2::{InputQueue, L2, L2Outputs, L2Response, Position},
        observer::Observer,
        types::{CounterTable, Cycle, Packet, ReplyTo, Response, Served, host_prefetch::prefetch_item},
    },
    stats::Counters,
};

/// Serving this many requests takes about as long as a miss in the host's caches.
const PREFETCH_STEP: usize = 8;

/// What passes between one thread's SMs and one thread's slices in an epoch. Both lists are in SM order.
#[derive(Default)]
pub(super) struct Link {
    pub requests: Vec<Packet>,
    pub responses: Vec<Response>,
}

pub(super) struct MemoryWorker<O> {
    crossbar: Crossbar,
    queue: InputQueue,
    l2: L2,
    dram: Dram,
    counters: CounterTable,
    pub observer: O,
    /// When the latest epoch's responses arrive.
    pub first_response: Cycle,
    pub last_response: Cycle,
}

impl<O: Observer> MemoryWorker<O> {
    pub(super) fn new(gpu: &Hardware, crossbar: &Crossbar, index: usize, observer: O) -> Self {
        Self {
            crossbar: crossbar.clone(),
            queue: InputQueue::default(),
            l2: L2::new(gpu, &crossbar.map, index, observer.tells_sites()),
            dram: Dram::new(gpu, crossbar.map.clone()),
            counters: CounterTable::default(),
            observer,
            first_response: Cycle::NEVER,
            last_response: Cycle::ZERO,
        }
    }

    /// `gpu` has the launch's clock.
    pub(super) fn begin_launch(&mut self, gpu: &Hardware, program_counters: &Arc<[Option<u64>]>) {
        self.crossbar = Crossbar::new(gpu, self.crossbar.map.clone());
        self.l2.begin_launch(gpu, program_counters);
        self.dram.begin_launch(gpu);
    }

    pub(super) fn copy_from_host(&mut self, packet: &Packet) {
        let out = L2Outputs { dram: &mut self.dram, counters: &mut Counters::default(), observer: &mut self.observer };
        self.l2.copy_from_host(packet, out);
    }

    /// Gives each of an epoch's requests its response.
    pub(super) fn serve(&mut self, epoch: Range<Cycle>, links: &mut [impl DerefMut<Target = Link>]) {
        let blank = Response { arrives: Cycle::UNKNOWN, sm: 0, reply_to: ReplyTo::NEW_CREDIT, served: Served::Hit };
        let sides = links.iter_mut().map(|link| {
            let Link { requests, responses } = &mut **link;
            responses.resize(requests.len(), blank);
            (&requests[..], &mut responses[..])
        });
        let (requests, mut responses): (Vec<_>, Vec<_>) = sides.unzip();
        let order = self.queue.arbitrate(epoch, &requests);
        let packet_at = |&Position { source, index }: &Position| &requests[source as usize][index as usize];
        let mut first = Cycle::NEVER;
        let mut last = Cycle::ZERO;
        let mut sets = [[0; 2]; PREFETCH_STEP];
        for (turn, position) in order.iter().enumerate() {
            let ahead = |steps| order.get(turn + steps * PREFETCH_STEP).map(packet_at);
            let sets = &mut sets[turn % PREFETCH_STEP];
            ahead(1).filter(|_| turn >= PREFETCH_STEP).inspect(|packet| self.l2.prefetch_lines(packet, *sets));
            ahead(2).inspect(|packet| *sets = self.l2.prefetch_sets(packet));
            ahead(3).inspect(|&packet| prefetch_item(packet));

            let packet @ &Packet { sm, ref request, .. } = packet_at(position);
            let counters = self.counters.of(request.origin.site);
            let out = L2Outputs { dram: &mut self.dram, counters, observer: &mut self.observer };
            let L2Response { leaves, slice, served } = self.l2.serve(packet, out);
            let arrives = self.crossbar.arrival(sm, slice, leaves);
            let response = Response { arrives, sm, reply_to: request.reply_to, served };
            self.observer.response_leaves(request, &response);
            responses[position.source as usize][position.index as usize] = response;
            (first, last) = (first.min(arrives), last.max(arrives));
        }
        (self.first_response, self.last_response) = (first, last);
    }

    pub(super) fn add_counters(&self, all: &mut Counters) {
        *all += &self.counters.total();
        *all += &self.l2.write_backs.total();
    }

    pub(super) fn end_launch(&mut self, counters: &mut CounterTable) {
        *counters += &std::mem::take(&mut self.counters);
        *counters += &self.l2.end_launch();
    }
}
