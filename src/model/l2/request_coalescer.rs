//! Lets equal reads from one GPC share a response while the first is still in L2.

use crate::model::types::{Cycle, Ring, RingId, Sectors};

#[derive(Clone, Copy, Default)]
struct Entry {
    /// When the response leaves the slice.
    closes: Cycle,
    /// The line's entry before this one.
    previous: RingId,
    gpc: u8,
    sectors: Sectors,
    room: u8,
}

pub(super) enum Verdict {
    /// It shares a response that leaves the slice at this time.
    Joins(Cycle),
    /// It goes to the slice, and may open an entry.
    Leads,
    /// It met an entry for other sectors of its line, closed that, and opens none.
    Alone,
}

/// A line's entries form a chain from its tag, so finding them takes no table.
#[derive(Clone)]
pub(super) struct RequestCoalescer {
    entries: Ring<Entry>,
    followers: u8,
}

impl RequestCoalescer {
    pub(super) fn new(requests: u32) -> Self {
        Self { entries: Ring::default(), followers: (requests - 1) as u8 }
    }

    /// What becomes of a read, given the head of its line's chain. A chain's entries are all for the same sectors.
    #[inline(always)]
    pub(super) fn offer(&mut self, latest: &mut RingId, gpc: u8, sectors: Sectors, now: Cycle) -> Verdict {
        let (mut id, none) = (*latest, self.entries.expired());
        while let Some(entry) = self.entries.get(id).filter(|entry| entry.closes > now) {
            if entry.sectors != sectors {
                *latest = none;
                return if entry.room > 0 { Verdict::Alone } else { Verdict::Leads };
            } else if entry.gpc == gpc {
                let Some(room) = entry.room.checked_sub(1) else { break };
                entry.room = room;
                return Verdict::Joins(entry.closes);
            }
            id = entry.previous;
        }
        Verdict::Leads
    }

    /// Puts a new entry at the head of a line's chain.
    #[inline]
    pub(super) fn open(&mut self, latest: &mut RingId, gpc: u8, sectors: Sectors, now: Cycle, closes: Cycle) {
        if self.followers > 0 {
            while self.entries.pop_if(|entry| entry.closes <= now).is_some() {}
            let previous = self.entries.or_expired(*latest);
            *latest = self.entries.push(Entry { closes, previous, gpc, sectors, room: self.followers });
        }
    }

    /// The head of an empty chain.
    pub(super) fn no_entry(&self) -> RingId {
        self.entries.expired()
    }
}
