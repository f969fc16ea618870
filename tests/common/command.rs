//! Running the command.
#![allow(dead_code, reason = "each test uses its own part")]

use std::process::Command;

use serde_json::Value;

pub(crate) fn warpsim(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpsim"));
    command.args(arguments);
    command
}

pub(crate) fn succeeds(arguments: &[&str]) -> String {
    let output = warpsim(arguments).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub(crate) fn refuses(arguments: &[&str]) -> String {
    let output = warpsim(arguments).output().unwrap();
    assert!(output.status.code() == Some(2) && output.stdout.is_empty(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

pub(crate) fn json(arguments: &[&str]) -> Value {
    serde_json::from_str(&succeeds(&[arguments, &["--format", "json"]].concat())).unwrap()
}
