//! A program's launches, summed up by what they have in common.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Bottleneck, Bound, Counters, KernelReport, Uses};
use crate::base::short_names::short_names;

/// The launches that have a time, grouped in several ways. Each list has the longest group first.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Groups {
    /// By the kernel's name.
    pub kernels: Vec<Group>,
    /// By PyTorch operator.
    pub operators: Vec<Group>,
    /// By NVTX range. A range includes those inside it, which follow it in the list.
    pub ranges: Vec<Group>,
    /// By bottleneck.
    pub bounds: Vec<Group>,
}

/// Launches that have something in common.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The kernel, operator, range or bottleneck.
    pub name: String,
    /// The name as the text report has it.
    pub short_name: String,
    /// For a range, those around it, outermost first.
    pub within: Vec<String>,
    /// How many launches it has.
    pub launches: u64,
    /// The sum of their times.
    pub microseconds: f64,
    /// That sum over the sum for all launches.
    pub share: f64,
    /// What DRAM moves over that time.
    pub gigabytes_per_second: f64,
    /// The operations of all units over that time.
    pub gigaflops_per_second: f64,
    /// Whether some of that time rests on a guess.
    pub cycles_guessed: bool,
    /// The bottleneck that has most of that time, with the mean uses of the launches that it bounds.
    pub bound: Bound,
    /// The share of the group's time that those launches take.
    pub bound_holds_for: f64,
    /// The index of its longest launch.
    pub longest: usize,
}

type Launches<'a> = Vec<&'a KernelReport>;

fn time(launches: &[&KernelReport]) -> f64 {
    launches.iter().map(|launch| launch.microseconds).sum()
}

/// Longest first. Launches without a key are left out.
fn split<'a, Key: Ord>(
    launches: &[&'a KernelReport],
    key: impl Fn(&'a KernelReport) -> Option<Key>,
) -> Vec<(Key, Launches<'a>)> {
    let mut parts = BTreeMap::<_, Vec<_>>::new();
    for (key, launch) in launches.iter().filter_map(|&launch| Some((key(launch)?, launch))) {
        parts.entry(key).or_default().push(launch);
    }
    let mut parts = Vec::from_iter(parts.into_iter().map(|part| (time(&part.1), part)));
    parts.sort_by(|a, b| b.0.total_cmp(&a.0));
    parts.into_iter().map(|(_, part)| part).collect()
}

fn by_bottleneck<'a>(launches: &[&'a KernelReport]) -> Vec<(Bottleneck, Launches<'a>)> {
    split(launches, |launch| Some(launch.bound.by))
}

impl Group {
    /// `launches` is not empty, and all launches together take `whole`.
    fn new(name: &str, launches: &[&KernelReport], whole: f64) -> Self {
        let (by, bounded) = by_bottleneck(launches).swap_remove(0);
        let uses = Uses::mean(bounded.iter().map(|launch| (launch.bound.uses, launch.microseconds)));
        let longest = launches.iter().rev().max_by(|a, b| a.microseconds.total_cmp(&b.microseconds));
        let over = |part: f64, whole: f64| part / whole.max(f64::MIN_POSITIVE);
        let rate = |amount: fn(&Counters) -> u64| {
            over(launches.iter().map(|launch| amount(&launch.counters) as f64).sum(), 1e3 * time(launches))
        };
        Self {
            gigabytes_per_second: rate(|all| all.dram.bytes()),
            gigaflops_per_second: rate(|Counters { flops, .. }| {
                flops.fp32.saturating_add(flops.fp64).saturating_add(flops.tensor)
            }),
            name: name.to_owned(),
            short_name: name.to_owned(),
            within: Vec::new(),
            launches: launches.len() as u64,
            microseconds: time(launches),
            share: over(time(launches), whole),
            cycles_guessed: launches.iter().any(|launch| launch.cycles_guessed),
            bound: Bound::with(by, uses),
            bound_holds_for: over(time(&bounded), time(launches)),
            longest: longest.map_or(0, |launch| launch.index),
        }
    }
}

/// Adds the ranges at `depth`, each followed by those inside it.
fn add_ranges(groups: &mut Vec<Group>, launches: &[&KernelReport], depth: usize, whole: f64) {
    for (name, launches) in split(launches, |launch| launch.ranges.get(depth)) {
        groups.push(Group { within: launches[0].ranges[..depth].to_vec(), ..Group::new(name, &launches, whole) });
        add_ranges(groups, &launches, depth + 1, whole);
    }
}

impl Groups {
    pub(super) fn of(kernels: &[KernelReport]) -> Self {
        let timed = Vec::from_iter(kernels.iter().filter(|kernel| !kernel.is_withheld()));
        let whole = time(&timed);
        let group = |(name, launches): (&String, Launches)| Group::new(name, &launches, whole);
        let short = short_names(timed.iter().map(|kernel| kernel.name.as_str()));
        let shortened = |group: Group| Group { short_name: short[group.name.as_str()].clone(), ..group };
        let mut ranges = Vec::new();
        add_ranges(&mut ranges, &timed, 0, whole);
        Self {
            kernels: split(&timed, |launch| Some(&launch.name)).into_iter().map(group).map(shortened).collect(),
            operators: split(&timed, |launch| launch.operator.as_ref()).into_iter().map(group).collect(),
            ranges,
            bounds: by_bottleneck(&timed).into_iter().map(|(by, own)| group((&by.to_string(), own))).collect(),
        }
    }
}
