//! Where the addresses of stored records lie when those records are used again.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{DecodeError, tables::Form};

/// Moves an instruction's base addresses from `start` up to the next shift's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Shift {
    pub start: u64,
    pub bytes: i64,
}

/// For each instruction, its shifts by rising start. Addresses below the first stay where they are.
pub(super) type Shifts = Vec<Vec<Shift>>;

/// [`Shifts`], arranged for looking up by form.
pub(super) struct Relocation {
    of_form: Vec<Range<u32>>,
    shifts: Vec<Shift>,
}

impl Relocation {
    pub(super) fn new(shifts: &Shifts, forms: &[Form]) -> Result<Self, DecodeError> {
        if !shifts.iter().all(|own| own.is_sorted_by(|a, b| a.start < b.start)) {
            return Err(DecodeError::Value);
        }
        let mut end = 0;
        let of_instruction = Vec::from_iter(shifts.iter().map(|own| {
            end += own.len() as u32;
            end - own.len() as u32..end
        }));
        let of_form = forms.iter().map(|form| of_instruction.get(form.instruction as usize).cloned());
        Ok(Self { of_form: of_form.collect::<Option<_>>().ok_or(DecodeError::Value)?, shifts: shifts.concat() })
    }

    /// Moves all addresses of each form by the same distance.
    pub(super) fn by_form(distances: impl Iterator<Item = i64>) -> Self {
        let shifts = Vec::from_iter(distances.map(|bytes| Shift { start: 0, bytes }));
        Self { of_form: (0..shifts.len() as u32).map(|form| form..form + 1).collect(), shifts }
    }

    #[inline]
    pub(super) fn apply(&self, form: usize, base: u64) -> u64 {
        let own = self.of_form.get(form).map_or(&[][..], |own| &self.shifts[own.start as usize..own.end as usize]);
        base.wrapping_add_signed(own.iter().rfind(|shift| shift.start <= base).map_or(0, |shift| shift.bytes))
    }
}
