//! Floating-point formats and rounding modes, with the same bits on every processor.
//!
//! Anything narrower than a double is worked out in doubles and rounded once.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rounding {
    Nearest,
    /// To nearest, with ties away from zero.
    Away,
    Zero,
    Down,
    Up,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Format {
    exponent_bits: u32,
    mantissa_bits: u32,
    /// Unused bits below the mantissa.
    padding: u32,
    has_infinity: bool,
}

/// Adding this to a smaller positive number rounds it to an integer, which is then the sum's low bits.
const INTEGRAL: f64 = (1u64 << 52) as f64;
const DOUBLE_BIAS: u64 = 1023;
/// The NaNs that a GPU makes.
const SINGLE_NAN: u32 = 0x7fff_ffff;
const DOUBLE_NAN: u64 = 0xfff8 << 48;

#[inline(always)]
pub(crate) fn single(bits: u64) -> f32 {
    f32::from_bits(bits as u32)
}

#[inline(always)]
pub(crate) fn single_bits(value: f32) -> u64 {
    u64::from(if value.is_nan() { SINGLE_NAN } else { value.to_bits() })
}

#[inline(always)]
pub(crate) fn double_bits(value: f64) -> u64 {
    if value.is_nan() { DOUBLE_NAN } else { value.to_bits() }
}

/// `value` made odd if `error` shows it to be inexact. Rounding that to a narrower format is like rounding the exact value.
#[inline(always)]
pub(crate) fn round_to_odd(value: f64, error: f64) -> f64 {
    let bits = value.to_bits();
    let is_inexact = error != 0.0 && value.is_finite();
    let truncated = bits.wrapping_sub(u64::from((error < 0.0) != (value < 0.0)));
    f64::from_bits(if is_inexact { truncated | 1 } else { bits })
}

impl Rounding {
    /// A sum that is ready to be rounded this way to a narrower format.
    #[inline(always)]
    pub(crate) fn sum(self, a: f64, b: f64) -> f64 {
        // Opposites cancel to -0 only when rounding down.
        let sum = if self == Self::Down { -(-a - b) } else { a + b };
        let b_share = sum - a;
        round_to_odd(sum, (a - (sum - b_share)) + (b - b_share))
    }

    #[inline(always)]
    pub(crate) fn to_integer(self, value: f64) -> f64 {
        match self {
            Self::Nearest => value.round_ties_even(),
            Self::Away => value.round(),
            Self::Zero => value.trunc(),
            Self::Down => value.floor(),
            Self::Up => value.ceil(),
        }
    }
}

impl Format {
    pub(crate) const DOUBLE: Self = Self::ieee(11, 52);
    pub(crate) const SINGLE: Self = Self::ieee(8, 23);
    pub(crate) const TENSOR: Self = Self { padding: 13, ..Self::ieee(8, 10) };
    pub(crate) const HALF: Self = Self::ieee(5, 10);
    pub(crate) const BRAIN: Self = Self::ieee(8, 7);
    pub(crate) const E5M2: Self = Self::ieee(5, 2);
    pub(crate) const E4M3: Self = Self { has_infinity: false, ..Self::ieee(4, 3) };

    const fn ieee(exponent_bits: u32, mantissa_bits: u32) -> Self {
        Self { exponent_bits, mantissa_bits, padding: 0, has_infinity: true }
    }

    #[inline(always)]
    pub(crate) fn sign(self) -> u64 {
        1 << (self.exponent_bits + self.mantissa_bits + self.padding)
    }

    #[inline(always)]
    fn bias(self) -> u64 {
        (1 << (self.exponent_bits - 1)) - 1
    }

    /// The first code that is no finite number, without the sign and padding.
    #[inline(always)]
    fn overflow(self) -> u64 {
        (1 << (self.exponent_bits + self.mantissa_bits)) - if self.has_infinity { 1 << self.mantissa_bits } else { 1 }
    }

    /// A subnormal number becomes a zero of its sign.
    #[inline(always)]
    pub(crate) fn flush(self, bits: u64) -> u64 {
        if bits & (self.sign() - 1) < 1 << (self.mantissa_bits + self.padding) { bits & self.sign() } else { bits }
    }

    #[inline(always)]
    pub(crate) fn decode(self, bits: u64) -> f64 {
        if self.mantissa_bits == Self::DOUBLE.mantissa_bits {
            return f64::from_bits(bits);
        }
        let code = (bits & (self.sign() - 1)) >> self.padding;
        let exponent = (code >> self.mantissa_bits).max(1);
        let significand =
            f64::from_bits(INTEGRAL.to_bits() | (code - ((exponent - 1) << self.mantissa_bits))) - INTEGRAL;
        let unit = f64::from_bits((exponent + DOUBLE_BIAS - self.bias() - u64::from(self.mantissa_bits)) << 52);
        let special = if code == self.overflow() && self.has_infinity { f64::INFINITY } else { f64::NAN };
        let magnitude = if code >= self.overflow() { special } else { significand * unit };
        if bits & self.sign() == 0 { magnitude } else { -magnitude }
    }

    /// A quiet NaN with the sign and the leading bits of one in a wider format.
    #[inline(always)]
    pub(crate) fn nan_like(self, bits: u64, wider: Self) -> u64 {
        let payload =
            (bits & ((1 << wider.mantissa_bits) - 1)) >> wider.mantissa_bits.saturating_sub(self.mantissa_bits);
        let sign = if bits & wider.sign() == 0 { 0 } else { self.sign() };
        sign | (self.overflow() | 1 << (self.mantissa_bits - 1) | payload) << self.padding
    }

    /// With `stays_finite`, what is too large becomes the largest number.
    #[inline(always)]
    pub(crate) fn encode(self, value: f64, rounding: Rounding, stays_finite: bool) -> u64 {
        if self.mantissa_bits == Self::DOUBLE.mantissa_bits {
            return double_bits(value);
        }
        let negative = value.is_sign_negative();
        let magnitude = value.abs();
        let least = DOUBLE_BIAS + 1 - self.bias();
        let exponent = (magnitude.to_bits() >> 52).max(least).min(DOUBLE_BIAS + self.bias() + 2);
        let scaled = magnitude * f64::from_bits((2 * DOUBLE_BIAS + u64::from(self.mantissa_bits) - exponent) << 52);
        let scaled = if scaled < INTEGRAL / 2.0 { scaled } else { INTEGRAL / 2.0 };
        let nearest = scaled + INTEGRAL - INTEGRAL;
        let outwards = rounding == if negative { Rounding::Down } else { Rounding::Up };
        let inwards = !outwards & (rounding != Rounding::Nearest) & (rounding != Rounding::Away);
        let up = outwards & (nearest < scaled) | (rounding == Rounding::Away) & (scaled - nearest == 0.5);
        let significand = (nearest + INTEGRAL).to_bits() - INTEGRAL.to_bits() + u64::from(up);
        let code = ((exponent - least) << self.mantissa_bits) + significand - u64::from(inwards & (nearest > scaled));
        let code = code.min(self.overflow() - u64::from(stays_finite | inwards & magnitude.is_finite()));
        let sign = if negative { self.sign() } else { 0 };
        if value.is_nan() { (self.sign() - 1) >> self.padding << self.padding } else { sign | code << self.padding }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rustc_apfloat::{Float, FloatConvert, Round, ieee};

    use super::*;

    const MODES: [(Rounding, Round); 5] = [
        (Rounding::Nearest, Round::NearestTiesToEven),
        (Rounding::Away, Round::NearestTiesToAway),
        (Rounding::Zero, Round::TowardZero),
        (Rounding::Down, Round::TowardNegative),
        (Rounding::Up, Round::TowardPositive),
    ];

    #[test]
    fn every_half_survives_a_round_trip() {
        for format in [Format::HALF, Format::BRAIN, Format::E5M2, Format::E4M3] {
            for bits in (0..2 * format.sign()).filter(|&bits| !format.decode(bits).is_nan()) {
                assert_eq!(format.encode(format.decode(bits), Rounding::Zero, false), bits);
            }
        }
        assert_eq!([Format::HALF.decode(0x3555), Format::E4M3.decode(0x7e)], [0.333251953125, 448.0]);
    }

    proptest! {
        #![proptest_config(crate::base::seeded(20_000))]

        #[test]
        fn rounding_equals_a_software_float(bits: [u32; 3], near in -40..40i32, mode in 0..5usize) {
            let (ours, theirs) = MODES[mode];
            let [a, b, c] = bits.map(|bits| ieee::Single::from_bits(bits.into()));
            let c = c.scalbn((a * b).value.ilogb().clamp(-200, 200) - c.ilogb().clamp(-200, 200) + near);
            let [x, y, z] = [a, b, c].map(|value| Format::SINGLE.decode(value.to_bits() as u64));
            let fused = a.mul_add_r(b, c, theirs).value;
            prop_assume!(!fused.is_nan());
            prop_assert_eq!(Format::SINGLE.encode(ours.sum(x * y, z), ours, false), fused.to_bits() as u64);
            let half: ieee::Half = a.convert_r(theirs, &mut false).value;
            prop_assert_eq!(Format::HALF.encode(x, ours, false), half.to_bits() as u64);
        }
    }
}
