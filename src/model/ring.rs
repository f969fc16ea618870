//! A queue whose items keep their number, so that others can point at them.

use super::prefetch::prefetch_all;

/// Names an item for as long as it is queued. Numbers wrap.
pub(crate) type Ticket = u32;

pub(crate) struct Ring<T> {
    /// A power of two long, and never empty.
    slots: Box<[T]>,
    oldest: Ticket,
    length: u32,
}

impl<T: Copy + Default> Ring<T> {
    /// Tickets start at 1, so that zeroed memory points at nothing.
    pub(crate) fn new() -> Self {
        Self { slots: Box::new([T::default(); 16]), oldest: 1, length: 0 }
    }

    #[inline(always)]
    fn position(&self, ticket: Ticket) -> usize {
        ticket as usize & (self.slots.len() - 1)
    }

    #[inline(always)]
    fn slot(&mut self, ticket: Ticket) -> &mut T {
        let position = self.position(ticket);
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
        for ticket in [self.oldest, self.oldest.wrapping_add(self.length).wrapping_sub(ITEMS as u32)] {
            let rest = &self.slots[self.position(ticket)..];
            prefetch_all(&rest[..rest.len().min(2 * ITEMS)]);
        }
    }

    /// A ticket that names nothing.
    pub(crate) fn expired(&self) -> Ticket {
        self.oldest.wrapping_sub(1)
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, item: T) -> Ticket {
        if self.length as usize == self.slots.len() {
            self.grow();
        }
        let ticket = self.oldest.wrapping_add(self.length);
        *self.slot(ticket) = item;
        self.length += 1;
        ticket
    }

    /// In two copies end to end, every ticket finds its item under the wider mask.
    #[cold]
    fn grow(&mut self) {
        self.slots = self.slots.repeat(2).into();
    }

    #[inline(always)]
    pub(crate) fn get(&mut self, ticket: Ticket) -> Option<&mut T> {
        (ticket.wrapping_sub(self.oldest) < self.length).then(|| self.slot(ticket))
    }

    /// The item with `age` older ones before it.
    #[inline(always)]
    pub(crate) fn nth(&mut self, age: u32) -> Option<&mut T> {
        self.get(self.oldest.wrapping_add(age))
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
    fn tickets_survive_growth_and_wrapping() {
        let mut ring = Ring { oldest: u32::MAX - 20, ..Ring::new() };
        let tickets: Vec<Ticket> = (0..100).map(|item| ring.push(item)).collect();
        assert_eq!(ring.pop_if(|&item| item == 0), Some(0));
        let found: Vec<Option<i32>> = tickets.iter().map(|&ticket| ring.get(ticket).copied()).collect();
        assert_eq!(found, [None].into_iter().chain((1..100).map(Some)).collect::<Vec<_>>());
    }
}
