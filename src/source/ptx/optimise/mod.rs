//! What ptxas does to a kernel, as far as that shows in its memory traffic and its time.

mod addresses;
mod aggregate;
mod aliasing;
mod benign;
mod branches;
mod hoist;
mod invariants;
mod layout;
mod places;
mod prune;
mod repeats;
mod reuse;
mod spills;
mod sums;
mod uniform;
mod unroll;
mod widen;

use hashbrown::HashMap;
pub(crate) use prune::index;

use super::{
    code::{Action, Op, Program, special},
    cubin::MachineCode,
    memory::Memory,
    rows::{Row, Slot},
};

#[derive(Clone, Copy)]
pub(crate) struct Facts<'a> {
    pub memory: &'a Memory,
    /// For each thread. They limit the loads in flight.
    pub registers: u32,
    /// The GPU's compute capability, times ten.
    pub architecture: u32,
    /// What ptxas made of the kernel. Where there is none, its choices are imitated.
    pub code: Option<&'a MachineCode>,
    pub spills: bool,
    /// If not, every access is made as it is written.
    pub is_optimised: bool,
}

type Constants = HashMap<Slot, Row>;

/// Takes one more of the program's `slots`.
fn new_slot(slots: &mut usize) -> Slot {
    *slots += 1;
    *slots as Slot - 1
}

/// Improves each function's body, and appends it to the program.
pub(crate) fn assemble<'a>(mut program: Program<'a>, bodies: Vec<Vec<Op<'a>>>, facts: Facts) -> Program<'a> {
    let constants: Constants = program.constants.iter().copied().collect();
    let lines = facts.code.map(places::Lines::of);
    for (position, (function, ops)) in program.functions.iter_mut().zip(bodies).enumerate() {
        let mut ops = prune::remove_unused(ops);
        benign::mark_peeks(&mut ops, &constants);
        benign::mark_replicated(&mut ops);
        prune::fuse_costs(&mut ops, &constants);
        if facts.is_optimised {
            ops = aggregate::aggregate(ops, &constants, &mut program.slots, facts.architecture);
            ops = branches::predicate(ops);
            invariants::hoist(&mut ops, lines.as_ref());
        }
        if let Some(lines) = &lines {
            lines.place(&mut ops);
            ops = prune::remove_unused(unroll::unroll(ops, lines, &constants, &mut program.slots));
        }
        let values = addresses::follow(&mut ops, &constants, facts.memory);
        if facts.is_optimised {
            ops = ops.split_inclusive(Op::ends_run).flat_map(|run| repeats::remove(run, &constants)).collect();
        }
        let knowledge = widen::Knowledge { values: &values, constants: &constants, code: facts.code };
        let runs = ops.split_inclusive(Op::ends_run).map(|run| widen::widen(run, knowledge, &mut program.slots));
        let mut ops: Vec<_> = runs.flat_map(|run| hoist::hoist(run, facts.registers)).collect();
        if let Some(code) = facts.code.filter(|_| facts.spills) {
            let spilled_bytes;
            (ops, spilled_bytes) = spills::insert(ops, code, function.frame_bytes, &mut program.slots);
            function.frame_bytes += spilled_bytes;
            program.stack_bytes += spilled_bytes;
        }
        branches::mark_polling(&mut ops);
        let contested = layout::contested(&ops);
        reuse::share_slots(&mut ops);
        if position > 0 && ops.iter().any(|op| matches!(op.action, Action::Call(_))) {
            function.saved = ops.iter().flat_map(|op| op.writes.clone()).collect();
            function.saved.sort_unstable();
            function.saved.dedup();
        }
        function.entry = program.ops.len() as u32;
        program.ops.extend(layout::arrange(ops, function.entry, position > 0, &contested));
    }
    renumber(&mut program);
    program
}

/// Closes the gaps between the slots that are still used, so that a warp's rows fit the processor's cache.
fn renumber(program: &mut Program) {
    let mut numbers: HashMap<Slot, Slot> = (0..special::COUNT).map(|slot| (slot, slot)).collect();
    let slots = program.ops.iter_mut().flat_map(Op::slots_mut);
    for slot in slots.chain(program.functions.iter_mut().flat_map(|function| &mut function.saved)) {
        let next = numbers.len() as Slot;
        *slot = *numbers.entry(*slot).or_insert(next);
    }
    program.constants.retain_mut(|(slot, _)| numbers.get(slot).map(|&number| *slot = number).is_some());
    program.slots = numbers.len();
}
