//! Fuzzes the parser that the variable `PARSER` names. `fuzz/README.md` says how to run it.
#![no_main]

mod parsers;

use std::sync::LazyLock;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER names a folder in inputs/"));

libfuzzer_sys::fuzz_target!(|input: &[u8]| drop(parsers::feed(&PARSER, input)));
