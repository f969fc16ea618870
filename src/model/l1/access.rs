//! What an instruction asks of L1.

use crate::{
    config::{CoalescingRule, GlobalLoads, Hardware, L1Write, MshrKind},
    model::{
        coalescer::{Detail, Grouping},
        types::{Fill, Geometry},
    },
    trace::{Caching, Instruction, Update},
};

/// What an access does to memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    Read,
    Write,
    Atomic,
    /// An atomic whose result nobody wants.
    Reduction,
}

impl Effect {
    #[inline]
    pub(crate) fn returns_data(self) -> bool {
        matches!(self, Self::Read | Self::Atomic)
    }

    /// What the coalescer has to work out for it.
    #[inline]
    pub(crate) fn detail(self) -> Detail {
        match self {
            Self::Read => Detail::None,
            Self::Write => Detail::WriteMask,
            Self::Atomic | Self::Reduction => Detail::Passes,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum AccessKind {
    Load,
    Copy,
    LocalLoad,
    /// From a texture or a surface.
    TextureLoad,
    BulkLoad,
    Prefetch,
    Store,
    LocalStore,
    SurfaceStore,
    BulkStore,
    BulkReduction,
    Atomic,
    Reduction,
}

impl AccessKind {
    #[inline]
    pub(crate) fn effect(self) -> Effect {
        match self {
            Self::Load | Self::Copy | Self::LocalLoad | Self::TextureLoad | Self::BulkLoad | Self::Prefetch => {
                Effect::Read
            }
            Self::Store | Self::LocalStore | Self::SurfaceStore | Self::BulkStore => Effect::Write,
            Self::Atomic => Effect::Atomic,
            Self::Reduction | Self::BulkReduction => Effect::Reduction,
        }
    }

    pub(crate) fn joins_copy_group(self) -> bool {
        matches!(self, Self::Copy | Self::BulkLoad | Self::BulkStore | Self::BulkReduction)
    }
}

/// What an access leaves in L1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Retention {
    Normally,
    /// As its set's next victim.
    Briefly,
    /// It uses a line that is there, and allocates none.
    IfPresent,
    /// A read passes L1 by, and a write removes the line.
    Never,
}

impl Retention {
    #[inline]
    pub(crate) fn allocates(self) -> bool {
        matches!(self, Self::Normally | Self::Briefly)
    }
}

#[derive(Clone, Copy, Debug)]
// Aligned, so that it is copied in whole words.
#[repr(align(8))]
pub(crate) struct AccessMode {
    pub kind: AccessKind,
    pub grouping: Grouping,
    pub retention: Retention,
    pub writes_back: bool,
    /// How many MSHR entries may be in use before it has to wait for one.
    pub mshr_entries: u32,
    pub l2_fill: Fill,
    pub is_float: bool,
}

impl AccessMode {
    pub(crate) fn new(gpu: &Hardware, instruction: &Instruction, kind: AccessKind, l1_lines: u32) -> Self {
        let l1 = &gpu.l1;
        let hints = instruction.hints;
        let reads = kind.effect() == Effect::Read;
        let write = if kind == AccessKind::LocalStore && l1.local_write_back { L1Write::Back } else { l1.write };
        let uses_l1 = match kind {
            AccessKind::Load | AccessKind::TextureLoad | AccessKind::Copy | AccessKind::Prefetch => {
                l1.global_loads == GlobalLoads::All || hints.read_only || hints.caching == Caching::AllLevels
            }
            AccessKind::LocalLoad => true,
            AccessKind::Store | AccessKind::LocalStore | AccessKind::SurfaceStore => write != L1Write::Evict,
            _ => false,
        };
        let retention = match hints.caching {
            _ if !uses_l1 || !gpu.has_l1() => Retention::Never,
            // A store for other SMs to see still updates the line on its way.
            Caching::L2Only if reads => Retention::Never,
            _ if !reads && write == L1Write::Around => Retention::IfPresent,
            Caching::NoAllocate => Retention::IfPresent,
            Caching::EvictFirst | Caching::LastUse => Retention::Briefly,
            _ => Retention::Normally,
        };
        // Where only hinted loads are cached, read-only ones have a path of their own, which moves sectors.
        let on_read_only_path = hints.read_only && l1.global_loads == GlobalLoads::Hinted;
        let grouping = match gpu.coalescing.rule {
            CoalescingRule::StrictHalfWarps => Grouping::StrictHalfWarps,
            CoalescingRule::ShrinkingHalfWarps => Grouping::ShrinkingHalfWarps,
            CoalescingRule::Lines => Grouping::Groups {
                bytes: 128,
                whole_lines: reads && retention != Retention::Never && !on_read_only_path,
            },
            CoalescingRule::LaneGroups if reads => Grouping::Groups { bytes: 32, whole_lines: false },
            CoalescingRule::LaneGroups | CoalescingRule::Sectors => Grouping::Sectors,
        };
        // A fetch needs a line to land in, unless it goes straight to shared memory, or to registers as before Volta.
        let passes_by = retention == Retention::Never
            && (kind.joins_copy_group() || gpu.coalescing.rule != CoalescingRule::Sectors || !gpu.has_l1());
        let needs_line = l1.mshr.kind == MshrKind::Line && !passes_by;
        Self {
            kind,
            grouping,
            retention,
            writes_back: write == L1Write::Back && hints.caching != Caching::L2Only,
            mshr_entries: l1.mshr.entries.min(if needs_line { l1_lines } else { u32::MAX }),
            l2_fill: Geometry::of(gpu).fill(hints.l2_prefetch_bytes.into()),
            is_float: instruction.update == Update::Float,
        }
    }
}
