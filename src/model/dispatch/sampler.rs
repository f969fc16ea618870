//! Lets a caller run only a part of a launch: some of its blocks, or only its beginning.

use std::{collections::VecDeque, ops::ControlFlow};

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
    /// Taken from `blocks` already. Which a sampler wants is not known ahead.
    ahead: VecDeque<Result<Block, DecodeError>>,
    /// How many have been read since the last reading ahead.
    taken: usize,
    next: u64,
    pub sampler: Option<&'a mut dyn Sampler>,
}

impl<'a> BlockQueue<'a> {
    pub(super) fn new(kernel: &'a Kernel, sampler: Option<&'a mut dyn Sampler>) -> Self {
        Self { kernel, blocks: kernel.blocks_from(0), ahead: VecDeque::new(), taken: 0, next: 0, sampler }
    }

    /// Keeps as many blocks ready as were last taken at once, so they take no more memory than those that run.
    pub(super) fn read_ahead(&mut self) {
        let wanted = if self.sampler.is_none() { std::mem::take(&mut self.taken) } else { 0 };
        while self.ahead.len() < wanted
            && self.ahead.back().is_none_or(Result::is_ok)
            && let Some(block) = self.blocks.read().transpose()
        {
            self.ahead.push_back(block);
        }
    }

    pub(super) fn read(&mut self) -> Result<Option<Block>, DecodeError> {
        let Some(sampler) = &mut self.sampler else {
            self.taken += 1;
            return self.ahead.pop_front().map_or_else(|| self.blocks.read(), |block| block.map(Some));
        };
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
