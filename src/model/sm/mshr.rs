//! L1's pending fetches, and the loads that wait on each.

use super::scoreboard::Cell;
use crate::model::{
    geometry::Sectors,
    ring::{Ring, Ticket},
    time::{Cycle, NEVER},
};

#[derive(Clone, Copy, Default)]
pub(super) struct Fetch {
    /// [`NEVER`] until L2 has answered.
    pub arrives: Cycle,
    /// The line's fetch before this one.
    pub previous: Ticket,
    /// The sectors that it makes valid.
    pub sectors: Sectors,
    pub waiters: u32,
    entries: u8,
    first_waiter: Option<Cell>,
    /// One more than the position of a list in `links`, or zero.
    more_waiters: u32,
}

/// A line's fetches form a chain from its tag, so finding them takes no table. Entries are freed in order.
pub(super) struct Mshrs {
    pub fetches: Ring<Fetch>,
    used_entries: u32,
    links: Vec<(Cell, u32)>,
    free_link: u32,
}

impl Mshrs {
    pub(super) fn new() -> Self {
        Self { fetches: Ring::new(), used_entries: 0, links: Vec::new(), free_link: 0 }
    }

    #[inline]
    pub(super) fn retire(&mut self, now: Cycle) {
        while let Some(fetch) = self.fetches.pop_if(|fetch| fetch.arrives <= now) {
            self.used_entries -= u32::from(fetch.entries);
        }
    }

    /// When to try again, if a fetch can neither have an entry of its own nor share that of `holder`.
    #[inline]
    pub(super) fn blocked_until(&mut self, holder: Ticket, entries: u32) -> Option<Cycle> {
        if self.used_entries < entries || self.fetches.get(holder).is_some_and(|fetch| fetch.entries > 0) {
            return None;
        }
        self.fetches.nth(0).map(|oldest| oldest.arrives)
    }

    /// A shared entry passes to the latest fetch, which is the last to retire.
    #[inline]
    fn take_entry(&mut self, holder: Ticket) {
        match self.fetches.get(holder).filter(|fetch| fetch.entries > 0) {
            Some(fetch) => fetch.entries -= 1,
            None => self.used_entries += 1,
        }
    }

    #[inline]
    pub(super) fn open(&mut self, holder: Ticket, previous: Ticket, sectors: Sectors, waiter: Option<Cell>) -> Ticket {
        self.take_entry(holder);
        let previous = if self.fetches.get(previous).is_some() { previous } else { self.fetches.expired() };
        self.fetches.push(Fetch {
            arrives: NEVER,
            previous,
            sectors,
            waiters: 1,
            entries: 1,
            first_waiter: waiter,
            more_waiters: 0,
        })
    }

    /// Adds sectors to a fetch that has not left the SM.
    pub(super) fn widen(&mut self, holder: Ticket, ticket: Ticket, sectors: Sectors) {
        self.take_entry(holder);
        if let Some(fetch) = self.fetches.get(ticket) {
            (fetch.sectors, fetch.entries) = (fetch.sectors | sectors, fetch.entries + 1);
        }
    }

    /// Has `cell` told when an unanswered fetch is answered.
    #[inline]
    pub(super) fn notify(&mut self, ticket: Ticket, cell: Cell) {
        let Some(fetch) = self.fetches.get(ticket) else { return };
        if self.free_link == 0 {
            self.links.push((cell, 0));
            self.free_link = self.links.len() as u32;
        }
        let taken = self.free_link;
        self.free_link = std::mem::replace(&mut self.links[taken as usize - 1], (cell, fetch.more_waiters)).1;
        fetch.more_waiters = taken;
    }

    #[inline]
    pub(super) fn answer(&mut self, ticket: Ticket, arrives: Cycle, mut tell: impl FnMut(Cell)) {
        let Some(fetch) = self.fetches.get(ticket) else { return };
        fetch.arrives = arrives;
        fetch.first_waiter.into_iter().for_each(&mut tell);
        let mut next = fetch.more_waiters;
        while next != 0 {
            let (cell, after) = &mut self.links[next as usize - 1];
            tell(*cell);
            next = std::mem::replace(after, std::mem::replace(&mut self.free_link, next));
        }
    }
}
