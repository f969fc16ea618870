//! A text trace as numbered lines, plain or xz, in bounded memory.

use std::{
    fs::File,
    io::{self, Cursor, Read},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use crossbeam::channel::{Receiver, bounded};
use liblzma::{
    read::XzDecoder,
    stream::{CONCATENATED, Stream},
};

use crate::{Error, Progress, Result, trace};

const XZ_MAGIC: &[u8] = b"\xfd7zXZ\0";
/// Four times what `xz -9` needs.
const XZ_MEMORY_BYTES: u64 = 256 << 20;
const READ_BYTES: usize = 128 << 10;
const MAX_LINE_BYTES: usize = 1 << 20;

/// An open file of which only the first bytes have been read, so that a pipe works too.
pub(super) struct Input {
    path: PathBuf,
    start: Vec<u8>,
    rest: File,
}

impl Input {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let failed = |cause| Error::reading(path, cause);
        if path.is_dir() {
            return Err(Error::input(format!("{} is a folder; name a .wtrace or .traceg file in it", path.display())));
        }
        let (mut rest, mut start) = (File::open(path).map_err(failed)?, Vec::new());
        (&mut rest).take(trace::MAGIC.len() as u64).read_to_end(&mut start).map_err(failed)?;
        Ok(Self { path: path.to_owned(), start, rest })
    }

    pub(super) fn is_wtrace(&self) -> bool {
        self.start == trace::MAGIC
    }

    pub(super) fn lines(self, progress: Progress) -> Lines {
        let file_bytes = self.rest.metadata().map_or(0, |metadata| metadata.len());
        let (is_xz, bytes_read) = (self.start.starts_with(XZ_MAGIC), Arc::new(AtomicU64::new(0)));
        let file = Cursor::new(self.start).chain(Counted(self.rest, bytes_read.clone()));
        let source: Box<dyn Read> = if is_xz { Box::new(Unpacked::spawn(file)) } else { Box::new(file) };
        let (path, buffer) = (self.path, vec![0; MAX_LINE_BYTES + READ_BYTES]);
        Lines { path, source, buffer, start: 0, end: 0, number: 0, bytes_read, file_bytes, progress }
    }
}

struct Counted(File, Arc<AtomicU64>);

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&bytes| _ = self.1.fetch_add(bytes as u64, Relaxed))
    }
}

/// Decompresses on a thread of its own, so that parsing costs no extra time.
struct Unpacked {
    pieces: Receiver<io::Result<Vec<u8>>>,
    piece: Cursor<Vec<u8>>,
}

impl Unpacked {
    fn spawn(packed: impl Read + Send + 'static) -> Self {
        let (sender, pieces) = bounded(16);
        std::thread::spawn(move || {
            let stream = Stream::new_stream_decoder(XZ_MEMORY_BYTES, CONCATENATED).expect("the options are valid");
            let mut xz = XzDecoder::new_stream(packed, stream);
            loop {
                let mut piece = Vec::with_capacity(READ_BYTES);
                let read = (&mut xz).take(READ_BYTES as u64).read_to_end(&mut piece);
                let more = matches!(read, Ok(1..));
                let damaged =
                    |cause| io::Error::other(format!("its xz data is cut off or corrupt ({cause}); copy it again"));
                if sender.send(read.map(|_| piece).map_err(damaged)).is_err() || !more {
                    break;
                }
            }
        });
        Self { pieces, piece: Cursor::default() }
    }
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.piece.position() == self.piece.get_ref().len() as u64 {
            self.piece = Cursor::new(self.pieces.recv().unwrap_or(Ok(Vec::new()))?);
        }
        self.piece.read(buffer)
    }
}

pub(super) struct Lines<'a> {
    pub path: PathBuf,
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    number: u64,
    bytes_read: Arc<AtomicU64>,
    file_bytes: u64,
    progress: Progress<'a>,
}

impl Lines<'_> {
    /// The next line that is not blank, without the white space around it.
    #[inline]
    pub(super) fn next(&mut self) -> Result<Option<&[u8]>> {
        loop {
            let Some(length) = memchr::memchr(b'\n', &self.buffer[self.start..self.end]) else {
                if self.refill()? {
                    continue;
                }
                return Ok(None);
            };
            let line = self.start..self.start + length;
            (self.start, self.number) = (line.end + 1, self.number + 1);
            if !self.buffer[line.clone()].trim_ascii_start().is_empty() {
                return Ok(Some(self.buffer[line].trim_ascii()));
            }
        }
    }

    #[cold]
    fn refill(&mut self) -> Result<bool> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        if self.end > MAX_LINE_BYTES {
            self.number += 1;
            return Err(
                self.blame(Error::input("the line is over 1 MiB long, so this is no text trace; check the file"))
            );
        }
        if !(self.progress)(self.bytes_read.load(Relaxed), self.file_bytes) {
            return Err(Error::interrupted());
        }
        let room = &mut self.buffer[self.end..][..READ_BYTES];
        match self.source.read(room).map_err(|cause| Error::reading(&self.path, cause))? {
            0 if self.end == 0 => return Ok(false),
            0 => (room[0], self.end) = (b'\n', self.end + 1),
            bytes => self.end += bytes,
        }
        Ok(true)
    }

    /// Names the file and the latest line as the place of an error.
    pub(super) fn blame(&self, error: Error) -> Error {
        error.at(format_args!("{}:{}", self.path.display(), self.number.max(1)))
    }
}
