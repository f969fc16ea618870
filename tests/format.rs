//! The `.wtrace` format: what is written is read back, damage is noticed, and released files stay readable.

use crate::random;
use std::{
    fs,
    io::{Seek, Write},
    path::Path,
};

use crate::common::*;
use crate::pipeline::Pipeline;
use proptest::prelude::*;
use warpsim::{
    Config, Simulation, Trace,
    trace::{BulkCopy, Event, Instruction, Launch, Mbarrier, Operand, Operation, Space, StreamOrder, TraceWriter},
};

/// The addresses of active lanes, which are all that an operand promises to keep.
fn essence(mask: u32, operand: &Operand) -> (Vec<u64>, Option<Operand>) {
    let active = |lanes: [u64; 32]| (0..32).filter(move |lane| mask >> lane & 1 == 1).map(move |lane| lanes[lane]);
    let destination = if let Operand::Copy { destination, .. } = operand { Some(*destination) } else { None };
    let addresses = operand.addresses().into_iter().chain(destination).flat_map(active).collect();
    (addresses, operand.addresses().is_none().then(|| operand.clone()))
}

pub(crate) fn assert_holds(trace: &Trace, index: usize, body: impl Fn(&mut Warp, u64)) {
    let kernel = trace.kernel(index).unwrap();
    let (warps, blocks) = (kernel.launch().warps(), kernel.blocks_from(0).map(Result::unwrap).collect::<Vec<_>>());
    assert_eq!(blocks.len() as u64, kernel.launch().blocks());
    for (block, index) in blocks.iter().flat_map(|block| (0..warps).map(move |index| (block, index))) {
        let mut expected = Warp::default();
        body(&mut expected, block.index() * warps as u64 + index as u64);
        let expected = expected.control(Operation::Exit).records.iter();
        let expected: Vec<_> = expected
            .map(|(steps, instruction, mask, operand)| (&steps[..], instruction, *mask, essence(*mask, operand)))
            .collect();
        let found = kernel.warp(block, index).unwrap().map(Result::unwrap);
        assert_eq!(
            found.map(|r| (r.steps, r.instruction, r.mask, essence(r.mask, &r.operand))).collect::<Vec<_>>(),
            expected
        );
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn records_are_read_back(program in random::program(), blocks in 1..20u32, threads in 1..100u32, repeats in 1..30usize) {
        let program = program.repeat(repeats);
        let body = |warp: &mut Warp, id| random::execute(&program, warp, id);
        assert_holds(&kernel(blocks, threads, body), 0, body);
    }
}

#[test]
fn any_block_can_be_started() {
    let trace = kernel(3000, 32, |warp, id| warp.gather(|lane| scatter(id, lane, 0) & !3).done());
    let kernel = trace.kernel(0).unwrap();
    for first in [0, 1, 1499, 2999] {
        let block = kernel.blocks_from(first).next().unwrap().unwrap();
        let record = kernel.warp(&block, 0).unwrap().next().unwrap().unwrap();
        assert_eq!((block.index(), record.operand.addresses().unwrap()[7]), (first, scatter(first, 7, 0) & !3));
    }
}

/// What `tests/golden/v1.wtrace` holds: every kind of record, and warps of more than one piece.
fn golden_body(warp: &mut Warp, id: u64) {
    random::execute(&(0..200).map(|n| scatter(n, 1, 1)).collect::<Vec<_>>(), warp, id);
}

fn write_sample(path: &Path, body: fn(&mut Warp, u64)) -> Trace {
    let mut writer = TraceWriter::create(path).unwrap();
    writer.allocation("in", 0x1000, 4096);
    writer.host_copy(0x1000, 512);
    add_kernel(&mut writer, launch("_Z5firstPf", 2, 64), body);
    add_kernel(&mut writer, Launch::new("second", [1, 2, 1], [1, 1, 1]), |warp, _| warp.load(0x1000, 4).done());
    writer.finish().unwrap()
}

#[test]
fn version_1_marks_are_kept() {
    let trace = Trace::open("tests/golden/v1_marks.wtrace").unwrap();
    let marks =
        trace.launches().map(|Launch { marks, .. }| [marks.warm_up, marks.cycles_guessed, marks.traffic_missing]);
    assert_eq!(Vec::from_iter(marks), [[true, false, false], [false, true, false], [false, false, true]]);
}

#[test]
fn version_1_files_open_whole() {
    let trace = Trace::open("tests/golden/v1.wtrace").unwrap();
    assert_eq!(trace.version(), 1);
    let [Event::Allocation(named), Event::HostCopy { address: 0x1000, bytes: 512 }, Event::Launch(0), Event::Launch(1)] =
        trace.events()
    else {
        panic!("{:?}", trace.events());
    };
    assert_eq!((named.name.as_str(), named.address, named.bytes), ("in", 0x1000, 4096));
    assert_eq!(
        trace.launches().cloned().collect::<Vec<_>>(),
        [launch("_Z5firstPf", 2, 64), Launch::new("second", [1, 2, 1], [1, 1, 1])]
    );
    assert_holds(&trace, 0, golden_body);
    let config = Config::load("tests/golden/v1.toml").unwrap();
    assert_eq!(Simulation::new(&trace, &config).run().unwrap().kernels[0].name, "first");
}

const GOLDEN_PIPELINE: Pipeline = Pipeline { clusters: 2, cluster: 2, stages: 2, tiles: 5 };
const GOLDEN_ORDERS: [StreamOrder; 3] = [
    StreamOrder::Record { stream: 1, event: 9 },
    StreamOrder::Wait { stream: Some(2), event: 9 },
    StreamOrder::Synchronize { stream: None },
];

/// What `tests/golden/v2.wtrace` holds: a pipeline, and the operations of version 2 that it does not use.
fn version_2_body(warp: &mut Warp, id: u64) {
    warp.control(Operation::AwaitPrerequisite);
    GOLDEN_PIPELINE.execute(warp, id);
    warp.strided(Instruction::access(Operation::Store, Space::Cluster, 4), 1 << 24, 4);
    warp.record(
        Instruction::control(Operation::BulkClusterCopy),
        1,
        Operand::Bulk(BulkCopy { bytes: 64, ..BulkCopy::default() }),
    );
    warp.mbarrier(0x400, Mbarrier::ArriveAfterCopies { arrivals: 0, bytes: -1 });
    warp.control(Operation::MatrixCommit).control(Operation::LaunchDependents).control(Operation::Invalidate);
}

fn version_2_launch() -> Launch {
    let mut launch = GOLDEN_PIPELINE.launch();
    launch.is_dependent = true;
    launch
}

#[test]
fn version_2_files_open_whole() {
    let mut writer = TraceWriter::temporary().unwrap();
    GOLDEN_ORDERS.into_iter().for_each(|order| writer.stream_order(order));
    add_kernel(&mut writer, version_2_launch(), version_2_body);
    writer.failed_kernel(launch("lost", 1, 32), "a cause").unwrap();
    for trace in [writer.finish().unwrap(), Trace::open("tests/golden/v2.wtrace").unwrap()] {
        assert_eq!((trace.version(), &trace.events()[..3]), (2, &GOLDEN_ORDERS.map(Event::Order)[..]));
        let [first, second] = Vec::from_iter(trace.launches())[..] else { panic!("{:?}", trace.events()) };
        assert_eq!((first, second.failure.as_deref()), (&version_2_launch(), Some("a cause")));
        assert_holds(&trace, 0, version_2_body);
        let report = Simulation::new(&trace, &Config::load("tests/golden/v1.toml").unwrap()).run().unwrap();
        assert_eq!((report.total.counters.global.bulk_load.requests, report.total.kernels_withheld), (20, 1));
    }
}

#[test]
fn a_cut_or_a_flipped_byte_is_always_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.wtrace");
    // One warp is long enough for a second piece, so that there is a frame of every kind.
    drop(write_sample(&path, |warp, id| {
        (0..if id == 0 { 1200 } else { 1 }).for_each(|_| warp.load(id * 128, 4).await_loads().done());
        warp.sync().store(id * 128, 4).done();
    }));
    assert_damage_is_noticed(&path);
}

/// Cuts the file at `path` short at every byte, and flips every bit.
pub(crate) fn assert_damage_is_noticed(path: &Path) {
    let (whole, config) = (fs::read(path).unwrap(), h100(&["sm.count=2", "l2.size=1MiB"]));
    assert!(whole.len() < 1000);
    let mut file = fs::File::create(path).unwrap();
    for position in 0..whole.len() {
        let flip = |bits: u8| [&whole[..position], &[whole[position] ^ bits], &whole[position + 1..]].concat();
        for damaged in [1, 2, 4, 8, 16, 32, 64, 128, 255].map(flip).into_iter().chain([whole[..position].to_vec()]) {
            file.rewind().and_then(|()| file.write_all(&damaged)).unwrap();
            file.set_len(damaged.len() as u64).unwrap();
            let error =
                warpsim::open(path).and_then(|trace| Simulation::new(&trace, &config).threads(1).run()).unwrap_err();
            assert!(error.is_bad_input() && error.to_string().contains("damaged.wtrace"), "byte {position}: {error}");
        }
    }
}

#[test]
fn the_writer_refuses_what_it_could_not_read_back() {
    let mut writer = TraceWriter::temporary().unwrap();
    let mut kernel = writer.kernel(launch("test", 2, 32)).unwrap();
    let fence = kernel.instruction(Instruction::control(Operation::Fence));
    let site = kernel.site(fence, &[]).unwrap();
    let message = |result: warpsim::Result<()>| result.unwrap_err().to_string();
    assert!(message(kernel.record(0, site, 1, &Operand::None)).contains("call begin_block"));
    kernel.begin_block(1).unwrap();
    assert!(message(kernel.begin_block(0)).contains("rising order"));
    assert!(message(kernel.record(1, site, 1, &Operand::None)).contains("no warp 1"));
    assert!(message(kernel.record(0, site, 1, &Operand::Strided { base: 0, stride: 4 })).contains("cannot take"));
    drop(kernel);
    assert!(message(writer.finish().map(drop)).contains("unfinished"));
}
