//! C integer expressions, evaluated for a whole warp at once.

use super::text::Place;
use crate::{base::bits::ones, record::extension::Arithmetic, trace::LANES};

pub(super) type Values = [i64; LANES];

#[derive(Clone, Copy)]
pub(super) struct Operator {
    /// Is `None` where C leaves the result undefined.
    pub apply: fn(i64, i64) -> Option<i64>,
    pub kind: Kind,
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Arithmetic(Arithmetic),
    Comparison,
}

const fn arithmetic(kind: Arithmetic, apply: fn(i64, i64) -> Option<i64>) -> Operator {
    Operator { apply, kind: Kind::Arithmetic(kind) }
}

const fn comparison(apply: fn(i64, i64) -> Option<i64>) -> Operator {
    Operator { apply, kind: Kind::Comparison }
}

pub(super) enum Expression {
    Number(i64),
    Variable(usize),
    Apply(Operator, Box<[Expression; 2]>, Place),
    /// `a ? b : c`. Each lane evaluates one side only.
    Choose(Box<[Expression; 3]>),
    /// A number below the operand. The second field tells one `random` in the text from another.
    Random(Box<Expression>, u64, Place),
}

/// Binary operators, loosest first. `&&` and `||` come before these.
pub(super) const OPERATORS: [&[(&str, Operator)]; 8] = [
    &[("|", arithmetic(Arithmetic::Other, |a, b| Some(a | b)))],
    &[("^", arithmetic(Arithmetic::Other, |a, b| Some(a ^ b)))],
    &[("&", arithmetic(Arithmetic::And, |a, b| Some(a & b)))],
    &[("==", EQUAL), ("!=", UNEQUAL)],
    &[
        ("<", comparison(|a, b| Some((a < b).into()))),
        ("<=", comparison(|a, b| Some((a <= b).into()))),
        (">", comparison(|a, b| Some((a > b).into()))),
        (">=", comparison(|a, b| Some((a >= b).into()))),
    ],
    &[
        ("<<", arithmetic(Arithmetic::ShiftLeft, |a, b| a.checked_mul(2i64.checked_pow(b.try_into().ok()?)?))),
        (">>", arithmetic(DIVISION, |a, b| a.checked_shr(b.try_into().ok()?))),
    ],
    &[("+", PLUS), ("-", MINUS)],
    &[
        ("*", arithmetic(Arithmetic::Product, i64::checked_mul)),
        ("/", arithmetic(DIVISION, i64::checked_div)),
        ("%", arithmetic(DIVISION, i64::checked_rem)),
    ],
];
const DIVISION: Arithmetic = Arithmetic::Division(i64::MAX as u64);
pub(super) const PLUS: Operator = arithmetic(Arithmetic::Sum, i64::checked_add);
pub(super) const MINUS: Operator = arithmetic(Arithmetic::Sum, i64::checked_sub);
pub(super) const MIN: Operator = arithmetic(Arithmetic::Other, |a, b| Some(a.min(b)));
pub(super) const MAX: Operator = arithmetic(Arithmetic::Other, |a, b| Some(a.max(b)));
pub(super) const DIVIDE_UP: Operator =
    arithmetic(Arithmetic::Other, |a, b| a.checked_add(b.checked_sub(1)?)?.checked_div(b));
pub(super) const EQUAL: Operator = comparison(|a, b| Some((a == b).into()));
pub(super) const UNEQUAL: Operator = comparison(|a, b| Some((a != b).into()));

/// What went wrong in which lane.
pub(super) struct Fault {
    pub place: Place,
    pub lane: usize,
    pub message: String,
}

/// A warp's variables. The first is `i`, and those from `first_loop` on count the loops that it is in.
pub(super) struct Scope {
    pub variables: Vec<Values>,
    pub first_loop: usize,
    pub seed: u64,
}

pub(super) fn lanes_where(mask: u32, test: impl Fn(usize) -> bool) -> u32 {
    (0..LANES).fold(0, |all, lane| all | u32::from(test(lane)) << lane) & mask
}

fn scramble(state: u64, value: u64) -> u64 {
    let product = u128::from(state ^ value ^ 0x2d35_8dcc_aa6c_78a5) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

impl Scope {
    /// The values of lanes outside `mask` mean nothing.
    pub(super) fn evaluate(&self, expression: &Expression, mask: u32) -> Result<Values, Fault> {
        match expression {
            Expression::Number(number) => Ok([*number; LANES]),
            Expression::Variable(index) => Ok(self.variables[*index]),
            Expression::Apply(operator, operands, place) => {
                let mut left = self.evaluate(&operands[0], mask)?;
                let right = self.evaluate(&operands[1], mask)?;
                for lane in ones(mask) {
                    let message = || match right[lane] {
                        0 => "this divides by zero".to_owned(),
                        right => format!("this has no 64-bit result for {} and {right}", left[lane]),
                    };
                    left[lane] = (operator.apply)(left[lane], right[lane]).ok_or_else(|| Fault {
                        place: place.clone(),
                        lane,
                        message: message(),
                    })?;
                }
                Ok(left)
            }
            Expression::Choose(operands) => {
                let condition = self.evaluate(&operands[0], mask)?;
                let chosen = lanes_where(mask, |lane| condition[lane] != 0);
                let sides = [self.evaluate(&operands[2], mask & !chosen)?, self.evaluate(&operands[1], chosen)?];
                Ok(std::array::from_fn(|lane| sides[(chosen >> lane & 1) as usize][lane]))
            }
            Expression::Random(bound, site, place) => {
                let mut values = self.evaluate(bound, mask)?;
                for lane in ones(mask) {
                    let message = || format!("random({}) has nothing to choose from", values[lane]);
                    let bound = u64::try_from(values[lane]).ok().filter(|&bound| bound > 0);
                    let bound = bound.ok_or_else(|| Fault { place: place.clone(), lane, message: message() })?;
                    let position = self.variables[..1]
                        .iter()
                        .chain(&self.variables[self.first_loop..])
                        .map(|values| values[lane] as u64);
                    values[lane] =
                        ([*site].into_iter().chain(position).chain([0]).fold(scramble(self.seed, 0), scramble) % bound)
                            as i64;
                }
                Ok(values)
            }
        }
    }
}
