//! Stops simulating a loop that launches the very same work over and over, as a benchmark does to get a steady time.

use hashbrown::HashMap;

use crate::{Result, base::bits::mix, report::KernelReport, trace::Kernel};

/// Repeats are simulated until they have had this many records, which takes a second or two.
const PATIENCE_RECORDS: u64 = 4 << 20;
/// A launch takes about as long to set up as this many records take to run.
const SETUP_RECORDS: u64 = 1 << 10;
const NOTE: &str = "It repeats an earlier launch exactly, after the same work, and has that one's figures.";

#[derive(Default)]
pub(super) struct BenchmarkLoops {
    /// A digest of the latest launch and of the copies since.
    before: u64,
    /// The latest report of each launch, by what came before it and by its own records.
    reports: HashMap<(u64, u64), KernelReport>,
    repeated_records: u64,
}

impl BenchmarkLoops {
    pub(super) fn add_copy(&mut self, address: u64, bytes: u64) {
        self.before = mix(mix(self.before ^ address) ^ bytes);
    }

    pub(super) fn report(
        &mut self,
        kernel: &Kernel,
        is_usable: impl Fn(&KernelReport) -> bool,
        mut simulate: impl FnMut() -> Result<KernelReport>,
    ) -> Result<KernelReport> {
        let own = kernel.trace.records_id(kernel.index);
        let key = (std::mem::replace(&mut self.before, own), own);
        if kernel.trace.repeats(kernel.index).is_none() {
            return simulate();
        }
        match self.reports.get(&key).filter(|earlier| is_usable(earlier)) {
            Some(earlier) if self.repeated_records >= PATIENCE_RECORDS => {
                let mut report = earlier.clone().repeated_as(kernel);
                report.notes.push(NOTE.into());
                return Ok(report);
            }
            Some(_) => self.repeated_records += kernel.records() + SETUP_RECORDS,
            None => {}
        }
        simulate().inspect(|report| _ = self.reports.insert(key, report.clone()))
    }
}
