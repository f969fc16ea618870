//! Describes a GPU that has a share of everything that another has.

use crate::{base::size::Size, config::Hardware};

/// The shares that a smaller GPU has of the whole one.
#[derive(Clone, Copy)]
pub(super) struct Shares {
    pub sms: u32,
    pub l2_size: f64,
    /// Of L2's speed.
    pub l2: f64,
    /// Of the speed of DRAM, and of the fabric between L2's partitions.
    pub dram: f64,
}

impl Shares {
    pub(super) fn even(sms: u32, share: f64) -> Self {
        Self { sms, l2_size: share, l2: share, dram: share }
    }
}

/// Slices and channels come whole, so their speeds make up for the rounding.
pub(super) fn scale_down(whole: &Hardware, shares: Shares, cluster_blocks: u32) -> Hardware {
    let mut gpu = whole.clone();
    let Hardware { sm, dispatch, l2, dram, .. } = &mut gpu;
    dispatch.blocks_per_cycle *= f64::from(shares.sms) / f64::from(sm.count);
    // GPCs take turns among the partitions, so the smallest ones spread the blocks over those most evenly.
    let gpc_sms = cluster_blocks.next_multiple_of(2);
    (sm.count, sm.groups) =
        (shares.sms, if shares.sms.is_multiple_of(gpc_sms) { (shares.sms / gpc_sms).min(255) } else { 1 });
    (dispatch.spare_sms, dispatch.cluster_turn_blocks) = (0, 1);

    let slices = shares.l2 * f64::from(l2.slices);
    l2.slices = ((slices / f64::from(l2.partitions)).round() as u32).max(1) * l2.partitions;
    let slowing = f64::from(l2.slices) / slices;
    l2.scale_port_cycles(slowing);
    l2.mshr.entries = (f64::from(l2.mshr.entries) * shares.dram / shares.l2 / slowing).ceil() as u32;
    l2.size = Size((l2.size.0 as f64 * shares.l2_size).ceil() as u64);
    l2.fabric.sectors_per_cycle *= shares.dram;

    let channels = shares.dram * f64::from(dram.channels);
    // In the whole GPU, a page lies on many channels. Among a few, that takes a count that has no factor in common
    // with the slices'. Otherwise neighbouring blocks would queue for one channel.
    let is_coprime = |count: &u32| (2..=*count).all(|own| !count.is_multiple_of(own) || !l2.slices.is_multiple_of(own));
    dram.channels = (channels.round().max(1.0) as u32..).find(is_coprime).unwrap_or(1);
    dram.banks = (f64::from(dram.banks) * channels / f64::from(dram.channels)).ceil() as u32;
    dram.scale_command_cycles(f64::from(dram.channels) / channels);
    dram.gigabytes_per_second *= shares.dram;
    gpu
}
