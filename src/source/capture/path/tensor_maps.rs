//! Finds the tensor map that a copy names: among the arguments, as the kernel itself wrote it, or as it was read afterwards.

use std::collections::BTreeSet;

use hashbrown::HashMap;

use crate::{record::tensor_map::Words, source::capture::recording::Observed};

/// A warp, and how many of its block's barriers it has passed. That tells which of two warps' actions came first.
#[derive(Clone, Copy, Default)]
pub(super) struct Moment {
    pub warp: usize,
    pub barriers: u32,
}

#[derive(Default)]
pub(super) struct TensorMaps {
    /// What the block's warps so far wrote at each address, oldest first. `None` is a map that is not known.
    written: HashMap<u64, Vec<(Moment, Option<Words>)>>,
    /// How often the launch wrote at each address.
    writes: HashMap<u64, u32>,
    /// The addresses of the maps that could only be taken from memory after the launch.
    pub read_later: BTreeSet<u64>,
    pub has_used_any: bool,
}

impl TensorMaps {
    pub(super) fn begin_block(&mut self) {
        self.written.clear();
    }

    pub(super) fn write(&mut self, address: u64, words: Option<Words>, when: Moment) {
        self.written.entry(address).or_default().push((when, words));
        *self.writes.entry(address).or_default() += 1;
    }

    pub(super) fn find(&mut self, address: u64, now: Moment, observed: &Observed) -> Option<Words> {
        self.has_used_any = true;
        let is_earlier = |(then, _): &&(Moment, _)| then.warp == now.warp || then.barriers < now.barriers;
        let own = || self.written.get(&address)?.iter().rfind(is_earlier)?.1;
        observed.argument_map(address).or_else(own).or_else(|| {
            self.read_later.insert(address);
            observed.tensor_maps.get(&address).copied()
        })
    }

    /// Whether a map that was taken from memory afterwards may have been another when it was used.
    pub(super) fn has_used_stale(&self) -> bool {
        self.read_later.iter().any(|address| self.writes.get(address) > Some(&1))
    }
}
