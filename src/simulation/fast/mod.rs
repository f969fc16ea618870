//! Simulates enough of a trace to extend it to the whole. `docs/fast.md` gives the method and its errors.

mod history;
mod launch;
mod long_blocks;
mod probe;
mod repeats;
mod scaled;
mod signature;
mod smaller_gpu;
mod spread;
mod survey;
mod tally;
mod warming;
mod waves;

use history::History;
pub(super) use launch::Replay;
use launch::Sampling;
use repeats::{Place, Repeats, placement_error};
use signature::Signature;
use tally::l2_fills;
use warming::Backlog;

use crate::{
    Result,
    config::Hardware,
    model::{Gpu, LaunchStats, Observer, Unobserved},
    report::{Extension, KernelReport, Method},
    trace::Kernel,
};

/// What a fast run remembers from launch to launch.
pub(super) struct Fast<'a> {
    hardware: &'a Hardware,
    repeats: Repeats<'a>,
    history: History<'a>,
    backlog: Backlog<'a>,
    /// Whether work has been left out, so that L2 is only nearly as a full run would have it.
    is_stale: bool,
    /// Of the launch in hand.
    current: Option<(Signature, Place)>,
}

impl<'a> Fast<'a> {
    pub(super) fn new(hardware: &'a Hardware) -> Self {
        let (repeats, history) = (Repeats::new(hardware), History::new(hardware));
        Self { hardware, repeats, history, backlog: Backlog::new(hardware), is_stale: false, current: None }
    }

    /// L2 gets it when it is next needed.
    pub(super) fn copy_from_host(&mut self, address: u64, bytes: u64) {
        if self.hardware.l2.keep_between_kernels {
            self.history.add_copy(address, bytes);
            self.backlog.add_copy(address, bytes);
        }
    }

    /// Begins a launch. Returns its report if it repeats an earlier one whose report `is_usable`.
    pub(super) fn repeat(
        &mut self,
        kernel: &Kernel,
        is_usable: impl Fn(&KernelReport) -> bool,
    ) -> Result<Option<KernelReport>> {
        let signature = Signature::of(self.hardware, kernel)?;
        let place = self.repeats.place(kernel, &signature, &self.history);
        let earlier = self.repeats.repeat(&place, self.backlog.fills, is_usable);
        self.current = Some((signature, place));
        Ok(earlier.map(|earlier| earlier.repeated_as(kernel)))
    }

    /// Those of [`Sampling`] for the launch that has begun.
    fn circumstances(&self) -> (bool, u64, f64) {
        let (alike, inherited_bytes) = self
            .current
            .as_ref()
            .map_or((1, 0.0), |(signature, place)| (place.alike, self.history.inherited_bytes(signature)));
        (!self.hardware.l2.keep_between_kernels || self.repeats.is_empty(), alike, inherited_bytes)
    }

    pub(super) fn save(&self) -> SavedSampling<'a> {
        SavedSampling { backlog: self.backlog.clone(), circumstances: self.circumstances() }
    }

    /// Simulates the launch that has begun, whole or in part.
    pub(super) fn simulate<O: Observer>(
        &mut self,
        gpu: &mut Gpu<'a, O>,
        kernel: &Kernel,
        observer: &dyn Fn() -> O,
        replay: Replay<O>,
    ) -> Result<(LaunchStats, Extension)> {
        let hardware = self.hardware;
        let ((is_first, alike, inherited_bytes), backlog) = (self.circumstances(), &mut self.backlog);
        let (stats, mut extension) =
            Sampling { hardware, kernel, gpu, backlog, is_first, observer, replay, alike, inherited_bytes }.run()?;
        if self.is_stale {
            let (microseconds, dram_bytes) = placement_error(hardware, stats.microseconds, &stats.counters);
            extension.add_chance(microseconds, dram_bytes);
        }
        let fills = l2_fills(hardware, &stats.counters);
        let doubtful = self.backlog.lacking.min(fills);
        extension.microseconds_error += stats.microseconds * doubtful / fills.max(1.0) / 2.0;
        extension.dram_bytes_error += doubtful as u64;
        if fills >= hardware.l2.size.0 as f64 {
            self.backlog.lacking = 0.0;
        }
        Ok((stats, extension))
    }

    /// Ends a launch.
    pub(super) fn add(&mut self, kernel: &Kernel, report: &KernelReport) {
        let (Some((signature, place)), Some(Extension { method, .. })) = (self.current.take(), report.fast) else {
            return;
        };
        self.repeats.add(&place, report);
        if self.hardware.l2.keep_between_kernels {
            self.history.add_launch(&signature, &report.counters);
            if method != Method::Whole {
                self.backlog.add_launch(kernel, &report.counters);
                self.is_stale = true;
            }
        }
    }
}

/// What it takes to sample a launch again, with some change.
pub(super) struct SavedSampling<'a> {
    backlog: Backlog<'a>,
    circumstances: (bool, u64, f64),
}

impl<'a> SavedSampling<'a> {
    pub(super) fn simulate<'g>(
        &self,
        (hardware, gpu): (&Hardware, &mut Gpu<'g, Unobserved>),
        kernel: &Kernel,
        replay: Replay<Unobserved>,
    ) -> Result<(LaunchStats, Extension)>
    where
        'a: 'g,
    {
        let ((is_first, alike, inherited_bytes), backlog) = (self.circumstances, &mut self.backlog.clone());
        Sampling { hardware, kernel, gpu, backlog, is_first, observer: &|| Unobserved, replay, alike, inherited_bytes }
            .run()
    }
}
