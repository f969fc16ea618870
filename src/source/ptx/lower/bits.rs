//! Moves, logic, shifts and bit fields.

use super::{FREE, INTEGER, Lowering, SPECIAL, each, integer::by_width, operands::items, unknown};
use crate::{
    Error, Result,
    base::bits::ones,
    source::ptx::{
        code::Algebra,
        rows::Slot,
        types::{Kind, Type},
    },
};

/// The `count` lowest bits.
#[inline(always)]
fn low_bits(count: u64) -> u64 {
    if count < 64 { (1 << count) - 1 } else { u64::MAX }
}

#[inline(always)]
fn shift_left(value: u64, by: u64) -> u64 {
    if by < 64 { value << by } else { 0 }
}

/// For each selector's low two bits, what a mode of `prmt` stands for.
fn selectors(mode: &str) -> Option<[u64; 4]> {
    Some(match mode {
        "f4e" => [0x3210, 0x4321, 0x5432, 0x6543],
        "b4e" => [0x5670, 0x6701, 0x7012, 0x0123],
        "rc8" => [0x0000, 0x1111, 0x2222, 0x3333],
        "ecl" => [0x3210, 0x3211, 0x3222, 0x3333],
        "ecr" => [0x0000, 0x1110, 0x2210, 0x3210],
        "rc16" => [0x1010, 0x3232, 0x1010, 0x3232],
        _ => return None,
    })
}

#[inline(always)]
fn permute(low: u64, high: u64, selector: u64) -> u64 {
    let bytes = high << 32 | u64::from(low as u32);
    let pick = |place: u64| {
        let byte = bytes >> (8 * (selector >> (4 * place) & 7)) & 0xff;
        let wants_sign = selector >> (4 * place) & 8 != 0;
        (if wants_sign { (byte >> 7) * 0xff } else { byte }) << (8 * place)
    };
    pick(0) | pick(1) | pick(2) | pick(3)
}

/// The position of the `offset`th set bit, counting up or down from `base`.
fn find_set(mask: u64, base: u64, offset: u64) -> u64 {
    let mask = mask as u32;
    let base = base as u32 % 32;
    let offset = offset as i32;
    let found = match offset.unsigned_abs().checked_sub(1) {
        None => Some(base as usize).filter(|_| mask >> base & 1 == 1),
        Some(skipped) if offset > 0 => ones(mask >> base << base).nth(skipped as usize),
        Some(skipped) => ones((mask << (31 - base)).reverse_bits()).nth(skipped as usize).map(|n| base as usize - n),
    };
    found.map_or(u64::MAX, |position| position as u64)
}

impl Lowering<'_, '_> {
    pub(super) fn move_bits(&mut self) -> Result<()> {
        let is_vector = self.take_any(&["v2", "v4", "v8", "b128"]).is_some();
        let of = if is_vector && self.peek_type().is_none() { Type::B64 } else { self.take_type()? };
        let targets = self.targets()?;
        if is_vector {
            return self.move_vector(&targets, of);
        }
        let source = self.operand(1)?;
        let parts = targets.len().max(self.vector(source).map_or(items(source).len(), |slots| slots.len()));
        let bits = of.bytes() as u32 * 8 / parts.max(1) as u32;
        let sources = self.values(1, if parts == 1 { of } else { Type::of(Kind::Bits, bits) })?;
        match (&targets[..], &sources[..]) {
            (&[target], &[source]) => self.assign(target, source),
            (&[target], &[first, ref rest @ ..]) if bits >= 8 => {
                let join = |low, (place, &high): (u32, _)| {
                    let below = bits * place;
                    self.temporary(
                        FREE,
                        &[low, high],
                        each(move |low, high, _| low & low_bits(below.into()) | high << below),
                    )
                };
                let whole = (1..).zip(rest).fold(first, join);
                self.assign(target, whole);
            }
            (targets @ [_, ..], &[source]) if bits >= 8 => {
                for (place, &target) in (0..).zip(targets) {
                    self.compute(FREE, target, &[source], each(move |whole, _, _| whole >> (bits * place)));
                }
            }
            _ => return Err(Error::input("its operands do not fit its type")),
        }
        Ok(())
    }

    /// A register of 128 bits is two halves, each of which may be given as two words.
    fn move_vector(&mut self, targets: &[Slot], of: Type) -> Result<()> {
        let sources = self.values(1, of)?;
        // The two sides may share registers.
        let values: Vec<_> = match (targets.len(), sources.len(), of.bits) {
            (2, 4, 64) => {
                let join = || each(|low, high, _| low & low_bits(32) | high << 32);
                sources.chunks(2).map(|words| self.temporary(FREE, words, join())).collect()
            }
            (4, 2, 64) => (0..4)
                .map(|word| self.temporary(FREE, &[sources[word / 2]], each(move |half, _, _| half >> (word % 2 * 32))))
                .collect(),
            (to, from, _) if to == from => sources.iter().map(|&source| self.copy_of(source)).collect(),
            _ => return Err(Error::input("its operands do not fit its type")),
        };
        targets.iter().zip(values).for_each(|(&target, value)| self.assign(target, value));
        Ok(())
    }

    pub(super) fn bits(&mut self, name: &str) -> Result<()> {
        let of = self.take_type()?;
        let int = of.integer();
        let width = u64::from(of.bits);
        let signed = of.kind == Kind::Signed;
        let clamps = self.take_any(&["clamp", "wrap"]) == Some("clamp");
        let amount = move |n: u64| if clamps { (n as u32).min(32) } else { n as u32 % 32 };
        let (function, count) = match name {
            "and" => (each(|a, b, _| a & b), 2),
            "or" => (each(|a, b, _| a | b), 2),
            "xor" => (each(|a, b, _| a ^ b), 2),
            "not" => (each(|a, _, _| !a), 1),
            "cnot" => (each(move |a, _, _| u64::from(a & int.mask == 0)), 1),
            "shl" => (each(|a, b, _| shift_left(a, (b as u32).into())), 2),
            "shr" if signed => (each(move |a, b, _| (int.extend(a) as i64 >> (b as u32).min(63)) as u64), 2),
            "shr" => (each(move |a, b, _| if (b as u32) < 64 { (a & int.mask) >> b as u32 } else { 0 }), 2),
            "shf" => {
                let left = self.take_any(&["l", "r"]).ok_or_else(unknown)? == "l";
                (
                    each(move |low, high, by| {
                        (high << 32 | u64::from(low as u32)) >> if left { 32 - amount(by) } else { amount(by) }
                    }),
                    3,
                )
            }
            "prmt" => match self.take_if(selectors) {
                Some(modes) => (each(move |a, b, c| permute(a, b, modes[c as usize % 4])), 3),
                None => (each(permute), 3),
            },
            "popc" => (each(move |a, _, _| (a & int.mask).count_ones().into()), 1),
            "clz" => (each(move |a, _, _| u64::from((a & int.mask).leading_zeros()) + width - 64), 1),
            "brev" => (each(move |a, _, _| a.reverse_bits() >> (64 - width)), 1),
            "bfind" => {
                let from_top = self.take("shiftamt");
                let highest =
                    move |a: u64| (if a & int.sign == 0 { a } else { !a } & int.mask).checked_ilog2().map(u64::from);
                (
                    each(move |a, _, _| {
                        highest(a).map_or(u64::MAX, |bit| if from_top { width - 1 - bit } else { bit })
                    }),
                    1,
                )
            }
            "fns" => (each(find_set), 3),
            "bmsk" => (each(move |start, count, _| low_bits(amount(count).into()) << amount(start)), 2),
            "szext" => {
                let narrowed =
                    move |a: u64, bits: u32| if bits == 0 { 0 } else { Type { bits, ..of }.integer().extend(a) };
                (each(move |a, bits, _| narrowed(a, amount(bits))), 2)
            }
            "bfe" => {
                let extract = move |a: u64, start: u64, count: u64| match (start & 0xff, (count & 0xff).min(64) as u32)
                {
                    (_, 0) => 0,
                    (start, bits) if signed => {
                        Type { bits, ..of }.integer().extend((int.extend(a) as i64 >> start.min(63)) as u64)
                    }
                    (start, bits) => (a & int.mask).unbounded_shr(start as u32) & low_bits(bits.into()),
                };
                (each(extract), 3)
            }
            "bfi" => return self.insert_field(of),
            "lop3" => return self.look_up(),
            _ => return Err(unknown()),
        };
        let cost = match name {
            // A comparison takes a further predicate along.
            _ if of == Type::PREDICATE => FREE,
            "popc" | "clz" | "brev" | "bfind" | "fns" => SPECIAL,
            _ => by_width(of),
        };
        self.apply(cost, count, of, function)?;
        let algebra = [
            ("and", Algebra::And),
            ("or", Algebra::Or),
            ("xor", Algebra::Xor),
            ("shl", Algebra::ShiftLeft),
            ("shr", Algebra::Divide(int)),
        ];
        algebra.into_iter().filter(|(own, _)| *own == name).for_each(|(_, algebra)| self.call_it(algebra));
        Ok(())
    }

    fn insert_field(&mut self, of: Type) -> Result<()> {
        let [field, base, start, count] = [1, 2, 3, 4].map(|position| self.source(position, of));
        let (field, start) = (field?, start?);
        let mask = self.temporary(
            FREE,
            &[start, count?],
            each(|start, count, _| shift_left(low_bits(count & 0xff), start & 0xff)),
        );
        let field = self.temporary(FREE, &[field, start], each(|field, start, _| shift_left(field, start & 0xff)));
        self.result(by_width(of), &[field, base?, mask], each(|field, base, mask| field & mask | base & !mask))
    }

    fn look_up(&mut self) -> Result<()> {
        let table = self.immediate(4)?;
        let sources = [self.source(1, Type::B32)?, self.source(2, Type::B32)?, self.source(3, Type::B32)?];
        let choose = |by: u64, clear: u64, set: u64| by & set | !by & clear;
        let pair = move |c: u64, row: u32| {
            choose(c, (table >> row & 1).wrapping_neg(), (table >> (row + 1) & 1).wrapping_neg())
        };
        let function = move |a, b, c| choose(a, choose(b, pair(c, 0), pair(c, 2)), choose(b, pair(c, 4), pair(c, 6)));
        let Some(operation) = self.take_any(&["and", "or"]) else {
            return self.result(INTEGER, &sources, each(function));
        };
        let &[target, flag] = &self.targets()?[..] else {
            return Err(Error::input("its result must be `value|predicate`"));
        };
        let value = self.temporary(INTEGER, &sources, each(function));
        let other = self.source(5, Type::PREDICATE)?;
        let needs_both = operation == "and";
        let verdict = move |value: u64, other: u64, _| {
            let is_set = u64::from(value as u32 != 0);
            if needs_both { is_set & other } else { is_set | other }
        };
        self.compute(FREE, flag, &[value, other], each(verdict));
        self.assign(target, value);
        Ok(())
    }
}
