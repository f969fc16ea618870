//! Where results go: standard output, for which a closed pipe is no failure, or the program that hosts the command.

use std::{
    fmt::Display,
    io::{self, BufWriter, Stdout, Write},
    path::Path,
};

use super::{host::Printed, options::Format};
use crate::{Error, Result};

pub(super) struct Output {
    writer: BufWriter<Stdout>,
    reader_left: bool,
    kept: Option<Printed>,
    /// The exit status of a captured program that failed, which becomes the command's.
    pub status: Option<u8>,
}

impl Output {
    pub(super) fn new() -> Self {
        Self { writer: BufWriter::new(io::stdout()), reader_left: false, kept: None, status: None }
    }

    pub(super) fn keeping() -> Self {
        Self { kept: Some(Printed::default()), ..Self::new() }
    }

    pub(super) fn into_kept(self) -> Printed {
        self.kept.unwrap_or_default()
    }

    fn check(&mut self, written: io::Result<()>) -> Result<()> {
        self.reader_left |= written.as_ref().is_err_and(|cause| cause.kind() == io::ErrorKind::BrokenPipe);
        written.map_err(|cause| Error::writing(Path::new("standard output"), cause))
    }

    pub(super) fn print(&mut self, text: impl Display) -> Result<()> {
        if let Some(kept) = &mut self.kept {
            kept.text += &text.to_string();
            return Ok(());
        }
        let written = write!(self.writer, "{text}");
        self.check(written)
    }

    /// Prints a result that has every format.
    pub(super) fn present(&mut self, format: Format, render: impl Fn(Format) -> String) -> Result<()> {
        if let Some(kept) = &mut self.kept {
            kept.json = Some(render(Format::Json));
        }
        self.print(render(format))
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        let written = self.writer.flush();
        self.check(written)
    }

    pub(super) fn reader_left(&self) -> bool {
        self.reader_left
    }
}
