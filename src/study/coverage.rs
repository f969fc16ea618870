//! How much of its data a kernel got to, which tells whether two variants of it did the same job.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::stats::ArrayUsage;

/// Halos and padding change a count by less than this factor.
const TOLERANCE: f64 = 1.1;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Coverage {
    /// The distinct values loaded from each array that was read, if they were counted.
    loaded: BTreeMap<String, Option<u64>>,
    /// Counts only for a kernel that reads nothing.
    pub stored_bytes: u64,
}

impl Coverage {
    pub(super) fn of(arrays: impl Iterator<Item = ArrayUsage>) -> Self {
        let mut loaded = BTreeMap::new();
        for array in arrays.filter(|array| array.lane_loads > 0) {
            let most = loaded.entry(array.name).or_insert(Some(0));
            *most = most.zip(array.distinct_values_loaded).map(|(most, own)| own.max(most));
        }
        Self { loaded, stored_bytes: 0 }
    }

    /// An array that only one of them reads, or that is a small part of what they read, may be a scratch buffer.
    pub(super) fn differs_from(&self, other: &Self) -> bool {
        let differ = |a: u64, b: u64| a.max(b) as f64 > TOLERANCE * a.min(b) as f64;
        let all = self.loaded.values().flatten().sum::<u64>().max(other.loaded.values().flatten().sum());
        let in_array = |(name, &own): (&String, &Option<u64>)| {
            own.zip(other.loaded.get(name).copied().flatten())
                .is_some_and(|(own, theirs)| differ(own, theirs) && 10 * own.max(theirs) > all)
        };
        self.loaded.iter().any(in_array)
            || self.loaded.is_empty() && other.loaded.is_empty() && differ(self.stored_bytes, other.stored_bytes)
    }
}
