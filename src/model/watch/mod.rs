//! What observes the model on request. None of it changes a result.

mod census;
mod in_flight;
pub(crate) mod journal;
mod ledger;
mod reuse;

pub(crate) use census::{Accounts, Census, Sample, Seen};
pub(crate) use in_flight::InFlight;
use journal::{Followed, Journal};
pub(crate) use ledger::{Account, Ledger, Origin};
pub(crate) use reuse::{Reuse, ReuseStack};

use super::time::Cycle;

/// What to observe.
#[derive(Clone, Debug, Default)]
pub(crate) struct Watch {
    /// Whether each instruction and array has counters of its own, and reuse is measured in one L1 and one column of L2.
    pub accounts: bool,
    /// Whether reuse is measured in every cache.
    pub all_reuse: bool,
    pub followed: Option<Followed>,
    pub dram_transfers: bool,
}

/// What was observed of one launch.
#[derive(Default)]
pub(crate) struct Observations {
    pub ledger: Ledger,
    /// Each account's instruction and array.
    pub owners: Vec<(Option<usize>, Option<usize>)>,
    pub seen: Vec<Seen>,
    pub l1_reuse: Reuse,
    /// What an L1 would have made of the loads that passed it by.
    pub bypassed_reuse: Reuse,
    pub l2_reuse: Reuse,
    pub in_flight: InFlight,
    pub journal: Option<Box<Journal>>,
}

/// Sectors of one line that DRAM reads or writes.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    pub time: Cycle,
    pub channel: u32,
    pub line: super::geometry::Line,
    pub sectors: super::geometry::Sectors,
    pub writes: bool,
}

/// The item at `index` of a table that grows as needed.
#[inline(always)]
fn grown<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    #[cold]
    fn grow<T: Default>(items: &mut Vec<T>, length: usize) {
        items.resize_with(length, T::default);
    }
    if index >= items.len() {
        grow(items, index + 1);
    }
    &mut items[index]
}

/// Folds `others` into `items`, position by position.
fn merge<T: Default>(items: &mut Vec<T>, others: &[T], fold: impl Fn(&mut T, &T)) {
    others.iter().enumerate().for_each(|(index, other)| fold(grown(items, index), other));
}

impl Observations {
    pub(crate) fn add_seen(&mut self, seen: &[Seen]) {
        merge(&mut self.seen, seen, Seen::include);
    }
}
