//! Writes the trace as warps run.
//!
//! Folding arithmetic into steps would take longer than executing it. But the same stretch of code, after the same loads and
//! results in flight, always folds alike. So each such state gets a number, and each stretch is folded once for each state.

use hashbrown::HashMap;

use crate::{
    Result,
    source::{
        fold::{Folder, Snapshot},
        ptx::{
            code::{AccessKind, Action, Op, Program},
            rows::Slot,
            syntax::Module,
        },
    },
    trace::{Class, Instruction, KernelWriter, Lanes, Operand, Operation, Site, Space},
};

const INSTRUCTION_BYTES: u64 = 16;
/// With more states than this, the tables start afresh.
const MAX_STATES: usize = 1 << 15;

/// How a stretch of code ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Outcome {
    /// Without a record.
    Passed,
    Access(Space),
    Control(Operation),
}

/// The state before it, its first operation, the one that ends it, and how that did.
type Stretch = (u32, u32, u32, Outcome);

#[derive(Clone, Copy)]
struct Folded {
    state: u32,
    site: Option<Site>,
}

pub(super) struct Tracer<'a, 'w> {
    pub writer: KernelWriter<'w>,
    /// Operations so far, in all blocks.
    pub executed: u64,
    ops: &'a [Op<'a>],
    module: &'a Module,
    /// Where each operation would be in machine code.
    addresses: Vec<u64>,
    folder: Folder<Slot>,
    states: Vec<Snapshot>,
    numbers: HashMap<Snapshot, u32>,
    stretches: HashMap<Stretch, Folded>,
    /// For each operation, the latest stretch that it ended. Most always end the same one.
    latest: Vec<Option<(Stretch, Folded)>>,
    warp_states: Vec<u32>,
    /// The running warp, and its first operation that is not folded yet.
    warp: usize,
    from: u32,
}

fn leaves_record(op: &Op) -> bool {
    use Action::*;
    matches!(op.action, Barrier { .. } | BulkCopy { .. } | Mark(_) | Branch { .. } | Predicated | Switch(_) | Exit)
        || op.access().is_some_and(|access| access.is_traced)
}

impl<'a, 'w> Tracer<'a, 'w> {
    pub(super) fn new(program: &'a Program, module: &'a Module, writer: KernelWriter<'w>, warps: usize) -> Self {
        let size =
            |op: &Op| op.cost.iter().map(|&(_, count)| u64::from(count)).sum::<u64>().max(leaves_record(op).into());
        let addresses =
            program.ops.iter().scan(0, |next, op| Some(std::mem::replace(next, *next + INSTRUCTION_BYTES * size(op))));
        Self {
            writer,
            executed: 0,
            ops: &program.ops,
            module,
            addresses: addresses.collect(),
            folder: Folder::with_registers(program.slots),
            states: vec![Snapshot::default()],
            numbers: HashMap::from([(Snapshot::default(), 0)]),
            stretches: HashMap::new(),
            latest: vec![None; program.ops.len() + 1],
            warp_states: vec![0; warps],
            warp: 0,
            from: 0,
        }
    }

    /// A warp goes on at `from`. What it ran before has been passed or recorded.
    #[inline]
    pub(super) fn resume(&mut self, warp: usize, from: u32) {
        (self.warp, self.from) = (warp, from);
    }

    /// The warp ran the operations before `end`.
    #[inline]
    pub(super) fn pass(&mut self, end: u32) -> Result<()> {
        if self.from >= end {
            return Ok(());
        }
        let site = self.advance(end, Outcome::Passed)?;
        self.from = end;
        site.map_or(Ok(()), |site| self.writer.record(self.warp, site, 0, &Operand::None))
    }

    /// The warp ran up to the operation at `at`, which leaves a record, or one more.
    #[inline]
    pub(super) fn record(&mut self, at: u32, outcome: Outcome, mask: u32, operand: &Operand) -> Result<()> {
        self.record_with(at, outcome, |writer, warp, site| writer.record(warp, site, mask, operand))
    }

    #[inline]
    pub(super) fn record_lanes(&mut self, at: u32, space: Space, base: u64, lanes: &Lanes) -> Result<()> {
        self.record_with(at, Outcome::Access(space), |writer, warp, site| writer.record_lanes(warp, site, base, lanes))
    }

    #[inline(always)]
    fn record_with(
        &mut self,
        at: u32,
        outcome: Outcome,
        write: impl FnOnce(&mut KernelWriter, usize, Site) -> Result<()>,
    ) -> Result<()> {
        let (site, is_repeat) = (self.advance(at, outcome)?, self.from > at);
        site.map_or(Ok(()), |site| write(&mut self.writer, self.warp, site))?;
        if is_repeat {
            self.writer.uncount_instruction();
        }
        (self.from, self.executed) = (at + 1, self.executed + 1);
        Ok(())
    }

    pub(super) fn exit(&mut self, at: u32, mask: u32, ends_warp: bool) -> Result<()> {
        self.record(at, Outcome::Control(Operation::Exit), mask, &Operand::None)?;
        if ends_warp {
            self.warp_states[self.warp] = 0;
        }
        Ok(())
    }

    #[inline(always)]
    fn advance(&mut self, end: u32, outcome: Outcome) -> Result<Option<Site>> {
        let stretch = (self.warp_states[self.warp], self.from, end, outcome);
        let folded = match self.latest[end as usize] {
            Some((known, folded)) if known == stretch => folded,
            _ => self.look_up(stretch)?,
        };
        self.executed += u64::from(end.saturating_sub(self.from));
        self.warp_states[self.warp] = folded.state;
        Ok(folded.site)
    }

    fn look_up(&mut self, mut stretch: Stretch) -> Result<Folded> {
        if self.states.len() > MAX_STATES {
            self.forget();
            stretch.0 = self.warp_states[self.warp];
        }
        let folded = match self.stretches.get(&stretch) {
            Some(&folded) => folded,
            None => {
                let folded = self.fold(stretch)?;
                *self.stretches.entry(stretch).or_insert(folded)
            }
        };
        self.latest[stretch.2 as usize] = Some((stretch, folded));
        Ok(folded)
    }

    /// Keeps only the first state and those that warps are in.
    #[cold]
    fn forget(&mut self) {
        let states = std::mem::take(&mut self.states);
        (self.numbers, self.stretches) = Default::default();
        self.latest.fill(None);
        self.number(Snapshot::default());
        self.warp_states =
            self.warp_states.clone().into_iter().map(|state| self.number(states[state as usize].clone())).collect();
    }

    fn number(&mut self, state: Snapshot) -> u32 {
        *self.numbers.entry(state).or_insert_with_key(|state| {
            self.states.push(state.clone());
            self.states.len() as u32 - 1
        })
    }

    #[cold]
    fn fold(&mut self, (state, from, end, outcome): Stretch) -> Result<Folded> {
        let ops = self.ops;
        self.folder.restore(&self.states[state as usize]);
        ops[from.min(end) as usize..end as usize].iter().for_each(|op| fold_arithmetic(&mut self.folder, op));
        let instruction = match outcome {
            Outcome::Passed => self.folder.is_full().then_some(Instruction::control(Operation::Nothing)),
            _ => Some(self.instruction(end, outcome)),
        };
        let Some(instruction) = instruction else {
            return Ok(Folded { state: self.number(self.folder.snapshot()), site: None });
        };
        let op = ops.get(end as usize).filter(|_| outcome != Outcome::Passed);
        op.inspect(|op| self.folder.read(&op.inputs().collect::<Vec<_>>()));
        if op.is_some_and(|op| matches!(op.action, Action::Branch { .. } | Action::Switch(_))) {
            self.folder.branch();
        }
        let (loaded, is_shared) = (op.filter(|_| instruction.returns_value()), instruction.space == Space::Shared);
        let id = self.writer.instruction(instruction);
        let site = self.folder.take(|steps| self.writer.site(id, steps))?;
        loaded.inspect(|op| self.folder.loaded(is_shared, &op.writes));
        Ok(Folded { state: self.number(self.folder.snapshot()), site: Some(site) })
    }

    fn instruction(&self, at: u32, outcome: Outcome) -> Instruction {
        let op = &self.ops[at as usize];
        let mut instruction = match (outcome, op.access()) {
            (Outcome::Access(space), Some(access)) => {
                let mut instruction =
                    Instruction::access(access.operation(op.writes.is_empty()), space, access.width() as u8);
                instruction.hints = access.hints;
                if let AccessKind::Atomic { update, .. } = access.kind {
                    instruction.update = update;
                }
                instruction
            }
            (Outcome::Control(operation), _) => Instruction::control(operation),
            _ => Instruction::control(Operation::Nothing),
        };
        let (file, line) = self.module.source(op.position);
        (instruction.pc, instruction.file, instruction.line) =
            (Some(self.addresses[at as usize]), Some(file.to_owned()), Some(line));
        instruction.opcode = Some(op.opcode.to_owned()).filter(|opcode| !opcode.is_empty());
        instruction
    }
}

/// An operation that would leave a record gets here only if no lane took part.
fn fold_arithmetic(folder: &mut Folder<Slot>, op: &Op) {
    let inputs: Vec<_> = op.inputs().collect();
    if op.cost.is_empty() && !op.writes.is_empty() && !leaves_record(op) {
        return folder.pass_on(&inputs, &op.writes);
    }
    folder.read(&inputs);
    if leaves_record(op) {
        return folder.arithmetic(if op.access().is_some() { Class::SkippedAccess } else { Class::Idle }, 0, &[]);
    }
    let work = if let Action::Multiply(product) = &op.action { product.work() } else { 0 };
    for (position, class) in
        op.cost.iter().flat_map(|&(class, count)| std::iter::repeat_n(class, count.into())).enumerate()
    {
        folder.read(if position == 0 { &[] } else { &op.writes });
        folder.arithmetic(class, work, if class == Class::AsyncTensor { &[] } else { &op.writes });
    }
}
