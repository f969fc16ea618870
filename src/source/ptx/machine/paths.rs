//! One warp: its lanes split into paths at branches, and the hindmost path runs until it meets another.

use super::{MAY_END, Machine, WAITS_IN_VAIN, coordinates, tracer::Outcome};
use crate::{
    Result,
    base::bits::{is_prefix, ones},
    source::ptx::{
        code::{Action, Op, Program, special},
        memory, policy,
        rows::{Lanewise, Row, Slot, truths},
        services::Trap,
    },
    trace::{L2Policy, LANES, Launch, Operand, Operation},
};

/// Rounds of loops after which a warp lets the others have a turn.
const TURN_ROUNDS: u32 = 1 << 12;
/// The time that an atomic takes to get to L2 or back, and to shared memory, in instructions.
const TRIP_TO_L2: u64 = 128;
const TRIP_TO_SHARED: u64 = 8;
/// About what one round of a loop that waits for the clock takes on a GPU.
const CLOCK_READING_CYCLES: u64 = 32;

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

#[derive(Default)]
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
    /// Roughly when it runs next, in instructions.
    pub time: u64,
    /// It lets the warps go first whose time is earlier.
    pub is_away: bool,
    /// It lets other blocks go first.
    pub awaits_blocks: bool,
    /// It lets the other blocks of its cluster go first.
    pub awaits_cluster: bool,
    /// Whether this round of a loop has polled global memory.
    pub glanced: bool,
    /// How often it has found an mbarrier's phase unfinished.
    pub tries: u32,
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
pub(super) fn sources(op: &Op) -> [Slot; 3] {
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
    pub(super) fn new(number: usize, program: &Program, launch: &Launch) -> Result<Self> {
        let mut registers: Vec<Row> = memory::zeros(program.slots as u64)?;
        program.constants.iter().for_each(|&(slot, row)| registers[slot as usize] = row);
        for (axis, slot) in special::THREAD.into_iter().enumerate() {
            registers[slot as usize] =
                Row::from_fn(|lane| coordinates((number * LANES + lane) as u64, launch.block)[axis]);
        }
        registers[special::WARP as usize] = Row::splat(number as u64);
        Ok(Self { number, registers, ..Self::default() })
    }

    pub(super) fn restart(&mut self, launch: &Launch, time: u64) {
        self.time = time;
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

    /// The operation's L2 policy, for the first lane of `mask`, which is at `address`.
    #[inline(always)]
    pub(super) fn policy(&self, op: &Op, mask: u32, address: u64) -> Option<L2Policy> {
        policy::at(self.row(op.policy?)[mask.trailing_zeros() as usize % LANES], address)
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

impl Machine<'_, '_, '_> {
    pub(super) fn run_warp(&mut self, warp: &mut Warp) -> Result<Pause> {
        (warp.rounds, warp.is_away) = (0, false);
        (warp.awaits_blocks, warp.awaits_cluster) = (false, false);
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
            if let Some(slopes) = &mut self.slopes {
                slopes.follow(warp, (at as usize, op), [path.mask, mask], &self.memory);
            }
            path.next += 1;
            match &op.action {
                Action::Predicated => self.branch(at, path.mask, mask != 0 && mask != path.mask)?,
                Action::Branch { .. } if mask == 0 => self.branch(at, path.mask, false)?,
                _ if mask == 0 => {}
                Action::Compute(function, _) => function.apply(&mut warp.registers, op.writes[0], sources(op), mask),
                Action::Access(access) => self.access(warp, at, access, mask)?,
                Action::Exchange(_) if warp.awaits_lanes(op, mask) => (path.next, path.wait) = (at, Wait::Lanes),
                Action::Exchange(_) => {
                    warp.exchange(&[(op, mask)]);
                    warp.meet(op, mask, &mut self.block.ordering);
                }
                Action::Multiply(product) => self.multiply(warp, at, product, mask)?,
                Action::Signal(signal) => {
                    if !self.signal(warp, at, *signal, mask)? {
                        // The whole warp pauses, or its other paths would run past the place where they rejoin.
                        (path.next, warp.rounds) = (at, TURN_ROUNDS);
                        break;
                    }
                }
                &Action::Yield { to_blocks } => {
                    warp.time += if to_blocks { TRIP_TO_L2 } else { TRIP_TO_SHARED };
                    (warp.rounds, warp.is_away, warp.awaits_blocks) = (TURN_ROUNDS, true, to_blocks);
                    break;
                }
                Action::BulkCopy(operation, reduction) => {
                    self.bulk_copy(warp, at, *operation, reduction.as_ref(), mask)?
                }
                Action::TensorCopy(copy) => self.tensor_copy(warp, at, copy, mask)?,
                Action::EditMap(field) => self.edit_map(warp, at, *field, mask),
                Action::Service(service, call) => self.serve(warp, at, *service, call, mask)?,
                Action::BlockFence => self.block.ordering.fence(warp.number, false),
                Action::Mark(operation) => {
                    if *operation == Operation::Fence {
                        self.block.ordering.fence(warp.number, true);
                    }
                    // After an acquire, even a plain load sees what others wrote.
                    self.glances = self.glances.saturating_add((*operation == Operation::Invalidate).into());
                    self.tracer.record(at, Outcome::Control(*operation), mask, &Operand::None)?
                }
                Action::Clock => {
                    self.clock_readings += 1;
                    let cycles = self.tracer.executed + CLOCK_READING_CYCLES * self.clock_readings;
                    warp.registers[op.writes[0] as usize].assign(mask, &Row::splat(cycles));
                }
                Action::Order | Action::Label(_) => {}
                Action::Trap => return Err(self.trap(warp, op, mask, Trap::Plain, "traps")),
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
        self.tracer.pass(path.next, is_divergent(warp, path.mask))?;
        warp.paths.push(path);
        Ok(())
    }

    #[inline]
    fn branch(&mut self, at: u32, mask: u32, diverged: bool) -> Result<()> {
        let operation = Operation::Branch { diverged: Some(diverged) };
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
            Action::Barrier { .. } | Action::ClusterBarrier { .. } => {
                (path.next, path.wait) = (at, Wait::Barrier);
                return self.tracer.pass(at, false);
            }
            Action::Jump(target) => path.next = *target,
            Action::Repeat { target, polls } => {
                let polled = if *polls { std::mem::take(&mut warp.polled) } else { 0 };
                if polled != 0 && std::mem::replace(&mut path.polled, polled) == polled {
                    // Every other warp runs before it asks again, so few of its tries are in the trace.
                    (path.wait, warp.time) = (Wait::Writer, warp.time.max(self.latest));
                    (warp.awaits_blocks, warp.awaits_cluster) = (warp.glanced, self.program.uses_cluster);
                    self.has_waited |= warp.glanced;
                    self.stall.vain_polls += u64::from(warp.glanced);
                }
                warp.glanced &= !*polls;
                (path.next, warp.rounds) = (*target, warp.rounds + 1);
                self.check_deadline(op, warp, mask, if polled != 0 { WAITS_IN_VAIN } else { MAY_END })?;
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
                self.check_deadline(op, warp, mask, MAY_END)?;
            }
            _ => self.return_to_caller(warp, path, at),
        }
        self.tracer.pass(at + 1, is_divergent(warp, present))
    }
}

/// Whether other lanes wait for those of `mask`, which other warps' lanes could have filled up.
fn is_divergent(warp: &Warp, mask: u32) -> bool {
    !warp.paths.is_empty() && !is_prefix(mask)
}
