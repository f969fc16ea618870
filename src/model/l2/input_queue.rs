//! The requests that wait for some slices, and the order in which they are served.

use std::ops::Range;

use crate::model::types::{Cycle, Packet};

/// A request, and its position among those of all sources.
#[derive(Clone, Copy)]
pub(crate) struct Turn<'a> {
    pub packet: &'a Packet,
    pub position: usize,
}

#[derive(Default)]
pub(crate) struct InputQueue {
    /// For each cycle of the epoch, where its requests start in the order.
    buckets: Vec<u32>,
}

impl InputQueue {
    /// Orders an epoch's requests by time, and those of one cycle as they are given. This is a counting sort.
    pub(crate) fn arbitrate<'a>(&mut self, epoch: Range<Cycle>, sources: &[&'a [Packet]]) -> Vec<Turn<'a>> {
        let bucket = |packet: &Packet| packet.request.time.since(epoch.start) as usize;
        let packets = || sources.iter().copied().flatten();
        let Some(packet) = packets().next() else { return Vec::new() };
        self.buckets.clear();
        self.buckets.resize((epoch.end - epoch.start) as usize, 0);
        let buckets = &mut self.buckets[..];
        packets().for_each(|packet| buckets[bucket(packet)] += 1);
        let total = buckets.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        let mut order = vec![Turn { packet, position: 0 }; total as usize];
        packets().enumerate().for_each(|(position, packet)| {
            let next = &mut buckets[bucket(packet)];
            order[*next as usize] = Turn { packet, position };
            *next += 1;
        });
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::types::Request;

    #[test]
    fn the_oldest_request_goes_first_and_a_tie_to_the_lower_sm() {
        let at = |time| Packet {
            request: Request { time: Cycle(time), ..Request::default() },
            sm: 0,
            home_slice: 0,
            set: 0,
        };
        let sources = [[at(150), at(120)], [at(120), at(100)]];
        let order = InputQueue::default().arbitrate(Cycle(100)..Cycle(200), &[&sources[0], &sources[1]]);
        assert_eq!(Vec::from_iter(order.iter().map(|turn| turn.position)), [3, 1, 2, 0]);
    }
}
