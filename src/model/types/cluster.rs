//! The blocks of a cluster, and the signals that they send each other from SM to SM.

use std::sync::Arc;

use super::Cycle;

/// Where a block runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BlockSlot {
    pub sm: u16,
    pub slot: u16,
    /// Its index in the grid, which tells it from a later block in the same slot.
    pub block: u64,
}

/// A block's view of its cluster. A block of a launch without clusters is alone in one.
#[derive(Clone, Default)]
pub(crate) struct Membership {
    pub rank: u32,
    /// By rank, and `None` for a block that the trace lacks. A launch without clusters has no list.
    pub blocks: Option<Arc<[Option<BlockSlot>]>>,
}

/// What one lane, or one copy, does to an mbarrier.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Arrival {
    pub count: u32,
    /// More bytes to expect or, if negative, bytes that have come.
    pub bytes: i64,
    pub drops: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Signal {
    Mbarrier {
        offset: u32,
        arrival: Arrival,
    },
    /// Every warp of the block of this rank has arrived at the cluster's barrier so many times, or has exited.
    ClusterBarrier {
        rank: u32,
        arrivals: u32,
    },
}

/// A signal on its way to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Message {
    pub arrives: Cycle,
    pub to: BlockSlot,
    pub signal: Signal,
}
