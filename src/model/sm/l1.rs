//! L1: a pipeline that takes an access's lines in order, and stops while one of them lacks a resource.

use std::collections::VecDeque;

use bytemuck::Zeroable;

use super::{
    Context,
    coalescer::Piece,
    mshr::Mshrs,
    outbox::Outbox,
    program::Program,
    scoreboard::{Cell, Scoreboard},
};
use crate::{
    bits::ones,
    config::{L1Write, MshrKind},
    model::{
        cache::{Cache, Entry, Slot},
        geometry::{Fill, Line, Sectors, count},
        request::{Kind, Request},
        ring::Ticket,
        time::{Cycle, NEVER, Port, Span},
    },
    report::{L1Counters, Lookups},
};

const DIRTY: i16 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    Load,
    Copy,
    LocalLoad,
    BulkLoad,
    Prefetch,
    Store,
    LocalStore,
    BulkStore,
    Atomic,
    Reduction,
}

impl Purpose {
    #[inline]
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::Load | Self::Copy | Self::LocalLoad | Self::BulkLoad | Self::Prefetch => Kind::Read,
            Self::Store | Self::LocalStore | Self::BulkStore => Kind::Write,
            Self::Atomic => Kind::Atomic,
            Self::Reduction => Kind::Reduction,
        }
    }

    pub(super) fn joins_copy_group(self) -> bool {
        matches!(self, Self::Copy | Self::BulkLoad)
    }
}

/// What an access leaves in L1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Keep {
    Normally,
    /// As its set's next victim.
    Briefly,
    /// It uses a line that is there, and allocates none.
    IfPresent,
    /// A read passes L1 by, and a write removes the line.
    Never,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub purpose: Purpose,
    pub keep: Keep,
    /// How many MSHR entries may be in use before it has to wait for one.
    pub mshr_entries: u32,
    pub l2_fill: Fill,
    pub floating_point: bool,
}

/// An access in the pipeline, and what is known so far of when it completes.
#[derive(Clone, Copy)]
pub(super) struct Job {
    pub access: Access,
    pub cell: Option<Cell>,
    /// When the last of its answered fetches arrives.
    pub arrives: Cycle,
    pub unanswered: u32,
}

/// The pipeline waits for something of which L2 has not yet said when it comes.
struct Stopped;

#[derive(Clone, Copy, Zeroable)]
struct LineState {
    latest_fetch: Ticket,
    /// Present or pending.
    valid: Sectors,
    dirty: Sectors,
}

pub(super) struct L1 {
    tags: Cache<LineState>,
    mshrs: Mshrs,
    /// The latest fetch of the instruction in the pipeline.
    instruction_fetch: Ticket,
    pipeline: Port,
    /// What the pipeline has accepted since it stopped.
    backlog: VecDeque<(Job, Piece)>,
    pub outbox: Outbox,
}

impl L1 {
    pub(super) fn new(program: &Program) -> Self {
        let (config, sets) = (&program.gpu.l1, program.l1_sets.count() as u32);
        Self {
            tags: Cache::new(sets as usize, config.ways as usize, config.replacement),
            mshrs: Mshrs::new(),
            instruction_fetch: 0,
            pipeline: Port::default(),
            backlog: VecDeque::new(),
            outbox: Outbox::new(),
        }
    }

    /// When the pipeline has done all that it was given, which is [`NEVER`] while it is stopped.
    #[inline]
    pub(super) fn idle(&self) -> Cycle {
        if self.backlog.is_empty() { self.pipeline.free() } else { NEVER }
    }

    /// Takes one request, whose pieces count their lines from `base`. Returns when it leaves the pipeline.
    #[inline]
    pub(super) fn run(
        &mut self,
        program: &Program,
        job: &mut Job,
        (base, pieces): (u64, &[Piece]),
        at: Cycle,
        counters: &mut L1Counters,
    ) -> Cycle {
        let least = Span::CYCLE.times(program.gpu.l1.request_cycles);
        let start = self.pipeline.reserve(at, program.tag_span.times(pieces.len() as u32).max(least));
        self.mshrs.retire(start);
        if self.backlog.is_empty() {
            self.instruction_fetch = self.mshrs.fetches.expired();
        }
        let by_sector = program.gpu.l1.mshr.kind == MshrKind::Sector && job.access.purpose.kind() == Kind::Read;
        let mut now = start;
        for piece in pieces {
            let piece = Piece { line: program.geometry.line_after(base, piece.line), ..*piece };
            if by_sector {
                for sector in ones(piece.sectors) {
                    self.offer(program, job, Piece { sectors: 1 << sector, ..piece }, &mut now, counters);
                }
            } else {
                self.offer(program, job, piece, &mut now, counters);
            }
        }
        self.pipeline.reserve(now, Span::default());
        self.pipeline.free()
    }

    #[inline(always)]
    fn offer(&mut self, program: &Program, job: &mut Job, piece: Piece, now: &mut Cycle, counters: &mut L1Counters) {
        if !self.backlog.is_empty() || self.process(program, job, &piece, now, counters).is_err() {
            self.backlog.push_back((Job { arrives: 0, unanswered: 0, ..*job }, piece));
            job.unanswered += 1;
        }
    }

    /// Goes on with the backlog, as far as L2's answers allow.
    pub(super) fn resume(&mut self, context: &mut Context, scoreboard: &mut Scoreboard) {
        let (program, counters, mut now) = (context.program, &mut context.counters.l1, self.pipeline.free());
        // A fetch resumes when an answer arrives. A write resumes once its credit is known, which is now.
        if self.backlog.front().is_some_and(|(job, _)| !job.access.purpose.kind().returns_data()) {
            counters.stall_cycles.write_credits += context.epoch_start.saturating_sub(now);
            now = now.max(context.epoch_start);
        }
        while let Some(&(mut job, piece)) = self.backlog.front() {
            if self.process(program, &mut job, &piece, &mut now, counters).is_err() {
                break;
            }
            self.backlog.pop_front();
            if let Some(cell) = job.cell {
                scoreboard.expect(cell, 0, job.unanswered);
                scoreboard.answer(cell, job.arrives.max(now) + Cycle::from(program.gpu.l1.latency_cycles));
            }
        }
        self.pipeline.reserve(now, Span::default());
    }

    #[inline]
    pub(super) fn answer(&mut self, program: &Program, answer: &Request, scoreboard: &mut Scoreboard) {
        if answer.kind.returns_data() {
            let usable = answer.time + Cycle::from(program.gpu.l1.latency_cycles);
            self.mshrs.answer(answer.ticket, answer.time, |cell| scoreboard.answer(cell, usable));
        } else {
            self.outbox.repay(answer.ticket, answer.time);
        }
    }

    /// Changes nothing but `now` if it stops.
    #[inline(always)]
    fn process(
        &mut self,
        program: &Program,
        job: &mut Job,
        piece: &Piece,
        now: &mut Cycle,
        counters: &mut L1Counters,
    ) -> Result<(), Stopped> {
        let set = program.l1_sets.index(program.gpu.l1.indexing, piece.line) as u32;
        match job.access.purpose.kind() {
            Kind::Read => self.read(program, job, (set, piece), now, counters),
            Kind::Write => self.write(program, job.access.keep, (set, piece), now, counters),
            kind => {
                let partial = if job.access.floating_point { piece.sectors } else { 0 };
                let mut request = Request { kind, partial, detail: piece.passes, ..request_for(piece, *now) };
                if kind == Kind::Atomic {
                    let holder = self.holder(program, self.mshrs.fetches.expired());
                    while let Some(until) = self.mshrs.blocked_until(holder, job.access.mshr_entries) {
                        self.stall(now, until, &mut counters.stall_cycles.mshr_entries)?;
                    }
                    request.ticket = self.open_fetch(holder, self.mshrs.fetches.expired(), 0, job);
                } else {
                    self.outbox.find_credit(program).then_some(()).ok_or(Stopped)?;
                }
                self.remove(program, set, piece.line, now, counters);
                counters.atomic_sectors += u64::from(count(piece.sectors));
                self.send(program, request, now, counters);
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn read(
        &mut self,
        program: &Program,
        job: &mut Job,
        (set, piece): (u32, &Piece),
        now: &mut Cycle,
        counters: &mut L1Counters,
    ) -> Result<(), Stopped> {
        let (config, keep, wanted) = (&program.gpu.l1.mshr, job.access.keep, piece.sectors);
        let slot = if keep == Keep::Never { None } else { self.tags.find(set, piece.line) };
        let absent = LineState { latest_fetch: self.mshrs.fetches.expired(), valid: 0, dirty: 0 };
        let LineState { latest_fetch, valid, .. } = slot.map_or(absent, |slot| self.tags.entry(slot).state);
        let (missing, holder) = (wanted & !valid, self.holder(program, latest_fetch));
        let (merged, again) = loop {
            let (pending, crowded) = self.pending(latest_fetch, wanted, *now, config.waiters);
            let (merged, again) = if config.merge { (pending, 0) } else { (0, pending) };
            match crowded.filter(|_| config.merge) {
                Some(until) => self.stall(now, until, &mut counters.stall_cycles.mshr_waiters)?,
                None => match self.mshrs.blocked_until(holder, job.access.mshr_entries).filter(|_| missing | again != 0) {
                    Some(until) => self.stall(now, until, &mut counters.stall_cycles.mshr_entries)?,
                    None => break (merged, again),
                },
            }
        };
        let lookups = Lookups::of(count(wanted & valid & !merged & !again), count(merged), count(missing | again));
        match job.access.purpose {
            Purpose::Load | Purpose::Copy => counters.load += &lookups,
            Purpose::LocalLoad => counters.local_load += &lookups,
            _ => {}
        }
        if merged != 0 {
            self.join(latest_fetch, merged, *now, job);
        }
        let slot = self.place(program, slot, (set, piece.line, keep), now, counters);
        if missing | again == 0 {
            return Ok(());
        }
        let fetched = if slot.is_some() { program.l1_fill.cover(missing) & !valid } else { missing };
        let (sectors, detail) = (fetched | again, job.access.l2_fill.0);
        let read = Request { ticket: latest_fetch, sectors, detail, ..request_for(piece, *now) };
        counters.read_sectors += u64::from(count(sectors));
        let unanswered = self.mshrs.fetches.get(latest_fetch).is_some_and(|fetch| fetch.arrives == NEVER);
        let ticket = if unanswered && again == 0 && keep != Keep::IfPresent && self.outbox.combine_read(program, &read)
        {
            self.mshrs.widen(holder, latest_fetch, fetched);
            self.instruction_fetch = latest_fetch;
            self.await_answer(latest_fetch, job);
            latest_fetch
        } else {
            let ticket = self.open_fetch(holder, latest_fetch, fetched, job);
            self.send(program, Request { ticket, ..read }, now, counters);
            ticket
        };
        if let Some(slot) = slot.filter(|_| fetched != 0) {
            let state = &mut self.tags.entry(slot).state;
            (state.latest_fetch, state.valid) = (ticket, valid | fetched);
        }
        Ok(())
    }

    /// The `wanted` sectors that are on their way, and when a fetch of them arrives that can take no more waiters.
    #[inline(always)]
    fn pending(&mut self, mut ticket: Ticket, wanted: Sectors, now: Cycle, waiters: u32) -> (Sectors, Option<Cycle>) {
        let (mut pending, mut crowded) = (0, None);
        while let Some(fetch) = self.mshrs.fetches.get(ticket) {
            if fetch.arrives > now && fetch.sectors & wanted != 0 {
                pending |= fetch.sectors & wanted;
                crowded = crowded.or((fetch.waiters >= waiters).then_some(fetch.arrives));
            }
            ticket = fetch.previous;
        }
        (pending, crowded)
    }

    #[inline]
    fn join(&mut self, mut ticket: Ticket, sectors: Sectors, now: Cycle, job: &mut Job) {
        while let Some(fetch) = self.mshrs.fetches.get(ticket) {
            let previous = fetch.previous;
            if fetch.arrives > now && fetch.sectors & sectors != 0 {
                fetch.waiters += 1;
                match fetch.arrives {
                    NEVER => self.await_answer(ticket, job),
                    arrives => job.arrives = job.arrives.max(arrives),
                }
            }
            ticket = previous;
        }
    }

    #[inline]
    fn await_answer(&mut self, ticket: Ticket, job: &mut Job) {
        if let Some(cell) = job.cell {
            self.mshrs.notify(ticket, cell);
            job.unanswered += 1;
        }
    }

    /// The fetch whose MSHR entry a new one may share.
    #[inline]
    fn holder(&self, program: &Program, line_fetch: Ticket) -> Ticket {
        match program.gpu.l1.mshr.kind {
            MshrKind::Line => line_fetch,
            MshrKind::Instruction => self.instruction_fetch,
            MshrKind::Sector => self.mshrs.fetches.expired(),
        }
    }

    #[inline]
    fn open_fetch(&mut self, holder: Ticket, previous: Ticket, sectors: Sectors, job: &mut Job) -> Ticket {
        job.unanswered += 1;
        self.instruction_fetch = self.mshrs.open(holder, previous, sectors, job.cell);
        self.instruction_fetch
    }

    #[inline(always)]
    fn write(
        &mut self,
        program: &Program,
        keep: Keep,
        (set, piece): (u32, &Piece),
        now: &mut Cycle,
        counters: &mut L1Counters,
    ) -> Result<(), Stopped> {
        self.outbox.find_credit(program).then_some(()).ok_or(Stopped)?;
        let (mut sent, whole) = (*piece, piece.sectors & !piece.partial);
        if keep == Keep::Never {
            self.remove(program, set, piece.line, now, counters);
        } else if let Some(slot) =
            self.place(program, self.tags.find(set, piece.line), (set, piece.line, keep), now, counters)
        {
            let state = &mut self.tags.entry(slot).state;
            state.valid |= whole;
            // Without byte masks, L1 can only hold back sectors that it has whole.
            let held = piece.sectors & state.valid;
            if program.gpu.l1.write == L1Write::Back && held != 0 {
                counters.merged_write_sectors += u64::from(count(held & state.dirty));
                state.dirty |= held;
                self.tags.set_marks(slot, DIRTY);
                (sent.sectors, sent.partial) = (piece.sectors & !held, piece.partial & !held);
            }
        }
        if sent.sectors != 0 {
            self.send_write(program, &sent, now, counters);
        }
        Ok(())
    }

    /// Tells the replacement policy of a use, and allocates the line if it is to be kept.
    #[inline(always)]
    fn place(
        &mut self,
        program: &Program,
        found: Option<Slot>,
        (set, line, keep): (u32, Line, Keep),
        now: &mut Cycle,
        counters: &mut L1Counters,
    ) -> Option<Slot> {
        let slot = match found {
            Some(slot) => {
                self.tags.touch(slot);
                slot
            }
            None if matches!(keep, Keep::Never | Keep::IfPresent) => return None,
            None => {
                let (slot, evicted) = self.tags.insert(set, line);
                self.tags.entry(slot).state.latest_fetch = self.mshrs.fetches.expired();
                if let Some(dirty) = evicted {
                    self.write_back(program, dirty, now, counters);
                }
                slot
            }
        };
        if keep == Keep::Briefly {
            self.tags.demote(slot);
        }
        Some(slot)
    }

    fn remove(&mut self, program: &Program, set: u32, line: Line, now: &mut Cycle, counters: &mut L1Counters) {
        if let Some(slot) = self.tags.find(set, line) {
            let entry = *self.tags.entry(slot);
            self.tags.remove(slot);
            if entry.state.dirty != 0 {
                self.write_back(program, entry, now, counters);
            }
        }
    }

    #[cold]
    fn write_back(&mut self, program: &Program, entry: Entry<LineState>, now: &mut Cycle, counters: &mut L1Counters) {
        self.send_write(
            program,
            &Piece { line: entry.line, sectors: entry.state.dirty, ..Piece::default() },
            now,
            counters,
        );
    }

    /// Sends every dirty line to L2, as a kernel's end requires.
    pub(super) fn flush(&mut self, program: &Program, mut now: Cycle, counters: &mut L1Counters) {
        for slot in self.tags.marked() {
            let entry = *self.tags.entry(slot);
            self.write_back(program, entry, &mut now, counters);
        }
    }

    #[inline(always)]
    fn send_write(&mut self, program: &Program, piece: &Piece, now: &mut Cycle, counters: &mut L1Counters) {
        let write =
            Request { kind: Kind::Write, parts: piece.parts, partial: piece.partial, ..request_for(piece, *now) };
        let saved = self.outbox.combine_write(program, &write);
        counters.merged_write_sectors += u64::from(saved.unwrap_or(0));
        counters.write_sectors += u64::from(count(piece.sectors) - saved.unwrap_or(0));
        if saved.is_none() {
            self.send(program, write, now, counters);
        }
    }

    #[inline(always)]
    fn send(&mut self, program: &Program, request: Request, now: &mut Cycle, counters: &mut L1Counters) {
        let room = self.outbox.push(program, Request { time: *now, ..request });
        let stalls = &mut counters.stall_cycles;
        let cause = if self.outbox.short_of_credit(room) { &mut stalls.write_credits } else { &mut stalls.send_queue };
        *cause += room - std::mem::replace(now, room);
    }

    #[cold]
    fn stall(&mut self, now: &mut Cycle, until: Cycle, cycles: &mut u64) -> Result<(), Stopped> {
        if until == NEVER {
            return Err(Stopped);
        }
        *cycles += until.saturating_sub(*now);
        *now = until.max(*now);
        self.mshrs.retire(*now);
        Ok(())
    }
}

#[inline]
fn request_for(piece: &Piece, time: Cycle) -> Request {
    Request { time, line: piece.line, sectors: piece.sectors, ..Request::default() }
}
