//! Under `--fast`, a block that only repeats another is traced without running, and the trace is the same.

use std::path::Path;

use crate::{
    command::{json, refuses, succeeds},
    common::seeded,
    format::assert_damage_is_noticed,
};
use proptest::prelude::*;
use warpsim::{Trace, trace::Kernel};

fn assert_same_kernel(whole: &Kernel, fast: &Kernel) {
    let counts = |kernel: &Kernel| {
        (kernel.stored_blocks(), kernel.records(), kernel.warp_instructions(), kernel.launch().shared_bytes)
    };
    assert_eq!((counts(whole), whole.blocks_from(0).count()), (counts(fast), fast.blocks_from(0).count()));
    for (expected, found) in whole.blocks_from(0).flatten().zip(fast.blocks_from(0).flatten()) {
        let index = expected.index();
        assert_eq!([found.index(), fast.blocks_from(index).next().unwrap().unwrap().index()], [index; 2]);
        for warp in 0..whole.launch().warps() {
            let [expected, found] = [(whole, &expected), (fast, &found)].map(|(kernel, block)| {
                let records = kernel.warp(block, warp).unwrap().map(Result::unwrap);
                // The addresses of inactive lanes mean nothing.
                Vec::from_iter(records.map(|record| {
                    let addresses = record.operand.addresses().unwrap_or_default();
                    let active =
                        Vec::from_iter((0..32).filter(|lane| record.mask >> lane & 1 == 1).map(|lane| addresses[lane]));
                    let other = record.operand.addresses().is_none().then_some(record.operand);
                    (record.steps.to_vec(), record.instruction.clone(), record.mask, active, other)
                }))
            });
            assert_eq!(expected, found, "block {index}, warp {warp}");
        }
    }
}

const BLOCKS_RUN: &str = "The launch was traced by running ";

/// Traces with `--fast` and without, and checks that the traces agree. Returns how many blocks each launch ran with it.
pub(crate) fn blocks_run(command: &[&str]) -> Vec<u64> {
    let folder = tempfile::tempdir().unwrap();
    let [whole, fast] = [&[][..], &["--fast"]].map(|flags| {
        let path = folder.path().join(format!("{}.wtrace", flags.len()));
        succeeds(&[command, flags, &["-o", path.to_str().unwrap()]].concat());
        Trace::open(path).unwrap()
    });
    assert_eq!(whole.events(), fast.events());
    let compare = |index: usize| {
        let [whole, fast] = [&whole, &fast].map(|trace| trace.kernel(index).unwrap());
        assert_same_kernel(&whole, &fast);
        let notes = &fast.launch().notes;
        let is_about_fast = |note: &&String| note.starts_with("--fast") || note.starts_with(BLOCKS_RUN);
        // Only the blocks that run are checked for races and for reads of unwritten memory.
        let is_common = |note: &&String| !note.starts_with("Race") && !note.starts_with("Uninitialized");
        let expected = whole.launch().notes.iter().filter(is_common);
        assert!(notes.iter().filter(|note| !is_about_fast(note)).filter(is_common).eq(expected), "{notes:?}");
        let count = notes.iter().find_map(|note| note.strip_prefix(BLOCKS_RUN)?.split(' ').next());
        count.map_or(whole.stored_blocks(), |count| count.replace(',', "").parse().unwrap())
    };
    (0..whole.launches().len()).map(compare).collect()
}

fn pattern_blocks_run(statements: &str, grid: &str) -> u64 {
    blocks_run(&["pattern", statements, "--grid", grid, "--block", "48"])[0]
}

#[test]
fn a_pattern_runs_one_block_of_each_kind() {
    let stencil = "if blockIdx.x > 0 && blockIdx.y < 19 { load f32 a[i - 1]; load f32 a[i + 960] }; store f32 b[i]";
    for (statements, grid, expected) in [
        ("load f32 a[i]; store f32 b[100000 - 2 * i]", "5,6,7", 1),
        ("if i < 10000 { load f32 a[i] }", "400", 3),
        ("if blockIdx.x == 277 { load f32 a[i] }; store f32 b[i]", "400", 3),
        ("for k in 0..8 { load f32 a[i / 960 * 8 + k]; load f32 b[k * 960 + i % 960] }", "400", 3),
        ("for k in i..40000 step 19200 { load f32 a[k] }", "400", 3),
        (stencil, "20,20", 3),
        ("load f32 a[random(1000)]", "400", 400),
        ("load f32 a[i]", "63", 63),
    ] {
        assert_eq!(pattern_blocks_run(statements, grid), expected, "{statements}");
    }
}

fn expression() -> impl Strategy<Value = String> {
    let variables = ["i", "tid", "k", "blockIdx.x", "blockIdx.y", "blockIdx.z", "0", "1", "4", "7", "96", "1000"];
    let operators = ["+", "+", "-", "*", "&", "|", "^", "<", ">=", "==", "&&", "||"];
    prop::sample::select(variables.to_vec()).prop_map(String::from).prop_recursive(3, 6, 2, move |inner| {
        let divisions = prop::sample::select(vec!["/ 3", "% 4", "/ 192", "% 480", ">> 2", "<< 1"]);
        prop_oneof![
            4 => (inner.clone(), prop::sample::select(operators.to_vec()), inner.clone())
                .prop_map(|(a, operator, b)| format!("(({a}) {operator} ({b}))")),
            2 => (inner.clone(), divisions).prop_map(|(a, division)| format!("({a} {division})")),
            1 => [inner.clone(), inner.clone()].prop_map(|[a, b]| format!("min({a}, {b})")),
            1 => [inner.clone(), inner.clone(), inner].prop_map(|[a, b, c]| format!("({a} ? {b} : {c})")),
        ]
    })
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn any_pattern_gives_the_same_trace(
        [condition, first, second] in [expression(), expression(), expression()],
        grid in prop::sample::select(vec!["240", "24,10", "8,6,5", "1,200"]),
    ) {
        let index = |own: &str| format!("min(max({own} + 500, 0), 1 << 30)");
        let (first, second) = (index(&first), index(&second));
        pattern_blocks_run(&format!("for k in 0..2 {{ if {condition} {{ load f32 a[{first}] }}; store f32 b[{second}] }}"), grid);
    }
}

#[test]
fn arrays_have_the_sizes_and_loads_of_all_blocks() {
    let arrays = |flags: &[&str]| {
        let command = ["pattern", "load f32 a[i]; load f32 a[30000 - i]; store f32 b[3 * i]", "--grid", "10,10"];
        json(&[&command, flags].concat())["kernels"][0]["arrays"].clone()
    };
    let mut expected = arrays(&[]);
    expected[0]["distinct_values_loaded"] = serde_json::Value::Null;
    assert_eq!(arrays(&["--fast"]), expected);
}

#[test]
fn a_mistake_in_a_late_block_is_found() {
    for statements in ["load f32 a[20000 - i]", "load f32 a[1000 / (blockIdx.x - 777) + 1000]"] {
        let command = ["pattern", statements, "--grid", "1000"];
        assert_eq!(refuses(&[&command[..], &["--fast"]].concat()), refuses(&command));
    }
}

const GOLDEN: [&str; 4] = ["pattern", "if i < 3000 { load f32 a[i] }", "--grid", "10,10"];

#[test]
fn a_stored_extension_opens_whole_and_converts() {
    let folder = tempfile::tempdir().unwrap();
    let [whole, copy] = ["whole", "damaged"].map(|name| folder.path().join(format!("{name}.wtrace")));
    succeeds(&[&GOLDEN[..], &["-o", whole.to_str().unwrap()]].concat());
    let golden = Path::new("tests/golden/v3_extensions.wtrace");
    for trace in [Trace::open(golden).unwrap(), warpsim::convert(golden, &copy).unwrap()] {
        assert_eq!(trace.version(), 3);
        assert_same_kernel(&Trace::open(&whole).unwrap().kernel(0).unwrap(), &trace.kernel(0).unwrap());
    }
    assert_damage_is_noticed(&copy);
}
