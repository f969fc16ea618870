//! Folds a warp's arithmetic into [`Step`]s by following its registers.

mod schedule;

use std::marker::PhantomData;

pub(crate) use schedule::Schedule;
use schedule::Scoreboards;

use crate::trace::{Class, Fetch, Step};

/// Keeps a step's counts far from overflow, and a record's list of steps short.
const MAX_INSTRUCTIONS: u32 = 1 << 16;
/// No load returns sooner, so a wait for one hides this much of other latencies.
const LOAD_SLOTS: u64 = 24;

/// Issue slots before a result can be used, on a typical GPU. These only decide what share of a
/// latency independent instructions cover; the config gives the cycles.
const fn latency_slots(class: Class) -> u32 {
    match class {
        Class::Double => 8,
        Class::Special => 16,
        Class::Tensor | Class::NarrowTensor | Class::DoubleTensor => 32,
        Class::Constant | Class::Shuffle | Class::System | Class::SkippedAccess => 32,
        _ => 4,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Producer {
    Arithmetic(Class),
    /// The `number`th load of a row: 0 for memory, 1 for shared memory.
    Load {
        row: u8,
        number: u32,
    },
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Register {
    ready: u64,
    producer: Producer,
}

/// A register's number.
pub(crate) trait Name: Copy {
    /// PTX can have a register for each instruction, so looking at them all for each snapshot would take quadratic time.
    const IS_ONE_OF_MANY: bool;

    fn index(self) -> usize;
}

impl Name for u8 {
    const IS_ONE_OF_MANY: bool = false;

    fn index(self) -> usize {
        self.into()
    }
}

impl Name for u32 {
    const IS_ONE_OF_MANY: bool = true;

    fn index(self) -> usize {
        self as usize
    }
}

const SETTLED: Register = Register { ready: 0, producer: Producer::Arithmetic(Class::Idle) };

pub(crate) struct StepBuilder<R = u8> {
    names: PhantomData<R>,
    registers: Box<[Register]>,
    /// If registers are many, those written since the latest `restore`.
    written: Vec<usize>,
    /// Issue slots so far, on the typical GPU.
    slot: u64,
    loads: [u32; 2],
    /// Bit `n` is set while nothing has waited for a row's `n`th latest load.
    unawaited: [u64; 2],
    scoreboards: Scoreboards,
    steps: Vec<Step>,
    open: Step,
    open_instructions: u32,
    record_instructions: u32,
}

/// All of a [`StepBuilder`]'s past that its future depends on. Equal instructions after equal snapshots fold alike.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Snapshot {
    /// Those that are not ready, with times and loads counted from now.
    registers: Vec<(usize, Register)>,
    unawaited: [u64; 2],
    scoreboards: Scoreboards,
    steps: Vec<Step>,
    open: Step,
    instructions: [u32; 2],
}

impl StepBuilder {
    pub(crate) fn new() -> Self {
        Self::with_registers(1 << u8::BITS)
    }
}

impl<R: Name> StepBuilder<R> {
    pub(crate) fn with_registers(count: usize) -> Self {
        Self {
            names: PhantomData,
            registers: vec![SETTLED; count].into(),
            written: Vec::new(),
            slot: 0,
            loads: [0; 2],
            unawaited: [0; 2],
            scoreboards: Scoreboards::default(),
            steps: Vec::new(),
            open: Step::default(),
            open_instructions: 0,
            record_instructions: 0,
        }
    }

    /// Lets everything that the last warp left in the registers count as long done.
    pub(crate) fn begin_warp(&mut self) {
        self.slot += 64;
        self.unawaited = [0; 2];
        self.loads = self.loads.map(|loads| loads.wrapping_add(64));
    }

    /// The next instruction needs these registers' values.
    #[inline]
    pub(crate) fn read(&mut self, registers: &[R]) {
        registers.iter().for_each(|register| self.await_result(self.registers[register.index()]));
    }

    #[inline]
    fn await_result(&mut self, Register { ready, producer }: Register) {
        match producer {
            Producer::Arithmetic(class) if ready > self.slot => {
                self.open.add(class, 0, (ready - self.slot) as u32 * Step::LINK / latency_slots(class));
            }
            Producer::Arithmetic(_) => {}
            Producer::Load { row, number } => {
                let age = self.loads[usize::from(row)].wrapping_sub(number);
                self.await_loads(row.into(), 1u64.unbounded_shl(age));
            }
        }
        self.slot = self.slot.max(ready);
    }

    /// Bit `n` of `ages` stands for a row's `n`th latest load.
    fn await_loads(&mut self, row: usize, ages: u64) {
        let ages = ages & self.unawaited[row];
        if ages != 0 {
            self.unawaited[row] ^= ages;
            if self.open_instructions > 0 {
                self.close_step();
            }
            *[&mut self.open.awaits_memory, &mut self.open.awaits_shared][row] |= ages;
        }
    }

    /// The next instruction needs this in the SM's caches.
    pub(crate) fn fetch(&mut self, fetch: Fetch) {
        let covers = |known: &Fetch| match (*known, fetch) {
            (Fetch::Code { start, end }, Fetch::Code { start: first, end: last }) => start <= first && last <= end,
            _ => *known == fetch,
        };
        if self.open.fetches.iter().any(covers) {
            return;
        }
        match (self.open.fetches.last_mut(), fetch) {
            (Some(Fetch::Code { end, .. }), Fetch::Code { start, end: further }) if *end == start => *end = further,
            _ => self.open.fetches.push(fetch),
        }
    }

    /// `work` is a tensor instruction's, or a lane's floating-point operations.
    #[inline]
    pub(crate) fn arithmetic(&mut self, class: Class, work: u32, writes: &[R]) {
        // A step starts its asynchronous multiplications at once, so what precedes them ends another.
        if class == Class::AsyncTensor && self.open_instructions > 0 && self.open.count(class) == 0 {
            self.close_step();
        }
        let result =
            Register { ready: self.slot + u64::from(latency_slots(class)), producer: Producer::Arithmetic(class) };
        self.write(writes, result);
        if class == Class::Control {
            self.branch();
        }
        self.count(class, work);
    }

    #[inline]
    fn count(&mut self, class: Class, work: u32) {
        self.open.add(class, 1, 0);
        self.open.tensor_work += if class.is_tensor() { work } else { 0 };
        self.open.count_flops(class, work);
        self.slot += 1;
        self.open_instructions += 1;
        self.record_instructions += 1;
    }

    /// Something that costs no instruction gives `writes` their values, once the latest of `reads` is there.
    pub(crate) fn pass_on(&mut self, reads: &[R], writes: &[R]) {
        let sources = reads.iter().map(|register| self.registers[register.index()]);
        let latest = sources.max_by_key(|&register| (self.is_in_flight(register), register.ready));
        self.write(writes, latest.unwrap_or(SETTLED));
    }

    /// The latest so many instructions ran while some of the warp's lanes waited.
    pub(crate) fn diverged_for(&mut self, instructions: u32) {
        self.open.divergent_instructions += instructions.min(self.open_instructions);
    }

    /// A branch has to be resolved before anything else can issue.
    pub(crate) fn branch(&mut self) {
        self.open.add(Class::Control, 0, Step::LINK);
    }

    fn is_in_flight(&self, register: Register) -> bool {
        let Producer::Load { row, number } = register.producer else { return false };
        self.unawaited[usize::from(row)].unbounded_shr(self.loads[usize::from(row)].wrapping_sub(number)) & 1 == 1
    }

    /// In rising order. All other registers are settled.
    fn used(&self) -> Vec<usize> {
        let mut used = if R::IS_ONE_OF_MANY { self.written.clone() } else { (0..self.registers.len()).collect() };
        used.sort_unstable();
        used.dedup();
        used
    }

    pub(crate) fn snapshot(&self) -> Snapshot {
        let from_now = |Register { ready, mut producer }| {
            if let Producer::Load { row, number } = &mut producer {
                *number = number.wrapping_sub(self.loads[usize::from(*row)]);
            }
            Register { ready: ready.saturating_sub(self.slot), producer }
        };
        let pending = self.used().into_iter().map(|index| (index, self.registers[index]));
        let pending = pending.filter(|&(_, register)| register.ready > self.slot || self.is_in_flight(register));
        Snapshot {
            registers: pending.map(|(index, register)| (index, from_now(register))).collect(),
            unawaited: self.unawaited,
            scoreboards: self.scoreboards.counted_from(self.slot, self.unawaited),
            steps: self.steps.clone(),
            open: self.open.clone(),
            instructions: [self.open_instructions, self.record_instructions],
        }
    }

    pub(crate) fn restore(&mut self, snapshot: &Snapshot) {
        self.used().into_iter().for_each(|index| self.registers[index] = SETTLED);
        self.written = snapshot.registers.iter().map(|&(index, _)| index).collect();
        snapshot.registers.iter().for_each(|&(index, register)| self.registers[index] = register);
        (self.slot, self.loads, self.unawaited) = (0, [0; 2], snapshot.unawaited);
        self.scoreboards = snapshot.scoreboards;
        (self.steps, self.open) = (snapshot.steps.clone(), snapshot.open.clone());
        [self.open_instructions, self.record_instructions] = snapshot.instructions;
    }

    /// The record just made was a load into `writes`.
    pub(crate) fn loaded(&mut self, from_shared: bool, writes: &[R]) {
        let row = usize::from(from_shared);
        self.loads[row] = self.loads[row].wrapping_add(1);
        self.unawaited[row] = self.unawaited[row] << 1 | 1;
        self.scoreboards.age_loads(row);
        let producer = Producer::Load { row: row as u8, number: self.loads[row] };
        self.write(writes, Register { ready: self.slot + LOAD_SLOTS, producer });
    }

    #[inline]
    fn write(&mut self, registers: &[R], value: Register) {
        for &register in registers {
            self.registers[register.index()] = value;
            if R::IS_ONE_OF_MANY {
                self.written.push(register.index());
            }
        }
    }

    fn close_step(&mut self) {
        self.steps.push(std::mem::take(&mut self.open));
        self.open_instructions = 0;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.record_instructions == 0
    }

    /// Instructions since the latest record.
    pub(crate) fn instructions(&self) -> u32 {
        self.record_instructions
    }

    /// Whether the steps need a record to carry them now.
    pub(crate) fn is_full(&self) -> bool {
        self.record_instructions >= MAX_INSTRUCTIONS
    }

    /// Hands over the steps that lead to a record, and starts on the next record's.
    pub(crate) fn take<T>(&mut self, store: impl FnOnce(&[Step]) -> T) -> T {
        if self.open != Step::default() {
            self.close_step();
        }
        let stored = store(&self.steps);
        self.steps.clear();
        (self.slot, self.record_instructions) = (self.slot + 1, 0);
        stored
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_use_awaits_its_load_once() {
        let mut step_builder = StepBuilder::new();
        step_builder.loaded(false, &[4, 5]);
        step_builder.loaded(false, &[6]);
        for register in [5, 4, 6] {
            step_builder.read(&[register]);
            step_builder.arithmetic(Class::Float, 0, &[9]);
        }
        let steps = step_builder.take(<[Step]>::to_vec);
        let summary: Vec<_> = steps.iter().map(|step| (step.awaits_memory, step.instructions())).collect();
        assert_eq!(summary, [(0b10, 2), (0b01, 1)]);
    }

    #[test]
    fn independent_instructions_shorten_the_chain() {
        let depth = |chains: u8| {
            let mut step_builder = StepBuilder::new();
            for register in (0..chains).cycle().take(9) {
                step_builder.read(&[register]);
                step_builder.arithmetic(Class::Float, 0, &[register]);
            }
            step_builder.take(|steps| steps[0].depth(Class::Float))
        };
        assert_eq!([depth(1), depth(2), depth(4)], [8 * 12, 4 * 8, 0]);
    }
}
