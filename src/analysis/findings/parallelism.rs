//! Launches that leave much of the GPU without work: too few warps, an empty last wave, or warps that wait at barriers.

use std::collections::BTreeSet;

use super::{Case, Cure, Suspect, Weight, suspect};
use crate::{
    base::text::{bytes, count, counted, percent},
    model::occupancy::occupancy,
    stats::{Limit, ratio},
    trace::{Edit, Instruction, Launch, Operation, Space},
};

/// A launch that lasts only a few trips to DRAM has no work that could be divided further.
const LEAST_TRIPS: u64 = 16;
/// With fewer of its registers, a kernel would spill.
const LEAST_REGISTER_SHARE: f64 = 0.75;

/// A warp that uses shared memory no more often only sums or exchanges some values at its end.
const MOST_UNTILED_REQUESTS: u64 = 32;

pub(super) fn find(case: &Case) -> Vec<Suspect> {
    [uneven_grid(case), low_occupancy(case), barriers(case)].into_iter().flatten().collect()
}

fn uneven_grid(case: &Case) -> Option<Suspect> {
    let (gpu, report) = (case.units.gpu, case.units.report);
    let (blocks, sm_blocks) = (report.blocks, report.occupancy.blocks_per_sm);
    let room = sm_blocks * u64::from(gpu.sm.count);
    let waves = blocks.div_ceil(room).max(1);
    // Smaller tiles in shared memory lose reuse, so those are only divided to give each SM a block.
    let has_tiles = report.counters.shared.requests + report.counters.global.bulk_load.requests
        > case.warps() * MOST_UNTILED_REQUESTS;
    let (room, sm_blocks) = if has_tiles && waves == 1 { (gpu.sm.count.into(), 1) } else { (room, sm_blocks) };
    let sms = blocks.div_ceil(waves * sm_blocks) as u32;
    let trip = u64::from(gpu.least_round_trip() + gpu.dram.latency_cycles);
    let launch = case.launch.kernel.launch();
    if sms >= gpu.sm.count
        || report.cycles < LEAST_TRIPS * trip
        || launch.cluster_blocks() > 1
        || blocks != launch.blocks()
        || case.warps() < 2
    {
        return None;
    }
    let (kind, title, evidence, remedy) = match waves {
        1 => (
            "too_few_warps",
            "Too few blocks to fill the GPU",
            format!(
                "The grid has {}, and the GPU's {} SMs have room for {}.",
                counted(blocks, "block"),
                gpu.sm.count,
                count(report.occupancy.blocks_per_sm * u64::from(gpu.sm.count))
            ),
            format!(
                "Launch more threads: divide the same work among {} blocks. The gain assumes that this adds no work.",
                count(room)
            ),
        ),
        _ => (
            "last_wave",
            "The last wave is nearly empty",
            format!(
                "The GPU holds {} blocks at once, so the last of {waves} waves has only {}.",
                count(room),
                count(blocks % room)
            ),
            format!("Divide the same work among a multiple of {} blocks, or among many more blocks.", count(room)),
        ),
    };
    let empty = 1.0 - ratio(blocks, waves * room);
    let on_busiest_sm = blocks.div_ceil(gpu.sm.count.into());
    let is_worth_saying = match waves {
        1 => empty >= 0.5 || ratio(blocks, on_busiest_sm * u64::from(gpu.sm.count)) < 0.8,
        _ => empty > 0.1 && 2 * (blocks % room) <= room,
    };
    let cost = empty.min(1.0 - report.bound.uses.dram)
        * if blocks < gpu.sm.count.into() || waves > 1 { 1.0 } else { case.idle_share().max(0.1) };
    suspect(kind, Weight::Time(cost), None, [title.into(), evidence, remedy], Cure::of_even_work(gpu, sms))
        .filter(|_| is_worth_saying)
}

fn low_occupancy(case: &Case) -> Option<Suspect> {
    let (gpu, report, launch) = (case.units.gpu, case.units.report, case.launch.kernel.launch());
    let now = &report.occupancy;
    if now.ratio > 0.5 || report.blocks <= now.blocks_per_sm * u64::from(gpu.sm.count) {
        return None;
    }
    let fits_more = |own: &Launch| occupancy(gpu, own).is_ok_and(|then| then.blocks_per_sm > now.blocks_per_sm);
    let (cure, remedy) = match now.limited_by {
        Limit::Registers => {
            let least = (f64::from(launch.registers?) * LEAST_REGISTER_SHARE) as u32;
            let with = |registers| Launch { registers: Some(registers), ..launch.clone() };
            let registers = (least..launch.registers?).rev().find(|&own| fits_more(&with(own)))?;
            let remedy = format!(
                "Keep fewer values live, so that a thread needs only {registers} registers. A cap on registers only makes them spill."
            );
            (Cure { launch: Some(with(registers)), ..Cure::default() }, remedy)
        }
        Limit::SharedMemory => {
            let half = launch.shared_bytes? / 2;
            let launch = Some(Launch { shared_bytes: Some(half), ..launch.clone() }).filter(fits_more)?;
            (
                Cure { launch: Some(launch), ..Cure::default() },
                format!("Make do with {} of shared memory for a block.", bytes(half.into())),
            )
        }
        Limit::Blocks => {
            let cure = Cure::of_hardware(gpu, |own| {
                own.sm.blocks *= 2;
                own.dispatch.blocks_per_cycle *= 2.0;
                own.dispatch.block_cycles /= 2;
                own.shared.reserved.0 /= 2;
            });
            (cure, format!("Use blocks of {} threads or more.", 2 * launch.threads().next_multiple_of(32)))
        }
        _ => return None,
    };
    let cycles = &report.counters.warp_cycles;
    let evidence = format!(
        "Occupancy is {:.0}%, limited by {}, and warps wait for memory {} of their time.",
        100.0 * now.ratio,
        now.limited_by,
        percent(ratio(cycles.memory, cycles.total()))
    );
    let culprit = case.culprit(|entry| entry.counters.warp_cycles.memory);
    suspect(
        "too_few_warps",
        Weight::Time(case.idle_share()),
        culprit,
        ["Too few warps to hide latency".into(), evidence, remedy],
        cure,
    )
}

/// Barriers between the steps of a tree. Those between tiles stand for the wait for loads, which has its own finding.
fn barriers(case: &Case) -> Option<Suspect> {
    let (kernel, counters) = (case.launch.kernel, &case.units.report.counters);
    let is_barrier = |own: &Instruction| matches!(own.operation, Operation::Barrier { threads: None, waits: true, .. });
    let path = case.first_path()?;
    let is_load = |own: &Instruction| {
        own.space == Space::Global
            && matches!(own.operation, Operation::Load | Operation::AsyncCopy | Operation::BulkLoad)
    };
    let [barriers, loads] = [&is_barrier as &dyn Fn(&Instruction) -> bool, &is_load]
        .map(|test| path.iter().filter(|own| test(own)).count() as u64);
    if barriers < 2 * loads + 2 {
        return None;
    }
    let share = ratio(counters.warp_cycles.barrier, counters.warp_cycles.total());
    let evidence = format!(
        "A warp passes {} for {}, and waits at them {} of its time.",
        counted(barriers, "barrier"),
        counted(loads, "global load"),
        percent(share)
    );
    let remedy = "Exchange values within a warp by shuffles, so that the block needs only one barrier.";
    let (first, last) = (path.iter().position(|own| is_barrier(own))?, path.iter().rposition(|own| is_barrier(own))?);
    let rounds =
        BTreeSet::from_iter(path[first + 1..=last].iter().map(|own| own.pc).filter(|&pc| pc != path[first].pc));
    // In a tree, most warps have nothing to do in most rounds. Shuffles then replace the rounds, and not only their barriers.
    let is_tree = counters.shared.requests < barriers * case.warps();
    let edit = |(position, own): (usize, &Instruction)| match own.operation {
        _ if !rounds.contains(&own.pc) => None,
        _ if is_barrier(own) => Some((position, if is_tree { Edit::Shuffle } else { Edit::Keep(0.0) })),
        Operation::Branch { .. } if is_tree => Some((position, Edit::Remove)),
        Operation::Load | Operation::Store if is_tree && own.space == Space::Shared => Some((position, Edit::Remove)),
        _ => None,
    };
    let cure = Cure::of_edits(kernel.instructions().iter().enumerate().filter_map(edit));
    let culprit = case.culprit(|entry| entry.counters.warp_cycles.barrier);
    suspect(
        "barriers",
        Weight::Time(share),
        culprit,
        ["Many barriers for little work".into(), evidence, remedy.into()],
        cure,
    )
}
