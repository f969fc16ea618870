//! `warpsim exec`, on committed PTX.

#[path = "../common/command.rs"]
mod command;
mod recorded;

use std::fs;

/// A folder for a test's own files.
struct Scratch(tempfile::TempDir);

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn saved<T: npyz::Deserialize>(&self, name: &str) -> Vec<T> {
        npyz::NpyFile::new(&fs::read(self.path(name)).unwrap()[..]).unwrap().into_vec().unwrap()
    }
}
