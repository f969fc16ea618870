//! Writes the trace as warps run.

use hashbrown::HashMap;

use super::{
    Run,
    audit::Audit,
    journal::{Entry, Journal},
};
use crate::{
    Result,
    record::{extension::Region, step_builder::StepBuilder, stretches::Stretches},
    source::ptx::{
        code::{Action, Change, Op, Senders},
        rows::Slot,
        syntax::Module,
    },
    trace::{
        Class, Hints, Instruction, InstructionId, KernelWriter, L2Policy, Lanes, Mbarrier, Operand, Operation, Site,
        Space, Update,
    },
};

const INSTRUCTION_BYTES: u64 = 16;
const MOST_JOURNAL_BYTES: usize = 512 << 20;

/// How a stretch of code ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Outcome {
    /// Without a record.
    Passed {
        is_divergent: bool,
    },
    Access(Space, Option<L2Policy>),
    Bulk(Operation, Option<L2Policy>),
    Control(Operation),
    /// An arrival at an mbarrier that may be another block's.
    InCluster(Mbarrier),
    /// With its width.
    Texel(u8),
    Swap(Space, SwapStep),
}

/// The parts of a loop around a compare-and-swap, which stands for one atomic.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum SwapStep {
    Load,
    Swap,
    /// Waits for the answer, and leaves no record.
    Check,
}

/// The operations that a warp ran since it was last heard of.
#[derive(Clone, Copy)]
pub(super) struct Stretch {
    /// In its block, and among those of all the blocks that run at once.
    warp: u16,
    seated_warp: u16,
    from: u32,
    /// The operation that ends it. If that is before `from`, it leaves one more record.
    pub end: u32,
    outcome: Outcome,
}

/// Follows the running warp through the code.
pub(super) struct Tracer<'a, 'w> {
    pub sink: Sink<'a, 'w>,
    /// Operations so far, in all blocks.
    pub executed: u64,
    /// The running block's first warp, among those of all the blocks that run at once.
    pub first_warp: usize,
    /// The running warp, and its first operation that is in no stretch yet.
    warp: usize,
    from: u32,
}

#[expect(clippy::large_enum_variant, reason = "there is one for each thread")]
pub(super) enum Sink<'a, 'w> {
    Direct(Box<Recorder<'a, 'w>>),
    Journal(Journal<'a>),
}

/// Takes what blocks did, in their order.
pub(super) struct Recorder<'a, 'w> {
    pub writer: KernelWriter<'w>,
    pub audit: Audit<'a>,
    code: Code<'a>,
    stretches: Stretches<Slot, Outcome>,
}

struct Code<'a> {
    ops: &'a [Op<'a>],
    module: &'a Module,
    /// Where each operation would be in machine code.
    addresses: Vec<u64>,
    /// A register beyond the program's own, for the word in a loop around a compare-and-swap.
    spare: Slot,
    /// The operation behind each instruction of the trace that accesses memory.
    op_of: HashMap<InstructionId, u32>,
}

fn leaves_record(op: &Op) -> bool {
    use Action::*;
    matches!(
        op.action,
        Barrier { .. }
            | ClusterBarrier { .. }
            | Signal(_)
            | BulkCopy(..)
            | TensorCopy(_)
            | Mark(_)
            | Branch { .. }
            | Predicated
            | Switch(_)
            | Exit
    ) || matches!(&op.action, Multiply(product) if product.is_asynchronous)
        || op.access().is_some_and(|access| access.is_traced)
}

impl<'a, 'w> Tracer<'a, 'w> {
    pub(super) fn new(sink: Sink<'a, 'w>) -> Self {
        Self { sink, executed: 0, first_warp: 0, warp: 0, from: 0 }
    }

    /// For work that is never given to other threads.
    pub(super) fn recorder(&mut self) -> &mut Recorder<'a, 'w> {
        let Sink::Direct(recorder) = &mut self.sink else { unreachable!("only independent blocks have a journal") };
        recorder
    }

    /// Whether its journal has grown so large that its blocks had better run in their turn.
    pub(super) fn has_overflowed(&self) -> bool {
        matches!(&self.sink, Sink::Journal(journal) if journal.bytes() > MOST_JOURNAL_BYTES)
    }

    pub(super) fn begin_block(&mut self, block: u64) -> Result<()> {
        match &mut self.sink {
            Sink::Direct(recorder) => recorder.writer.begin_block(block)?,
            Sink::Journal(journal) => journal.entries.push(Entry::BeginBlock(block)),
        }
        Ok(())
    }

    /// A warp goes on at `from`. What it ran before has been passed or recorded.
    #[inline]
    pub(super) fn resume(&mut self, warp: usize, from: u32) {
        (self.warp, self.from) = (warp, from);
    }

    /// The warp ran the operations before `end`.
    #[inline]
    pub(super) fn pass(&mut self, end: u32, is_divergent: bool) -> Result<()> {
        if self.from >= end { Ok(()) } else { self.record(end, Outcome::Passed { is_divergent }, 0, &Operand::None) }
    }

    /// The warp ran up to the operation at `at`, which leaves a record, or one more.
    #[inline]
    pub(super) fn record(&mut self, at: u32, outcome: Outcome, mask: u32, operand: &Operand) -> Result<()> {
        let stretch = self.advance(at, outcome);
        match &mut self.sink {
            Sink::Direct(recorder) => recorder.record(stretch, mask, operand)?,
            Sink::Journal(journal) => {
                let operand = (!matches!(operand, Operand::None)).then(|| Box::new(operand.clone()));
                journal.entries.push(Entry::Record(stretch, mask, operand));
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn record_lanes(&mut self, at: u32, outcome: Outcome, base: u64, lanes: &Lanes) -> Result<()> {
        let stretch = self.advance(at, outcome);
        match &mut self.sink {
            Sink::Direct(recorder) => recorder.record_lanes(stretch, base, lanes)?,
            Sink::Journal(journal) => journal.add_lanes(stretch, base, lanes),
        }
        Ok(())
    }

    pub(super) fn exit(&mut self, at: u32, mask: u32, ends_warp: bool) -> Result<()> {
        self.record(at, Outcome::Control(Operation::Exit), mask, &Operand::None)?;
        match &mut self.sink {
            Sink::Direct(recorder) if ends_warp => recorder.end_warp(self.first_warp + self.warp),
            Sink::Journal(journal) if ends_warp => journal.entries.push(Entry::EndWarp(self.warp)),
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn advance(&mut self, end: u32, outcome: Outcome) -> Stretch {
        let own = u32::from(!matches!(outcome, Outcome::Passed { .. }));
        let from = std::mem::replace(&mut self.from, end + own);
        self.executed += u64::from(end.saturating_sub(from) + own);
        Stretch { warp: self.warp as u16, seated_warp: (self.first_warp + self.warp) as u16, from, end, outcome }
    }
}

impl<'a, 'w> Recorder<'a, 'w> {
    pub(super) fn new(run: &Run<'a>, writer: KernelWriter<'w>, audit: Audit<'a>) -> Self {
        let (ops, slots, module) = (&run.program.ops, run.program.slots, run.module);
        let size =
            |op: &Op| op.cost.iter().map(|&(_, count)| u64::from(count)).sum::<u64>().max(leaves_record(op).into());
        let addresses =
            ops.iter().scan(0, |next, op| Some(std::mem::replace(next, *next + INSTRUCTION_BYTES * size(op))));
        let code = Code { ops, module, addresses: addresses.collect(), spare: slots as Slot, op_of: HashMap::new() };
        let warps = run.seats() * run.launch.warps();
        Self {
            writer,
            audit,
            code,
            stretches: Stretches::new(StepBuilder::with_registers(slots + 1), ops.len(), warps),
        }
    }

    #[inline]
    pub(super) fn record(&mut self, stretch: Stretch, mask: u32, operand: &Operand) -> Result<()> {
        self.record_with(stretch, |writer, warp, site| writer.record(warp, site, mask, operand))
    }

    #[inline(always)]
    pub(super) fn record_lanes(&mut self, stretch: Stretch, base: u64, lanes: &Lanes) -> Result<()> {
        self.record_with(stretch, |writer, warp, site| writer.record_lanes(warp, site, base, lanes))
    }

    #[inline(always)]
    fn record_with(
        &mut self,
        Stretch { warp, seated_warp, from, end, outcome }: Stretch,
        write: impl FnOnce(&mut KernelWriter, usize, Site) -> Result<()>,
    ) -> Result<()> {
        let Self { stretches, code, writer, .. } = self;
        let fold = |step_builder: &mut _, stretch| code.fold(step_builder, writer, stretch);
        let site = stretches.advance(seated_warp.into(), (from, end, outcome), fold)?;
        site.map_or(Ok(()), |site| write(writer, warp.into(), site))?;
        if from > end && !matches!(outcome, Outcome::Swap(..)) {
            writer.uncount_instruction();
        }
        Ok(())
    }

    pub(super) fn end_warp(&mut self, seated_warp: usize) {
        self.stretches.end_warp(seated_warp);
    }

    /// The block that has ended stands for those of `region`.
    pub(super) fn extend_block(&mut self, region: &Region) {
        let slopes = self.code.op_of.iter().map(|(&instruction, &at)| (instruction, region.slope_of(at as usize)));
        self.writer.extend_block(region.lengths(), slopes);
    }
}

impl Code<'_> {
    #[cold]
    fn fold(
        &mut self,
        step_builder: &mut StepBuilder<Slot>,
        writer: &mut KernelWriter,
        (from, end, outcome): (u32, u32, Outcome),
    ) -> Result<Option<Site>> {
        let before = step_builder.instructions();
        self.ops[from.min(end) as usize..end as usize].iter().for_each(|op| fold_arithmetic(step_builder, op));
        if outcome == (Outcome::Passed { is_divergent: true }) {
            step_builder.diverged_for(step_builder.instructions() - before);
        }
        let instruction = match outcome {
            Outcome::Passed { .. } if !step_builder.is_full() => return Ok(None),
            Outcome::Passed { .. } => Instruction::control(Operation::Nothing),
            Outcome::Swap(space, step) => return self.fold_swap(step_builder, writer, end, space, step),
            _ => self.instruction(end, outcome),
        };
        let op = self.ops.get(end as usize).filter(|_| !matches!(outcome, Outcome::Passed { .. }));
        op.inspect(|op| step_builder.read(&op.inputs().collect::<Vec<_>>()));
        if op.is_some_and(|op| matches!(op.action, Action::Branch { .. } | Action::Switch(_))) {
            step_builder.branch();
        }
        let loaded = op.filter(|_| instruction.returns_value());
        let is_shared = instruction.space == Space::Shared;
        let id = writer.instruction(instruction);
        self.op_of.extend(matches!(outcome, Outcome::Access(..) | Outcome::Bulk(..)).then_some((id, end)));
        let site = step_builder.take(|steps| writer.site(id, steps))?;
        loaded.inspect(|op| step_builder.loaded(is_shared, &op.writes));
        Ok(Some(site))
    }

    fn fold_swap(
        &mut self,
        step_builder: &mut StepBuilder<Slot>,
        writer: &mut KernelWriter,
        at: u32,
        space: Space,
        step: SwapStep,
    ) -> Result<Option<Site>> {
        let (op, word) = (&self.ops[at as usize], [self.spare]);
        step_builder.read(&if step == SwapStep::Load { op.inputs().collect() } else { word.to_vec() });
        if step != SwapStep::Load {
            step_builder.arithmetic(Class::Integer, 0, &word);
            step_builder.read(&word);
        }
        if step == SwapStep::Check {
            step_builder.arithmetic(Class::Control, 0, &[]);
            step_builder.pass_on(&[], &op.writes);
            return Ok(None);
        }
        let id = writer.instruction(self.instruction(at, Outcome::Swap(space, step)));
        self.op_of.insert(id, at);
        let site = step_builder.take(|steps| writer.site(id, steps))?;
        step_builder.loaded(space == Space::Shared, &word);
        Ok(Some(site))
    }

    fn instruction(&self, at: u32, outcome: Outcome) -> Instruction {
        let op = &self.ops[at as usize];
        let mut instruction = match (outcome, op.access()) {
            (Outcome::Access(space, _), Some(access)) => {
                let operation = access.operation(op.writes.is_empty());
                let update = match access.atomic() {
                    Some(atomic) if atomic.senders == Senders::Counted => Update::CountLanes,
                    Some(atomic) if atomic.change == Change::Float => Update::Float,
                    _ => Update::Integer,
                };
                Instruction {
                    hints: access.hints,
                    update,
                    ..Instruction::access(operation, space, access.width() as u8)
                }
            }
            (Outcome::Swap(space, step), Some(access)) => {
                let (operation, hints) = if step == SwapStep::Load {
                    (Operation::Load, Hints::default())
                } else {
                    (Operation::Atomic, access.hints)
                };
                Instruction { hints, ..Instruction::access(operation, space, access.width().max(4) as u8) }
            }
            (Outcome::Control(operation @ Operation::Mbarrier(_)), _) => {
                Instruction::access(operation, Space::Shared, Mbarrier::BYTES)
            }
            (Outcome::InCluster(arrival), _) => {
                Instruction::access(Operation::Mbarrier(arrival), Space::Cluster, Mbarrier::BYTES)
            }
            (Outcome::Texel(width), Some(access)) => {
                Instruction { hints: access.hints, ..Instruction::access(Operation::Load, Space::Global, width) }
            }
            (Outcome::Control(operation) | Outcome::Bulk(operation, _), _) => Instruction::control(operation),
            _ => Instruction::control(Operation::Nothing),
        };
        if let Outcome::Access(_, Some(policy)) | Outcome::Bulk(_, Some(policy)) = outcome {
            instruction.hints.l2_policy = Some(policy);
        }
        if matches!(instruction.space, Space::Shared | Space::Cluster) {
            instruction.hints = Hints::default();
        }
        let (file, line) = self.module.source(op.position);
        (instruction.pc, instruction.file, instruction.line) =
            (Some(self.addresses[at as usize]), Some(file.to_owned()), Some(line));
        instruction.opcode = Some(op.opcode.to_owned()).filter(|opcode| !opcode.is_empty());
        instruction
    }
}

/// For a lane, in each of its instructions. Those of a division or a root are mostly multiply-adds.
fn flops(op: &Op) -> u32 {
    let each = match op.opcode.split('.').next() {
        Some("add" | "sub" | "mul" | "fma" | "mad") => op.reads.len().saturating_sub(1) as u32,
        _ if op.cost.len() > 1 => 2,
        _ => 0,
    };
    each * if op.opcode.ends_with("x2") { 2 } else { 1 }
}

/// An operation that would leave a record gets here only if no lane took part.
fn fold_arithmetic(step_builder: &mut StepBuilder<Slot>, op: &Op) {
    let inputs: Vec<_> = op.inputs().collect();
    if op.cost.is_empty() && !op.writes.is_empty() && !leaves_record(op) {
        return step_builder.pass_on(&inputs, &op.writes);
    }
    step_builder.read(&inputs);
    if leaves_record(op) {
        return step_builder.arithmetic(if op.access().is_some() { Class::SkippedAccess } else { Class::Idle }, 0, &[]);
    }
    let work = if let Action::Multiply(product) = &op.action { product.work() } else { flops(op) };
    for (position, class) in
        op.cost.iter().flat_map(|&(class, count)| std::iter::repeat_n(class, count.into())).enumerate()
    {
        step_builder.read(if position == 0 { &[] } else { &op.writes });
        step_builder.arithmetic(class, work, &op.writes);
    }
}
