//! Races and reads of unwritten memory: each is found, and its cure ends the alarm.

use serde_json::{Value, json};

use super::{Scratch, exec};
use crate::command;

/// `%r1` is the thread's word of `tile`, and `%r2` that of the thread whose number differs by `partner` in its bits.
fn sharing(partner: u32, body: &str) -> String {
    format!(
        "mov.u32 %r9, tile; mad.lo.u32 %r1, %r0, 4, %r9; xor.b32 %r2, %r0, {partner}; mad.lo.u32 %r2, %r2, 4, %r9; {body}"
    )
}

fn kernel(body: &str, options: &str) -> Value {
    let declarations = ".shared .align 16 .b8 tile[256]; .shared .align 8 .b64 phase;";
    let options = format!("--arg d=u32[4096] {options}");
    command::json(&exec(&Scratch::new().kernel(declarations, body), &options))["kernels"][0].take()
}

fn races(body: &str, options: &str) -> usize {
    kernel(body, options)["races"].as_array().unwrap().len()
}

/// `body` races as it is, and does not with any of the `cures` in place of `CURE`.
#[track_caller]
fn cured_by(body: &str, options: &str, cures: &[&str], failures: &[&str]) {
    for failure in [""].iter().chain(failures) {
        assert!(races(&body.replace("CURE", failure), options) > 0, "`{failure}` hides the race");
    }
    for cure in cures {
        let kernel = kernel(&body.replace("CURE", cure), options);
        assert_eq!(kernel["races"], json!([]), "with `{cure}`");
    }
}

const STORE: &str = "st.shared.u32 [%r1], %r0;";
const LOAD: &str = "ld.shared.u32 %r3, [%r2]; st.global.u32 [%a1], %r3;";

#[test]
fn a_race_names_both_lines_and_both_threads() {
    let kernel = kernel(&sharing(32, &format!("{STORE}\n{LOAD}")), "--block 64");
    let access = |operation: &str, line: u32, thread: u32| json!([operation, line, [thread, 0, 0], [0, 0, 0]]);
    let told = |own: &Value| json!([own["operation"], own["line"], own["thread"], own["block"]]);
    let race = &kernel["races"][0];
    assert_eq!([told(&race["access"]), told(&race["other"])], [access("store", 4, 32), access("load", 5, 0)]);
    assert_eq!(
        json!([race["space"], race["array"], race["offset"], race["count"]]),
        json!(["shared", "tile", 128, 64])
    );
    let note = "Race in shared memory: nothing orders the load at k.ptx:5 by thread 0 of block 0 and the store at k.ptx:4 by \
                thread 32 of block 0, which meet at byte 128 of `tile`. It is the first of 64 in 1 block.";
    assert_eq!(kernel["notes"][0], note);
}

#[test]
fn warps_need_a_barrier_of_the_block_and_lanes_one_of_the_warp() {
    let by_mbarrier = "mbarrier.arrive.shared.b64 %a2, [phase]; again: mbarrier.test_wait.shared.b64 %p1, [phase], %a2; @!%p1 bra again;";
    let start = "setp.eq.u32 %p0, %r0, 0; @%p0 mbarrier.init.shared.b64 [phase], 64; bar.sync 0;";
    let (warp, fence) = ("bar.warp.sync -1;", "membar.cta;");
    for steps in [[STORE, LOAD], [LOAD, STORE]] {
        let body = |partner| sharing(partner, &format!("{start} {}", steps.join(" CURE ")));
        cured_by(&body(32), "--block 64", &["bar.sync 0;", "bar.sync 3, 64;", by_mbarrier], &[warp, fence]);
        cured_by(&body(16), "--block 64", &["bar.sync 0;", warp], &[fence]);
    }
    let halves = "setp.lt.u32 %p1, %r0, 16; selp.u32 %r4, 0xffff, 0xffff0000, %p1; @%p1 bar.warp.sync %r4;";
    assert_eq!([1, 16].map(|partner| races(&sharing(partner, &format!("setp.ge.u32 %p0, %r0, 16; and.b32 %r5, %r0, {partner}; {STORE} {halves} @!%p0 ld.shared.u32 %r3, [%r2]; st.global.u32 [%a1], %r3;")), "")), [0, 1]);
}

#[test]
fn lanes_are_ordered_only_through_barriers_that_they_share() {
    let among = |bit, lanes: u32| {
        format!(
            "and.b32 %r4, %r0, {bit}; setp.eq.u32 %p1, %r4, 0; selp.u32 %r4, {lanes}, {}, %p1; bar.warp.sync %r4;",
            !lanes
        )
    };
    let (halves, pairs) = (among(16, 0xffff), among(1, 0x5555_5555));
    cured_by(&sharing(17, &format!("{STORE} CURE {LOAD}")), "", &[&format!("{halves} {pairs}")], &[&halves, &pairs]);
}

#[test]
fn a_write_races_with_the_reads_of_others_whichever_thread_makes_it() {
    let body = |barrier, writer| {
        format!(
            "mov.u32 %r1, %ctaid.x; mad.lo.u32 %r1, %r1, 64, %r0; mad.wide.u32 %a2, %r1, 4, %a0; ld.global.u32 %r2, [%a0];
             st.global.u32 [%a2+4], %r2; {barrier}; setp.eq.u32 %p0, %r1, {writer}; @!%p0 ret; st.global.u32 [%a0], 5;"
        )
    };
    for writer in [0, 32, 63] {
        assert_eq!(races(&body("bar.warp.sync -1", writer), "--block 64"), 1);
        assert_eq!(races(&body("bar.sync 0", writer), "--block 64"), 0);
        assert_eq!(races(&body("bar.sync 0", 128 + writer), "--block 64 --grid 3"), 1);
    }
}

#[test]
fn a_flag_alone_lets_another_block_overwrite_what_was_read() {
    let body = "mov.u32 %r1, %ctaid.x; setp.ne.u32 %p0, %r1, 0; @%p0 bra write;
                ld.global.u32 %r3, [%a0+4]; st.global.u32 [%a0+8], %r3; CURE ret;
                write: ld.volatile.global.u32 %r2, [%a0]; st.global.u32 [%a0+4], %r2;";
    cured_by(body, "--grid 2 --block 1", &["st.volatile.global.u32 [%a0], %r3;"], &[]);
}

#[test]
fn a_block_hands_data_on_with_a_fence_and_a_flag() {
    let body = "mov.u32 %r1, %ctaid.x; setp.eq.u32 %p0, %r1, 0; @%p0 bra read;
                st.global.u32 [%a1+4], 7; CURE ret;
                read: ld.volatile.global.u32 %r2, [%a0]; setp.eq.u32 %p1, %r2, 0; @%p1 bra read;
                ld.global.u32 %r3, [%a1+4]; st.global.u32 [%a1+8], %r3;";
    let flag = "st.volatile.global.u32 [%a0], 1;";
    let cures = [
        &*format!("membar.gl; {flag}"),
        "st.release.gpu.global.u32 [%a0], 1;",
        "red.release.gpu.global.add.u32 [%a0], 1;",
    ];
    for cure in cures {
        assert_eq!(races(&body.replace("CURE", cure), "--grid 2 --block 1"), 0, "{cure}");
    }
    for failure in [flag, &format!("membar.cta; {flag}"), &format!("{flag} membar.gl;")] {
        assert_eq!(races(&body.replace("CURE", failure), "--grid 2 --block 1"), 1, "{failure}");
    }
}

#[test]
fn atomics_race_only_with_plain_accesses() {
    let clear = "setp.eq.u32 %p0, %r0, 0; @%p0 st.shared.u32 [tile], 0;";
    let add = "red.shared.add.u32 [tile], 1;";
    cured_by(&format!("{clear} CURE {add}"), "--block 64", &["bar.sync 0;"], &[]);
    cured_by(
        &format!("{clear} bar.sync 0; {add} CURE ld.shared.u32 %r1, [tile]; st.global.u32 [%a1], %r1;"),
        "--block 64",
        &["bar.sync 0;"],
        &[],
    );
    let peek = "ld.global.u32 %r1, [%a0]; setp.gt.u32 %p0, %r0, %r1; @%p0 red.global.max.u32 [%a0], %r0;";
    assert_eq!(races(peek, "--grid 3 --block 64"), 0);
    assert_eq!(
        races("ld.global.u32 %r1, [%a0]; add.u32 %r1, %r1, 1; st.global.u32 [%a0], %r1;", "--grid 2 --block 1"),
        2
    );
}

#[test]
fn only_the_bytes_and_values_that_differ_count() {
    let bytes = |step| format!("mad.wide.u32 %a2, %r0, {step}, %a0; st.global.u8 [%a2], %r0;");
    assert_eq!([races(&bytes(1), "--block 64"), races(&bytes(0), "--block 64")], [0, 1]);
    assert_eq!(races("st.global.u32 [%a0], 1;", "--grid 9 --block 64"), 0);
    let whole_lines = "mov.u32 %r1, %ctaid.x; st.global.u32 [%a1], %r1;";
    assert_eq!(kernel(whole_lines, "--grid 3 --block 64")["races"][0]["count"], 128);
    let narrower = "st.global.u32 [%a1], 1; ld.global.u8 %r1, [%a1+7]; st.global.u32 [%a1+1024], %r1;";
    assert_eq!(kernel(narrower, "")["races"][0]["count"], 31);
    // Three words are loaded as four, and another thread writes the fourth.
    let joined = "mov.u32 %r9, tile; mad.lo.u32 %r1, %r0, 16, %r9; st.shared.v4.u32 [%r1], {1, 2, 3, 4}; bar.sync 0;
                  xor.b32 %r2, %r1, 16; st.shared.u32 [%r2+12], 5; membar.cta;
                  ld.shared.u32 %r3, [%r1]; ld.shared.u32 %r4, [%r1+4]; ld.shared.u32 %r5, [%r1+8];
                  lop3.b32 %r3, %r3, %r4, %r5, 0x96; st.global.u32 [%a1], %r3;";
    let kernel = kernel(joined, "--block 16");
    assert_eq!(json!([kernel["races"], kernel["shared"]["requests"]]), json!([[], 3]));
}

#[test]
fn unwritten_shared_memory_and_stray_accesses_are_fields() {
    let body =
        sharing(1, &format!("setp.ne.u32 %p0, %r0, 5; @%p0 {STORE} bar.sync 0; {LOAD} st.global.u32 [%a0+-2], 0;"));
    let kernel = kernel(&body, "--grid 2");
    let fault = |kind: &str| {
        json!([kernel[kind][0]["offset"], kernel[kind][0]["access"]["thread"][0], kernel[kind][0]["count"]])
    };
    assert_eq!(
        ["uninitialized_reads", "out_of_bounds", "misaligned"].map(fault),
        [json!([20, 4, 2]), json!([-2, 0, 64]), json!([-2, 0, 64])]
    );
}

#[test]
fn a_trace_keeps_its_faults() {
    let (scratch, body) = (Scratch::new(), "st.global.u32 [%a0], %r0;");
    super::traced(&scratch, &scratch.kernel("", body), "--arg d=u32[4]");
    assert_eq!(command::json(&["run", &scratch.path("k.wtrace")])["kernels"][0]["races"][0]["count"], 31);
    assert!(command::json(&["run", "traces/h100/copy.wtrace"])["kernels"][0].get("races").is_none());
}
