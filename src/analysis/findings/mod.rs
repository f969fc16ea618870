//! What may be slowing a launch, and how each cure is tried. `docs/findings.md` gives the rules.

mod arithmetic;
mod caches;
mod coalescing;
mod latency;
mod parallelism;
mod serialisation;
mod shape;

use std::collections::{BTreeMap, BTreeSet};

use super::{
    attribution::{Entry, ObservedLaunch},
    cure::Cure,
    units::Units,
};
use crate::{
    observe::Sample,
    report::{Finding, bound::SATURATED},
    stats::{Counters, ratio},
    trace::{Edit, Instruction, Step},
};

/// A cure is not tried for a smaller share of the time.
const LEAST_COST: f64 = 0.02;
/// An access that takes this many times the ideal gets a remark even if its cure gains nothing. That holds where it seems
/// to cost this share of the time, and in a launch that leaves SMs empty.
const LEAST_FACTOR: f64 = 2.0;
const NOTABLE_COST: f64 = 0.1;
/// A finding names no more of the other places that its cure covers.
const MOST_OTHER_PLACES: usize = 3;
const MOST_PATH_RECORDS: usize = 1 << 14;

/// A finding whose gain is not known yet.
pub(crate) struct Suspect {
    pub finding: Finding,
    /// A guess at the share of the time that it costs, which only decides what is tried first.
    cost: f64,
    pub cure: Option<Cure>,
    /// Whether it is worth a remark even if it costs nothing.
    pub is_remarkable: bool,
}

struct Case<'a> {
    launch: &'a ObservedLaunch<'a>,
    entries: &'a [Entry<'a>],
    units: Units<'a>,
}

/// Accounts that have one thing to answer for.
struct Group<'a> {
    /// Of the site that weighs most.
    instruction: &'a Instruction,
    sample: &'a Sample,
    counters: Counters,
    /// Each site's instruction and costliest request.
    members: Vec<(&'a Instruction, &'a Sample)>,
    entries: Vec<Entry<'a>>,
}

impl<'a> Group<'a> {
    /// Groups the sites that have a `weight` by source line, space and `key`.
    fn all<K: Ord>(
        entries: impl Iterator<Item = Entry<'a>>,
        weight: impl Fn(&Entry) -> u64,
        key: impl Fn(&Instruction, &Sample) -> K,
    ) -> Vec<Self> {
        let mut groups = BTreeMap::<_, (u64, Group)>::new();
        for (weight, entry) in entries.map(|entry| (weight(&entry), entry)).filter(|(weight, _)| *weight > 0) {
            let (Some((_, instruction)), Some(sample)) = (entry.instruction, entry.costliest) else { continue };
            let place = (&instruction.file, instruction.line, instruction.space as u8);
            let new = (
                0,
                Group { instruction, sample, counters: Counters::default(), members: Vec::new(), entries: Vec::new() },
            );
            let (most, group) = groups.entry((place, key(instruction, sample))).or_insert(new);
            group.counters += entry.counters;
            group.members.push((instruction, sample));
            group.entries.push(entry);
            if weight > *most {
                (*most, group.instruction, group.sample) = (weight, instruction, sample);
            }
        }
        groups.into_values().map(|(_, group)| group).collect()
    }

    fn cure(&self, edit: impl Fn(&Entry) -> Edit) -> Cure {
        edit_each(self.entries.iter(), edit)
    }

    /// Without source lines a finding names one instruction, though its figures are the group's.
    fn scope(&self) -> String {
        let instructions = self.members.iter().map(|(instruction, _)| instruction.pc).collect::<BTreeSet<_>>().len();
        match self.instruction.line {
            None if instructions > 1 => {
                format!(" These figures cover {instructions} instructions, of which this is the costliest.")
            }
            _ => String::new(),
        }
    }
}

fn edit_each<'a>(entries: impl Iterator<Item = &'a Entry<'a>>, edit: impl Fn(&Entry) -> Edit) -> Cure {
    Cure::of_edits(entries.filter_map(|entry| Some((entry.instruction?.0, edit(entry)))))
}

/// One of each kind, the likeliest first.
pub(super) fn suspects(launch: &ObservedLaunch, entries: &[Entry]) -> Vec<Suspect> {
    let case = Case { launch, entries, units: Units::new(&launch.config.hardware, launch.report) };
    let rules =
        [coalescing::find, serialisation::find, caches::find, latency::find, parallelism::find, arithmetic::find];
    let mut all = Vec::from_iter(rules.into_iter().flat_map(|find| find(&case)));
    // More SMs would only lengthen a queue of atomics in L2.
    let is_queue = |own: &Suspect| own.finding.kind == "atomic_contention" && own.cost >= SATURATED;
    if launch.report.counters.global.atomic.requests > 0 && all.iter().any(is_queue) {
        all.retain(|own| own.cure.as_ref().is_none_or(|cure| cure.fewer_sms(case.units.gpu).is_none()));
    }
    all.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    all.into_iter().for_each(|suspect| kinds.entry(suspect.finding.kind).or_default().push(suspect));
    let mut suspects = Vec::from_iter(kinds.into_values().filter_map(join));
    suspects.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    suspects
}

/// One change to an index or a layout often mends several accesses, and then one alone would gain little. So all of a kind
/// are cured together, under the name of the costliest.
fn join(all: Vec<Suspect>) -> Option<Suspect> {
    let mut all = all.into_iter();
    let (mut first, mut places) = (all.next()?, Vec::new());
    for other in all {
        if let (Some(cure), Some(others)) = (&mut first.cure, other.cure.filter(|own| !own.edits.is_empty())) {
            cure.edits.extend(others.edits);
            first.cost += other.cost;
            places.extend(
                other
                    .finding
                    .place()
                    .filter(|own| !places.contains(own) && Some(own) != first.finding.place().as_ref()),
            );
        }
    }
    if !places.is_empty() {
        let more = if places.len() > MOST_OTHER_PLACES { " and elsewhere" } else { "" };
        places.truncate(MOST_OTHER_PLACES);
        first.finding.remedy += &format!(" The gain includes the same cure at {}{more}.", places.join(", "));
    }
    first.cure.take_if(|_| first.cost < LEAST_COST);
    (first.cure.is_some() || first.is_remarkable).then_some(first)
}

impl<'a> Case<'a> {
    /// For an access that takes `factor` times the ideal.
    fn weigh(&self, cost: f64, factor: f64) -> Weight {
        if (self.units.sms < self.units.gpu.sm.count.into() || cost >= NOTABLE_COST) && factor >= LEAST_FACTOR {
            Weight::Always(cost)
        } else {
            Weight::Time(cost)
        }
    }

    fn warps(&self) -> u64 {
        self.units.report.blocks * self.launch.kernel.launch().warps() as u64
    }

    /// The instructions that the first warp begins with.
    fn first_path(&self) -> Option<Vec<&'a Instruction>> {
        let kernel = self.launch.kernel;
        let first_warp = kernel.warp(&kernel.blocks_from(0).next()?.ok()?, 0).ok()?;
        Some(first_warp.take(MOST_PATH_RECORDS).map_while(|record| Some(record.ok()?.instruction)).collect())
    }

    /// The share of the time that warps wait for memory while no unit is busy.
    fn idle_share(&self) -> f64 {
        let (cycles, uses) = (&self.units.report.counters.warp_cycles, &self.units.report.bound.uses);
        (1.0 - uses.busiest().share).min(ratio(cycles.memory + cycles.barrier, cycles.total()))
    }

    /// Arithmetic has no place of its own. This is the instruction that follows the steps with the greatest `weight`.
    fn after_most(&self, weight: impl Fn(&Step) -> u32) -> Option<&'a Instruction> {
        let tables = &self.launch.kernel.tables;
        let sums = Vec::from_iter(
            tables.step_lists.iter().map(|steps| steps.iter().map(|own| u64::from(weight(own))).sum::<u64>()),
        );
        let form = tables.forms.iter().rev().max_by_key(|form| sums[form.step_list as usize])?;
        Some(&tables.instructions[form.instruction as usize])
    }

    /// The first instruction with the greatest `weight`.
    fn culprit(&self, weight: impl Fn(&Entry) -> u64) -> Option<&'a Instruction> {
        self.entries.iter().rev().max_by_key(|entry| weight(entry))?.instruction.map(|(_, instruction)| instruction)
    }
}

/// How much something matters.
#[derive(Clone, Copy)]
enum Weight {
    /// A share of the launch's time.
    Time(f64),
    /// It gets a remark if it turns out to cost nothing.
    Always(f64),
}

fn suspect(
    kind: &'static str,
    weight: Weight,
    at: Option<&Instruction>,
    words: [String; 3],
    cure: Cure,
) -> Option<Suspect> {
    let (Weight::Time(cost) | Weight::Always(cost)) = weight;
    let is_remarkable = matches!(weight, Weight::Always(_));
    Some(Suspect { finding: Finding::new(kind, at, words), cost: cost.min(1.0), cure: Some(cure), is_remarkable })
}

fn remark(kind: &'static str, at: Option<&Instruction>, words: [String; 3]) -> Suspect {
    Suspect { finding: Finding::new(kind, at, words), cost: 0.0, cure: None, is_remarkable: true }
}
