//! One warp: its lanes split into paths at branches, and the hindmost path runs until it meets another.

use super::{Machine, coordinates, tracer::Outcome};
use crate::{
    Result,
    bits::ones,
    source::ptx::{
        code::{Action, Op, Program, special},
        rows::{Lanewise, Row, Slot, truths},
    },
    trace::{LANES, Launch, Operand},
};

/// Rounds of loops after which a warp lets the others have a turn.
const TURN_ROUNDS: u32 = 1 << 12;

/// What a path waits for. Paths that meet wait for the lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Wait {
    Nothing,
    /// The other lanes of a shuffle or vote.
    Lanes,
    /// Another thread, to change what it polls.
    Writer,
    Barrier,
}

/// Lanes that are at the same place.
#[derive(Clone)]
pub(super) struct Path {
    /// The calls that they are inside, outermost first.
    pub calls: Vec<u32>,
    pub next: u32,
    pub mask: u32,
    pub wait: Wait,
    /// A digest of what the last round of a loop polled.
    polled: u64,
}

pub(super) struct Warp {
    pub number: usize,
    pub registers: Vec<Row>,
    /// All but the running one.
    pub paths: Vec<Path>,
    /// Callers' registers, for each depth of calls.
    pub saved: Vec<Vec<Row>>,
    /// A digest of what this round of a loop has polled.
    pub polled: u64,
    rounds: u32,
}

pub(super) enum Pause {
    Yielded,
    AtBarrier,
    Ended,
}

/// A computation without a guard, which most operations are, with all that it needs in one place.
#[derive(Clone, Copy)]
pub(super) struct Plain<'a> {
    function: &'a dyn Lanewise,
    target: Slot,
    sources: [Slot; 3],
}

#[inline]
fn sources(op: &Op) -> [Slot; 3] {
    [0, 1, 2].map(|position| op.reads.get(position).copied().unwrap_or(special::ZERO))
}

impl<'a> Plain<'a> {
    pub(super) fn of(op: &'a Op) -> Option<Self> {
        let (Action::Compute(function, _), None) = (&op.action, op.guard) else { return None };
        Some(Self { function: &**function, target: op.writes[0], sources: sources(op) })
    }
}

impl Path {
    fn place(&self) -> impl Iterator<Item = &u32> {
        self.calls.iter().chain([&self.next])
    }
}

impl Warp {
    pub(super) fn new(number: usize, program: &Program, launch: &Launch) -> Self {
        let mut registers = vec![Row::default(); program.slots];
        program.constants.iter().for_each(|&(slot, row)| registers[slot as usize] = row);
        for (axis, slot) in special::THREAD.into_iter().enumerate() {
            registers[slot as usize] =
                Row::from_fn(|lane| coordinates((number * LANES + lane) as u64, launch.block)[axis]);
        }
        registers[special::WARP as usize] = Row::splat(number as u64);
        Self { number, registers, paths: Vec::new(), saved: Vec::new(), polled: 0, rounds: 0 }
    }

    pub(super) fn restart(&mut self, launch: &Launch) {
        let missing = ((self.number + 1) * LANES).saturating_sub(launch.threads() as usize);
        self.registers[special::FRAME as usize] = Row::default();
        self.paths.push(Path { calls: Vec::new(), next: 0, mask: u32::MAX >> missing, wait: Wait::Nothing, polled: 0 });
    }

    #[inline(always)]
    pub(super) fn row(&self, slot: Slot) -> &Row {
        &self.registers[slot as usize]
    }

    /// The lanes of `mask` for which the operation's guard holds.
    #[inline(always)]
    pub(super) fn active(&self, op: &Op, mask: u32) -> u32 {
        op.guard
            .map_or(mask, |guard| mask & (truths(self.row(guard.predicate)) ^ u32::from(guard.negated).wrapping_neg()))
    }

    /// Sends some of a path's lanes elsewhere.
    #[inline(always)]
    fn divert(&mut self, path: &mut Path, mask: u32, next: u32) {
        if mask != 0 {
            self.paths.push(Path { next, mask, ..path.clone() });
            path.mask &= !mask;
        }
    }

    fn join_paths(&mut self) {
        self.paths.sort_by(|a, b| a.place().cmp(b.place()));
        self.paths.dedup_by(|other, kept| {
            let meet = other.next == kept.next && other.calls == kept.calls;
            if meet {
                (kept.mask, kept.wait) = (kept.mask | other.mask, kept.wait.min(other.wait));
            }
            meet
        });
    }
}

impl Machine<'_, '_> {
    pub(super) fn run_warp(&mut self, warp: &mut Warp) -> Result<Pause> {
        warp.rounds = 0;
        warp.paths.iter_mut().filter(|path| path.wait == Wait::Writer).for_each(|path| path.wait = Wait::Nothing);
        while warp.rounds < TURN_ROUNDS {
            if warp.paths.len() > 1 {
                warp.join_paths();
            }
            if let Some(position) = warp.paths.iter().position(|path| path.wait == Wait::Nothing) {
                let path = warp.paths.remove(position);
                let stop = warp
                    .paths
                    .get(position)
                    .filter(|ahead| ahead.calls == path.calls)
                    .map_or(u32::MAX, |ahead| ahead.next);
                self.run_path(warp, path, stop)?;
                continue;
            }
            let any_waits_for = |wait| warp.paths.iter().any(|path| path.wait == wait);
            match (any_waits_for(Wait::Lanes), any_waits_for(Wait::Writer)) {
                (true, others_may_come) if self.exchange_between_paths(warp, others_may_come)? => {}
                (_, true) => break,
                _ => return Ok(if warp.paths.is_empty() { Pause::Ended } else { Pause::AtBarrier }),
            }
        }
        Ok(Pause::Yielded)
    }

    /// Runs a path until it reaches `stop`, has to wait, or may no longer be the hindmost.
    fn run_path(&mut self, warp: &mut Warp, mut path: Path, stop: u32) -> Result<()> {
        let ops = &self.program.ops[..];
        self.tracer.resume(warp.number, path.next);
        while path.next != stop && path.wait == Wait::Nothing {
            if let Some(Plain { function, target, sources }) = self.plain[path.next as usize] {
                function.apply(&mut warp.registers, target, sources, path.mask);
                path.next += 1;
                continue;
            }
            let (at, op) = (path.next, &ops[path.next as usize]);
            let mask = warp.active(op, path.mask);
            path.next += 1;
            match &op.action {
                Action::Predicated => self.branch(at, path.mask, mask != 0 && mask != path.mask)?,
                Action::Branch { .. } if mask == 0 => self.branch(at, path.mask, false)?,
                _ if mask == 0 => {}
                Action::Compute(function, _) => function.apply(&mut warp.registers, op.writes[0], sources(op), mask),
                Action::Access(access) => self.access(warp, at, access, mask)?,
                Action::Exchange(_) if warp.awaits_lanes(op, mask) => (path.next, path.wait) = (at, Wait::Lanes),
                Action::Exchange(_) => warp.exchange(&[(op, mask)]),
                Action::Multiply(product) => self.multiply(warp, op, product)?,
                Action::Signal(signal) => self.signal(warp, at, *signal, mask)?,
                Action::BulkCopy { to_shared } => self.bulk_copy(warp, at, *to_shared, mask)?,
                Action::Mark(operation) => {
                    self.tracer.record(at, Outcome::Control(*operation), mask, &Operand::None)?
                }
                Action::Clock => warp.registers[op.writes[0] as usize].assign(mask, &Row::splat(self.tracer.executed)),
                Action::Order | Action::Label(_) => {}
                Action::Trap => return Err(self.trapped(warp, op, mask)),
                _ => {
                    self.transfer(warp, &mut path, at, mask)?;
                    if path.mask == 0 {
                        return Ok(());
                    }
                    self.tracer.resume(warp.number, path.next);
                    if !warp.paths.is_empty() || warp.rounds >= TURN_ROUNDS {
                        break;
                    }
                }
            }
        }
        self.tracer.pass(path.next)?;
        warp.paths.push(path);
        Ok(())
    }

    #[inline]
    fn branch(&mut self, at: u32, mask: u32, diverged: bool) -> Result<()> {
        let operation = crate::trace::Operation::Branch { diverged: Some(diverged) };
        self.tracer.record(at, Outcome::Control(operation), mask, &Operand::None)
    }

    /// Executes an operation that takes the lanes of `mask` elsewhere. The path's others go on behind it.
    #[inline]
    fn transfer(&mut self, warp: &mut Warp, path: &mut Path, at: u32, mask: u32) -> Result<()> {
        let (op, present) = (&self.program.ops[at as usize], path.mask);
        warp.divert(path, present & !mask, at + 1);
        match &op.action {
            Action::Branch { target, .. } => {
                path.next = *target;
                return self.branch(at, present, mask != present);
            }
            Action::Switch(targets) => {
                let target_of =
                    |warp: &Warp, lane: usize| targets.get(warp.row(op.reads[0])[lane] as u32 as usize).copied();
                let mut ways = 0;
                while let Some(first) = ones(path.mask).next() {
                    let target = target_of(warp, first)
                        .ok_or_else(|| self.stopped(op, warp, path.mask, "jumps outside its table"))?;
                    let lanes = ones(path.mask)
                        .filter(|&lane| target_of(warp, lane) == Some(target))
                        .map(|lane| 1 << lane)
                        .sum();
                    warp.divert(path, lanes, target);
                    ways += 1;
                }
                return self.branch(at, present, ways > 1 || mask != present);
            }
            Action::Exit => {
                path.mask = 0;
                return self.tracer.exit(at, mask, warp.paths.is_empty());
            }
            Action::Barrier { .. } => {
                (path.next, path.wait) = (at, Wait::Barrier);
                return self.tracer.pass(at);
            }
            Action::Jump(target) => path.next = *target,
            Action::Repeat { target, polls } => {
                let polled = if *polls { std::mem::take(&mut warp.polled) } else { 0 };
                if polled != 0 && std::mem::replace(&mut path.polled, polled) == polled {
                    path.wait = Wait::Writer;
                }
                (path.next, warp.rounds) = (*target, warp.rounds + 1);
                self.check_deadline(op, warp, mask, polled != 0)?;
            }
            Action::Call(call) => {
                // Lanes that call another function come back to this call later.
                let others = mask
                    & !warp
                        .row(op.reads[0])
                        .lanes_where(|address| address == warp.row(op.reads[0])[mask.trailing_zeros() as usize]);
                warp.divert(path, others, at);
                self.call(warp, path, at, call)?;
                warp.rounds += 1;
                self.check_deadline(op, warp, mask, false)?;
            }
            _ => self.return_to_caller(warp, path, at),
        }
        self.tracer.pass(at + 1)
    }
}
