//! Lets a caller run only a part of a launch: some of its blocks, or only its beginning.

use std::ops::ControlFlow;

use crate::{
    model::types::Cycle,
    stats::Counters,
    trace::{Block, Blocks, DecodeError, Kernel},
};

/// What a launch has done by the end of an epoch.
pub(crate) struct Snapshot {
    pub time: Cycle,
    pub records: u64,
    pub counters: Counters,
}

/// Chooses the blocks that run, and reads the counters on the way.
pub(crate) trait Sampler {
    /// The block to start where `next` would be. It is no earlier, and skips only whole clusters.
    fn next_block(&mut self, next: u64) -> u64;

    /// Is asked after each epoch, with the records that warps have read so far.
    fn wants_snapshot(&mut self, records: u64) -> bool;

    /// Can stop the launch.
    fn take_snapshot(&mut self, snapshot: Snapshot) -> ControlFlow<()>;
}

/// The blocks that have yet to start.
pub(super) struct BlockQueue<'a> {
    kernel: &'a Kernel<'a>,
    blocks: Blocks<'a>,
    next: u64,
    pub sampler: Option<&'a mut dyn Sampler>,
}

impl<'a> BlockQueue<'a> {
    pub(super) fn new(kernel: &'a Kernel, sampler: Option<&'a mut dyn Sampler>) -> Self {
        Self { kernel, blocks: kernel.blocks_from(0), next: 0, sampler }
    }

    pub(super) fn read(&mut self) -> Result<Option<Block>, DecodeError> {
        let Some(sampler) = &mut self.sampler else { return self.blocks.read() };
        let (all, mut chosen) = (self.kernel.launch().blocks(), self.next);
        if chosen < all {
            chosen = sampler.next_block(chosen);
        }
        if std::mem::replace(&mut self.next, chosen + 1) != chosen {
            self.blocks = self.kernel.blocks_from(chosen);
        }
        if chosen < all { self.blocks.read() } else { Ok(None) }
    }
}
