//! Works out, for each register, how it is aligned and which variable it points into.

use hashbrown::{HashMap, HashSet};

use super::Constants;
use crate::source::ptx::{
    code::{Action, Algebra, Op},
    memory::Memory,
    rows::Slot,
};

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Number,
    Variable(usize),
    Unclear,
}

/// What holds for every value that a register ever has.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Value {
    origin: Origin,
    /// Low bits that are zero.
    pub zeros: u32,
}

pub(super) type Values = HashMap<Slot, Value>;

const ANY_NUMBER: Value = Value { origin: Origin::Number, zeros: 0 };

impl Value {
    fn number(zeros: u32, from: &[Self]) -> Self {
        let origin =
            if from.iter().all(|value| value.origin == Origin::Number) { Origin::Number } else { Origin::Unclear };
        Self { origin, zeros: zeros.min(u32::BITS) }
    }

    fn plus(self, other: Self) -> Self {
        let origin = match (self.origin, other.origin) {
            (Origin::Number, origin) | (origin, Origin::Number) => origin,
            _ => Origin::Unclear,
        };
        Self { origin, zeros: self.zeros.min(other.zeros) }
    }

    fn times(self, other: Self) -> Self {
        Self::number(self.zeros + other.zeros, &[self, other])
    }

    fn or_else(self, other: Self) -> Self {
        Self {
            origin: if self.origin == other.origin { self.origin } else { Origin::Unclear },
            zeros: self.zeros.min(other.zeros),
        }
    }
}

fn result(op: &Op, sources: &[Value], constants: &Constants, memory: &Memory) -> Value {
    match (op.algebra(), sources) {
        (Some(Algebra::Variable(variable, offset)), _) => Value {
            origin: Origin::Variable(variable),
            zeros: (memory.variables[variable].address | offset | 1 << 31).trailing_zeros(),
        },
        (Some(Algebra::Move), &[a]) => a,
        (Some(Algebra::Add | Algebra::Or), &[a, b]) => a.plus(b),
        (Some(Algebra::Subtract), &[a, b]) => a.plus(Value::number(b.zeros, &[b])),
        (Some(Algebra::Multiply), &[a, b]) => a.times(b),
        (Some(Algebra::MultiplyAdd), &[a, b, c]) => a.times(b).plus(c),
        (Some(Algebra::And), &[a, b]) => Value::number(a.zeros.max(b.zeros), sources),
        (Some(Algebra::ShiftLeft), &[a, _]) => {
            Value::number(a.zeros + constants.get(&op.reads[1]).map_or(0, |by| by[0] as u32 % 64), sources)
        }
        _ if op.access().is_some() => ANY_NUMBER,
        _ => Value::number(0, sources),
    }
}

/// Also tells each access its variable.
pub(super) fn follow(ops: &mut [Op], constants: &Constants, memory: &Memory) -> Values {
    let (written, mut values): (HashSet<Slot>, _) =
        (ops.iter().flat_map(|op| op.writes.clone()).collect(), Values::new());
    for &slot in ops.iter().flat_map(|op| &op.reads).filter(|slot| !written.contains(*slot)) {
        let bits = constants.get(&slot).map_or(1, |row| row.iter().fold(0, |all, value| all | value));
        values.insert(slot, Value::number(bits.trailing_zeros(), &[]));
    }
    // A value only ever gets vaguer, so this ends.
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for op in &*ops {
            let sources: Option<Vec<_>> = op.reads.iter().map(|slot| values.get(slot).copied()).collect();
            let value = match sources {
                Some(sources) => result(op, &sources, constants, memory),
                None if op.algebra().is_some_and(|algebra| algebra != Algebra::Other) => continue,
                None => ANY_NUMBER,
            };
            for &slot in &op.writes {
                let joined = values.get(&slot).map_or(value, |known| known.or_else(value));
                changed |= values.insert(slot, joined) != Some(joined);
            }
        }
    }
    for op in ops {
        if let Action::Access(access) = &mut op.action
            && let Some(Value { origin: Origin::Variable(variable), .. }) = values.get(&op.reads[0])
        {
            access.variable = Some(*variable);
        }
    }
    values
}
