//! Runs short conditional code under a predicate instead of a branch, and finds the branches that wait for other threads.

use hashbrown::{HashMap, HashSet};

use super::prune::index;
use crate::{
    source::ptx::code::{Action, Guard, Op, Target},
    trace::Space,
};

/// ptxas predicates about this many machine instructions.
const MOST_PREDICATED: usize = 8;

fn label(op: Option<&Op>) -> Option<Target> {
    if let Action::Label(label) = op?.action { Some(label) } else { None }
}

fn jump(op: Option<&Op>) -> Option<Target> {
    if let Action::Jump(target) = op?.action { Some(target) } else { None }
}

fn branch(op: &Op) -> Option<(Target, Guard)> {
    if let Action::Branch { target, .. } = op.action { op.guard.map(|guard| (target, guard)) } else { None }
}

fn references(ops: &mut [Op]) -> HashMap<Target, usize> {
    let mut counts = HashMap::new();
    ops.iter_mut().flat_map(Op::targets).for_each(|target| *counts.entry(*target).or_default() += 1);
    counts
}

/// Turns a branch over a jump into the opposite branch, and drops the labels that nothing goes to.
fn tidy(mut ops: Vec<Op>) -> Vec<Op> {
    for at in 0..ops.len() {
        if let (Some((over, guard)), Some(target)) = (branch(&ops[at]), jump(ops.get(at + 1)))
            && label(ops.get(at + 2)) == Some(over)
        {
            (ops[at].action, ops[at].guard) = (Action::Branch { target, polls: false }, Some(guard.inverse()));
            ops[at + 1].action = Action::Label(Target::MAX);
        }
    }
    let references = references(&mut ops);
    ops.retain(|op| label(Some(op)).is_none_or(|label| references.contains_key(&label)));
    ops
}

/// How many operations at the start of `ops` could run under `guard`.
fn arm(ops: &[Op], guard: Guard) -> usize {
    let mut instructions = 0;
    let fits = |op: &&Op| {
        instructions +=
            op.cost.iter().map(|&(_, count)| usize::from(count)).sum::<usize>() + usize::from(op.access().is_some());
        let is_simple = matches!(op.action, Action::Compute(..) | Action::Access(_)) && op.guard.is_none();
        is_simple && instructions <= MOST_PREDICATED && !op.writes.contains(&guard.predicate)
    };
    ops.iter().take_while(fits).count()
}

/// The loads of such code can then join those around it.
pub(super) fn predicate(ops: Vec<Op>) -> Vec<Op> {
    let mut ops = tidy(ops);
    let references = references(&mut ops);
    for at in 0..ops.len() {
        let Some((target, guard)) = branch(&ops[at]) else { continue };
        let middle = at + 1 + arm(&ops[at + 1..], guard);
        if label(ops.get(middle)) != Some(target) {
            let has_else = jump(ops.get(middle)).is_some()
                && label(ops.get(middle + 1)) == Some(target)
                && references[&target] == 1;
            let Some(end) = has_else.then(|| middle + 2 + arm(&ops[middle + 2..], guard)) else { continue };
            if label(ops.get(end)) != jump(ops.get(middle)) {
                continue;
            }
            ops[middle].action = Action::Label(Target::MAX);
            ops[middle + 2..end].iter_mut().for_each(|op| op.guard = Some(guard));
        }
        ops[at].action = Action::Predicated;
        ops[at + 1..middle].iter_mut().for_each(|op| op.guard = Some(guard.inverse()));
    }
    tidy(ops)
}

/// What comes back from the stack may have come from anywhere.
pub(super) fn mark_polling(ops: &mut [Op]) {
    let may_poll = |op: &&Op| {
        matches!(op.action, Action::Signal(_))
            || op.access().is_some_and(|access| access.is_ordered || matches!(access.space, None | Some(Space::Local)))
    };
    let (readers, mut polled) = (index(ops, Op::inputs), HashSet::new());
    let mut waiting: Vec<_> = ops.iter().filter(may_poll).flat_map(|op| op.writes.clone()).collect();
    while let Some(slot) = waiting.pop() {
        if polled.insert(slot) {
            waiting.extend(readers.get(&slot).into_iter().flatten().flat_map(|&reader| &ops[reader].writes));
        }
    }
    for op in ops {
        if let (Action::Branch { polls, .. }, Some(guard)) = (&mut op.action, op.guard) {
            *polls = polled.contains(&guard.predicate);
        }
    }
}
