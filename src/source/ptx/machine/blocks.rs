//! Decides which block and warp run next.
//!
//! A block runs to its end unless it depends on what others do meanwhile. Then the next ones start, as many as the GPU
//! holds, and the one that is furthest behind runs. Time is a rough count of instructions, so every run has one order.
//! Blocks that use their cluster start together, and take turns whenever one waits for another.

use std::collections::BTreeMap;

use super::{
    Machine, Run,
    barriers::Barriers,
    coordinates,
    order::Order,
    paths::{Pause, Plain, Warp},
    races::{BlockOrdering, SharedChecks, WarpOrdering},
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
    /// Its position in its cluster.
    pub rank: u32,
    pub barriers: Barriers,
    /// How often each warp has arrived at the cluster's barrier. One that has ended is always there.
    pub cluster_arrivals: Vec<u32>,
    pub ordering: BlockOrdering,
    pub checks: SharedChecks,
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

/// Why a block has stopped running.
#[derive(Clone, Copy, PartialEq)]
enum Turn {
    Ended,
    /// With the block's time.
    AwaitsCluster(u64),
    AwaitsBlocks(u64),
}

/// A block's time and number, by which blocks take their turns.
type Priority = (u64, u64);
const LAST: Priority = (u64::MAX, 0);

impl Run<'_> {
    /// How many blocks start together.
    pub(super) fn group(&self) -> usize {
        if self.program.uses_cluster { self.launch.cluster_blocks() as usize } else { 1 }
    }

    pub(super) fn seats(&self) -> usize {
        (self.resident_blocks / self.group()).max(1) * self.group()
    }

    /// The number of the block that starts after so many others.
    fn block_after(&self, started: u64) -> u64 {
        let (grid, cluster, group) = (self.launch.grid, self.launch.cluster, self.group() as u64);
        if group == 1 {
            return started;
        }
        let corner = coordinates(started / group, [0, 1, 2].map(|axis| grid[axis] / cluster[axis]));
        let within = coordinates(started % group, cluster);
        (0..3).rev().fold(0, |number, axis| {
            number * u64::from(grid[axis]) + corner[axis] * u64::from(cluster[axis]) + within[axis]
        })
    }
}

impl Machine<'_, '_, '_> {
    pub(super) fn run_grid(&mut self) -> Result<()> {
        let (blocks, group) = (self.run.launch.blocks(), self.run.group());
        let (mut started, mut ended, mut now) = (0, 0, 0);
        // The seats of the blocks that have not ended, and the first seats of the groups that have.
        let mut waiting = BTreeMap::<Priority, usize>::new();
        let mut vacant = Vec::new();
        let mut order = Order::default();
        let mut is_cluster_due = false;
        let most = self.run.seats();
        while ended < blocks {
            let has_room = |started, seats, vacant: &[usize]| started < blocks && (seats < most || !vacant.is_empty());
            let turn = if !is_cluster_due && has_room(started, self.seats.len(), &vacant) {
                if waiting.is_empty() {
                    (now, self.latest) = (0, 0);
                }
                let first = vacant.pop().unwrap_or(self.seats.len());
                for seat in first..first + group {
                    let number = self.run.block_after(started);
                    self.start(seat, number, now)?;
                    order.start(&mut self.tracer.recorder().writer, number)?;
                    waiting.insert((now, number), seat);
                    started += 1;
                }
                waiting.remove_entry(&(now, self.seats[first].0.number))
            } else {
                waiting.pop_first()
            };
            let Some(((time, number), seat)) = turn else { break };
            now = time;
            let next = waiting.first_key_value().map_or(LAST, |(&next, _)| next);
            let until = if has_room(started, self.seats.len(), &vacant) { (0, 0) } else { next };
            order.switch(&mut self.tracer.recorder().writer, number);
            let turn = self.in_seat(seat, |machine, warps| {
                let turn = machine.take_turn(warps, [next, until], ended)?;
                (turn != Turn::Ended)
                    .then(|| machine.check_stall(warps, waiting.len() + 1, started < blocks))
                    .transpose()?;
                Ok::<_, Error>(turn)
            })?;
            order.switch(&mut self.tracer.recorder().writer, number);
            is_cluster_due = matches!(turn, Turn::AwaitsCluster(_));
            if let Turn::AwaitsCluster(time) | Turn::AwaitsBlocks(time) = turn {
                waiting.insert((time, number), seat);
                continue;
            }
            order.end(&mut self.tracer.recorder().writer, number)?;
            let first = seat - seat % group;
            is_cluster_due = self.seats[first..][..group].iter().any(|(block, _)| block.barriers.any_live());
            vacant.extend((!is_cluster_due).then_some(first));
            (ended, self.stall) = (ended + 1, Stall::default());
        }
        Ok(())
    }

    /// Runs a block that waits for no other.
    pub(super) fn run_alone(&mut self, number: u64) -> Result<()> {
        self.latest = 0;
        self.start(0, number, 0)?;
        self.tracer.begin_block(number)?;
        self.in_seat(0, |machine, warps| machine.take_turn(warps, [LAST; 2], number)).map(drop)
    }

    /// Runs only one block of each region that does the same. No block waits for another, since no data steers.
    pub(super) fn run_regions(&mut self, steering: &Steering) -> Result<Plan> {
        let mut plan = Plan::new(self.run.launch, true);
        while let Some(region) = plan.next_region() {
            let (executed, lane_loads) = (self.tracer.executed, self.tracer.recorder().audit.lane_loads());
            let (first_block, mut alone) = (region.first_block, Some(region));
            let region = alone.take_if(|region| region.blocks() > 1);
            self.follow(
                region.map(|region| Slopes::new(region, self.program, steering, self.run.launch.warps())),
                steering,
            );
            self.run_alone(first_block)?;
            let region = alone.as_ref().or(self.slopes.as_ref().map(|slopes| &slopes.region)).expect("it is in one");
            self.tracer.recorder().extend_block(region);
            self.tracer.recorder().audit.repeat_loads_since(&lane_loads, region.blocks() - 1);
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

    fn new_seat(&self, seat: usize) -> Result<(Box<Block>, Vec<Warp>)> {
        let (launch, program) = (self.run.launch, self.program);
        let shared = memory::zeros(self.run.shared_end.next_multiple_of(16))?;
        let local = memory::zeros(program.stack_bytes * (launch.warps() * LANES) as u64)?;
        let warps = (0..launch.warps()).map(|number| Warp::new(number, program, launch)).collect::<Result<_>>()?;
        let mut block = Box::new(Block { seat, shared, local, ..Block::default() });
        block.ordering.warps.resize(launch.warps(), WarpOrdering::default());
        Ok((block, warps))
    }

    fn start(&mut self, seat: usize, number: u64, now: u64) -> Result<()> {
        if seat == self.seats.len() {
            self.seats.push(self.new_seat(seat)?);
        }
        let ((block, warps), launch) = (&mut self.seats[seat], self.run.launch);
        (block.number, block.instructions) = (number, 0);
        block.rank = if launch.cluster == [1; 3] { 0 } else { launch.cluster_and_rank(number).1 };
        block.shared[..self.shared_reached as usize].fill(0);
        block.checks.reset(self.run.shared_end.next_multiple_of(16), self.program.uses_cluster);
        block.barriers.reset(warps.len());
        block.cluster_arrivals.clear();
        block.cluster_arrivals.resize(warps.len(), 0);
        let place = coordinates(number, launch.grid);
        for warp in warps {
            warp.restart(launch, now);
            for (slot, index) in special::BLOCK.into_iter().zip(place) {
                warp.registers[slot as usize] = Row::splat(index);
            }
        }
        Ok(())
    }

    /// Makes the block in `seat` the running one for as long as `act` lasts.
    fn in_seat<T>(&mut self, seat: usize, act: impl FnOnce(&mut Self, &mut [Warp]) -> T) -> T {
        // All blocks share one clock for the order of their accesses. The empty block keeps it between turns.
        let exchange = |machine: &mut Self| {
            machine.seats[seat].0.ordering.now = machine.block.ordering.now;
            std::mem::swap(&mut machine.block, &mut machine.seats[seat].0);
        };
        let mut warps = std::mem::take(&mut self.seats[seat].1);
        exchange(self);
        let result = act(self, &mut warps);
        exchange(self);
        self.seats[seat].1 = warps;
        result
    }

    /// Runs the block until it ends or has to wait. It lets the `next` block go first for the sake of its cluster, and
    /// for the sake of other blocks the one at `until`.
    fn take_turn(&mut self, warps: &mut [Warp], [next, until]: [Priority; 2], ended: u64) -> Result<Turn> {
        let first = self.tracer.executed;
        self.deadline = first.saturating_add(self.run.max_instructions.saturating_sub(self.block.instructions));
        (self.glances, self.tracer.first_warp) = (0, self.block.seat * warps.len());
        while self.block.barriers.any_live() {
            if !(self.progress)(ended, self.run.launch.blocks()) || self.tracer.has_overflowed() {
                return Err(Error::interrupted());
            }
            let ready = || warps.iter().filter(|warp| self.block.barriers.may_run(warp.number));
            let now = ready().map(|warp| warp.time).min().ok_or_else(|| self.deadlock(warps))?;
            let own = (now, self.block.number);
            let awaits_blocks = own > until && (self.glances >= MOST_GLANCES || ready().any(|warp| warp.awaits_blocks));
            if awaits_blocks || own > next && ready().any(|warp| warp.awaits_cluster) {
                self.block.instructions += self.tracer.executed - first;
                self.stall.instructions += self.tracer.executed - first;
                return Ok(if awaits_blocks { Turn::AwaitsBlocks(now) } else { Turn::AwaitsCluster(now) });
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
                    Pause::Ended => {
                        self.block.barriers.leave(number);
                        self.block.ordering.end(number);
                        self.block.cluster_arrivals[number] = u32::MAX;
                    }
                }
                self.release_barriers(warps);
            }
        }
        Ok(Turn::Ended)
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
