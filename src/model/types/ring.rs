//! A queue whose items keep their number, so that others can point at them.

use bytemuck::Zeroable;

use super::host_prefetch::{prefetch, prefetch_all};

const ITEMS_AHEAD: u32 = 6;

/// Names an item for as long as it is queued. Numbers wrap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Zeroable)]
// Unaligned, so that it leaves no gaps in a request.
#[repr(C, packed)]
pub(crate) struct RingId(u32);

impl RingId {
    /// Names nothing in a new ring. Once numbers have wrapped, only [`Ring::expired`] is sure to.
    pub(crate) const NONE: Self = Self(0);
}

#[derive(Clone)]
pub(crate) struct Ring<T> {
    /// A power of two long, and never empty.
    slots: Box<[T]>,
    oldest: u32,
    length: u32,
}

impl<T: Copy + Default> Default for Ring<T> {
    fn default() -> Self {
        Self { slots: Box::new([T::default(); 16]), oldest: 1, length: 0 }
    }
}

impl<T: Copy> Ring<T> {
    #[inline(always)]
    fn position(&self, number: u32) -> usize {
        number as usize & (self.slots.len() - 1)
    }

    #[inline(always)]
    fn slot(&mut self, number: u32) -> &mut T {
        let position = self.position(number);
        // SAFETY: `slots` is never empty, and masking gives at most its length less one.
        unsafe { self.slots.get_unchecked_mut(position) }
    }

    pub(crate) fn len(&self) -> u32 {
        self.length
    }

    /// Prefetches the items around the next to be popped, and around the next to be pushed.
    #[inline(always)]
    pub(crate) fn prefetch_ends(&self) {
        const ITEMS: usize = 8;
        for number in [self.oldest, self.oldest.wrapping_add(self.length).wrapping_sub(ITEMS as u32)] {
            let rest = &self.slots[self.position(number)..];
            prefetch_all(&rest[..rest.len().min(2 * ITEMS)]);
        }
    }

    /// An id that names nothing.
    #[inline(always)]
    pub(crate) fn expired(&self) -> RingId {
        RingId(self.oldest.wrapping_sub(1))
    }

    #[inline(always)]
    fn contains(&self, id: RingId) -> bool {
        self.age(id) < self.length
    }

    /// `id` while it is queued. A link that is copied on must not grow so old that it names a later item.
    #[inline(always)]
    pub(crate) fn or_expired(&self, id: RingId) -> RingId {
        if self.contains(id) { id } else { self.expired() }
    }

    /// How many older items there are, which is more than there are at all once it has been popped.
    #[inline(always)]
    pub(crate) fn age(&self, id: RingId) -> u32 {
        id.0.wrapping_sub(self.oldest)
    }

    /// The id of the item with `age` older ones before it.
    #[inline(always)]
    pub(crate) fn id_at(&self, age: u32) -> RingId {
        RingId(self.oldest.wrapping_add(age))
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) -> RingId {
        if self.length as usize == self.slots.len() {
            self.grow();
        }
        let id = self.id_at(self.length);
        *self.slot(id.0) = item;
        prefetch(self.slot(id.0.wrapping_add(ITEMS_AHEAD)));
        self.length += 1;
        id
    }

    /// In two copies end to end, every id finds its item under the wider mask.
    #[cold]
    fn grow(&mut self) {
        self.slots = self.slots.repeat(2).into();
    }

    #[inline(always)]
    pub(crate) fn get(&mut self, id: RingId) -> Option<&mut T> {
        self.contains(id).then(|| self.slot(id.0))
    }

    #[inline(always)]
    pub(crate) fn nth(&mut self, age: u32) -> Option<&mut T> {
        self.get(self.id_at(age))
    }

    #[inline(always)]
    pub(crate) fn pop_if(&mut self, done: impl FnOnce(&T) -> bool) -> Option<T> {
        let item = *self.nth(0).filter(|item| done(item))?;
        self.oldest = self.oldest.wrapping_add(1);
        self.length -= 1;
        Some(item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_survive_growth_and_wrapping() {
        let mut ring = Ring { oldest: u32::MAX - 20, ..Ring::default() };
        let ids: Vec<RingId> = (0..100).map(|item| ring.push(item)).collect();
        assert_eq!(ring.pop_if(|&item| item == 0), Some(0));
        let found: Vec<Option<i32>> = ids.iter().map(|&id| ring.get(id).copied()).collect();
        assert_eq!(found, [None].into_iter().chain((1..100).map(Some)).collect::<Vec<_>>());
    }
}
