//! Spreading addresses over a number of places that need not be a power of two.

use crate::{base::bits::mix, config::Indexing};

/// A number up to `most` that looks random, for delays that depend on where a unit lies on the chip.
#[inline]
pub(crate) fn scatter(unit: u64, most: u32) -> u64 {
    ((mix(unit + 1) >> 32) * (u64::from(most) + 1)) >> 32
}

/// Divides values below 2 to the 63 by one number, without the processor's slow division.
#[derive(Clone, Copy, Debug)]
pub(crate) struct FastDivisor {
    count: u64,
    /// Rounded up, and scaled by 63 and `shift` bits. That is exact for all such values (Granlund and Montgomery).
    reciprocal: u64,
    shift: u32,
}

impl FastDivisor {
    pub(crate) fn new(count: u64) -> Self {
        let shift = count.next_power_of_two().ilog2();
        Self { count, reciprocal: (1u128 << (63 + shift)).div_ceil(count.into()) as u64, shift }
    }

    pub(crate) fn count(self) -> u64 {
        self.count
    }

    #[inline]
    pub(crate) fn divide(self, value: u64) -> (u64, u64) {
        let quotient = ((u128::from(2 * value) * u128::from(self.reciprocal)) >> 64) as u64 >> self.shift;
        (quotient, value - quotient * self.count)
    }

    /// A number below the divisor that looks random.
    #[inline]
    pub(crate) fn hash_index(self, value: u64) -> u64 {
        ((mix(value) >> 32) * self.count) >> 32
    }

    /// Like `divide`, but each quotient rotates the remainders by a hash of itself, so that a range of values
    /// spreads evenly and a stride does not pile up.
    #[inline]
    pub(crate) fn hash_divide(self, value: u64) -> (u64, u64) {
        let (round, position) = self.divide(value);
        let place = position + self.hash_index(round);
        (round, place.min(place.wrapping_sub(self.count)))
    }

    #[inline]
    pub(crate) fn index(self, indexing: Indexing, value: u64) -> u64 {
        match indexing {
            Indexing::Hashed => self.hash_divide(value).1,
            Indexing::Linear => self.divide(value).1,
            Indexing::Xor => {
                let (round, position) = self.divide(value);
                self.divide(position ^ self.divide(round).1).1
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded(512))]

        #[test]
        fn division_is_exact(value: u64, shift in 1..64u32, count in 1..1u64 << 25) {
            let value = value >> shift;
            prop_assert_eq!(FastDivisor::new(count).divide(value), (value / count, value % count));
        }

        #[test]
        fn a_round_visits_every_place(round: u32, count in 1..200u64) {
            let mut places: Vec<u64> = (0..count).map(|n| FastDivisor::new(count).hash_divide(u64::from(round) * count + n).1).collect();
            places.sort_unstable();
            prop_assert_eq!(places, (0..count).collect::<Vec<_>>());
        }
    }
}
