//! An instruction's SASS, as in `@P0 LDG.E R2, desc[UR4][R2.64] ;`, or its opcode alone.

use crate::{
    record::sass::{Meaning, Opcode, has_shared_a},
    trace::{Class, Instruction, Operation},
};

/// What the executions of one instruction have in common.
pub(super) enum Kind {
    Modelled {
        instruction: Instruction,
        /// Whether its addresses decide its space.
        generic: bool,
        /// The lanes whose addresses it uses, which for `ldmatrix` are not all.
        addressing_lanes: u32,
    },
    Unmodelled {
        opcode: String,
    },
    Arithmetic {
        class: Class,
        work: u32,
        opcode: String,
    },
    Mbarrier {
        origin: Instruction,
    },
    AsyncStore {
        instruction: Instruction,
    },
    Bulk {
        instruction: Instruction,
    },
}

impl Kind {
    /// An instruction that names its space, and uses the addresses of all its active lanes.
    pub(super) fn plain(instruction: Instruction) -> Self {
        Self::Modelled { instruction, generic: false, addressing_lanes: u32::MAX }
    }
}

/// One instruction of the traced program.
pub(super) struct Statement {
    pub kind: Kind,
    pub operands: Vec<String>,
    pub reads: Vec<u8>,
    pub writes: Vec<u8>,
}

pub(super) fn immediate(operand: &str) -> Option<u32> {
    operand.strip_prefix("0x").map_or_else(|| operand.parse().ok(), |digits| u32::from_str_radix(digits, 16).ok())
}

/// With the zero register as 255.
fn general_registers(operands: &[String]) -> Vec<u8> {
    let words = operands.iter().flat_map(|operand| operand.split(|c: char| !c.is_ascii_alphanumeric()));
    words.filter_map(|word| if word == "RZ" { Some(u8::MAX) } else { word.strip_prefix('R')?.parse().ok() }).collect()
}

impl From<Kind> for Statement {
    fn from(kind: Kind) -> Self {
        Self { kind, operands: Vec::new(), reads: Vec::new(), writes: Vec::new() }
    }
}

impl Statement {
    pub(super) fn parse(sass: &str, pc: Option<u64>) -> Self {
        let mut words = sass.split([' ', '\t', ',', ';']).filter(|word| !word.is_empty());
        let name = words.find(|word| word.starts_with(char::is_alphabetic)).unwrap_or_default().to_uppercase();
        let opcode = Opcode::new(&name);
        let operands = Vec::from_iter(words.map(|word| word.replace(".reuse", "")));
        let immediates = Vec::from_iter(operands.iter().filter_map(|operand| immediate(operand).map(i64::from)));
        let meaning = opcode.meaning(&immediates, true);
        // A result comes first, or after a predicate.
        let first = usize::from(operands.first().is_some_and(|operand| operand.starts_with('P')));
        let has_result = operands.get(first).is_some_and(|operand| operand.starts_with('R'))
            && !matches!(
                meaning,
                Meaning::Control(_) | Meaning::Arithmetic { class: Class::Control | Class::Idle, .. }
            );
        let (results, sources) = operands.split_at(if has_result { first + 1 } else { 0 });
        let results = general_registers(results);
        let sources = general_registers(sources);
        let located = |instruction| Instruction { pc, opcode: Some(name.clone()), ..instruction };
        let commits = operands.iter().any(|operand| operand.starts_with("gsb"));
        let kind = match meaning {
            Meaning::Access { instruction, .. } if opcode.is_async_store() => {
                Kind::AsyncStore { instruction: located(instruction) }
            }
            Meaning::Access { instruction, generic } => Kind::Modelled {
                instruction: located(instruction),
                generic,
                addressing_lanes: opcode.addressing_lanes(),
            },
            // The other scoreboards count ordinary loads, which their registers already stand for.
            Meaning::Control(Instruction { operation: Operation::AsyncWait { .. }, .. })
                if operands.first().is_some_and(|scoreboard| scoreboard != "SB0") =>
            {
                Kind::Arithmetic { class: Class::Idle, work: 0, opcode: name.clone() }
            }
            Meaning::Control(instruction) => Kind::plain(located(instruction)),
            Meaning::Bulk(instruction) => Kind::Bulk { instruction: located(instruction) },
            Meaning::Mbarrier { .. } => Kind::Mbarrier { origin: located(Instruction::control(Operation::Nothing)) },
            _ if let Some(operation) = opcode.matrix_multiply(has_shared_a(&sources, &results), commits) => {
                Kind::plain(located(Instruction::control(operation)))
            }
            Meaning::Arithmetic { class, work } => Kind::Arithmetic { class, work, opcode: name.clone() },
            Meaning::Unmodelled | Meaning::Marker => Kind::Unmodelled { opcode: name.clone() },
        };
        let (reads, writes) = opcode.registers(&sources, &results);
        Self { kind, operands, reads, writes }
    }

    /// Whether only a trace of all instructions would have it, and not one of their synchronisation or tensor work.
    pub(super) fn is_common_arithmetic(&self) -> bool {
        use Class::*;
        matches!(self.kind, Kind::Arithmetic { class: Float | Multiply | Double | System | Control, .. })
    }
}
