//! The mistakes that were found in a kernel as it was executed.

use serde::{Deserialize, Serialize};

/// Each list has an entry for each source line and array, or for a race each pair of lines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Faults {
    pub out_of_bounds: Vec<Fault>,
    pub misaligned: Vec<Fault>,
    pub races: Vec<Fault>,
    pub uninitialized_reads: Vec<Fault>,
}

/// The first of some like accesses.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Fault {
    pub space: String,
    pub array: Option<String>,
    /// From the array's start. Without an array, it is the address.
    pub offset: i64,
    pub access: ThreadAccess,
    /// The earlier access of a race.
    pub other: Option<ThreadAccess>,
    /// How many accesses by single threads there were, and in how many blocks.
    pub count: u64,
    pub blocks: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ThreadAccess {
    pub operation: String,
    pub file: String,
    pub line: u32,
    pub thread: [u64; 3],
    pub block: [u64; 3],
}
