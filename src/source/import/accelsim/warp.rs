//! Turns warps' instruction lines into records, one warp after another.

use super::{
    addresses::{self, MAX_IMMEDIATES},
    bulk,
    header::Header,
    statement::{Role, Statement, Statements},
    values,
};
use crate::{
    Result,
    base::{bits::ones, text},
    record::{
        recorder::{BlockBarrier, NO_WINDOWS, Recorder},
        sass::{Meaning, Opcode},
    },
    source::import::tokens::Tokens,
    trace::{Class, Instruction, InstructionId, KernelWriter, Operand, Operation, Space},
};

pub(super) struct WarpImporter<'a> {
    recorder: Recorder<'a>,
    header: &'a Header,
    statements: Statements,
    blocks: u64,
    warps: u64,
}

impl<'a> WarpImporter<'a> {
    pub(super) fn new(header: &'a Header, kernel: KernelWriter<'a>) -> Self {
        let recorder = Recorder::new(kernel, &header.launch);
        let statements = Statements::new(header.has_line_numbers);
        Self { recorder, header, statements, blocks: 0, warps: 0 }
    }

    pub(super) fn note(&mut self, note: &str) {
        self.recorder.kernel.note(note);
    }

    pub(super) fn begin_block(&mut self, index: u64) -> Result<()> {
        self.blocks += 1;
        self.recorder.begin_block(index)
    }

    /// The open block's rank in its cluster.
    pub(super) fn state_rank(&mut self, rank: u32) {
        self.recorder.clusters.state_rank(rank);
    }

    /// The same from an ungrouped line, if that has it.
    pub(super) fn read_rank(&mut self, line: &[u8]) {
        self.statements.rank_in(line).into_iter().for_each(|rank| self.state_rank(rank));
    }

    pub(super) fn begin_warp(&mut self, warp: usize) -> Result<()> {
        self.warps += 1;
        self.recorder.begin_warp(warp)
    }

    #[inline]
    pub(super) fn line(&mut self, line: &[u8], is_last: bool) -> Result<()> {
        self.execute(line, is_last)?;
        self.recorder.end_instruction(is_last)
    }

    #[inline]
    fn execute(&mut self, mut line: &[u8], is_last: bool) -> Result<()> {
        let Self { recorder, header, statements, .. } = self;
        let (statement, repeats) = statements.find(&mut line)?;
        if recorder.open_copy().is_some() && !(repeats && statement.mask != 0) {
            recorder.abandon_copy()?;
        }
        let step_builder = &mut recorder.step_builder;
        let mask = statement.mask & statement.addressing_lanes;
        step_builder.read(&statement.reads);
        match &statement.meaning {
            Meaning::Marker => recorder.mark_spin_loop(statement.opcode == "REPLAY_START"),
            _ if mask != 0 && !matches!(statement.role, Role::Plain) => synchronise(recorder, header, statement, line)?,
            &Meaning::Arithmetic { class, work } if mask != 0 || class == Class::Control => {
                step_builder.arithmetic(class, work, &statement.writes);
                if statement.listed_width != 0 {
                    recorder.note_not_modelled(&statement.opcode);
                }
            }
            // Lanes that leave early cost no more than a branch.
            Meaning::Control(instruction) if instruction.operation == Operation::Exit && !is_last => {
                step_builder.arithmetic(Class::Control, 0, &[]);
            }
            Meaning::Access { instruction, .. } if mask == 0 => {
                if !(repeats && instruction.operation == Operation::AsyncCopy) {
                    step_builder.arithmetic(Class::SkippedAccess, 0, &statement.writes);
                }
            }
            _ if mask == 0 => step_builder.arithmetic(Class::Idle, 0, &[]),
            Meaning::Control(instruction) => recorder.control(instruction, &mut statement.ids[0], mask)?,
            Meaning::Access { .. } if statement.listed_width != 0 => access(recorder, header, statement, line)?,
            Meaning::Bulk(instruction) => bulk::copy(recorder, statement, instruction, line)?,
            _ => {
                step_builder.arithmetic(Class::Idle, 0, &statement.writes);
                recorder.note_not_modelled(&statement.opcode);
            }
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        let launch = &self.header.launch;
        if self.warps < self.blocks * launch.warps() as u64 {
            self.note("Some blocks lack some of their warps, which therefore do nothing.");
        }
        if self.blocks < launch.blocks() {
            let stored = text::count(self.blocks);
            let all = text::count(launch.blocks());
            self.note(&format!("The trace has only {stored} of the grid's {all} blocks; it may be cut off."));
        }
        self.recorder.finish()
    }
}

/// A statement with a role, and some active lane.
fn synchronise(recorder: &mut Recorder, header: &Header, statement: &mut Statement, line: &[u8]) -> Result<()> {
    let (mut tail, mask) = (statement.tail(line), statement.mask);
    let mut shared_addresses = || -> Result<_> {
        let (mut operand, first) = addresses::parse(&mut tail, mask)?;
        addresses::subtract(&mut operand, header.window(first).1);
        Ok(operand.addresses().unwrap_or_default())
    };
    match (&statement.role, &statement.meaning) {
        (Role::Mbarrier { origin, operand }, _) => {
            let (addresses, values) = (shared_addresses()?, values::parse(tail)?);
            recorder.mbarrier(origin, (mask, true), &addresses, operand.and_then(|position| values.get(position)))
        }
        (Role::AsyncStore, Meaning::Access { instruction, .. }) if statement.listed_width != 0 => {
            recorder.async_store(instruction, mask, &shared_addresses()?)
        }
        (Role::Barrier { operands }, Meaning::Control(origin)) => {
            let mut values = values::parse(tail)?.into_iter().map(|values| values[mask.trailing_zeros() as usize]);
            let known = Vec::from_iter(operands.iter().map(|operand| operand.or_else(|| values.next())));
            let waits = matches!(origin.operation, Operation::Barrier { waits: true, .. });
            recorder.block_barrier(origin, mask, BlockBarrier::new(&known, operands.iter().all(Option::is_none), waits))
        }
        (Role::MatrixMultiply { instruction, is_commit_known }, _) => {
            let id = *statement.ids[0].get_or_insert_with(|| recorder.kernel.instruction(instruction.clone()));
            recorder.matrix_multiply(id, mask, &Operand::None, *is_commit_known)
        }
        _ => {
            recorder.step_builder.arithmetic(Class::Idle, 0, &[]);
            recorder.note_not_modelled(&statement.opcode);
            Ok(())
        }
    }
}

#[inline]
fn access(recorder: &mut Recorder, header: &Header, statement: &mut Statement, line: &[u8]) -> Result<()> {
    let Meaning::Access { instruction, generic } = &statement.meaning else { return Ok(()) };
    let mut tail = statement.tail(line);
    let mask = statement.mask & statement.addressing_lanes;
    let (mut operand, first) = addresses::parse(&mut tail, statement.mask)?;
    let lists_lanes = matches!(operand, Operand::Lanes(_));
    let immediates =
        if lists_lanes && header.version.is_some_and(|version| version < 4.0) { 0 } else { MAX_IMMEDIATES };
    if let Some(surplus) = addresses::surplus(tail, immediates) {
        excuse(&mut recorder.kernel, header, surplus)?;
    }
    if recorder.open_copy().is_some() {
        return recorder.complete_copy(mask, operand.addresses().unwrap_or_default());
    }
    let is_destination = instruction.operation == Operation::AsyncCopy && header.is_shared(first);
    let mut space = instruction.space;
    if *generic || space != Space::Global || is_destination {
        let (window_space, mut window) = header.window(first);
        space = if *generic { window_space } else { space };
        if space == Space::Shared || is_destination {
            let all = || operand.addresses().unwrap_or_default().map(|address| address.wrapping_sub(window));
            if *generic
                && instruction.operation != Operation::Prefetch
                && let all = all()
                && !ones(mask).all(|lane| recorder.clusters.is_own(all[lane]))
            {
                recorder.cluster_access(
                    &Instruction { space: Space::Cluster, ..instruction.clone() },
                    mask,
                    &all,
                    false,
                )?;
                if instruction.returns_value() {
                    recorder.loaded(Space::Cluster, &statement.writes);
                }
                return Ok(());
            }
            window += recorder.clusters.start_of_own(first.wrapping_sub(window));
        }
        addresses::subtract(&mut operand, window);
    }
    if space == Space::Shared && instruction.operation == Operation::Prefetch {
        recorder.step_builder.arithmetic(Class::SkippedAccess, 0, &[]);
        return Ok(());
    }
    let id = match statement.ids[space as usize] {
        Some(id) => id,
        None => enter(&mut recorder.kernel, header, statement, Instruction { space, ..instruction.clone() }),
    };
    statement.ids[space as usize] = Some(id);
    if is_destination {
        recorder.begin_copy(id, mask, operand.addresses().unwrap_or_default());
        return Ok(());
    }
    if first == 0 && space == Space::Global {
        recorder
            .kernel
            .note("Some global accesses are at address 0, as a faulty tracer of 2022 wrote them; trace again.");
    }
    recorder.record(id, mask, &operand)?;
    if instruction.returns_value() {
        recorder.loaded(space, &statement.writes);
    }
    Ok(())
}

/// Adds an access to the kernel's table, with what there is to say about it.
#[cold]
fn enter(kernel: &mut KernelWriter, header: &Header, statement: &Statement, access: Instruction) -> InstructionId {
    if matches!(statement.meaning, Meaning::Access { generic: true, .. }) && !header.has_windows() {
        kernel.note(NO_WINDOWS);
    }
    if !Opcode::new(&statement.opcode).may_be_listed_as(statement.listed_width) {
        let opcode = text::excerpt(&statement.opcode, 40);
        let listed = statement.listed_width;
        let width = access.width;
        kernel.note(&format!("The trace gives {opcode} a width of {listed}; its opcode says {width}, which is used."));
    }
    kernel.instruction(access)
}

#[cold]
fn excuse(kernel: &mut KernelWriter, header: &Header, surplus: Tokens) -> Result<()> {
    if header.version.is_some_and(|version| version >= 4.0) || !addresses::are_addresses(surplus) {
        return Err(surplus.expected("no more addresses than the mask has lanes"));
    }
    kernel.note("Some lines have more addresses than active lanes, as before November 2020; the first are used.");
    Ok(())
}
