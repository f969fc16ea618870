//! Which slice, set, channel and row hold a line.
//!
//! The hardware hashes physical addresses, which traces lack, so this matches its statistics only.
//! Slices stand in columns of one for each partition. A line's home and its copies share a column.

use super::types::{FastDivisor, Line};
use crate::config::{Hardware, Indexing};

#[derive(Clone, Copy)]
pub(super) struct DramAddress {
    pub channel: usize,
    /// Counted over all channels.
    pub bank: usize,
    pub row: u64,
}

#[derive(Clone)]
pub(super) struct AddressMap {
    /// Lines in a run that stays in one slice, and runs in a page that stays in one partition, as powers of two.
    run_bits: u32,
    page_bits: u32,
    row_bits: u32,
    /// One side and a column for each slice, if the partitions cannot have equally many.
    sides: FastDivisor,
    columns: FastDivisor,
    sets: FastDivisor,
    channels: FastDivisor,
    banks: FastDivisor,
    indexing: Indexing,
    slices: u64,
    worker_of_slice: Vec<u16>,
}

fn greatest_common_divisor(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { greatest_common_divisor(b, a % b) }
}

impl AddressMap {
    pub(super) fn new(gpu: &Hardware, workers: usize) -> Self {
        let l2 = &gpu.l2;
        let sides = if l2.slices.is_multiple_of(l2.partitions) { l2.partitions } else { 1 };
        // Slices that share a column or a channel must be served by one thread.
        let period = greatest_common_divisor(l2.slices, gpu.dram.channels);
        let worker = |slice: u32| match period.is_multiple_of(l2.partitions) {
            true => ((slice % period / l2.partitions) as usize % workers) as u16,
            false => 0,
        };
        Self {
            run_bits: (l2.interleave.0 / gpu.line.0).ilog2(),
            page_bits: (l2.partition_interleave.0 / l2.interleave.0).ilog2(),
            row_bits: (gpu.dram.row.0 / gpu.line.0).ilog2(),
            sides: FastDivisor::new(sides.into()),
            columns: FastDivisor::new((l2.slices / sides).into()),
            sets: FastDivisor::new(gpu.l2_sets()),
            channels: FastDivisor::new(gpu.dram.channels.into()),
            banks: FastDivisor::new(gpu.dram.banks.into()),
            indexing: l2.indexing,
            slices: l2.slices.into(),
            worker_of_slice: (0..l2.slices).map(worker).collect(),
        }
    }

    pub(super) fn sets(&self) -> usize {
        self.sets.count() as usize
    }

    /// How many workers have slices, which can be fewer than were offered.
    pub(super) fn workers(&self) -> usize {
        self.worker_of_slice.iter().max().map_or(1, |&last| usize::from(last) + 1)
    }

    /// The worker that serves a slice.
    pub(super) fn worker(&self, slice: u16) -> usize {
        self.worker_of_slice[usize::from(slice)].into()
    }

    /// A line's home slice, and which of that slice's runs it lies in.
    #[inline]
    fn slice_and_run(&self, line: Line) -> (u64, u64) {
        let run = line.0 >> self.run_bits;
        let (page_in_side, side) = self.sides.hash_divide(run >> self.page_bits);
        let (run_in_slice, column) =
            self.columns.hash_divide(page_in_side << self.page_bits | low_bits(run, self.page_bits));
        (column * self.sides.count() + side, run_in_slice)
    }

    /// A line's home slice, and its set there and in the rest of the column.
    #[inline]
    pub(super) fn slice_and_set(&self, line: Line) -> (u16, u32) {
        let (slice, run) = self.slice_and_run(line);
        (slice as u16, self.sets.index(self.indexing, run << self.run_bits | low_bits(line.0, self.run_bits)) as u32)
    }

    #[inline]
    pub(super) fn dram_address(&self, line: Line) -> DramAddress {
        let (slice, run) = self.slice_and_run(line);
        let (run_in_channel, channel) = self.channels.divide(run * self.slices + slice);
        let row = (run_in_channel << self.run_bits | low_bits(line.0, self.run_bits)) >> self.row_bits;
        DramAddress {
            channel: channel as usize,
            bank: (channel * self.banks.count() + self.banks.hash_divide(row).1) as usize,
            row,
        }
    }
}

fn low_bits(value: u64, bits: u32) -> u64 {
    value & ((1 << bits) - 1)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::types::h100;

    #[test]
    fn sixteen_threads_share_the_slices_if_no_two_need_one_channel() {
        let workers = |setting| AddressMap::new(&h100(&[setting]), 16).workers();
        assert_eq!(["l2.slices=80", "l2.slices=96", "l2.slices=7"].map(workers), [16, 8, 1]);
    }

    #[test]
    fn any_count_of_slices_is_loaded_evenly() {
        for (slices, stride) in [(160, 1), (7, 1), (80, 1), (96, 1), (80, 1024), (160, 80)] {
            let map = AddressMap::new(&h100(&[&format!("l2.slices={slices}")]), 1);
            let mut loads = vec![0; slices];
            (0..slices as u64 * 4000)
                .for_each(|n| loads[usize::from(map.slice_and_set(Line((1 << 39) + n * stride)).0)] += 1);
            assert!(
                loads.iter().all(|load| (3700..4300).contains(load)),
                "{slices} slices, stride {stride}: {loads:?}"
            );
        }
    }
}
