//! What blocks need to reach the others of their cluster.

use super::{FREE, INTEGER, Lowering, each, unknown};
use crate::{
    Result,
    source::ptx::{
        code::Action,
        memory::{in_block_of_rank, rank_in_address},
    },
    trace::Operation,
};

pub(super) fn needs_cluster(name: &str, modifiers: &[&str]) -> bool {
    name == "mapa" || name == "barrier" && modifiers.contains(&"cluster") || modifiers.contains(&"multicast::cluster")
}

impl Lowering<'_, '_> {
    pub(super) fn cluster_address(&mut self, name: &str) -> Result<()> {
        self.take_space();
        let of = self.take_type()?;
        if name == "mapa" && self.setting.launch.cluster_blocks() == 1 {
            let address = self.source(1, of)?;
            return self.result(INTEGER, &[address], super::same());
        } else if name == "mapa" {
            return self.apply(INTEGER, 2, of, each(|address, rank, _| in_block_of_rank(address, rank as u32)));
        }
        let sources = [self.source(1, of)?, self.special("%cluster_ctarank")?];
        self.result(INTEGER, &sources, each(|address, own, _| rank_in_address(address).map_or(own, u64::from)))
    }

    pub(super) fn cluster_barrier(&mut self) -> Result<()> {
        let waits = self.take_any(&["arrive", "wait"]).ok_or_else(unknown)? == "wait";
        let ordering = self.take_ordering("cluster");
        if !waits && (ordering.releases() || !ordering.is_strong()) {
            self.push_fence(true);
        }
        self.push(Action::ClusterBarrier { waits }, FREE, &[], &[]);
        if waits {
            self.push(Action::Mark(Operation::Invalidate), FREE, &[], &[]);
        }
        Ok(())
    }
}
