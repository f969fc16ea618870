//! Joins shared and local accesses of neighbouring words into one wide access, where the address is aligned for it.

use std::collections::BTreeMap;

use super::{Constants, addresses::Values, new_slot, sums};
use crate::{
    source::ptx::{
        code::{Access, AccessKind, Action, Op},
        cubin::MachineCode,
    },
    trace::Space,
};

/// How far apart the accesses may stand.
const WINDOW: usize = 2048;
const WIDEST: u32 = 16;

#[derive(Clone, Copy)]
pub(super) struct Knowledge<'a> {
    pub values: &'a Values,
    pub constants: &'a Constants,
    pub code: Option<&'a MachineCode>,
}

/// One of the accesses whose addresses differ only by a number.
#[derive(Clone, Copy)]
struct Member {
    at: usize,
    offset: u32,
    width: u32,
    /// That of its instruction in the machine code, if it has one of its own.
    machine_width: Option<u32>,
}

fn joinable<'a>(op: &'a Op) -> Option<&'a Access> {
    let access = op.access().filter(|own| own.is_traced && !own.is_ordered && own.width() < WIDEST.into())?;
    let least = match access.kind {
        AccessKind::Load => 4,
        AccessKind::Store => 2,
        _ => return None,
    };
    let is_near = matches!(access.space, Some(Space::Shared | Space::Local));
    (is_near && access.element.bytes() >= least && !op.writes.contains(&op.reads[0])).then_some(access)
}

/// The largest width to which the members' alignment is known, and what has to be added to an offset to show it.
fn alignment(run: &[Op], members: &[Member], values: &Values) -> (u32, u32) {
    let derived = members.iter().filter_map(|member| {
        let op = &run[member.at];
        let value = values.get(&run[member.at].reads[0])?;
        let address = (value.bits as u32).wrapping_add(op.access()?.offset as u32);
        Some((1 << value.known.min(WIDEST.ilog2()), address.wrapping_sub(member.offset)))
    });
    let (known, shift) = derived.max_by_key(|&(known, _)| known).unwrap_or((1, 0));
    let widest = members.iter().filter_map(|member| member.machine_width).max().unwrap_or(0);
    // ptxas may know more. Then the alignment is the one with which each access is part of exactly one instruction.
    let explains = |shift: &u32| {
        members.iter().all(|member| {
            let covers = |other: &&Member| {
                let [own, others] = [member, other].map(|member| member.offset.wrapping_add(*shift));
                other.machine_width.is_some_and(|width| own / width == others / width)
            };
            members.iter().filter(covers).count() == 1
        })
    };
    let shown = (widest > known).then(|| {
        (0..widest).map(|step| step.wrapping_sub(members[0].offset)).step_by(members[0].width as usize).find(explains)
    });
    shown.flatten().map_or((known, shift), |shift| (widest, shift))
}

/// Whether the operation at `from` can stand at `to` instead. `parts` move with it.
fn can_move(run: &[Option<Op>], from: usize, to: usize, parts: &[Member]) -> bool {
    let Some(op) = &run[from] else { return false };
    if from.abs_diff(to) >= WINDOW {
        return false;
    }
    let others = (from.min(to)..=from.max(to)).filter(|&at| parts.iter().all(|part| part.at != at));
    let mut between = others.filter_map(|at| run[at].as_ref());
    // The address comes from the base of the access that stays, so its own may change. But then equal bases prove nothing.
    let base_changes = between.clone().any(|other| other.writes.contains(&op.reads[0]));
    !between.any(|other| {
        let writes_memory = |op: &Op| op.access().is_some_and(|access| !access.is_load());
        let shares_base = other.access().is_some() && other.reads[0] == op.reads[0];
        (if from > to { other.holds_back(op) } else { op.must_precede(other) })
            || base_changes && shares_base && (writes_memory(op) || writes_memory(other))
            || op.inputs().skip(1).chain(op.writes.iter().copied()).any(|slot| other.writes.contains(&slot))
            || other.inputs().any(|slot| op.writes.contains(&slot))
    })
}

/// Makes one access of `parts`, which rise in their offsets. Loads move up to the first, and stores down to the last.
fn join(run: &mut [Option<Op>], parts: &[Member], start: u32, width: u32, slots: &mut usize) -> Option<()> {
    let loads = run[parts[0].at].as_ref()?.access()?.is_load();
    let kept = if loads { parts.iter().min_by_key(|part| part.at) } else { parts.iter().max_by_key(|part| part.at) }?;
    let covered: u32 = parts.iter().map(|part| part.width).sum();
    let writes: Vec<_> =
        parts.iter().filter_map(|part| run[part.at].as_ref()).flat_map(|op| op.writes.clone()).collect();
    let is_allowed = (covered == width || loads && 4 * covered >= 3 * width)
        && parts.windows(2).all(|pair| pair[1].offset.wrapping_sub(pair[0].offset) >= pair[0].width)
        && parts.iter().all(|part| {
            part.offset.wrapping_sub(start) % part.width == 0 && part.machine_width.is_none_or(|own| own >= width)
        })
        && (1..writes.len()).all(|at| !writes[..at].contains(&writes[at]))
        && parts.iter().all(|part| can_move(run, part.at, kept.at, parts));
    let mut joined = run[kept.at].clone().filter(|_| is_allowed)?;
    let Action::Access(access) = &mut joined.action else { return None };
    let is_one_variable =
        parts.iter().filter_map(|part| run[part.at].as_ref()?.access()).all(|own| own.variable == access.variable);
    let size = access.element.bytes() as u32;
    let mut registers = vec![None; (width / size) as usize];
    for part in parts {
        let op = run[part.at].take()?;
        let first = (part.offset.wrapping_sub(start) / size) as usize;
        registers[first..]
            .iter_mut()
            .zip(op.writes.iter().chain(&op.reads[1..]))
            .for_each(|(own, &slot)| *own = Some(slot));
        joined.place = joined.place.or(op.place);
    }
    access.offset = access.offset.wrapping_sub(kept.offset.wrapping_sub(start).into());
    // A word that nothing asked for may lie outside the variable.
    (access.elements, access.variable) =
        ((width / size) as u8, access.variable.filter(|_| covered == width && is_one_variable));
    access.gap = registers.iter().position(Option::is_none).map(|missing| missing as u8 * size as u8);
    let registers = registers.into_iter().map(|slot| slot.unwrap_or_else(|| new_slot(slots)));
    match loads {
        true => joined.writes = registers.collect(),
        false => _ = joined.reads.splice(1.., registers),
    }
    run[kept.at] = Some(joined);
    Some(())
}

pub(super) fn widen<'a>(ops: &[Op<'a>], knowledge: Knowledge, slots: &mut usize) -> Vec<Op<'a>> {
    let (mut families, mut barriers) = (BTreeMap::<_, Vec<Member>>::new(), 0);
    for (at, (op, base)) in ops.iter().zip(sums::bases(ops, knowledge.constants)).enumerate() {
        barriers += usize::from(matches!(op.action, Action::Barrier { .. }));
        let (Some(access), Some(base)) = (joinable(op), base) else { continue };
        let machine = op.place.zip(knowledge.code).and_then(|(place, code)| code.0[place as usize].access);
        let offset = base.number.wrapping_add(access.offset as u32);
        let machine_width = machine.map(|own| own.width as u32);
        let kind = (
            access.is_load(),
            access.space == Some(Space::Shared),
            access.element.bytes(),
            access.element.integer().sign,
        );
        let family = (barriers, base.terms, kind, op.guard.map(|guard| (guard.predicate, guard.negated)));
        families.entry(family).or_default().push(Member { at, offset, width: access.width() as u32, machine_width });
    }
    let mut run: Vec<_> = ops.iter().cloned().map(Some).collect();
    for mut members in families.into_values() {
        members.sort_by_key(|member| member.offset as i32);
        let (known, shift) = alignment(ops, &members, knowledge.values);
        for width in [WIDEST, 8, 4].into_iter().filter(|&width| width <= known) {
            let start = |member: &Member| (member.offset.wrapping_add(shift) / width * width).wrapping_sub(shift);
            let mut left = Vec::new();
            for neighbours in members.chunk_by(|a, b| start(a) == start(b)) {
                for parts in rounds(neighbours) {
                    if parts.len() < 2 || join(&mut run, &parts, start(&parts[0]), width, slots).is_none() {
                        left.extend(parts);
                    }
                }
            }
            left.sort_by_key(|member| member.offset as i32);
            members = left;
        }
    }
    run.into_iter().flatten().collect()
}

/// Splits neighbours, in the order of the code, wherever an address comes again.
fn rounds(neighbours: &[Member]) -> Vec<Vec<Member>> {
    let mut in_order = neighbours.to_vec();
    let mut rounds = Vec::<Vec<Member>>::new();
    in_order.sort_by_key(|member| member.at);
    for member in in_order {
        match rounds.last_mut().filter(|round| round.iter().all(|other| other.offset != member.offset)) {
            Some(round) => round.push(member),
            None => rounds.push(vec![member]),
        }
    }
    rounds.iter_mut().for_each(|round| round.sort_by_key(|member| member.offset as i32));
    rounds
}
