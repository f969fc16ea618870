//! Other tools' traces and configs.

#[path = "../common/command.rs"]
mod command;
#[path = "../common/mod.rs"]
mod common;

mod cutracer;
mod gpgpusim;
mod grouped;
mod known_traps;
mod lane_csv;
mod layouts;
mod lines;
mod lists;
mod mem_trace;

use std::fs;

use tempfile::TempDir;
use warpsim::{Simulation, Trace, report::KernelReport};

const SAMPLE: &str = include_str!("../fixtures/pair_sum.traceg");

fn folder_with(files: &[(&str, &[u8])]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().for_each(|(name, content)| fs::write(folder.path().join(name), content).unwrap());
    folder
}

/// Under a name that says nothing of its format.
fn open(content: impl AsRef<[u8]>) -> warpsim::Result<Trace> {
    warpsim::open(folder_with(&[("sample", content.as_ref())]).path().join("sample"))
}

fn all_results(trace: &Trace) -> Vec<KernelReport> {
    Simulation::new(trace, &common::h100(&[])).threads(1).run().unwrap().kernels
}

fn results(content: impl AsRef<[u8]>) -> KernelReport {
    common::run(&open(content).unwrap(), &[])
}

#[track_caller]
fn assert_refused<T>(outcome: warpsim::Result<T>, message: &str) {
    let error = outcome.err().unwrap_or_else(|| panic!("accepted, instead of `{message}`"));
    assert!(error.is_bad_input() && error.to_string().contains(message), "{error}");
}

#[track_caller]
fn assert_noted(report: &KernelReport, note: &str) {
    assert!(report.notes.iter().any(|own| own.contains(note)), "{:?}", report.notes);
}

fn header() -> &'static str {
    SAMPLE.split("#BEGIN_TB").next().unwrap()
}

/// A grouped Accel-Sim kernel of one warp.
fn one_warp(lines: &[&str]) -> String {
    let (header, count, lines) = (header().replace("(64,", "(32,"), lines.len(), lines.join("\n"));
    format!("{header}#BEGIN_TB\nthread block = 0,0,0\nwarp = 0\ninsts = {count}\n{lines}\n#END_TB\n")
}
