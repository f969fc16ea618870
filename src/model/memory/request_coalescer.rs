//! Lets equal reads from one group of SMs share an answer while the first is still in L2.

use crate::model::{
    geometry::Sectors,
    ring::{Ring, Ticket},
    time::Cycle,
};

#[derive(Clone, Copy, Default)]
struct Entry {
    /// When the answer leaves the slice.
    closes: Cycle,
    /// The line's entry before this one.
    previous: Ticket,
    group: u8,
    sectors: Sectors,
    room: u8,
}

/// A line's entries form a chain from its tag, so finding them takes no table.
pub(super) struct RequestCoalescer {
    entries: Ring<Entry>,
    followers: u8,
}

impl RequestCoalescer {
    pub(super) fn new(requests: u32) -> Self {
        Self { entries: Ring::new(), followers: (requests - 1) as u8 }
    }

    /// Joins the group's latest entry for a line, if it can, and returns when that is answered.
    #[inline]
    pub(super) fn join(&mut self, mut ticket: Ticket, group: u8, sectors: Sectors, now: Cycle) -> Option<Cycle> {
        loop {
            let entry = self.entries.get(ticket)?;
            if entry.group == group {
                entry.room = entry.room.checked_sub(1).filter(|_| entry.sectors == sectors && entry.closes > now)?;
                return Some(entry.closes);
            }
            ticket = entry.previous;
        }
    }

    /// Puts a new entry at the head of a line's chain.
    #[inline]
    pub(super) fn open(&mut self, latest: &mut Ticket, group: u8, sectors: Sectors, now: Cycle, closes: Cycle) {
        if self.followers > 0 {
            while self.entries.pop_if(|entry| entry.closes <= now).is_some() {}
            let previous = if self.entries.get(*latest).is_some() { *latest } else { self.entries.expired() };
            *latest = self.entries.push(Entry { closes, previous, group, sectors, room: self.followers });
        }
    }

    /// The head of an empty chain.
    pub(super) fn no_entry(&self) -> Ticket {
        self.entries.expired()
    }
}
