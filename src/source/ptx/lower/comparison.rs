//! Comparisons and selections.

use std::sync::Arc;

use super::{DOUBLE, FREE, INTEGER, Lowering, each, integer::by_width, unknown};
use crate::{
    Result,
    source::ptx::{
        code::Algebra,
        float::{Format, Rounding, single},
        rows::{Lanewise, Slot},
        types::{Kind, Type},
    },
};

const LESS: u64 = 1;
const EQUAL: u64 = 2;
const GREATER: u64 = 4;
const UNORDERED: u64 = 8;

/// The outcomes for which a comparison holds.
fn outcomes(word: &str) -> Option<u64> {
    Some(match word {
        "eq" => EQUAL,
        "ne" => LESS | GREATER,
        "lt" | "lo" => LESS,
        "le" | "ls" => LESS | EQUAL,
        "gt" | "hi" => GREATER,
        "ge" | "hs" => GREATER | EQUAL,
        "num" => LESS | EQUAL | GREATER,
        "nan" => UNORDERED,
        _ => outcomes(word.strip_suffix('u').filter(|ordered| ordered.len() == 2)?)? | UNORDERED,
    })
}

#[inline(always)]
fn holds<T: PartialOrd>(wanted: u64, a: T, b: T) -> u64 {
    let outcome = if a < b {
        LESS
    } else if a == b {
        EQUAL
    } else if a > b {
        GREATER
    } else {
        UNORDERED
    };
    u64::from(outcome & wanted != 0)
}

/// Compares the values that lie `shift` bits up in their registers.
fn comparison(wanted: u64, of: Type, flushes: bool, shift: u32) -> Arc<dyn Lanewise> {
    let int = of.integer();
    match of.kind {
        Kind::Float(Format::SINGLE) if !flushes => each(move |a, b, _| holds(wanted, single(a), single(b))),
        Kind::Float(format) => {
            let read =
                move |bits: u64| format.decode(if flushes { format.flush(bits >> shift) } else { bits >> shift });
            each(move |a, b, _| holds(wanted, read(a), read(b)))
        }
        _ => each(move |a, b, _| holds(wanted, int.rank(a), int.rank(b))),
    }
}

impl Lowering<'_, '_> {
    pub(super) fn compare(&mut self, name: &str) -> Result<()> {
        let (first, flushes) = (self.take_type()?, self.take("ftz"));
        match name {
            "selp" => {
                let sources = [self.source(1, first)?, self.source(2, first)?, self.source(3, Type::PREDICATE)?];
                self.result(by_width(first), &sources, select())?;
                self.call_it(Algebra::Select);
                Ok(())
            }
            "slct" => {
                let of = self.take_type()?;
                let a = self.source(1, first)?;
                let b = self.source(2, first)?;
                let by = self.source(3, of)?;
                let condition = self.temporary(INTEGER, &[by], comparison(GREATER | EQUAL, of, flushes, 0));
                self.result(by_width(first), &[a, b, condition], select())
            }
            "testp" => self.classify(first),
            "setp" => self.set_predicates(first, flushes),
            _ => self.set_value(first, flushes),
        }
    }

    /// The result for each value of a register, or for one value and then its opposite.
    fn conditions(&mut self, of: Type, flushes: bool, count: usize) -> Result<Vec<Slot>> {
        let wanted = self.take_if(outcomes).ok_or_else(unknown)?;
        let combination = self.take_any(&["and", "or", "xor"]);
        let sources = [self.source(1, of)?, self.source(2, of)?];
        let mut results = Vec::new();
        for part in 0..count.min(2) as u32 {
            let (wanted, shift) = if of.is_pair || part == 0 { (wanted, part * of.bits) } else { (!wanted, 0) };
            let cost = if part > 0 {
                FREE
            } else if of == Type::F64 {
                DOUBLE
            } else {
                by_width(of)
            };
            let mut result = self.temporary(cost, &sources, comparison(wanted, of, flushes, shift));
            if of.format().is_none() {
                self.call_it(Algebra::Compare(of.integer()));
            }
            if let Some(combination) = combination {
                let function = match combination {
                    "and" => each(|a, b, _| a & b),
                    "or" => each(|a, b, _| a | b),
                    _ => each(|a, b, _| a ^ b),
                };
                let other = self.source(3, Type::PREDICATE)?;
                result = self.temporary(FREE, &[result, other], function);
            }
            results.push(result);
        }
        Ok(results)
    }

    fn set_predicates(&mut self, of: Type, flushes: bool) -> Result<()> {
        let targets = self.targets()?;
        let results = self.conditions(of, flushes, targets.len())?;
        match (&targets[..], self.ops.last_mut()) {
            (&[target], Some(last)) => (last.writes[0], last.guard) = (target, self.guard),
            _ => targets.into_iter().zip(results).for_each(|(target, result)| self.assign(target, result)),
        }
        Ok(())
    }

    fn set_value(&mut self, to: Type, flushes: bool) -> Result<()> {
        let of = self.take_type()?;
        let results = self.conditions(of, flushes, 1 + usize::from(of.is_pair))?;
        let ones = if of.is_pair { of } else { to }.integer().mask;
        let truth = to.format().map_or(ones, |format| format.encode(1.0, Rounding::Nearest, false));
        self.result(FREE, &results, each(move |low, high, _| ((low & 1) * truth) | (((high & 1) * truth) << 16)))
    }

    fn classify(&mut self, of: Type) -> Result<()> {
        let format = of.format().ok_or_else(unknown)?;
        let test: fn(f64, bool) -> bool = match self.take_if(Some).ok_or_else(unknown)? {
            "finite" => |value, _| value.is_finite(),
            "infinite" => |value, _| value.is_infinite(),
            "number" => |value, _| !value.is_nan(),
            "notanumber" => |value, _| value.is_nan(),
            "normal" => |value, is_subnormal| value.is_finite() && !is_subnormal,
            "subnormal" => |_, is_subnormal| is_subnormal,
            _ => return Err(unknown()),
        };
        let is_subnormal = move |bits| format.decode(bits) != 0.0 && format.decode(format.flush(bits)) == 0.0;
        self.apply(INTEGER, 1, of, each(move |a, _, _| test(format.decode(a), is_subnormal(a)).into()))
    }
}

fn select() -> Arc<dyn Lanewise> {
    each(|a, b, condition| if condition & 1 == 1 { a } else { b })
}
