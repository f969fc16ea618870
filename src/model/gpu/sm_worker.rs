//! One worker's share of the SMs, for one launch.

use std::ops::Range;

use super::{
    LaunchStats,
    outboxes::{ITEMS_AHEAD, RequestOutbox, ResponseOutbox},
};
use crate::{
    config::L1Write,
    model::{
        crossbar::Crossbar,
        dispatch::Assignment,
        observer::Observer,
        sm::{Context, Program, Sm},
        types::{
            CounterTable, Cycle, Message, Response, SiteId,
            host_prefetch::{prefetch, prefetch_all},
        },
    },
    stats::{Counters, Failure, Note},
};

const EVENTS_WORTH_PREFETCHING: u64 = 8;

#[repr(align(128))]
pub(super) struct SmWorker<'a, O> {
    pub context: Context<'a, O>,
    crossbar: &'a Crossbar,
    index: usize,
    first_sm: usize,
    sms: &'a mut [Option<Sm>],
    /// For each SM, unless it has had no block of this launch.
    next_events: Vec<Option<Cycle>>,
    /// Blocks that have been dispatched since the last epoch. Their SMs are best set up by their own thread.
    dispatched: Vec<Assignment>,
    /// Signals from other SMs since the last epoch.
    messages: Vec<Message>,
    next_event: Cycle,
}

impl<'a, O: Observer> SmWorker<'a, O> {
    pub(super) fn new(
        program: &'a Program<'a>,
        crossbar: &'a Crossbar,
        index: usize,
        (first_sm, sms): (usize, &'a mut [Option<Sm>]),
        observer: &'a mut O,
    ) -> Self {
        Self {
            context: Context::new(program, observer),
            crossbar,
            index,
            first_sm,
            next_events: vec![None; sms.len()],
            sms,
            dispatched: Vec::new(),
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

    /// Takes L2's responses to the requests in `outbox`, and leaves the epoch's requests there.
    #[inline(never)]
    pub(super) fn run(&mut self, epoch: Range<Cycle>, served: &[ResponseOutbox], outbox: &mut RequestOutbox) {
        // With little to do, most of what is prefetched would go unused.
        let is_busy = self.context.work.events >= EVENTS_WORTH_PREFETCHING * self.sms.len() as u64;
        self.context.begin_epoch(epoch.start);
        if outbox.count == 0 && self.next_event >= epoch.end && self.dispatched.is_empty() && self.messages.is_empty() {
            return;
        }
        let mut responses = outbox.exchange(self.index, served);
        let mut dispatched = std::mem::take(&mut self.dispatched);
        for assignment in dispatched.drain(..) {
            self.sm_due_at(assignment.placement.sm, assignment.placement.time).take_block(assignment);
        }
        self.dispatched = dispatched;
        for position in 0..self.messages.len() {
            let message = self.messages[position];
            self.sm_due_at(message.to.sm, message.arrives).take_message(message);
        }
        self.messages.clear();
        self.next_event = Cycle::NEVER;
        for position in 0..self.sms.len() {
            if is_busy {
                prefetch_all(self.sms.get(position + 2..position + 3).unwrap_or_default());
                self.sms.get(position + 1).and_then(Option::as_ref).inspect(|next| next.prefetch());
            }
            if let Err(failure) = self.run_sm(position, (epoch.end, is_busy), &mut responses, outbox) {
                return outbox.failure = Some(failure);
            }
        }
    }

    #[inline(always)]
    fn run_sm(
        &mut self,
        position: usize,
        (end, is_busy): (Cycle, bool),
        responses: &mut [&[Response]],
        outbox: &mut RequestOutbox,
    ) -> Result<(), Failure> {
        let (Some(next_event), Some(sm)) = (&mut self.next_events[position], &mut self.sms[position]) else {
            return Ok(());
        };
        let number = (self.first_sm + position) as u16;
        let context = &mut self.context;
        let mut has_responses = false;
        for list in responses {
            while let [response, rest @ ..] = *list
                && response.sm == number
            {
                prefetch(rest.as_ptr().wrapping_add(ITEMS_AHEAD));
                context.observer.response_arrives(response);
                sm.take_response(response);
                (*list, has_responses) = (rest, true);
            }
        }
        if has_responses {
            sm.wake(context);
        }
        if has_responses || *next_event < end {
            if is_busy {
                sm.prefetch_warps(end);
            }
            sm.run(context, end)?;
            while let Some(request) = sm.request_queue().depart_before(end) {
                let packet = self.crossbar.route(number, request);
                outbox.push(self.crossbar.map.worker(packet.home_slice), packet);
            }
            *next_event = sm.next_event(context.program);
        }
        self.next_event = self.next_event.min(*next_event);
        Ok(())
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
        used.for_each(|sm| sm.count_work(self.context.program, all));
    }

    /// Sums its SMs up, once nothing is left to happen.
    pub(super) fn end_launch(&mut self) -> Result<SmTotals, Failure> {
        let program = self.context.program;
        let mut totals = SmTotals { counters: std::mem::take(&mut self.context.counters), ..SmTotals::default() };
        for sm in self.sms.iter().zip(&self.next_events).filter_map(|(sm, is_used)| is_used.and(sm.as_ref())) {
            sm.check_all_ended()?;
            sm.count_work(program, totals.counters.of(SiteId::NONE));
            let (last_exit, busy_cycles) = sm.activity(program.start);
            if last_exit - program.start > totals.cycles {
                totals.cycles = last_exit - program.start;
                totals.cold_start_cycles = program.cold_start_cycles(sm.number);
            }
            totals.busiest_sm_cycles = totals.busiest_sm_cycles.max(busy_cycles);
        }
        totals.saw_misaligned = self.context.coalescer.saw_misaligned;
        Ok(totals)
    }
}

/// One worker's part of the [`LaunchStats`].
#[derive(Default)]
pub(super) struct SmTotals {
    cycles: u64,
    cold_start_cycles: u64,
    busiest_sm_cycles: u64,
    counters: CounterTable,
    saw_misaligned: bool,
}

impl SmTotals {
    pub(super) fn add_to(&self, stats: &mut LaunchStats) {
        if self.cycles > stats.cycles {
            (stats.cycles, stats.cold_start_cycles) = (self.cycles, self.cold_start_cycles);
        }
        stats.busiest_sm_cycles = stats.busiest_sm_cycles.max(self.busiest_sm_cycles);
        stats.by_site += &self.counters;
        stats.notes.extend(self.saw_misaligned.then_some(Note::MisalignedAddresses));
    }
}
