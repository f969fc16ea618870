//! A few numbers that tell whether two arrays have the same values, as far as rounding allows.

use serde::{Deserialize, Serialize};

use crate::base::bits::mix;

const SUMS: usize = 32;
/// A value beyond this, such as a mask of -1e9, would drown the others, so those are also compared by themselves.
const LARGE: f64 = 1024.0;
/// If fewer are not large, they may be what is left of large values that cancel.
const LEAST_SMALL_SHARE: f64 = 0.1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub array: String,
    /// Of all that must be equal: integers, and which floats are not finite.
    hash: u64,
    all: Sums,
    small: Option<Sums>,
    /// The share of the floats' norm that another order of operations may change.
    tolerance: f64,
    pub is_zero: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Sums {
    /// Each float goes to one of these with a random sign. So their differences are about as large as the arrays'.
    signed: [f64; SUMS],
    squares: f64,
}

impl Sums {
    fn add(&mut self, place: u64, value: f64) {
        self.signed[place as usize % SUMS] += if place >> 63 == 0 { value } else { -value };
        self.squares += value * value;
    }

    fn is_near(&self, other: &Self, tolerance: f64) -> bool {
        let squares: f64 = self.signed.iter().zip(other.signed).map(|(own, its)| (own - its) * (own - its)).sum();
        squares.sqrt() <= tolerance * self.squares.max(other.squares).sqrt()
    }
}

impl Digest {
    pub(crate) fn of_integers(array: String, bytes: &[u8]) -> Self {
        let (hash, is_zero) = (crc32fast::hash(bytes).into(), bytes.iter().all(|&byte| byte == 0));
        Self { array, hash, is_zero, ..Self::default() }
    }

    pub(crate) fn of_floats(array: String, bits: u32, values: impl Iterator<Item = f64>) -> Self {
        let (mut hash, mut all, mut small, mut excess) = (0, Sums::default(), Sums::default(), 0.0);
        for (place, value) in (1..).map(mix).zip(values) {
            // JSON has no infinity, which a larger value's square could lead to.
            if value.abs() < 1e140 {
                // The weight fades, so that rounding cannot move a value in or out.
                let weight = (2.0 - value.abs() / LARGE).clamp(0.0, 1.0);
                all.add(place, value);
                small.add(place, value * weight);
                excess += weight - LEAST_SMALL_SHARE;
            } else {
                hash = mix(hash ^ place);
            }
        }
        let tolerance = match bits {
            64 => 1e-10,
            32 => 2e-5,
            16 => 1e-2,
            _ => 1e-1,
        };
        let is_zero = all.squares == 0.0 && hash == 0;
        Self { array, hash, all, small: (excess > 0.0).then_some(small), tolerance, is_zero }
    }

    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let small = self.small.as_ref().zip(other.small.as_ref());
        self.hash == other.hash
            && self.all.is_near(&other.all, self.tolerance)
            && small.is_none_or(|(own, its)| own.is_near(its, 4.0 * self.tolerance))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(value: impl Fn(u32) -> f64) -> Digest {
        Digest::of_floats(String::new(), 32, (0..10_000).map(value))
    }

    #[test]
    fn a_mask_hides_no_other_value() {
        let masked = |last: f64| digest(|n| [-1e9, if n == 9999 { last } else { 1.0 }][n as usize % 2]);
        assert!(masked(1.0).agrees_with(&masked(1.000_001)) && !masked(1.0).agrees_with(&masked(0.0)));
    }

    #[test]
    fn large_values_may_cancel_with_an_error() {
        let sums = |error: f64| digest(|n| if n % 100 == 0 { error } else { 1e9 });
        assert!(sums(0.0).agrees_with(&sums(64.0)));
    }
}
