//! The constant cache: one address at a time, from a small first level.

use crate::{
    base::bits::ones,
    config::Hardware,
    model::{
        cache::TagArray,
        coalescer::first_of_equals,
        types::{Cycle, Line, Port, Span},
    },
    policy::Replacement,
    stats::ConstantCounters,
    trace::LANES,
};

pub(super) struct ConstantLoad {
    /// When that starts.
    pub last_pass: Cycle,
    /// When every lane has its value.
    pub ready: Cycle,
    pub passes: u32,
    /// Those that differing addresses cause.
    pub extra_passes: u32,
}

#[derive(Default)]
pub(super) struct ConstantCache {
    pub port: Port,
    /// When each line arrives. Few kernels give their constants' addresses, so it is made on first use.
    tags: Option<Box<TagArray<Cycle, 1>>>,
}

impl ConstantCache {
    pub(super) fn load(
        &mut self,
        gpu: &Hardware,
        addresses: &[u64; LANES],
        mask: u32,
        time: Cycle,
        counters: &mut ConstantCounters,
    ) -> ConstantLoad {
        let (config, pipe) = (&gpu.constant, &gpu.arithmetic.constant);
        let sets = (config.size.0 / config.line.0 / u64::from(config.ways)).max(1);
        let lanes = config.lanes as usize;
        let pass = Span::cycles(pipe.interval_cycles / f64::from(gpu.sm.schedulers));
        let empty = || Box::new(TagArray::new(sets as usize, config.ways as usize, Replacement::Lru));
        let tags = self.tags.get_or_insert_with(empty);
        let mut load = ConstantLoad { last_pass: time, ready: time, passes: 0, extra_passes: 0 };
        for group in (0..LANES).step_by(lanes).map(|first| mask & (u32::MAX >> (LANES - lanes)) << first) {
            let distinct = first_of_equals(addresses, group);
            load.passes += distinct.count_ones();
            load.extra_passes += distinct.count_ones().saturating_sub(1);
            for line in ones(distinct).map(|lane| Line(addresses[lane] / config.line.0)) {
                let turn = self.port.reserve(time, pass);
                let set = (line.0 % sets) as u32;
                let arrives = if let Some(slot) = tags.find(set, line) {
                    tags.touch(slot);
                    let arrives = tags.entry(slot).state;
                    *if arrives > turn { &mut counters.cache.merged } else { &mut counters.cache.hit } += 1;
                    arrives
                } else {
                    counters.cache.miss += 1;
                    tags.insert(set, line, turn + config.miss_cycles, turn);
                    turn + config.miss_cycles
                };
                (load.last_pass, load.ready) = (turn, load.ready.max(turn).max(arrives));
            }
        }
        counters.requests += u64::from(mask != 0);
        counters.passes += u64::from(load.passes);
        ConstantLoad { ready: load.ready + pipe.latency_cycles, ..load }
    }
}
