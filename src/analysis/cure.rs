//! How a launch is replayed to learn what a change to its code would gain.

use super::units::Units;
use crate::{
    config::Hardware,
    report::KernelReport,
    trace::{Edit, Kernel, Launch, Tables},
};

type Recoding = Box<dyn Fn(&mut Tables)>;

#[derive(Default)]
pub(crate) struct Cure {
    /// Each with the position of its instruction.
    pub(super) edits: Vec<(usize, Edit)>,
    pub(super) code: Option<Recoding>,
    /// The same grid, with other resources.
    pub launch: Option<Launch>,
    /// Stands for a change to the code that has the same effect, as smaller tiles have that of a larger cache.
    pub hardware: Option<Hardware>,
}

impl Cure {
    pub(super) fn of_edits(edits: impl IntoIterator<Item = (usize, Edit)>) -> Self {
        Self { edits: edits.into_iter().collect(), ..Self::default() }
    }

    pub(super) fn of_code(change: impl Fn(&mut Tables) + 'static) -> Self {
        Self { code: Some(Box::new(change)), ..Self::default() }
    }

    pub(super) fn of_hardware(gpu: &Hardware, change: impl FnOnce(&mut Hardware)) -> Self {
        let mut hardware = gpu.clone();
        change(&mut hardware);
        Self { hardware: Some(hardware), ..Self::default() }
    }

    /// Work cannot be divided anew in a trace. So it runs on just so many SMs as it fills, and all share out that time.
    pub(super) fn of_even_work(gpu: &Hardware, sms: u32) -> Self {
        Self::of_hardware(gpu, |own| {
            own.dispatch.blocks_per_cycle *= f64::from(sms) / f64::from(own.sm.count);
            (own.sm.count, own.sm.groups, own.dispatch.spare_sms) = (sms, own.sm.groups.min(sms.div_ceil(2)), 0);
        })
    }

    /// The GPU of a cure that evens out the work.
    pub(super) fn fewer_sms(&self, gpu: &Hardware) -> Option<&Hardware> {
        self.hardware.as_ref().filter(|own| own.sm.count < gpu.sm.count)
    }

    /// Whether the launch would leave other data in L2 for its own repeat.
    pub(crate) fn changes_l2(&self, gpu: &Hardware) -> bool {
        self.edits.iter().any(|(_, edit)| matches!(edit, Edit::Rearrange(_)))
            || self.hardware.as_ref().is_some_and(|own| own.l2.size != gpu.l2.size)
    }

    pub(crate) fn apply<'a>(&'a self, kernel: &'a Kernel) -> Kernel<'a> {
        let mut cured = kernel.launched_as(self.launch.as_ref().unwrap_or(kernel.launch()));
        self.code.iter().for_each(|change| change(&mut cured.tables));
        cured.edits.resize(kernel.instructions().len(), None);
        self.edits.iter().for_each(|&(position, edit)| cured.edits[position] = Some(edit));
        cured
    }

    /// The cured launch's time on `gpu`, from the report of its replay.
    pub(crate) fn microseconds(&self, gpu: &Hardware, replayed: &KernelReport) -> f64 {
        let Some(fewer) = self.fewer_sms(gpu) else {
            return replayed.microseconds;
        };
        let units = Units::new(fewer, replayed);
        // DRAM and L2 do not get faster, and queues grow well before either is saturated.
        let limits = [f64::from(fewer.sm.count) / f64::from(gpu.sm.count), units.uses().dram.max(units.l2_slices())];
        let share = limits.map(|own| own * own * own * own).iter().sum::<f64>().sqrt().sqrt();
        // The first loads and the last take their time, however many SMs wait for them.
        let trip = f64::from(gpu.least_round_trip() + gpu.dram.latency_cycles) / gpu.clock_mhz;
        let fixed = (units.fixed_microseconds() + 2.0 * trip).min(replayed.microseconds);
        fixed + (replayed.microseconds - fixed) * share
    }
}
