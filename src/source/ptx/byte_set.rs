//! A bit for each byte of some memory, to tell which bytes have been written.

use std::ops::Range;

#[derive(Clone, Default, PartialEq)]
pub(crate) struct ByteSet {
    /// They reach as far as any byte has been inserted.
    words: Vec<u64>,
    missing: usize,
}

/// Each word that a range has bits in, and those bits.
#[inline(always)]
fn words_of(Range { start, end }: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    (start / 64..if start < end { end.div_ceil(64) } else { 0 }).map(move |word| {
        let below = start.saturating_sub(64 * word);
        let above = (64 * word + 64).saturating_sub(end);
        (word, u64::MAX << below & u64::MAX >> above)
    })
}

impl ByteSet {
    /// Empties it, for memory of this size.
    pub(crate) fn reset(&mut self, bytes: usize) {
        self.words.clear();
        self.missing = bytes;
    }

    pub(crate) fn is_full(&self) -> bool {
        self.missing == 0
    }

    /// Returns whether any byte is new.
    #[inline]
    pub(crate) fn insert(&mut self, range: Range<usize>) -> bool {
        if self.words.len() < range.end.div_ceil(64) {
            self.words.resize(range.end.div_ceil(64), 0);
        }
        let before = self.missing;
        for (word, bits) in words_of(range) {
            self.missing = self.missing.saturating_sub((bits & !self.words[word]).count_ones() as usize);
            self.words[word] |= bits;
        }
        self.missing != before
    }

    #[inline]
    pub(crate) fn has_all(&self, range: Range<usize>) -> bool {
        words_of(range).all(|(word, bits)| self.words.get(word).is_some_and(|own| own & bits == bits))
    }

    #[inline]
    pub(crate) fn has_any(&self, range: Range<usize>) -> bool {
        words_of(range).any(|(word, bits)| self.words.get(word).is_some_and(|own| own & bits != 0))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::base::seeded(500))]

        #[test]
        fn it_equals_a_list_of_flags(ranges in prop::collection::vec((0..200usize, 0..150usize), 1..12)) {
            let (mut set, mut flags) = (ByteSet::default(), [false; 200]);
            set.reset(flags.len());
            for range in ranges.into_iter().map(|(start, length)| start..(start + length).min(200)) {
                let own = &mut flags[range.clone()];
                prop_assert_eq!(set.has_any(range.clone()), own.contains(&true));
                prop_assert_eq!(set.has_all(range.clone()), !own.contains(&false));
                prop_assert_eq!(set.insert(range), own.contains(&false));
                own.fill(true);
                prop_assert_eq!(set.is_full(), !flags.contains(&false));
            }
        }
    }
}
