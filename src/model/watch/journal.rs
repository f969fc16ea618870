//! What happens to one warp, record by record, and to the fetches that it waits for.

use std::ops::Range;

use hashbrown::HashMap;

use crate::{
    model::{
        geometry::{Line, Sectors},
        request::Served,
        ring::Ticket,
        sm::{Cell, Wait},
        time::{Cycle, NEVER},
    },
    trace::LANES,
};

/// Fetches that the warp has not met are forgotten once there are this many.
const MOST_FETCHES: usize = 1 << 14;

/// The warp to follow.
#[derive(Clone, Debug)]
pub(crate) struct Followed {
    pub kernel: usize,
    pub block: u64,
    pub warp: usize,
    /// The records to keep, counted from 0.
    pub records: Range<usize>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Issuer {
    pub block: u64,
    pub warp: usize,
    /// Only for the followed warp.
    pub record: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Waited {
    pub cause: Wait,
    pub cycles: Range<Cycle>,
    pub cell: Option<Cell>,
    /// The record that `cell` stood for.
    pub record: Option<usize>,
}

/// What became of a request's sectors in one line.
#[derive(Clone, Debug, Default)]
pub(crate) struct Visit {
    pub line: Line,
    pub sectors: Sectors,
    pub hit: Sectors,
    pub merged: Vec<(Ticket, Sectors)>,
    pub missed: Option<(Ticket, Sectors)>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Entry {
    /// What the warp waited for since its last record.
    pub waits: Vec<Waited>,
    pub instruction: usize,
    pub time: Cycle,
    pub lanes: Option<(u32, [u64; LANES])>,
    pub visits: Vec<Visit>,
    /// Passes over shared memory's banks or the constant cache, and how many of them were extra.
    pub passes: (u32, u32),
}

#[derive(Clone, Debug)]
pub(crate) struct Fetch {
    /// The fetch that first had its MSHR entry.
    pub entry: Ticket,
    /// With the time; unknown if it was before the warp's block started.
    pub opened: Option<(Issuer, Cycle)>,
    pub arrives: Cycle,
    pub served: Option<Served>,
    pub waiters: Vec<Issuer>,
}

pub(crate) struct Journal {
    pub followed: Followed,
    pub sm: u16,
    pub kernel_start: Cycle,
    pub block_start: Cycle,
    /// When the warp ended.
    pub end: Option<Cycle>,
    pub entries: Vec<Entry>,
    /// What it waited for after its last record.
    pub last_waits: Vec<Waited>,
    /// All the warp's records so far.
    pub records: usize,
    pub fetches: HashMap<Ticket, Fetch>,
    /// Whose access L1 is working on.
    issuer: Issuer,
    /// Whether the next record has its entry already.
    begun: bool,
    cells: Vec<(Cell, usize)>,
}

impl Journal {
    pub(crate) fn new(followed: Followed, sm: u16, block_start: Cycle) -> Self {
        Self {
            followed,
            sm,
            kernel_start: 0,
            block_start,
            end: None,
            entries: Vec::new(),
            last_waits: Vec::new(),
            records: 0,
            fetches: HashMap::new(),
            issuer: Issuer::default(),
            begun: false,
            cells: Vec::new(),
        }
    }

    fn entry(&mut self, record: Option<usize>) -> Option<&mut Entry> {
        self.entries.get_mut(record?.checked_sub(self.followed.records.start)?)
    }

    /// The entry of the access that L1 is working on, if it is kept.
    pub(crate) fn current(&mut self) -> Option<&mut Entry> {
        self.entry(self.issuer.record)
    }

    fn name_records(&self, mut waits: Vec<Waited>) -> Vec<Waited> {
        for wait in &mut waits {
            wait.record = self.cells.iter().find(|(cell, _)| Some(*cell) == wait.cell).map(|&(_, record)| record);
        }
        waits
    }

    /// The followed warp issues a record.
    pub(crate) fn begin(&mut self, instruction: usize, time: Cycle, waits: &mut Vec<Waited>) {
        if !std::mem::replace(&mut self.begun, true) {
            let waits = self.name_records(std::mem::take(waits));
            if self.followed.records.contains(&self.records) {
                self.entries.push(Entry { waits, instruction, time, ..Entry::default() });
            }
        }
    }

    pub(crate) fn finish_record(&mut self) {
        (self.records, self.begun) = (self.records + 1, false);
    }

    pub(crate) fn finish_warp(&mut self, time: Cycle, waits: Vec<Waited>) {
        (self.end, self.last_waits) = (Some(time), self.name_records(waits));
    }

    /// Some warp of the SM starts an access, whose completion goes to `cell`.
    pub(crate) fn issue(&mut self, block: u64, warp: usize, cell: Option<Cell>) {
        let record = ((block, warp) == (self.followed.block, self.followed.warp)).then_some(self.records);
        self.issuer = Issuer { block, warp, record };
        if let Some((cell, record)) = cell.zip(record) {
            self.cells.retain(|(known, _)| *known != cell);
            self.cells.push((cell, record));
        }
    }

    fn is_recording(&self) -> bool {
        self.end.is_none() && self.records <= self.followed.records.end
    }

    /// A fetch starts, in an MSHR entry of its own or in that of `sharing`.
    pub(crate) fn open(&mut self, ticket: Ticket, sharing: Option<Ticket>, now: Cycle) {
        if !self.is_recording() {
            return;
        }
        if self.fetches.len() == self.fetches.capacity().max(MOST_FETCHES) {
            let kept = |waiter: &Issuer| waiter.record.is_some_and(|record| self.followed.records.contains(&record));
            self.fetches.retain(|_, fetch| fetch.arrives > now || fetch.waiters.iter().any(kept));
        }
        let entry = sharing.map_or(ticket, |holder| self.fetches.get(&holder).map_or(holder, |fetch| fetch.entry));
        let (opened, waiters) = (Some((self.issuer, now)), vec![self.issuer]);
        self.fetches.insert(ticket, Fetch { entry, opened, arrives: NEVER, served: None, waiters });
    }

    /// The current access waits for a fetch that is under way.
    pub(crate) fn join(&mut self, ticket: Ticket, arrives: Cycle) {
        if self.is_recording() {
            let earlier = Fetch { entry: ticket, opened: None, arrives, served: None, waiters: Vec::new() };
            self.fetches.entry(ticket).or_insert(earlier);
        }
        if let Some(fetch) = self.fetches.get_mut(&ticket).filter(|fetch| fetch.waiters.last() != Some(&self.issuer)) {
            fetch.waiters.push(self.issuer);
        }
    }

    pub(crate) fn answer(&mut self, ticket: Ticket, arrives: Cycle, served: Served) {
        if let Some(fetch) = self.fetches.get_mut(&ticket) {
            (fetch.arrives, fetch.served) = (arrives, Some(served));
        }
    }
}
