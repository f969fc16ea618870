//! Finds room for whole clusters: all of a cluster's blocks start together, on the SMs of one GPC.

use std::{collections::BTreeMap, ops::Range};

use super::sampler::BlockQueue;
use crate::trace::{Block, DecodeError, Launch};

/// Gathers blocks, which a trace stores in the order of the grid, into their clusters.
#[derive(Default)]
pub(super) struct ClusterReader {
    gathered: BTreeMap<u64, Vec<(u32, Block)>>,
}

impl ClusterReader {
    /// The next cluster's blocks with their ranks. It lacks those that the trace lacks.
    pub(super) fn read(
        &mut self,
        launch: &Launch,
        blocks: &mut BlockQueue,
    ) -> Result<Option<Vec<(u32, Block)>>, DecodeError> {
        while self.gathered.first_key_value().is_none_or(|(_, own)| (own.len() as u64) < launch.cluster_blocks())
            && let Some(block) = blocks.read()?
        {
            let (cluster, rank) = launch.cluster_and_rank(block.index());
            self.gathered.entry(cluster).or_default().push((rank, block));
        }
        Ok(self.gathered.pop_first().map(|(_, own)| own))
    }
}

/// The block slots that are free, GPC by GPC.
pub(super) struct FreeSlots {
    gpcs: Vec<Range<u32>>,
    by_sm: Vec<Vec<u16>>,
    /// GPCs take turns.
    next_gpc: usize,
    turn_blocks: usize,
    taken_in_turn: usize,
}

impl FreeSlots {
    pub(super) fn new(gpcs: Vec<Range<u32>>, sm_slots: usize, turn_blocks: usize) -> Self {
        let sms = gpcs.last().map_or(0, |last| last.end as usize);
        Self {
            gpcs,
            by_sm: vec![(0..sm_slots as u16).rev().collect(); sms],
            next_gpc: 0,
            turn_blocks,
            taken_in_turn: 0,
        }
    }

    pub(super) fn release(&mut self, sm: u16, slot: u16) {
        self.by_sm[usize::from(sm)].push(slot);
    }

    /// Takes an SM and a slot for each of a cluster's blocks, on the emptiest SMs of the next GPC that has room.
    pub(super) fn take(&mut self, blocks: usize) -> Option<Vec<(u16, u16)>> {
        let room =
            |gpc: &usize| self.gpcs[*gpc].clone().map(|sm| self.by_sm[sm as usize].len()).sum::<usize>() >= blocks;
        let gpc = (0..self.gpcs.len()).map(|turn| (self.next_gpc + turn) % self.gpcs.len()).find(room)?;
        self.taken_in_turn = blocks + if gpc == self.next_gpc { self.taken_in_turn } else { 0 };
        let is_turn_over = self.taken_in_turn + blocks > self.turn_blocks.min(self.gpcs[gpc].len());
        self.next_gpc = (gpc + usize::from(is_turn_over)) % self.gpcs.len();
        self.taken_in_turn *= usize::from(!is_turn_over);
        let emptiest = |_| {
            let sm = self.gpcs[gpc].clone().rev().max_by_key(|&sm| self.by_sm[sm as usize].len())?;
            Some((sm as u16, self.by_sm[sm as usize].pop()?))
        };
        (0..blocks).map(emptiest).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cluster_never_spans_two_gpcs() {
        let mut free = FreeSlots::new(vec![0..6, 6..10], 1, 1);
        let sms = |free: &mut FreeSlots| Some(Vec::from_iter(free.take(4)?.into_iter().map(|(sm, _)| sm)));
        assert_eq!(
            [sms(&mut free), sms(&mut free), sms(&mut free)],
            [Some(vec![0, 1, 2, 3]), Some(vec![6, 7, 8, 9]), None]
        );
        [1, 6, 7].into_iter().for_each(|sm| free.release(sm, 0));
        assert_eq!(sms(&mut free), None);
        free.release(3, 0);
        assert_eq!(sms(&mut free), Some(vec![1, 3, 4, 5]));
    }

    #[test]
    fn a_gpc_takes_as_many_clusters_as_fit_its_turn() {
        let mut free = FreeSlots::new(vec![0..6, 6..12], 1, 4);
        assert_eq!([(); 6].map(|()| free.take(2).unwrap()[0].0), [0, 2, 6, 8, 4, 10]);
    }

    #[test]
    fn blocks_share_an_sm_only_when_the_others_are_as_full() {
        let mut free = FreeSlots::new(vec![0..2, 2..2], 2, 1);
        assert_eq!(free.take(3), Some(vec![(0, 0), (1, 0), (0, 1)]));
    }
}
