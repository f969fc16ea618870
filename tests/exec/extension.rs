//! Which blocks `exec --fast` runs. Every case also checks that the trace is that of a whole run.

use super::{Scratch, command, exec};
use crate::{common::seeded, extension::blocks_run};
use proptest::prelude::*;

const KERNELS: &str = "tests/exec/extension/kernels.ptx";

fn options(kernels: &str, n: u32, launch: &str) -> String {
    let kernels = String::from_iter(kernels.split(' ').map(|name| format!("--kernel {name} ")));
    format!("{kernels}{launch} --arg {n} --arg f32[30000]:random --arg f32[30000]:random --arg f32[30000]")
}

fn run(kernels: &str, n: u32, launch: &str) -> Vec<u64> {
    blocks_run(&exec(KERNELS, &options(kernels, n, launch)))
}

#[test]
fn one_block_of_each_kind_runs() {
    for (kernel, n, launch, expected) in [
        ("naive_product", 80, "--grid 10,10 --block 8,8", 1),
        ("naive_product", 77, "--grid 10,10 --block 8,8", 4),
        ("tiled_product", 77, "--grid 10,10 --block 8,8", 4),
        ("add_bias", 256, "--grid 400 --block 64", 3),
        ("clamped_stencil", 160, "--grid 20,20 --block 8,8", 6),
        ("staged_sum", 30000, "--grid 400", 3),
        ("one_odd_block", 277, "--grid 400", 3),
    ] {
        assert_eq!(run(kernel, n, launch), [expected], "{kernel}");
    }
}

#[test]
fn all_blocks_run_if_their_values_are_wanted() {
    let scratch = Scratch::new();
    assert_eq!(run("add_bias one_odd_block", 256, "--grid 400"), [3, 3]);
    assert_eq!(run("add_bias gather one_odd_block", 256, "--grid 400"), [400, 400, 3]);
    assert_eq!(run("add_bias", 256, &format!("--grid 400 --save arg3={}", scratch.path("c.npy"))), [400]);
    let report = command::succeeds(&exec(KERNELS, &options("gather", 0, "--grid 64 --fast")));
    assert!(report.contains("--fast had to run every block, because an address or a branch"), "{report}");
}

#[test]
fn a_block_that_polls_stands_for_no_other() {
    let steps = Vec::from_iter((0..64).map(|thread| (thread / 32).to_string())).join(",");
    let options = format!("--grid 64 --block 32 --arg u32[2048] --arg u32[2048]:{steps}");
    assert_eq!(blocks_run(&exec("tests/exec/extension/polling.ptx", &options)), [64]);
}

#[test]
fn every_access_out_of_bounds_is_counted() {
    assert_eq!(run("one_odd_block", 5000, "--grid 940"), [4]);
}

#[test]
fn loads_are_counted_for_all_blocks() {
    let report = command::json(&exec(KERNELS, &options("naive_product", 77, "--grid 10,10 --block 8,8 --fast")));
    let array = &report["kernels"][0]["arrays"][0];
    assert_eq!((array["lane_loads"].as_u64(), array["distinct_values_loaded"].as_u64()), (Some(77 * 77 * 77), None));
}

#[test]
fn bulk_copies_are_extended_unless_they_name_a_rank() {
    let body = "mov.u32 %r1, %ctaid.x; mad.wide.u32 %a2, %r1, 256, %a0; mov.u32 %r2, tile; setp.eq.u32 %p0, %r0, 0; \
                @%p0 cp.async.bulk.global.shared::cta.bulk_group [%a2], [%r2], 256;";
    let scratch = Scratch::new();
    let ptx = std::fs::read_to_string(scratch.kernel(".shared .align 16 .b8 tile[256];", body)).unwrap();
    for (directive, expected) in [("data)", 1), ("data) .reqnctapercluster 2", 100)] {
        let file = scratch.write("k.ptx", ptx.replace("sm_70", "sm_90").replace("data)", directive));
        assert_eq!(blocks_run(&exec(&file, "--grid 100 --arg u8[25600]")), [expected]);
    }
}

/// An instruction on the registers `%r1` to `%r4`, which start as the thread's and the block's numbers.
fn instruction() -> impl Strategy<Value = String> {
    use prop::sample::select;
    let source = || select(vec!["%r0", "%r1", "%r2", "%r3", "%r4", "1", "3", "32", "100", "-5", "0x7ffffff0"]);
    let arithmetic = ["add.s32", "add.s32", "sub.s32", "mul.lo.s32", "min.s32", "max.u32", "div.s32", "rem.u32"];
    let logic = ["and.b32", "or.b32", "shl.b32", "shr.s32", "mul.hi.s32", "mul.hi.u32"];
    let guard = select(vec!["", "", "", "@%p0", "@!%p0"]);
    prop_oneof![
        4 => (guard, select([&arithmetic[..], &logic].concat()), 1..5, source(), source())
            .prop_map(|(guard, name, target, a, b)| format!("{guard} {name} %r{target}, {a}, {b};")),
        1 => (select(vec!["lt.s32", "lt.u32", "ge.s32", "eq.s32", "le.u32"]), 1..5, source())
            .prop_map(|(test, a, b)| format!("setp.{test} %p0, %r{a}, {b};")),
        1 => (1..5, source(), source()).prop_map(|(target, a, b)| format!("selp.b32 %r{target}, {a}, {b}, %p0;")),
        1 => (1..5, 1..5).prop_map(|(target, a)| format!("shfl.sync.bfly.b32 %r{target}, %r{a}, 3, 31, -1;")),
    ]
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_arithmetic_on_indices_gives_the_same_trace(
        instructions in prop::collection::vec(instruction(), 1..7),
        grid in prop::sample::select(vec!["240", "24,10", "3,80"]),
    ) {
        let start = "mov.u32 %r1, %ctaid.x; mov.u32 %r2, %ctaid.y; mad.lo.s32 %r3, %r1, 32, %r0; \
                     mad.lo.s32 %r4, %r2, 800, %r3; setp.lt.u32 %p0, %r0, 20;";
        let store = |n| format!("setp.lt.u32 %p1, %r{n}, 100000; mad.wide.u32 %a2, %r{n}, 4, %a0; @%p1 st.global.u32 [%a2], %r0;");
        let body = format!("{start} {} {}", instructions.concat(), [3, 4].map(store).concat());
        let scratch = Scratch::new();
        blocks_run(&exec(&scratch.kernel("", &body), &format!("--grid {grid} --arg u32[100000]")));
    }
}
