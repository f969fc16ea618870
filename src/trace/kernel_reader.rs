//! Reads one kernel: its blocks, their warps and their records.

use std::sync::Arc;

use super::{
    Block, DecodeError, Edit, Instruction, Launch, Operand, OperandKind, Record, Rows, Tables, Trace, WarpReader,
    extension::{ExtendedReader, Extension},
    relocation::Relocation,
    sections::KernelEntry,
};
use crate::{Error, Result, base::text};

/// One launch of a [`Trace`], ready to be read.
pub struct Kernel<'a> {
    pub(crate) trace: &'a Trace,
    pub(crate) index: usize,
    entry: &'a KernelEntry,
    launch: &'a Launch,
    pub(crate) tables: Tables,
    /// For each instruction, or empty. Only the model heeds them.
    pub(crate) edits: Vec<Option<Edit>>,
    pub(super) relocation: Option<Arc<Relocation>>,
}

impl<'a> Kernel<'a> {
    pub(super) fn open(trace: &'a Trace, index: usize, entry: &'a KernelEntry) -> Result<Self> {
        let mut kernel = Self {
            trace,
            index,
            entry,
            launch: &entry.launch,
            edits: Vec::new(),
            tables: Tables::default(),
            relocation: None,
        };
        kernel.read_tables().map_err(|damage| kernel.blame(damage))?;
        Ok(kernel)
    }

    fn read_tables(&mut self) -> std::result::Result<(), DecodeError> {
        self.tables = Tables::read(self.file(), self.entry.tables_offset)?;
        if let Some(original) = self.entry.repeats {
            let shifts = std::mem::take(&mut self.tables.shifts);
            self.tables = Tables::read(self.file(), self.trace.kernels[original].tables_offset)?;
            self.relocation = Some(Arc::new(Relocation::new(&shifts, &self.tables.forms)?));
        }
        let fits = |extension: &Extension| self.relocation.is_none() && extension.fits(self.launch().grid);
        if self.tables.extensions.iter().all(fits) { Ok(()) } else { Err(DecodeError::Value) }
    }

    /// A copy that takes other resources. `launch` has the same grid and block.
    pub(crate) fn launched_as(&self, launch: &'a Launch) -> Self {
        let (tables, edits, relocation) = (self.tables.clone(), self.edits.clone(), self.relocation.clone());
        Self { launch, tables, edits, relocation, ..*self }
    }

    /// Names the file and this kernel as the place of an error.
    pub(crate) fn blame(&self, error: impl Into<Error>) -> Error {
        let name = text::excerpt(&self.launch().plain_name(), 60);
        error.into().at(format_args!("{}: kernel {} ({name})", self.trace.path.display(), self.index))
    }

    pub(crate) fn file(&self) -> &'a [u8] {
        &self.trace.bytes
    }

    /// How it was launched.
    pub fn launch(&self) -> &'a Launch {
        self.launch
    }

    /// The instructions that its records execute.
    pub fn instructions(&self) -> &[Instruction] {
        &self.tables.instructions
    }

    /// Blocks in the trace, which may be fewer than the grid's.
    pub fn stored_blocks(&self) -> u64 {
        self.entry.blocks
    }

    /// Records of all warps.
    pub fn records(&self) -> u64 {
        self.entry.records
    }

    /// Instructions of all warps, arithmetic included.
    pub fn warp_instructions(&self) -> u64 {
        self.entry.warp_instructions
    }

    /// The stored blocks whose index is `first` or more, in order.
    pub fn blocks_from(&self, first: u64) -> Blocks<'_> {
        Blocks { kernel: self, reader: ExtendedReader::new(self.file(), &self.tables, self.launch().grid, first) }
    }

    /// The records of one warp of `block`.
    pub fn warp(&self, block: &Block, warp: usize) -> Result<Records<'_>> {
        let warps = self.launch().warps();
        if warp >= warps {
            return Err(
                self.blame(Error::input(format!("there is no warp {warp}; a block has warps 0 to {}", warps - 1)))
            );
        }
        let mut reader = WarpReader::default();
        let mut entries = block.warps();
        (0..=warp).try_for_each(|_| entries.open_next(&mut reader)).map_err(|damage| self.blame(damage))?;
        Ok(Records { kernel: self, reader })
    }
}

/// An iterator over a kernel's blocks. It ends after an error.
pub struct Blocks<'a> {
    kernel: &'a Kernel<'a>,
    reader: ExtendedReader<'a>,
}

impl Blocks<'_> {
    pub(crate) fn read(&mut self) -> std::result::Result<Option<Block>, DecodeError> {
        let mut block = self.reader.read()?;
        block.iter_mut().for_each(|block| block.relocation = self.kernel.relocation.clone());
        Ok(block)
    }
}

impl Iterator for Blocks<'_> {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        let block = self.read().inspect_err(|_| self.reader.end());
        block.map_err(|damage| self.kernel.blame(damage)).transpose()
    }
}

/// An iterator over a warp's records. It ends after an error.
pub struct Records<'a> {
    kernel: &'a Kernel<'a>,
    reader: WarpReader,
}

impl<'a> Records<'a> {
    fn read(&mut self) -> std::result::Result<Option<Record<'a>>, DecodeError> {
        let (tables, reader) = (&self.kernel.tables, &mut self.reader);
        let Some(form) = reader.next_form(self.kernel.file())? else { return Ok(None) };
        let form = tables.forms.get(form).ok_or(DecodeError::Value)?;
        let base = if form.operand == OperandKind::None { 0 } else { reader.base()? };
        let lanes = form.lanes()?.map_or_else(|| reader.lanes(), Ok)?;
        let operand = match (form.operand, lanes.layout.stride()) {
            (OperandKind::None, _) => Operand::None,
            (OperandKind::Lanes, Some(stride)) => Operand::Strided { base, stride },
            (OperandKind::Lanes, None) => Operand::Lanes(lanes.layout.addresses(base)),
            (OperandKind::Copy, _) => {
                let (target, target_lanes) = reader.destination()?;
                Operand::Copy {
                    source: lanes.layout.addresses(base),
                    destination: target_lanes.layout.addresses(target),
                }
            }
            (OperandKind::Range, _) => {
                let Rows { address, bytes, rows, pitch } = reader.bulk_copy(form.operand, base)?.global[0];
                Operand::Range { address, bytes, rows, pitch }
            }
            (OperandKind::Bulk, _) => Operand::Bulk(reader.bulk_copy(form.operand, base)?),
            (OperandKind::Matrices, _) => Operand::Matrices { a: reader.first_matrix()?, b: base as u32 },
        };
        let steps = &tables.step_lists[form.step_list as usize];
        let instruction = &tables.instructions[form.instruction as usize];
        Ok(Some(Record { steps, instruction, mask: lanes.mask, operand }))
    }
}

impl<'a> Iterator for Records<'a> {
    type Item = Result<Record<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let record = self.read().inspect_err(|_| self.reader = WarpReader::default());
        record.map_err(|damage| self.kernel.blame(damage)).transpose()
    }
}
