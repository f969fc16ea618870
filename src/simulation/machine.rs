//! The GPU of a run, with the shortcuts of a fast one.

use super::fast::{Fast, Replay};
use crate::{
    Result,
    model::{Gpu, LaunchStats, Observer},
    report::{Extension, KernelReport},
    trace::Kernel,
};

pub(super) struct Machine<'a, O> {
    pub gpu: Gpu<'a, O>,
    pub fast: Option<Fast<'a>>,
    /// Makes an observer for another GPU.
    pub observer: &'a dyn Fn() -> O,
}

impl<O: Observer> Machine<'_, O> {
    pub(super) fn copy_from_host(&mut self, address: u64, bytes: u64) {
        match &mut self.fast {
            Some(fast) => fast.copy_from_host(address, bytes),
            None => self.gpu.copy_from_host(address, bytes),
        }
    }

    /// A launch's report: that of an earlier launch that it repeats and that `is_usable`, or else what `simulate` gives.
    pub(super) fn report(
        &mut self,
        kernel: &Kernel,
        is_usable: impl Fn(&KernelReport) -> bool,
        simulate: impl FnOnce(&mut Self) -> Result<KernelReport>,
    ) -> Result<KernelReport> {
        let repeated = self.fast.as_mut().map_or(Ok(None), |fast| fast.repeat(kernel, is_usable))?;
        let report = repeated.map_or_else(|| simulate(self), Ok)?;
        self.fast.iter_mut().for_each(|fast| fast.add(kernel, &report));
        Ok(report)
    }

    pub(super) fn run(&mut self, kernel: &Kernel, replay: Replay<O>) -> Result<(LaunchStats, Option<Extension>)> {
        match &mut self.fast {
            Some(fast) => {
                fast.simulate(&mut self.gpu, kernel, self.observer, replay).map(|(stats, own)| (stats, Some(own)))
            }
            None => Ok((replay(&mut self.gpu, None)?, None)),
        }
    }
}
