//! Passes a run's progress, and DRAM's transfers, on to the caller.

use super::TransferSink;
use crate::{
    Error, Result,
    base::Progress,
    model::{Listener, Transfer, Unobserved, types::Cycle},
    observe::Profiler,
};

pub(super) struct Reporter<'a> {
    progress: Progress<'a>,
    sink: TransferSink<'a>,
    /// Records of the launches so far, and of all.
    records_done: u64,
    all_records: u64,
    /// Those of the launch in hand.
    launch_records: u64,
    /// When the launch began, if its traffic is reported. The sink hears only of those, as if one followed the other.
    start: Option<Cycle>,
    reported_time: Cycle,
}

impl<'a> Reporter<'a> {
    pub(super) fn new(progress: Progress<'a>, sink: TransferSink<'a>, all_records: u64) -> Self {
        Self {
            progress,
            sink,
            records_done: 0,
            all_records,
            launch_records: 0,
            start: None,
            reported_time: Cycle::ZERO,
        }
    }

    pub(super) fn begin_launch(&mut self, now: Cycle, records: u64, reports_traffic: bool) {
        (self.launch_records, self.start) = (records, reports_traffic.then_some(now));
    }

    pub(super) fn end_launch(&mut self, now: Cycle) {
        self.records_done = self.records_done.saturating_add(self.launch_records);
        self.reported_time += self.start.map_or(0, |start| now - start);
    }

    /// Only asks whether to go on.
    pub(super) fn stand_still(&self) -> Result<()> {
        self.tell_progress(self.launch_records)
    }

    fn tell_progress(&self, records: u64) -> Result<()> {
        let goes_on = (self.progress)(self.records_done.saturating_add(records), self.all_records);
        if goes_on { Ok(()) } else { Err(Error::interrupted()) }
    }
}

impl Listener<Unobserved> for Reporter<'_> {
    fn progress(&mut self, records: u64) -> Result<()> {
        self.tell_progress(records)
    }

    fn memory_has_run(&mut self, _: &mut [&mut Unobserved]) -> Result<()> {
        Ok(())
    }
}

impl<'p> Listener<Profiler<'p>> for Reporter<'_> {
    fn progress(&mut self, records: u64) -> Result<()> {
        self.tell_progress(records)
    }

    fn memory_has_run(&mut self, profilers: &mut [&mut Profiler<'p>]) -> Result<()> {
        let mut transfers = Vec::from_iter(profilers.iter_mut().flat_map(|profiler| profiler.transfers.drain(..)));
        let Some(start) = self.start.filter(|_| !transfers.is_empty()) else { return Ok(()) };
        // A channel belongs to one thread, so this order is the same for any number of them.
        transfers.sort_by_key(|transfer| (transfer.time, transfer.channel));
        transfers.iter_mut().for_each(|Transfer { time, .. }| *time = self.reported_time + (*time - start));
        (self.sink)(&transfers)
    }
}
