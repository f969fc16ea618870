//! What the SMs of one worker share during a launch.

use super::{Program, warp::Stall};
use crate::model::{
    coalescer::Coalescer,
    dispatch::Placement,
    types::{CounterTable, Cycle, Message, StallCause},
};

/// How much the SMs did in an epoch.
#[derive(Default)]
pub(crate) struct Work {
    pub events: u64,
    pub records: u64,
}

pub(crate) struct Context<'a, O> {
    pub program: &'a Program<'a>,
    /// It has no state but what it remembers to be quick, so one serves them all.
    pub coalescer: Coalescer,
    pub observer: &'a mut O,
    pub counters: CounterTable,
    pub epoch_start: Cycle,
    pub work: Work,
    /// The slots of blocks that have ended in the epoch.
    pub finished: Vec<Placement>,
    /// Signals for other SMs, in SM order.
    pub messages: Vec<Message>,
}

impl<'a, O> Context<'a, O> {
    pub(crate) fn new(program: &'a Program<'a>, observer: &'a mut O) -> Self {
        Self {
            program,
            coalescer: Coalescer::new(program.geometry),
            observer,
            counters: CounterTable::default(),
            epoch_start: program.start,
            work: Work::default(),
            finished: Vec::new(),
            messages: Vec::new(),
        }
    }

    pub(crate) fn begin_epoch(&mut self, start: Cycle) {
        self.epoch_start = start;
        self.work = Work::default();
        self.finished.clear();
        self.messages.clear();
    }

    #[inline(always)]
    pub(super) fn count_stall(&mut self, Stall { cause, site, .. }: Stall, cycles: u64) {
        if cause != StallCause::Issue {
            let counted = &mut self.counters.of(site).warp_cycles;
            *match cause {
                StallCause::Mshrs => &mut counted.mshrs,
                StallCause::Barrier => &mut counted.barrier,
                _ => &mut counted.memory,
            } += cycles;
        }
    }
}
