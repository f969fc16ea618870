//! Gives blocks to SMs.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::time::{Cycle, NEVER, Port, Span};
use crate::{
    config::Hardware,
    trace::{Block, Blocks, Damage, Kernel},
};

/// A place for a block on an SM, and a time at which it is free or filled.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub time: Cycle,
    pub sm: u16,
    pub slot: u16,
}

/// How many SMs each group has. SMs come in pairs, and are numbered group by group.
pub(crate) fn group_sizes(gpu: &Hardware) -> impl Iterator<Item = u32> {
    let (pairs, odd, groups) = (gpu.sm.count / 2, gpu.sm.count % 2, gpu.sm.groups);
    (0..groups).map(move |group| 2 * ((pairs + groups - 1 - group) / groups) + odd * u32::from(group == pairs % groups))
}

/// The SMs that take `blocks` more blocks of the first wave, one each: groups share them evenly,
/// and a group's are consecutive.
fn layer(gpu: &Hardware, blocks: u32) -> Vec<u16> {
    let mut seats = Vec::new();
    let mut first = 0;
    for size in group_sizes(gpu) {
        seats.extend((0..size).map(|rank| (rank, (first + rank) as u16)));
        first += size;
    }
    seats.sort_unstable();
    let mut sms: Vec<u16> = seats.iter().take(blocks as usize).map(|&(_, sm)| sm).collect();
    sms.sort_unstable();
    sms
}

pub(crate) struct Dispatcher<'a> {
    gpu: &'a Hardware,
    blocks: Blocks<'a>,
    free: BinaryHeap<Reverse<Place>>,
    port: Port,
    /// When each SM can take another block.
    sm_free: Vec<Cycle>,
    sm_interval: Cycle,
    dispatched: u64,
}

impl<'a> Dispatcher<'a> {
    pub(crate) fn new(gpu: &'a Hardware, kernel: &'a Kernel) -> Self {
        let sm_interval =
            gpu.dispatch.block_cycles.max(gpu.dispatch.warp_cycles * kernel.launch().warps() as u32).into();
        let (blocks, sm_free) = (kernel.blocks_from(0), vec![0; gpu.sm.count as usize]);
        Self { gpu, blocks, free: BinaryHeap::new(), port: Port::default(), sm_free, sm_interval, dispatched: 0 }
    }

    fn fill(&mut self, place: Place, start: &mut impl FnMut(Place, Block)) -> Result<bool, Damage> {
        let Some(block) = self.blocks.read()? else { return Ok(false) };
        let sm_free = &mut self.sm_free[usize::from(place.sm)];
        let time = place.time.max(*sm_free);
        *sm_free = time + self.sm_interval;
        self.dispatched += 1;
        start(Place { time, ..place }, block);
        Ok(true)
    }

    /// Fills the empty GPU, a layer of one block for each SM at a time.
    pub(crate) fn first_wave(
        &mut self,
        time: Cycle,
        (blocks, blocks_per_sm): (u64, u64),
        mut start: impl FnMut(Place, Block),
    ) -> Result<(), Damage> {
        for slot in 0..blocks_per_sm.min(blocks.div_ceil(self.gpu.sm.count.into())) as u16 {
            for sm in layer(self.gpu, (blocks - self.dispatched).min(self.gpu.sm.count.into()) as u32) {
                self.fill(Place { time, sm, slot }, &mut start)?;
            }
        }
        Ok(())
    }

    pub(crate) fn release(&mut self, place: Place) {
        self.free.push(Reverse(place));
    }

    /// Refills the places that were free before `end`, in order of time and then SM.
    pub(crate) fn refill(&mut self, end: Cycle, mut start: impl FnMut(Place, Block)) -> Result<(), Damage> {
        let interval = Span::cycles(1.0 / self.gpu.dispatch.blocks_per_cycle);
        while let Some(&Reverse(place)) = self.free.peek().filter(|place| place.0.time < end) {
            self.free.pop();
            let time = self.port.reserve(place.time, interval) + Cycle::from(self.gpu.dispatch.latency_cycles);
            self.fill(Place { time, ..place }, &mut start)?;
        }
        Ok(())
    }

    pub(crate) fn next_event(&self) -> Cycle {
        self.free.peek().map_or(NEVER, |place| place.0.time)
    }
}
