//! Asynchronous copies: those of each lane, and bulk copies.

use super::{FREE, Lowering, each, unknown};
use crate::{
    Error, Result,
    source::ptx::{
        code::{Access, AccessKind, Action},
        rows::Slot,
        types::Type,
    },
    trace::{Caching, Operation, Space},
};

impl Lowering<'_, '_> {
    pub(super) fn copy(&mut self) -> Result<()> {
        if !self.take("async") {
            return Err(unknown());
        } else if self.take("mbarrier") {
            return self.arrive_after_copies();
        }
        let is_bulk = self.take("bulk");
        let mark = match self.take_any(&["commit_group", "wait_group", "wait_all"]) {
            None if is_bulk && self.take("tensor") => return self.tensor_copy(),
            None if is_bulk => return self.bulk_copy(),
            None => return self.copy_lanes(),
            Some("commit_group") => Operation::AsyncCommit,
            Some("wait_group") => Operation::AsyncWait { pending: self.immediate(0)? as u32 },
            Some(_) => {
                self.push(Action::Mark(Operation::AsyncCommit), FREE, &[], &[]);
                Operation::AsyncWait { pending: 0 }
            }
        };
        self.ignore(&["read"]);
        self.push(Action::Mark(mark), FREE, &[], &[]);
        Ok(())
    }

    fn copy_lanes(&mut self) -> Result<()> {
        let policy = self.take_policy()?;
        let ordering = self.take_ordering("gpu");
        let mut hints = self.take_hints(ordering);
        let spaces = [self.take_space(), self.take_space()];
        if hints.caching == Caching::AllLevels {
            // `.ca` is the machine instruction's plain form.
            hints.caching = Caching::Default;
        }
        let bytes = self.immediate(2)?;
        if spaces != [Some(Space::Shared), Some(Space::Global)] || ![4, 8, 16].contains(&bytes) {
            return Err(Error::input("it must copy 4, 8 or 16 bytes from global to shared memory"));
        }
        let destination = self.whole_address(0, spaces[0])?;
        let (source, offset) = self.address(1, spaces[1])?;
        let size = match self.operand_count() > 3 + usize::from(policy.is_some()) {
            true if self.is_predicate(self.operand(3)?) => {
                let skips = self.source(3, Type::PREDICATE)?;
                self.temporary(FREE, &[skips], each(move |skips, _, _| (!skips & 1) * bytes))
            }
            true => self.source(3, Type::B32)?,
            false => self.constant(bytes),
        };
        let access =
            Access { offset, hints, ..Access::plain(AccessKind::Copy, spaces[1], Type::B32, bytes as usize / 4) };
        self.push_access(access, &[source, destination, size], &[]).policy = policy;
        Ok(())
    }

    /// The operand at `position`, if that says which blocks of the cluster get the data.
    pub(super) fn take_multicast(&mut self, position: usize) -> Result<Option<Slot>> {
        self.take("multicast::cluster").then(|| self.source(position, Type::B32)).transpose()
    }

    fn bulk_copy(&mut self) -> Result<()> {
        let policy = self.take_policy()?;
        let global = Some(Space::Global);
        let shared = Some(Space::Shared);
        self.ignore(&["bulk_group"]);
        let (operation, reads) = match [self.take_space(), self.take_space()] {
            [Some(Space::Global), None] if self.take("prefetch") && self.take("L2") => {
                (Operation::BulkPrefetch, vec![self.whole_address(0, global)?, self.source(1, Type::B32)?])
            }
            [Some(Space::Shared), Some(Space::Global)] if self.take("mbarrier::complete_tx::bytes") => {
                let to = self.whole_address(0, shared)?;
                let from = self.whole_address(1, global)?;
                let reads = [from, self.source(2, Type::B32)?, to, self.whole_address(3, shared)?];
                (Operation::BulkLoad, reads.into_iter().chain(self.take_multicast(4)?).collect())
            }
            [Some(Space::Shared), Some(Space::Shared)] if self.take("mbarrier::complete_tx::bytes") => {
                let [to, from] = [self.whole_address(0, shared)?, self.whole_address(1, shared)?];
                (Operation::BulkClusterCopy, vec![from, self.source(2, Type::B32)?, to, self.whole_address(3, shared)?])
            }
            [Some(Space::Global), Some(Space::Shared)] => {
                let to = self.whole_address(0, global)?;
                let from = self.whole_address(1, shared)?;
                let operation = if self.take("reduce") { Operation::BulkReduction } else { Operation::BulkStore };
                (operation, vec![to, self.source(2, Type::B32)?, from])
            }
            _ => return Err(unknown()),
        };
        let reduction = if operation == Operation::BulkReduction || self.take("reduce") {
            let of = self.take_type()?;
            Some((of, self.take_combination(of)?.1))
        } else {
            None
        };
        self.push(Action::BulkCopy(operation, reduction), FREE, &reads, &[]).policy = policy;
        Ok(())
    }
}
