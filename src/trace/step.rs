//! Arithmetic, folded into the record that follows it.

use serde::{Deserialize, Serialize};

/// Room in the file for classes.
const CLASS_SLOTS: usize = 16;

/// Instructions that cost alike. Traces store a class by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Class {
    /// Single and half precision.
    Float,
    /// Integer addition, logic, comparison and moves.
    Integer,
    /// Integer multiplication.
    Multiply,
    /// Double precision.
    Double,
    /// Transcendentals and conversions.
    Special,
    /// Tensor-core multiplication that the warp waits for.
    Tensor,
    /// Tensor-core multiplication that runs behind the warp (`wgmma`).
    AsyncTensor,
    /// One value for the whole warp.
    Uniform,
    /// A constant load whose address is not recorded.
    Constant,
    /// An exchange between lanes.
    Shuffle,
    /// A read of a special register, such as the thread index.
    System,
    /// A branch without a record of its own.
    Control,
    /// Takes an issue slot and nothing else, such as arithmetic with no active lane. Each link of its depth is a cycle
    /// for which the compiler has told the warp to stall.
    Idle,
    /// A memory instruction with no active lane.
    SkippedAccess,
    /// A [`Tensor`](Self::Tensor) multiplication of integers, or with sums in half precision.
    NarrowTensor,
    /// The same in double precision.
    DoubleTensor,
}

impl Class {
    pub(crate) const ALL: [Class; 16] = {
        use Class::*;
        [
            Float,
            Integer,
            Multiply,
            Double,
            Special,
            Tensor,
            AsyncTensor,
            Uniform,
            Constant,
            Shuffle,
            System,
            Control,
            Idle,
            SkippedAccess,
            NarrowTensor,
            DoubleTensor,
        ]
    };

    /// Whether its cost goes by a step's `tensor_work`, and not by its count.
    pub(crate) const fn is_tensor(self) -> bool {
        matches!(self, Self::Tensor | Self::AsyncTensor | Self::NarrowTensor | Self::DoubleTensor)
    }
}

/// What an SM must have in its instruction or constant caches to run a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Fetch {
    /// A run of instructions without a jump.
    Code {
        /// The byte offset of the first in the function.
        start: u32,
        /// The offset after the last.
        end: u32,
    },
    /// A constant, such as an argument.
    Constant {
        /// Bank 0 has the arguments.
        bank: u8,
        /// Its byte offset in the bank, rounded down to 32.
        offset: u16,
        /// Whether a load reads it, which the warp need not wait for at once. If not, it is an operand.
        is_loaded: bool,
    },
}

/// A wait for earlier loads, then a run of arithmetic.
///
/// A warp's instructions that [return a value](super::Instruction::returns_value) are numbered
/// backwards from the step, the latest being 0, in two separate rows: shared memory, and the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Step {
    /// Bit `n` awaits the `n`th latest load outside shared memory. Older loads count as done.
    pub awaits_memory: u64,
    /// Bit `n` awaits the `n`th latest load from shared memory.
    pub awaits_shared: u64,
    /// Tensor-core work, in units of 256 half-precision multiply-adds.
    pub tensor_work: u32,
    counts: [u32; CLASS_SLOTS],
    depths: [u32; CLASS_SLOTS],
    /// In the order of their first use, or empty if the source did not say. These have a section of their own in the file.
    #[serde(skip)]
    pub fetches: Vec<Fetch>,
    /// Multiplications with a result of 64 bits, which pass through their pipe twice. This and the next have a section too.
    #[serde(skip)]
    pub wide_multiplies: u32,
    /// Issue slots that are lost while instructions wait for a bank of the register file.
    #[serde(skip)]
    pub register_conflicts: u32,
    /// A lane's floating-point operations, less two for each instruction: for [`Class::Float`] and [`Class::Double`]. A step
    /// that does not say therefore counts as multiply-adds. This and the next have a section too.
    #[serde(skip)]
    pub(crate) flops_beyond_two: [i32; 2],
    /// Instructions that ran while some of the warp's lanes waited on another path.
    #[serde(skip)]
    pub(crate) divergent_instructions: u32,
}

impl Step {
    /// The depth of one instruction whose whole latency is exposed.
    pub const LINK: u32 = 16;
    /// The operations in a unit of `tensor_work`.
    pub(crate) const TENSOR_WORK_FLOPS: u64 = 512;

    /// Adds `count` instructions, and `depth` to the dependent chain: [`Step::LINK`] for each result
    /// that the very next instruction needs, and less where independent ones come between.
    pub fn add(&mut self, class: Class, count: u32, depth: u32) {
        self.counts[class as usize] = self.count(class).saturating_add(count);
        self.depths[class as usize] = self.depth(class).saturating_add(depth);
    }

    /// Instructions of one class.
    pub fn count(&self, class: Class) -> u32 {
        self.counts[class as usize]
    }

    /// How much of the dependent chain waits on results of one class.
    pub fn depth(&self, class: Class) -> u32 {
        self.depths[class as usize]
    }

    /// Says how many operations a lane makes in an instruction that has been added.
    pub(crate) fn count_flops(&mut self, class: Class, flops: u32) {
        if matches!(class, Class::Float | Class::Double) {
            self.flops_beyond_two[usize::from(class == Class::Double)] += flops as i32 - 2;
        }
    }

    /// A lane's floating-point operations: in single or half precision, and in double precision.
    pub(crate) fn flops(&self) -> [u32; 2] {
        let counts = [Class::Float, Class::Double].map(|class| self.count(class).saturating_mul(2));
        [0, 1].map(|kind| counts[kind].saturating_add_signed(self.flops_beyond_two[kind]))
    }

    /// Keeps a share of one class's instructions, and of their chain.
    pub(crate) fn scale(&mut self, class: Class, share: f64) {
        for own in [&mut self.counts[class as usize], &mut self.depths[class as usize]] {
            *own = (f64::from(*own) * share).round() as u32;
        }
    }

    pub(crate) fn scale_all(&mut self, share: f64) {
        Class::ALL.into_iter().for_each(|class| self.scale(class, share));
    }

    /// Whether its depths come from the compiler's own stalls. Its branches then have a depth only if they are taken.
    pub(crate) fn has_schedule(&self) -> bool {
        !self.fetches.is_empty()
    }

    /// Instructions of all classes.
    pub fn instructions(&self) -> u64 {
        self.counts.iter().copied().map(u64::from).sum()
    }
}
