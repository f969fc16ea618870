//! `compare --fail-above`.

use std::fs;

use crate::command::*;

/// Returns the status and the last line.
fn gate(old: &str, new: &str, options: &[&str]) -> (i32, String) {
    let folder = tempfile::tempdir().unwrap();
    let paths = [("old.pattern", old), ("new.pattern", new)].map(|(name, text)| {
        fs::write(folder.path().join(name), text.replace(';', "\n")).unwrap();
        folder.path().join(name).display().to_string()
    });
    let words = ["compare", &paths[0], &paths[1], "--grid", "1024", "--block", "256", "--fail-above"];
    let output = warpsim(&[&words, options].concat()).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), printed.lines().last().unwrap().to_owned())
}

const OLD: &str = "load f32 a[4 * i];load f32 b[i];store f32 c[i]";

#[test]
fn the_line_that_changed_is_named_although_it_has_moved_and_another_costs_more() {
    let new = "# a comment;;load f32 a[4 * i];load f32 b[3 * i];store f32 c[i]";
    let (status, line) = gate(OLD, new, &["5%"]);
    assert!(status == 3 && line.ends_with("new.pattern:4 has 98,304 sectors, where there were 32,768."), "{line}");
    assert_eq!(gate(OLD, new, &["5%", "--format", "json"]), (3, format!("warning: {line}")));
    assert_eq!([gate(OLD, new, &["100 %"]).0, gate(new, OLD, &["0%"]).0, gate(OLD, OLD, &["0%"]).0], [0; 3]);
}

#[test]
fn more_arithmetic_is_not_blamed_on_an_access() {
    let (status, line) = gate(OLD, &format!("{OLD};compute 500"), &["5%"]);
    assert!(status == 3 && line.contains("no access has grown, but it runs"), "{line}");
}

#[test]
fn a_limit_needs_its_sign_and_two_runs() {
    let trace = "traces/h100/empty.wtrace";
    assert!(refuses(&["compare", trace, trace, "--fail-above", "0.05"]).contains("with its sign"));
    assert!(refuses(&["compare", trace, trace, trace, "--fail-above", "5%"]).contains("one run against another"));
}
