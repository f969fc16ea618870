//! PTX's types. A register holds 64 bits, of which those above its type's width mean nothing.

use super::float::Format;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Kind {
    Bits,
    Unsigned,
    Signed,
    Float(Format),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Type {
    pub kind: Kind,
    /// Of one value. A predicate has one.
    pub bits: u32,
    /// Whether a register holds two values.
    pub is_pair: bool,
}

impl Type {
    pub(crate) const PREDICATE: Self = Self::of(Kind::Bits, 1);
    pub(crate) const B8: Self = Self::of(Kind::Bits, 8);
    pub(crate) const B32: Self = Self::of(Kind::Bits, 32);
    pub(crate) const B64: Self = Self::of(Kind::Bits, 64);
    pub(crate) const F32: Self = Self::of(Kind::Float(Format::SINGLE), 32);
    pub(crate) const F64: Self = Self::of(Kind::Float(Format::DOUBLE), 64);

    pub(crate) const fn of(kind: Kind, bits: u32) -> Self {
        Self { kind, bits, is_pair: false }
    }

    pub(crate) fn named(name: &str) -> Option<Self> {
        let float = |format, bits| Self::of(Kind::Float(format), bits);
        let single = name.strip_suffix("x2").unwrap_or(name);
        let one = match single {
            "pred" => Self::PREDICATE,
            "f16" => float(Format::HALF, 16),
            "bf16" => float(Format::BRAIN, 16),
            "tf32" => float(Format::TENSOR, 32),
            "e4m3" => float(Format::E4M3, 8),
            "e5m2" => float(Format::E5M2, 8),
            "f32" => Self::F32,
            "f64" => Self::F64,
            _ => {
                let (letter, bits @ ("4" | "8" | "16" | "32" | "64")) = single.split_at_checked(1)? else {
                    return None;
                };
                let kinds = [("b", Kind::Bits), ("u", Kind::Unsigned), ("s", Kind::Signed)];
                Self::of(kinds.into_iter().find(|(own, _)| *own == letter)?.1, bits.parse().ok()?)
            }
        };
        (single == name || (8..=32).contains(&one.bits)).then_some(Self { is_pair: single != name, ..one })
    }

    pub(crate) fn bytes(self) -> u64 {
        u64::from(self.bits.div_ceil(8)) << u32::from(self.is_pair)
    }

    pub(crate) fn format(self) -> Option<Format> {
        if let Kind::Float(format) = self.kind { Some(format) } else { None }
    }

    pub(crate) fn integer(self) -> Integer {
        let sign = if self.kind == Kind::Signed { 1 << (self.bits - 1) } else { 0 };
        Integer { mask: u64::MAX >> (64 - self.bits), sign }
    }
}

/// An integer type as two masks, so that one piece of code without branches serves every width and sign.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Integer {
    pub mask: u64,
    /// The sign bit, or zero if there is none.
    pub sign: u64,
}

impl Integer {
    #[inline(always)]
    pub(crate) fn extend(self, value: u64) -> u64 {
        self.rank(value).wrapping_sub(self.sign)
    }

    /// An unsigned number that compares as the value does.
    #[inline(always)]
    pub(crate) fn rank(self, value: u64) -> u64 {
        value & self.mask ^ self.sign
    }

    #[inline(always)]
    pub(crate) fn exact(self, value: u64) -> i128 {
        i128::from(self.rank(value)) - i128::from(self.sign)
    }

    #[inline(always)]
    pub(crate) fn saturate(self, value: i128) -> u64 {
        value.clamp(-i128::from(self.sign), i128::from(self.mask - self.sign)) as u64
    }
}
