//! Replays a launch with one cure after another, and keeps the findings that gain enough.

use hashbrown::HashMap;

use super::{Simulation, fast::SavedSampling, machine::Machine, reporter::Reporter};
use crate::{
    Result,
    analysis::{cure::Cure, findings::Suspect, fusion::Fusion},
    model::{Listener, Observer, SavedState, Unobserved},
    report::{Finding, KernelReport, Method},
    trace::Kernel,
};

const LEAST_SPEEDUP: f64 = 1.03;
const MOST_FINDINGS: usize = 5;
/// All trials of a launch may cost so many times what it does, and so many records more, which nobody notices.
const BUDGET: (f64, f64) = (3.0, 3e5);
/// Saving L2 takes longer than a launch of fewer records does.
const LEAST_RECORDS_FOR_L2: u64 = 5000;
/// A fast run has no time to write out two launches of more records.
const MOST_FUSED_RECORDS: u64 = 4 << 20;

/// What a launch found when it began.
pub(super) struct Start<'a> {
    gpu: SavedState,
    sampling: Option<SavedSampling<'a>>,
    /// If not, every trial starts with an empty L2, and is set against a plain replay that does too.
    has_l2: bool,
}

/// A launch that has run.
struct Earlier<'a> {
    index: usize,
    start: Option<Start<'a>>,
    report: KernelReport,
}

/// The launch in hand and the one before it, each as the first that has its records.
type Place = (Option<usize>, usize);

#[derive(Default)]
pub(super) struct Trials<'a> {
    earlier: Option<Earlier<'a>>,
    /// The speed-up of each kind that was tried. A repeat that follows the same launch is not tried again.
    known: HashMap<Place, Vec<(&'static str, f64)>>,
}

/// Replays one launch.
struct Bench<'a, 'r> {
    simulation: &'a Simulation<'a>,
    reporter: &'a mut Reporter<'r>,
    /// What the trials have cost so far.
    spent: f64,
}

/// What it took to simulate, in records.
fn cost(report: &KernelReport) -> f64 {
    let counters = &report.counters;
    let in_sms = counters.accesses().requests + counters.shared.requests + counters.branches.executed;
    let sectors = counters.l1_lookups().total() / 2 + counters.l1.read_sectors + counters.l1.write_sectors;
    (in_sms + sectors / 2) as f64 * report.fast.map_or(1.0, |own| own.simulated)
}

impl Listener<Unobserved> for Bench<'_, '_> {
    fn progress(&mut self, _: u64) -> Result<()> {
        self.reporter.stand_still()
    }

    fn memory_has_run(&mut self, _: &mut [&mut Unobserved]) -> Result<()> {
        Ok(())
    }
}

impl Bench<'_, '_> {
    /// The time of the last of so many `rounds`. It is infinite if the cured launch does not fit the GPU.
    fn time(&mut self, start: &Start, kernel: &Kernel, cure: &Cure, rounds: usize) -> Result<f64> {
        let real = &self.simulation.config.hardware;
        let (hardware, cured) = (cure.hardware.as_ref().unwrap_or(real), &cure.apply(kernel));
        let (gpu, mut microseconds) = (&mut start.gpu.restore(hardware)?, 0.0);
        for _ in 0..rounds {
            let replayed = match &start.sampling {
                Some(sampling) => sampling
                    .simulate((hardware, gpu), cured, &mut |gpu, sampler| Ok(gpu.run(cured, sampler, self)?))
                    .map(|(stats, extension)| (stats, Some(extension))),
                None => gpu.run(cured, None, self).map(|stats| (stats, None)).map_err(Into::into),
            };
            let report = match replayed {
                Err(error) if error.is_bad_input() => return Ok(f64::INFINITY),
                replayed => replayed.map(|(stats, fast)| self.simulation.report(cured, &stats, fast))?,
            };
            (self.spent, microseconds) = (self.spent + cost(&report), cure.microseconds(real, &report));
        }
        Ok(microseconds)
    }

    fn time_whole(&mut self, start: &Start, kernel: &Kernel) -> Result<f64> {
        match start.gpu.restore(&self.simulation.config.hardware)?.run(kernel, None, self).map_err(crate::Error::from) {
            Err(error) if error.is_bad_input() => Ok(f64::INFINITY),
            stats => Ok(stats?.microseconds),
        }
    }

    /// The time that a cure of a launch is set against.
    fn baseline(&mut self, start: &Start, kernel: &Kernel, report: &KernelReport) -> Result<f64> {
        if start.has_l2 { Ok(report.microseconds) } else { self.time(start, kernel, &Cure::default(), 1) }
    }
}

impl<'a> Trials<'a> {
    fn place(&self, kernel: &Kernel) -> Place {
        let original = |index| kernel.trace.repeats(index).unwrap_or(index);
        let before = self.earlier.as_ref().filter(|earlier| earlier.index + 1 == kernel.index);
        (before.map(|earlier| original(earlier.index)), original(kernel.index))
    }

    /// Before a launch runs. Gives nothing if the launch need not be tried.
    pub(super) fn start(
        &self,
        machine: &Machine<'a, impl Observer>,
        simulation: &Simulation,
        kernel: &Kernel,
    ) -> Option<Start<'a>> {
        let hardware = &simulation.config.hardware;
        let is_worthwhile = kernel.records() >= LEAST_RECORDS_FOR_L2 || self.earlier.is_none();
        let has_l2 = is_worthwhile && hardware.build_policy(hardware.l2.replacement).is_none();
        (!self.known.contains_key(&self.place(kernel))).then(|| Start {
            gpu: machine.gpu.save(&kernel.launch().name, has_l2),
            sampling: machine.fast.as_ref().map(|fast| fast.save()),
            has_l2,
        })
    }

    /// Returns the findings and the remarks of the launch that has now run.
    pub(super) fn judge(
        &mut self,
        (simulation, reporter): (&Simulation, &mut Reporter),
        (kernel, report): (&Kernel, &KernelReport),
        start: Option<Start<'a>>,
        suspects: Vec<Suspect>,
    ) -> Result<[Vec<Finding>; 2]> {
        let place = self.place(kernel);
        let earlier = self.earlier.take().filter(|earlier| place.0.is_some() && !earlier.report.is_withheld());
        let first = earlier.as_ref().map(|earlier| kernel.trace.kernel(earlier.index)).transpose()?;
        let fusion = first.as_ref().map_or(Ok(None), |first| Fusion::of(first, kernel))?;
        let bench = &mut Bench { simulation, reporter, spent: 0.0 };
        if let Some(start) = start.as_ref().filter(|_| !report.is_withheld()) {
            let mut speedups = try_cures(bench, start, (kernel, report), &suspects, place.0 == Some(place.1))?;
            if let (Some(fusion), Some(earlier), Some(first)) = (&fusion, &earlier, &first) {
                speedups.extend(try_fusion(bench, fusion, (first, earlier), (kernel, report, start))?);
            }
            self.known.insert(place, speedups);
        }
        let known = self.known.get(&place).map_or(&[][..], Vec::as_slice);
        let both = report.microseconds + earlier.as_ref().map_or(0.0, |earlier| earlier.report.microseconds);
        let own = suspects.into_iter().map(|own| (own.finding, report.microseconds, own.is_remarkable));
        let (mut findings, mut remarks) = (Vec::new(), Vec::new());
        for (finding, microseconds, is_remarkable) in own.chain(fusion.map(|own| (own.finding(), both, false))) {
            match known.iter().find(|(kind, _)| *kind == finding.kind) {
                Some(&(_, speedup)) if speedup >= LEAST_SPEEDUP => {
                    findings.push(finding.gaining(speedup, microseconds))
                }
                _ if is_remarkable => remarks.push(finding.gaining(1.0, microseconds)),
                _ => {}
            }
        }
        findings.sort_by(|a, b| b.speedup.total_cmp(&a.speedup));
        findings.truncate(MOST_FINDINGS);
        self.earlier = Some(Earlier { index: kernel.index, start, report: report.clone() });
        Ok([findings, remarks])
    }
}

/// The likeliest come first, as far as the budget goes.
fn try_cures(
    bench: &mut Bench,
    start: &Start,
    (kernel, report): (&Kernel, &KernelReport),
    suspects: &[Suspect],
    follows_itself: bool,
) -> Result<Vec<(&'static str, f64)>> {
    let (mut speedups, mut baseline) = (Vec::new(), None);
    for (kind, cure) in suspects.iter().filter_map(|own| Some((own.finding.kind, own.cure.as_ref()?))) {
        if bench.spent > (BUDGET.0 - 1.0) * cost(report) + BUDGET.1 {
            break;
        }
        let before = baseline.map_or_else(|| bench.baseline(start, kernel, report), Ok)?;
        let is_whole = report.fast.is_none_or(|own| own.method == Method::Whole);
        let warms_itself =
            follows_itself && start.has_l2 && is_whole && cure.changes_l2(&bench.simulation.config.hardware);
        speedups.push((kind, before / bench.time(start, kernel, cure, 1 + usize::from(warms_itself))?));
        baseline = Some(before);
    }
    Ok(speedups)
}

fn try_fusion(
    bench: &mut Bench,
    fusion: &Fusion,
    (first, earlier): (&Kernel, &Earlier),
    (second, report, start): (&Kernel, &KernelReport, &Start),
) -> Result<Option<(&'static str, f64)>> {
    if report.fast.is_some() && first.records() + second.records() > MOST_FUSED_RECORDS {
        return Ok(None);
    }
    let (trace, both) = (fusion.trace()?, earlier.report.microseconds + report.microseconds);
    let start = earlier.start.as_ref().unwrap_or(start);
    let fused = bench.time_whole(start, &trace.kernel(0)?)?;
    Ok(Some(("unfused", both / fused)))
}
