//! CUTracer's NDJSON.

use serde_json::{Value, json};

use crate::*;

/// Too large for a double to hold its last bits.
const BASE: u64 = 1 << 60;

fn metadata() -> Value {
    json!({"type": "kernel_metadata", "mangled_name": "_Z4fillPf", "grid": [2, 1, 1], "block": [64, 1, 1],
           "nregs": 12, "shmem_static": 128, "shmem_dynamic": 256,
           "instructions": {"7": {"sass": "@!P0 LDG.E R2, desc[UR4][R2.64] ;"}, "8": {"sass": "STG.E.64 [R2.64], R4 ;"}}})
}

fn record(launch: u64, warp: u64, opcode: u64, more: Value) -> Value {
    let addresses: Vec<u64> = (0..32).map(|lane| if lane < 16 { BASE + 8 * lane } else { 0 }).collect();
    let mut record = json!({"type": "mem_addr_trace", "ctx": "0x55aa00", "grid_launch_id": launch, "cta": [warp / 2, 0, 0],
                            "warp": warp, "opcode_id": opcode, "pc": "0x70", "addrs": addresses, "timestamp": 1});
    record.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    record
}

fn ndjson(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("{object}\n")).collect()
}

fn sample() -> String {
    ndjson(&[
        metadata(),
        record(0, 3, 7, json!({"active_mask": "0xff"})),
        json!({"type": "reg_trace", "grid_launch_id": 0, "regs": [[0]]}),
        record(0, 3, 7, json!({"type": "mem_value_trace", "is_load": true, "values": [[1]]})),
        record(0, 0, 8, json!({"active_mask": "0xffff"})),
    ])
}

#[test]
fn records_take_their_opcode_from_the_table_and_count_once() {
    let report = results(sample());
    let (load, store) = (&report.counters.global.load, &report.counters.global.store);
    assert_eq!((report.name.as_str(), load.requests, load.bytes_used, load.transactions), ("fill", 1, 32, 2));
    assert_eq!((store.bytes_used, store.transactions), (128, 4));
    assert_eq!(open(sample()).unwrap().launches().next().unwrap().shared_bytes, Some(384));
    let frames: Vec<_> =
        sample().split_inclusive('\n').map(|line| zstd::encode_all(line.as_bytes(), 0).unwrap()).collect();
    assert_eq!(results(frames.concat()), report);
}

#[test]
fn early_and_bare_records_are_filled_in() {
    let early =
        results(ndjson(&[record(0, 5, 1, json!({"type": "mem_trace", "pc": 112, "sass": "LDG.E.U8 R0, [R2]"}))]));
    assert_eq!((early.counters.global.load.lane_accesses, early.counters.global.load.bytes_used), (16, 16));
    assert_noted(&early, "no dimensions");
    let fields = json!({"type": "mem_value_trace", "is_load": false, "access_size": 8, "mem_space": 3});
    let bare = results(ndjson(&[record(0, 0, 1, fields)]));
    assert_eq!(bare.counters.global.store.bytes_used, 128);
    assert_noted(&bare, "no SASS");
}

#[test]
fn a_folder_runs_in_the_order_of_its_launches() {
    let launch = |id| ndjson(&[record(id, 0, 1, json!({"sass": "LDG.E R0, [R2]"}))]).into_bytes();
    let folder = folder_with(&[
        ("kernel_aa_iter0_late.ndjson", &launch(10)),
        ("kernel_bb_iter0_early_one.ndjson", &launch(9)),
        ("kernel_bb_iter0_early_one.ndjson.zst", &zstd::encode_all(&launch(9)[..], 0).unwrap()),
        ("cutracer_kernel_events_1.ndjson", b"{\"type\":\"kernel_launch\"}\n"),
    ]);
    let reports = all_results(&warpsim::open(folder.path()).unwrap());
    assert_eq!(reports.iter().map(|report| report.name.as_str()).collect::<Vec<_>>(), ["early_one", "late"]);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let text = sample();
    assert_refused(open(&text[..text.len() - 30]), "sample:5: the record is cut off");
    assert_refused(open(text.replacen(",0,0],\"timestamp", "],\"timestamp", 1)), "sample:2: the record is malformed");
    assert_refused(open(text.replace("0xffff", "all")), "sample:5: `active_mask` takes a number");
    assert_refused(open(text.replace("[2,1,1]", "[1,1,1]")), "sample:2: the block is outside");
    assert_refused(open(text.replace("mem_", "other_")), "valid but has no memory records");
}
