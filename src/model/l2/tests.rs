use super::*;
use crate::{
    model::{
        observer::Unobserved,
        types::{Origin, ReplyTo, Request, h100},
    },
    stats::Lookups,
};

/// One slice of one set of four ways, with instant ports, over a DRAM that takes 300 cycles.
const SETTINGS: [&str; 16] = [
    "l2.slices=1",
    "l2.partitions=1",
    "l2.ways=4",
    "l2.size=512B",
    "l2.latency_cycles=80",
    "l2.request_cycles=0",
    "l2.read_sector_cycles=0",
    "l2.write_sector_cycles=0",
    "l2.fill_sector_cycles=0",
    "l2.coalescer.requests=1",
    "dram.latency_cycles=300",
    "dram.row_miss_cycles=0",
    "dram.row_cycles=0",
    "dram.read_activate_cycles=0",
    "dram.refresh_cycles=0",
    "dram.gigabytes_per_second=1000000",
];
const TWO_PARTITIONS: [&str; 5] =
    ["l2.slices=2", "l2.partitions=2", "l2.size=1KiB", "l2.fill=32B", "l2.fabric.latency_cycles=180"];
/// The H100's first GPC lies in the first partition, and its second in the other.
const SM_OF_PARTITION: [u16; 2] = [0, 16];

struct Bench {
    l2: L2,
    dram: Dram,
    counters: Counters,
}

impl Bench {
    fn new(settings: &[&str]) -> Self {
        let gpu = h100(&[&SETTINGS, settings].concat());
        let map = AddressMap::new(&gpu, 1);
        Self { l2: L2::new(&gpu, &map, 0, false), dram: Dram::new(&gpu, map), counters: Counters::default() }
    }

    /// Returns the latency. Every line's home is slice 0.
    fn serve(&mut self, sm: u16, time: u64, line: u64, sectors: u8, command: Command) -> (u64, Served) {
        let time = Cycle(time);
        let line = Line(line);
        let sectors = Sectors(sectors);
        let request =
            Request { time, line, sectors, command, reply_to: ReplyTo::NEW_CREDIT, origin: Origin::default() };
        let out = L2Outputs { dram: &mut self.dram, counters: &mut self.counters, observer: &mut Unobserved };
        let packet = Packet { request, sm, home_slice: 0, set: 0 };
        let response = self.l2.serve(&packet, self.l2.route(&packet), out);
        (response.leaves - time, response.served)
    }

    fn read(&mut self, sm: u16, time: u64, line: u64, sectors: u8) -> (u64, Served) {
        self.serve(sm, time, line, sectors, Command::Read { fill: Fill(0) })
    }

    fn write(&mut self, line: u64, mask: u64, partial: u8) {
        self.serve(0, 0, line, 1, Command::Write { mask: WriteMask(mask), partial: Sectors(partial) });
    }
}

#[test]
fn a_read_misses_then_merges_then_hits() {
    let mut bench = Bench::new(&[]);
    let served = [0, 100, 300].map(|time| bench.read(0, time, 7, 1));
    assert_eq!(served, [(380, Served::Dram), (280, Served::Merged), (80, Served::Hit)]);
    assert_eq!(bench.counters.l2.read, Lookups::of(1, 1, 1));
}

#[test]
fn a_miss_fetches_a_whole_fill() {
    let mut bench = Bench::new(&["l2.fill=64B"]);
    bench.read(0, 0, 7, 0b0001);
    assert_eq!([0b0010, 0b0100].map(|sectors| bench.read(0, 1000, 7, sectors).1), [Served::Hit, Served::Dram]);
}

#[test]
fn the_least_recently_used_line_is_evicted() {
    let mut bench = Bench::new(&[]);
    [0, 1, 2, 3, 0, 4].into_iter().for_each(|line| _ = bench.read(0, 0, line, 1));
    assert_eq!([0, 1].map(|line| bench.read(0, 1000, line, 1).1), [Served::Hit, Served::Dram]);
}

#[test]
fn a_miss_without_an_mshr_entry_waits_for_a_fill() {
    let mut bench = Bench::new(&["l2.mshr.entries=2"]);
    assert_eq!([0, 1, 2].map(|line| bench.read(0, 0, line, 1).0), [380, 380, 680]);
}

#[test]
fn equal_reads_of_one_gpc_share_a_response() {
    let mut bench = Bench::new(&["l2.coalescer.requests=2"]);
    [0, 1, 2, 16].into_iter().for_each(|sm| _ = bench.read(sm, 0, 7, 1));
    assert_eq!((bench.counters.l2.read_requests, bench.counters.l2.coalesced_sectors), (3, 1));
}

#[test]
fn the_far_partition_keeps_a_copy_until_the_line_is_written() {
    let mut bench = Bench::new(&TWO_PARTITIONS);
    let far = SM_OF_PARTITION[1];
    bench.write(7, 0xffff, 0);
    assert_eq!(
        [1000, 2000].map(|time| bench.read(far, time, 7, 1)),
        [(260, Served::OtherPartition), (80, Served::Hit)]
    );
    bench.write(7, 0xffff, 0);
    assert_eq!(bench.read(far, 3000, 7, 1).1, Served::OtherPartition);
}

#[test]
fn one_dirty_line_too_many_is_written_back() {
    let mut bench = Bench::new(&["l2.dirty_share=0.5"]);
    (0..3).for_each(|line| bench.write(line, 0xffff, 0));
    assert_eq!(bench.l2.end_launch().total().dram.write_sectors, 1);
}

#[test]
fn only_a_sector_that_stays_partly_written_is_read_before_its_write_back() {
    let reads = |second_half| {
        let mut bench = Bench::new(&[]);
        [0x00ff, second_half].into_iter().for_each(|mask| bench.write(0, mask, 1));
        (1..=4).for_each(|line| _ = bench.read(0, 0, line, 1));
        bench.l2.end_launch().total().dram.partial_write_read_sectors
    };
    assert_eq!([0xff00, 0x0f00].map(reads), [0, 1]);
}

#[test]
fn atomics_on_one_address_take_turns() {
    let mut bench = Bench::new(&["l2.atomic_sector_cycles=2", "l2.atomic_repeat_cycles=2"]);
    bench.write(7, 0xffff, 0);
    let warp = Command::Atomic { passes: 32, is_float: false };
    assert_eq!([(); 3].map(|()| bench.serve(0, 1000, 7, 1, warp).0), [80, 144, 208]);
}
