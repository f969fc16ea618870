//! Writes a warp's path as records.

use super::{
    doubts::Doubts,
    stretch::{Outcome, fold},
};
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
    trace::{KernelWriter, Lanes, Operand, Operation, Site, Space},
};

/// Where a stack usually ends, for a kernel whose constant bank was not read.
const STACK_TOP: u32 = 0xff_fc00;

pub(super) struct Scribe<'a, 'w> {
    pub writer: KernelWriter<'w>,
    code: &'a Code,
    observed: &'a Observed,
    stretches: Stretches<u8, Outcome>,
    warp: usize,
    /// The statements that the warp has run and that are not folded yet.
    from: Index,
    end: Index,
    /// The latest access's lanes, encoded and not.
    shape: (Vec<u8>, Lanes),
    mbarriers: Mbarriers,
    pub doubts: Doubts<'a>,
}

impl<'a, 'w> Scribe<'a, 'w> {
    pub(super) fn new(writer: KernelWriter<'w>, code: &'a Code, observed: &'a Observed) -> Self {
        Self {
            writer,
            code,
            observed,
            stretches: Stretches::new(Folder::new(), code.statements.len(), 1),
            warp: 0,
            from: 0,
            end: 0,
            shape: (Vec::new(), event::decode(&[])),
            mbarriers: Mbarriers::default(),
            doubts: Doubts::new(code, observed),
        }
    }

    pub(super) fn begin_warp(&mut self, warp: usize) {
        (self.warp, self.from, self.end, self.doubts.warp_has_guessed) = (warp, 0, 0, false);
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
        let fold = |folder: &mut Folder, (from, end, outcome)| {
            fold(self.code, from as Index..end as Index, outcome, folder, &mut self.writer)
        };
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
                self.doubts.miss("bulk copies in other functions");
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.access(Outcome::Extra(operation, space, event.width()), event.mask, event)
    }

    fn note_foreign_code(&mut self) {
        self.writer.marks().cycles_guessed = true;
        self.writer.note("It calls functions that were compiled apart. Their arithmetic is missing, and so are the accesses of printf and malloc.");
    }

    /// A statement that raises no event. It is not known whether the `doubtful` lanes execute it.
    pub(super) fn unreported(&mut self, at: Index, registers: &Registers, active: u32, doubtful: u32) -> Result<()> {
        let (statement, lanes) = (&self.code.statements[at], active | doubtful);
        if lanes == 0 || self.observed.has_event_at(statement.pc) {
            return Ok(());
        }
        if doubtful != 0 {
            self.doubts.count_branch(at, true);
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
                None => self.doubts.count_branch(at, true),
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
                    operands.as_deref().filter(|_| !self.doubts.warp_has_guessed)
                    && self.code.architecture == Some(tensor_map::ARCHITECTURE)
                    && let Some(descriptor) = self.observed.constants_at(u64::from(high) << 32 | u64::from(low))
                    && let Some(map) = TensorMap::decode(descriptor, corner.len())
                {
                    self.bulk_copy(at, lanes, barrier.into(), &map.ranges(corner))?;
                } else {
                    self.doubts.miss(&statement.mnemonic);
                }
            }
            Role::Foreign => self.note_foreign_code(),
            _ => self.doubts.miss(&statement.mnemonic),
        }
        self.end = at + 1;
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<()> {
        self.doubts.write(&mut self.writer);
        self.writer.finish()
    }
}
