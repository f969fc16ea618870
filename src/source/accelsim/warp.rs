//! Turns one warp's instruction lines into records.

use super::{addresses, header::Header, statement::Statements};
use crate::{
    Result,
    source::{fold::Folder, sass::Meaning},
    text,
    trace::{Class, Instruction, InstructionId, KernelWriter, Operand, Operation, Space},
};

pub(super) struct WarpImporter<'a> {
    pub kernel: KernelWriter<'a>,
    header: &'a Header,
    statements: Statements,
    folder: Folder,
}

fn record(
    (kernel, folder): (&mut KernelWriter, &mut Folder),
    warp: usize,
    instruction: InstructionId,
    mask: u32,
    operand: &Operand,
) -> Result<()> {
    let site = folder.take(|steps| kernel.site(instruction, steps))?;
    kernel.record(warp, site, mask, operand)
}

impl<'a> WarpImporter<'a> {
    pub(super) fn new(header: &'a Header, kernel: KernelWriter<'a>) -> Self {
        Self { kernel, header, statements: Statements::new(header.has_line_numbers), folder: Folder::new() }
    }

    #[inline]
    pub(super) fn line(&mut self, warp: usize, line: &[u8], is_last: bool) -> Result<()> {
        self.execute(warp, line, is_last)?;
        if self.folder.is_full() || is_last && !self.folder.is_empty() {
            let carrier = self.kernel.instruction(Instruction::control(Operation::Nothing));
            record((&mut self.kernel, &mut self.folder), warp, carrier, 0, &Operand::None)?;
        }
        if is_last {
            self.folder.begin_warp();
        }
        Ok(())
    }

    #[inline]
    fn execute(&mut self, warp: usize, mut line: &[u8], is_last: bool) -> Result<()> {
        let Self { kernel, header, statements, folder } = self;
        let statement = statements.find(&mut line)?;
        folder.read(&statement.reads);
        let mask = statement.mask & statement.addressing_lanes;
        match &statement.meaning {
            Meaning::Marker => {}
            &Meaning::Arithmetic { class, tensor_work } if mask != 0 || class == Class::Control => {
                if statement.has_addresses && class != Class::Constant {
                    kernel.note(&not_modelled(&statement.opcode));
                }
                folder.arithmetic(class, tensor_work, &statement.writes);
            }
            // Lanes that leave early cost no more than a branch.
            Meaning::Control(instruction) if instruction.operation == Operation::Exit && !is_last => {
                folder.arithmetic(Class::Control, 0, &[]);
            }
            Meaning::Access { .. } if mask == 0 => folder.arithmetic(Class::SkippedAccess, 0, &statement.writes),
            _ if mask == 0 => folder.arithmetic(Class::Idle, 0, &[]),
            Meaning::Control(instruction) => {
                let id = *statement.ids[0].get_or_insert_with(|| kernel.instruction(instruction.clone()));
                record((kernel, folder), warp, id, mask, &Operand::None)?;
            }
            Meaning::Access { instruction, generic } if statement.has_addresses => {
                let (mut operand, first) = addresses::parse(statement.tail(line), statement.mask)?;
                // A copy may have two lines. The first has only the shared destination.
                if instruction.operation == Operation::AsyncCopy && header.is_shared(first) {
                    return Ok(());
                }
                let mut space = instruction.space;
                if *generic || space != Space::Global {
                    let (window_space, window) = header.window(first);
                    addresses::subtract(&mut operand, window);
                    space = if *generic { window_space } else { space };
                }
                let id = *statement.ids[space as usize].get_or_insert_with(|| {
                    if *generic && !header.has_windows() {
                        kernel.note("The trace does not say where shared and local memory lie; generic accesses count as global.");
                    }
                    kernel.instruction(Instruction { space, ..instruction.clone() })
                });
                record((kernel, folder), warp, id, mask, &operand)?;
                if instruction.returns_value() {
                    folder.loaded(space == Space::Shared, &statement.writes);
                }
            }
            _ => {
                kernel.note(&not_modelled(&statement.opcode));
                folder.arithmetic(Class::Idle, 0, &statement.writes);
            }
        }
        Ok(())
    }
}

#[cold]
fn not_modelled(opcode: &str) -> String {
    let mnemonic = text::excerpt(opcode.split('.').next().unwrap_or_default(), 20);
    format!("The memory traffic of {mnemonic} is not modelled, so hit rates and cycles are incomplete.")
}
