//! Integer arithmetic.

use std::sync::Arc;

use super::{FREE, INTEGER, Lowering, MULTIPLY, each, sum, unknown};
use crate::{
    Result,
    source::ptx::{
        code::{Algebra, Cost},
        rows::{Lanewise, Slot},
        types::{Integer, Kind, Type},
    },
    trace::Class,
};

const LONG_MULTIPLY: Cost = &[(Class::Multiply, 3), (Class::Integer, 1)];
const DIVIDE: Cost = &[(Class::Special, 3), (Class::Multiply, 6), (Class::Integer, 9)];
/// A constant divisor is a multiplication and some shifts.
const DIVIDE_BY_CONSTANT: Cost = &[(Class::Multiply, 1), (Class::Integer, 2)];

/// A GPU's registers have 32 bits.
pub(super) fn by_width(of: Type) -> Cost {
    if of.bits == 64 { &[(Class::Integer, 2)] } else { INTEGER }
}

/// The product's bits from `shift` on.
fn high_product(of: Integer, shift: u32) -> impl Fn(u64, u64) -> u64 + Copy {
    move |a, b| (of.exact(a).wrapping_mul(of.exact(b)) >> shift) as u64
}

/// The same operation on each of the `count` parts of 32 bits.
fn in_parts(count: u32, function: impl Fn(u64, u64) -> u64 + Copy + Send + Sync + 'static) -> Arc<dyn Lanewise> {
    let bits = 32 / count;
    let mask = u64::from(u32::MAX >> (32 - 32 / count));
    each(move |a, b, _| {
        (0..count).map(|part| (function(a >> (part * bits), b >> (part * bits)) & mask) << (part * bits)).sum()
    })
}

impl Lowering<'_, '_> {
    pub(super) fn integer(&mut self, name: &str) -> Result<()> {
        let of = self.take_type()?;
        let (int, cost) = (of.integer(), by_width(of));
        let (function, count, cost, algebra) = match name {
            _ if of.is_pair && !matches!(name, "add" | "min" | "max") => return Err(unknown()),
            "addc" | "subc" | "madc" => return self.with_carry(name, of),
            "add" | "sub" | "mad" if self.modifiers.contains(&"cc") => return self.with_carry(name, of),
            "mul" | "mad" | "mul24" | "mad24" => return self.multiply(name, of),
            "dp4a" | "dp2a" => return self.dot_product(name, of),
            "vabsdiff" | "vabsdiff2" | "vabsdiff4" => return self.differences(name),
            "add" if of.is_pair => (in_parts(2, u64::wrapping_add), 2, cost, Algebra::Other),
            "add" | "sub" if self.take("sat") => {
                let sign = if name == "add" { 1 } else { -1 };
                (each(move |a, b, _| int.saturate(int.exact(a) + sign * int.exact(b))), 2, cost, Algebra::Other)
            }
            "add" => (sum(), 2, cost, Algebra::Add),
            "sub" => (each(|a, b, _| a.wrapping_sub(b)), 2, cost, Algebra::Subtract),
            "neg" => (each(|a, _, _| a.wrapping_neg()), 1, cost, Algebra::Other),
            "abs" => (each(move |a, _, _| (int.extend(a) as i64).unsigned_abs()), 1, cost, Algebra::Other),
            "sad" => (each(move |a, b, c| int.rank(a).abs_diff(int.rank(b)).wrapping_add(c)), 3, cost, Algebra::Other),
            "min" | "max" => {
                let larger = name == "max";
                let least = if self.take("relu") { int.sign } else { 0 };
                let choose = move |a, b| {
                    let (a, b) = (int.rank(a), int.rank(b));
                    if larger { a.max(b) } else { a.min(b) }.max(least) ^ int.sign
                };
                (
                    if of.is_pair { in_parts(2, choose) } else { each(move |a, b, _| choose(a, b)) },
                    2,
                    cost,
                    Algebra::Other,
                )
            }
            "div" | "rem" => {
                let wants_quotient = name == "div";
                let signed = of.kind == Kind::Signed;
                let divide = each(move |a, b, _| match (int.extend(a), int.extend(b), signed, wants_quotient) {
                    (_, 0, ..) => u64::MAX,
                    (a, b, true, true) => (a as i64).wrapping_div(b as i64) as u64,
                    (a, b, true, false) => (a as i64).wrapping_rem(b as i64) as u64,
                    (a, b, false, true) => a / b,
                    (a, b, false, false) => a % b,
                });
                (divide, 2, if self.immediate(2).is_ok() { DIVIDE_BY_CONSTANT } else { DIVIDE }, Algebra::Divide(int))
            }
            _ => return Err(unknown()),
        };
        self.apply(cost, count, of, function)?;
        self.call_it(algebra);
        Ok(())
    }

    fn multiply(&mut self, name: &str, of: Type) -> Result<()> {
        let adds = name.starts_with("mad");
        let is_short = name.ends_with("24");
        let whole = of.integer();
        let int = if is_short { Type { bits: 24, ..of } } else { of }.integer();
        let part = self.take_any(&["lo", "hi", "wide"]).ok_or_else(unknown)?;
        let function = match part {
            "hi" => {
                let high = high_product(int, if is_short { 16 } else { of.bits });
                let saturates = self.take("sat");
                each(move |a, b, c| match saturates {
                    true => whole.saturate(whole.exact(high(a, b)) + whole.exact(c)),
                    false => high(a, b).wrapping_add(c),
                })
            }
            "lo" if of.bits <= 32 && !is_short => {
                each(|a, b, c| (u64::from(a as u32) * u64::from(b as u32)).wrapping_add(c))
            }
            _ => each(move |a, b, c| int.extend(a).wrapping_mul(int.extend(b)).wrapping_add(c)),
        };
        self.apply(if of.bits == 64 { LONG_MULTIPLY } else { MULTIPLY }, 2 + usize::from(adds), of, function)?;
        if part != "hi" && !is_short {
            self.call_it(if adds { Algebra::MultiplyAdd } else { Algebra::Multiply });
        } else if !adds && !is_short {
            self.call_it(Algebra::Divide(int));
        }
        Ok(())
    }

    fn with_carry(&mut self, name: &str, of: Type) -> Result<()> {
        let mut a = self.source(1, of)?;
        let mut b = self.source(2, of)?;
        let mask = of.integer().mask;
        if name.starts_with("mad") {
            let product =
                high_product(of.integer(), if self.take_any(&["lo", "hi"]) == Some("hi") { of.bits } else { 0 });
            (a, b) = (self.temporary(FREE, &[a, b], each(move |a, b, _| product(a, b))), self.source(3, of)?);
        }
        let sources: Vec<Slot> = [a, b].into_iter().chain(name.ends_with('c').then_some(self.carry)).collect();
        // The flag is the adder's own carry. It subtracts by adding the complement, so no borrow is a carry.
        let flipped = if name.starts_with("sub") { mask } else { 0 };
        let first = u64::from(name == "sub");
        let total = move |a: u64, b: u64, carry: u64| {
            u128::from(a & mask) + u128::from(b & mask ^ flipped) + u128::from(carry | first)
        };
        let carry = self.temporary(FREE, &sources, each(move |a, b, carry| (total(a, b, carry) >> of.bits) as u64 & 1));
        self.result(by_width(of), &sources, each(move |a, b, carry| total(a, b, carry) as u64))?;
        if self.take("cc") {
            self.assign(self.carry, carry);
        }
        Ok(())
    }

    fn dot_product(&mut self, name: &str, left: Type) -> Result<()> {
        let (terms, skipped) =
            if name == "dp4a" { (4, 0) } else { (2, 2 * u32::from(self.take_any(&["lo", "hi"]) == Some("hi"))) };
        let left = Type { bits: 32 / terms, ..left }.integer();
        let right = Type { bits: 8, ..self.take_type()? }.integer();
        let term = move |a: u64, b: u64, n: u32| {
            left.extend(a >> (32 / terms * n)).wrapping_mul(right.extend(b >> (8 * (n + skipped))))
        };
        self.apply(
            MULTIPLY,
            3,
            Type::B32,
            each(move |a, b, c| (0..terms).map(|n| term(a, b, n)).fold(c, u64::wrapping_add)),
        )
    }

    /// The one video instruction that today's GPUs still have.
    fn differences(&mut self, name: &str) -> Result<()> {
        let parts: u32 = name["vabsdiff".len()..].parse().unwrap_or(1);
        let [left, right] = [self.take_type()?, self.take_type()?].map(|of| Type { bits: 32 / parts, ..of }.integer());
        let difference = move |a: u64, b: u64| left.exact(a).abs_diff(right.exact(b)) as u64;
        let total = move |a: u64, b: u64, c| {
            (0..parts).map(|n| difference(a >> (32 / parts * n), b >> (32 / parts * n))).fold(c, u64::wrapping_add)
        };
        let function = if self.take("add") { each(total) } else { in_parts(parts, difference) };
        self.apply(INTEGER, self.operand_count().clamp(3, 4) - 1, Type::B32, function)
    }
}
