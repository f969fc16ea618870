//! A kernel made ready to run: operations on rows of registers, with what each costs a GPU.

use std::sync::Arc;

use super::{
    rows::{Lanewise, Row, Slot},
    syntax::Position,
    texture::Fetch,
    types::{Integer, Type},
};
use crate::{
    record::tensor_map,
    trace::{Class, Hints, Operation, Space},
};

/// The machine instructions that an operation stands for, each depending on the one before.
pub(crate) type Cost = &'static [(Class, u8)];
/// Names a place in a function, until the code is laid out. Then it is the position of an operation.
pub(crate) type Target = u32;

/// A word's new value, from its old one and two operands.
pub(crate) type AtomicFunction = Arc<dyn Fn(u64, u64, u64) -> u64 + Send + Sync>;

/// Rows that the machine fills in. The slots of constants and registers follow them.
pub(crate) mod special {
    use super::Slot;

    pub(crate) const THREAD: [Slot; 3] = [0, 1, 2];
    pub(crate) const BLOCK: [Slot; 3] = [3, 4, 5];
    pub(crate) const WARP: Slot = 6;
    /// Where the running function's part of local memory starts.
    pub(crate) const FRAME: Slot = 7;
    pub(crate) const ZERO: Slot = 8;
    pub(crate) const COUNT: Slot = 9;
}

pub(crate) struct Program<'a> {
    pub ops: Vec<Op<'a>>,
    /// The kernel comes first.
    pub functions: Vec<Function>,
    pub slots: usize,
    pub constants: Vec<(Slot, Row)>,
    /// Local memory for each thread.
    pub stack_bytes: u64,
    /// Where the shared memory that it may touch starts. Some kernels use the driver's part.
    pub shared_start: u64,
    /// Whether a block may wait for the others of its cluster, or use their shared memory.
    pub uses_cluster: bool,
    pub notes: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Function {
    /// What a pointer to it holds.
    pub address: u64,
    pub entry: u32,
    pub frame_bytes: u64,
    pub parameters: Vec<Field>,
    pub results: Vec<Field>,
    /// The registers that a call must keep for it, if that call may come back into it.
    pub saved: Vec<Slot>,
}

/// A parameter or result in a function's frame.
#[derive(Clone, Copy)]
pub(crate) struct Field {
    pub offset: u64,
    pub bytes: u64,
}

#[derive(Clone)]
pub(crate) struct Op<'a> {
    pub action: Action,
    pub reads: Vec<Slot>,
    pub writes: Vec<Slot>,
    pub guard: Option<Guard>,
    /// The L2 policy that goes with an access or a bulk copy.
    pub policy: Option<Slot>,
    /// For an operation that leaves no record.
    pub cost: Cost,
    pub opcode: &'a str,
    pub position: Position,
    /// The position of its instruction in what ptxas made, if that is known.
    pub place: Option<u32>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Guard {
    pub predicate: Slot,
    pub negated: bool,
}

#[derive(Clone)]
pub(crate) enum Action {
    Compute(Arc<dyn Lanewise>, Algebra),
    /// Reads its address first, then any data.
    Access(Box<Access>),
    /// Reads the lanes that take part, then its value.
    Exchange(Exchange),
    Multiply(Box<Product>),
    /// Reads the barrier's number, its thread count (zero for all), and the predicate to count.
    Barrier {
        waits: bool,
    },
    /// An operation on a barrier in shared memory. Reads its address, then two values.
    Signal(Signal),
    /// Arrives at the barrier of the cluster, or waits there.
    ClusterBarrier {
        waits: bool,
    },
    /// Reads the global address, the size, and as far as it has them the shared address, the barrier and the blocks to
    /// multicast to. A copy within the cluster reads its source first. A reduction has the type of its words, and what
    /// it does to each.
    BulkCopy(Operation, Option<(Type, AtomicFunction)>),
    /// Reads the map's generic address, the coordinates, and then as a bulk copy does from the shared address on.
    TensorCopy(Box<TensorCopy>),
    /// Reads a tensor map's generic address, and the field's new value.
    EditMap(tensor_map::Field),
    /// A function that the driver would supply.
    Service(Service, Box<Call>),
    /// Orders a warp's accesses for the rest of its block.
    BlockFence,
    /// Leaves a record and does nothing else.
    Mark(Operation),
    /// Takes time, and keeps accesses on their side of it.
    Order,
    /// Lets other warps run meanwhile, and with `to_blocks` those of other blocks too.
    Yield {
        to_blocks: bool,
    },
    Clock,
    Label(Target),
    /// Taken where the guard holds. It `polls` if that may depend on what another thread writes meanwhile.
    Branch {
        target: Target,
        polls: bool,
    },
    /// A branch whose few instructions run under its predicate instead.
    Predicated,
    Switch(Vec<Target>),
    Jump(Target),
    /// The one way back to a loop's start. A loop `polls` if one of its branches does.
    Repeat {
        target: Target,
        polls: bool,
    },
    /// Reads the function's address.
    Call(Box<Call>),
    Return,
    Exit,
    /// Ends the run.
    Trap,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Service {
    Print,
    FailAssertion,
    Malloc,
    /// The same, with the result stored through a pointer.
    CudaMalloc,
    Free,
    ParameterBuffer,
    Launch,
    Copy,
    /// It returns zero. Kernels that kernels launch run one by one, so streams and events have nothing to do.
    Succeed,
}

#[derive(Clone)]
pub(crate) struct TensorCopy {
    pub operation: Operation,
    pub rank: usize,
    /// For each of a map's kinds of element, what a reduction does to one.
    pub reductions: Vec<Option<(Type, AtomicFunction)>>,
}

/// As much of a computation as the analysis of addresses follows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Algebra {
    Move,
    Add,
    Subtract,
    Multiply,
    MultiplyAdd,
    ShiftLeft,
    And,
    Or,
    Xor,
    /// Whether two integers are in some order.
    Compare(Integer),
    /// An integer's quotient, remainder or shift to the right, or the high half of its product.
    Divide(Integer),
    /// One of its first two operands.
    Select,
    /// Float arithmetic that names no rounding, so that ptxas may fuse it. Lowering has a list of these.
    Unrounded(usize),
    /// The address of a shared or constant variable, plus this offset.
    Variable(usize, u64),
    Other,
}

#[derive(Clone)]
pub(crate) struct Access {
    pub kind: AccessKind,
    /// `None` is generic.
    pub space: Option<Space>,
    pub offset: u64,
    pub element: Type,
    pub elements: u8,
    pub hints: Hints,
    /// Volatile or atomic, so that it sees what other threads write.
    pub is_ordered: bool,
    /// It is made as it is written, even if nothing uses its result.
    pub is_volatile: bool,
    /// A function's parameters live in registers on a GPU, and leave no record.
    pub is_traced: bool,
    /// The shared or constant variable that the address derives from.
    pub variable: Option<usize>,
    /// A load that only looks before an atomic updates the word, and so does no harm if it is out of date.
    pub is_peek: bool,
    /// A load of a word that only some of the threads which load it go on to store, as Triton makes for a small tensor.
    pub is_replicated: bool,
    /// In a load that was joined from others, the offset of a word that nothing asked for.
    pub gap: Option<u8>,
}

#[derive(Clone)]
pub(crate) enum AccessKind {
    Load,
    Store,
    Atomic(Atomic),
    Prefetch,
    /// Reads the source, the shared destination, and how many bytes are not zeros.
    Copy,
    /// Reads a texture's handle in place of an address, and then the point.
    Texture(Fetch),
    MatrixLoad {
        transposed: bool,
    },
    MatrixStore {
        transposed: bool,
    },
}

#[derive(Clone)]
pub(crate) struct Atomic {
    pub in_global: AtomicFunction,
    pub in_shared: AtomicFunction,
    pub change: Change,
    pub acquires: bool,
    pub senders: Senders,
}

/// The kinds of atomic that ptxas treats differently.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    AddOne,
    Add,
    /// An integer's minimum or maximum, or logic.
    Select,
    /// Counts up or down, to a limit.
    Wrap,
    Float,
    Exchange,
    CompareAndSwap,
}

/// Who sends an atomic to memory.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Senders {
    Lanes,
    /// One lane, for all that are active.
    Leader,
    /// The same, but only if all 32 are.
    LeaderOfFullWarp,
    /// All lanes, which shared memory counts for each address.
    Counted,
}

#[derive(Clone, Copy)]
pub(crate) enum Exchange {
    /// Also reads the lane to take from.
    Shuffle,
    Ballot,
    /// The lanes with an equal value.
    Match,
    Reduce(fn(u64, u64) -> u64),
    Transpose,
    /// The lanes that take part, once they are all there.
    Gather,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Signal {
    /// Reads the arrivals in a phase.
    Initialise,
    /// Reads the arrivals and the bytes to expect. With `drops`, later phases need that many fewer.
    Arrive { drops: bool },
    /// Reads the same, and takes effect when the warp's copies are done.
    ArriveAfterCopies,
    /// Reads the parity of the phase to test.
    Test,
}

/// A tensor-core instruction. It reads the registers of A, B and C.
#[derive(Clone)]
pub(crate) struct Product {
    /// One warp's M, N and K.
    pub shape: [usize; 3],
    /// Of A, B, C and the result.
    pub types: [Type; 4],
    pub saturates: bool,
    /// For A and B, if a descriptor points at it in shared memory: whether it lies transposed.
    pub in_shared: [Option<bool>; 2],
    pub negates: bool,
    /// A `wgmma` last reads whether to add C.
    pub is_asynchronous: bool,
}

#[derive(Clone)]
pub(crate) struct Call {
    pub caller: usize,
    pub arguments: Vec<Field>,
    pub results: Vec<Field>,
}

impl Guard {
    pub(crate) fn inverse(self) -> Self {
        Self { negated: !self.negated, ..self }
    }
}

impl Access {
    pub(crate) fn plain(kind: AccessKind, space: Option<Space>, element: Type, elements: usize) -> Self {
        let (hints, elements) = (Hints::default(), elements as u8);
        Self {
            kind,
            space,
            offset: 0,
            element,
            elements,
            hints,
            is_ordered: false,
            is_volatile: false,
            is_traced: true,
            variable: None,
            is_peek: false,
            is_replicated: false,
            gap: None,
        }
    }

    /// Bytes for each lane.
    pub(crate) fn width(&self) -> u64 {
        match self.kind {
            AccessKind::MatrixLoad { .. } | AccessKind::MatrixStore { .. } => 16,
            _ => self.element.bytes() * u64::from(self.elements),
        }
    }

    pub(crate) fn operation(&self, has_no_result: bool) -> Operation {
        match self.kind {
            AccessKind::Load | AccessKind::Texture(_) => Operation::Load,
            AccessKind::Store => Operation::Store,
            AccessKind::Atomic(Atomic { change, acquires, .. }) => {
                let must_answer = acquires || matches!(change, Change::Exchange | Change::CompareAndSwap);
                // Only an instruction for global memory has a form without an answer.
                let reduces = has_no_result && !must_answer && self.space == Some(Space::Global);
                if reduces { Operation::Reduction } else { Operation::Atomic }
            }
            AccessKind::Prefetch => Operation::Prefetch,
            AccessKind::Copy => Operation::AsyncCopy,
            AccessKind::MatrixLoad { .. } => Operation::MatrixLoad,
            AccessKind::MatrixStore { .. } => Operation::MatrixStore,
        }
    }

    pub(crate) fn atomic(&self) -> Option<&Atomic> {
        if let AccessKind::Atomic(atomic) = &self.kind { Some(atomic) } else { None }
    }

    /// Whether it is an atomic that `space` has no instruction for, and so a loop around a compare-and-swap.
    pub(crate) fn is_swap_loop(&self, space: Space) -> bool {
        self.atomic().is_some_and(|atomic| match atomic.change {
            _ if self.width() < 4 => true,
            Change::Exchange | Change::CompareAndSwap => false,
            change => space == Space::Shared && (change == Change::Float || self.width() > 4),
        })
    }

    pub(crate) fn is_load(&self) -> bool {
        matches!(self.kind, AccessKind::Load | AccessKind::MatrixLoad { .. } | AccessKind::Texture(_))
    }
}

impl Product {
    /// How many of each of A, B, C and the result's registers a lane has.
    pub(crate) fn registers(&self) -> [usize; 4] {
        let [m, n, k] = self.shape;
        let count = |part: usize, values: usize| match self.in_shared.get(part) {
            Some(Some(_)) => 1,
            _ => values * self.types[part].bits.min(32) as usize / 32 / crate::trace::LANES,
        };
        [count(0, m * k), count(1, k * n), count(2, m * n), count(3, m * n)]
    }

    /// In units of 256 half-precision multiply-adds.
    pub(crate) fn work(&self) -> u32 {
        let weight = if self.types[0].bits == 64 { 256 } else { self.types[0].bits };
        (self.shape.iter().product::<usize>() as u32 * weight / 16).div_ceil(256)
    }

    /// What a `wgmma` leaves in the trace. Four warps read A together.
    pub(crate) fn operation(&self) -> Operation {
        let [m, n, k] = self.shape;
        let bytes = |side: usize, rows: usize| {
            self.in_shared[side].map_or(0, |_| (rows * k) as u32 * self.types[side].bits / 8)
        };
        Operation::MatrixMultiply { work: self.work(), a_bytes: bytes(0, 4 * m), b_bytes: bytes(1, n), commits: false }
    }
}

impl Op<'_> {
    /// An operation without operands, on the same line.
    pub(crate) fn beside(&self, action: Action) -> Self {
        Self {
            action,
            reads: Vec::new(),
            writes: Vec::new(),
            guard: None,
            policy: None,
            cost: &[],
            place: None,
            ..*self
        }
    }

    pub(crate) fn access(&self) -> Option<&Access> {
        if let Action::Access(access) = &self.action { Some(access) } else { None }
    }

    /// Its sources, its guard and its policy.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = Slot> {
        self.reads.iter().copied().chain(self.guard.map(|guard| guard.predicate)).chain(self.policy)
    }

    pub(crate) fn slots_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        let guard = self.guard.as_mut().map(|guard| &mut guard.predicate);
        self.reads.iter_mut().chain(guard).chain(&mut self.policy).chain(&mut self.writes)
    }

    pub(crate) fn algebra(&self) -> Option<Algebra> {
        if let Action::Compute(_, algebra) = self.action { Some(algebra) } else { None }
    }

    pub(crate) fn targets(&mut self) -> &mut [Target] {
        match &mut self.action {
            Action::Branch { target, .. } | Action::Jump(target) | Action::Repeat { target, .. } => {
                std::slice::from_mut(target)
            }
            Action::Switch(targets) => targets,
            _ => &mut [],
        }
    }

    /// Whether straight-line code ends here.
    pub(crate) fn ends_run(&self) -> bool {
        use Action::*;
        matches!(
            self.action,
            Label(_) | Branch { .. } | Switch(_) | Jump(_) | Repeat { .. } | Call(_) | Return | Exit | Trap
        )
    }
}
