//! What the host did around the launches.

use crate::{
    Trace,
    trace::{Allocation, Event},
};

pub(super) struct Host<'a> {
    /// For each launch, the events since the one before.
    between_launches: Vec<&'a [Event]>,
    /// The arrays after the events before so many launches, by address.
    arrays: Vec<Allocation>,
    launches_done: usize,
}

impl<'a> Host<'a> {
    pub(super) fn new(trace: &'a Trace) -> Self {
        let between_launches = trace.events().split(|event| matches!(event, Event::Launch(_))).collect();
        Self { between_launches, arrays: Vec::new(), launches_done: 0 }
    }

    /// With the count of launches, those after the last.
    pub(super) fn events_before(&self, launch: usize) -> &'a [Event] {
        self.between_launches[launch]
    }

    /// An allocation replaces the earlier ones that it overlaps.
    pub(super) fn arrays_at(&mut self, launch: usize) -> &[Allocation] {
        if launch + 1 < self.launches_done {
            (self.arrays, self.launches_done) = (Vec::new(), 0);
        }
        for event in self.between_launches[self.launches_done..launch + 1].iter().copied().flatten() {
            let Event::Allocation(new @ Allocation { bytes: 1.., .. }) = event else { continue };
            let first = self.arrays.partition_point(|old| old.end() <= new.address);
            let end = self.arrays.partition_point(|old| old.address < new.end());
            self.arrays.splice(first..end.max(first), [new.clone()]);
        }
        self.launches_done = launch + 1;
        &self.arrays
    }
}
