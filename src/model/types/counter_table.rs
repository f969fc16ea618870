//! Counters kept by site. The totals are their sum, so every breakdown adds up.

use std::ops::AddAssign;

use bytemuck::Zeroable;

use crate::stats::Counters;

/// Numbers a site: one instruction's work on one array. The observer gives the numbers out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Zeroable)]
pub(crate) struct SiteId(pub u16);

impl SiteId {
    /// For work of no instruction, and for all work in a run without breakdowns.
    pub(crate) const NONE: Self = Self(0);
}

#[derive(Default)]
pub(crate) struct CounterTable(pub Vec<Counters>);

impl CounterTable {
    #[inline(always)]
    pub(crate) fn of(&mut self, site: SiteId) -> &mut Counters {
        grown(&mut self.0, site.0.into())
    }

    pub(crate) fn total(&self) -> Counters {
        let mut total = Counters::default();
        self.0.iter().for_each(|counters| total += counters);
        total
    }
}

impl AddAssign<&Self> for CounterTable {
    fn add_assign(&mut self, other: &Self) {
        other.0.iter().enumerate().for_each(|(site, counters)| *grown(&mut self.0, site) += counters);
    }
}

/// The item at `index` of a table that grows as needed.
#[inline(always)]
pub(crate) fn grown<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    #[cold]
    fn grow<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
        items.resize_with(index + 1, T::default);
        &mut items[index]
    }
    if index < items.len() { &mut items[index] } else { grow(items, index) }
}
