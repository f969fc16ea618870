//! Runs blocks on several threads, with the same result as one after another.
//!
//! Each thread runs a batch's tasks against memory that nothing changes, and keeps a [`Journal`] of each. The journals
//! are then committed in the order of their blocks, and are written to the trace while the next batch runs.

use std::{
    ops::Range,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use super::{Machine, Run, View, audit::Attention, journal::Journal, tracer::Sink};
use crate::{
    Error, Result,
    source::ptx::{
        code::{Action, Op, Service},
        memory::Memory,
    },
    trace::{Operation, Space},
};

/// A task has about so many warp instructions, which take a few milliseconds.
const TASK_INSTRUCTIONS: u64 = 50_000;
const TASKS_FOR_THREAD: u64 = 4;
/// The journals of one batch take about this much at most, and two batches are kept.
const BATCH_BYTES: u64 = 512 << 20;
/// What a warp instruction leaves in a journal at first guess.
const INSTRUCTION_BYTES: u64 = 32;
/// After so many tasks that had to run again, blocks evidently depend on each other.
const MOST_SETBACKS: u32 = 4;

/// Whether nothing but plain accesses can pass between it and other blocks.
fn keeps_to_itself(op: &Op) -> bool {
    match &op.action {
        Action::Access(access) => {
            !access.is_ordered
                || access.space == Some(Space::Shared)
                || access.operation(op.writes.is_empty()) == Operation::Reduction
        }
        Action::BulkCopy(operation, _) => *operation != Operation::BulkReduction,
        Action::TensorCopy(copy) => copy.operation != Operation::BulkReduction,
        Action::Mark(operation) => !matches!(operation, Operation::Invalidate),
        Action::Yield { to_blocks } => !to_blocks,
        Action::Service(service, _) => *service == Service::FailAssertion,
        Action::Clock | Action::EditMap(_) => false,
        _ => true,
    }
}

/// Takes tasks until there are none left. A task that fails has no whole journal, and runs again in its turn.
fn work<'a>(run: Run<'a>, memory: &Memory, attention: &[Attention], tasks: &[Task<'a>], next: &AtomicUsize) {
    let mut machine = Machine::new(run, View::Frozen(memory), Sink::Journal(Journal::default()), &|_, _| true);
    while let Some(task) = tasks.get(next.fetch_add(1, Relaxed)) {
        let Ok(mut place) = task.journal.lock() else { return };
        let mut journal = std::mem::take(&mut *place);
        journal.reset(&run, attention);
        machine.tracer.sink = Sink::Journal(journal);
        let ran = task.blocks.clone().try_for_each(|block| machine.run_alone(block));
        let Sink::Journal(journal) = &mut machine.tracer.sink else { return };
        if ran.is_err() || journal.is_void {
            return next.store(tasks.len(), Relaxed);
        }
        *place = std::mem::take(journal);
        (place.faults, place.shared_reached) = (std::mem::take(&mut machine.faults), machine.shared_reached);
        place.is_whole = true;
    }
}

struct Task<'a> {
    blocks: Range<u64>,
    journal: Mutex<Journal<'a>>,
}

impl<'a> Machine<'a, '_, '_> {
    pub(super) fn may_run_in_parallel(&self) -> bool {
        self.run.threads > 1 && !self.program.uses_cluster && self.program.ops.iter().all(keeps_to_itself)
    }

    pub(super) fn run_in_parallel(&mut self) -> Result<()> {
        let (blocks, mut next, mut alone_until, mut setbacks) = (self.run.launch.blocks(), 0, 1, 0);
        while next < blocks {
            // A block that runs in its turn shows how long one takes, and which arrays the launch writes to.
            let before = self.tracer.executed;
            self.run_alone(next)?;
            let instructions = (self.tracer.executed - before).max(1);
            next += 1;
            let is_worthwhile = instructions.saturating_mul(blocks - next) >= 2 * TASK_INSTRUCTIONS
                && instructions * INSTRUCTION_BYTES <= BATCH_BYTES / 2;
            if next >= alone_until && setbacks < MOST_SETBACKS && is_worthwhile {
                Range { start: next, end: alone_until } = self.run_batches(next, instructions)?;
                setbacks += 1;
            }
        }
        Ok(())
    }

    /// Goes on from block `next` until a task has to run again, and returns that task's blocks.
    fn run_batches(&mut self, mut next: u64, block_instructions: u64) -> Result<Range<u64>> {
        let (run, blocks) = (self.run, self.run.launch.blocks());
        let (View::Own(memory), Sink::Direct(recorder)) = (&mut self.memory, &mut self.tracer.sink) else {
            return Ok(next..blocks);
        };
        let mut spare = Vec::new();
        let task_blocks = TASK_INSTRUCTIONS.div_ceil(block_instructions);
        let mut task_bytes = task_blocks * block_instructions * INSTRUCTION_BYTES;
        let (mut committed, mut setback) = (Vec::<Journal>::new(), None);
        while !committed.is_empty() || next < blocks && setback.is_none() {
            if !(self.progress)(next, blocks) {
                return Err(Error::interrupted());
            }
            let count = (BATCH_BYTES / task_bytes.max(1)).clamp(1, TASKS_FOR_THREAD * run.threads as u64);
            let firsts =
                (next..blocks).step_by(task_blocks as usize).take(if setback.is_none() { count as usize } else { 0 });
            let task = |first: u64| Task {
                blocks: first..blocks.min(first + task_blocks),
                journal: Mutex::new(spare.pop().unwrap_or_default()),
            };
            let (tasks, taken, frozen) = (Vec::from_iter(firsts.map(task)), AtomicUsize::new(0), &**memory);
            let attention =
                Vec::from_iter(recorder.audit.uses.iter().zip(&frozen.arrays).map(|(own, array)| own.attention(array)));
            thread::scope(|scope| {
                let work = || work(run, frozen, &attention, &tasks, &taken);
                (1..run.threads.min(tasks.len() + 1))
                    .for_each(|_| _ = thread::Builder::new().spawn_scoped(scope, work));
                committed.iter().try_for_each(|journal| journal.replay(&run, frozen, recorder)).map(|()| work())
            })?;
            spare.append(&mut committed);
            for Task { blocks, journal } in tasks {
                let mut journal = journal.into_inner().unwrap_or_default();
                if !std::mem::take(&mut journal.is_whole) || !journal.commit(run.program, memory) {
                    setback = Some(blocks);
                    break;
                }
                self.faults.merge(std::mem::take(&mut journal.faults));
                self.shared_reached = self.shared_reached.max(journal.shared_reached);
                (next, task_bytes) = (blocks.end, journal.bytes() as u64);
                committed.push(journal);
            }
        }
        Ok(setback.unwrap_or(blocks..blocks))
    }
}
