//! What a worker leaves for the others in one phase of an epoch. It writes only its own, and they only read it.

use crate::{
    model::types::{
        Cycle, Packet, Response,
        host_prefetch::{prefetch, prefetch_all},
    },
    stats::Failure,
};

/// How much of a list to prefetch, since another thread has used its memory last.
pub(super) const ITEMS_AHEAD: usize = 16;

/// An SM worker's requests of an epoch.
#[repr(align(128))]
pub(super) struct RequestOutbox {
    /// A list for each memory worker, in SM order.
    lists: Vec<Vec<Packet>>,
    pub count: usize,
    pub failure: Option<Failure>,
}

impl RequestOutbox {
    pub(super) fn new(memory_workers: usize) -> Self {
        Self { lists: vec![Vec::new(); memory_workers], count: 0, failure: None }
    }

    #[inline(always)]
    pub(super) fn push(&mut self, memory_worker: usize, packet: Packet) {
        let list = &mut self.lists[memory_worker];
        prefetch(list.as_ptr().wrapping_add(list.len() + ITEMS_AHEAD / 2));
        list.push(packet);
        self.count += 1;
    }

    pub(super) fn list(&self, memory_worker: usize) -> &[Packet] {
        let list = &self.lists[memory_worker];
        prefetch_all(&list[..list.len().min(ITEMS_AHEAD)]);
        list
    }

    /// Empties it, and returns the responses to its requests as lists that are each in SM order.
    pub(super) fn exchange<'a>(&mut self, sm_worker: usize, served: &'a [ResponseOutbox]) -> Vec<&'a [Response]> {
        let mut answers = Vec::with_capacity(self.count.min(served.len()));
        if std::mem::take(&mut self.count) > 0 {
            for (requests, outbox) in self.lists.iter_mut().zip(served).filter(|(requests, _)| !requests.is_empty()) {
                let responses = &outbox.responses[outbox.starts[sm_worker] as usize..][..requests.len()];
                prefetch_all(&responses[..responses.len().min(ITEMS_AHEAD)]);
                answers.push(responses);
                requests.clear();
            }
        }
        answers
    }

    pub(super) fn clear(&mut self) {
        (self.count, self.failure) = (0, None);
        self.lists.iter_mut().for_each(Vec::clear);
    }
}

/// A memory worker's responses of an epoch.
#[repr(align(128))]
pub(super) struct ResponseOutbox {
    /// In the order of the SM workers, and then of their requests.
    pub responses: Vec<Response>,
    /// Where those for each SM worker start, if it has any.
    pub starts: Vec<u32>,
    /// When the first and the last arrive.
    pub first: Cycle,
    pub last: Cycle,
}

impl ResponseOutbox {
    pub(super) fn new(sm_workers: usize) -> Self {
        Self { responses: Vec::new(), starts: vec![0; sm_workers], first: Cycle::NEVER, last: Cycle::ZERO }
    }
}
