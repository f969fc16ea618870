//! What the host did: launches, copies and allocations.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

const MAX_BLOCK_THREADS: u64 = 2048;
const MAX_GRID_BLOCKS: u64 = 1 << 48;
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
    /// The CUDA stream.
    pub stream: Option<u64>,
    /// What the source lacked, and what stands in for it. Reports repeat these.
    pub notes: Vec<String>,
    /// How far it can be trusted, and whether it is reported. These have a section of their own in the file.
    #[serde(skip)]
    pub marks: Marks,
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

    /// Warps in a block.
    pub fn warps(&self) -> usize {
        self.threads().div_ceil(super::LANES as u64) as usize
    }

    /// The name as the programmer wrote it, without parameters.
    pub fn plain_name(&self) -> String {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        crate::demangle::demangle(&self.name, options).unwrap_or_else(|| self.name.clone())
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
        Ok(())
    }
}

fn volume(size: [u32; 3]) -> u64 {
    size.iter().fold(1, |product, &n| product.saturating_mul(n.into()))
}
