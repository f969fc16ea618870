//! Advice and rankings must be true of the instruction that they name.

use serde_json::Value;

use super::{Scratch, exec};
use crate::command::*;

fn remedies(declarations: &str, body: &str, options: &str) -> Vec<String> {
    let scratch = Scratch::new();
    let text = std::fs::read_to_string(scratch.kernel(declarations, body)).unwrap().replace("sm_70", "sm_80");
    let report = json(&exec(&scratch.write("k.ptx", text), &format!("--why --arg u32[1048576] {options}")));
    let said = ["findings", "remarks"].map(|list| report["kernels"][0]["attribution"][list].as_array().unwrap());
    said.into_iter().flatten().map(|finding| finding["remedy"].as_str().unwrap().to_owned()).collect()
}

const TILE: &str = ".shared .align 128 .b8 tile[16384];";

#[test]
fn a_copy_s_conflicts_are_judged_by_its_destination() {
    let copying = |pitch| {
        let place = format!("mov.u32 %r1, tile; mad.lo.u32 %r1, %r0, {pitch}, %r1; mad.wide.u32 %a2, %r0, 16, %a0;");
        remedies(TILE, &format!("{place} cp.async.cg.shared.global [%r1], [%a2], 16; cp.async.wait_all;"), "")
    };
    assert!(copying(256)[0].starts_with("Pad each row of 256 B by 16 B, to 272 B."), "{:?}", copying(256));
    assert!(copying(272).is_empty());
}

#[test]
fn padding_within_a_row_is_not_called_a_row_s() {
    let runs_of_eight =
        "mov.u32 %r1, tile; mad.lo.u32 %r1, %r0, 32, %r1; st.shared.v4.u32 [%r1], {%r0, %r0, %r0, %r0};";
    assert!(remedies(TILE, runs_of_eight, "")[0].contains("pad by 16 B after every 128 B, also inside a row"));
}

#[test]
fn a_prefetch_may_have_a_stride() {
    let striding = |access| remedies("", &format!("mad.wide.u32 %a2, %r0, 128, %a0; {access};"), "").len();
    assert_eq!([striding("prefetch.global.L2 [%a2]"), striding("st.global.u32 [%a2], %r0")], [0, 1]);
}

#[test]
fn the_cure_for_contention_fits_the_atomic() {
    let first = |atomic| {
        let body = format!("{atomic}; st.global.u32 [%a1+128], %r1;");
        remedies("", &body, "--grid 1024 --block 256").remove(0)
    };
    assert!(first("atom.global.exch.b32 %r1, [%a0], %r0").starts_with("Swaps cannot be combined"));
    assert!(first("atom.global.add.u32 %r1, [%a0], 1").starts_with("Only one lane of a warp sends each"));
    assert!(first("atom.global.add.f32 %r1, [%a0], %r0").starts_with("Combine them within the warp"));
}

#[test]
fn few_warps_are_not_cured_by_a_cap_on_registers() {
    let copy = ["pattern", "load f32 a[i]", "store f32 b[i]", "--grid", "8192", "--block", "128"];
    let report = json(&[&copy[..], &["--why", "--registers", "168"]].concat());
    let findings = report["kernels"][0]["attribution"]["findings"].as_array().unwrap();
    let remedy = findings.iter().find(|own| own["kind"] == "too_few_warps").map(|own| own["remedy"].to_string());
    assert!(remedy.is_some_and(|own| own.contains("only makes them spill")), "{findings:?}");
}

#[test]
fn a_sweep_ranks_only_variants_that_do_the_same_job() {
    let scratch = Scratch::new();
    let kernel = scratch.kernel("", "ld.global.u32 %r1, [%a1]; st.global.u32 [%a0], %r1;");
    let sweep = ["sweep", &kernel, "--registers", "32", "--arg", "u32[260]", "--vary", "block=256,64,250,264"];
    let points = json(&sweep)["points"].take();
    let has_speed_up = |point: &Value| point["normalised"]["speedup"].is_number();
    assert_eq!(Vec::from_iter(points.as_array().unwrap().iter().map(has_speed_up)), [true, false, true, false]);
    let text = succeeds(&sweep);
    assert_eq!(text.matches("not the same job").count(), 2, "{text}");
    assert!(
        text.contains("Note on block=264: Out-of-bounds") && text.contains("Note on block=64: It has no"),
        "{text}"
    );
}
