//! Runs a program: block after block, and within a block each warp until it has to wait for another.

mod access;
mod barriers;
mod calls;
mod copies;
mod exchange;
mod faults;
mod paths;
mod regions;
mod shape;
mod tensor;
mod tracer;
mod transfer;

use barriers::Barriers;
use faults::Faults;
use paths::{Pause, Plain, Warp};
use shape::Shape;
use tracer::Tracer;

use super::{
    code::{Op, Program, special},
    memory::{self, Memory, SHARED_START},
    rows::Row,
    syntax::Module,
};
use crate::{
    Error, Progress, Result,
    text::count,
    trace::{KernelWriter, LANES, Launch},
};

/// What a launch needs beside its program.
pub(crate) struct Run<'a> {
    pub launch: &'a Launch,
    pub module: &'a Module,
    pub memory: &'a mut Memory,
    /// Where a block's shared memory ends.
    pub shared_end: u64,
    /// For each block.
    pub max_instructions: u64,
    pub progress: Progress<'a>,
}

pub(crate) struct Ended<'a> {
    pub writer: KernelWriter<'a>,
    /// The end of the last byte of shared memory that was touched.
    pub shared_reached: u64,
    pub faults: Vec<String>,
}

struct Machine<'a, 'w> {
    run: Run<'a>,
    program: &'a Program<'a>,
    plain: Vec<Option<Plain<'a>>>,
    tracer: Tracer<'a, 'w>,
    faults: Faults<'a>,
    /// For each operation, that of its latest access.
    shapes: Vec<Option<Box<Shape>>>,
    block: u64,
    /// The count of instructions at which the block has run for too long.
    deadline: u64,
    barriers: Barriers,
    shared: Vec<u8>,
    shared_reached: u64,
    /// Every thread's stack, one after another.
    local: Vec<u8>,
}

/// A position in a grid or block, from its number.
fn coordinates(number: u64, sides: [u32; 3]) -> [u64; 3] {
    let [x, y, _] = sides.map(u64::from);
    [number % x, number / x % y, number / x / y]
}

pub(crate) fn execute<'a, 'w>(program: &'a Program<'a>, run: Run<'a>, writer: KernelWriter<'w>) -> Result<Ended<'w>> {
    let launch = run.launch;
    let mut warps: Vec<_> = (0..launch.warps()).map(|number| Warp::new(number, program, launch)).collect();
    let mut machine = Machine {
        program,
        tracer: Tracer::new(program, run.module, writer, warps.len()),
        plain: program.ops.iter().map(Plain::of).collect(),
        faults: Faults::default(),
        shapes: vec![None; program.ops.len()],
        block: 0,
        deadline: 0,
        barriers: Barriers::default(),
        shared: memory::zeros(run.shared_end)?,
        shared_reached: SHARED_START,
        local: memory::zeros(program.stack_bytes * (warps.len() * LANES) as u64)?,
        run,
    };
    for block in 0..launch.blocks() {
        machine.run_block(block, &mut warps)?;
    }
    Ok(Ended {
        faults: machine.faults.describe(),
        shared_reached: machine.shared_reached,
        writer: machine.tracer.writer,
    })
}

impl Machine<'_, '_> {
    fn run_block(&mut self, block: u64, warps: &mut [Warp]) -> Result<()> {
        let launch = self.run.launch;
        (self.block, self.deadline) = (block, self.tracer.executed.saturating_add(self.run.max_instructions));
        self.tracer.writer.begin_block(block)?;
        self.shared[..self.shared_reached as usize].fill(0);
        self.barriers.reset(warps.len());
        for warp in &mut *warps {
            warp.restart(launch);
            for (slot, index) in special::BLOCK.into_iter().zip(coordinates(block, launch.grid)) {
                warp.registers[slot as usize] = Row::splat(index);
            }
        }
        while self.barriers.any_live() {
            if !(self.run.progress)(block, launch.blocks()) {
                return Err(Error::interrupted());
            }
            let mut any_ran = false;
            for number in 0..warps.len() {
                if self.barriers.may_run(number) {
                    any_ran = true;
                    match self.run_warp(&mut warps[number])? {
                        Pause::Yielded => {}
                        Pause::AtBarrier => self.arrive(&mut warps[number])?,
                        Pause::Ended => self.barriers.leave(number),
                    }
                    self.release_barriers(warps);
                }
            }
            if !any_ran {
                return Err(self.deadlock(warps));
            }
        }
        Ok(())
    }

    /// As in `thread 3 of block (1, 2)`.
    fn thread(&self, warp: usize, lane: usize) -> String {
        let shown = |number: u64, sides: [u32; 3]| match (coordinates(number, sides), sides) {
            ([x, ..], [_, 1, 1]) => x.to_string(),
            ([x, y, _], [.., 1]) => format!("({x}, {y})"),
            ([x, y, z], _) => format!("({x}, {y}, {z})"),
        };
        let Launch { grid, block, .. } = *self.run.launch;
        format!("thread {} of block {}", shown((warp * LANES + lane) as u64, block), shown(self.block, grid))
    }

    /// An error that the first lane of `mask` ran into.
    #[cold]
    fn stopped(&self, op: &Op, warp: &Warp, mask: u32, message: &str) -> Error {
        let thread = self.thread(warp.number, mask.trailing_zeros() as usize % LANES);
        self.run.module.error(op.position, format!("{thread} {message}"))
    }

    #[inline]
    fn check_deadline(&self, op: &Op, warp: &Warp, mask: u32, polls: bool) -> Result<()> {
        if self.tracer.executed <= self.deadline {
            return Ok(());
        }
        let cure = match polls {
            true => "It waits for another thread, and blocks run one after another, so a later block cannot help it",
            false => "If the loop does end, raise --max-instructions",
        };
        let limit = count(self.run.max_instructions);
        Err(self.stopped(
            op,
            warp,
            mask,
            &format!("is still looping after its block ran {limit} warp instructions. {cure}"),
        ))
    }
}
