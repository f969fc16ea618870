//! One thread's share of the SMs, for one launch.

use std::ops::{DerefMut, Range};

use super::{LaunchStats, memory_worker::Link};
use crate::{
    config::L1Write,
    model::{
        crossbar::Crossbar,
        dispatch::Assignment,
        observer::Observer,
        sm::{Context, Program, Sm, Work},
        types::{
            Cycle, Message, SiteId,
            host_prefetch::{prefetch, prefetch_all},
        },
    },
    stats::{Counters, Failure, Note},
};

/// How far ahead to prefetch in a link, whose memory another thread used last.
const ITEMS_AHEAD: usize = 24;
const EVENTS_WORTH_PREFETCHING: u64 = 8;

pub(super) struct SmWorker<'a, O> {
    pub context: Context<'a, O>,
    crossbar: &'a Crossbar,
    first_sm: usize,
    sms: &'a mut [Option<Sm>],
    /// For each SM, unless it has had no block of this launch.
    next_events: Vec<Option<Cycle>>,
    /// Blocks that have been dispatched since the last epoch. Their SMs are best set up by their own thread.
    dispatched: Vec<Assignment>,
    /// For each link, how many of its responses have been delivered.
    delivered: Vec<usize>,
    events_in_last_epoch: u64,
    failure: Option<Failure>,
    /// Signals from other SMs since the last epoch.
    messages: Vec<Message>,
    next_event: Cycle,
}

impl<'a, O: Observer> SmWorker<'a, O> {
    pub(super) fn new(
        program: &'a Program<'a>,
        crossbar: &'a Crossbar,
        (first_sm, sms): (usize, &'a mut [Option<Sm>]),
        observer: &'a mut O,
    ) -> Self {
        Self {
            context: Context::new(program, observer),
            crossbar,
            first_sm,
            next_events: vec![None; sms.len()],
            sms,
            dispatched: Vec::new(),
            delivered: Vec::new(),
            events_in_last_epoch: 0,
            failure: None,
            messages: Vec::new(),
            next_event: Cycle::NEVER,
        }
    }

    pub(super) fn take_block(&mut self, assignment: Assignment) {
        self.next_event = self.next_event.min(assignment.placement.time);
        self.dispatched.push(assignment);
    }

    pub(super) fn take_message(&mut self, message: Message) {
        self.next_event = self.next_event.min(message.arrives);
        self.messages.push(message);
    }

    pub(super) fn next_event(&self) -> Cycle {
        self.next_event
    }

    /// An SM, set up for this launch and due no later than `time`.
    fn sm_due_at(&mut self, number: u16, time: Cycle) -> &mut Sm {
        let program = self.context.program;
        let position = usize::from(number) - self.first_sm;
        let sm = self.sms[position].get_or_insert_with(|| Sm::new(program.gpu, number));
        let next_event = self.next_events[position].get_or_insert_with(|| {
            sm.begin_launch(program);
            time
        });
        *next_event = time.min(*next_event);
        sm
    }

    /// Takes L2's responses from the links, one for each memory worker, and leaves the epoch's requests there.
    pub(super) fn run(&mut self, epoch: Range<Cycle>, links: &mut [impl DerefMut<Target = Link>]) {
        for assignment in std::mem::take(&mut self.dispatched) {
            self.sm_due_at(assignment.placement.sm, assignment.placement.time).take_block(assignment);
        }
        for message in std::mem::take(&mut self.messages) {
            self.sm_due_at(message.to.sm, message.arrives).take_message(message);
        }
        (self.context.epoch_start, self.next_event) = (epoch.start, Cycle::NEVER);
        self.delivered.clear();
        self.delivered.resize(links.len(), 0);
        links.iter_mut().for_each(|link| link.requests.clear());
        // With little to do, most of what is prefetched would go unused.
        let is_busy = self.events_in_last_epoch >= EVENTS_WORTH_PREFETCHING * self.sms.len() as u64;
        for position in 0..self.sms.len() {
            if is_busy {
                prefetch_all(self.sms.get(position + 2..position + 3).unwrap_or_default());
                self.sms.get(position + 1).and_then(Option::as_ref).inspect(|next| next.prefetch());
                self.sms[position].as_ref().inspect(|sm| sm.prefetch_records());
            }
            if let Err(failure) = self.run_sm(position, epoch.end, links) {
                return self.failure = Some(failure);
            }
        }
        links.iter_mut().for_each(|link| link.responses.clear());
    }

    #[inline(always)]
    fn run_sm(
        &mut self,
        position: usize,
        end: Cycle,
        links: &mut [impl DerefMut<Target = Link>],
    ) -> Result<(), Failure> {
        let (Some(next_event), Some(sm)) = (&mut self.next_events[position], &mut self.sms[position]) else {
            return Ok(());
        };
        let number = (self.first_sm + position) as u16;
        let context = &mut self.context;
        let mut has_responses = false;
        for (link, delivered) in links.iter().zip(&mut self.delivered) {
            while let Some(response) = link.responses.get(*delivered).filter(|response| response.sm == number) {
                prefetch(std::ptr::from_ref(response).wrapping_add(ITEMS_AHEAD));
                context.observer.response_arrives(response);
                sm.take_response(response);
                (*delivered, has_responses) = (*delivered + 1, true);
            }
        }
        if has_responses {
            sm.wake(context);
        }
        if has_responses || *next_event < end {
            sm.run(context, end)?;
            while let Some(request) = sm.request_queue().depart_before(end) {
                let packet = self.crossbar.route(number, request);
                let requests = &mut links[self.crossbar.map.worker(packet.home_slice)].requests;
                prefetch(requests.as_ptr().wrapping_add(requests.len() + ITEMS_AHEAD));
                requests.push(packet);
                context.work.requests += 1;
            }
            *next_event = sm.next_event(context.program);
        }
        self.next_event = self.next_event.min(*next_event);
        Ok(())
    }

    pub(super) fn take_work(&mut self) -> Result<Work, Failure> {
        self.events_in_last_epoch = self.context.work.events;
        self.failure.take().map_or(Ok(std::mem::take(&mut self.context.work)), Err)
    }

    /// Writes back what L1s still hold at the kernel's end.
    pub(super) fn flush(&mut self, time: Cycle) {
        let program = self.context.program;
        if program.gpu.l1.write != L1Write::Back && !program.gpu.l1.local_write_back {
            return;
        }
        for (sm, next_event) in self.sms.iter_mut().zip(&mut self.next_events) {
            if let (Some(sm), Some(next_event)) = (sm, next_event) {
                sm.flush(&mut self.context, time);
                *next_event = sm.next_event(program);
                self.next_event = self.next_event.min(*next_event);
            }
        }
    }

    pub(super) fn add_counters(&self, all: &mut Counters) {
        *all += &self.context.counters.total();
        let used = self.sms.iter().zip(&self.next_events).filter_map(|(sm, is_used)| is_used.and(sm.as_ref()));
        used.for_each(|sm| sm.count_work(&mut all.busy_cycles));
    }

    /// Adds its part to `stats`, once nothing is left to happen.
    pub(super) fn end_launch(&self, stats: &mut LaunchStats) -> Result<(), Failure> {
        let start = self.context.program.start;
        for sm in self.sms.iter().zip(&self.next_events).filter_map(|(sm, is_used)| is_used.and(sm.as_ref())) {
            sm.check_all_ended()?;
            sm.count_work(&mut stats.by_site.of(SiteId::NONE).busy_cycles);
            let (last_exit, busy_cycles) = sm.activity(start);
            if last_exit - start > stats.cycles {
                stats.cycles = last_exit - start;
                stats.cold_start_cycles = self.context.program.cold_start_cycles(sm.number);
            }
            stats.busiest_sm_cycles = stats.busiest_sm_cycles.max(busy_cycles);
        }
        stats.by_site += &self.context.counters;
        stats.notes.extend(self.context.coalescer.saw_misaligned.then_some(Note::MisalignedAddresses));
        Ok(())
    }
}
