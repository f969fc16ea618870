//! A kernel's tables: all that its records have in common, stored once.

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    DecodeError, Instruction, Lanes, Operand, Operation, Step, extension::Extension, frame, relocation::Shifts,
    sections,
};

/// An entry takes many times the bytes that it is stored in.
const MAX_ENTRIES: u64 = 1 << 22;

#[derive(Clone, Debug, Default)]
pub(crate) struct Tables {
    pub instructions: Vec<Instruction>,
    pub step_lists: Vec<Vec<Step>>,
    pub forms: Vec<Form>,
    pub chunks: Vec<Chunk>,
    pub(super) extensions: Vec<Extension>,
    pub(super) shifts: Shifts,
}

/// A record without its base address. A stream names a form, and adds what the form leaves out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Form {
    pub instruction: u32,
    pub step_list: u32,
    pub operand: OperandKind,
    /// Encoded [`Lanes`]. Empty if each record brings its own.
    pub(super) lanes: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum OperandKind {
    None,
    Lanes,
    Copy,
    Range,
    Bulk,
    Matrices,
}

/// A frame of consecutive blocks, as the index lists it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Chunk {
    pub offset: u64,
    pub first_block: u64,
}

impl Form {
    pub(super) fn has_base(&self) -> bool {
        self.operand != OperandKind::None
    }

    /// Whether its records hold anything after their base.
    pub(super) fn has_rest(&self) -> bool {
        self.lanes.is_empty() || !matches!(self.operand, OperandKind::None | OperandKind::Lanes)
    }

    pub(crate) fn lanes(&self) -> Result<Option<Lanes>, DecodeError> {
        (!self.lanes.is_empty()).then(|| Lanes::decode(&mut &self.lanes[..])).transpose()
    }
}

impl OperandKind {
    pub(super) fn of(operand: &Operand) -> Self {
        match operand {
            Operand::None => Self::None,
            Operand::Strided { .. } | Operand::Lanes(_) => Self::Lanes,
            Operand::Copy { .. } => Self::Copy,
            Operand::Range { .. } => Self::Range,
            Operand::Bulk(_) => Self::Bulk,
            Operand::Matrices { .. } => Self::Matrices,
        }
    }

    pub(super) fn suits(self, instruction: &Instruction) -> bool {
        use Operation::*;
        let Instruction { operation, space, .. } = *instruction;
        match self {
            Self::None => !matches!(operation, Barrier { id: Some(16..), .. } | Mbarrier(_) | BulkClusterCopy),
            Self::Lanes => operation.has_lanes_in(space) && instruction.has_lane_width(),
            Self::Copy => operation == AsyncCopy && Self::Lanes.suits(instruction),
            Self::Range => matches!(operation, BulkLoad | BulkStore | BulkReduction | BulkPrefetch),
            Self::Bulk => operation == BulkClusterCopy || Self::Range.suits(instruction),
            Self::Matrices => matches!(operation, MatrixMultiply { .. }),
        }
    }
}

fn decode_list<T: DeserializeOwned>(bytes: &[u8]) -> Result<Vec<T>, DecodeError> {
    if sections::decode::<u64>(bytes)? > MAX_ENTRIES { Err(DecodeError::TooLarge) } else { sections::decode(bytes) }
}

impl Tables {
    pub(super) fn encode(&self) -> Vec<u8> {
        let mut out = Vec::new();
        sections::put(&mut out, sections::INSTRUCTIONS, &self.instructions);
        sections::put(&mut out, sections::STEPS, &self.step_lists);
        sections::put(&mut out, sections::FORMS, &self.forms);
        sections::put(&mut out, sections::CHUNKS, &self.chunks);
        if !self.extensions.is_empty() {
            sections::put(&mut out, sections::EXTENSIONS, &self.extensions);
        }
        let policies = Vec::from_iter(self.instructions.iter().map(|instruction| instruction.hints.l2_policy));
        if policies.iter().any(Option::is_some) {
            sections::put(&mut out, sections::L2_POLICIES, &policies);
        }
        let fetches = Vec::from_iter(self.step_lists.iter().flatten().map(|step| &step.fetches));
        if fetches.iter().any(|own| !own.is_empty()) {
            sections::put(&mut out, sections::FETCHES, &fetches);
        }
        let passes = self.step_lists.iter().flatten().map(|step| [step.wide_multiplies, step.register_conflicts]);
        if passes.clone().any(|own| own != [0; 2]) {
            sections::put(&mut out, sections::EXTRA_PASSES, &Vec::from_iter(passes));
        }
        let work = self.step_lists.iter().flatten().map(|step| (step.flops_beyond_two, step.divergent_instructions));
        if work.clone().any(|own| own != ([0; 2], 0)) {
            sections::put(&mut out, sections::LANE_WORK, &Vec::from_iter(work));
        }
        out
    }

    /// After this, every index in a form is in range.
    pub(super) fn read(file: &[u8], offset: u64) -> Result<Self, DecodeError> {
        let mut bytes = Vec::new();
        frame::read(file, offset, &mut bytes)?;
        let (mut tables, mut input) = (Self::default(), &bytes[..]);
        while !input.is_empty() {
            match sections::take(&mut input)? {
                (sections::INSTRUCTIONS, bytes) => tables.instructions = decode_list(bytes)?,
                (sections::STEPS, bytes) => tables.step_lists = decode_list(bytes)?,
                (sections::FORMS, bytes) => tables.forms = decode_list(bytes)?,
                (sections::CHUNKS, bytes) => tables.chunks = decode_list(bytes)?,
                (sections::EXTENSIONS, bytes) => tables.extensions = decode_list(bytes)?,
                (sections::SHIFTS, bytes) => tables.shifts = decode_list(bytes)?,
                (sections::L2_POLICIES, bytes) => {
                    let with_policies = tables.instructions.iter_mut().zip(decode_list(bytes)?);
                    with_policies.for_each(|(instruction, policy)| instruction.hints.l2_policy = policy);
                }
                (sections::FETCHES, bytes) => {
                    let with_fetches = tables.step_lists.iter_mut().flatten().zip(decode_list(bytes)?);
                    with_fetches.for_each(|(step, fetches)| step.fetches = fetches);
                }
                (sections::EXTRA_PASSES, bytes) => {
                    let with_passes = tables.step_lists.iter_mut().flatten().zip(decode_list::<[u32; 2]>(bytes)?);
                    with_passes.for_each(|(step, passes)| [step.wide_multiplies, step.register_conflicts] = passes);
                }
                (sections::LANE_WORK, bytes) => {
                    let with_work = tables.step_lists.iter_mut().flatten().zip(decode_list::<([i32; 2], u32)>(bytes)?);
                    with_work.for_each(|(step, work)| (step.flops_beyond_two, step.divergent_instructions) = work);
                }
                _ => {}
            }
        }
        let sound = |form: &Form| {
            (form.step_list as usize) < tables.step_lists.len()
                && tables.instructions.get(form.instruction as usize).is_some_and(|i| form.operand.suits(i))
        };
        if tables.forms.iter().all(sound) { Ok(tables) } else { Err(DecodeError::Value) }
    }
}
