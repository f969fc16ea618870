//! Which operations a load may be moved past.

use crate::source::ptx::code::{AccessKind, Action, Op};

impl Op<'_> {
    /// Whether a load that follows it must stay behind it.
    pub(super) fn holds_back(&self, load: &Self) -> bool {
        let Some(later) = load.access() else { return true };
        let Some(earlier) = self.access() else {
            return !matches!(
                self.action,
                Action::Compute(..) | Action::Exchange(_) | Action::Multiply(_) | Action::Predicated
            );
        };
        let may_overlap = || {
            let distance = later.offset.wrapping_sub(earlier.offset) as i64;
            let is_apart = distance >= earlier.width() as i64 || distance <= -(later.width() as i64);
            let spaces_meet = earlier.space.zip(later.space).is_none_or(|(a, b)| a == b);
            let variables_meet = earlier.variable.zip(later.variable).is_none_or(|(a, b)| a == b);
            spaces_meet
                && variables_meet
                && !(self.reads[0] == load.reads[0] && is_apart && earlier.space == later.space)
        };
        match earlier.kind {
            _ if earlier.is_ordered && (later.is_ordered || !earlier.is_load()) => !later.hints.read_only,
            AccessKind::Load | AccessKind::MatrixLoad { .. } | AccessKind::Prefetch | AccessKind::Copy => false,
            _ => !later.hints.read_only && (later.is_ordered || may_overlap()),
        }
    }
}
