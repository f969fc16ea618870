//! Makes a warp's bulk loads on one barrier a copy group, so that the warp can wait for them.

use super::recorder::WINDOW_BYTES;
use crate::trace::Operation;

pub(super) const OWN_LOADS_ONLY: &str = "A warp waits at an mbarrier only for its own bulk loads, not for other warps.";

/// The commit and the wait that stand for what a warp did.
pub(super) type Implied = std::iter::Flatten<std::array::IntoIter<Option<Operation>, 2>>;

#[derive(Default)]
pub(super) struct Mbarriers {
    open: Option<u64>,
    /// The barriers of the groups in flight, oldest first.
    committed: Vec<u64>,
}

impl Mbarriers {
    /// A barrier's buffer is filled again only after its last filling has arrived.
    pub(super) fn begin_load(&mut self, barrier: u64) -> Implied {
        let is_open = self.open == Some(barrier % WINDOW_BYTES);
        let implied = if is_open { [None; 2].into_iter().flatten() } else { self.wait(barrier) };
        self.open = Some(barrier % WINDOW_BYTES);
        implied
    }

    pub(super) fn wait(&mut self, barrier: u64) -> Implied {
        let commit = self.open.take().inspect(|&open| self.committed.push(open)).map(|_| Operation::AsyncCommit);
        let wait = self.committed.iter().position(|&own| own == barrier % WINDOW_BYTES).map(|group| {
            self.committed.drain(..=group);
            Operation::AsyncWait { pending: self.committed.len() as u32 }
        });
        [commit, wait].into_iter().flatten()
    }
}
