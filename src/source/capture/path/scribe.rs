//! Writes a warp's path as records, and keeps count of what had to be guessed or left out.

use std::collections::BTreeSet;

use crate::{
    Result,
    source::{
        capture::{
            code::{
                Code, Index, Role,
                registers::{Place, Registers, STACK_POINTER, Source},
            },
            event::{self, Event, Kind},
            recording::Observed,
            tensor_map::{self, TensorMap},
        },
        fold::Folder,
        mbarriers::{Implied, Mbarriers, OWN_LOADS_ONLY},
        recorder::pointing_lanes,
        stretches::Stretches,
    },
    text::{count, excerpt},
    trace::{Instruction, KernelWriter, Lanes, Operand, Operation, Site, Space},
};

/// A loop without accesses gets a record this often, so that its folded states recur.
const CARRIED_INSTRUCTIONS: u32 = 1 << 12;
/// Where a stack usually ends, for a kernel whose constant bank was not read.
const STACK_TOP: u32 = 0xff_fc00;

/// How a stretch of code ends.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Outcome {
    Passed,
    /// With its last statement's own record.
    Own(Space),
    /// With an asynchronous copy that only writes zeros.
    ZeroFill,
    Barrier {
        id: u8,
        threads: u16,
        waits: bool,
    },
    /// With a record that is no statement of this code.
    Extra(Operation, Space, u8),
}

pub(super) struct Scribe<'a, 'w> {
    pub writer: KernelWriter<'w>,
    code: &'a Code,
    observed: &'a Observed,
    /// For each statement, whether any warp reported it.
    is_reported: Vec<bool>,
    stretches: Stretches<u8, Outcome>,
    warp: usize,
    /// The statements that the warp has run and that are not folded yet.
    from: Index,
    end: Index,
    /// The latest access's lanes, encoded and not.
    shape: (Vec<u8>, Lanes),
    mbarriers: Mbarriers,
    warp_has_guessed: bool,
    /// For each statement, one that moves data unseen and can follow it before the next event.
    leads_to_unseen: Vec<Option<Index>>,
    branches: u64,
    guesses: u64,
    missing: BTreeSet<&'a str>,
}

impl<'a, 'w> Scribe<'a, 'w> {
    pub(super) fn new(writer: KernelWriter<'w>, code: &'a Code, observed: &'a Observed) -> Self {
        Self {
            writer,
            code,
            observed,
            is_reported: code.statements.iter().map(|statement| observed.has_event_at(statement.pc)).collect(),
            stretches: Stretches::new(Folder::new(), code.statements.len(), 1),
            warp: 0,
            from: 0,
            end: 0,
            shape: (Vec::new(), event::decode(&[])),
            mbarriers: Mbarriers::default(),
            warp_has_guessed: false,
            leads_to_unseen: unseen_ahead(code),
            branches: 0,
            guesses: 0,
            missing: BTreeSet::new(),
        }
    }

    pub(super) fn begin_warp(&mut self, warp: usize) {
        (self.warp, self.from, self.end, self.warp_has_guessed) = (warp, 0, 0, false);
        self.mbarriers = Mbarriers::default();
        self.stretches.end_warp(0);
    }

    #[inline]
    pub(super) fn run_to(&mut self, end: Index) {
        self.end = end;
    }

    #[inline]
    pub(super) fn go_to(&mut self, at: Index) -> Result<()> {
        if at != self.end {
            if self.from < self.end
                && let Some(site) = self.site(Outcome::Passed)?
            {
                self.writer.record(self.warp, site, 0, &Operand::None)?;
            }
            (self.from, self.end) = (at, at);
        }
        Ok(())
    }

    #[inline]
    fn site(&mut self, outcome: Outcome) -> Result<Option<Site>> {
        let (from, end) = (self.from, self.end);
        self.from = end + usize::from(matches!(outcome, Outcome::Own(_) | Outcome::ZeroFill | Outcome::Barrier { .. }));
        self.end = self.from;
        let fold = |folder: &mut Folder| fold(self.code, from..end, outcome, folder, &mut self.writer);
        self.stretches.advance(0, (from as u32, end as u32, outcome), fold)
    }

    #[inline]
    fn record(&mut self, outcome: Outcome, lanes: u32, operand: &Operand) -> Result<()> {
        self.site(outcome)?.map_or(Ok(()), |site| self.writer.record(self.warp, site, lanes, operand))
    }

    #[inline]
    fn access(&mut self, outcome: Outcome, lanes: u32, event: &Event) -> Result<()> {
        if lanes != event.mask {
            return self.record(outcome, lanes, &Operand::Lanes(event.addresses()));
        }
        if !self.shape.0.iter().eq(event.shape) {
            event.shape.clone_into(&mut self.shape.0);
            self.shape.1 = event::decode(event.shape);
        }
        self.site(outcome)?.map_or(Ok(()), |site| self.writer.record_lanes(self.warp, site, event.base, &self.shape.1))
    }

    fn imply(&mut self, implied: Implied) -> Result<()> {
        for operation in implied {
            self.record(Outcome::Extra(operation, Space::Global, 0), u32::MAX, &Operand::None)?;
            self.writer.uncount_instruction();
        }
        Ok(())
    }

    fn bulk_copy(&mut self, at: Index, lanes: u32, barrier: u64, ranges: &[Operand]) -> Result<()> {
        if self.code.statements[at].instruction().is_some_and(|own| own.operation == Operation::BulkLoad) {
            let implied = self.mbarriers.begin_load(barrier);
            self.imply(implied)?;
        }
        for (position, range) in ranges.iter().enumerate() {
            if position > 0 {
                (self.from, self.end) = (at, at);
                self.writer.uncount_instruction();
            }
            self.record(Outcome::Own(Space::Global), lanes, range)?;
        }
        Ok(())
    }

    /// The event of the statement that the warp has come to.
    #[inline]
    pub(super) fn event(&mut self, at: Index, event: &Event, ends_warp: bool) -> Result<()> {
        let lanes = event.mask & self.code.statements[at].addressing_lanes;
        match event.kind() {
            Kind::Global => self.access(Outcome::Own(Space::Global), lanes, event)?,
            Kind::Shared => self.access(Outcome::Own(Space::Shared), lanes, event)?,
            Kind::Local => self.access(Outcome::Own(Space::Local), lanes, event)?,
            Kind::AsyncCopy => {
                let (source, destination) = (event.addresses(), event.destinations());
                // Lanes with a null source only fill their destination with zeros.
                match lanes & pointing_lanes(&source) {
                    0 => self.record(Outcome::ZeroFill, lanes, &Operand::Lanes(destination))?,
                    lanes => self.record(Outcome::Own(Space::Global), lanes, &Operand::Copy { source, destination })?,
                }
            }
            Kind::Barrier => self.barrier(event.word(0) as u32, event.word(1) as u32, true, lanes)?,
            Kind::Bulk => {
                let range = Operand::Range { address: event.word(0), bytes: event.word(1) as u32, rows: 1, pitch: 0 };
                self.bulk_copy(at, lanes, event.word(2), (event.word(1) > 0).then_some(range).as_slice())?;
            }
            // Lanes that leave early cost no more than a branch.
            Kind::Exit if ends_warp => self.record(Outcome::Own(Space::Global), lanes, &Operand::None)?,
            Kind::Exit | Kind::Constants | Kind::Entry => {}
        }
        self.end = at + 1;
        Ok(())
    }

    fn barrier(&mut self, id: u32, threads: u32, waits: bool, lanes: u32) -> Result<()> {
        self.record(Outcome::Barrier { id: id as u8 % 16, threads: threads as u16, waits }, lanes, &Operand::None)
    }

    /// An event in a function that lies outside the kernel's own code.
    #[cold]
    pub(super) fn foreign_event(&mut self, event: &Event) -> Result<()> {
        self.note_foreign_code();
        let operation = match event.reads_and_writes() {
            [true, true] => Operation::Atomic,
            [false, true] => Operation::Store,
            _ => Operation::Load,
        };
        let (operation, space) = match event.kind() {
            Kind::Global | Kind::AsyncCopy => (operation, Space::Global),
            Kind::Shared => (operation, Space::Shared),
            Kind::Local if operation != Operation::Atomic => (operation, Space::Local),
            Kind::Barrier => {
                let barrier = Operation::Barrier {
                    id: Some(event.word(0) as u8 % 16),
                    threads: Some(event.word(1) as u32).filter(|&n| n > 0),
                    waits: true,
                };
                return self.record(Outcome::Extra(barrier, Space::Global, 0), event.mask, &Operand::None);
            }
            Kind::Bulk => {
                self.missing.insert("bulk copies in other functions");
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.access(Outcome::Extra(operation, space, event.width()), event.mask, event)
    }

    pub(super) fn note_missing(&mut self, what: &'a str) {
        self.missing.insert(what);
    }

    fn note_foreign_code(&mut self) {
        self.writer.marks().cycles_guessed = true;
        self.writer.note("It calls functions that were compiled apart. Their arithmetic is missing, and so are the accesses of printf and malloc.");
    }

    /// A statement that raises no event. It is not known whether the `doubtful` lanes execute it.
    pub(super) fn unreported(&mut self, at: Index, registers: &Registers, active: u32, doubtful: u32) -> Result<()> {
        let (statement, lanes) = (&self.code.statements[at], active | doubtful);
        if lanes == 0 || self.is_reported[at] {
            return Ok(());
        }
        if doubtful != 0 {
            self.count_branch(at, true);
        }
        let value = |source: &Source| registers.value(*source, lanes);
        match &statement.role {
            Role::Stack { offset } => {
                let base = value(&Source::at(Place::Slot(STACK_POINTER))).unwrap_or(STACK_TOP).wrapping_add(*offset);
                self.record(Outcome::Own(Space::Local), lanes, &Operand::Strided { base: base.into(), stride: 0 })?;
            }
            Role::Mark => self.record(Outcome::Own(Space::Global), lanes, &Operand::None)?,
            Role::Arrival { id, threads } => match value(id).zip(value(threads)) {
                Some((id, threads)) => self.barrier(id, threads, false, lanes)?,
                None => self.count_branch(at, true),
            },
            Role::BarrierWait { address } => {
                self.writer.marks().cycles_guessed = true;
                self.writer.note(OWN_LOADS_ONLY);
                if let Some(address) = address.iter().try_fold(0u32, |sum, term| Some(sum.wrapping_add(value(term)?))) {
                    let implied = self.mbarriers.wait(address.into());
                    self.imply(implied)?;
                }
            }
            Role::TensorCopy { operands } => {
                let operands: Option<Vec<_>> = operands.iter().map(value).collect();
                if let Some(&[low, high, barrier, ref corner @ ..]) =
                    operands.as_deref().filter(|_| !self.warp_has_guessed)
                    && self.code.architecture == Some(tensor_map::ARCHITECTURE)
                    && let Some(descriptor) = self.observed.constants_at(u64::from(high) << 32 | u64::from(low))
                    && let Some(map) = TensorMap::decode(descriptor, corner.len())
                {
                    self.bulk_copy(at, lanes, barrier.into(), &map.ranges(corner))?;
                } else {
                    self.missing.insert(&statement.mnemonic);
                }
            }
            Role::Foreign => self.note_foreign_code(),
            _ => _ = self.missing.insert(&statement.mnemonic),
        }
        self.end = at + 1;
        Ok(())
    }

    #[inline]
    pub(super) fn count_branch(&mut self, at: Index, is_guess: bool) {
        self.branches += 1;
        self.guesses += u64::from(is_guess);
        self.warp_has_guessed |= is_guess;
        if is_guess && let Some(unseen) = self.leads_to_unseen[at] {
            self.missing.insert(&self.code.statements[unseen].mnemonic);
        }
    }

    /// Lanes that were to come to the statement at `ahead` have turned up elsewhere.
    pub(super) fn lose_track(&mut self, ahead: Index) {
        let statement = &self.code.statements[ahead];
        if !self.warp_has_guessed && statement.is_always_reported() && !self.is_reported[ahead] {
            self.missing.insert(&statement.mnemonic);
        }
        self.count_branch(ahead, true);
    }

    pub(super) fn finish(mut self) -> Result<()> {
        if self.guesses > 0 {
            let (guesses, branches) = (count(self.guesses), count(self.branches));
            self.writer.marks().cycles_guessed = true;
            self.writer.note(&format!(
                "The data decided {guesses} of its {branches} branches unseen, so some arithmetic is a guess."
            ));
        }
        for what in &self.missing {
            self.writer.marks().traffic_missing = true;
            self.writer.note(&format!("The memory traffic of {} was not seen.", excerpt(what, 40)));
        }
        self.writer.finish()
    }
}

fn unseen_ahead(code: &Code) -> Vec<Option<Index>> {
    let is_unseen = |at: &Index| matches!(code.statements[*at].role, Role::TensorCopy { .. } | Role::Unobservable);
    let (mut ahead, mut has_changed) =
        (Vec::from_iter((0..code.statements.len()).map(|at| Some(at).filter(is_unseen))), true);
    while std::mem::take(&mut has_changed) {
        for at in (0..ahead.len()).rev().filter(|&at| !code.statements[at].is_always_reported()) {
            if ahead[at].is_none() {
                ahead[at] = code.successors(at).find_map(|next| ahead[next]);
                has_changed |= ahead[at].is_some();
            }
        }
    }
    ahead
}

#[cold]
fn fold(
    code: &Code,
    passed: std::ops::Range<Index>,
    outcome: Outcome,
    folder: &mut Folder,
    writer: &mut KernelWriter,
) -> Result<Option<Site>> {
    let last = &code.statements[passed.end];
    for statement in &code.statements[passed] {
        let (class, tensor_work) = statement.cost();
        folder.read(&statement.reads);
        folder.arithmetic(class, tensor_work, &statement.writes);
    }
    let own = || last.instruction().cloned().unwrap_or(Instruction::control(Operation::Nothing));
    let (instruction, reads, writes) = match outcome {
        Outcome::Passed if folder.instructions() < CARRIED_INSTRUCTIONS => return Ok(None),
        Outcome::Passed => (Instruction::control(Operation::Nothing), &[][..], &[][..]),
        Outcome::Extra(operation, space, width) => (Instruction::access(operation, space, width), &[][..], &[][..]),
        Outcome::Own(space) => (Instruction { space, ..own() }, &last.reads[..], &last.writes[..]),
        Outcome::ZeroFill => {
            (Instruction { operation: Operation::Store, space: Space::Shared, ..own() }, &last.reads[..], &[][..])
        }
        Outcome::Barrier { id, threads, waits } => {
            let operation =
                Operation::Barrier { id: Some(id), threads: Some(threads.into()).filter(|&n| n > 0), waits };
            (Instruction { operation, ..own() }, &last.reads[..], &[][..])
        }
    };
    folder.read(reads);
    let (returns_value, is_shared) = (instruction.returns_value(), instruction.space == Space::Shared);
    let id = writer.instruction(instruction);
    let site = folder.take(|steps| writer.site(id, steps))?;
    if returns_value {
        folder.loaded(is_shared, writes);
    }
    Ok(Some(site))
}
