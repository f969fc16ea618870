//! Walking a word's bits, and mixing them.

/// The positions of the set bits, lowest first.
#[inline]
pub(crate) fn ones(mask: impl Into<u64>) -> impl Iterator<Item = usize> {
    let mut mask = mask.into();
    std::iter::from_fn(move || {
        let position = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        position
    })
}

/// Carries all bits of `value` into the high ones. Values a stride apart stay evenly apart there.
#[inline(always)]
pub(crate) fn stir(value: u64) -> u64 {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The same, but the high bits look random.
#[inline]
pub(crate) fn mix(value: u64) -> u64 {
    let product = stir(value);
    (product ^ product >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93)
}

/// Whether no bit is set above one that is clear.
pub(crate) fn is_prefix(mask: u32) -> bool {
    mask & mask.wrapping_add(1) == 0
}
