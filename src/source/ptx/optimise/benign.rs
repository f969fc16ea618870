//! Finds the plain loads whose value may be out of date without harm, so that they are not taken for races.

use hashbrown::{HashMap, HashSet};

use super::{Constants, prune::index};
use crate::source::ptx::code::{AccessKind, Action, Algebra, Change, Op};

/// An address is followed back through so many conversions and additions of numbers.
const MOST_STEPS: usize = 4;

/// Such a load has the address of a later store that has a guard of its own.
pub(super) fn mark_replicated(ops: &mut [Op]) {
    let mut guards = HashMap::new();
    for op in ops.iter_mut().rev() {
        let Action::Access(access) = &mut op.action else { continue };
        let (address, guard) = ((op.reads[0], access.offset), op.guard);
        match access.kind {
            AccessKind::Store => _ = guards.insert(address, guard),
            AccessKind::Load => {
                access.is_replicated = guards.get(&address).is_some_and(|&own| own.is_some() && own != guard)
            }
            _ => {}
        }
    }
}

/// Such a load has the address of a later atomic, or gives a compare-and-swap the value to expect.
pub(super) fn mark_peeks(ops: &mut [Op], constants: &Constants) {
    let is_atomic = |op: &Op| op.access().is_some_and(|access| access.atomic().is_some());
    if !ops.iter().any(is_atomic) {
        return;
    }
    let writers = index(ops, |op| op.writes.iter().copied());
    let writers_of = |slot| writers.get(&slot).map_or(&[][..], Vec::as_slice);
    let address = |op: &Op| {
        let (mut base, mut offset) = (op.reads[0], op.access().map_or(0, |access| access.offset));
        for _ in 0..MOST_STEPS {
            let &[only] = writers_of(base) else { break };
            let added = ops[only].reads.get(1).and_then(|slot| constants.get(slot));
            match (ops[only].algebra(), added) {
                (Some(Algebra::Move), _) => {}
                (Some(Algebra::Add), Some(number)) => offset = offset.wrapping_add(number[0]),
                _ => break,
            }
            base = ops[only].reads[0];
        }
        (base, offset)
    };
    let (mut peeks, mut updated, mut expected) = (HashSet::new(), HashSet::new(), Vec::new());
    for (at, op) in ops.iter().enumerate().rev() {
        match op.access().map(|access| &access.kind) {
            Some(AccessKind::Atomic(atomic)) => {
                updated.insert(address(op));
                expected.extend((atomic.change == Change::CompareAndSwap).then_some(op.reads[1]));
            }
            Some(AccessKind::Load) if updated.contains(&address(op)) => _ = peeks.insert(at),
            _ => {}
        }
    }
    let mut followed = HashSet::new();
    while let Some(slot) = expected.pop() {
        for &at in writers_of(slot).iter().filter(|&&at| followed.insert(at)) {
            match ops[at].action {
                Action::Compute(..) => expected.extend(&ops[at].reads),
                _ => _ = peeks.insert(at),
            }
        }
    }
    for at in peeks {
        if let Action::Access(access) = &mut ops[at].action {
            access.is_peek = access.is_load();
        }
    }
}
