//! Traces: what a program's warps did, and the `.wtrace` file that holds it.
//!
//! Make one with [`TraceWriter`] and read one with [`Trace`]. `docs/trace-format.md` specifies the bytes.

mod blocks;
mod bulk;
mod comparison;
mod edit;
mod extension;
mod faults;
mod frame;
mod instruction;
mod kernel_reader;
mod kernel_writer;
mod lanes;
mod launch;
mod mbarrier;
mod reader;
mod record;
mod relocation;
mod repeats;
mod rewrite;
mod sections;
mod step;
mod tables;
mod varint;
mod warp_reader;
mod warp_writer;
mod writer;

pub use blocks::Block;
pub use bulk::{BulkCopy, ClusterAddress, Rows};
pub use instruction::{Caching, Hints, Instruction, L2Policy, Operation, Priority, Space, Update};
pub use kernel_reader::{Blocks, Kernel, Records};
pub use kernel_writer::{InstructionId, KernelWriter, Site};
pub use launch::{Allocation, Event, Launch, Marks, NvtxRange, StreamOrder, Transfer, TransferKind};
pub use mbarrier::Mbarrier;
pub use reader::Trace;
pub use record::{Operand, Record};
pub use step::{Class, Fetch, Step};
pub use writer::TraceWriter;

pub(crate) use edit::{Arrangement, Edit};
pub(crate) use extension::{AXES, Slope, Steps, growth};
pub(crate) use faults::{Fault, Faults, ThreadAccess};
pub(crate) use frame::{DecodeError, MAGIC};
pub(crate) use kernel_writer::Streams;
pub(crate) use lanes::{Lanes, Layout};
pub(crate) use launch::USUAL_REGISTERS;
pub(crate) use tables::{OperandKind, Tables};
pub(crate) use warp_reader::WarpReader;
pub(crate) use writer::Stored;

/// Threads in a warp. Bit `i` of a mask is lane `i`.
pub const LANES: usize = 32;
