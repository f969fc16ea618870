//! TMA lines, which list transfers instead of lanes, and the barriers that their loads signal.
//!
//! After the width: `barrier multicast [blocks] bytes outside_bytes (3 count address.. | 4 base count distance..)`.

use super::statement::Statement;
use crate::{
    Result,
    source::{
        mbarriers::{Mbarriers, OWN_LOADS_ONLY},
        recorder::Recorder,
        tokens::Tokens,
    },
    trace::{Class, Instruction, Operand, Operation},
};

/// More than shared memory holds.
const MAX_COPY_BYTES: i64 = 256 << 10;
const MAX_ROWS: u32 = 1 << 16;

struct Transfers {
    barrier: u64,
    bytes_each: u32,
    addresses: Vec<u64>,
}

impl Transfers {
    /// `None` for the shorter lines of early tracers.
    fn parse(mut tokens: Tokens, width: i64) -> Option<Self> {
        let barrier = tokens.hex("").ok()?;
        match tokens.decimal("").ok()? {
            0 => {}
            1 => _ = tokens.hex("").ok()?,
            _ => return None,
        }
        let [bytes, outside_bytes, mode] = [(); 3].map(|()| tokens.decimal("").ok().filter(|&number| number >= 0));
        let base = if mode? == 4 { Some(tokens.hex("").ok()?) } else { None };
        let count = tokens.decimal("").ok().filter(|&count| count >= 0)?;
        let bytes_each = if width > 0 { width } else { bytes? / count.max(1) };
        let inside = count - outside_bytes? / bytes_each.max(1);
        let addresses: Vec<u64> = match base {
            Some(_) if inside <= 0 => Vec::new(),
            Some(mut address) => {
                let next = |n| {
                    address = address.wrapping_add_signed(if n == 0 { 0 } else { tokens.decimal("").ok()? });
                    Some(address)
                };
                (0..inside).map(next).collect::<Option<_>>()?
            }
            None if mode? == 3 => std::iter::from_fn(|| tokens.is_at_address().then(|| tokens.hex("").ok())?).collect(),
            None => return None,
        };
        let is_sound = (inside..=count).contains(&(addresses.len() as i64))
            && (addresses.is_empty()
                || (1..=MAX_COPY_BYTES).contains(&bytes_each.saturating_mul(addresses.len() as i64)))
            && addresses.first() != Some(&0);
        is_sound.then_some(Self { barrier, bytes_each: bytes_each as u32, addresses })
    }

    /// Neighbours become rows, and evenly spaced rows a range.
    fn ranges(mut self) -> Vec<Operand> {
        self.addresses.sort_unstable();
        let mut ranges = Vec::new();
        for row in self.addresses.chunk_by(|a, b| b - a <= self.bytes_each.into()) {
            let (start, length) = (row[0], (row[row.len() - 1] - row[0]) as u32 + self.bytes_each);
            match ranges.last_mut() {
                Some(Operand::Range { address, bytes, rows, pitch })
                    if *bytes == length
                        && *rows < MAX_ROWS
                        && (*rows == 1 || address.wrapping_add_signed(pitch.wrapping_mul((*rows).into())) == start) =>
                {
                    *pitch = ((start - *address) / u64::from(*rows)) as i64;
                    *rows += 1;
                }
                _ => ranges.push(Operand::Range { address: start, bytes: length, rows: 1, pitch: 0 }),
            }
        }
        ranges
    }
}

pub(super) fn copy(
    recorder: &mut Recorder,
    mbarriers: &mut Mbarriers,
    statement: &Statement,
    instruction: &Instruction,
    line: &[u8],
) -> Result<()> {
    let ranges = match Transfers::parse(statement.tail(line), statement.listed_width) {
        Some(transfers) => {
            if instruction.operation == Operation::BulkLoad {
                imply(recorder, mbarriers.begin_load(transfers.barrier))?;
            }
            transfers.ranges()
        }
        None => {
            recorder.kernel.note("Some TMA lines have no usable addresses, so their traffic is missing.");
            Vec::new()
        }
    };
    let Some((first, others)) = ranges.split_first() else {
        recorder.folder.arithmetic(Class::Idle, 0, &[]);
        return Ok(());
    };
    let id = recorder.kernel.instruction(instruction.clone());
    recorder.record(id, statement.mask, first)?;
    others.iter().try_for_each(|range| recorder.implied(id, statement.mask, range))
}

/// Records what an operation on a barrier stands for.
pub(super) fn imply(recorder: &mut Recorder, mut operations: impl Iterator<Item = Operation>) -> Result<()> {
    recorder.kernel.note(OWN_LOADS_ONLY);
    operations.try_for_each(|operation| {
        let id = recorder.kernel.instruction(Instruction::control(operation));
        recorder.implied(id, u32::MAX, &Operand::None)
    })
}
