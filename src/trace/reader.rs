//! Opens a trace file and reads its directory.

use std::{
    fs::File,
    path::{Path, PathBuf},
};

use memmap2::Mmap;

use super::{
    DecodeError, Event, Kernel, Launch, frame,
    sections::{self, KernelEntry},
    varint,
};
use crate::{Error, Result};

/// An event takes many times the bytes that it is stored in.
const MAX_EVENTS: usize = 1 << 21;

/// A memory-mapped `.wtrace` file. Records are checked and decoded as they are read.
pub struct Trace {
    pub(super) bytes: Mmap,
    pub(crate) path: PathBuf,
    version: u32,
    events: Vec<Event>,
    pub(super) kernels: Vec<KernelEntry>,
    /// How much of the directory those two come from.
    directory_bytes: usize,
}

impl Trace {
    /// Opens a `.wtrace` file. [`crate::open`] takes other formats too.
    ///
    /// The file must not be shortened or rewritten in place while it is open.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::map(&File::open(path).map_err(|cause| Error::reading(path, cause))?, path)
    }

    pub(super) fn map(file: &File, path: &Path) -> Result<Self> {
        // SAFETY: the map is read-only, and traces are replaced by renaming, never changed in place.
        // Another program that truncates the file anyway ends this one with SIGBUS.
        let bytes = unsafe { Mmap::map(file) }.map_err(|cause| Error::reading(path, cause))?;
        let mut trace = Self::empty(bytes, path);
        trace.read_directory().map_err(|error| error.at(path.display()))?;
        Ok(trace)
    }

    pub(super) fn empty(bytes: Mmap, path: &Path) -> Self {
        let version = frame::VERSION;
        Self { bytes, path: path.to_owned(), version, events: Vec::new(), kernels: Vec::new(), directory_bytes: 0 }
    }

    fn read_directory(&mut self) -> Result<()> {
        let cut_off = || Error::input("the trace is cut off before its end; copy or convert it again");
        let mut body =
            self.bytes.strip_prefix(&frame::MAGIC).ok_or_else(|| Error::input("this is not a .wtrace file"))?;
        self.version = u32::from_le_bytes(varint::take_array(&mut body).map_err(|_| cut_off())?);
        if !(1..=frame::VERSION).contains(&self.version) {
            let (found, known) = (self.version, frame::VERSION);
            return Err(Error::input(format!(
                "the trace has format version {found}, and this warpsim reads 1 to {known}; upgrade it"
            )));
        }
        let offset = body.strip_suffix(&frame::END_MAGIC).and_then(<[u8]>::last_chunk).ok_or_else(cut_off)?;
        let mut directory = Vec::new();
        frame::read(&self.bytes, u64::from_le_bytes(*offset), &mut directory)?;
        let checked_version = self.catch_up(&directory)?;
        if checked_version != (self.version > frame::VERSION_WITHOUT_REPEATS).then_some(self.version) {
            return Err(DecodeError::Value.into());
        }
        Ok(())
    }

    /// Reads the sections that it has not seen yet. Returns the version, if one of them states it.
    pub(super) fn catch_up(&mut self, directory: &[u8]) -> Result<Option<u32>> {
        let mut input = &directory[std::mem::replace(&mut self.directory_bytes, directory.len())..];
        let mut checked_version = None;
        while !input.is_empty() {
            if self.events.len() == MAX_EVENTS {
                return Err(DecodeError::TooLarge.into());
            }
            self.events.push(match sections::take(&mut input)? {
                (sections::KERNEL, bytes) => {
                    let entry: KernelEntry = sections::decode(bytes)?;
                    entry.launch.check().map_err(|_| DecodeError::Value)?;
                    self.kernels.push(entry);
                    Event::Launch(self.kernels.len() - 1)
                }
                (sections::HOST_COPY, bytes) => {
                    sections::decode(bytes).map(|(address, bytes)| Event::HostCopy { address, bytes })?
                }
                (sections::ALLOCATION, bytes) => Event::Allocation(sections::decode(bytes)?),
                (sections::STREAM_ORDER, bytes) => Event::Order(sections::decode(bytes)?),
                (sections::TRANSFER, bytes) => Event::Transfer(sections::decode(bytes)?),
                (tag, bytes) if sections::OF_LAUNCH.contains(&tag) => {
                    let launch = &mut self.kernels.last_mut().ok_or(DecodeError::Value)?.launch;
                    match tag {
                        sections::MARKS => launch.marks = sections::decode(bytes)?,
                        sections::GRID => (launch.cluster, launch.is_dependent) = sections::decode(bytes)?,
                        sections::BARRIERS => launch.barriers = sections::decode(bytes)?,
                        sections::NON_BLOCKING => launch.is_stream_non_blocking = true,
                        sections::RANGES => launch.ranges = sections::decode(bytes)?,
                        sections::FAULTS => launch.faults = Some(sections::decode(bytes)?),
                        _ => launch.failure = Some(sections::decode(bytes)?),
                    }
                    launch.check().map_err(|_| DecodeError::Value)?;
                    continue;
                }
                (sections::REPEAT, bytes) => {
                    self.add_repeat(sections::decode(bytes)?)?;
                    continue;
                }
                (sections::VERSION, bytes) => {
                    checked_version = Some(sections::decode(bytes)?);
                    continue;
                }
                _ => continue,
            });
        }
        Ok(checked_version)
    }

    /// Makes the latest launch a repeat of the one at `original`.
    fn add_repeat(&mut self, original: usize) -> std::result::Result<(), DecodeError> {
        let (entry, earlier) = self.kernels.split_last_mut().ok_or(DecodeError::Value)?;
        let shape = |own: &KernelEntry| (own.launch.grid, own.launch.block, own.blocks);
        earlier
            .get(original)
            .filter(|own| own.repeats.is_none() && shape(own) == shape(entry))
            .ok_or(DecodeError::Value)?;
        entry.repeats = Some(original);
        Ok(())
    }

    /// The file's format version.
    pub fn version(&self) -> u32 {
        self.version
    }

    /// The file's size.
    pub fn file_bytes(&self) -> u64 {
        self.bytes.len() as u64
    }

    pub(crate) fn checksum(&self) -> u32 {
        crc32fast::hash(&self.bytes)
    }

    /// Launches, copies and allocations, in program order.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// The launches alone. Their positions are the kernels' indices.
    pub fn launches(&self) -> impl ExactSizeIterator<Item = &Launch> {
        self.kernels.iter().map(|entry| &entry.launch)
    }

    /// The earlier launch that the one at `index` repeats, which is itself no repeat. The two have the same name,
    /// dimensions, resources and records, except that their arrays in global memory may lie elsewhere.
    pub fn repeats(&self, index: usize) -> Option<usize> {
        self.kernels.get(index)?.repeats
    }

    /// Launches for which this is equal have the very same records.
    pub(crate) fn records_id(&self, index: usize) -> u64 {
        self.kernels[index].tables_offset
    }

    pub(crate) fn records(&self, index: usize) -> u64 {
        self.kernels.get(index).map_or(0, |entry| entry.records)
    }

    /// Reads the tables of the kernel at `index`.
    pub fn kernel(&self, index: usize) -> Result<Kernel<'_>> {
        Kernel::open(self, index, self.kernels.get(index).ok_or_else(|| self.no_such_kernel(index))?)
    }

    pub(crate) fn no_such_kernel(&self, index: usize) -> Error {
        let (path, count) = (self.path.display(), self.kernels.len());
        Error::input(format!("{path}: there is no kernel {index} among its {count}; they count from 0"))
    }

    /// The indices of the launches that any of `selectors` names: an index (`3`), ranges of them
    /// (`3-7,9-`) or part of a name, in any letter case. No selector selects all but those that only warm up.
    pub(crate) fn select(&self, selectors: &[String]) -> Result<Vec<usize>> {
        let mut chosen = Vec::from_iter(self.launches().map(|launch| selectors.is_empty() && !launch.marks.warm_up));
        for selector in selectors {
            let ranges: Option<Vec<_>> = selector.split(',').map(crate::base::text::range).collect();
            if let Some(beyond) = ranges
                .iter()
                .filter(|ranges| ranges.len() > 1)
                .flatten()
                .find(|range| *range.start() >= chosen.len() as u64)
            {
                let (path, first) = (self.path.display(), beyond.start());
                return Err(Error::input(format!("{path}: no launch matches `{first}`; `warpsim info` lists them")));
            }
            let matches = |&(index, launch): &(usize, &Launch)| match &ranges {
                Some(ranges) => ranges.iter().any(|range| range.contains(&(index as u64))),
                None => launch.is_named(selector),
            };
            if self.launches().enumerate().filter(matches).map(|(index, _)| chosen[index] = true).count() == 0 {
                let path = self.path.display();
                return Err(Error::input(format!("{path}: no launch matches `{selector}`; `warpsim info` lists them")));
            }
        }
        Ok((0..chosen.len()).filter(|&index| chosen[index]).collect())
    }
}
