//! Finds the registers that decide what a kernel leaves in its trace: its addresses, its branches and their sources.

use hashbrown::HashSet;

use crate::{
    source::ptx::{
        code::{AccessKind, Action, Op, Program, Service},
        optimise::index,
        rows::Slot,
        syntax::Position,
    },
    trace::{Operation, Space},
};

/// Says for each operation whether its result steers.
pub(crate) struct Steering(Vec<bool>);

/// The registers by which an operation itself changes the trace, or the way that its lanes take. An address is first.
pub(super) fn steering_inputs(op: &Op) -> Vec<Slot> {
    let (reads, others): (&[Slot], [Option<Slot>; 2]) = match &op.action {
        Action::Compute(..) | Action::Order | Action::BlockFence | Action::Label(_) | Action::Clock => {
            return Vec::new();
        }
        Action::Access(access) if !access.is_traced => return Vec::new(),
        Action::Access(access) if matches!(access.kind, AccessKind::Copy) => (&op.reads, [None; 2]),
        Action::Access(_) | Action::Exchange(_) | Action::Switch(_) | Action::Call(_) => (&op.reads[..1], [None; 2]),
        Action::Barrier { .. } => (&op.reads[..2], [None; 2]),
        Action::Signal(_) | Action::BulkCopy(..) => (&op.reads, [None; 2]),
        Action::Multiply(product) => {
            let descriptor = |side: usize| product.in_shared[side].map(|_| op.reads[side * product.registers()[0]]);
            (&[], [0, 1].map(descriptor))
        }
        _ => (&[], [None; 2]),
    };
    let others = others.into_iter().chain([op.guard.map(|guard| guard.predicate), op.policy]).flatten();
    reads.iter().copied().chain(others).collect()
}

/// Whether its results follow from its registers and the arguments, whatever the arrays hold.
fn ignores_data(op: &Op) -> bool {
    match &op.action {
        Action::Compute(..) | Action::Exchange(_) | Action::Signal(_) => true,
        Action::Access(access) => access.is_load() && access.space == Some(Space::Constant),
        _ => false,
    }
}

/// For each operation, the first of its run of straight-line code.
fn run_starts(ops: &[Op]) -> Vec<usize> {
    let mut starts = vec![0; ops.len() + 1];
    for (at, op) in ops.iter().enumerate().filter(|(_, op)| op.ends_run()) {
        let targets = Vec::from_iter(op.clone().targets().iter().map(|&target| target as usize));
        targets.into_iter().chain([at + 1]).for_each(|start| starts[start] = start);
    }
    (1..starts.len()).for_each(|at| starts[at] = starts[at].max(starts[at - 1]));
    starts
}

impl Steering {
    /// Fails with what keeps one block from standing for another, and its place.
    pub(crate) fn of(program: &Program) -> Result<Self, (&'static str, Position)> {
        let hindrance = |op: &Op| match &op.action {
            Action::Service(Service::FailAssertion, _) => None,
            Action::Service(..) => Some("the kernel calls the device's runtime at"),
            Action::TensorCopy(_) | Action::EditMap(_) => Some("the kernel uses a tensor map at"),
            Action::Access(access) if matches!(access.kind, AccessKind::Texture(_)) => {
                Some("the kernel reads a texture at")
            }
            Action::BulkCopy(Operation::BulkClusterCopy, _) => Some("a cluster's blocks work together until"),
            Action::Exit if program.uses_cluster => Some("a cluster's blocks work together until"),
            _ => None,
        };
        if let Some(found) = program.ops.iter().find_map(|op| Some((hindrance(op)?, op.position))) {
            return Err(found);
        }
        Self::find(program).map_err(|position| ("an address or a branch depends on a value from", position))
    }

    /// Fails with the place of a result that steers and that may depend on what any block has written.
    fn find(Program { ops, functions, .. }: &Program) -> Result<Self, Position> {
        // The values that a loop polls decide when its lanes give way to others, even if no branch depends on them.
        let may_be_polled = |op: &&Op| op.access().is_some_and(|access| access.is_ordered) && !op.writes.is_empty();
        let has_polling = ops.iter().any(|op| matches!(op.action, Action::Repeat { polls: true, .. }));
        if let Some(polled) = ops.iter().find(may_be_polled).filter(|_| has_polling) {
            return Err(polled.position);
        }
        let (writers, run_starts) = (index(ops, |op| op.writes.iter().copied()), run_starts(ops));
        let (mut steers, mut followed) = (vec![false; ops.len()], HashSet::new());
        let reads = |(at, op)| steering_inputs(op).into_iter().map(move |slot| (at, slot));
        let mut needed = Vec::from_iter(ops.iter().enumerate().flat_map(reads));
        while let Some((reader, slot)) = needed.pop() {
            let Some(all) = writers.get(&slot) else { continue };
            // Short-lived registers share slots, so a write in the reader's own run hides all others.
            let earlier = &all[..all.partition_point(|&at| at < reader)];
            let mut in_run = earlier.iter().rev().take_while(|&&at| at >= run_starts[reader]);
            let sources = match in_run.position(|&at| ops[at].guard.is_none()) {
                Some(hidden) => &earlier[earlier.len() - 1 - hidden..],
                // A recursive call brings registers back from memory.
                None if functions.iter().any(|function| function.saved.contains(&slot)) => {
                    return Err(ops[all[0]].position);
                }
                None if followed.insert(slot) => all,
                None => continue,
            };
            for &at in sources.iter().filter(|&&at| !std::mem::replace(&mut steers[at], true)) {
                if !ignores_data(&ops[at]) {
                    return Err(ops[at].position);
                }
                needed.extend(ops[at].inputs().map(|slot| (at, slot)));
            }
        }
        Ok(Self(steers))
    }

    pub(super) fn needs_result_of(&self, at: usize) -> bool {
        self.0[at]
    }
}
