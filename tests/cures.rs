//! A finding's gain is that of the kernel as it would be rewritten, and every launch has a verdict.

use serde_json::{Value, json};

use crate::command::*;

/// Statements are parted by `;`.
fn kernel(statements: &str, options: &str) -> Value {
    let words = ["pattern"].into_iter().chain(statements.split(';')).chain(options.split_whitespace());
    json(&Vec::from_iter(words))["kernels"][0].take()
}

fn number(value: &Value, pointer: &str) -> f64 {
    value.pointer(pointer).and_then(Value::as_f64).unwrap_or_else(|| panic!("no {pointer} in {value}"))
}

#[track_caller]
fn assert_near(own: f64, expected: f64, share: f64) {
    assert!((own / expected - 1.0).abs() <= share, "{own} is not within {share} of {expected}");
}

const GRID: &str = "--grid 2048 --block 256";

#[test]
fn a_gain_is_that_of_the_rewritten_kernel() {
    let pairs = [
        ("strided", "load f32 a[8 * i]; store f32 b[i]", "load f32 a[i]; store f32 b[i]", GRID, GRID),
        ("scattered", "load f32 a[random(524288)]; store f32 b[i]", "load f32 a[i]; store f32 b[i]", GRID, GRID),
        (
            "bank_conflict",
            "load shared f32 t[lane * 32 + n] for n in 0..4",
            "load shared f32 t[lane * 33 + n] for n in 0..4",
            GRID,
            GRID,
        ),
        ("constant_divergence", "load const f32 t[lane]", "load const f32 t[0]", GRID, GRID),
        (
            "atomic_contention",
            "atomic f32 a[0]",
            "atomic f32 a[0] if tid == 0",
            "--grid 256 --block 256",
            "--grid 256 --block 256",
        ),
        (
            "short_threads",
            "load f32 a[i]; store f32 b[i]",
            "load f32x4 a[i]; store f32x4 b[i]",
            "--grid 8192 --block 256",
            GRID,
        ),
        (
            "serial_loads",
            "load f32 dependent a[n * 33792 + i] for n in 0..32",
            "for m in 0..8 { load f32 a[(4 * m + n) * 33792 + i] for n in 0..4; compute 1 }",
            "--grid 132 --block 256",
            "--grid 132 --block 256",
        ),
        (
            "last_wave",
            "compute 2000",
            "compute 2030",
            "--grid 134 --block 1024 --registers 64",
            "--grid 132 --block 1024 --registers 64",
        ),
    ];
    for (kind, before, after, launch, launch_after) in pairs {
        let before = kernel(before, &format!("{launch} --why"));
        let findings = before["attribution"]["findings"].as_array().unwrap();
        let finding = findings.iter().find(|own| own["kind"] == kind).unwrap_or_else(|| panic!("{kind}: {findings:?}"));
        let (now, then) = (number(&before, "/microseconds"), number(&kernel(after, launch_after), "/microseconds"));
        assert_near(number(finding, "/speedup"), now / then, 0.2);
        assert_near(number(finding, "/microseconds") * number(finding, "/speedup"), now, 1e-9);
        assert!(findings.is_sorted_by_key(|own| -number(own, "/speedup")), "{findings:?}");
        assert!(findings.iter().all(|own| number(own, "/speedup") >= 1.03), "{findings:?}");
    }
}

#[test]
fn more_blocks_are_no_cure_for_a_queue_of_atomics() {
    let findings = kernel("atomic f32 a[0]", "--grid 32 --block 256 --why")["attribution"]["findings"].take();
    assert_eq!([&findings[0]["kind"], &findings[1]], [&json!("atomic_contention"), &Value::Null]);
}

#[test]
fn a_cure_that_gains_nothing_is_no_finding() {
    let hidden = "load f32x4 a[i]; store shared f32 t[2 * tid]; store f32x4 b[i]";
    let kernel = kernel(hidden, "--grid 8192 --block 256 --why");
    assert!(number(&kernel, "/shared/conflicts") > 0.0);
    assert_eq!(kernel["attribution"]["findings"], json!([]));
}

#[test]
fn trials_change_no_other_result_and_do_not_depend_on_threads() {
    let run = |options: &str| {
        let words = "exec examples/ptx/overlap.sm_90a.ptx --registers 32 --kernel overlap_shared --kernel overlap_global \
                     --kernel overlap_shared --grid 2200 --block 256 --arg f32[563209] --arg f32[563200]";
        json(&Vec::from_iter(words.split_whitespace().chain(options.split_whitespace())))["kernels"].take()
    };
    let (plain, mut why) = (run(""), run("--why --threads 1"));
    assert!(why == run("--why --threads 3"));
    assert!(why[2]["attribution"]["findings"][0]["speedup"].is_number());
    why.as_array_mut().unwrap().iter_mut().for_each(|own| _ = own.as_object_mut().unwrap().remove("attribution"));
    assert!(why == plain);
}

#[test]
fn a_kernel_that_reads_what_the_last_one_wrote_can_be_fused() {
    use crate::common::*;
    let findings = |shift: u64| {
        let mut writer = warpsim::trace::TraceWriter::temporary().unwrap();
        for (from, to) in [(0, 1 << 30), ((1 << 30) + shift, 2 << 30)] {
            add_kernel(&mut writer, launch("step", 512, 256), |warp, id| {
                warp.load(from + 128 * id, 4).await_loads().store(to + 128 * id, 4).done()
            });
        }
        let report = warpsim::Simulation::new(&writer.finish().unwrap(), &h100(&[])).attribute().run().unwrap();
        let findings = report.kernels[1].attribution.clone().unwrap().findings;
        (
            report.total.microseconds,
            report.kernels[0].microseconds,
            findings.into_iter().find(|own| own.kind == "unfused"),
        )
    };
    let (both, first, fused) = findings(0);
    assert_near(fused.unwrap().speedup, both / first, 0.05);
    assert_eq!(findings(128).2, None);
}

#[test]
fn the_verdict_has_rates_and_a_roof() {
    let computing = kernel("load f32 a[i]; compute 1000; store f32 b[i]", "--grid 1056 --block 256 --registers 24");
    let (flops, time) = (1056.0 * 256.0 * 2001.0, number(&computing, "/microseconds"));
    assert_near(number(&computing, "/flops/fp32"), flops, 1e-3);
    assert_near(number(&computing, "/roofline/gigaflops_per_second"), flops / time / 1e3, 1e-3);
    assert_near(number(&computing, "/roofline/roof_gigaflops_per_second"), 132.0 * 128.0 * 2.0 * 1.98, 1e-9);
    assert!(
        number(&computing, "/bound/fp32") > 0.8 && computing["bound"]["fp64"] == 0.0 && computing["registers"] == 24
    );

    let adding = kernel("load f32 a[i]; load f32 b[i]; store f32 c[i]", GRID);
    assert_near(number(&adding, "/roofline/flops_per_byte"), 1.0 / 8.0, 1e-3);
    assert_near(number(&adding, "/roofline/roof_gigaflops_per_second"), 3352.0 / 8.0, 1e-3);
}

#[test]
fn an_addition_counts_once_and_survives_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("k.wtrace").display().to_string();
    let words =
        "exec examples/ptx/overlap.sm_90a.ptx --registers 32 --kernel overlap_global --arg f32[41] --arg f32[32] -o";
    succeeds(&Vec::from_iter(words.split(' ').chain([&*path])));
    assert_eq!(json(&["run", &path])["kernels"][0]["flops"], json!({"fp32": 32 * 10, "fp64": 0, "tensor": 0}));
}
