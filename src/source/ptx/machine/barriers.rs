//! A block's numbered barriers.

use super::{
    Machine,
    paths::{Wait, Warp},
    tracer::Outcome,
};
use crate::{
    Error, Result,
    base::bits::ones,
    source::ptx::{
        code::Action,
        rows::{Row, truths},
    },
    trace::{LANES, Operand, Operation},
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
    /// That of the warp which was furthest ahead.
    time: u64,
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

impl Machine<'_, '_, '_> {
    /// Every path of the warp is at a barrier instruction. It arrives as one.
    pub(super) fn arrive(&mut self, warp: &mut Warp) -> Result<()> {
        let ops = &self.program.ops;
        let at = warp.paths[0].next;
        let first = warp.paths[0].mask.trailing_zeros() as usize;
        let op = &ops[at as usize];
        let mask = warp.paths.iter().fold(0, |all, path| all | path.mask);
        if let Action::ClusterBarrier { waits } = op.action {
            return self.meet_cluster(warp, at, mask, waits);
        }
        let id = warp.row(op.reads[0])[first] as u32;
        let threads = warp.row(op.reads[1])[first] as u32;
        if id as usize >= BARRIERS {
            return Err(self.stopped(op, warp, mask, &format!("uses barrier {id}, and a block has only 0 to 15")));
        }
        let waits = matches!(op.action, Action::Barrier { waits: true });
        let threads = Some(threads).filter(|&n| n > 0);
        self.tracer.resume(warp.number, at);
        self.tracer.record(
            at,
            Outcome::Control(Operation::Barrier { id: Some(id as u8), threads, waits }),
            mask,
            &Operand::None,
        )?;
        self.block.ordering.arrive(warp.number, Some(id as usize));
        let barrier = &mut self.block.barriers.all[id as usize];
        let own = u64::from(waits) << warp.number;
        for path in warp.paths.iter().filter(|path| !ops[path.next as usize].writes.is_empty()) {
            barrier.votes += (truths(warp.row(ops[path.next as usize].reads[2])) & path.mask).count_ones();
        }
        barrier.time = barrier.time.max(warp.time);
        barrier.needed = threads.map(|threads| threads.div_ceil(LANES as u32));
        (barrier.arrived, barrier.waiting) = (barrier.arrived + 1, barrier.waiting | own);
        (self.block.barriers.open, self.block.barriers.waiting) =
            (self.block.barriers.open | 1 << id, self.block.barriers.waiting | own);
        if !waits {
            self.pass_barrier(warp, 0);
        }
        Ok(())
    }

    pub(super) fn pass_barrier(&self, warp: &mut Warp, votes: u32) {
        for path in &mut warp.paths {
            for &slot in &self.program.ops[path.next as usize].writes {
                warp.registers[slot as usize].assign(path.mask, &Row::splat(votes.into()));
            }
            (path.next, path.wait) = (path.next + 1, Wait::Nothing);
        }
    }

    pub(super) fn release_barriers(&mut self, warps: &mut [Warp]) {
        for id in ones(self.block.barriers.open) {
            let Barrier { needed, arrived, waiting, votes, time } = self.block.barriers.all[id];
            if arrived >= needed.unwrap_or(self.block.barriers.live.count_ones()) {
                for number in ones(waiting) {
                    self.pass_barrier(&mut warps[number], votes);
                    self.block.ordering.pass(number, Some(id));
                    warps[number].time = time;
                }
                if waiting == self.block.barriers.live {
                    self.block.checks.pass_barrier();
                }
                self.block.barriers.all[id] = Barrier::default();
                (self.block.barriers.open, self.block.barriers.waiting) =
                    (self.block.barriers.open & !(1 << id), self.block.barriers.waiting & !waiting);
            }
        }
    }

    #[cold]
    pub(super) fn deadlock(&self, warps: &[Warp]) -> Error {
        let warp = &warps[self.block.barriers.waiting.trailing_zeros() as usize];
        let message = "waits at a barrier that too few warps can reach; check the barriers' numbers and thread counts against --block";
        self.stopped(&self.program.ops[warp.paths[0].next as usize], warp, warp.paths[0].mask, message)
    }
}
