//! Who is charged for what, and what is found.

use crate::command::*;
use crate::common::*;
use serde_json::{Value, json};
use warpsim::{Simulation, trace::TraceWriter};

/// Statements are parted by `;`, and come before the options.
fn attribution(statements: &str, options: &str) -> Value {
    let arguments: Vec<_> =
        ["pattern", "--why"].into_iter().chain(statements.split(';')).chain(options.split_whitespace()).collect();
    json(&arguments)["kernels"][0]["attribution"].take()
}

fn column(parts: &Value, pointer: &str) -> Value {
    parts.as_array().unwrap().iter().map(|part| part.pointer(pointer).unwrap().clone()).collect()
}

/// The findings, and then the remarks.
fn said(attribution: &Value) -> Value {
    ["findings", "remarks"].into_iter().flat_map(|list| attribution[list].as_array().unwrap().clone()).collect()
}

fn recorded(name: &str) -> Value {
    json(&["run", &format!("traces/h100/{name}.wtrace"), "--why"])["kernels"][0]["attribution"].take()
}

#[test]
fn a_stall_is_charged_to_the_load_that_was_awaited() {
    let lines =
        attribution("load f32 near[i]; compute 1; load f32 far[i]; load f32 near[i]; store f32 out[i]", "")["lines"]
            .take();
    assert_eq!(column(&lines, "/line"), json!([1, 3, 4, 5]));
    let stalls = column(&lines, "/stall_cycles");
    assert_eq!([0, 1, 2, 3].map(|line| stalls[line].as_u64().unwrap() > 400), [true, true, false, false], "{stalls}");
}

#[test]
fn write_backs_are_charged_to_the_array_that_was_written() {
    let statements = "store f32 out[i]; load f32 dependent in[n * 65536 + i] for n in 0..8";
    let arrays = attribution(statements, "--grid 256 --block 256 --set l2.size=640KiB")["arrays"].take();
    assert_eq!(
        (column(&arrays, "/name"), column(&arrays, "/dram_write_bytes")),
        (json!(["out", "in"]), json!([256 << 10, 0]))
    );
}

#[test]
fn an_instruction_can_reach_two_arrays_and_a_later_allocation_replaces_an_earlier() {
    let mut writer = TraceWriter::temporary().unwrap();
    writer.allocation("a", 0, 256);
    writer.allocation("b", 256, 128);
    for next in ["c", "unused"] {
        add_kernel(&mut writer, launch("read", 1, 128), |warp, id| warp.load(id * 128, 4).done());
        writer.allocation(next, 128, 256);
    }
    let report = Simulation::new(&writer.finish().unwrap(), &h100(&[])).attribute().run().unwrap();
    let requests = |kernel: usize| {
        let arrays = &report.kernels[kernel].attribution.as_ref().unwrap().arrays;
        arrays.iter().map(|array| format!("{} {}", array.name, array.cost.requests)).collect::<Vec<_>>()
    };
    assert_eq!([requests(0), requests(1)], [vec!["a 2", "b 1", "128 B at 0x180 1"], vec!["512 B at 0x0 2", "c 2"]]);
}

#[test]
fn misses_are_split_by_cause() {
    let options = "--misses --set l1.size=4KiB --set l1.reserved=0B --set shared.in_l1=false --set l1.indexing=linear";
    let causes = |hint: &str, lines: u32, stride: u32| {
        let statement = format!("load f32 {hint} dependent a[n % {lines} * 32 * {stride}] for n in 0..2 * {lines}");
        attribution(&statement, options)["total"]["miss_causes"]["l1"].take()
    };
    let expected = |[first_touch, capacity, conflict, bypassed]: [u32; 4]| json!({"first_touch": first_touch, "capacity": capacity, "conflict": conflict, "bypassed": bypassed});
    assert_eq!(causes("", 32, 1), expected([32, 0, 0, 0]));
    assert_eq!(causes("", 40, 1), expected([40, 40, 0, 0]));
    assert_eq!(causes("", 5, 8), expected([5, 0, 5, 0]));
    assert_eq!(causes("cg", 5, 1), expected([0, 0, 0, 10]));
}

#[test]
fn known_faults_are_found() {
    let faults = [
        ("copy_read_stride_2", "strided", "stride of 8 B"),
        ("copy_read_stride_32", "strided", "stride of 128 B"),
        ("copy_write_stride_2", "strided", "Stores of 4 B with a stride of 8 B"),
        ("float3_array", "strided", "stride of 12 B"),
        ("transpose_naive", "strided", "stride of 4,096 B"),
        ("gather_4mib", "scattered", "sectors where 4.0 would do"),
        ("spmv_row_per_thread", "scattered", "\"line\":98"),
        ("transpose_tiled", "bank_conflict", "128 B by 4 B, to 132 B"),
        ("ldmatrix_conflicting", "bank_conflict", "128 B by 16 B, to 144 B"),
        ("reduce_interleaved", "bank_conflict", "by 4 B"),
        ("banks_32bit_stride_32", "bank_conflict", "32.0 passes"),
        ("store_rows_same_address", "same_address", "thread's number"),
        ("histogram_global", "atomic_contention", "within 1 KiB"),
        ("local_array_scattered", "local_memory", "registers"),
        ("overlap_global", "already_merged", "will not save traffic"),
        ("overlap_l2_only", "bypassed_reuse", ".cg"),
        ("hide_latency_1_warp", "too_few_warps", "132 blocks"),
        ("l1_reread_256kib", "working_set", "256 KiB would miss 25.0%"),
        ("l2_reread_40mib", "working_set", "just over L2"),
    ];
    for (name, kind, words) in faults {
        let findings = said(&recorded(name));
        let matches = |finding: &Value| finding["kind"] == kind && finding.to_string().contains(words);
        assert!(findings.as_array().unwrap().iter().any(matches), "{name}: {findings:#}");
    }
}

#[test]
fn clean_kernels_get_no_advice() {
    let clean = "empty copy_async copy_broadcast copy_vec4_64mib store_rows transpose_padded ldmatrix_padded \
                 banks_128bit_stride_1 nbody horner_f32 horner_f64 torch_add_bias torch_softmax overlap_global chase_l2";
    clean.split_whitespace().for_each(|name| assert_eq!(recorded(name)["findings"], json!([]), "{name}"));
    for name in ["copy", "copy_offset_1", "scale_in_place"] {
        assert_eq!(column(&recorded(name)["findings"], "/kind"), json!(["short_threads"]), "{name}");
    }
}

#[test]
fn a_remedy_removes_its_finding() {
    let kinds = |statements: &str, options: &str| {
        column(&attribution(statements, &format!("--grid 1056 --block 256 {options}"))["findings"], "/kind")
    };
    let column_of = |pitch| format!("load shared f64 tile[lane * {pitch} + n] for n in 0..16");
    assert!(attribution(&column_of(48), "")["findings"][0]["remedy"].as_str().unwrap().contains("384 B by 8 B"));
    assert_eq!([kinds(&column_of(48), ""), kinds(&column_of(49), "")], [json!(["bank_conflict"]), json!([])]);
    let stream = "load f32 a[n * 270336 + i] for n in 0..4";
    assert_eq!([kinds(stream, "--set l1.mshr.entries=8"), kinds(stream, "")], [json!(["mshrs_exhausted"]), json!([])]);
    let table = |space| format!("load {space} f32 table[lane] for n in 0..8");
    assert_eq!([kinds(&table("const"), ""), kinds(&table("shared"), "")], [json!(["constant_divergence"]), json!([])]);
}

#[test]
fn a_finding_names_the_real_cause() {
    let cases = [
        ("load f32 a[i] if i % 8 == 0", "", "sparse"),
        ("load f32 a[i * 32]", "--grid 4", "strided"),
        ("load f32 a[0]", "--gpu gtx480", "generation_rule"),
        ("load f32 a[31 - i]", "--gpu 8800gtx", "generation_rule"),
        ("load f32 a[i ^ 1]", "--gpu 8800gtx", "generation_rule"),
        ("load f32 a[i + 1]", "--gpu 8800gtx", "misaligned"),
        ("atomic f32 a[i * 32]", "--grid 1024 --block 256", "strided"),
        ("load f32 a[i + n] for n in 0..10", "--grid 1024 --block 256 --set l1.mshr.merge=false", "unmerged"),
    ];
    for (statement, options, kind) in cases {
        assert_eq!(said(&attribution(statement, options))[0]["kind"], kind, "{statement}");
    }
    assert_eq!(attribution("atomic u32 a[i % 65536]", "--grid 1024 --block 256")["findings"], json!([]));
}

#[test]
fn a_long_table_keeps_the_instructions_that_findings_name() {
    let name = "extra/bitonic_sort";
    let (finding, text) =
        (recorded(name)["findings"][0].take(), succeeds(&["run", &format!("traces/h100/{name}.wtrace"), "--why"]));
    assert!(text.contains(&format!("\n  {:04x} ", finding["pc"].as_u64().unwrap())), "{text}");
    assert!(finding["evidence"].as_str().unwrap().contains("instructions, of which this is the costliest"));
}

#[test]
fn explain_tells_what_the_counters_count() {
    let story = |options: &[&str]| succeeds(&[&["explain", "traces/h100/overlap_one_warp.wtrace"], options].concat());
    let sectors = |story: &str, outcome: &str| {
        story
            .lines()
            .filter(|line| line.contains(" lane") && line.contains(outcome))
            .map(|line| line.matches('|').count() + 1)
            .sum()
    };
    let counts = |story: &str| -> [usize; 2] { [sectors(story, "miss: "), sectors(story, "merged: ")] };
    assert_eq!([counts(&story(&[])), counts(&story(&["--set", "l1.mshr.merge=false"]))], [[6, 42], [48, 0]]);
    assert!(story(&["--set", "l1.mshr.entries=1"]).contains("no free MSHR entry"));
    assert_eq!(counts(&story(&["--skip", "9", "--steps", "1"])), [1, 4]);
    let crowd = succeeds(&["explain", "traces/h100/overlap_global.wtrace", "--block", "2000", "--warp", "3"]);
    assert!(crowd.contains("block 2000 warp"), "{crowd}");
    for (option, cure) in [("--block=1", "no block 1"), ("--warp=1", "warps 0 to 0"), ("--skip=12", "only 12 steps")] {
        assert!(refuses(&["explain", "traces/h100/overlap_one_warp.wtrace", option]).contains(cure), "{option}");
    }
}

#[test]
fn many_kernels_open_with_a_ranked_table() {
    let mut writer = TraceWriter::temporary().unwrap();
    for (name, loads) in [("short", 1), ("long", 9), ("middle", 4)] {
        add_kernel(&mut writer, launch(name, 1, 32), |warp, _| {
            (0..loads).for_each(|n| warp.load((loads * 99 + n) << 12, 4).await_loads().done())
        });
    }
    let text = Simulation::new(&writer.finish().unwrap(), &h100(&[])).run().unwrap().to_string();
    let names: Vec<_> = text.lines().skip(6).take(3).map(|row| row.split_whitespace().next().unwrap()).collect();
    assert_eq!(names, ["long", "middle", "short"], "{text}");
}

#[test]
fn atomics_that_still_queue_at_the_end_are_found() {
    let findings = attribution("atomic u32 bins[random(16)]", "--grid 1024 --block 256")["findings"].take();
    assert!(findings[0]["kind"] == "atomic_contention" && findings[0]["cost"].as_f64() > Some(0.5), "{findings}");
}
