//! A block's numbered barriers, and those that live in its shared memory.

use super::{
    Machine,
    paths::{Wait, Warp},
    regions::Reach,
    tracer::Outcome,
};
use crate::{
    Error, Result,
    bits::{mix, ones},
    source::ptx::{
        code::{Action, Signal},
        memory,
        rows::{Row, truths},
    },
    trace::{LANES, Operand, Operation, Space},
};

const BARRIERS: usize = 16;

#[derive(Clone, Copy, Default)]
struct Barrier {
    /// `None` is every warp that has not ended.
    needed: Option<u32>,
    arrived: u32,
    /// Bit `n` is warp `n`.
    waiting: u64,
    /// Threads whose predicate held.
    votes: u32,
}

#[derive(Default)]
pub(super) struct Barriers {
    all: [Barrier; BARRIERS],
    /// The barriers that some warp has reached.
    open: u16,
    live: u64,
    waiting: u64,
}

impl Barriers {
    pub(super) fn reset(&mut self, warps: usize) {
        *self = Self { live: u64::MAX >> (64 - warps), ..Self::default() };
    }

    pub(super) fn any_live(&self) -> bool {
        self.live != 0
    }

    pub(super) fn may_run(&self, warp: usize) -> bool {
        (self.live & !self.waiting) >> warp & 1 == 1
    }

    pub(super) fn leave(&mut self, warp: usize) {
        self.live &= !(1 << warp);
    }
}

/// An `mbarrier`, as its 64 bits hold it.
struct Phase {
    parity: u64,
    expected: u64,
    pending: u64,
    /// Bytes that copies have yet to bring. They may come before they are announced.
    bytes: i64,
}

impl Phase {
    const COUNT: u64 = (1 << 20) - 1;

    fn unpack(bits: u64) -> Self {
        Self {
            parity: bits & 1,
            expected: bits >> 1 & Self::COUNT,
            pending: bits >> 21 & Self::COUNT,
            bytes: bits as i64 >> 41,
        }
    }

    fn pack(&self) -> u64 {
        self.parity
            | (self.expected & Self::COUNT) << 1
            | (self.pending & Self::COUNT) << 21
            | (self.bytes as u64) << 41
    }

    /// Returns the instruction's result.
    fn apply(&mut self, signal: Signal, count: u64, bytes: i32) -> u64 {
        let before = self.parity;
        match signal {
            Signal::Test => return (before ^ count) & 1,
            Signal::Initialise => *self = Self { parity: 0, expected: count, pending: count, bytes: 0 },
            Signal::Arrive { drops } => {
                self.expected = self.expected.saturating_sub(if drops { count } else { 0 });
                (self.pending, self.bytes) = (self.pending.saturating_sub(count), self.bytes + i64::from(bytes));
                if self.pending == 0 && self.bytes == 0 {
                    (self.parity, self.pending) = (before ^ 1, self.expected);
                }
            }
        }
        before
    }
}

impl Machine<'_, '_> {
    /// Every path of the warp is at a barrier instruction. It arrives as one.
    pub(super) fn arrive(&mut self, warp: &mut Warp) -> Result<()> {
        let (ops, at, first) = (&self.program.ops, warp.paths[0].next, warp.paths[0].mask.trailing_zeros() as usize);
        let (op, mask) = (&ops[at as usize], warp.paths.iter().fold(0, |all, path| all | path.mask));
        let (id, threads) = (warp.row(op.reads[0])[first] as u32, warp.row(op.reads[1])[first] as u32);
        if id as usize >= BARRIERS {
            return Err(self.stopped(op, warp, mask, &format!("uses barrier {id}, and a block has only 0 to 15")));
        }
        let (waits, threads) = (matches!(op.action, Action::Barrier { waits: true }), Some(threads).filter(|&n| n > 0));
        self.tracer.resume(warp.number, at);
        self.tracer.record(
            at,
            Outcome::Control(Operation::Barrier { id: Some(id as u8), threads, waits }),
            mask,
            &Operand::None,
        )?;
        let (barrier, own) = (&mut self.barriers.all[id as usize], u64::from(waits) << warp.number);
        for path in warp.paths.iter().filter(|path| !ops[path.next as usize].writes.is_empty()) {
            barrier.votes += (truths(warp.row(ops[path.next as usize].reads[2])) & path.mask).count_ones();
        }
        barrier.needed = threads.map(|threads| threads.div_ceil(LANES as u32));
        (barrier.arrived, barrier.waiting) = (barrier.arrived + 1, barrier.waiting | own);
        (self.barriers.open, self.barriers.waiting) = (self.barriers.open | 1 << id, self.barriers.waiting | own);
        if !waits {
            self.pass_barrier(warp, 0);
        }
        Ok(())
    }

    fn pass_barrier(&self, warp: &mut Warp, votes: u32) {
        for path in &mut warp.paths {
            for &slot in &self.program.ops[path.next as usize].writes {
                warp.registers[slot as usize].assign(path.mask, &Row::splat(votes.into()));
            }
            (path.next, path.wait) = (path.next + 1, Wait::Nothing);
        }
    }

    pub(super) fn release_barriers(&mut self, warps: &mut [Warp]) {
        for id in ones(self.barriers.open) {
            let Barrier { needed, arrived, waiting, votes } = self.barriers.all[id];
            if arrived >= needed.unwrap_or(self.barriers.live.count_ones()) {
                ones(waiting).for_each(|number| self.pass_barrier(&mut warps[number], votes));
                self.barriers.all[id] = Barrier::default();
                (self.barriers.open, self.barriers.waiting) =
                    (self.barriers.open & !(1 << id), self.barriers.waiting & !waiting);
            }
        }
    }

    #[cold]
    pub(super) fn deadlock(&self, warps: &[Warp]) -> Error {
        let warp = &warps[self.barriers.waiting.trailing_zeros() as usize];
        let message = "waits at a barrier that too few warps can reach; check the barriers' numbers and thread counts against --block";
        self.stopped(&self.program.ops[warp.paths[0].next as usize], warp, warp.paths[0].mask, message)
    }

    pub(super) fn signal(&mut self, warp: &mut Warp, at: u32, signal: Signal, mask: u32) -> Result<()> {
        let (op, mut results) = (&self.program.ops[at as usize], Row::default());
        let addresses = Row::from_fn(|lane| u64::from(warp.row(op.reads[0])[lane] as u32));
        let reach = &Reach {
            at,
            warp: warp.number,
            space: Space::Shared,
            width: 8,
            what: "mbarrier",
            variable: None,
            loads: false,
            outline: None,
        };
        self.visit(reach, mask, &addresses, |bytes, offsets, lanes| {
            for lane in ones(lanes) {
                let word = &mut bytes[offsets[lane] as usize..][..8];
                let mut phase = Phase::unpack(memory::read(word));
                results[lane] = phase.apply(
                    signal,
                    u64::from(warp.row(op.reads[1])[lane] as u32),
                    warp.row(op.reads[2])[lane] as i32,
                );
                memory::write(word, phase.pack());
            }
        });
        op.writes.iter().for_each(|&slot| warp.registers[slot as usize].assign(mask, &results));
        if signal != Signal::Test {
            return Ok(());
        }
        warp.polled = mix(warp.polled ^ u64::from(truths(&results)) ^ addresses[0] << LANES) | 1;
        if truths(&results) != 0 {
            self.tracer.record(at, Outcome::Control(Operation::AsyncCommit), mask, &Operand::None)?;
            self.tracer.record(at, Outcome::Control(Operation::AsyncWait { pending: 0 }), mask, &Operand::None)?;
        }
        Ok(())
    }
}
