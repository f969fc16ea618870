//! Where results go. A closed pipe is no failure.

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
    path::Path,
};

use crate::{Error, Result, Trace, base::text};

const MOST_FAILURES_NAMED: usize = 10;

pub(super) struct Output {
    writer: BufWriter<Box<dyn Write>>,
    reader_left: bool,
    /// The exit status of a program that was run, which becomes the command's.
    pub status: Option<u8>,
}

impl Output {
    pub(super) fn new(writer: impl Write + 'static) -> Self {
        Self { writer: BufWriter::new(Box::new(writer)), reader_left: false, status: None }
    }

    fn check(&mut self, written: io::Result<()>) -> Result<()> {
        self.reader_left |= written.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
        written.map_err(|cause| Error::writing(Path::new("standard output"), cause))
    }

    pub(super) fn print(&mut self, text: impl Display) -> Result<()> {
        let written = write!(self.writer, "{text}");
        self.check(written)
    }

    pub(super) fn print_notes<'a>(&mut self, notes: impl IntoIterator<Item = &'a String>) -> Result<()> {
        notes.into_iter().try_for_each(|note| self.print(format_args!("Note: {}\n", text::printable(note))))
    }

    /// Follows a report in which some launches may have no answer.
    pub(super) fn check_answered(&mut self, failures: &[String]) -> Result<()> {
        if failures.is_empty() {
            return Ok(());
        }
        self.flush()?;
        let (named, more) = failures.split_at(failures.len().min(MOST_FAILURES_NAMED));
        let more = (!more.is_empty()).then(|| format!("and {} more, which the report names", more.len()));
        Err(Error::input([named, more.as_slice()].concat().join("\n")))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let written = self.writer.flush();
        self.check(written)
    }

    pub(super) fn reader_left(&self) -> bool {
        self.reader_left
    }
}

/// As a shell gives it.
#[cfg(target_os = "linux")]
pub(super) fn status_of(status: std::process::ExitStatus) -> u8 {
    status.code().unwrap_or(128 + std::os::unix::process::ExitStatusExt::signal(&status).unwrap_or(0)) as u8
}

pub(super) fn announcement(path: &Path, trace: &Trace) -> String {
    let path = text::printable(&path.to_string_lossy());
    let kernels = trace.launches().len() as u64;
    format!("Wrote {path}: {}, {}\n", text::counted(kernels, "kernel"), text::bytes(trace.file_bytes()))
}
