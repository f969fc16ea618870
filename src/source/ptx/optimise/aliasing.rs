//! Which operations a load or a store may be moved past.

use crate::source::ptx::code::{Access, AccessKind, Action, Op};

impl Access {
    /// Whether neither their spaces nor their variables keep them apart.
    pub(super) fn may_meet(&self, other: &Self) -> bool {
        self.space.zip(other.space).is_none_or(|(a, b)| a == b)
            && self.variable.zip(other.variable).is_none_or(|(a, b)| a == b)
    }
}

impl Op<'_> {
    pub(super) fn only_computes(&self) -> bool {
        matches!(self.action, Action::Compute(..) | Action::Exchange(_) | Action::Multiply(_) | Action::Predicated)
    }

    fn may_overlap(&self, other: &Self) -> bool {
        let (Some(own), Some(others)) = (self.access(), other.access()) else { return true };
        let distance = others.offset.wrapping_sub(own.offset) as i64;
        let is_apart = distance >= own.width() as i64 || distance <= -(others.width() as i64);
        own.may_meet(others) && !(self.reads[0] == other.reads[0] && is_apart && own.space == others.space)
    }

    /// Whether a load that follows it must stay behind it.
    pub(super) fn holds_back(&self, load: &Self) -> bool {
        let Some(later) = load.access() else { return true };
        let Some(earlier) = self.access() else { return !self.only_computes() };
        match earlier.kind {
            _ if earlier.is_ordered && (later.is_ordered || !earlier.is_load()) => !later.hints.read_only,
            AccessKind::Prefetch | AccessKind::Copy => false,
            _ if earlier.is_load() => false,
            _ => !later.hints.read_only && (later.is_ordered || self.may_overlap(load)),
        }
    }

    /// Whether this load or store must stay ahead of an operation that follows it.
    pub(super) fn must_precede(&self, later: &Self) -> bool {
        let Some(own) = self.access() else { return true };
        match (later.access(), &later.action) {
            (None, Action::Multiply(product)) => product.is_asynchronous,
            (None, _) => !later.only_computes(),
            (Some(other), _) if own.is_ordered || other.is_ordered || matches!(other.kind, AccessKind::Copy) => true,
            (Some(other), _) => !(own.is_load() && (other.is_load() || own.hints.read_only)) && self.may_overlap(later),
        }
    }
}
