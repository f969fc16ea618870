//! Standard output, for which a closed pipe is no failure.

use std::{
    fmt::Display,
    io::{self, BufWriter, Stdout, Write},
    path::Path,
};

use crate::{Error, Result};

pub(super) struct Output {
    writer: BufWriter<Stdout>,
    reader_left: bool,
}

impl Output {
    pub(super) fn new() -> Self {
        Self { writer: BufWriter::new(io::stdout()), reader_left: false }
    }

    fn check(&mut self, written: io::Result<()>) -> Result<()> {
        self.reader_left |= written.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
        written.map_err(|cause| Error::writing(Path::new("standard output"), cause))
    }

    pub(super) fn print(&mut self, text: impl Display) -> Result<()> {
        let written = write!(self.writer, "{text}");
        self.check(written)
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let written = self.writer.flush();
        self.check(written)
    }

    pub(super) fn reader_left(&self) -> bool {
        self.reader_left
    }
}
