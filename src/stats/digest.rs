//! A few numbers that tell whether two arrays have the same values, as far as rounding allows.

use serde::{Deserialize, Serialize};

use crate::base::bits::mix;

const SUMS: usize = 32;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub array: String,
    /// Of all that must be equal: integers, and which floats are not finite.
    hash: u64,
    /// Each float goes to one of these with a random sign. So their differences are about as large as the arrays'.
    sums: [f64; SUMS],
    /// The root of the floats' sum of squares.
    norm: f64,
    /// The share of `norm` that another order of operations may change.
    tolerance: f64,
    pub is_zero: bool,
}

impl Digest {
    pub(crate) fn of_integers(array: String, bytes: &[u8]) -> Self {
        let (hash, is_zero) = (crc32fast::hash(bytes).into(), bytes.iter().all(|&byte| byte == 0));
        Self { array, hash, sums: [0.0; SUMS], norm: 0.0, tolerance: 0.0, is_zero }
    }

    pub(crate) fn of_floats(array: String, bits: u32, values: impl Iterator<Item = f64>) -> Self {
        let (mut hash, mut sums, mut squares) = (0, [0.0; SUMS], 0.0);
        for (place, value) in (1..).map(mix).zip(values) {
            // JSON has no infinity, which a larger value's square could lead to.
            if value.abs() < 1e140 {
                sums[place as usize % SUMS] += if place >> 63 == 0 { value } else { -value };
                squares += value * value;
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
        Self { array, hash, sums, norm: f64::sqrt(squares), tolerance, is_zero: squares == 0.0 && hash == 0 }
    }

    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let squares: f64 = self.sums.iter().zip(other.sums).map(|(own, its)| (own - its) * (own - its)).sum();
        self.hash == other.hash && squares.sqrt() <= self.tolerance * self.norm.max(other.norm)
    }
}
