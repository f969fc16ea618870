//! Instructions that take extra passes: for banks, for constants, or for atomics on one address.

use super::{Case, Entry, Group, Suspect, Weight, shape::Shape, suspect};
use crate::{
    base::{bits::ones, text::count},
    config::SharedConfig,
    model::Wavefronts,
    stats::ratio,
    trace::{Arrangement, Edit, Lanes, Layout, Space, Update},
};

/// More than this many elements a row is no longer padding.
const MOST_PADDING: u64 = 8;
/// With fewer updates than this for each sector, they seldom meet.
const LEAST_TURNS: u64 = 16;

/// A block that is given more work gets so many times as much.
const MORE_WORK: f64 = 4.0;

pub(super) fn find<'a>(case: &Case<'a>) -> Vec<Suspect> {
    let groups = |weight: fn(&Entry) -> u64| Group::all(case.entries.iter().copied(), weight, |_, _| ());
    let in_banks = |entry: &Entry<'a>| Entry { costliest: entry.destination.or(entry.costliest), ..*entry };
    let banks =
        Group::all(case.entries.iter().map(in_banks), |entry| entry.counters.serialisation.shared_banks, |_, _| ());
    let constants = groups(|entry| entry.counters.serialisation.constant);
    let atomics = groups(|entry| entry.counters.global.atomic.requests + entry.counters.serialisation.atomics);
    let banks = banks.iter().filter_map(|group| bank_conflict(case, group));
    banks
        .chain(constants.iter().filter_map(|group| constant(case, group)))
        .chain(atomics.iter().filter_map(|group| atomic(case, group)))
        .collect()
}

fn bank_conflict(case: &Case, group @ Group { instruction, counters, .. }: &Group) -> Option<Suspect> {
    let shared = &counters.shared;
    let extra = counters.serialisation.shared_banks;
    let each = |passes| ratio(passes, shared.requests);
    let evidence = format!(
        "A request takes {:.1} passes over the banks where {:.1} would do: {} extra passes in all.{}",
        each(shared.wavefronts),
        each(shared.wavefronts - extra),
        count(extra),
        group.scope()
    );
    let works = "That removes the conflict from the costliest requests.";
    let remedy = match padding(group, &case.units.gpu.shared) {
        _ if Shape::of(group.sample, instruction.width) == Shape::Contiguous => format!(
            "This GPU's banks conflict even for neighbouring elements of {} B. Give each lane one word of 4 B at a time.",
            instruction.width
        ),
        Some(Padding { period, bytes, is_row: true }) => {
            format!("Pad each row of {} B by {bytes} B, to {} B. {works}", count(period), count(period + bytes))
        }
        Some(Padding { period, bytes, .. }) => format!(
            "Give neighbouring lanes neighbouring elements, or pad by {bytes} B after every {period} B, also inside a row. {works}"
        ),
        None => "No padding of rows removes it. Swizzle the index with an XOR, or give neighbouring lanes neighbouring words.".into(),
    };
    suspect(
        "bank_conflict",
        case.weigh(case.units.banks(extra), ratio(shared.wavefronts, shared.wavefronts - extra)),
        Some(instruction),
        ["Shared memory bank conflicts".into(), evidence, remedy],
        group.cure(|_| Edit::AvoidConflicts),
    )
}

/// So many more `bytes` after every `period`.
struct Padding {
    period: u64,
    bytes: u64,
    /// Whether the lanes lie that far apart. If not, the period is only the width of the banks.
    is_row: bool,
}

/// The least with which no instruction's costliest request has a conflict under the GPU's own bank rule.
fn padding(Group { instruction, sample, members, .. }: &Group, config: &SharedConfig) -> Option<Padding> {
    let width = u64::from(instruction.width).max(4);
    let all_banks = 4 * u64::from(config.banks);
    let mut addresses: Vec<_> = ones(sample.mask).map(|lane| sample.addresses[lane]).collect();
    addresses.sort_unstable();
    addresses.dedup();
    // A row is the distance from one run of elements to the next, if that is wider than the banks are.
    let starts: Vec<_> = addresses.chunk_by(|a, b| b - a <= width).map(|run| run[0]).collect();
    let pitch = starts
        .windows(2)
        .map(|pair| pair[1] - pair[0])
        .min()
        .filter(|&pitch| (all_banks / 2..=u32::MAX.into()).contains(&pitch));
    let is_free = |&(row, pad): &(u64, u64)| {
        members.iter().all(|(instruction, sample)| {
            let first = ones(sample.mask).map(|lane| sample.addresses[lane]).min().unwrap_or(0);
            let padded = sample
                .addresses
                .map(|address| address.wrapping_add((address.wrapping_sub(first) / row).wrapping_mul(pad)));
            let wavefronts =
                Wavefronts::of(instruction, &Lanes { mask: sample.mask, layout: Layout::Offsets(padded) }, 0, config);
            wavefronts.taken - wavefronts.repeats == wavefronts.ideal
        })
    };
    pitch
        .into_iter()
        .chain([all_banks])
        .flat_map(|row| (1..=MOST_PADDING).map(move |elements| (row, elements * width)))
        .find(is_free)
        .map(|(period, bytes)| Padding { period, bytes, is_row: pitch == Some(period) })
}

fn constant(case: &Case, group @ Group { instruction, counters, .. }: &Group) -> Option<Suspect> {
    let (gpu, extra) = (case.units.gpu, counters.serialisation.constant);
    let cost = case.units.in_sms(extra as f64 * gpu.arithmetic.constant.interval_cycles / f64::from(gpu.sm.schedulers));
    let evidence = format!(
        "A request takes {:.1} passes, one for each address.",
        ratio(counters.constant.passes, counters.constant.requests)
    );
    let remedy = "Constant memory suits one address a warp. Move this table to shared memory, or read it as read-only global memory.";
    suspect(
        "constant_divergence",
        case.weigh(cost, ratio(counters.constant.passes, counters.constant.passes - extra)),
        Some(instruction),
        ["Lanes read different constants".into(), evidence, remedy.into()],
        group.cure(|_| Edit::Rearrange(Arrangement::Uniform)),
    )
}

fn atomic(case: &Case, group @ Group { instruction, counters, .. }: &Group) -> Option<Suspect> {
    let repeats = counters.serialisation.atomics;
    let global = &counters.global.atomic;
    let (cost, evidence, edit) = if instruction.space != Space::Global {
        let evidence = format!(
            "{} requests take {} extra passes for lanes with one address.",
            count(counters.shared.requests),
            count(repeats)
        );
        (case.units.banks(repeats), evidence, Edit::CombineLanes)
    } else {
        let own = case.entries.iter().filter(|entry| entry.instruction.is_some_and(|(_, own)| own == *instruction));
        let lines =
            own.filter_map(|entry| entry.lines).map(|(low, high)| high - low + 1).sum::<u64>().min(global.transactions);
        let sectors = (lines * case.units.gpu.line.0 / case.units.gpu.sector.0).min(global.transactions);
        let in_turn = Some(global.transactions + repeats - sectors).filter(|&turns| turns >= LEAST_TURNS * sectors)?;
        let evidence = format!(
            "{} lane updates fall within {}, and L2 takes those of one sector in turn.",
            count(global.lane_accesses),
            crate::base::text::bytes(lines * case.units.gpu.line.0)
        );
        let cost = case.units.atomics_in_turn(in_turn, lines, instruction.update == Update::Float);
        // A kernel does not wait for reductions until it runs out of credits.
        let stalled = ratio(counters.warp_cycles.stalled(), case.units.report.counters.warp_cycles.total());
        // The time line tells of the queue at the end, which is all there is to say once warps send one update each.
        let drain = if global.lane_accesses > global.requests { case.units.report.drain_cycles } else { 0 };
        let stalled = stalled + ratio(drain, case.units.report.cycles);
        let cost = cost.min(stalled + case.units.in_sms(counters.l1.stall_cycles.write_credits as f64));
        // Each block then sends one update for each sector that is in use. One that does so already gets more work.
        let in_use = if global.transactions == global.requests { 1 } else { sectors };
        let share = ratio(case.units.report.blocks * in_use, global.transactions);
        (cost, evidence, Edit::CombineAndKeep(if share < 1.0 { share } else { MORE_WORK.recip() }))
    };
    let opcode = instruction.opcode.as_deref().unwrap_or_default().to_uppercase();
    let remedy = if ["CAS", "EXCH"].iter().any(|swap| opcode.contains(swap)) {
        "Swaps cannot be combined. Let one lane act for its warp or block, or spread them over more words."
    } else if instruction.space != Space::Global {
        "Combine a warp's updates first, with a shuffle or a match, or give each warp a copy."
    } else if global.lane_accesses <= case.units.report.blocks {
        "A block sends only one already. Give each block four times the work, or keep four copies and combine them at the end."
    } else if global.lane_accesses == global.requests {
        "Only one lane of a warp sends each. Combine them over the block, in shared memory, and send one for each block."
    } else {
        "Combine them within the warp or the block first, in shared memory, and send one atomic for each block."
    };
    suspect(
        "atomic_contention",
        Weight::Time(cost),
        Some(instruction),
        ["Atomics contend for few addresses".into(), evidence, remedy.into()],
        group.cure(|_| edit),
    )
}
