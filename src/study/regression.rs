//! Which kernels of a run are slower than in another, and which line made them so.

use serde::Serialize;

use crate::{
    Report,
    base::text::count,
    report::{KernelReport, Part},
    stats::{Cost, ratio},
};

/// A fast run's counts are estimates, so those within this factor are the same.
const SAME_COUNT: f64 = 1.02;

#[derive(Serialize)]
pub(crate) struct Regression {
    /// `None` for all kernels together.
    pub kernel: Option<String>,
    pub old_microseconds: f64,
    pub new_microseconds: f64,
    /// The line that has changed and costs most, as the new run has it.
    pub place: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub cause: String,
}

/// What a line does, whatever its number and whatever the caches make of it.
fn work(cost: &Cost) -> [(u64, &'static str); 5] {
    [
        (cost.requests, "requests"),
        (cost.sectors, "sectors"),
        (cost.wavefronts, "shared wavefronts"),
        (cost.serialisation.atomics + cost.serialisation.constant, "extra passes"),
        (cost.divergent_branches, "divergent branches"),
    ]
}

fn exceeds(count: u64, other: u64) -> bool {
    count as f64 > SAME_COUNT * other as f64
}

/// An edit moves the lines below it. So a new line has changed if no old one does the same work.
fn changed_line<'a>(old: &[Part], new: &'a [Part]) -> Option<(&'a Part, String)> {
    let (mut unmatched, mut changed) = (Vec::from_iter(old), Vec::new());
    for line in new.iter().filter(|own| own.line.is_some() || own.pc.is_some()) {
        let is_same = |other: &&Part| {
            work(&line.cost).iter().zip(work(&other.cost)).all(|(a, b)| !exceeds(a.0, b.0) && !exceeds(b.0, a.0))
        };
        match unmatched.iter().position(is_same) {
            Some(position) => _ = unmatched.remove(position),
            None => changed.push(line),
        }
    }
    let grown = |(position, line): (usize, &'a Part)| {
        // If as many lines went as came, they correspond in order.
        let nearest = unmatched.iter().min_by_key(|other| other.line.unwrap_or(0).abs_diff(line.line.unwrap_or(0)));
        let before = if unmatched.len() == changed.len() { unmatched.get(position) } else { nearest };
        let before = before.map_or_else(Cost::default, |own| own.cost.clone());
        let pairs = work(&line.cost).into_iter().zip(work(&before)).filter(|(own, before)| exceeds(own.0, before.0));
        let ((now, what), (then, _)) = pairs.max_by_key(|(own, before)| own.0 - before.0)?;
        let weight = (line.cost.stall_cycles.saturating_sub(before.stall_cycles), now - then);
        Some((weight, line, format!("{} {what}, where there were {}", count(now), count(then))))
    };
    changed.iter().copied().enumerate().filter_map(grown).max_by_key(|own| own.0).map(|(_, line, cause)| (line, cause))
}

fn parts(kernel: &KernelReport) -> &[Part] {
    kernel
        .attribution
        .as_ref()
        .map_or(&[], |own| if own.lines.iter().any(|own| own.line.is_some()) { &own.lines } else { &own.instructions })
}

impl Regression {
    fn new(kernel: Option<String>, [old_microseconds, new_microseconds]: [f64; 2], cause: String) -> Self {
        Self { kernel, old_microseconds, new_microseconds, place: None, file: None, line: None, cause }
    }

    /// Each is its kernel's longest launch.
    fn blame(mut self, old: &KernelReport, new: &KernelReport) -> Self {
        let (before, now) = (old.occupancy.ratio, new.occupancy.ratio);
        let [old_doubles, doubles] = [old, new].map(|own| own.counters.flops.fp64);
        if old_doubles == 0 && doubles > 0 {
            self.cause = format!("it makes {} operations in double precision, where it made none", count(doubles));
        } else if let Some((line, cause)) = changed_line(parts(old), parts(new)) {
            return Self { place: Some(line.name.clone()), file: line.file.clone(), line: line.line, cause, ..self };
        } else if now < before {
            self.cause = format!(
                "occupancy is {:.0}%, where it was {:.0}%, and is limited by {}",
                100.0 * now,
                100.0 * before,
                new.occupancy.limited_by
            );
        } else if exceeds(new.warp_instructions, old.warp_instructions) {
            let factor = ratio(new.warp_instructions, old.warp_instructions);
            self.cause = format!(
                "no access has grown, but it runs {factor:.2} times the instructions, and is bound by {}",
                new.bound
            );
        } else if self.cause.is_empty() {
            self.cause = format!("no access has grown; it is bound by {}, and was by {}", new.bound, old.bound);
        }
        self
    }

    /// Kernels correspond by name, or anyway if each run has only one. `tolerance` is a share of the old time.
    pub(crate) fn all(old: &Report, new: &Report, tolerance: f64) -> Vec<Self> {
        let (before, now) = (&old.groups.kernels, &new.groups.kernels);
        let is_slower = |[old, new]: [f64; 2]| new > old * (1.0 + tolerance);
        let mut all = Vec::new();
        for own in now {
            let earlier = before.iter().find(|earlier| earlier.name == own.name || before.len() + now.len() == 2);
            let Some(earlier) = earlier.filter(|earlier| is_slower([earlier.microseconds, own.microseconds])) else {
                continue;
            };
            let cause = match own.launches > earlier.launches {
                true => {
                    format!("it is launched {} times, where it was {}", count(own.launches), count(earlier.launches))
                }
                false => String::new(),
            };
            let regression = Self::new(Some(own.short_name.clone()), [earlier.microseconds, own.microseconds], cause);
            // A sum of files numbers each one's launches from 0.
            let [old, new] = [(old, earlier), (new, own)].map(|(report, group)| {
                report.kernels.iter().find(|kernel| kernel.index == group.longest && kernel.name == group.name)
            });
            all.extend(old.zip(new).map(|(old, new)| regression.blame(old, new)));
        }
        let totals = [old.total.microseconds, new.total.microseconds];
        if all.is_empty() && is_slower(totals) {
            let added = now.iter().find(|own| before.iter().all(|earlier| earlier.name != own.name));
            all.push(Self::new(
                None,
                totals,
                added.map_or(String::new(), |own| format!("the longest new kernel is {}", own.short_name)),
            ));
        }
        all
    }
}
