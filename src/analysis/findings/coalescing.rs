//! Global and local accesses that move more than they use.

use super::{Case, Entry, Group, Suspect, Weight, edit_each, remark, shape::Shape, suspect};
use crate::{
    base::{
        bits::ones,
        text::{bytes, count, percent},
    },
    config::{CoalescingRule, Hardware},
    observe::Sample,
    stats::{Counters, ratio},
    trace::{Arrangement, Edit, Instruction, LANES, Operation, Space},
};

/// Lanes that lie further apart are in different arrays.
const MOST_PITCH: u64 = 1 << 40;

pub(super) fn find(case: &Case) -> Vec<Suspect> {
    let sector = case.units.gpu.sector.0;
    let in_space = |entry: &Entry, space| entry.instruction.is_some_and(|(_, instruction)| instruction.space == space);
    let excess = |entry: &Entry| {
        let accesses = entry.counters.accesses();
        if in_space(entry, Space::Global) {
            (accesses.bytes_moved / sector).saturating_sub(accesses.ideal_sectors)
        } else {
            0
        }
    };
    let stores = |entry: &Entry| entry.counters.global.store.requests;
    let shape = |instruction: &Instruction, sample: &_| (plural(instruction), Shape::of(sample, instruction.width));
    // A prefetch names each line or sector once, so a stride is what it should have.
    let is_used = |entry: &Entry| entry.instruction.is_some_and(|(_, own)| own.operation != Operation::Prefetch);
    let entries = || case.entries.iter().copied().filter(is_used);
    let mut findings: Vec<_> =
        Group::all(entries(), excess, shape).iter().filter_map(|group| uncoalesced(case, group)).collect();
    findings.extend(Group::all(entries(), stores, shape).iter().filter_map(overwritten));
    findings.extend(local_memory(case, |entry| {
        if in_space(entry, Space::Local) { entry.counters.accesses().bytes_moved } else { 0 }
    }));
    findings
}

fn plural(instruction: &Instruction) -> &'static str {
    match instruction.operation {
        Operation::Store | Operation::BulkStore => "Stores",
        Operation::Atomic | Operation::Reduction => "Atomics",
        _ => "Loads",
    }
}

/// What an older generation demands of a request that starts on a boundary, or has one address.
fn unmet_rule(gpu: &Hardware, sample: &Sample, width: u8) -> Option<&'static str> {
    let (boundary, rule) = match gpu.coalescing.rule {
        CoalescingRule::Sectors => return None,
        CoalescingRule::StrictHalfWarps => (
            16 * u64::from(width),
            "Here lane k of a half-warp must have word k of a segment, and a word must be 4, 8 or 16 B. Load in that order, and share or reorder the values in shared memory.",
        ),
        CoalescingRule::ShrinkingHalfWarps => (
            16 * u64::from(width),
            "Here each half-warp moves at least 32 B of its own. Give each lane 4 B or more, and keep a common value in constant or shared memory.",
        ),
        CoalescingRule::Lines => (
            gpu.line.0.min(32 * u64::from(width)),
            "Here a load through L1 moves whole lines. Give each lane 4 B or more, or skip L1 with `.cg`, and keep a common value in constant memory.",
        ),
        CoalescingRule::LaneGroups => {
            (gpu.sector.0, "Here each group of lanes looks up its own sectors. Keep a common value in constant memory.")
        }
    };
    let first = ones(sample.mask).map(|lane| sample.addresses[lane]).min()?;
    (first.is_multiple_of(boundary) || Shape::of(sample, width) == Shape::Same).then_some(rule)
}

fn uncoalesced(case: &Case, group @ Group { instruction, sample, counters, .. }: &Group) -> Option<Suspect> {
    let units = &case.units;
    let accesses = counters.accesses();
    let Counters { l1, dram, .. } = counters;
    let sector = units.gpu.sector.0;
    let ideal = accesses.ideal_sectors;
    let dram_bytes = dram.read_bytes + dram.write_bytes;
    let sectors = accesses.bytes_moved / sector;
    let wasted_dram = dram_bytes.saturating_sub(ideal * sector);
    let in_l2 =
        units.l2(l1.read_sectors.saturating_sub(ideal), (l1.write_sectors + l1.atomic_sectors).saturating_sub(ideal));
    let cost = units.l1(sectors - ideal).max(in_l2).max(units.dram(wasted_dram));
    let each = |sectors| ratio(sectors, accesses.requests);
    let mut evidence = format!(
        "A request takes {:.1} sectors where {:.1} would do, and uses {} of their bytes.",
        each(sectors),
        each(ideal),
        percent(accesses.efficiency())
    );
    if wasted_dram > 0 {
        evidence +=
            &format!(" DRAM moves {} for the {} that lanes use.", bytes(dram_bytes), bytes(accesses.bytes_used));
    }
    if dram.partial_write_read_sectors > 0 {
        evidence += &format!(
            " It reads {} sectors only to complete partly written ones.",
            count(dram.partial_write_read_sectors)
        );
    }
    evidence += &group.scope();
    let what = plural(instruction);
    let shape = Shape::of(sample, instruction.width);
    let (kind, title, remedy) = match shape {
        Shape::Strided(stride) => (
            "strided",
            format!("{what} of {} B with a stride of {} B", instruction.width, count(stride)),
            "Give neighbouring lanes neighbouring elements: keep each field in an array of its own, swap the indices, or transpose through shared memory.",
        ),
        Shape::Rows { bytes, pitch } => (
            "short_rows",
            format!("{what} in rows of {bytes} B, {} B apart", count(pitch)),
            "Make a warp's rows whole, aligned sectors: widen the block in x, or pad the rows.",
        ),
        Shape::Scattered => (
            "scattered",
            format!("{what} with scattered lanes"),
            "Sort or bin the indices so that a warp's lanes share sectors, or let a whole warp work on one row or record.",
        ),
        Shape::Sparse => (
            "sparse",
            format!("{what} by {} lanes of a warp, with holes between them", sample.mask.count_ones()),
            "Store the elements that are used next to each other, and give them to neighbouring threads.",
        ),
        _ if let Some(rule) = unmet_rule(units.gpu, sample, instruction.width) => {
            ("generation_rule", format!("{what} that this generation cannot coalesce"), rule)
        }
        _ if is_window(case, group) => return None,
        Shape::Contiguous | Shape::Same => (
            "misaligned",
            format!("{what} that start off a boundary"),
            "Start each warp's run on a boundary of 32 B, or of a whole segment on older GPUs: pad rows, or shift the index.",
        ),
    };
    let cure = group.cure(|entry| Edit::Rearrange(coalesced(case, entry, shape)));
    suspect(kind, case.weigh(cost, ratio(sectors, ideal)), Some(instruction), [title, evidence, remedy.into()], cure)
}

/// The lines of the array that a site reaches, as far as the launch reaches them.
fn reach(case: &Case, entry: &Entry) -> (u64, u64) {
    let own = entry.lines.unwrap_or_default();
    let is_same_array = |other: &&Entry| match (entry.array, other.lines) {
        (Some(array), _) => other.array.is_some_and(|its| its.address == array.address),
        (None, lines) => lines.is_some_and(|(low, high)| low <= own.1 && own.0 <= high),
    };
    let all = case.entries.iter().filter(is_same_array).filter_map(|other| other.lines);
    all.fold(own, |all, other| (all.0.min(other.0), all.1.max(other.1)))
}

/// Whether the same array is also accessed a few elements further on, so that no shift can align both.
fn is_window(case: &Case, group: &Group) -> bool {
    let (sector, own) = (case.units.gpu.sector.0, reach(case, &group.entries[0]));
    let phase = |sample: &Sample| sample.addresses[sample.mask.trailing_zeros() as usize % LANES] % sector;
    let mut others = case.entries.iter().filter(|entry| entry.lines.is_some() && reach(case, entry) == own);
    others.any(|entry| entry.costliest.is_some_and(|sample| phase(sample) != phase(group.sample)))
}

fn coalesced(case: &Case, entry: &Entry, shape: Shape) -> Arrangement {
    let ((low, high), line) = (reach(case, entry), case.units.gpu.line.0);
    let (origin, span) = (low * line, (high - low + 1).saturating_mul(line));
    let width = entry.instruction.map_or(1, |(_, own)| u64::from(own.width).max(1));
    let transposed = |pitch: u64, column: u64| match pitch > column && pitch.is_multiple_of(column) {
        true => {
            Arrangement::Transposed { origin, pitch, column, rows: span.div_ceil(pitch * LANES as u64) * LANES as u64 }
        }
        false => Arrangement::Sorted,
    };
    match shape {
        Shape::Strided(stride @ ..MOST_PITCH) => transposed(stride, width),
        Shape::Rows { bytes, pitch: pitch @ ..MOST_PITCH } => transposed(pitch, bytes),
        Shape::Sparse => Arrangement::Packed { origin, share: entry.counters.accesses().efficiency() },
        Shape::Contiguous | Shape::Same => Arrangement::Aligned,
        _ => Arrangement::Sorted,
    }
}

/// Cheap, but seldom meant.
fn overwritten(Group { instruction, sample, counters, .. }: &Group) -> Option<Suspect> {
    let stores = &counters.global.store;
    let is_whole_warp = Shape::of(sample, instruction.width) == Shape::Same && sample.mask == u32::MAX;
    is_whole_warp.then(|| {
        let evidence = format!(
            "{} lane stores make {} requests, and one lane's value survives each.",
            count(stores.lane_accesses),
            count(stores.requests)
        );
        let remedy =
            "If each thread has a value of its own, the index lacks the thread's number. If not, let one lane store.";
        remark("same_address", Some(instruction), ["All lanes store to one address".into(), evidence, remedy.into()])
    })
}

fn local_memory(case: &Case, weight: impl Fn(&Entry) -> u64) -> Option<Suspect> {
    let (units, mut counters) = (&case.units, Counters::default());
    case.entries.iter().filter(|entry| weight(entry) > 0).for_each(|entry| counters += entry.counters);
    let Counters { l1, dram, .. } = &counters;
    let accesses = counters.accesses();
    let sectors = accesses.bytes_moved / units.gpu.sector.0;
    let dram_bytes = dram.read_bytes + dram.write_bytes;
    let cost = units.l1(sectors).max(units.l2(l1.read_sectors, l1.write_sectors)).max(units.dram(dram_bytes));
    let evidence = format!(
        "{} requests move {}, {:.1} times the ideal. {} of that leaves the SMs, and DRAM moves {}.",
        count(accesses.requests),
        bytes(accesses.bytes_moved),
        ratio(sectors, accesses.ideal_sectors),
        bytes((l1.read_sectors + l1.write_sectors) * units.gpu.sector.0),
        bytes(dram_bytes)
    );
    let remedy = "Index small arrays with constants so that they stay in registers, move them to shared memory, or allow more registers if these are spills.";
    (sectors > 0).then(|| {
        suspect(
            "local_memory",
            Weight::Time(cost),
            case.culprit(&weight),
            ["Local memory traffic".into(), evidence, remedy.into()],
            edit_each(case.entries.iter().filter(|entry| weight(entry) > 0), |_| Edit::Keep(0.0)),
        )
    })?
}
