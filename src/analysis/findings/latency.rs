//! Warps that wait because too few of their loads are in flight.

use super::{Case, Cure, Entry, Suspect, Weight, shape::Shape, suspect};
use crate::{
    base::text::{bytes, count, counted, percent},
    config::Hardware,
    model::occupancy::occupancy,
    report::bound::{Busy, SATURATED},
    stats::ratio,
    trace::{Class, Instruction, LANES, Launch, Operation, Space, Tables},
};

/// The advice is for so many times the loads in flight.
const MORE_IN_FLIGHT: u32 = 4;
/// A thread with more loads in flight has no registers for four times as many.
const MOST_LOADS_TOGETHER: u32 = 8;
const MOST_MSHRS: u32 = 4096;
const MOST_SM_WARPS: u32 = 256;

pub(super) fn find(case: &Case) -> Vec<Suspect> {
    [mshrs(case), waits_for_loads(case)].into_iter().flatten().collect()
}

fn mshrs(case: &Case) -> Option<Suspect> {
    let (counters, gpu) = (&case.units.report.counters, case.units.gpu);
    let Busy { name: unit, share: busy, .. } = case.units.report.bound.uses.busiest();
    let busiest = format!("The busiest unit, {unit}, works {:.0}% of the time.", 100.0 * busy);
    let share = ratio(counters.warp_cycles.mshrs, counters.warp_cycles.total());
    let stalls = &counters.l1.stall_cycles;
    let limits = [
        (
            stalls.mshr_entries,
            format!("all {} MSHR entries (`l1.mshr.entries`) are taken", count(gpu.l1.mshr.entries.into())),
        ),
        (
            stalls.mshr_waiters,
            format!("a fetch has its {} waiters (`l1.mshr.waiters`)", count(gpu.l1.mshr.waiters.into())),
        ),
        (stalls.lines, "every line of L1 awaits a fetch".to_owned()),
    ];
    let (_, limit) = limits.into_iter().max_by_key(|(cycles, _)| *cycles)?;
    let evidence = format!("Warps spend {} of their time waiting while {limit}. {busiest}", percent(share));
    let loads = &counters.global.load;
    let remedy = match loads.bytes_moved < 2 * loads.ideal_sectors * gpu.sector.0 {
        true => "The loads are coalesced already, so only fewer misses or more entries will help. More warps will not.",
        false => {
            "Touch fewer lines with each request, by coalescing, so that an entry brings more data. More warps will not help."
        }
    };
    let culprit = case.culprit(|entry| entry.counters.warp_cycles.mshrs);
    (share > 0.25 && busy < SATURATED).then(|| {
        suspect(
            "mshrs_exhausted",
            Weight::Time(share * (1.0 - busy)),
            culprit,
            [
                "MSHRs are exhausted".into(),
                evidence,
                format!("{remedy} The gain is that of {MORE_IN_FLIGHT} times the entries."),
            ],
            Cure::of_hardware(gpu, |own| {
                let mshr = &mut own.l1.mshr;
                [mshr.entries, mshr.waiters] =
                    [mshr.entries, mshr.waiters].map(|count| count.max((count * MORE_IN_FLIGHT).min(MOST_MSHRS)));
            }),
        )
    })?
}

fn waits_for_loads(case: &Case) -> Option<Suspect> {
    let (counters, tables) = (&case.units.report.counters, &case.launch.kernel.tables);
    let ages = tables.step_lists.iter().flatten().map(|step| u64::BITS - step.awaits_memory.leading_zeros());
    let together = ages.max().unwrap_or(0).max(1);
    let loads = ratio(counters.global.load.requests, case.warps());
    // The address of an irregular load may come from the load before it.
    let is_regular = |entry: &&Entry| {
        entry.instruction.zip(entry.costliest).is_some_and(|((_, own), sample)| {
            own.space == Space::Global
                && !matches!(Shape::of(sample, own.width), Shape::Scattered | Shape::Same)
                && sample.mask.count_ones() > 1
        })
    };
    let regular: u64 = case.entries.iter().filter(is_regular).map(|entry| entry.counters.global.load.requests).sum();
    match loads / f64::from(together) {
        _ if 3 * regular < counters.global.load.requests || regular == 0 => None,
        ..3.0 => short_threads(case),
        _ if counters.warp_cycles.barrier > 0 && counters.shared.requests >= counters.global.load.requests => {
            stages(case, together)
        }
        _ => serial_loads(case, together),
    }
}

fn waiting(case: &Case) -> String {
    let cycles = &case.units.report.counters.warp_cycles;
    let Busy { name, share, .. } = case.units.report.bound.uses.busiest();
    let waits = percent(ratio(cycles.memory, cycles.total()));
    format!(
        "Warps wait for memory {waits} of their time, and the busiest unit, {name}, works {:.0}% of the time.",
        100.0 * share
    )
}

fn most_awaited<'a>(case: &Case<'a>) -> Option<&'a Instruction> {
    case.culprit(|entry| entry.counters.warp_cycles.memory * u64::from(entry.counters.global.load.requests > 0))
}

/// Every use waits for a load that is so many loads older.
fn load_ahead(tables: &mut Tables, loads: u32) {
    tables
        .step_lists
        .iter_mut()
        .flatten()
        .for_each(|step| step.awaits_memory = step.awaits_memory.unbounded_shl(loads));
}

fn serial_loads(case: &Case, together: u32) -> Option<Suspect> {
    let evidence = format!("A thread has at most {} in flight. {}", counted(together.into(), "load"), waiting(case));
    let remedy = "Unless an address depends on the load before it, issue the loads of four rounds before the first is used: unroll the loop, and mark the pointers `__restrict__`.";
    let words = ["Loads are issued one round at a time".into(), evidence, remedy.into()];
    let cure = Cure::of_code(move |tables| load_ahead(tables, (MORE_IN_FLIGHT - 1) * together));
    suspect("serial_loads", Weight::Time(case.idle_share()), most_awaited(case), words, cure)
        .filter(|_| together <= MOST_LOADS_TOGETHER)
}

fn stages(case: &Case, together: u32) -> Option<Suspect> {
    let (kernel, counters) = (case.launch.kernel, &case.units.report.counters);
    let path = case.first_path()?;
    let commits = path.iter().filter(|own| own.operation == Operation::AsyncCommit).count();
    let waits = path.iter().filter(|own| matches!(own.operation, Operation::AsyncWait { .. })).count();
    // A tile may be several groups of copies, such as one for each matrix.
    let groups = ratio(commits as u64, waits as u64).round().clamp(1.0, 4.0) as u32;
    let is_deep =
        |own: &Instruction| matches!(own.operation, Operation::AsyncWait { pending } if pending >= 2 * groups);
    if kernel.instructions().iter().any(is_deep) {
        return None;
    }
    let with_buffers = |buffers: u32| {
        let shared_bytes = kernel.launch().shared_bytes.map(|own| own.saturating_mul(buffers));
        Some((buffers, Launch { shared_bytes, ..kernel.launch().clone() }))
            .filter(|(_, own)| occupancy(case.units.gpu, own).is_ok())
    };
    let (ahead, launch, remedy) = if counters.global.async_copy.requests > 0 {
        (
            0,
            with_buffers(2)?.1,
            "Double the stages in shared memory, so that more copies are in flight. In Triton, raise `num_stages`."
                .into(),
        )
    } else if counters.flops.tensor > 0 {
        let (buffers, launch) = with_buffers(3).or_else(|| with_buffers(2))?;
        (
            buffers - 1,
            launch,
            format!(
                "Copy later tiles into {buffers} buffers while this one is used. In Triton, set `num_stages={buffers}`."
            ),
        )
    } else {
        (
            1,
            kernel.launch().clone(),
            "Load the next tile into registers, or into a second buffer, while this one is used.".into(),
        )
    };
    let evidence = format!("A block waits for each tile before it works on it. {}", waiting(case));
    let cure = Cure::of_code(move |tables| {
        load_ahead(tables, ahead * together);
        for instruction in &mut tables.instructions {
            if let Operation::AsyncWait { pending } = &mut instruction.operation {
                *pending = 2 * *pending + groups;
            }
        }
    });
    let words = ["Too few stages to hide the loads".into(), evidence, remedy];
    suspect(
        "too_few_stages",
        Weight::Time(case.idle_share()),
        most_awaited(case),
        words,
        Cure { launch: Some(launch), ..cure },
    )
}

/// Four threads' work in one has the effect of four times the warps, which share the work on indices and sums.
fn short_threads(case: &Case) -> Option<Suspect> {
    let (gpu, report, launch) = (case.units.gpu, case.units.report, case.launch.kernel.launch());
    let each = report.counters.global.load.bytes_used / (case.warps() * LANES as u64);
    let wave = report.occupancy.blocks_per_sm * u64::from(gpu.sm.count);
    if each >= 16
        || report.blocks < 2 * wave
        || gpu.sm.warps * MORE_IN_FLIGHT > MOST_SM_WARPS
        || launch.cluster_blocks() > 1
    {
        return None;
    }
    let evidence = format!(
        "A thread loads {} in all, so {} blocks must start and end. {}",
        bytes(each),
        count(report.blocks),
        waiting(case)
    );
    let remedy =
        "Give each thread four elements, as one vector if they lie side by side, and launch a quarter of the blocks.";
    let cure = Cure::of_hardware(gpu, |own| {
        let Hardware { sm, dispatch, shared, .. } = own;
        [sm.warps, sm.blocks, sm.registers] = [sm.warps, sm.blocks, sm.registers].map(|own| own * MORE_IN_FLIGHT);
        [dispatch.block_cycles, dispatch.warp_cycles] =
            [dispatch.block_cycles, dispatch.warp_cycles].map(|own| own.div_ceil(MORE_IN_FLIGHT));
        dispatch.blocks_per_cycle *= f64::from(MORE_IN_FLIGHT);
        shared.reserved.0 /= u64::from(MORE_IN_FLIGHT);
    });
    let share_overhead = |tables: &mut Tables| {
        use Class::*;
        for step in tables.step_lists.iter_mut().flatten() {
            [System, Constant, Uniform, Shuffle]
                .into_iter()
                .for_each(|class| step.scale(class, f64::from(MORE_IN_FLIGHT).recip()));
        }
    };
    let launch = Some(Launch { shared_bytes: launch.shared_bytes.map(|own| own / MORE_IN_FLIGHT), ..launch.clone() });
    let words = ["Each thread does too little".into(), evidence, remedy.into()];
    suspect(
        "short_threads",
        Weight::Time(case.idle_share()),
        most_awaited(case),
        words,
        Cure { launch, code: Some(Box::new(share_overhead)), ..cure },
    )
}
