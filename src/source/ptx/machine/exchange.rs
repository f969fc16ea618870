//! Shuffles, votes and their kin, which may have to wait for lanes on other paths.

use std::mem::discriminant;

use super::{
    Machine,
    paths::{Path, Wait, Warp},
    races::BlockOrdering,
};
use crate::{
    Result,
    base::bits::ones,
    source::ptx::{
        code::{Action, Exchange, Op},
        rows::{Row, truths},
    },
    trace::LANES,
};

fn kind(op: &Op) -> Option<Exchange> {
    if let Action::Exchange(exchange) = op.action { Some(exchange) } else { None }
}

impl Warp {
    /// The lanes that any lane of `mask` names as taking part.
    pub(super) fn members(&self, op: &Op, mask: u32) -> u32 {
        match self.row(op.reads[0])[mask.trailing_zeros() as usize % LANES] as u32 {
            u32::MAX if mask != 0 => u32::MAX,
            _ => ones(mask).fold(0, |all, lane| all | self.row(op.reads[0])[lane] as u32),
        }
    }

    /// Lanes of one instruction may name different members, and then meet apart.
    #[inline]
    pub(super) fn meet(&self, op: &Op, mut mask: u32, ordering: &mut BlockOrdering) {
        while let Some(first) = ones(mask).next() {
            let members = self.row(op.reads[0])[first] as u32;
            ordering.converge(self.number, members);
            mask &= !members & !(1 << first);
        }
    }

    #[inline]
    pub(super) fn awaits_lanes(&self, op: &Op, mask: u32) -> bool {
        !self.paths.is_empty() && self.paths.iter().fold(0, |all, path| all | path.mask) & self.members(op, mask) != 0
    }

    /// Each part is an instruction and the lanes that are at it.
    pub(super) fn exchange(&mut self, parts: &[(&Op, u32)]) {
        let mut values = *self.row(parts[0].0.reads[1]);
        let present = parts.iter().fold(0, |all, (_, mask)| all | mask);
        parts[1..].iter().for_each(|&(op, mask)| values.assign(mask, self.row(op.reads[1])));
        for &(op, mask) in parts {
            let members = self.row(op.reads[0]);
            let peers = |lane: usize| if members[lane] as u32 == 0 { present } else { members[lane] as u32 & present };
            let results = match kind(op) {
                Some(Exchange::Shuffle) => Row::from_fn(|lane| values[self.row(op.reads[2])[lane] as usize % LANES]),
                Some(Exchange::Ballot) => {
                    let ayes = truths(&values);
                    Row::from_fn(|lane| (ayes & peers(lane)).into())
                }
                Some(Exchange::Match) => {
                    Row::from_fn(|lane| (values.lanes_where(|value| value == values[lane]) & peers(lane)).into())
                }
                Some(Exchange::Reduce(combine)) => {
                    let total = |peers: u32| ones(peers).map(|lane| values[lane]).reduce(combine).unwrap_or(0);
                    let first = mask.trailing_zeros() as usize;
                    let usual = total(peers(first));
                    Row::from_fn(|lane| if peers(lane) == peers(first) { usual } else { total(peers(lane)) })
                }
                Some(Exchange::Transpose) => Row::from_fn(|lane| {
                    let element = |row: usize| values[4 * row + lane / 8] >> (lane / 4 % 2 * 16) & 0xffff;
                    element(lane % 4 * 2) | element(lane % 4 * 2 + 1) << 16
                }),
                Some(Exchange::Gather) | None => Row::from_fn(|lane| peers(lane).into()),
            };
            self.registers[op.writes[0] as usize].assign(mask, &results);
        }
    }
}

impl Machine<'_, '_, '_> {
    /// When no path can run: lets those go on that wait for each other at like instructions. Returns whether there were any.
    /// If the lanes that they name can never come, the hindmost go on without them.
    pub(super) fn exchange_between_paths(&mut self, warp: &mut Warp, others_may_come: bool) -> Result<bool> {
        let ops = &self.program.ops;
        let part = |path: &Path| (&ops[path.next as usize], warp.active(&ops[path.next as usize], path.mask));
        let signature =
            |path: &Path| (kind(part(path).0).as_ref().map(discriminant), warp.members(part(path).0, part(path).1));
        let waiting = || warp.paths.iter().filter(|path| path.wait == Wait::Lanes);
        let group = |path: &Path| {
            waiting().filter(|other| signature(other) == signature(path)).fold(0, |all, other| all | other.mask)
        };
        let live = warp.paths.iter().fold(0, |all, path| all | path.mask);
        let complete = waiting().find(|path| signature(path).1 & live & !group(path) == 0);
        let Some(lanes) = complete.or(waiting().next().filter(|_| !others_may_come)).map(group) else {
            return Ok(false);
        };
        let parts: Vec<_> = waiting().filter(|path| path.mask & lanes != 0).map(part).collect();
        warp.exchange(&parts);
        parts.iter().for_each(|&(op, mask)| warp.meet(op, mask, &mut self.block.ordering));
        for path in warp.paths.iter_mut().filter(|path| path.mask & lanes != 0) {
            self.tracer.resume(warp.number, path.next);
            (path.next, path.wait) = (path.next + 1, Wait::Nothing);
            self.tracer.pass(path.next, false)?;
        }
        Ok(true)
    }
}
