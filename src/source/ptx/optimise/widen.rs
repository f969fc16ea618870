//! Joins shared loads of neighbouring words into one wide load, where the address is known to be aligned for it.

use super::addresses::Values;
use crate::{
    source::ptx::code::{Access, AccessKind, Action, Op},
    trace::Space,
};

/// How far apart two loads may stand.
const WINDOW: usize = 256;
const WIDEST: u64 = 16;

fn joinable<'a>(op: &'a Op) -> Option<&'a Access> {
    let is_plain =
        |own: &&Access| matches!(own.kind, AccessKind::Load) && own.space == Some(Space::Shared) && !own.is_ordered;
    op.access().filter(is_plain).filter(|own| own.element.bytes() >= 4 && !op.writes.contains(&op.reads[0]))
}

/// The later load that fills the other half of an aligned pair with the one at `first`.
fn partner(run: &[Op], first: usize, values: &Values) -> Option<usize> {
    let (op, access) = (&run[first], joinable(&run[first])?);
    let (base, width) = (op.reads[0], access.width());
    if width >= WIDEST || 1 << values.get(&base)?.zeros < 2 * width || access.offset % width != 0 {
        return None;
    }
    let completes = |own: &Access| {
        own.offset == access.offset ^ width && (own.element, own.elements) == (access.element, access.elements)
    };
    let is_partner =
        |other: &Op| joinable(other).is_some_and(completes) && other.reads[0] == base && other.guard == op.guard;
    let second = (first + 1..run.len().min(first + WINDOW)).find(|&at| is_partner(&run[at]))?;
    let load = &run[second];
    let interferes = |between: &Op| {
        between.holds_back(load)
            || load.inputs().chain(load.writes.iter().copied()).any(|slot| between.writes.contains(&slot))
            || between.inputs().any(|slot| load.writes.contains(&slot))
    };
    (!run[first..second].iter().any(interferes)).then_some(second)
}

pub(super) fn widen<'a>(run: &[Op<'a>], values: &Values) -> Vec<Op<'a>> {
    let mut run = run.to_vec();
    // Words become pairs, and then pairs become fours.
    for _ in 0..2 {
        let mut first = 0;
        while first < run.len() {
            if let Some(second) = partner(&run, first, values) {
                let (second, op) = (run.remove(second), &mut run[first]);
                if let (Action::Access(access), Some(other)) = (&mut op.action, second.access()) {
                    let at = if other.offset < access.offset { 0 } else { op.writes.len() };
                    op.writes.splice(at..at, second.writes.iter().copied());
                    (access.offset, access.elements) = (access.offset.min(other.offset), 2 * access.elements);
                }
            }
            first += 1;
        }
    }
    run
}
