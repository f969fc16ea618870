//! What the caches could keep and do not, and what they keep already.

use super::{Case, Cure, Entry, Suspect, Weight, remark, suspect};
use crate::{
    analysis::attribution::joined,
    base::text::{bytes, count, percent},
    observe::Reuse,
    stats::{MissCauses, ratio},
    trace::{Caching, Operation, Tables},
};

/// A working set is just over a cache if one this many times larger would hold it.
const REACH: u64 = 2;

pub(super) fn find(case: &Case) -> Vec<Suspect> {
    [l1_working_set(case), l2_working_set(case), bypassed(case), merged(case)].into_iter().flatten().collect()
}

/// What a larger cache would save.
struct Gain {
    /// Its lines.
    lines: u64,
    /// Of the lookups.
    misses_now: f64,
    misses_then: f64,
}

impl Gain {
    /// The smallest cache within reach that gains nearly all that any there does, if that halves the misses.
    fn of(reuse: &Reuse, lines: u64) -> Option<Self> {
        let now: u64 = reuse.causes.iter().map(MissCauses::total).sum();
        let within_reach = || reuse.curve(REACH * lines).take_while(|point| point.0 <= REACH * lines);
        let least = within_reach().last()?.1;
        let (lines, then) = within_reach().find(|point| 10 * (point.1 - least) <= now.saturating_sub(least))?;
        (now > 0 && 5 * then <= 3 * now).then(|| Self {
            lines,
            misses_now: ratio(now, reuse.lookups),
            misses_then: ratio(then, reuse.lookups),
        })
    }

    fn saved(&self, traffic: u64) -> u64 {
        (traffic as f64 * (1.0 - self.misses_then / self.misses_now)) as u64
    }

    /// `sizes` are the real cache's and the better one's.
    fn suspect(
        &self,
        case: &Case,
        reuse: &Reuse,
        cost: f64,
        (level, sizes): (&str, [u64; 2]),
        remedy: &str,
    ) -> Option<Suspect> {
        let culprit =
            case.culprit(|entry| reuse.causes.get(entry.site).map_or(0, |causes| causes.capacity + causes.conflict));
        let [now, then] = [self.misses_now, self.misses_then].map(percent);
        let [size, needed] = sizes.map(bytes);
        let evidence = format!(
            "{level} holds {size} and misses {now} of its lookups. A fully associative LRU cache of {needed} would miss {then}."
        );
        // Less data at a time has the effect of a larger cache.
        let more = sizes[1].max(sizes[0] * 3 / 2) - sizes[0];
        let cure = Cure::of_hardware(case.units.gpu, |gpu| {
            if level == "L1" { gpu.l1.size.0 += more } else { gpu.l2.size.0 += more }
        });
        if sizes[1] > sizes[0] {
            return suspect(
                "working_set",
                Weight::Time(cost),
                culprit,
                [format!("The working set is just over {level}"), evidence, remedy.into()],
                cure,
            );
        }
        if level == "L1" && !case.units.gpu.l1.mshr.merge {
            let remedy =
                "Merging is switched off. `l1.mshr.merge=true` lets a load wait for a fetch that is under way.";
            let title = "Loads fetch sectors that are already on their way";
            return suspect(
                "unmerged",
                Weight::Time(cost),
                culprit,
                [title.into(), evidence, remedy.into()],
                Cure::of_hardware(case.units.gpu, |gpu| gpu.l1.mshr.merge = true),
            );
        }
        let remedy = "Lines crowd some sets, or writes remove them. Leave more room with a smaller tile, and avoid strides that are large powers of two.";
        suspect(
            "cache_conflicts",
            Weight::Time(cost),
            culprit,
            [format!("The working set fits {level}, yet misses"), evidence, remedy.into()],
            cure,
        )
    }
}

fn l1_working_set(case: &Case) -> Option<Suspect> {
    let reuse = &case.launch.observations.l1_reuse;
    let report = case.units.report;
    let line = case.units.gpu.line.0;
    let gain = Gain::of(reuse, report.occupancy.l1_bytes / line)?;
    let saved = gain.saved(report.counters.l1.read_sectors);
    let cost = case.units.l2(saved, 0).max(case.units.latency(saved, 0));
    let remedy =
        "Work in smaller tiles, run fewer blocks on an SM, or use less shared memory, which is carved from L1.";
    gain.suspect(case, reuse, cost, ("L1", [report.occupancy.l1_bytes, gain.lines * line]), remedy)
}

/// Whether the launch itself fetches data from DRAM twice. If not, it cannot change its order to keep more in L2.
fn reads_again(case: &Case) -> bool {
    let read = case.entries.iter().filter(|entry| entry.counters.l1.read_sectors > 0);
    let lines: u64 =
        joined(read.filter_map(|entry| entry.lines).collect()).iter().map(|(low, high)| high - low + 1).sum();
    let gpu = case.units.gpu;
    ratio(case.units.report.counters.dram.read_bytes, lines.saturating_mul(gpu.line.0)) > 1.1
}

fn l2_working_set(case: &Case) -> Option<Suspect> {
    let reuse = &case.launch.observations.l2_reuse;
    let l2 = &case.units.gpu.l2;
    let unit = case.units.gpu.line.0 * u64::from(l2.slices);
    let gain = Gain::of(reuse, l2.size.0 / unit).filter(|_| reads_again(case))?;
    let saved = gain.saved(case.units.report.counters.dram.read_sectors);
    let cost = case.units.dram(saved * case.units.gpu.sector.0).max(case.units.latency(0, saved));
    let copies = if l2.partitions > 1 { " A line read from the far partition is held twice." } else { "" };
    let remedy = format!("Finish with one part of the data before starting on the next.{copies}");
    gain.suspect(case, reuse, cost, ("L2", [l2.size.0, gain.lines * unit]), &remedy)
}

fn bypassed(case: &Case) -> Option<Suspect> {
    let (observations, units) = (&case.launch.observations, &case.units);
    let reuse = &observations.bypassed_reuse;
    let kept = &observations.l1_reuse;
    // These are the misses that a cache of L1's size would not have had.
    let repeats = |entry: &Entry| {
        let is_load = entry.instruction.is_some_and(|(_, instruction)| instruction.operation == Operation::Load);
        reuse.causes.get(entry.site).filter(|_| is_load).map_or(0, |causes| causes.conflict)
    };
    let repeated = case.entries.iter().map(repeats).sum();
    let misses = kept.causes.iter().map(MissCauses::total).sum::<u64>();
    let counters = &units.report.counters;
    let loaded = counters.l1.read_sectors.saturating_sub(counters.global.bulk_load.bytes_moved / units.gpu.sector.0);
    let saved = (loaded as f64 * ratio(repeated, reuse.lookups + misses)) as u64;
    let evidence = format!(
        "{} of the sectors that pass L1 by were fetched by the same SM shortly before.",
        percent(ratio(repeated, reuse.lookups))
    );
    let remedy = "Let these loads use L1: drop `.cg` or `volatile`, or before Volta make them read-only. Or stage the data in shared memory.";
    (repeated > 0).then(|| {
        suspect(
            "bypassed_reuse",
            Weight::Time(units.l2(saved, 0)),
            case.culprit(repeats),
            ["Loads skip L1 and fetch data again".into(), evidence, remedy.into()],
            Cure::of_code(use_l1),
        )
    })?
}

/// A warp's loads overlap, and most wait for a fetch that is under way. People expect this to cost traffic, and it does not.
fn merged(case: &Case) -> Option<Suspect> {
    let (counters, gpu) = (&case.units.report.counters, case.units.gpu);
    let (lookups, loads) = (&counters.l1.load, &counters.global.load);
    // Windows that slide over each other start inside sectors, so they move a little more than they use.
    let slides = (1.05..2.0).contains(&ratio(loads.bytes_moved, loads.ideal_sectors * gpu.sector.0))
        && loads.transactions > 2 * loads.requests;
    let culprit = case.culprit(|entry| entry.counters.l1.load.merged);
    let evidence = format!(
        "{} of {} sector lookups wait for a fetch that is under way, and only {} start one.",
        count(lookups.merged),
        count(lookups.total()),
        count(lookups.miss)
    );
    let remedy = "Staging them in shared memory will not save traffic to L2 or DRAM, and adds a barrier.";
    (slides && 2 * lookups.merged > lookups.total() && counters.shared.requests == 0)
        .then(|| remark("already_merged", culprit, ["Overlapping loads already merge".into(), evidence, remedy.into()]))
}

fn use_l1(tables: &mut Tables) {
    for load in tables.instructions.iter_mut().filter(|own| own.operation == Operation::Load) {
        load.hints.caching = Caching::AllLevels;
    }
}
