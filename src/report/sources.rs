//! The source files that a user gave, to show beside their lines' costs.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::{Part, attribution::file_name};
use crate::{Result, text};

const MAX_FILE_BYTES: u64 = 16 << 20;

#[derive(Clone, Default, Serialize)]
pub(crate) struct Sources(Vec<Source>);

#[derive(Clone, Serialize)]
struct Source {
    name: String,
    lines: Vec<String>,
}

impl Sources {
    /// A path in a trace is never opened: a page could carry the file to people who should not see it.
    pub(crate) fn read(paths: &[PathBuf]) -> Result<Self> {
        let mut sources = Self::default();
        for path in paths {
            sources.add(path, &text::read(path, "source file", MAX_FILE_BYTES)?);
        }
        Ok(sources)
    }

    pub(crate) fn add(&mut self, path: &Path, content: &str) {
        let lines = content.lines().map(|line| text::printable(&line.replace('\t', "    "))).collect();
        self.0.push(Source { name: file_name(&path.to_string_lossy()).to_owned(), lines });
    }

    /// The file of that name. For a trace that names none, the first.
    pub(crate) fn position(&self, part: &Part) -> Option<usize> {
        part.line?;
        self.0.iter().position(|source| part.file.as_deref().is_none_or(|file| file_name(file) == source.name))
    }

    pub(crate) fn line(&self, part: &Part) -> Option<&str> {
        self.0[self.position(part)?].lines.get((part.line? as usize).checked_sub(1)?).map(|line| line.trim())
    }
}
