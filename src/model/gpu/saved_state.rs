//! A GPU between two launches, from which the next can be run again and again.

use super::Gpu;
use crate::{
    config::Hardware,
    model::{
        l2::L2Contents,
        observer::{Observer, Unobserved},
        types::Cycle,
    },
    stats::Failure,
};

pub(crate) struct SavedState {
    threads: usize,
    now: Cycle,
    /// The name of the next launch's kernel, if that has run before.
    known_kernel: Option<String>,
    l2_bytes: u64,
    /// For each worker.
    l2: Vec<Option<L2Contents>>,
}

impl<O: Observer> Gpu<'_, O> {
    /// Before a launch of `kernel`. What a replacement policy has learnt cannot be saved.
    pub(crate) fn save(&self, kernel: &str, with_l2: bool) -> SavedState {
        SavedState {
            threads: self.threads,
            now: self.now,
            known_kernel: self.kernels.get(kernel).cloned(),
            l2_bytes: self.hardware.l2.size.0,
            l2: self.memory.iter().filter(|_| with_l2).map(|worker| worker.l2.contents()).collect(),
        }
    }
}

impl SavedState {
    /// `hardware` has the saved GPU's slices and channels. An L2 of another size starts empty.
    pub(crate) fn restore<'a>(&self, hardware: &'a Hardware) -> Result<Gpu<'a, Unobserved>, Failure> {
        let mut gpu = Gpu::on_threads(hardware, self.threads, || Unobserved)?;
        (gpu.now, gpu.kernels) = (self.now, self.known_kernel.iter().cloned().collect());
        let saved = self.l2.iter().filter(|_| hardware.l2.size.0 == self.l2_bytes);
        for (worker, contents) in gpu.memory.iter_mut().zip(saved) {
            contents.iter().for_each(|contents| worker.l2.restore(contents.clone()));
        }
        Ok(gpu)
    }
}
