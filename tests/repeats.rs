//! A launch that repeats is stored once, and is read back as it was written.

use std::path::Path;

use crate::{
    command::succeeds,
    common::*,
    format::{assert_damage_is_noticed, assert_holds},
    random,
};
use proptest::prelude::*;
use warpsim::{
    Simulation, Trace,
    trace::{Instruction, Launch, Operand, Operation, Space, TraceWriter},
};

type Body = Box<dyn Fn(&mut Warp, u64)>;

/// Checks that each launch is read back, and returns what each repeats.
fn repeats_in(trace: &Trace, bodies: &[Body]) -> Vec<Option<usize>> {
    bodies.iter().enumerate().for_each(|(index, body)| assert_holds(trace, index, body));
    (0..bodies.len()).map(|index| trace.repeats(index)).collect()
}

fn write(mut writer: TraceWriter, launch: &Launch, bodies: &[Body]) -> Trace {
    bodies.iter().for_each(|body| add_kernel(&mut writer, launch.clone(), body));
    writer.finish().unwrap()
}

fn repeats_among(blocks: u32, bodies: &[Body]) -> Vec<Option<usize>> {
    repeats_in(&write(TraceWriter::temporary().unwrap(), &launch("layer", blocks, 64), bodies), bodies)
}

/// One load reads two arrays in turn, as when tensors are joined. A bulk copy reads the weights.
fn layer(first: u64, second: u64, weights: u64, rounds: u64) -> Body {
    Box::new(move |warp, id| {
        for round in 0..rounds {
            warp.load([first, second][round as usize % 2] + (id * rounds + round) * 128, 4).await_loads();
        }
        let rows = Operand::Range { address: weights + id * 64, bytes: 64, rows: 4, pitch: 4096 };
        warp.record(Instruction::control(Operation::BulkLoad), 1, rows).store(0x7000_0000 + id * 128, 4);
    })
}

fn layers(count: u64, rounds: u64) -> Vec<Body> {
    (0..count).map(|n| layer((1 + n) << 32, (100 - n) << 32, (200 << 32) + n * 0x1230, rounds)).collect()
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn any_launch_can_be_repeated(program in random::program(), other in random::program(), blocks in 1..8u32) {
        let body = |program: &Vec<u64>| -> Body {
            let program = program.clone();
            Box::new(move |warp, id| random::execute(&program, warp, id))
        };
        prop_assert_eq!(repeats_among(blocks, &[body(&program), body(&other), body(&program)])[2], Some(0));
    }
}

#[test]
fn a_repeat_takes_a_few_bytes_and_is_compared_in_parts() {
    // Enough records and chunks for two threads, and warps of several pieces.
    let [one, three] = [1, 3].map(|count| {
        let bodies = layers(count, 1200);
        let trace = write(TraceWriter::temporary().unwrap(), &launch("layer", 60, 64), &bodies);
        assert_eq!(repeats_in(&trace, &bodies), [None, Some(0), Some(0)][..count as usize]);
        (trace.version(), trace.file_bytes())
    });
    assert!((one.0, three.0) == (2, 3) && three.1 < one.1 + 200, "{one:?} {three:?}");
}

#[test]
fn any_difference_but_a_move_of_global_arrays_is_stored() {
    let shared = Instruction::access(Operation::Load, Space::Shared, 4);
    let body = |moved: u64, offset: u64, last_lane: u64| -> Body {
        let shared = shared.clone();
        Box::new(move |warp, id| {
            warp.load(id * 128 + if id == 100 { moved } else { 0 }, 4).strided(shared.clone(), offset, 4);
            warp.gather(|lane| (scatter(id, lane, 0) & 0xff00) + if (id, lane) == (199, 31) { last_lane } else { 0 });
        })
    };
    let bodies = [body(0, 0, 0), body(4, 0, 0), body(0, 4, 0), body(0, 0, 256), body(0, 4, 0), body(0, 0, 0)];
    assert_eq!(repeats_among(100, &bodies), [None, None, None, None, Some(2), Some(0)]);
}

#[test]
fn a_repeat_replays_as_if_it_were_stored() {
    let (bodies, config) = (layers(3, 6), h100(&[]));
    let [repeated, stored] = [["a", "a", "a"], ["a", "b", "c"]].map(|names| {
        let mut writer = TraceWriter::temporary().unwrap();
        names.iter().zip(&bodies).for_each(|(name, body)| add_kernel(&mut writer, launch(name, 300, 64), body));
        let trace = writer.finish().unwrap();
        let report = Simulation::new(&trace, &config).run().unwrap();
        (trace.repeats(2), format!("{:?}", report.total.counters.global), report.total.counters.l2.read)
    });
    assert_eq!((repeated.0, stored.0), (Some(0), None));
    assert_eq!((repeated.1, repeated.2), (stored.1, stored.2));
}

fn write_golden(path: &Path) -> Trace {
    write(TraceWriter::create(path).unwrap(), &launch("layer", 2, 64), &layers(3, 4))
}

#[test]
fn version_3_files_open_whole() {
    let trace = Trace::open("tests/golden/v3.wtrace").unwrap();
    assert_eq!((trace.version(), repeats_in(&trace, &layers(3, 4))), (3, vec![None, Some(0), Some(0)]));
    let listing = succeeds(&["info", "tests/golden/v3.wtrace"]);
    assert!(listing.contains("3 kernels (2 stored as repeats)") && listing.contains("layer (repeats 0)"), "{listing}");
}

#[test]
fn damage_to_a_repeat_is_noticed() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.wtrace");
    drop(write_golden(&path));
    assert_damage_is_noticed(&path);
}

#[test]
fn converting_a_wtrace_keeps_all_of_it() {
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy.wtrace");
    for name in ["golden/v1", "golden/v2", "golden/v3", "fixtures/libraries/cublas_multicast"] {
        let path = format!("tests/{name}.wtrace");
        let [before, after] = [Trace::open(&path).unwrap(), warpsim::convert(&path, &copy).unwrap()];
        assert!(before.events() == after.events() && before.launches().eq(after.launches()), "{name}");
        assert_eq!(before.repeats(2), after.repeats(2));
        assert_eq!(succeeds(&["dump", &path]), succeeds(&["dump", copy.to_str().unwrap()]), "{name}");
    }
}
