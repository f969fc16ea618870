//! What the host did: launches, copies and allocations.

use serde::{Deserialize, Serialize};

use super::Faults;
use crate::{Error, Result};

const MAX_BLOCK_THREADS: u64 = 2048;
const MAX_GRID_BLOCKS: u64 = 1 << 48;
/// A multicast mask has a bit for each.
const MAX_CLUSTER_BLOCKS: u64 = 16;
const MAX_RANGES: usize = 32;
pub(super) const MAX_BARRIERS: u8 = 16;
/// What most kernels are compiled to, for a trace that does not say.
pub(crate) const USUAL_REGISTERS: u32 = 32;

/// One thing the host did, in program order.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Event {
    /// A launch: the position of its kernel in the trace.
    Launch(usize),
    /// A copy from the host to device memory.
    HostCopy {
        /// The first byte written.
        address: u64,
        /// How many were written.
        bytes: u64,
    },
    /// A range of device memory got a name.
    Allocation(Allocation),
    /// The program put an order on the work of different streams.
    Order(StreamOrder),
    /// A copy or a fill took its turn in a stream.
    Transfer(Transfer),
}

/// The time that a copy or a fill takes in its stream. What it leaves in L2 is an [`Event::HostCopy`] of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transfer {
    /// Where the bytes come from and go to.
    pub kind: TransferKind,
    /// How many there are.
    pub bytes: u64,
    /// Its stream, numbered as in [`Launch::stream`].
    pub stream: u64,
    /// As for a [`Launch`].
    pub is_stream_non_blocking: bool,
}

/// The ways that a [`Transfer`] can take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum TransferKind {
    /// From the host's pinned memory.
    ToDevice,
    /// To the host's pinned memory.
    ToHost,
    /// From the host's ordinary memory.
    PageableToDevice,
    /// To the host's ordinary memory.
    PageableToHost,
    /// From device memory to device memory.
    WithinDevice,
    /// Device memory is set to a value.
    Fill,
}

/// What orders the launches of different streams. Streams are numbered as in [`Launch::stream`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StreamOrder {
    /// From now on, `event` stands for the work that `stream` has been given so far.
    Record {
        /// The stream.
        stream: u64,
        /// The CUDA event.
        event: u64,
    },
    /// Later work waits for the work that `event` stands for.
    Wait {
        /// The stream whose later work waits, or `None` for the host, and so for all streams.
        stream: Option<u64>,
        /// The CUDA event.
        event: u64,
    },
    /// The host waited for the work so far.
    Synchronize {
        /// The stream that it waited for, or `None` for all.
        stream: Option<u64>,
    },
}

/// A named range of device memory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Allocation {
    /// What the program calls it.
    pub name: String,
    /// Its first byte.
    pub address: u64,
    /// Its size.
    pub bytes: u64,
}

impl Allocation {
    pub(crate) fn end(&self) -> u64 {
        self.address.saturating_add(self.bytes)
    }
}

/// An NVTX range that was open when a kernel was launched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NvtxRange {
    /// Its name, as the program gave it.
    pub name: String,
    /// Tells it from the other times that a range of this name was opened.
    pub id: u64,
}

impl NvtxRange {
    /// One opening of a range.
    pub fn new(name: impl Into<String>, id: u64) -> Self {
        Self { name: name.into(), id }
    }
}

/// A kernel launch. `None` means that the source did not say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel's name, mangled or not.
    pub name: String,
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block in x, y and z.
    pub block: [u32; 3],
    /// Registers per thread.
    pub registers: Option<u32>,
    /// Static plus dynamic shared memory per block.
    pub shared_bytes: Option<u32>,
    /// The compute capability compiled for, times ten.
    pub architecture: Option<u32>,
    /// The CUDA stream. Stream 0 is the legacy default stream.
    pub stream: Option<u64>,
    /// What the source lacked, and what stands in for it. Reports repeat these.
    pub notes: Vec<String>,
    /// How far it can be trusted, and whether it is reported. These have a section of their own in the file.
    #[serde(skip)]
    pub marks: Marks,
    /// Blocks of a cluster in x, y and z, which are all 1 in a launch without clusters.
    #[serde(skip, default = "single_block")]
    pub cluster: [u32; 3],
    /// Whether it may start before the launch ahead of it in its stream has ended (programmatic dependent launch).
    #[serde(skip)]
    pub is_dependent: bool,
    /// Whether its stream is non-blocking, and so neither waits for stream 0 nor holds it up.
    #[serde(skip)]
    pub is_stream_non_blocking: bool,
    /// The NVTX ranges around it, outermost first.
    #[serde(skip)]
    pub ranges: Vec<NvtxRange>,
    /// How many of a block's numbered barriers it takes. The writer raises it to fit the instructions; below 2, it is not kept.
    #[serde(skip)]
    pub barriers: u8,
    /// Why it could not be traced. It then has no blocks, and no results.
    #[serde(skip)]
    pub failure: Option<String>,
    /// Only a launch that `exec` ran has been checked for them.
    #[serde(skip)]
    pub(crate) faults: Option<Box<Faults>>,
}

fn single_block() -> [u32; 3] {
    [1; 3]
}

/// What a source knows about a launch that changes how it is reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Marks {
    /// It only warms the caches for the launches after it, and is reported only if it is asked for.
    pub warm_up: bool,
    /// Some of its memory traffic was not recorded, so reports withhold its hit rates and cycles.
    pub traffic_missing: bool,
    /// Some of its instructions or waits were guessed, so reports mark its cycles.
    pub cycles_guessed: bool,
}

impl Launch {
    /// A launch of which only the name and dimensions are known.
    pub fn new(name: impl Into<String>, grid: [u32; 3], block: [u32; 3]) -> Self {
        let name = name.into();
        Self {
            name,
            grid,
            block,
            registers: None,
            shared_bytes: None,
            architecture: None,
            stream: None,
            notes: vec![],
            marks: Marks::default(),
            cluster: single_block(),
            is_dependent: false,
            is_stream_non_blocking: false,
            ranges: Vec::new(),
            barriers: 0,
            failure: None,
            faults: None,
        }
    }

    /// Blocks in the grid.
    pub fn blocks(&self) -> u64 {
        volume(self.grid)
    }

    /// Threads in a block.
    pub fn threads(&self) -> u64 {
        volume(self.block)
    }

    /// Blocks in a cluster.
    pub fn cluster_blocks(&self) -> u64 {
        volume(self.cluster)
    }

    /// The number of the cluster that a block belongs to, and the block's rank in it. All three count x fastest.
    pub fn cluster_and_rank(&self, block: u64) -> (u64, u32) {
        let (mut rest, mut found, mut scale) = (block, (0, 0), (1, 1));
        for (grid, side) in self.grid.into_iter().zip(self.cluster) {
            let (grid, side) = (u64::from(grid), u64::from(side));
            found = (found.0 + rest % grid / side * scale.0, found.1 + rest % grid % side * scale.1);
            (rest, scale) = (rest / grid, (scale.0 * (grid / side), scale.1 * side));
        }
        (found.0, found.1 as u32)
    }

    /// Warps in a block.
    pub fn warps(&self) -> usize {
        self.threads().div_ceil(super::LANES as u64) as usize
    }

    /// The name as the programmer wrote it, without parameters.
    pub fn plain_name(&self) -> String {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        crate::base::demangle::demangle(&self.name, options).unwrap_or_else(|| self.name.clone())
    }

    /// Whether `part` is in its name, mangled or not, in any letter case.
    pub(crate) fn is_named(&self, part: &str) -> bool {
        [self.name.clone(), self.plain_name()]
            .iter()
            .any(|name| name.to_lowercase().contains(&part.trim().to_lowercase()))
    }

    pub(crate) fn check(&self) -> Result<()> {
        if !(1..=MAX_BLOCK_THREADS).contains(&self.threads()) {
            return Err(Error::input(format!(
                "a block of {:?} threads: it must have 1 to {MAX_BLOCK_THREADS}",
                self.block
            )));
        }
        if !(1..=MAX_GRID_BLOCKS).contains(&self.blocks()) {
            return Err(Error::input(format!("a grid of {:?} blocks: it must have 1 to 2^48", self.grid)));
        }
        let divides = self.grid.into_iter().zip(self.cluster).all(|(grid, side)| grid.is_multiple_of(side));
        if !divides || self.cluster_blocks() > MAX_CLUSTER_BLOCKS {
            return Err(Error::input(format!(
                "a cluster of {:?} blocks: it must have at most {MAX_CLUSTER_BLOCKS}, and divide the grid of {:?}",
                self.cluster, self.grid
            )));
        }
        if self.barriers > MAX_BARRIERS {
            return Err(Error::input(format!("{} barriers: a block has {MAX_BARRIERS}", self.barriers)));
        }
        if self.ranges.len() > MAX_RANGES {
            return Err(Error::input(format!("{} ranges: a launch lies in at most {MAX_RANGES}", self.ranges.len())));
        }
        Ok(())
    }
}

fn volume(size: [u32; 3]) -> u64 {
    size.iter().fold(1, |product, &n| product.saturating_mul(n.into()))
}
