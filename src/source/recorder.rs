//! Writes one warp after another, each record with the arithmetic and waits that lead to it.

use super::fold::Folder;
use crate::{
    Result, text,
    trace::{Class, Instruction, InstructionId, KernelWriter, LANES, Operand, Operation},
};

/// The size of the shared and local windows in the generic address space, and so a bound on their offsets.
pub(super) const WINDOW_BYTES: u64 = 16 << 20;
pub(super) const NO_WINDOWS: &str =
    "The trace does not say where shared and local memory lie; generic accesses count as global.";

pub(super) struct Recorder<'a> {
    pub kernel: KernelWriter<'a>,
    pub folder: Folder,
    pub warp: usize,
    /// Tracers give an asynchronous copy two entries: its shared destination, then its source.
    destination: Option<(InstructionId, u32, Box<[u64; LANES]>)>,
}

/// The lanes whose address is not null.
pub(super) fn pointing_lanes(addresses: &[u64; LANES]) -> u32 {
    addresses.iter().rev().fold(0, |mask, &address| mask << 1 | u32::from(address != 0))
}

impl<'a> Recorder<'a> {
    pub(super) fn new(kernel: KernelWriter<'a>) -> Self {
        Self { kernel, folder: Folder::new(), warp: 0, destination: None }
    }

    #[inline]
    pub(super) fn record(&mut self, instruction: InstructionId, mask: u32, operand: &Operand) -> Result<()> {
        let site = self.folder.take(|steps| self.kernel.site(instruction, steps))?;
        self.kernel.record(self.warp, site, mask, operand)
    }

    /// A record that is no instruction of its own.
    pub(super) fn implied(&mut self, instruction: InstructionId, mask: u32, operand: &Operand) -> Result<()> {
        self.record(instruction, mask, operand)?;
        self.kernel.uncount_instruction();
        Ok(())
    }

    pub(super) fn begin_copy(&mut self, instruction: InstructionId, mask: u32, destination: [u64; LANES]) {
        self.destination = Some((instruction, mask, Box::new(destination)));
    }

    #[inline]
    pub(super) fn open_copy(&self) -> Option<InstructionId> {
        self.destination.as_ref().map(|(instruction, ..)| *instruction)
    }

    /// Lanes with a null source only fill their destination with zeros.
    pub(super) fn complete_copy(&mut self, mask: u32, source: [u64; LANES]) -> Result<()> {
        let mask = mask & pointing_lanes(&source);
        match self.destination.take() {
            Some((instruction, _, destination)) if mask != 0 => {
                return self.record(instruction, mask, &Operand::Copy { source, destination: *destination });
            }
            _ => self.folder.arithmetic(Class::SkippedAccess, 0, &[]),
        }
        Ok(())
    }

    /// Records an open copy whose source never came.
    pub(super) fn abandon_copy(&mut self) -> Result<()> {
        let Some((instruction, mask, _)) = self.destination.take() else { return Ok(()) };
        self.kernel
            .note("Some LDGSTS give only their shared address, as early tracers did; trace again with a later one.");
        self.record(instruction, mask, &Operand::None)
    }

    #[cold]
    pub(super) fn note_not_modelled(&mut self, opcode: &str) {
        let mnemonic = text::excerpt(opcode.split('.').next().unwrap_or_default(), 20);
        let note = format!("The memory traffic of {mnemonic} is not modelled, so hit rates and cycles are incomplete.");
        self.kernel.note(&note);
    }

    #[inline]
    pub(super) fn end_instruction(&mut self, ends_warp: bool) -> Result<()> {
        if ends_warp {
            self.abandon_copy()?;
        }
        if self.folder.is_full() || ends_warp && !self.folder.is_empty() {
            let carrier = self.kernel.instruction(Instruction::control(Operation::Nothing));
            self.record(carrier, 0, &Operand::None)?;
        }
        if ends_warp {
            self.folder.begin_warp();
        }
        Ok(())
    }
}
