//! Removes work whose result nothing uses, and stops charging for what a GPU folds into another instruction.

use hashbrown::{HashMap, HashSet};

use super::Constants;
use crate::{
    source::ptx::{
        code::{AccessKind, Action, Algebra, Op},
        rows::Slot,
    },
    trace::Class,
};

/// For each slot, the positions of the operations that `slots` names it for.
pub(crate) fn index<'a, 'b, I: Iterator<Item = Slot>>(
    ops: &'a [Op<'b>],
    slots: impl Fn(&'a Op<'b>) -> I,
) -> HashMap<Slot, Vec<usize>> {
    let mut positions = HashMap::<_, Vec<_>>::new();
    for (position, op) in ops.iter().enumerate() {
        slots(op).for_each(|slot| positions.entry(slot).or_default().push(position));
    }
    positions
}

fn is_pure(op: &Op) -> bool {
    matches!(op.action, Action::Compute(..))
        || matches!(&op.action, Action::Multiply(product) if !product.is_asynchronous)
        || op.access().is_some_and(|own| own.is_load() && !own.is_volatile)
}

/// An atomic whose result goes unused is left without one.
pub(super) fn remove_unused(mut ops: Vec<Op>) -> Vec<Op> {
    let writers = index(&ops, |op| op.writes.iter().copied());
    let mut used = HashSet::new();
    let mut needed: Vec<_> = ops.iter().filter(|op| !is_pure(op)).flat_map(Op::inputs).collect();
    while let Some(slot) = needed.pop() {
        if used.insert(slot) {
            needed.extend(writers.get(&slot).into_iter().flatten().flat_map(|&writer| ops[writer].inputs()));
        }
    }
    ops.retain_mut(|op| {
        let is_used = op.writes.iter().any(|slot| used.contains(slot));
        if !is_used && op.access().is_some_and(|own| own.atomic().is_some()) {
            op.writes.clear();
        }
        is_used || !is_pure(op)
    });
    ops.into_iter().flat_map(|op| narrowed(op, &used)).collect()
}

/// A vector load of which at most half is used becomes loads of its parts. A generic one does if any of it is unused.
fn narrowed<'a>(op: Op<'a>, used: &HashSet<Slot>) -> Vec<Op<'a>> {
    let can_split = op.access().is_some_and(|own| matches!(own.kind, AccessKind::Load) && own.element.bytes() > 1);
    let count = op.writes.iter().filter(|&slot| used.contains(slot)).count();
    let half = op.writes.len() / 2;
    let most =
        if op.access().is_some_and(|own| own.space.is_none()) { op.writes.len().saturating_sub(1) } else { half };
    if !can_split || !is_pure(&op) || count > most || op.inputs().any(|slot| op.writes.contains(&slot)) {
        return vec![op];
    }
    let part = |first: usize| {
        let mut part = Op { writes: op.writes[first..][..half].to_vec(), ..op.clone() };
        if let Action::Access(access) = &mut part.action {
            (access.offset, access.elements) =
                (access.offset.wrapping_add(first as u64 * access.element.bytes()), half as u8);
        }
        part
    };
    let parts = [0, half].map(part).into_iter().filter(|part| part.writes.iter().any(|slot| used.contains(slot)));
    parts.flat_map(|part| narrowed(part, used)).collect()
}

/// A GPU scales an index and adds it in one instruction, and an access adds a constant itself.
pub(super) fn fuse_costs(ops: &mut [Op], constants: &Constants) {
    let readers = index(ops, Op::inputs);
    for position in 0..ops.len() {
        let (op, Some(&result)) = (&ops[position], ops[position].writes.first()) else { continue };
        let users = readers.get(&result).map_or(&[][..], Vec::as_slice);
        match op.algebra() {
            Some(Algebra::Multiply | Algebra::ShiftLeft)
                if users.iter().all(|&user| ops[user].algebra() == Some(Algebra::Add)) =>
            {
                users.iter().for_each(|&user| ops[user].cost = &[(Class::Multiply, 1)]);
            }
            Some(Algebra::Add)
                if constants.contains_key(&op.reads[1])
                    && users.iter().all(|&user| ops[user].access().is_some() && ops[user].reads[0] == result) => {}
            _ => continue,
        }
        ops[position].cost = &[];
    }
}
