//! `warpsim tune`, on patterns and on PTX.

use std::fs;

use serde_json::{Value, json};

use crate::command::*;

fn with_file<T>(name: &str, text: &str, run: impl FnOnce(&str) -> T) -> T {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    run(folder.path().join(name).to_str().unwrap())
}

fn column(ranking: &Value, pointer: &str) -> Value {
    ranking["variants"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| own.pointer(pointer).cloned().unwrap_or_default())
        .collect()
}

const TILE: &str = "load shared f32 tile[lane * (32 + PAD) + n] for n in 0..EACH";

#[test]
fn constraints_choose_the_variants_and_the_launch_follows_from_them() {
    let options = [
        "-D",
        "PAD=0:2",
        "-D",
        "EACH=0,3",
        "-D",
        "WARPS=4",
        "--block",
        "32 * WARPS",
        "--grid",
        "cdiv(100000, EACH * blockDim.x), 2",
        "--where",
        "EACH != 0",
        "--where",
        "6 / EACH > 1",
    ];
    with_file("tile.pattern", TILE, |file| {
        let words = [&["tune", file][..], &options].concat();
        let ranking = json(&words);
        assert_eq!(
            [column(&ranking, "/settings/PAD"), column(&ranking, "/rank")],
            [json!([1, 2, 0]), json!([1, 2, 3])]
        );
        assert_eq!(
            [&ranking["variants"][0]["grid"], &ranking["variants"][0]["block"]],
            [&json!([261, 2, 1]), &json!([128, 1, 1])]
        );
        assert_eq!(ranking["reference"], json!({"PAD": 0, "EACH": 3}));
        assert!(succeeds(&words).contains("shared conflicts 0 against"));
    });
}

/// Each thread scales its own word.
const KERNEL: &str = "
.version 8.0 .target sm_70 .address_size 64
.entry scale(.param .u64 data) {
    .reg .b32 %r<4>; .reg .b64 %a;
    mov.u32 %r0, %tid.x; mov.u32 %r1, %ntid.x; mov.u32 %r2, %ctaid.x; mad.lo.u32 %r0, %r2, %r1, %r0;
    ld.param.u64 %a, [data]; mad.wide.u32 %a, %r0, 4, %a; ld.global.f32 %r3, [%a]; SCALE; st.global.f32 [%a], %r3;
}";

#[test]
fn a_variant_that_computes_something_else_is_left_out() {
    let options = ["--vary", "block=64,96,128,2048", "--grid", "4096 / blockDim.x", "--arg", "f32[4096]:random"];
    let ranking = with_file("k.ptx", &KERNEL.replace("SCALE", "add.f32 %r3, %r3, %r3"), |file| {
        json(&[&["tune", file][..], &options].concat())
    });
    let of = |block: u32| {
        ranking["variants"].as_array().unwrap().iter().find(|own| own["settings"]["block"] == block).unwrap()
    };
    assert_eq!([64, 96, 128].map(|block| of(block)["same_values"].as_bool()), [Some(true), Some(false), Some(true)]);
    assert!(of(96)["rank"].is_null() && of(2048)["error"].as_str().unwrap().contains("1,024 threads"));
}

#[test]
fn rounding_may_differ_and_values_may_not() {
    let folder = tempfile::tempdir().unwrap();
    let ways =
        ["mul.f32 %r3, %r3, 0.3", "mul.rn.f32 %r3, %r3, 0.1; mul.rn.f32 %r3, %r3, 3.0", "mul.f32 %r3, %r3, 0.3001"];
    let files = [0, 1, 2].map(|way| {
        let path = folder.path().join(format!("way{way}.ptx"));
        fs::write(&path, KERNEL.replace("SCALE", ways[way])).unwrap();
        path.display().to_string()
    });
    let words = ["tune", &files[0], &files[1], &files[2], "--grid", "16", "--block", "256", "--arg"];
    let ranking = json(&[&words[..], &["f32[4096]:random"]].concat());
    assert_eq!(column(&ranking, "/same_values"), json!([true, true, false]));
    assert_eq!(ranking["variants"][2]["settings"]["file"], "way2");
    assert!(succeeds(&[&words[..], &["f32[4096]"]].concat()).contains("writes only zeros"));
}

#[test]
fn keys_that_change_nothing_real_are_not_explained() {
    with_file("k.ptx", &KERNEL.replace("SCALE", "mov.b32 %r3, %r3"), |file| {
        let words = ["tune", file, "--block", "32", "--grid", "1", "--arg", "f32[32]:1"];
        assert!(refuses(&[&words[..], &["--vary", "registers=2,64"]].concat()).contains("hide the spills"));
        let said = succeeds(&[&words[..], &["--vary", "seed=1,2"]].concat());
        assert!(said.contains("All are within 1% of each other"), "{said}");
    });
}

#[test]
fn mistakes_in_a_search_are_named() {
    let cases = [
        ("-D PAD=0,1 -D EACH=1 --where PAD>5", "no variant meets"),
        ("-D PAD=0,1 -D EACH=1 --where PAT>0", "did you mean `PAD`"),
        ("-D PAD=0,1 -D EACH=1 --where PAD=0", "compare with `==`"),
        ("-D PAD=0,1 -D EACH=1 --grid 0-EACH", "--grid comes to [-1]"),
        ("-D PAD=0 -D EACH=1", "nothing to search"),
        ("-D PAD=0 -D EACH=1 --vary block=32,64 --block 32", "give only one"),
    ];
    with_file("tile.pattern", TILE, |file| {
        for (options, cure) in cases {
            let said = refuses(&Vec::from_iter(["tune", file].into_iter().chain(options.split(' '))));
            assert!(said.contains(cure), "{options}: {said}");
        }
    });
}
