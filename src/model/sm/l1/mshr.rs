//! L1's pending fetches, and the loads that wait on each.

use super::Job;
use crate::model::{
    geometry::Sectors,
    prefetch::prefetch_all,
    ring::{Ring, Ticket},
    sm::scoreboard::Cell,
    time::{Cycle, NEVER},
};

const PREFETCHED_LINKS: usize = 1024;

#[derive(Clone, Copy, Default)]
pub(super) struct Fetch {
    /// [`NEVER`] until L2 has answered.
    pub arrives: Cycle,
    /// The line's fetch before this one.
    previous: Ticket,
    /// The sectors that it makes valid.
    sectors: Sectors,
    waiters: u32,
    entries: u8,
    first_waiter: Option<Cell>,
    more_waiters: u32,
}

/// A line's fetches form a chain from its tag, so finding them takes no table. Entries are freed in order.
pub(super) struct Mshrs {
    pub fetches: Ring<Fetch>,
    /// No fetch has ever had more.
    pub most_waiters: u32,
    pub used_entries: u32,
    waiters: Waiters,
}

impl Mshrs {
    pub(super) fn new() -> Self {
        Self { fetches: Ring::new(), most_waiters: 1, used_entries: 0, waiters: Waiters::default() }
    }

    pub(super) fn prefetch(&self) {
        self.fetches.prefetch_ends();
        // Following a list misses the host's caches at every link.
        prefetch_all(&self.waiters.links[..self.waiters.links.len().min(PREFETCHED_LINKS)]);
    }

    #[inline(always)]
    pub(super) fn retire(&mut self, now: Cycle) {
        while let Some(fetch) = self.fetches.pop_if(|fetch| fetch.arrives <= now) {
            self.used_entries -= u32::from(fetch.entries);
        }
    }

    #[inline(always)]
    pub(super) fn has_entry(&mut self, ticket: Ticket) -> bool {
        self.fetches.get(ticket).is_some_and(|fetch| fetch.entries > 0)
    }

    /// The fetches of a line's chain that bring `wanted`: each with its part of them, and when it arrives.
    pub(super) fn bringers(&mut self, mut ticket: Ticket, mut wanted: Sectors) -> Vec<(Ticket, Sectors, Cycle)> {
        let mut found = Vec::new();
        while wanted != 0
            && let Some(fetch) = self.fetches.get(ticket)
        {
            found.extend(Some((ticket, fetch.sectors & wanted, fetch.arrives)).filter(|(_, part, _)| *part != 0));
            (ticket, wanted) = (fetch.previous, wanted & !fetch.sectors);
        }
        found
    }

    /// When to try again, if a fetch can neither have an entry of its own nor share that of `holder`.
    #[inline(always)]
    pub(super) fn blocked_until(&mut self, holder: Ticket, entries: u32) -> Option<Cycle> {
        if self.used_entries < entries || self.has_entry(holder) {
            return None;
        }
        self.fetches.nth(0).map(|oldest| oldest.arrives)
    }

    /// A shared entry passes to the latest fetch, which is the last to retire.
    #[inline(always)]
    fn take_entry(&mut self, holder: Ticket) {
        match self.fetches.get(holder).filter(|fetch| fetch.entries > 0) {
            Some(fetch) => fetch.entries -= 1,
            None => self.used_entries += 1,
        }
    }

    #[inline(always)]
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

    /// Adds sectors to a fetch that has not left the SM, and makes `job` wait for it.
    #[inline]
    pub(super) fn widen(&mut self, holder: Ticket, ticket: Ticket, sectors: Sectors, job: &mut Job) {
        self.take_entry(holder);
        if let Some(fetch) = self.fetches.get(ticket) {
            (fetch.sectors, fetch.entries) = (fetch.sectors | sectors, fetch.entries + 1);
            self.waiters.add(fetch, job);
        }
    }

    /// Calls `visit` for each fetch in a line's chain that is still bringing some of `wanted`. Returns those sectors.
    #[inline(always)]
    fn bringing(
        fetches: &mut Ring<Fetch>,
        mut ticket: Ticket,
        wanted: Sectors,
        now: Cycle,
        mut visit: impl FnMut(&mut Fetch),
    ) -> Sectors {
        let (mut unseen, mut pending) = (wanted, 0);
        while unseen != 0
            && let Some(fetch) = fetches.get(ticket)
        {
            if fetch.arrives > now && fetch.sectors & unseen != 0 {
                pending |= fetch.sectors & unseen;
                visit(fetch);
            }
            (ticket, unseen) = (fetch.previous, unseen & !fetch.sectors);
        }
        pending
    }

    pub(super) fn pending(&mut self, latest: Ticket, wanted: Sectors, now: Cycle) -> Sectors {
        Self::bringing(&mut self.fetches, latest, wanted, now, |_| {})
    }

    /// When to try again, if a fetch of some of `wanted` has all the waiters that it can take.
    pub(super) fn crowded_until(&mut self, latest: Ticket, wanted: Sectors, now: Cycle, limit: u32) -> Option<Cycle> {
        let mut until = None;
        Self::bringing(&mut self.fetches, latest, wanted, now, |fetch| {
            until = until.or((fetch.waiters >= limit).then_some(fetch.arrives))
        });
        until
    }

    /// Makes `job` wait for those of `wanted` that are pending, and returns them.
    #[inline(always)]
    pub(super) fn join(&mut self, latest: Ticket, wanted: Sectors, now: Cycle, job: &mut Job) -> Sectors {
        Self::bringing(&mut self.fetches, latest, wanted, now, |fetch| {
            fetch.waiters += 1;
            self.most_waiters = self.most_waiters.max(fetch.waiters);
            if fetch.arrives == NEVER {
                self.waiters.add(fetch, job)
            } else {
                job.arrives = job.arrives.max(fetch.arrives)
            }
        })
    }

    #[inline(always)]
    pub(super) fn answer(&mut self, ticket: Ticket, arrives: Cycle, mut tell: impl FnMut(Cell)) {
        let Some(fetch) = self.fetches.get(ticket) else { return };
        fetch.arrives = arrives;
        fetch.first_waiter.into_iter().for_each(&mut tell);
        self.waiters.drain(fetch.more_waiters, tell);
    }
}

/// The cells that wait for unanswered fetches, in linked lists. A link is one more than a position, or zero.
#[derive(Default)]
struct Waiters {
    links: Vec<(Cell, u32)>,
    free: u32,
}

impl Waiters {
    #[inline(always)]
    fn add(&mut self, fetch: &mut Fetch, job: &mut Job) {
        let Some(cell) = job.cell else { return };
        if self.free == 0 {
            self.links.push((cell, 0));
            self.free = self.links.len() as u32;
        }
        let taken = self.free;
        self.free = std::mem::replace(&mut self.links[taken as usize - 1], (cell, fetch.more_waiters)).1;
        (fetch.more_waiters, job.unanswered) = (taken, job.unanswered + 1);
    }

    #[inline(always)]
    fn drain(&mut self, mut link: u32, mut tell: impl FnMut(Cell)) {
        while link != 0 {
            let (cell, after) = &mut self.links[link as usize - 1];
            tell(*cell);
            link = std::mem::replace(after, std::mem::replace(&mut self.free, link));
        }
    }
}
