//! Turns a warp's executions into records.

use hashbrown::HashMap;

use super::{
    execution::{Execution, Lanes, Part, Values},
    statement::{Kind, Statement, immediate},
};
use crate::{
    Result,
    base::bits::ones,
    record::{
        recorder::{BlockBarrier, NO_WINDOWS, Recorder},
        sass::Opcode,
    },
    trace::{Class, Hints, Instruction, InstructionId, L2Policy, LANES, Mbarrier, Operand, Operation, Space},
};

/// Stand-ins for registers: loads write them in turn, and whatever is no load reads them all.
const REGISTERS: [u8; 8] = [0, 1, 2, 3, 4, 5, 6, 7];
pub(super) const NO_COPIES: &str = "The trace lacks the addresses of some bulk (TMA) copies, so their traffic is missing. \
                                    CUTracer's tma_trace has them for tiles and for plain loads.";
const NO_ADDRESSES: &str = "Some accesses have no memory records; trace with mem_addr_trace too.";

pub(super) struct WarpImporter<'a> {
    pub recorder: Recorder<'a>,
    statements: &'a [Statement],
    /// Whether the trace has all instructions, so that their own registers can be followed.
    has_arithmetic: bool,
    ids: HashMap<(u32, Space, Option<L2Policy>), InstructionId>,
    open: Execution,
    loads: usize,
    /// Whether some mbarrier is told to expect bytes, and whether anything brings some.
    pub expects_bytes: bool,
    pub brings_bytes: bool,
}

impl<'a> WarpImporter<'a> {
    pub(super) fn new(recorder: Recorder<'a>, statements: &'a [Statement], has_arithmetic: bool) -> Self {
        let (ids, open) = Default::default();
        Self { recorder, statements, has_arithmetic, ids, open, loads: 0, expects_bytes: false, brings_bytes: false }
    }

    pub(super) fn item(&mut self, item: &[u8], is_last: bool) -> Result<()> {
        let (statement_id, part) = Part::unpack(item);
        if self.open.ends_before(statement_id, &part) {
            self.end_execution(false)?;
        }
        let is_copy = |instruction: &Instruction| instruction.operation == Operation::AsyncCopy;
        let own = &self.statements[statement_id as usize].kind;
        self.open.add(statement_id, part, matches!(own, Kind::Modelled { instruction, .. } if is_copy(instruction)));
        if is_last {
            self.end_execution(true)?;
            self.loads = 0;
        }
        Ok(())
    }

    fn end_execution(&mut self, is_last: bool) -> Result<()> {
        let execution = std::mem::take(&mut self.open);
        self.execute(execution, is_last)?;
        self.recorder.end_instruction(is_last)
    }

    fn execute(
        &mut self,
        Execution { statement_id, lanes, destination, values, copy }: Execution,
        is_last: bool,
    ) -> Result<()> {
        let statement = &self.statements[statement_id as usize];
        let values = values.unwrap_or_default();
        let mask = lanes.as_ref().map(|lanes| lanes.mask).or(values.mask);
        let recorder = &mut self.recorder;
        let writes = if self.has_arithmetic { &statement.writes[..] } else { &[] };
        if self.has_arithmetic {
            recorder.step_builder.read(&statement.reads);
        }
        match &statement.kind {
            Kind::Modelled { instruction, .. } if instruction.width == 0 => {
                let mask = mask.unwrap_or(u32::MAX);
                return self.control(statement_id, instruction, mask, &values, is_last);
            }
            Kind::Modelled { instruction, generic, addressing_lanes } => {
                let lanes = lanes.map(|lanes| Lanes { mask: lanes.mask & addressing_lanes, ..lanes });
                return self.access(statement_id, (instruction, *generic), lanes, destination, &values);
            }
            &Kind::Arithmetic { class, work, ref opcode } => {
                recorder.step_builder.arithmetic(class, work, writes);
                lanes.inspect(|_| recorder.note_not_modelled(opcode));
            }
            _ if mask == Some(0) => recorder.step_builder.arithmetic(Class::Idle, 0, &[]),
            Kind::Mbarrier { origin } => return self.mbarrier(origin, lanes, values),
            Kind::AsyncStore { instruction } => {
                self.brings_bytes = true;
                match lanes {
                    Some(lanes) => recorder.async_store(instruction, lanes.mask, &lanes.addresses)?,
                    None => {
                        recorder.note_guess(NO_ADDRESSES);
                        recorder.step_builder.arithmetic(Class::Idle, 0, &[]);
                    }
                }
            }
            Kind::Bulk { instruction } => {
                self.brings_bytes = true;
                if !copy.as_ref().is_some_and(|(_, is_whole)| *is_whole) {
                    recorder.note_missing_traffic(NO_COPIES);
                }
                match copy {
                    Some((copy, _)) => recorder.bulk_copy(&with_policy(instruction, values.policy), 1, copy)?,
                    None => recorder.step_builder.arithmetic(Class::Idle, 0, &[]),
                }
            }
            Kind::Unmodelled { opcode } => {
                recorder.note_not_modelled(opcode);
                recorder.step_builder.arithmetic(Class::Idle, 0, writes);
            }
        }
        Ok(())
    }

    fn id(
        &mut self,
        statement_id: u32,
        instruction: &Instruction,
        space: Space,
        policy: Option<L2Policy>,
    ) -> InstructionId {
        *self.ids.entry((statement_id, space, policy)).or_insert_with(|| {
            self.recorder.kernel.instruction(Instruction { space, ..with_policy(instruction, policy) })
        })
    }

    fn await_all_loads(&mut self) {
        if !self.has_arithmetic {
            self.recorder.step_builder.read(&REGISTERS);
        }
    }

    fn control(
        &mut self,
        statement_id: u32,
        instruction: &Instruction,
        mask: u32,
        values: &Values,
        is_last: bool,
    ) -> Result<()> {
        let operands = &self.statements[statement_id as usize].operands;
        if mask == 0 {
            self.recorder.step_builder.arithmetic(Class::SkippedAccess, 0, &[]);
            return Ok(());
        }
        self.await_all_loads();
        match instruction.operation {
            // Lanes that leave early cost no more than a branch.
            Operation::Exit if !is_last => self.recorder.step_builder.arithmetic(Class::Control, 0, &[]),
            Operation::Barrier { waits, .. } if !values.numbers.is_empty() => {
                let are_registers = operands.iter().take(2).all(|operand| immediate(operand).is_none());
                self.recorder.block_barrier(
                    instruction,
                    mask,
                    BlockBarrier::new(&values.numbers, are_registers, waits),
                )?;
            }
            Operation::MatrixMultiply { .. } => {
                let id = self.id(statement_id, instruction, instruction.space, None);
                let operand = values.matrices.map_or(Operand::None, |[a, b]| Operand::Matrices { a, b });
                self.recorder.matrix_multiply(id, mask, &operand, true)?;
            }
            _ => {
                let id = self.id(statement_id, instruction, instruction.space, None);
                self.recorder.control(instruction, &mut Some(id), mask)?;
            }
        }
        Ok(())
    }

    fn mbarrier(&mut self, origin: &Instruction, lanes: Option<Lanes>, values: Values) -> Result<()> {
        let operation = Opcode::new(origin.opcode.as_deref().unwrap_or_default()).mbarrier(2);
        if let Some(Mbarrier::Arrive { bytes, .. }) = operation {
            self.expects_bytes |= bytes == 2;
            self.brings_bytes |= bytes < 0;
            self.await_all_loads();
        }
        let Some(addresses) = lanes.map(|lanes| lanes.addresses).or(values.barriers.map(|all| all.map(u64::from)))
        else {
            self.recorder
                .note_guess("The trace does not give the addresses of its mbarriers, so no warp waits at them.");
            self.recorder.step_builder.arithmetic(Class::Integer, 0, &[]);
            return Ok(());
        };
        let mask = lanes.map(|lanes| lanes.mask).or(values.mask);
        // Without a mask, one lane stands for all that have its barrier, and how many arrive is unknown.
        let is_first = |lane: &usize| !addresses[..*lane].contains(&addresses[*lane]) && addresses[*lane] != 0;
        let some = || (0..LANES).filter(is_first).fold(0, |mask, lane| mask | 1 << lane).max(1);
        let arrives = matches!(operation, Some(Mbarrier::Arrive { .. } | Mbarrier::ArriveAfterCopies { .. }));
        let amounts = values.amounts.as_deref();
        let is_mask_known = mask.is_some() || !arrives;
        self.recorder.mbarrier(origin, (mask.unwrap_or_else(some), is_mask_known), &addresses, amounts)
    }

    fn access(
        &mut self,
        statement_id: u32,
        (instruction, generic): (&Instruction, bool),
        lanes: Option<Lanes>,
        destination: Option<Box<Lanes>>,
        values: &Values,
    ) -> Result<()> {
        let own_register = [REGISTERS[self.loads % REGISTERS.len()]];
        let writes =
            if self.has_arithmetic { &self.statements[statement_id as usize].writes[..] } else { &own_register };
        let (mut space, policy) = (instruction.space, values.policy);
        if lanes.as_ref().or(destination.as_deref()).is_some_and(|lanes| lanes.mask == 0) {
            self.recorder.step_builder.arithmetic(Class::SkippedAccess, 0, &[]);
            return Ok(());
        }
        if let Some(destination) = destination {
            let id = self.id(statement_id, instruction, space, policy);
            let offsets = self.own_offsets(&destination);
            self.recorder.begin_copy(id, destination.mask, offsets);
            return match lanes {
                Some(source) => self.recorder.complete_copy(source.mask, source.addresses),
                None => self.recorder.abandon_copy(),
            };
        }
        match instruction.operation {
            Operation::Load | Operation::MatrixLoad if !self.has_arithmetic => self.recorder.step_builder.read(writes),
            Operation::AsyncCopy | Operation::Prefetch => {}
            _ => self.await_all_loads(),
        }
        match lanes {
            None if space == Space::Constant => {
                self.recorder.step_builder.arithmetic(Class::Constant, 0, writes);
                return Ok(());
            }
            None => {
                match space {
                    Space::Shared => self.recorder.note_guess(NO_ADDRESSES),
                    _ => self.recorder.note_missing_traffic(NO_ADDRESSES),
                }
                let id = self.id(statement_id, instruction, space, policy);
                self.recorder.record(id, values.mask.unwrap_or(u32::MAX), &Operand::None)?;
            }
            Some(lanes) => {
                let can_be_shared = generic && instruction.operation != Operation::Prefetch;
                let shared = if can_be_shared { lanes.mask & lanes.shared_mask } else { 0 };
                if shared != lanes.mask {
                    if generic {
                        self.recorder.kernel.note(NO_WINDOWS);
                    }
                    let addresses = if space == Space::Shared { self.own_offsets(&lanes) } else { lanes.addresses };
                    let id = self.id(statement_id, instruction, space, policy);
                    self.recorder.record(id, lanes.mask ^ shared, &Operand::Lanes(addresses))?;
                }
                if shared != 0 {
                    // Each record that returns a value counts as a load.
                    if shared != lanes.mask && instruction.returns_value() {
                        self.recorder.loaded(space, &[]);
                    }
                    space = self.generic_in_shared(
                        statement_id,
                        instruction,
                        &Lanes { mask: shared, ..lanes },
                        shared != lanes.mask,
                    )?;
                }
            }
        }
        if instruction.returns_value() {
            self.recorder.loaded(space, writes);
            self.loads += 1;
        }
        Ok(())
    }

    /// Returns the space that the lanes are in.
    fn generic_in_shared(
        &mut self,
        statement_id: u32,
        instruction: &Instruction,
        lanes: &Lanes,
        is_implied: bool,
    ) -> Result<Space> {
        if !ones(lanes.mask).all(|lane| self.recorder.clusters.is_own(lanes.addresses[lane])) {
            let instruction = Instruction { space: Space::Cluster, ..instruction.clone() };
            return self
                .recorder
                .cluster_access(&instruction, lanes.mask, &lanes.addresses, is_implied)
                .map(|()| Space::Cluster);
        }
        let start = self.recorder.clusters.start_of_own(lanes.addresses[lanes.mask.trailing_zeros() as usize]);
        let offsets = Operand::Lanes(lanes.addresses.map(|address| address.wrapping_sub(start)));
        let id = self.id(statement_id, instruction, Space::Shared, None);
        let record = if is_implied { Recorder::implied } else { Recorder::record };
        record(&mut self.recorder, id, lanes.mask, &offsets).map(|()| Space::Shared)
    }

    fn own_offsets(&mut self, lanes: &Lanes) -> [u64; LANES] {
        let start = self.recorder.clusters.start_of_own(lanes.highest());
        lanes.addresses.map(|address| address.saturating_sub(start))
    }
}

fn with_policy(instruction: &Instruction, policy: Option<L2Policy>) -> Instruction {
    Instruction {
        hints: Hints { l2_policy: policy.or(instruction.hints.l2_policy), ..instruction.hints },
        ..instruction.clone()
    }
}
