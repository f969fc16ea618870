//! Runs a program: each warp until it has to wait for another.

mod access;
mod atomics;
mod barriers;
mod blocks;
mod calls;
mod copies;
mod exchange;
mod faults;
mod mbarriers;
mod order;
mod paths;
mod regions;
mod shape;
mod slopes;
mod steering;
mod tensor;
mod tracer;
mod transfer;

use blocks::{Block, Stall};
use faults::Faults;
pub(crate) use faults::tells_of_fault;
use paths::{Plain, Warp};
use shape::Shape;
use slopes::Slopes;
pub(crate) use steering::Steering;
use tracer::Tracer;

use super::{
    code::{Op, Program},
    memory::{Memory, SHARED_START},
    syntax::Module,
};
use crate::{
    Error, Result,
    base::{Progress, text::count},
    trace::{KernelWriter, LANES, Launch},
};

const MAY_END: &str = "If the loop does end, raise --max-instructions";
const WAITS_IN_VAIN: &str = "It waits for another thread, which does not write what it waits for";
const UNTIMED_WAITS: &str = "Warps wait for each other by polling global memory. Only a few of their tries are traced, so the cycles may be too few.";

/// What a launch needs beside its program.
pub(crate) struct Run<'a> {
    pub launch: &'a Launch,
    pub module: &'a Module,
    pub memory: &'a mut Memory,
    /// Where a block's shared memory ends.
    pub shared_end: u64,
    /// How many blocks the GPU runs at once.
    pub resident_blocks: usize,
    /// For each block.
    pub max_instructions: u64,
    /// With it, a block may stand for others that do the same, which then do not run.
    pub steering: Option<&'a Steering>,
    pub progress: Progress<'a>,
}

pub(crate) struct Ended<'a> {
    pub writer: KernelWriter<'a>,
    /// The end of the last byte of shared memory that was touched.
    pub shared_reached: u64,
    pub notes: Vec<String>,
    /// Whether all blocks ran, so that memory holds their results.
    pub ran_all: bool,
}

struct Machine<'a, 'w> {
    run: Run<'a>,
    program: &'a Program<'a>,
    plain: Vec<Option<Plain<'a>>>,
    tracer: Tracer<'a, 'w>,
    /// While the running block may stand for others.
    slopes: Option<Box<Slopes>>,
    faults: Faults<'a>,
    /// For each operation, that of its latest access.
    shapes: Vec<Option<Box<Shape>>>,
    /// The one that is running.
    block: Block,
    /// The count of instructions at which the block has run for too long.
    deadline: u64,
    shared_reached: u64,
    /// How often the block has looked for what other SMs wrote, in this turn.
    glances: u32,
    /// The time of the warp that is furthest ahead.
    latest: u64,
    stall: Stall,
    /// Whether any warp has polled global memory and seen no change.
    has_waited: bool,
}

/// A position in a grid or block, from its number.
fn coordinates(number: u64, sides: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = sides.map(u64::from);
    [number % x, number / x % y, number / x / y]
}

pub(crate) fn execute<'a, 'w>(program: &'a Program<'a>, run: Run<'a>, writer: KernelWriter<'w>) -> Result<Ended<'w>> {
    let mut machine = Machine {
        program,
        tracer: Tracer::new(program, run.module, writer, run.resident_blocks * run.launch.warps()),
        plain: program.ops.iter().map(Plain::of).collect(),
        slopes: None,
        faults: Faults::default(),
        shapes: vec![None; program.ops.len()],
        block: Block::default(),
        deadline: 0,
        shared_reached: SHARED_START,
        glances: 0,
        latest: 0,
        stall: Stall::default(),
        has_waited: false,
        run,
    };
    let extension = match machine.run.steering {
        Some(steering) => machine.run_regions(steering)?.note(),
        None => machine.run_grid().map(|()| None)?,
    };
    Ok(Ended {
        ran_all: extension.is_none(),
        notes: machine
            .faults
            .describe()
            .into_iter()
            .chain(machine.has_waited.then(|| UNTIMED_WAITS.to_owned()))
            .chain(extension)
            .collect(),
        shared_reached: machine.shared_reached,
        writer: machine.tracer.writer,
    })
}

impl Machine<'_, '_> {
    /// As in `thread 3 of block (1, 2)`.
    fn thread(&self, warp: usize, lane: usize) -> String {
        let shown = |number: u64, sides: [u32; 3]| match (coordinates(number, sides), sides) {
            ([x, ..], [_, 1, 1]) => x.to_string(),
            ([x, y, _], [.., 1]) => format!("({x}, {y})"),
            ([x, y, z], _) => format!("({x}, {y}, {z})"),
        };
        let Launch { grid, block, .. } = *self.run.launch;
        format!("thread {} of block {}", shown((warp * LANES + lane) as u64, block), shown(self.block.number, grid))
    }

    /// An error that the first lane of `mask` ran into.
    #[cold]
    fn stopped(&self, op: &Op, warp: &Warp, mask: u32, message: &str) -> Error {
        let thread = self.thread(warp.number, mask.trailing_zeros() as usize % LANES);
        self.run.module.error(op.position, format!("{thread} {message}"))
    }

    #[inline]
    fn check_deadline(&self, op: &Op, warp: &Warp, mask: u32, cure: &str) -> Result<()> {
        if self.tracer.executed <= self.deadline {
            return Ok(());
        }
        let limit = count(self.run.max_instructions);
        Err(self.stopped(
            op,
            warp,
            mask,
            &format!("is still looping after its block ran {limit} warp instructions. {cure}"),
        ))
    }
}
