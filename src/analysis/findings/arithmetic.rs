//! Instructions that need not run: double precision, paths that few lanes take, and loads of values that a thread could keep.

use std::collections::BTreeSet;

use super::{Case, Cure, Entry, Suspect, Weight, edit_each, shape::Shape, suspect};
use crate::{
    base::text::{count, percent},
    stats::ratio,
    trace::{Class, Edit, Instruction, Operation, Space, Step, Tables},
};

/// The advice is for a tile of results in which a loaded value serves so many times as often.
const MOST_REUSE: f64 = 4.0;
/// Registers hold about 8 by 8 results, which gives so many operations for each word.
const MOST_FLOPS_FOR_WORD: f64 = 8.0;
/// Fewer loads of a value leave too little to share out: of global sectors, and of shared words.
const LEAST_LOADS: [f64; 2] = [16.0, 8.0];

/// What it takes to test a thread's number in a loop, without a division.
const COMPARISON_INSTRUCTIONS: u64 = 4;

pub(super) fn find(case: &Case) -> Vec<Suspect> {
    // The library's functions on doubles have branches of their own, which go with the doubles.
    [doubles(case).or_else(|| divergence(case)), reloaded(case)].into_iter().flatten().collect()
}

fn doubles(case: &Case) -> Option<Suspect> {
    let (report, flops) = (case.units.report, &case.units.report.counters.flops);
    let of_doubles =
        |entry: &&Entry| entry.instruction.is_some_and(|(_, own)| own.space == Space::Global && own.width == 8);
    let wide: u64 = case.entries.iter().filter(of_doubles).map(|entry| entry.counters.accesses().bytes_used).sum();
    // A kernel whose data is in double precision means it.
    if flops.fp64 == 0 || 2 * wide > report.counters.accesses().bytes_used {
        return None;
    }
    let evidence = format!(
        "{} of the floating-point operations are in double precision, and keep that pipe busy {} of the time.",
        percent(ratio(flops.fp64, flops.fp64.saturating_add(flops.fp32))),
        percent(report.bound.uses.fp64)
    );
    let remedy = "A literal such as `0.5` is a double, and so makes its expression one. Write `0.5f`, and call `tanhf`, `expf` and the like.";
    let words = ["Arithmetic in double precision".into(), evidence, remedy.into()];
    suspect(
        "doubles",
        Weight::Time(report.bound.uses.arithmetic),
        case.after_most(|step| step.count(Class::Double)),
        words,
        Cure::of_code(use_singles),
    )
}

fn use_singles(tables: &mut Tables) {
    for step in tables.step_lists.iter_mut().flatten().filter(|step| step.count(Class::Double) > 0) {
        step.add(Class::Float, step.count(Class::Double), step.depth(Class::Double));
        step.scale(Class::Double, 0.0);
        // These are mostly conversions.
        step.scale(Class::Special, 0.0);
    }
}

fn divergence(case: &Case) -> Option<Suspect> {
    let (report, branches) = (case.units.report, &case.units.report.counters.branches);
    let evidence = format!(
        "At {} of {} branches, the lanes of a warp go different ways, and each way runs with the others' lanes idle.",
        count(branches.divergent),
        count(branches.executed)
    );
    let remedy = "Give neighbouring threads the same way: let the first threads do the work, or sort the items by their case or their length.";
    let tables = &case.launch.kernel.tables;
    let division = match divergent_tests(tables).into_iter().any(|list| tables.step_lists[list].iter().any(divides)) {
        true => " Much of the gain is that the test then needs no `%`, which is a slow division.",
        false => "",
    };
    let instructions = case.launch.kernel.instructions().len();
    let cure = Cure {
        code: Some(Box::new(remove_divergent_work)),
        ..Cure::of_edits((0..instructions).map(|own| (own, Edit::FillWarps)))
    };
    let cost = (4.0 * ratio(branches.divergent, branches.executed)).min(1.0) * report.bound.uses.busiest_in_sm().share;
    let culprit = case.culprit(|entry| entry.counters.branches.divergent);
    suspect(
        "divergence",
        Weight::Time(cost),
        culprit,
        ["Lanes diverge".into(), evidence, format!("{remedy}{division}")],
        cure,
    )
}

/// The lists of steps that lead to a divergent branch.
fn divergent_tests(Tables { forms, instructions, .. }: &Tables) -> BTreeSet<usize> {
    let diverges = |own: &&Instruction| own.operation == Operation::Branch { diverged: Some(true) };
    let divergent = BTreeSet::from_iter(instructions.iter().filter(diverges).map(|own| own.pc));
    let tests = forms.iter().filter(|form| divergent.contains(&instructions[form.instruction as usize].pc));
    tests.map(|form| form.step_list as usize).collect()
}

fn divides(step: &Step) -> bool {
    step.count(Class::Special) >= 2 && step.count(Class::Multiply) >= 2 && step.count(Class::Float) <= 1
}

fn remove_divergent_work(tables: &mut Tables) {
    // A trace does not say how many lanes took each way, so it is taken to be half.
    for step in tables.step_lists.iter_mut().flatten() {
        step.scale_all(1.0 - ratio(step.divergent_instructions.into(), 2 * step.instructions()).min(0.5));
    }
    // A test of a remainder, which picks every nth thread, becomes a comparison.
    for list in divergent_tests(tables) {
        for step in tables.step_lists[list].iter_mut().filter(|step| divides(step)) {
            step.scale_all(ratio(COMPARISON_INSTRUCTIONS, step.instructions()));
        }
    }
}

fn reloaded(case: &Case) -> Option<Suspect> {
    let (report, gpu) = (case.units.report, case.units.gpu);
    let is_regular_load = |entry: &&Entry| {
        entry.instruction.zip(entry.costliest).is_some_and(|((_, own), sample)| {
            own.operation == Operation::Load
                && (own.space == Space::Shared || Shape::of(sample, own.width) != Shape::Scattered)
        })
    };
    let words = |entry: &Entry| {
        let requests = entry.counters.shared.requests + entry.counters.global.load.requests;
        (requests * entry.instruction.map_or(0, |(_, own)| u64::from(own.width).div_ceil(4))) as f64
    };
    let in_shared = |entry: &&Entry| entry.counters.shared.requests > 0;
    let (loaded, stored) = case.entries.iter().filter(in_shared).partition::<Vec<_>, _>(is_regular_load);
    let shared_loads = loaded.into_iter().map(words).sum::<f64>() / stored.into_iter().map(words).sum::<f64>().max(1.0);
    let loads_of_value = |entry: &Entry| match entry.lines {
        Some((low, high)) => {
            let overlaps = |other: &&Entry| other.lines.is_some_and(|own| own.0 <= high && low <= own.1);
            let moved: u64 = case.entries.iter().filter(overlaps).map(|own| own.counters.global.load.bytes_moved).sum();
            Some(ratio(moved, (high - low + 1).saturating_mul(gpu.line.0))).filter(|&own| own >= LEAST_LOADS[0])
        }
        None => Some(shared_loads).filter(|&own| own >= LEAST_LOADS[1] && in_shared(&entry)),
    };
    // Loads that fill a tile in shared memory are few already.
    let is_main =
        |entry: &&Entry| in_shared(entry) == (report.counters.shared.requests > report.counters.global.load.requests);
    let loads = Vec::from_iter(
        case.entries.iter().filter(is_regular_load).filter(is_main).filter(|own| loads_of_value(own).is_some()),
    );
    let flops = (report.counters.flops.fp32 + report.counters.flops.fp64) as f64 / 32.0;
    let flops_for_word = flops / loads.iter().map(|own| words(own)).sum::<f64>();
    let reuse = (MOST_FLOPS_FOR_WORD / flops_for_word).min(MOST_REUSE).floor();
    let costliest = *loads
        .iter()
        .rev()
        .max_by(|a, b| words(a).total_cmp(&words(b)))
        .filter(|_| reuse >= 2.0 && flops_for_word >= 0.5)?;
    let (place, advice) = match in_shared(&costliest) {
        true => ("shared", ""),
        false => ("global", " Tiles in shared memory then let a block's threads share the rest."),
    };
    let evidence = format!(
        "Each value is loaded from {place} memory about {} times, and a thread makes {flops_for_word:.1} operations for each word that it loads.",
        count(loads_of_value(costliest)? as u64)
    );
    let remedy = format!(
        "Give each thread a tile of results, and keep the values in registers, so that each load serves {reuse} times as many.{advice}"
    );
    let (uses, words) =
        (&report.bound.uses, ["Values are loaded many times, and could be kept".into(), evidence, remedy]);
    let cure = edit_each(loads.iter().copied(), |_| Edit::Keep(reuse.recip()));
    suspect(
        "reloaded",
        Weight::Time((uses.l1 + uses.shared_memory) * (1.0 - reuse.recip())),
        costliest.instruction.map(|own| own.1),
        words,
        cure,
    )
}
