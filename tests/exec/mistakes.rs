//! Kernels that go wrong, and PTX that cannot run.

use std::fs;

use proptest::prelude::*;

use super::{Scratch, exec};
use crate::command::{json, refuses, succeeds, warpsim};

fn notes(declarations: &str, body: &str, options: &str) -> Vec<String> {
    let report = json(&exec(&Scratch::new().kernel(declarations, body), options));
    serde_json::from_value(report["kernels"][0]["notes"].clone()).unwrap()
}

fn refusal(declarations: &str, body: &str, options: &str) -> String {
    refuses(&exec(&Scratch::new().kernel(declarations, body), &format!("--arg d=u32[64] {options}")))
}

#[test]
fn a_stray_access_is_reported_and_the_run_goes_on() {
    let scratch = Scratch::new();
    let body = "ld.global.u32 %r1, [%a1+-8];\nadd.u32 %r1, %r1, 100; bar.sync 0; st.global.u32 [%a1], %r1;";
    assert_eq!(
        notes("", body, &format!("--block 8,4 --arg d=u32[31]:count(1) --save d={}", scratch.path("d.npy"))),
        [
            "Out-of-bounds global load of 4 B at k.ptx:4: thread (0, 0) of block 0 is at byte -8 of `d`, which has 124 bytes. \
             It is the first of 8 in 1 block."
        ]
    );
    assert_eq!(scratch.saved::<u32>("d.npy")[..9], [100, 100, 101, 102, 103, 104, 105, 106, 9]);
    let past_end = notes("", "st.global.u32 [%a1], 1;", "--arg d=u32[31]");
    assert_eq!(
        past_end,
        [
            "Out-of-bounds global store of 4 B at k.ptx:4: thread 31 of block 0 is at byte 124 of `d`, which has 124 bytes."
        ]
    );
}

#[test]
fn every_space_has_its_bounds() {
    let shared =
        ".shared .align 4 .b8 first[64]; .shared .align 4 .b8 second[64]; .extern .shared .align 4 .b8 rest[];";
    let store_to = |array| {
        format!("mov.u32 %r1, {array}; mad.lo.u32 %r1, %r0, 4, %r1; st.shared.u32 [%r1], 1; st.shared.u32 [second], 1;")
    };
    let local = ".local .align 4 .b8 own[16]; mov.u64 %a2, own; mad.wide.u32 %a2, %r0, 4, %a2; st.local.u32 [%a2], 1;";
    let cases = [
        (
            &*store_to("first"),
            "--arg 0",
            "shared store of 4 B at k.ptx:4: thread 16 of block 0 is at byte 64 of `first`",
        ),
        (
            &store_to("rest"),
            "--arg 0 --shared-bytes 100",
            "thread 25 of block 0 is at byte 100 of `rest`, which has 100 bytes",
        ),
        (
            local,
            "--arg 0 --grid 3",
            "thread 4 of block 0 is at byte 16 of its stack, which has 16 bytes. It is the first of 84 in 3 blocks",
        ),
        (
            "atom.add.u32 %r1, [%a1], 1;",
            "--arg 0",
            "global atomic of 4 B at k.ptx:4: thread 0 of block 0 is at address 0x0, which is in no array",
        ),
        (
            "mad.wide.u32 %a1, %r0, 8, %a1; st.global.v2.u32 [%a1], {%r0, %r0};",
            "--arg d=u32[96]",
            "Misaligned global store of 8 B at k.ptx:4: thread 1 of block 0 is at byte 12 of `d`",
        ),
    ];
    for (body, options, expected) in cases {
        let notes = notes(shared, body, options);
        assert!(notes[0].contains(expected) && !notes[1..].concat().contains("k.ptx"), "{notes:?}");
    }
    assert!(notes(shared, &store_to("rest"), "--arg 0 --shared-bytes 128").is_empty());
}

#[test]
fn an_endless_loop_stops_at_the_limit_and_leaves_nothing_behind() {
    let scratch = Scratch::new();
    let outputs =
        format!("--max-instructions 200000 -o {} --save d={}", scratch.path("k.wtrace"), scratch.path("d.npy"));
    let message = refusal("", "again:\nadd.u32 %r0, %r0, 1;\nbra again;", &outputs);
    assert!(
        message.contains("k.ptx:6: thread 0 of block 0 is still looping after its block ran 200,000 warp instructions"),
        "{message}"
    );
    assert!(message.contains("--max-instructions") && fs::read_dir(scratch.0.path()).unwrap().count() == 0);
    let counting = scratch.kernel("", "again: add.u32 %r0, %r0, 1; setp.lt.u32 %p0, %r0, 1000; @%p0 bra again;");
    refuses(&exec(&counting, "--arg 0 --grid 9 --max-instructions 2000"));
    succeeds(&exec(&counting, "--arg 0 --grid 9 --max-instructions 5000"));
    let waiting = "again: ld.volatile.u32 %r1, [%a0]; setp.eq.u32 %p0, %r1, 0; @%p0 bra again;";
    assert!(refusal("", waiting, "--max-instructions 999").contains("It waits for another thread"));
}

#[test]
fn what_cannot_run_is_named_with_its_line() {
    let cases = [
        (
            "",
            "\ntex.1d.v4.s32.s32 {%r1,%r2,%r3,%r4}, [%a0, {%r0}]; st.global.u32 [%a1], %r1;",
            "k.ptx:5: thread 0 of block 0 reads a texture that no cudaCreateTextureObject has made",
        ),
        ("", "add.wild.u32 %r1, %r0, 1;", "k.ptx:4: `add.wild.u32`: its `.wild` is not supported"),
        (".file 1 \"/a/b.cu\"", ".loc 1 77 3\nfrob %r1;", "k.ptx:5 (from b.cu:77): `frob`"),
        (".extern .func other();", "call other;", "the file does not define `other`"),
        ("", "mov.u32 %r40, 1;", "`%r40` is no declared register"),
        ("", "bra nowhere;", "no label `nowhere`"),
        ("", "add.u32 %r1 %r0, 1;", "k.ptx:4: expected `,` or `;`, and found `%r0`"),
        ("", "{", "is it cut short?"),
        ("", "setp.eq.u32 %p0, %r0, 7; @%p0 trap;", "thread 7 of block 0 traps"),
        ("", "bar.sync 1, 64;", "waits at a barrier that too few warps can reach"),
        (".func f() { call f; }", "call f;", "overflows its stack"),
        ("", "call %a0;", "no function of this file"),
    ];
    for (declarations, body, expected) in cases {
        let message = refusal(declarations, body, "");
        assert!(message.contains(expected), "{message}");
    }
    assert!(refusal("", "", "--block 1024 --gpu c1060").contains("`sm.block_threads` is 512"));
    assert!(refuses(&exec("README.md", "")).contains("README.md:1: this is no PTX"));
    assert!(refuses(&["run", "examples/overlap.cu"]).contains("warpsim exec"));
}

#[test]
fn what_is_not_supported_is_refused_by_its_name() {
    let cases = [
        ("cp.async.bulk.tensor.3d.shared::cluster.global.im2col [%r1], [%a0, {%r0}], [%r2];", "im2col"),
        ("sured.b.add.1d.u32.trap [%a0, {%r0}], %r1;", "a reduction on a surface"),
        ("tcgen05.fence::before_thread_sync;", "tensor memory"),
        ("alloca.u64 %a2, 16;", "allocation on the stack"),
        ("vadd4.u32.u32.u32 %r1, %r0, %r0, %r0;", "a video instruction"),
        ("cvt.rn.satfinite.e2m1x2.f32 %r1, %r0, %r0;", "microscaling"),
        ("call __cudaCDP2MemsetAsync;", "a kernel's call of `cudaMemsetAsync`"),
    ];
    for (body, feature) in cases {
        let message = refusal(".extern .func __cudaCDP2MemsetAsync();", body, "");
        assert!(message.contains(feature) && message.contains("is not supported"), "{message}");
    }
}

#[test]
fn line_endings_and_a_byte_order_mark_change_nothing() {
    let (scratch, ptx) = (Scratch::new(), fs::read_to_string("tests/exec/other_compilers/clang.ptx").unwrap());
    let run = |text: &str| {
        succeeds(&exec(&scratch.write("k.ptx", text), "--block 64 --arg f32[64] --arg f32[64] --arg u8[8] --by line"))
    };
    assert_eq!(run(&format!("\u{feff}{}", ptx.replace('\n', "\r\n"))), run(&ptx));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damaged_ptx_is_run_or_refused(file in 0..3usize, place: prop::sample::Index, replacement: prop::sample::Index) {
        let (name, kernel) = [("threads", "control"), ("memory", "copies"), ("tensors", "warp_products")][file];
        let ptx = fs::read_to_string(format!("tests/exec/values/{name}.ptx")).unwrap();
        let start = ptx.find(&format!(".entry {kernel}")).unwrap();
        let (body, rest) = ptx[start..].split_once("\n}").unwrap();
        let mut words: Vec<_> = body.split_inclusive([' ', '.', ',', '\n']).collect();
        let (at, other) = (place.index(words.len()), *replacement.get(&words));
        words[at] = other;
        let scratch = Scratch::new();
        let path = scratch.write("k.ptx", format!("{}{}\n}}{rest}", &ptx[..start], words.concat()));
        let launch = format!("--kernel {kernel} --block 128 --arg u64[9999] --arg u8[99999] --max-instructions 200000");
        let output = warpsim(&exec(&path, &launch)).output().unwrap();
        prop_assert!(matches!(output.status.code(), Some(0 | 2)), "{output:?}");
    }
}
