//! Finds the launches that do what an earlier one did, and that meet the same state of L2.

use std::collections::VecDeque;

use hashbrown::HashMap;

use super::{
    history::History,
    signature::{Signature, hash_of, kind_of},
    tally::l2_fills,
};
use crate::{
    config::Hardware,
    report::{Extension, KernelReport, Method},
    stats::Counters,
    trace::Kernel,
};

/// Warps that poll make counts differ a little between launches that are otherwise the same.
const COUNT_TOLERANCE: f64 = 0.002;
/// A launch that fills L2 so many times hardly notices what was there.
const INDIFFERENT_TURNOVERS: f64 = 2.5;
/// So many launches before one are part of what it meets, unless later ones have replaced their data.
const LAUNCHES_BEFORE: usize = 8;
/// A small launch with fewer of its kind is too cheap to be worth any error.
const LEAST_ALIKE: u64 = 8;
/// A tiny launch brings less than this share of L2 into it, and takes less than this time.
const TINY_SHARE: f64 = 0.004;
const TINY_MICROSECONDS: f64 = 10.0;
/// So many launches of a group are followed by one that is simulated again. Each later check waits this much longer.
const FIRST_CHECK: u64 = 64;
const CHECK_SPACING: u64 = 4;

/// How much a launch's microseconds and DRAM's bytes may change with other addresses, or with a slightly different L2.
///
/// Its lines fall on other slices, banks and partitions. It also evicts other lines, of which more or fewer are dirty.
pub(super) fn placement_error(gpu: &Hardware, microseconds: f64, counters: &Counters) -> (f64, f64) {
    let evicted = (l2_fills(gpu, counters) / 2.0).min(gpu.l2.size.0 as f64 / 25.0);
    (0.025 * microseconds + 0.4, 0.01 * counters.dram.bytes() as f64 + evicted + 32768.0)
}

/// Launches that do the same to different addresses.
struct Class {
    /// Records and warp instructions.
    counts: [u64; 2],
    number: usize,
    is_indifferent: bool,
}

/// The launches of a class that meet the same state of L2.
struct Group {
    /// The latest that was simulated, and by how much those differed in microseconds and DRAM's bytes.
    simulated: KernelReport,
    spread: (f64, u64),
    launches: u64,
    next_check: u64,
}

/// Where a launch belongs.
pub(super) struct Place {
    family: u64,
    class: usize,
    /// How many launches of the trace may turn out to be like it.
    pub alike: u64,
    /// Its group if it is indifferent to the launches before it, and if it is not.
    groups: [u64; 2],
    /// Its class and the launches before it, whatever L2 holds.
    position: u64,
}

pub(super) struct Repeats<'a> {
    gpu: &'a Hardware,
    /// By kind and shape.
    families: HashMap<u64, Vec<Class>>,
    classes: usize,
    groups: HashMap<u64, Group>,
    /// For the positions of tiny launches, the latest group.
    tiny: HashMap<u64, u64>,
    /// The latest launches' classes and what they brought into L2, newest first.
    latest: VecDeque<(usize, f64)>,
    /// How many launches the trace has of each kind.
    kinds: HashMap<u64, u64>,
    /// How many launches those are. A running program's trace grows.
    counted: usize,
}

impl<'a> Repeats<'a> {
    pub(super) fn new(gpu: &'a Hardware) -> Self {
        Self {
            gpu,
            families: HashMap::new(),
            classes: 0,
            groups: HashMap::new(),
            tiny: HashMap::new(),
            latest: VecDeque::new(),
            kinds: HashMap::new(),
            counted: 0,
        }
    }

    /// Whether no launch has ended yet.
    pub(super) fn is_empty(&self) -> bool {
        self.latest.is_empty()
    }

    /// Takes the launches in turn.
    pub(super) fn place(&mut self, kernel: &Kernel, signature: &Signature, history: &History) -> Place {
        for launch in kernel.trace.launches().skip(self.counted) {
            *self.kinds.entry(kind_of(launch)).or_default() += 1;
            self.counted += 1;
        }
        let kind = kind_of(kernel.launch());
        let (family, alike) = (hash_of((kind, signature.shape)), self.kinds.get(&kind).copied().unwrap_or(1));
        let (classes, counts) =
            (self.families.entry(family).or_default(), [kernel.records(), kernel.warp_instructions()]);
        let is_near = |(a, b): (u64, u64)| a.abs_diff(b) as f64 <= COUNT_TOLERANCE * a as f64;
        let class =
            classes.iter().rposition(|class| class.counts.into_iter().zip(counts).all(is_near)).unwrap_or_else(|| {
                self.classes += 1;
                classes.push(Class { counts, number: self.classes, is_indifferent: false });
                classes.len() - 1
            });
        let number = classes[class].number;
        if !self.gpu.l2.keep_between_kernels {
            return Place { family, class, alike, groups: [hash_of(number); 2], position: hash_of(number) };
        }
        // Only the first launch waits for its code to come from DRAM.
        let alone = hash_of((number, self.latest.is_empty(), history.inputs(signature), history.filling_step()));
        let mut room = self.gpu.l2.size.0 as f64;
        let is_in_l2 = |&&(_, fills): &&(usize, f64)| {
            room -= fills;
            room + fills > 0.0
        };
        let before = Vec::from_iter(self.latest.iter().take_while(is_in_l2).map(|&(class, _)| class));
        Place { family, class, alike, groups: [alone, hash_of((alone, &before))], position: hash_of((number, before)) }
    }

    fn group_key(&self, place: &Place) -> u64 {
        place.groups[usize::from(!self.families[&place.family][place.class].is_indifferent)]
    }

    /// The figures of an earlier launch of its group, unless this one is to be simulated. L2 is `behind` by so
    /// many bytes.
    pub(super) fn repeat(
        &mut self,
        place: &Place,
        behind: f64,
        is_usable: impl Fn(&KernelReport) -> bool,
    ) -> Option<KernelReport> {
        let own_key = self.group_key(place);
        // Bringing L2 up to date would take hundreds of times as long as a tiny launch, so that takes a wider bound.
        let is_too_costly = !self.groups.contains_key(&own_key) && behind >= self.gpu.l2.size.0 as f64;
        let key = if is_too_costly { *self.tiny.get(&place.position)? } else { own_key };
        let group = self.groups.get_mut(&key).filter(|group| is_usable(&group.simulated))?;
        let is_large = l2_fills(self.gpu, &group.simulated.counters) >= self.gpu.l2.size.0 as f64;
        if place.alike < LEAST_ALIKE && !is_large {
            return None;
        }
        group.launches += 1;
        if group.launches > group.next_check {
            group.next_check *= CHECK_SPACING;
            return None;
        }
        let mut report = group.simulated.clone();
        let own = report.fast.unwrap_or(Extension::EXACT);
        let mut repeat = Extension { method: Method::Repeat, repeats: Some(report.index), simulated: 0.0, ..own };
        let (microseconds, dram_bytes) = placement_error(self.gpu, report.microseconds, &report.counters);
        repeat.add_chance(microseconds, dram_bytes);
        if is_too_costly {
            repeat.add_chance(
                report.microseconds / 2.0,
                report.counters.l1.read_sectors as f64 * self.gpu.sector.0 as f64,
            );
        }
        repeat.microseconds_error += group.spread.0;
        repeat.dram_bytes_error += group.spread.1;
        report.fast = Some(repeat);
        Some(report)
    }

    /// Ends a launch.
    pub(super) fn add(&mut self, place: &Place, report: &KernelReport) {
        let Some(class) = self.families.get_mut(&place.family).map(|own| &mut own[place.class]) else { return };
        let fills = l2_fills(self.gpu, &report.counters);
        self.latest.push_front((class.number, fills));
        self.latest.truncate(LAUNCHES_BEFORE);
        if report.fast.is_some_and(|own| own.method == Method::Repeat) {
            return;
        }
        class.is_indifferent |= fills >= INDIFFERENT_TURNOVERS * self.gpu.l2.size.0 as f64;
        if fills < TINY_SHARE * self.gpu.l2.size.0 as f64 && report.microseconds < TINY_MICROSECONDS {
            self.tiny.insert(place.position, self.group_key(place));
        }
        let new = || Group { simulated: report.clone(), spread: (0.0, 0), launches: 1, next_check: FIRST_CHECK };
        let group = self.groups.entry(self.group_key(place)).or_insert_with(new);
        let before = std::mem::replace(&mut group.simulated, report.clone());
        group.spread.0 = group.spread.0.max((before.microseconds - report.microseconds).abs());
        group.spread.1 = group.spread.1.max(before.counters.dram.bytes().abs_diff(report.counters.dram.bytes()));
    }
}
