//! Places launches on the GPU's time line. Each was replayed alone, and here those that overlap share the GPU.
//!
//! `docs/programs.md` gives the rules.

use std::collections::{BTreeMap, BTreeSet};

use super::stream_order::{Precedence, precedence};
use crate::{
    Trace,
    analysis::units::Units,
    config::Hardware,
    report::KernelReport,
    trace::{Transfer, TransferKind},
};

/// No GPU runs more kernels at once.
const MOST_RUNNING: usize = 128;
const SHARED_UNITS: usize = 3;
/// Less than this is what rounding leaves.
const NOTHING: f64 = 1e-9;

/// What a launch takes when it has the GPU to itself.
#[derive(Clone, Copy)]
pub(super) struct Demand {
    microseconds: f64,
    /// Its fixed cost, and the time of one wave of its blocks.
    fixed: f64,
    wave: f64,
    /// Its shares of the places for blocks, and of the time of DRAM, of L2 and of all SMs' busiest unit.
    slots: f64,
    units: [f64; SHARED_UNITS],
}

impl Demand {
    /// A launch without a time has none.
    pub(super) fn of(gpu: &Hardware, report: &KernelReport) -> Option<Self> {
        let (units, uses, sms) = (Units::new(gpu, report), report.bound.uses, f64::from(gpu.sm.count));
        let waves = report.blocks.max(1) as f64 / (report.occupancy.blocks_per_sm.max(1) as f64 * sms);
        (!report.is_withheld()).then(|| Self {
            microseconds: report.microseconds,
            fixed: units.fixed_microseconds(),
            wave: report.microseconds / waves.ceil(),
            slots: waves.min(1.0),
            units: [uses.dram, units.l2_slices(), uses.busiest_in_sm().share * units.sms as f64 / sms]
                .map(|share| share * (1.0 - uses.launch)),
        })
    }

    /// A copy within the device and a fill are kernels that DRAM bounds. Other copies leave the SMs alone.
    fn of_transfer(gpu: &Hardware, Transfer { kind, bytes, .. }: Transfer) -> Self {
        let host = &gpu.host;
        let at = |gigabytes_per_second: f64| bytes as f64 / gigabytes_per_second / 1e3;
        let in_dram = at(gpu.dram.gigabytes_per_second * gpu.dram.efficiency);
        let (microseconds, share) = match kind {
            TransferKind::ToDevice | TransferKind::ToHost => (at(host.gigabytes_per_second), 0.0),
            TransferKind::PageableToDevice | TransferKind::PageableToHost => {
                (at(host.pageable_gigabytes_per_second.min(host.gigabytes_per_second)), 0.0)
            }
            TransferKind::WithinDevice => (2.0 * in_dram, 1.0),
            TransferKind::Fill => (in_dram, 1.0),
        };
        let microseconds = microseconds + host.copy_microseconds;
        Self { microseconds, fixed: 0.0, wave: 0.0, slots: share, units: [share, 0.0, 0.0] }
    }
}

/// When a launch starts and ends, in microseconds.
pub(super) type Span = (f64, f64);

#[derive(Clone, Default)]
struct Task {
    demand: Option<Demand>,
    /// For a dependent launch, how much of it has run by the time that the launch before it ends.
    lead: Option<f64>,
    followers: Vec<usize>,
    unmet: usize,
    /// When the last of the launches that it waits for ended.
    awaited_end: Option<f64>,
    span: Span,
}

struct Running {
    task: usize,
    demand: Demand,
    /// The microseconds that it would still take alone, and the speed at which it uses them up.
    left: f64,
    speed: f64,
}

/// Older launches get the places for blocks first. A unit serves those that ask little of it in full, and divides the
/// rest of its time evenly among the others. A launch goes at the speed of its scarcest share.
fn set_speeds(running: &mut [Running]) {
    let mut free = 1.0f64;
    for launch in running.iter_mut().filter(|launch| launch.demand.slots > 0.0) {
        launch.speed = (free / launch.demand.slots).clamp(0.0, 1.0);
        free -= launch.demand.slots;
    }
    let with_slots = Vec::from_iter(running.iter().map(|launch| launch.speed));
    for unit in 0..SHARED_UNITS {
        let asked =
            running.iter_mut().zip(&with_slots).map(|(launch, speed)| (launch.demand.units[unit] * speed, launch));
        let mut askers = Vec::from_iter(asked.filter(|(asked, _)| *asked > 0.0));
        askers.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut free = 1.0;
        for (unserved, (asked, launch)) in (1..=askers.len()).rev().zip(askers) {
            let granted = asked.min(free / unserved as f64);
            launch.speed = launch.speed.min(granted / launch.demand.units[unit]);
            free -= granted;
        }
    }
}

struct TimeLine {
    tasks: Vec<Task>,
    gap: f64,
    /// The launches that wait for nothing but a time and room. Times are not negative, so their bits are in order.
    ready: BTreeSet<(u64, usize)>,
    /// The same for the copies that need no room.
    ready_copies: BTreeSet<(u64, usize)>,
}

impl TimeLine {
    /// For tasks that have nothing left to wait for. Those that take no time pass that on at once.
    fn release(&mut self, mut tasks: Vec<usize>) {
        while let Some(task) = tasks.pop() {
            let Task { demand, lead, awaited_end, .. } = self.tasks[task];
            if let Some(demand) = demand {
                let gap = if lead.is_some() { 0.0 } else { self.gap };
                let ready = if demand.slots > 0.0 { &mut self.ready } else { &mut self.ready_copies };
                ready.insert((awaited_end.map_or(0.0, |end| end + gap).to_bits(), task));
            } else {
                self.tasks[task].span.1 = awaited_end.unwrap_or(0.0);
                tasks.extend(self.end(task, awaited_end));
            }
        }
    }

    /// Returns the tasks that were waiting only for this one.
    fn end(&mut self, task: usize, time: Option<f64>) -> Vec<usize> {
        let mut followers = std::mem::take(&mut self.tasks[task].followers);
        followers.retain(|&follower| {
            let Task { unmet, awaited_end, .. } = &mut self.tasks[follower];
            *awaited_end = if time > *awaited_end { time } else { *awaited_end };
            *unmet -= 1;
            *unmet == 0
        });
        followers
    }

    /// The next task that there is room for, and when it can start.
    fn next_ready(&self, running: &[Running]) -> Option<(u64, usize)> {
        let taken: f64 = running.iter().map(|launch| launch.demand.slots).sum();
        let has_room = taken < 1.0 - NOTHING && running.len() < MOST_RUNNING;
        self.ready.first().filter(|_| has_room).into_iter().chain(self.ready_copies.first()).min().copied()
    }

    fn run(&mut self) {
        self.release((0..self.tasks.len()).filter(|&task| self.tasks[task].unmet == 0).collect());
        let (mut now, mut running) = (0.0, Vec::new());
        while !running.is_empty() || self.next_ready(&running).is_some() {
            while let Some(first @ (start, task)) = self.next_ready(&running)
                && f64::from_bits(start) <= now
                && (self.ready.remove(&first) || self.ready_copies.remove(&first))
                && let Task { demand: Some(demand), lead, ref mut span, .. } = self.tasks[task]
            {
                let lead = lead.unwrap_or(0.0);
                span.0 = now - lead;
                running.push(Running { task, demand, left: demand.microseconds - lead, speed: 1.0 });
            }
            set_speeds(&mut running);
            let end = |launch: &Running| now + launch.left / launch.speed;
            let next_start = self.next_ready(&running).map(|(start, _)| f64::from_bits(start));
            let next = running.iter().map(end).chain(next_start).fold(f64::INFINITY, f64::min);
            for Running { task, .. } in running.extract_if(.., |launch| end(launch) <= next) {
                self.tasks[task].span.1 = next;
                let free = self.end(task, Some(next));
                self.release(free);
            }
            running.iter_mut().for_each(|launch| launch.left = (launch.left - (next - now) * launch.speed).max(0.0));
            now = next;
        }
    }
}

pub(super) struct Schedule {
    /// For each launch that ran.
    pub spans: Vec<Span>,
    /// The time of each event's latest recording.
    pub events: BTreeMap<u64, f64>,
}

/// Takes the launches that ran, by index. The others, and those without a demand, take no time.
pub(super) fn schedule(trace: &Trace, gpu: &Hardware, ran: &[(usize, Option<Demand>)]) -> Schedule {
    let launches = Vec::from_iter(trace.launches());
    let Precedence { nodes, launched, events, .. } = precedence(trace, ran.iter().map(|&(index, _)| index));
    let mut tasks = vec![Task::default(); nodes.len()];
    for (task, node) in nodes.iter().enumerate() {
        tasks[task].unmet = node.after.len();
        tasks[task].demand = node.transfer.map(|transfer| Demand::of_transfer(gpu, transfer));
        node.after.iter().for_each(|&earlier| tasks[earlier].followers.push(task));
    }
    for (&(index, demand), &task) in ran.iter().zip(&launched) {
        let node = &nodes[task];
        let previous = node.after.first().filter(|_| launches[index].is_dependent && node.only_follows);
        let previous = previous.and_then(|&previous| tasks[previous].demand);
        tasks[task].demand = demand;
        tasks[task].lead = demand.zip(previous).map(|(own, previous)| own.fixed.min(previous.wave));
    }
    let mut line =
        TimeLine { tasks, gap: gpu.launch.gap_microseconds, ready: BTreeSet::new(), ready_copies: BTreeSet::new() };
    line.run();
    // Copies may come before the first launch, which starts at 0.
    let spans = launched.iter().map(|&task| line.tasks[task].demand.map(|_| line.tasks[task].span));
    let origin = spans.clone().flatten().map(|span| span.0).reduce(f64::min).map_or(0.0, |first| first.max(0.0));
    Schedule {
        spans: spans.map(|span| span.map_or((0.0, 0.0), |(start, end)| (start - origin, end - origin))).collect(),
        events: events.into_iter().map(|(event, task)| (event, line.tasks[task].span.1 - origin)).collect(),
    }
}
