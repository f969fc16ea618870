//! Works out, for each register, how it is aligned and which variable it points into.

use hashbrown::{HashMap, HashSet};

use super::Constants;
use crate::source::ptx::{
    code::{Action, Algebra, Op, special},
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
    /// How many of its low bits are known, and those bits.
    pub known: u32,
    pub bits: u64,
}

pub(super) type Values = HashMap<Slot, Value>;

const ANY_NUMBER: Value = Value { origin: Origin::Number, known: 0, bits: 0 };
/// Frames start at multiples of 16 bytes.
const FRAME: Value = Value { known: 4, ..ANY_NUMBER };

impl Value {
    fn new(origin: Origin, known: u32, bits: u64) -> Self {
        let known = known.min(u32::BITS);
        Self { origin, known, bits: bits % (1 << known) }
    }

    fn exact(value: u64) -> Self {
        Self::new(Origin::Number, u32::BITS, value)
    }

    fn number(known: u32, bits: u64, from: &[Self]) -> Self {
        let origin =
            if from.iter().all(|value| value.origin == Origin::Number) { Origin::Number } else { Origin::Unclear };
        Self::new(origin, known, bits)
    }

    fn zeros(self) -> u32 {
        self.bits.trailing_zeros().min(self.known)
    }

    /// The sum or the like, whose low bits are `bits`.
    fn with(self, other: Self, bits: u64) -> Self {
        let origin = match (self.origin, other.origin) {
            (Origin::Number, origin) | (origin, Origin::Number) => origin,
            _ => Origin::Unclear,
        };
        Self::new(origin, self.known.min(other.known), bits)
    }

    fn plus(self, other: Self) -> Self {
        self.with(other, self.bits + other.bits)
    }

    fn times(self, other: Self) -> Self {
        let known = (self.known + other.zeros()).min(other.known + self.zeros());
        Self::number(known, self.bits * other.bits, &[self, other])
    }

    fn or_else(self, other: Self) -> Self {
        let origin = if self.origin == other.origin { self.origin } else { Origin::Unclear };
        Self::new(origin, self.known.min(other.known).min((self.bits ^ other.bits).trailing_zeros()), self.bits)
    }
}

fn result(op: &Op, sources: &[Value], memory: &Memory) -> Value {
    match (op.algebra(), sources) {
        (Some(Algebra::Variable(variable, offset)), _) => {
            Value::new(Origin::Variable(variable), u32::BITS, memory.variables[variable].address.wrapping_add(offset))
        }
        (Some(Algebra::Move), &[a]) => a,
        (Some(Algebra::Add), &[a, b]) => a.plus(b),
        (Some(Algebra::Or), &[a, b]) => a.with(b, a.bits | b.bits),
        (Some(Algebra::Xor), &[a, b]) => Value::number(a.known.min(b.known), a.bits ^ b.bits, sources),
        (Some(Algebra::Subtract), &[a, b]) => a.plus(Value::number(b.known, b.bits.wrapping_neg(), &[b])),
        (Some(Algebra::Multiply), &[a, b]) => a.times(b),
        (Some(Algebra::MultiplyAdd), &[a, b, c]) => a.times(b).plus(c),
        (Some(Algebra::And), &[a, b]) => {
            Value::number(a.known.min(b.known).max(a.zeros()).max(b.zeros()), a.bits & b.bits, sources)
        }
        (Some(Algebra::ShiftLeft), &[a, b]) if b.known == u32::BITS && b.bits < 32 => {
            Value::number(a.known + b.bits as u32, a.bits << b.bits, sources)
        }
        (Some(Algebra::ShiftLeft), &[a, _]) => Value::number(a.zeros(), 0, sources),
        (Some(Algebra::Select), &[a, b, _]) => a.or_else(b),
        _ if op.access().is_some() => ANY_NUMBER,
        _ => Value::number(0, 0, sources),
    }
}

/// Also tells each access its variable.
pub(super) fn follow(ops: &mut [Op], constants: &Constants, memory: &Memory) -> Values {
    let (written, mut values): (HashSet<Slot>, _) =
        (ops.iter().flat_map(|op| op.writes.clone()).collect(), Values::new());
    for &slot in ops.iter().flat_map(|op| &op.reads).filter(|slot| !written.contains(*slot)) {
        let constant =
            constants.get(&slot).and_then(|row| row.iter().copied().map(Value::exact).reduce(Value::or_else));
        values.insert(slot, constant.unwrap_or(if slot == special::FRAME { FRAME } else { ANY_NUMBER }));
    }
    // A value only ever gets vaguer, so this ends.
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for op in &*ops {
            let sources: Option<Vec<_>> = op.reads.iter().map(|slot| values.get(slot).copied()).collect();
            let value = match sources {
                Some(sources) => result(op, &sources, memory),
                None if op.algebra().is_some_and(|algebra| {
                    !matches!(algebra, Algebra::Other | Algebra::Compare(_) | Algebra::Divide(_))
                }) =>
                {
                    continue;
                }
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
