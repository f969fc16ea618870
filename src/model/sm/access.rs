//! What an instruction asks of L1.

use crate::model::{geometry::Fill, request::Kind};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Purpose {
    Load,
    Copy,
    LocalLoad,
    BulkLoad,
    Prefetch,
    Store,
    LocalStore,
    BulkStore,
    BulkReduction,
    Atomic,
    Reduction,
}

impl Purpose {
    #[inline]
    pub(super) fn kind(self) -> Kind {
        match self {
            Self::Load | Self::Copy | Self::LocalLoad | Self::BulkLoad | Self::Prefetch => Kind::Read,
            Self::Store | Self::LocalStore | Self::BulkStore => Kind::Write,
            Self::Atomic => Kind::Atomic,
            Self::Reduction | Self::BulkReduction => Kind::Reduction,
        }
    }

    pub(super) fn joins_copy_group(self) -> bool {
        matches!(self, Self::Copy | Self::BulkLoad | Self::BulkStore | Self::BulkReduction)
    }
}

/// What an access leaves in L1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Keep {
    Normally,
    /// As its set's next victim.
    Briefly,
    /// It uses a line that is there, and allocates none.
    IfPresent,
    /// A read passes L1 by, and a write removes the line.
    Never,
}

impl Keep {
    #[inline]
    pub(super) fn allocates(self) -> bool {
        matches!(self, Self::Normally | Self::Briefly)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub purpose: Purpose,
    pub keep: Keep,
    /// How many MSHR entries may be in use before it has to wait for one.
    pub mshr_entries: u32,
    pub l2_fill: Fill,
    pub floating_point: bool,
}
