//! The tensor memory accelerator: takes bulk copies in order, and turns each into requests for lines, past L1.

use std::collections::VecDeque;

use crate::{
    config::TmaConfig,
    model::{
        coalescer::LineAccess,
        l1::Effect,
        types::{Command, Cycle, Fill, Origin, Port, ReplyTo, Request, Ring, RingId, Span},
    },
};

/// A bulk copy. `T` says who hears of its end.
pub(super) struct Copy<T> {
    pub effect: Effect,
    pub origin: Origin,
    pub is_float: bool,
    pub lines: VecDeque<LineAccess>,
    pub completion: T,
}

struct Underway<T> {
    copy: Copy<T>,
    /// When its first request can leave.
    starts: Cycle,
    unanswered: u32,
    /// The latest time that is known so far at which data comes or leaves.
    done: Cycle,
}

#[derive(Clone, Copy, Default)]
struct Read {
    /// [`Cycle::UNKNOWN`] until L2 has answered.
    arrives: Cycle,
    /// Its copy's number.
    copy: usize,
}

pub(super) struct Tma<T> {
    copies: VecDeque<Underway<T>>,
    /// How many copies have ended, and how many have sent all their requests.
    ended: usize,
    sent: usize,
    reads: Ring<Read>,
    front: Port,
    issue: Span,
    port: Port,
    sector: Span,
    request: Span,
    latency: u32,
    most_reads: u32,
    /// A write is waiting for a credit of which L2 has not yet said when it comes.
    lacks_credit: bool,
}

impl<T> Tma<T> {
    pub(super) fn new(config: &TmaConfig, sector_bytes: u64) -> Self {
        Self {
            copies: VecDeque::new(),
            ended: 0,
            sent: 0,
            reads: Ring::default(),
            front: Port::default(),
            issue: Span::CYCLE.times(config.issue_cycles),
            port: Port::default(),
            sector: Span::cycles(sector_bytes as f64 / config.bytes_per_cycle),
            request: Span::cycles(config.request_cycles),
            latency: config.latency_cycles,
            most_reads: config.reads,
            lacks_credit: false,
        }
    }

    /// Returns when it takes a warp's next copy.
    pub(super) fn accept(&mut self, at: Cycle) -> Cycle {
        self.front.reserve(at, self.issue)
    }

    pub(super) fn start(&mut self, copy: Copy<T>, at: Cycle) {
        let starts = at + self.latency;
        self.copies.push_back(Underway { copy, starts, unanswered: 0, done: starts });
    }

    /// When the next request can leave, which is [`Cycle::NEVER`] while there is none or that is not known.
    pub(super) fn next_request(&mut self) -> Cycle {
        while let Some(underway) = self.copies.get(self.sent - self.ended) {
            if underway.copy.lines.is_empty() {
                self.sent += 1;
                continue;
            }
            let room = match underway.copy.effect {
                Effect::Read if self.reads.len() >= self.most_reads => self.reads.nth(0).map(|read| read.arrives),
                Effect::Write | Effect::Reduction if self.lacks_credit => Some(Cycle::UNKNOWN),
                _ => None,
            };
            return underway.starts.max(self.port.free()).max(room.unwrap_or_default());
        }
        Cycle::NEVER
    }

    /// Offers the request that is due to the crossbar, which says when it had room, or `None` if it has no credit.
    /// The same copy's requests that are due by `until` follow, but its last comes alone, since that may end the copy.
    #[inline(always)]
    pub(super) fn send(&mut self, mut now: Cycle, until: Cycle, mut crossbar: impl FnMut(Request) -> Option<Cycle>) {
        let Some(Underway { copy, unanswered, done, .. }) = self.copies.get_mut(self.sent - self.ended) else { return };
        while let Some(&LineAccess { line, mask, sectors, partial, passes }) = copy.lines.front() {
            let (command, reply_to) = match copy.effect {
                Effect::Read => {
                    while self.reads.pop_if(|read| read.arrives <= now).is_some() {}
                    *unanswered += 1;
                    let read = self.reads.push(Read { arrives: Cycle::UNKNOWN, copy: self.sent });
                    (Command::Read { fill: Fill::default() }, ReplyTo::Tma(read))
                }
                Effect::Write => (Command::Write { mask, partial }, ReplyTo::NEW_CREDIT),
                Effect::Atomic | Effect::Reduction => {
                    (Command::Atomic { passes, is_float: copy.is_float }, ReplyTo::NEW_CREDIT)
                }
            };
            let Some(room) = crossbar(Request { time: now, line, sectors, command, reply_to, origin: copy.origin })
            else {
                return self.lacks_credit = true;
            };
            copy.lines.pop_front();
            self.port.reserve(room, self.request.max(self.sector.times(sectors.count())));
            *done = self.port.free().max(*done);
            now = now.max(self.port.free());
            if now > until || copy.lines.len() == 1 || self.reads.len() >= self.most_reads {
                return;
            }
        }
    }

    pub(super) fn answer(&mut self, read: RingId, arrives: Cycle) {
        let Some(read) = self.reads.get(read) else { return };
        let underway = &mut self.copies[read.copy - self.ended];
        (read.arrives, underway.unanswered, underway.done) =
            (arrives, underway.unanswered - 1, underway.done.max(arrives));
    }

    /// L2's latest answers may have returned credits.
    pub(super) fn retry_writes(&mut self) {
        self.lacks_credit = false;
    }

    /// The oldest copy, once it is known when its data has come or left.
    pub(super) fn take_ended(&mut self) -> Option<(T, Cycle)> {
        let ended = self.copies.pop_front_if(|oldest| oldest.copy.lines.is_empty() && oldest.unanswered == 0)?;
        self.ended += 1;
        self.sent = self.sent.max(self.ended);
        Some((ended.copy.completion, ended.done))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::types::{Line, Sectors};

    const CONFIG: TmaConfig =
        TmaConfig { issue_cycles: 0, latency_cycles: 100, bytes_per_cycle: 64.0, request_cycles: 1.0, reads: 3 };

    fn copying(effect: Effect, lines: u64) -> Tma<&'static str> {
        let whole = |line| LineAccess { line: Line(line), sectors: Sectors(0b1111), ..LineAccess::default() };
        let mut tma = Tma::new(&CONFIG, 32);
        let lines = (0..lines).map(whole).collect();
        tma.start(Copy { effect, origin: Origin::default(), is_float: false, lines, completion: "tile" }, Cycle(10));
        tma
    }

    /// All that it can send without a response.
    fn requests(tma: &mut Tma<&str>) -> Vec<Request> {
        let mut sent = Vec::new();
        while let now = tma.next_request()
            && now != Cycle::NEVER
        {
            tma.send(now, Cycle::LATEST, |request| {
                sent.push(request);
                Some(now)
            });
        }
        sent
    }

    fn answer(tma: &mut Tma<&str>, request: &Request, arrives: u64) {
        let ReplyTo::Tma(read) = request.reply_to else { panic!("it is no bulk read") };
        tma.answer(read, Cycle(arrives));
    }

    #[test]
    fn reads_leave_at_its_rate_until_too_many_are_in_flight() {
        let mut tma = copying(Effect::Read, 4);
        let first = requests(&mut tma);
        assert_eq!(Vec::from_iter(first.iter().map(|request| request.time.0)), [110, 112, 114]);
        first.iter().zip([400, 900, 500]).for_each(|(request, arrives)| answer(&mut tma, request, arrives));
        let [last] = requests(&mut tma)[..] else { panic!("one line is left") };
        assert_eq!((last.time, tma.take_ended()), (Cycle(400), None));
        answer(&mut tma, &last, 700);
        assert_eq!(tma.take_ended(), Some(("tile", Cycle(900))));
    }

    #[test]
    fn a_write_waits_for_credit_and_ends_when_it_has_left() {
        let mut tma = copying(Effect::Write, 2);
        tma.send(Cycle(110), Cycle(110), |_| None);
        assert_eq!(tma.next_request(), Cycle::UNKNOWN);
        tma.retry_writes();
        assert_eq!((requests(&mut tma).len(), tma.take_ended()), (2, Some(("tile", Cycle(114)))));
    }

    #[test]
    fn a_tile_outside_its_tensor_ends_without_a_request() {
        assert_eq!(copying(Effect::Read, 0).take_ended(), Some(("tile", Cycle(110))));
    }
}
