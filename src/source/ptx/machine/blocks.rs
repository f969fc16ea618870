//! Decides which block and warp run next.
//!
//! A block runs to its end unless it depends on what others do meanwhile. Then the next ones start, as many as the GPU
//! holds, and the one that is furthest behind runs. Time is a rough count of instructions, so every run has one order.

use std::collections::BTreeMap;

use super::{
    Machine,
    barriers::Barriers,
    coordinates,
    order::Order,
    paths::{Pause, Plain, Warp},
    slopes::Slopes,
    steering::Steering,
};
use crate::{
    Error, Result,
    base::text::count,
    record::extension::Plan,
    source::ptx::{code::special, memory, rows::Row},
    trace::LANES,
};

/// A block that has looked this often for what other SMs wrote lets them catch up.
const MOST_GLANCES: u32 = 256;
/// Blocks that run together may take this many times one block's instructions before any of them ends.
const JOINT_FACTOR: u64 = 10;
/// Trying an operation for another block takes about as long as running this many.
const TRIAL_INSTRUCTIONS: u64 = 4;

/// What a block's warps share.
#[derive(Default)]
pub(super) struct Block {
    pub number: u64,
    /// Its position among the blocks that run at once.
    pub seat: usize,
    pub barriers: Barriers,
    pub shared: Vec<u8>,
    /// Every thread's stack, one after another.
    pub local: Vec<u8>,
    instructions: u64,
}

/// What has happened since a block last ended.
#[derive(Default)]
pub(super) struct Stall {
    instructions: u64,
    pub vain_polls: u64,
}

impl Machine<'_, '_> {
    pub(super) fn run_grid(&mut self) -> Result<()> {
        let blocks = self.run.launch.blocks();
        let mut started = 0;
        let mut ended = 0;
        let mut now = 0;
        let mut waiting = BTreeMap::new();
        let mut vacant = Vec::new();
        let mut order = Order::default();
        let most = self.run.resident_blocks;
        let has_room = move |started: u64, running: usize| started < blocks && running < most;
        while ended < blocks {
            let (mut block, mut warps) = if has_room(started, waiting.len()) {
                let (mut block, mut warps) = vacant.pop().map_or_else(|| self.new_seat(waiting.len()), Ok)?;
                self.start(started, &mut block, &mut warps, now);
                order.start(&mut self.tracer.writer, started)?;
                started += 1;
                (block, warps)
            } else {
                let Some(((time, _), resident)) = waiting.pop_first() else { break };
                now = time;
                resident
            };
            let next = waiting.first_key_value().map_or((u64::MAX, 0), |(&next, _)| next);
            let number = block.number;
            let until = if has_room(started, waiting.len() + 1) { (0, 0) } else { next };
            std::mem::swap(&mut self.block, &mut block);
            order.switch(&mut self.tracer.writer, number);
            let resumes = self.take_turn(&mut warps, until, ended)?;
            order.switch(&mut self.tracer.writer, number);
            if resumes.is_some() {
                self.check_stall(&warps, waiting.len() + 1, started < blocks)?;
            }
            std::mem::swap(&mut self.block, &mut block);
            match resumes {
                Some(time) => _ = waiting.insert((time, number), (block, warps)),
                None => {
                    order.end(&mut self.tracer.writer, number)?;
                    vacant.push((block, warps));
                    (ended, self.stall) = (ended + 1, Stall::default());
                }
            }
        }
        Ok(())
    }

    /// Runs only one block of each region that does the same. No block waits for another, since no data steers.
    pub(super) fn run_regions(&mut self, steering: &Steering) -> Result<Plan> {
        let mut plan = Plan::new(self.run.launch, true);
        let (mut block, mut warps) = self.new_seat(0)?;
        while let Some(region) = plan.next_region() {
            let (executed, lane_loads) = (self.tracer.executed, self.run.memory.lane_loads());
            self.start(region.first_block, &mut block, &mut warps, 0);
            self.tracer.writer.begin_block(region.first_block)?;
            let mut alone = Some(region);
            let region = alone.take_if(|region| region.blocks() > 1);
            self.follow(region.map(|region| Slopes::new(region, self.program, steering, warps.len())), steering);
            std::mem::swap(&mut self.block, &mut block);
            self.take_turn(&mut warps, (u64::MAX, u64::MAX), plan.blocks_covered)?;
            std::mem::swap(&mut self.block, &mut block);
            let region = alone.as_ref().or(self.slopes.as_ref().map(|slopes| &slopes.region)).expect("it is in one");
            self.tracer.extend_block(region);
            self.run.memory.repeat_loads_since(&lane_loads, region.blocks() - 1);
            plan.cover(region, (self.tracer.executed - executed).div_ceil(TRIAL_INSTRUCTIONS));
        }
        Ok(plan)
    }

    /// Keeps the running block from standing for any other.
    pub(super) fn stand_alone(&mut self) {
        self.slopes.iter_mut().for_each(|slopes| slopes.region.collapse());
    }

    /// Operations whose slopes are followed cannot take the short way through `run_path`.
    fn follow(&mut self, slopes: Option<Slopes>, steering: &Steering) {
        if slopes.is_some() != self.slopes.is_some() {
            let plain = |(at, op)| Plain::of(op).filter(|_| slopes.is_none() || !steering.needs_result_of(at));
            self.plain = self.program.ops.iter().enumerate().map(plain).collect();
        }
        self.slopes = slopes.map(Box::new);
    }

    fn new_seat(&self, seat: usize) -> Result<(Block, Vec<Warp>)> {
        let (launch, program) = (self.run.launch, self.program);
        let shared = memory::zeros(self.run.shared_end.next_multiple_of(16))?;
        let local = memory::zeros(program.stack_bytes * (launch.warps() * LANES) as u64)?;
        let warps = (0..launch.warps()).map(|number| Warp::new(number, program, launch)).collect::<Result<_>>()?;
        Ok((Block { seat, shared, local, ..Block::default() }, warps))
    }

    fn start(&self, number: u64, block: &mut Block, warps: &mut [Warp], now: u64) {
        (block.number, block.instructions) = (number, 0);
        block.shared[..self.shared_reached as usize].fill(0);
        block.barriers.reset(warps.len());
        for warp in warps {
            warp.restart(self.run.launch, now);
            for (slot, index) in special::BLOCK.into_iter().zip(coordinates(number, self.run.launch.grid)) {
                warp.registers[slot as usize] = Row::splat(index);
            }
        }
    }

    /// Runs the block until it ends, or lets the block go first whose time and number are `until`. Then returns its own time.
    fn take_turn(&mut self, warps: &mut [Warp], until: (u64, u64), ended: u64) -> Result<Option<u64>> {
        let first = self.tracer.executed;
        self.deadline = first.saturating_add(self.run.max_instructions.saturating_sub(self.block.instructions));
        (self.glances, self.tracer.first_warp) = (0, self.block.seat * warps.len());
        while self.block.barriers.any_live() {
            if !(self.run.progress)(ended, self.run.launch.blocks()) {
                return Err(Error::interrupted());
            }
            let ready = || warps.iter().filter(|warp| self.block.barriers.may_run(warp.number));
            let now = ready().map(|warp| warp.time).min().ok_or_else(|| self.deadlock(warps))?;
            if (now, self.block.number) > until
                && (self.glances >= MOST_GLANCES || ready().any(|warp| warp.awaits_blocks))
            {
                self.block.instructions += self.tracer.executed - first;
                self.stall.instructions += self.tracer.executed - first;
                return Ok(Some(now));
            }
            for number in 0..warps.len() {
                let (warp, before) = (&mut warps[number], self.tracer.executed);
                if !self.block.barriers.may_run(number) || warp.is_away && warp.time > now {
                    continue;
                }
                let pause = self.run_warp(warp)?;
                warp.time += self.tracer.executed - before;
                self.latest = self.latest.max(warp.time);
                match pause {
                    Pause::Yielded => {}
                    Pause::AtBarrier => self.arrive(warp)?,
                    Pause::Ended => self.block.barriers.leave(number),
                }
                self.release_barriers(warps);
            }
        }
        Ok(None)
    }

    /// Each block has a limit of its own, but a thousand that loop together would take hours to reach theirs.
    fn check_stall(&self, warps: &[Warp], running: usize, has_more: bool) -> Result<()> {
        let Stall { instructions, vain_polls } = &self.stall;
        let most = self.run.max_instructions;
        let polls = *vain_polls > most / JOINT_FACTOR;
        let warp = warps.iter().find(|warp| self.block.barriers.may_run(warp.number));
        let Some(warp) = warp.filter(|_| polls || *instructions > most.saturating_mul(JOINT_FACTOR)) else {
            return Ok(());
        };
        let cure = match (polls, has_more) {
            (true, true) => {
                "It waits for another thread. If that is in a block that has not started, give a smaller --grid"
            }
            (true, false) => super::WAITS_IN_VAIN,
            (false, _) => super::MAY_END,
        };
        let path = &warp.paths[0];
        let total = count(*instructions);
        let running = count(running as u64);
        let message = format!(
            "is still looping, and none of the {running} blocks that run at once has ended in {total} warp instructions. {cure}"
        );
        Err(self.stopped(&self.program.ops[path.next as usize], warp, path.mask, &message))
    }
}
