//! The fuzzer's seeds and findings. A name says whether the input is `valid-` or `refused-`.

#[path = "../fuzz/src/parsers.rs"]
mod parsers;

use std::{fs, path::PathBuf};

fn entries(folder: impl Into<PathBuf>) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = fs::read_dir(folder.into()).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name().into_string().unwrap(), entry.path()))
}

#[test]
fn every_kept_input_is_simulated_or_refused() {
    for (parser, folder) in entries("fuzz/inputs") {
        assert!(entries(&folder).any(|(name, _)| name.starts_with("valid-")), "{parser} has no seed");
        for (name, path) in entries(&folder) {
            let outcome = parsers::feed(&parser, &fs::read(path).unwrap());
            assert_eq!(outcome.is_ok(), name.starts_with("valid-"), "{parser}/{name}: {outcome:?}");
        }
    }
}
