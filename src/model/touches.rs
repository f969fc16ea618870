//! Reads which lines a block touches in global memory, without simulating it.

use super::{
    coalescer::{Coalescer, Detail, Grouping},
    types::{Command, Geometry, Line, Sectors},
};
use crate::{
    config::Hardware,
    trace::{Block, DecodeError, Instruction, Kernel, Lanes, OperandKind, Operation, Space, Step, WarpReader},
};

/// What one access asks of one line.
#[derive(Clone, Copy)]
pub(crate) struct Touch {
    /// Its position among the kernel's instructions.
    pub instruction: u32,
    pub line: Line,
    pub sectors: Sectors,
    pub command: Command,
}

impl Touch {
    pub(crate) fn writes(&self) -> bool {
        !matches!(self.command, Command::Read { .. })
    }
}

/// How much of a block was read.
#[derive(Clone, Copy, Default)]
pub(crate) struct Extent {
    pub records: u64,
    /// Arithmetic included.
    pub instructions: u64,
    /// What its records take in the trace.
    pub bytes: u64,
}

pub(crate) struct TouchReader<'a> {
    kernel: &'a Kernel<'a>,
    geometry: Geometry,
    coalescer: Coalescer,
    reader: WarpReader,
    /// For each form, once it has been met: its lanes if it has them, and the instructions that it stands for.
    forms: Vec<Option<(Option<Box<Lanes>>, u64)>>,
    /// Whether loads are passed over, which is quicker.
    pub only_writes: bool,
}

/// What is needed of an instruction's lines, if it reaches global memory.
fn detail(instruction: &Instruction) -> Option<Detail> {
    use Operation::*;
    match instruction.operation {
        BulkLoad | BulkPrefetch | AsyncCopy | Prefetch => Some(Detail::None),
        BulkStore => Some(Detail::WriteMask),
        BulkReduction => Some(Detail::Passes),
        _ if matches!(instruction.space, Space::Shared | Space::Cluster | Space::Constant | Space::Local) => None,
        Load | MatrixLoad => Some(Detail::None),
        Store | MatrixStore => Some(Detail::WriteMask),
        Atomic | Reduction => Some(Detail::Passes),
        _ => None,
    }
}

impl<'a> TouchReader<'a> {
    pub(crate) fn new(gpu: &Hardware, kernel: &'a Kernel) -> Self {
        let (geometry, forms) = (Geometry::of(gpu), vec![None; kernel.tables.forms.len()]);
        Self {
            kernel,
            geometry,
            coalescer: Coalescer::new(geometry),
            reader: WarpReader::default(),
            forms,
            only_writes: false,
        }
    }

    /// Takes one warp after another, and at most `depth` records of each.
    pub(crate) fn read(
        &mut self,
        block: &Block,
        depth: u64,
        mut visit: impl FnMut(Touch),
    ) -> Result<Extent, DecodeError> {
        let (mut entries, mut extent) = (block.warps(), Extent::default());
        for _ in 0..self.kernel.launch().warps() {
            entries.open_next(&mut self.reader)?;
            let (bytes, end) = (self.reader.bytes_left(), extent.records.saturating_add(depth));
            while extent.records < end
                && let Some(form) = self.reader.next_form(self.kernel.file())?
            {
                extent.instructions = extent.instructions.saturating_add(self.read_record(form, &mut visit)?);
                extent.records += 1;
            }
            extent.bytes += bytes.saturating_sub(self.reader.bytes_left());
        }
        Ok(extent)
    }

    /// Returns the instructions that it stands for.
    #[inline]
    fn read_record(&mut self, number: usize, visit: &mut impl FnMut(Touch)) -> Result<u64, DecodeError> {
        let (tables, reader) = (&self.kernel.tables, &mut self.reader);
        let form = tables.forms.get(number).ok_or(DecodeError::Value)?;
        let (shape, instructions) = match &mut self.forms[number] {
            Some(known) => known,
            unknown => {
                let steps = tables.step_lists[form.step_list as usize].iter();
                unknown.insert((form.lanes()?.map(Box::new), 1 + steps.map(Step::instructions).sum::<u64>()))
            }
        };
        let base = if form.operand == OperandKind::None { 0 } else { reader.base()? };
        let (mut own_lanes, shape) = (None, shape.as_deref());
        let lanes = match shape {
            Some(lanes) => lanes,
            None => &*own_lanes.insert(reader.lanes()?),
        };
        let mut rows = Vec::new();
        match form.operand {
            OperandKind::Copy => _ = reader.destination()?,
            OperandKind::Range | OperandKind::Bulk => rows = reader.bulk_copy(form.operand, base)?.global,
            OperandKind::Matrices => _ = reader.first_matrix()?,
            OperandKind::None | OperandKind::Lanes => {}
        }
        let instruction = &tables.instructions[form.instruction as usize];
        let Some(detail) = detail(instruction).filter(|&own| !self.only_writes || own != Detail::None) else {
            return Ok(*instructions);
        };
        let (accesses, base) = match form.operand {
            OperandKind::Lanes | OperandKind::Copy => {
                let (shape, kind) =
                    (shape.is_some().then_some(number as u32), (instruction.width, detail, Grouping::Sectors));
                (self.coalescer.coalesce(shape, base, lanes, kind).0, base)
            }
            _ => (self.coalescer.rows(&rows, detail).0, 0),
        };
        for access in accesses {
            let command = match detail {
                Detail::None => Command::Read { fill: self.geometry.fill(instruction.hints.l2_prefetch_bytes.into()) },
                Detail::WriteMask => Command::Write { mask: access.mask, partial: access.partial },
                Detail::Passes => Command::Atomic { passes: access.passes, is_float: false },
            };
            let line = self.geometry.rebase(access.line, base);
            visit(Touch { instruction: form.instruction, line, sectors: access.sectors, command });
        }
        Ok(*instructions)
    }
}
