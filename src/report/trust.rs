//! What reports keep back or mark when a trace is incomplete.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::{Counters, KernelReport};

/// The fields that depend on all of a kernel's traffic.
const WITHHELD_FIELDS: [&str; 7] = ["cycles", "busiest_sm_cycles", "microseconds", "warp_cycles", "l1", "l2", "dram"];
const WITHHELD_METRICS: [&str; 4] = ["_lookup_", "lts__", "dram__", "sm__cycles"];

impl KernelReport {
    /// Leaves nothing behind that a sum or a picture could show.
    pub(super) fn withhold(&mut self) {
        let Counters { warp_cycles, l1, l2, dram, .. } = &mut self.counters;
        (*warp_cycles, *l1, *l2, *dram) = Default::default();
        (self.cycles, self.busiest_sm_cycles, self.microseconds, self.attribution) = (0, 0, 0.0, None);
        self.nsight.retain(|metric, _| !WITHHELD_METRICS.iter().any(|part| metric.contains(part)));
        self.notes.push("Its hit rates, traffic and cycles are withheld, and left out of sums.".into());
    }
}

fn erase(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(erase),
        number => *number = Value::Null,
    }
}

impl Serialize for KernelReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if !self.traffic_missing {
            return Self::serialize(self, serializer);
        }
        let mut fields = Self::serialize(self, serde_json::value::Serializer).unwrap_or(json!({}));
        WITHHELD_FIELDS.iter().for_each(|&field| erase(&mut fields[field]));
        fields.serialize(serializer)
    }
}
