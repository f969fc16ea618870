//! Writes a trace file: its header, its directory, and its place on disk.

use std::{
    fs::File,
    io::{BufWriter, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use memmap2::Mmap;

use super::{
    Allocation, KernelWriter, Launch, Marks, StreamOrder, Trace, Transfer, frame,
    relocation::Shifts,
    repeats::Originals,
    sections::{self, KernelEntry},
};
use crate::{
    Error, Result,
    base::atomic_file::{AtomicFile, Kind},
};

/// Streams a trace to disk. Nothing appears at the destination until [`TraceWriter::finish`]
/// succeeds, so a failure leaves an earlier file whole.
///
/// ```
/// use warpsim::trace::{Instruction, Launch, Operand, Operation, Space, TraceWriter};
///
/// let mut writer = TraceWriter::temporary()?;
/// let mut kernel = writer.kernel(Launch::new("read", [1, 1, 1], [32, 1, 1]))?;
/// let load = kernel.instruction(Instruction::access(Operation::Load, Space::Global, 4));
/// let site = kernel.site(load, &[])?;
/// kernel.begin_block(0)?;
/// kernel.record(0, site, u32::MAX, &Operand::Strided { base: 0x1000, stride: 4 })?;
/// kernel.finish()?;
/// assert_eq!(writer.finish()?.kernel(0)?.records(), 1);
/// # Ok::<(), warpsim::Error>(())
/// ```
pub struct TraceWriter {
    file: BufWriter<File>,
    pub(super) offset: u64,
    path: PathBuf,
    /// The file's name until it is whole. A temporary trace has none.
    draft: Option<AtomicFile>,
    pub(super) directory: Vec<u8>,
    pub(super) kernel_unfinished: bool,
    pub(super) launches: usize,
    pub(super) originals: Originals,
    pub(super) needs_version_3: bool,
}

/// A launch that has been written.
pub(crate) struct Stored {
    pub(super) entry: KernelEntry,
    pub(super) index: usize,
    pub(super) instructions: usize,
}

impl TraceWriter {
    /// Starts a trace that will replace `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Kind::Trace.check_may_replace(path)?;
        let (file, draft) = AtomicFile::create(path)?;
        Self::start(file, path.to_owned(), Some(draft))
    }

    /// Starts a trace that lasts only as long as the [`Trace`] that `finish` returns.
    pub fn temporary() -> Result<Self> {
        let folder = std::env::temp_dir();
        let file = tempfile::tempfile().map_err(|cause| Error::writing(&folder, cause))?;
        Self::start(file, folder.join("(temporary trace)"), None)
    }

    fn start(file: File, path: PathBuf, draft: Option<AtomicFile>) -> Result<Self> {
        let file = BufWriter::with_capacity(1 << 16, file);
        let mut writer = Self {
            file,
            offset: 0,
            path,
            draft,
            directory: Vec::new(),
            kernel_unfinished: false,
            launches: 0,
            originals: Originals::default(),
            needs_version_3: false,
        };
        writer.write(&frame::MAGIC)?;
        writer.write(&frame::VERSION_WITHOUT_REPEATS.to_le_bytes())?;
        Ok(writer)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.offset += bytes.len() as u64;
        self.file.write_all(bytes).map_err(|cause| Error::writing(&self.path, cause))
    }

    /// Appends a frame and returns its offset.
    pub(super) fn frame(&mut self, content: &[u8]) -> Result<u64> {
        let offset = self.offset;
        self.offset +=
            frame::write(&mut self.file, offset, content).map_err(|cause| Error::writing(&self.path, cause))?;
        Ok(offset)
    }

    /// Lets `read` see the file so far.
    pub(super) fn read_back<T>(&mut self, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        read(&self.map()?)
    }

    fn map(&mut self) -> Result<Mmap> {
        self.file.flush().map_err(|cause| Error::writing(&self.path, cause))?;
        // SAFETY: only this writer changes the file, and it leaves the frames of finished launches as they are.
        unsafe { Mmap::map(self.file.get_ref()) }.map_err(|cause| Error::writing(&self.path, cause))
    }

    /// The launches that are finished. Only those that `earlier`, the result of the last call, lacks are read.
    pub(crate) fn so_far(&mut self, earlier: Option<Trace>) -> Result<Trace> {
        let mut trace = earlier.map_or_else(|| Ok::<_, Error>(Trace::empty(self.map()?, &self.path)), Ok)?;
        trace.bytes = self.map()?;
        trace.catch_up(&self.directory)?;
        Ok(trace)
    }

    fn seek(&mut self, offset: u64) -> Result<()> {
        self.offset = self.file.seek(SeekFrom::Start(offset)).map_err(|cause| Error::writing(&self.path, cause))?;
        Ok(())
    }

    /// Takes back the frames from `offset` on.
    pub(super) fn truncate(&mut self, offset: u64) -> Result<()> {
        self.seek(offset)?;
        self.file.get_ref().set_len(offset).map_err(|cause| Error::writing(&self.path, cause))
    }

    /// Takes back all that was written.
    pub(crate) fn clear(&mut self) -> Result<()> {
        (self.directory, self.originals) = Default::default();
        (self.kernel_unfinished, self.launches, self.needs_version_3) = (false, 0, false);
        self.truncate((frame::MAGIC.len() + size_of_val(&frame::VERSION)) as u64)
    }

    fn check_no_kernel_is_lost(&self) -> Result<()> {
        if self.kernel_unfinished {
            return Err(Error::input("a kernel was left unfinished; call finish on its KernelWriter"));
        }
        Ok(())
    }

    /// Starts the next launch.
    pub fn kernel(&mut self, launch: Launch) -> Result<KernelWriter<'_>> {
        self.check_no_kernel_is_lost()?;
        launch.check()?;
        self.kernel_unfinished = true;
        Ok(KernelWriter::new(self, launch))
    }

    pub(super) fn add_launch(&mut self, entry: &KernelEntry) {
        let (directory, launch) = (&mut self.directory, &entry.launch);
        sections::put(directory, sections::KERNEL, entry);
        entry.repeats.iter().for_each(|original| sections::put(directory, sections::REPEAT, original));
        if launch.marks != Marks::default() {
            sections::put(directory, sections::MARKS, &launch.marks);
        }
        if launch.cluster_blocks() > 1 || launch.is_dependent {
            sections::put(directory, sections::GRID, &(launch.cluster, launch.is_dependent));
        }
        if launch.is_stream_non_blocking {
            sections::put(directory, sections::NON_BLOCKING, &());
        }
        if !launch.ranges.is_empty() {
            sections::put(directory, sections::RANGES, &launch.ranges);
        }
        if launch.barriers > 1 {
            sections::put(directory, sections::BARRIERS, &launch.barriers);
        }
        launch.failure.iter().for_each(|cause| sections::put(directory, sections::FAILURE, cause));
        launch.faults.iter().for_each(|faults| sections::put(directory, sections::FAULTS, faults));
        (self.kernel_unfinished, self.launches) = (false, self.launches + 1);
    }

    /// Lets `entry` use the records of the launch at `original`.
    pub(super) fn make_repeat(&mut self, entry: &mut KernelEntry, original: usize, shifts: &Shifts) -> Result<()> {
        let mut tables = Vec::new();
        sections::put(&mut tables, sections::SHIFTS, shifts);
        entry.tables_offset = self.frame(&tables)?;
        (entry.repeats, self.needs_version_3) = (Some(original), true);
        Ok(())
    }

    /// Adds a launch that does just what `stored` did, in the stream of `launch`. That must have no extensions.
    pub(crate) fn repeat(&mut self, stored: &mut Stored, launch: &Launch) -> Result<()> {
        let Stored { entry, index, instructions } = stored;
        if entry.repeats.is_none() {
            self.make_repeat(entry, *index, &vec![Vec::new(); *instructions])?;
        }
        entry.launch.stream = launch.stream;
        entry.launch.is_stream_non_blocking = launch.is_stream_non_blocking;
        entry.launch.is_dependent = launch.is_dependent;
        self.add_launch(entry);
        Ok(())
    }

    /// How many launches are finished.
    pub(crate) fn launches(&self) -> usize {
        self.launches
    }

    pub(crate) fn transfer(&mut self, transfer: Transfer) {
        sections::put(&mut self.directory, sections::TRANSFER, &transfer);
    }

    /// Records a copy from the host to device memory.
    pub fn host_copy(&mut self, address: u64, bytes: u64) {
        sections::put(&mut self.directory, sections::HOST_COPY, &(address, bytes));
    }

    /// Leaves out the launch whose writer was dropped unfinished.
    pub(crate) fn abandon_kernel(&mut self) {
        self.kernel_unfinished = false;
    }

    /// Records a launch that could not be traced, in place of the one that is being written, if any is.
    pub fn failed_kernel(&mut self, launch: Launch, cause: impl Into<String>) -> Result<()> {
        self.abandon_kernel();
        self.kernel(Launch { failure: Some(cause.into()), ..launch })?.finish()
    }

    /// Records an order among streams.
    pub fn stream_order(&mut self, order: StreamOrder) {
        sections::put(&mut self.directory, sections::STREAM_ORDER, &order);
    }

    /// Names a range of device memory.
    pub fn allocation(&mut self, name: impl Into<String>, address: u64, bytes: u64) {
        sections::put(&mut self.directory, sections::ALLOCATION, &Allocation { name: name.into(), address, bytes });
    }

    /// Completes the file, moves it into place and opens it.
    pub fn finish(mut self) -> Result<Trace> {
        self.check_no_kernel_is_lost()?;
        let mut directory = std::mem::take(&mut self.directory);
        if self.needs_version_3 {
            let end = self.offset;
            self.seek(frame::MAGIC.len() as u64)?;
            self.write(&frame::VERSION.to_le_bytes())?;
            self.seek(end)?;
            sections::put(&mut directory, sections::VERSION, &frame::VERSION);
        }
        let offset = self.frame(&directory)?;
        self.write(&offset.to_le_bytes())?;
        self.write(&frame::END_MAGIC)?;
        let failed = |cause| Error::writing(&self.path, cause);
        let file = self.file.into_inner().map_err(|error| failed(error.into_error()))?;
        if let Some(draft) = self.draft {
            draft.commit(&file)?;
        }
        Trace::map(&file, &self.path)
    }
}
