//! Static instructions: what every execution of one program counter has in common.
//!
//! Traces store enum variants by position, so new ones go last.

use serde::{Deserialize, Serialize};

use super::Mbarrier;
use crate::base::text::words;

/// An instruction that leaves a record. One program counter may have several, such as a generic
/// load that reaches two spaces.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Instruction {
    /// What it does.
    pub operation: Operation,
    /// Where its addresses point.
    pub space: Space,
    /// Bytes per lane: a power of two up to 32. Zero for an instruction without lane addresses.
    pub width: u8,
    /// How it asks to be cached.
    pub hints: Hints,
    /// For an atomic or a reduction: what it does to a word.
    pub update: Update,
    /// Its byte offset in the function.
    pub pc: Option<u64>,
    /// Its spelling in the source, such as `LDG.E.64`.
    pub opcode: Option<String>,
    /// The source file it was compiled from.
    pub file: Option<String>,
    /// The source line it was compiled from.
    pub line: Option<u32>,
}

impl Instruction {
    /// An access of `width` bytes per lane.
    pub const fn access(operation: Operation, space: Space, width: u8) -> Self {
        let hints = Hints { caching: Caching::Default, read_only: false, l2_prefetch_bytes: 0, l2_policy: None };
        Self { operation, space, width, hints, update: Update::Integer, pc: None, opcode: None, file: None, line: None }
    }

    /// An instruction without lane addresses.
    pub const fn control(operation: Operation) -> Self {
        Self::access(operation, Space::Global, 0)
    }

    /// Whether later [`Step`](super::Step)s can wait for its result.
    pub fn returns_value(&self) -> bool {
        matches!(self.operation, Operation::Load | Operation::Atomic | Operation::MatrixLoad)
    }

    /// As in `global load of 4 B`.
    pub(crate) fn describe(&self) -> String {
        match self.operation {
            Operation::Barrier { id, threads, waits } => {
                let id = id.map_or(String::new(), |id| format!(" {id}"));
                let threads = threads.map_or(String::new(), |threads| format!(" of {threads} threads"));
                format!("{} barrier{id}{threads}", if waits { "wait at" } else { "arrive at" })
            }
            Operation::AsyncWait { pending } => format!("wait for all but {pending} copy groups"),
            Operation::MatrixWait { pending: None | Some(0) } => "wait for matrix multiplications".to_owned(),
            Operation::MatrixWait { pending: Some(pending) } => format!("wait for all but {pending} matrix groups"),
            Operation::MatrixMultiply { a_bytes, b_bytes, commits, .. } => {
                let ending = if commits { ", then commit" } else { "" };
                format!("matrix multiply of {a_bytes} B and {b_bytes} B of shared memory{ending}")
            }
            Operation::Mbarrier(mbarrier) => mbarrier.describe(),
            Operation::Branch { .. } => "branch".to_owned(),
            operation if self.width == 0 => words(operation),
            operation => format!("{} {} of {} B", words(self.space), words(operation), self.width),
        }
    }

    /// Whether PTX spells it as an access to a texture or a surface. Profilers count those apart from global accesses.
    pub(crate) fn uses_texture_unit(&self) -> bool {
        let name = self.opcode.as_deref().and_then(|opcode| opcode.split('.').next());
        matches!(name, Some("tex" | "tld4" | "suld" | "sust"))
    }

    pub(crate) fn has_lane_width(&self) -> bool {
        self.width.is_power_of_two() && self.width <= 32
    }
}

/// What an instruction does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Operation {
    /// Reads into registers.
    Load,
    /// Writes from registers.
    Store,
    /// Updates memory and returns the old value.
    Atomic,
    /// Updates memory and returns nothing.
    Reduction,
    /// `ldmatrix`: each active lane names one 16-byte row of shared memory.
    MatrixLoad,
    /// `stmatrix`.
    MatrixStore,
    /// Brings data closer, and nothing waits for it.
    Prefetch,
    /// `cp.async`: copies from global to shared memory, as part of the open copy group.
    AsyncCopy,
    /// A bulk (TMA) copy from global to shared memory. Without a barrier, it is part of the open copy group.
    BulkLoad,
    /// A bulk copy from shared to global memory, as part of the open copy group.
    BulkStore,
    /// A bulk reduction from shared into global memory, likewise.
    BulkReduction,
    /// A bulk prefetch into L2.
    BulkPrefetch,
    /// Closes the open copy group.
    AsyncCommit,
    /// Waits for copy groups.
    AsyncWait {
        /// How many of the latest groups may still be in flight.
        pending: u32,
    },
    /// Waits for asynchronous matrix multiplications (`wgmma`).
    MatrixWait {
        /// How many of the latest groups may still be in flight.
        pending: Option<u32>,
    },
    /// A barrier among a block's warps.
    Barrier {
        /// Which of the block's 16 barriers.
        id: Option<u8>,
        /// Threads that must arrive. `None` is all that have not exited.
        threads: Option<u32>,
        /// Whether the warp waits (`sync`) or goes on (`arrive`).
        waits: bool,
    },
    /// Waits until the warp's earlier writes are visible to the whole GPU.
    Fence,
    /// A branch.
    Branch {
        /// Whether the active lanes went different ways.
        diverged: Option<bool>,
    },
    /// The lanes of the mask end.
    Exit,
    /// No instruction: a record that only carries arithmetic.
    Nothing,
    /// Each active lane acts on the barrier at its address in shared memory.
    Mbarrier(Mbarrier),
    /// A bulk copy or reduction from the block's shared memory to that of a block in its cluster.
    BulkClusterCopy,
    /// One warp's part in a `wgmma`, which runs behind the warp as part of the open matrix group.
    MatrixMultiply {
        /// The warp's share of the work, in units of 256 half-precision multiply-adds.
        work: u32,
        /// What the four warps together read of A from shared memory. Zero if A is in registers.
        a_bytes: u32,
        /// The same for B.
        b_bytes: u32,
        /// Whether it closes the open matrix group.
        commits: bool,
    },
    /// Closes the open matrix group.
    MatrixCommit,
    /// Arrives at the barrier of the cluster's warps.
    ClusterArrive,
    /// Waits until every warp of the cluster has exited, or arrived as often as this one.
    ClusterWait,
    /// Lets a dependent launch start (`griddepcontrol.launch_dependents`).
    LaunchDependents,
    /// Waits for the launch that this one depends on (`griddepcontrol.wait`).
    AwaitPrerequisite,
    /// Empties the SM's L1 of global data, as an acquire beyond the block's scope does (`CCTL.IVALL`).
    Invalidate,
}

impl Operation {
    /// Whether it can have an address for each lane in `space`.
    pub(crate) fn has_lanes_in(self, space: Space) -> bool {
        use Operation::*;
        match space {
            Space::Global => matches!(self, Load | Store | Atomic | Reduction | Prefetch | AsyncCopy),
            Space::Shared => matches!(self, Load | Store | Atomic | Reduction | MatrixLoad | MatrixStore | Mbarrier(_)),
            Space::Cluster => {
                matches!(self, Load | Store | Atomic | Reduction | Mbarrier(super::Mbarrier::Arrive { .. }))
            }
            Space::Local => matches!(self, Load | Store | Prefetch),
            Space::Constant => self == Load,
        }
    }
}

/// The kinds of atomic update that cost differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Update {
    /// Any integer or bitwise operation.
    Integer,
    /// A floating-point operation.
    Float,
    /// Adds the number of lanes with that address, all in one go (`ATOMS.POPC.INC`).
    CountLanes,
}

/// An address space. Only global addresses are virtual addresses; the others are offsets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Space {
    /// Device memory.
    Global,
    /// The block's shared memory.
    Shared,
    /// Each thread's own stack.
    Local,
    /// The constant bank.
    Constant,
    /// The shared memory of any block in the cluster. An address is a [`ClusterAddress`](super::ClusterAddress).
    Cluster,
}

/// Cache hints on an access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Hints {
    /// Where the data may be kept, and for how long.
    pub caching: Caching,
    /// The read-only path (`__ldg`, `ld.global.nc`).
    pub read_only: bool,
    /// How much L2 should fetch on a miss, or zero.
    pub l2_prefetch_bytes: u16,
    /// The cache policy that goes with the access. These have a section of their own in the file.
    #[serde(skip)]
    pub l2_policy: Option<L2Policy>,
}

/// How soon L2 should evict the lines of an access (`createpolicy`).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct L2Policy {
    /// The priority of the chosen lines.
    pub priority: Priority,
    /// How many lines in 16 are chosen.
    pub sixteenths: u8,
    /// Whether the other lines are evicted first. If not, they keep the priority that they have.
    pub evicts_others_first: bool,
}

/// An eviction priority in L2.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Priority {
    /// The line keeps the one that it has.
    Unchanged,
    /// `evict_first`.
    First,
    /// `evict_last`.
    Last,
    /// `evict_normal`.
    Normal,
}

impl L2Policy {
    /// From the 64 bits that accompany an access. `None` for the default, and for a policy that covers a range.
    pub(crate) fn from_bits(bits: u64) -> Option<Self> {
        let priority =
            [Priority::Unchanged, Priority::First, Priority::Last, Priority::Normal][(bits >> 57) as usize % 4];
        let sixteenths = (bits >> 52) as u8 % 16 + 1;
        let evicts_others_first = bits >> 56 & 1 == 1;
        let is_fractional = bits >> 59 == 0b10;
        (is_fractional && (priority != Priority::Unchanged || evicts_others_first)).then_some(Self {
            priority,
            sixteenths,
            evicts_others_first,
        })
    }
}

/// A PTX cache operator or eviction priority.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Caching {
    /// Whatever the GPU does unasked.
    #[default]
    Default,
    /// `.ca`: L1 and L2.
    AllLevels,
    /// `.cg`, `.cv` and volatile: L2 only.
    L2Only,
    /// `.cs` and `evict_first`.
    EvictFirst,
    /// `evict_last`.
    EvictLast,
    /// `.lu`: the data will not be read again.
    LastUse,
    /// `no_allocate`: may hit in L1, but is not kept there.
    NoAllocate,
}
