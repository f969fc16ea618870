//! Sorts what warps did, interleaved, into one warp after another: a stable merge sort through temporary files.

use std::{
    cmp::Reverse,
    collections::BinaryHeap,
    fs::File,
    io::{self, BufRead, Read, Seek, Write},
};

use hashbrown::HashMap;
use lz4_flex::frame::{BlockSize, FrameDecoder, FrameEncoder, FrameInfo};

use crate::{Error, Result};

const BUFFER_BYTES: usize = 24 << 20;
/// This many runs of one size are merged into one, which bounds the open files and their buffers.
const MERGED_RUNS: usize = 64;

type Key<const N: usize> = [u64; N];

/// Takes items under keys of `N` numbers.
pub(crate) struct WarpSorter<const N: usize> {
    /// Each key's items so far, each behind its length.
    buffered: HashMap<Key<N>, Vec<u8>>,
    buffered_bytes: usize,
    most_buffered_bytes: usize,
    /// Oldest first, each with how many merges made it.
    runs: Vec<(u32, File)>,
}

fn failed(cause: io::Error) -> Error {
    Error::writing(&std::env::temp_dir(), io::Error::other(format!("{cause}; set TMPDIR to a folder with room")))
}

impl<const N: usize> WarpSorter<N> {
    pub(crate) fn new() -> Self {
        Self { buffered: HashMap::new(), buffered_bytes: 0, most_buffered_bytes: BUFFER_BYTES, runs: Vec::new() }
    }

    pub(crate) fn holding(most_buffered_bytes: usize) -> Self {
        Self { most_buffered_bytes, ..Self::new() }
    }

    /// Moves the buffered items to disk.
    pub(crate) fn set_aside(&mut self) -> Result<()> {
        if !self.buffered.is_empty() {
            self.spill().map_err(failed)?;
        }
        self.buffered.shrink_to_fit();
        Ok(())
    }

    /// Takes over the items of a sorter that has set them aside. They count as later than all so far.
    pub(crate) fn append(&mut self, later: Self) -> Result<()> {
        self.set_aside()?;
        later.runs.into_iter().try_for_each(|run| {
            self.runs.push(run);
            self.merge_runs().map_err(failed)
        })
    }

    /// Adds the item that `parts` make up.
    pub(crate) fn push(&mut self, key: Key<N>, parts: &[&[u8]]) -> Result<()> {
        let items = self.buffered.entry(key).or_insert_with(|| {
            self.buffered_bytes += 3 * size_of::<(Key<N>, Vec<u8>)>();
            Vec::new()
        });
        let capacity = items.capacity();
        items.extend((parts.iter().map(|part| part.len() as u32).sum::<u32>()).to_ne_bytes());
        parts.iter().for_each(|part| items.extend_from_slice(part));
        self.buffered_bytes += items.capacity() - capacity;
        if self.buffered_bytes > self.most_buffered_bytes { self.spill().map_err(failed) } else { Ok(()) }
    }

    fn spill(&mut self) -> io::Result<()> {
        let mut batches = Vec::from_iter(self.buffered.drain());
        let mut run = RunWriter::new()?;
        batches.sort_unstable_by_key(|(key, _)| *key);
        batches.into_iter().try_for_each(|(key, items)| run.write(key, &items))?;
        self.runs.push((0, run.finish()?));
        self.buffered_bytes = 0;
        self.merge_runs()
    }

    fn merge_runs(&mut self) -> io::Result<()> {
        while let Some(first) = self.runs.len().checked_sub(MERGED_RUNS)
            && let merges = self.runs[first].0
            && merges == self.runs[self.runs.len() - 1].0
        {
            let mut merge = Merge::<N>::new(&self.runs[first..])?;
            let mut run = RunWriter::new()?;
            while let Some(key) = merge.read_batch()? {
                run.write(key, &merge.batch)?;
            }
            self.runs.truncate(first);
            self.runs.push((merges + 1, run.finish()?));
        }
        Ok(())
    }

    /// All items so far, by rising key and then in the order they came. It can be called again.
    pub(crate) fn sorted(&mut self) -> Result<Merge<'_, N>> {
        self.set_aside()?;
        Merge::new(&self.runs).map_err(failed)
    }
}

/// A run is batches by rising key: the key, a length, and that key's items.
struct RunWriter(FrameEncoder<File>);

impl RunWriter {
    fn new() -> io::Result<Self> {
        Ok(Self(FrameEncoder::with_frame_info(FrameInfo::new().block_size(BlockSize::Max64KB), tempfile::tempfile()?)))
    }

    fn write<const N: usize>(&mut self, key: Key<N>, items: &[u8]) -> io::Result<()> {
        [bytemuck::cast_slice(&key), &items.len().to_ne_bytes()[..], items]
            .iter()
            .try_for_each(|part| self.0.write_all(part))
    }

    fn finish(self) -> io::Result<File> {
        Ok(self.0.finish()?)
    }
}

pub(crate) struct Merge<'a, const N: usize> {
    runs: Vec<FrameDecoder<&'a File>>,
    /// Each run's next key. The older run wins a tie, which keeps the order of arrival.
    heads: BinaryHeap<Reverse<(Key<N>, usize)>>,
    batch: Vec<u8>,
}

impl<'a, const N: usize> Merge<'a, N> {
    fn new(runs: &'a [(u32, File)]) -> io::Result<Self> {
        let mut merge = Self { runs: Vec::new(), heads: BinaryHeap::new(), batch: Vec::new() };
        for (index, mut file) in runs.iter().map(|(_, file)| file).enumerate() {
            file.rewind()?;
            merge.runs.push(FrameDecoder::new(file));
            merge.read_head(index)?;
        }
        Ok(merge)
    }

    fn read_head(&mut self, run: usize) -> io::Result<()> {
        if !self.runs[run].fill_buf()?.is_empty() {
            let mut key = [0; N];
            self.runs[run].read_exact(bytemuck::cast_slice_mut(&mut key))?;
            self.heads.push(Reverse((key, run)));
        }
        Ok(())
    }

    fn read_batch(&mut self) -> io::Result<Option<Key<N>>> {
        let Some(Reverse((key, run))) = self.heads.pop() else { return Ok(None) };
        let mut length = [0; size_of::<usize>()];
        self.runs[run].read_exact(&mut length)?;
        self.batch.resize(usize::from_ne_bytes(length), 0);
        self.runs[run].read_exact(&mut self.batch)?;
        self.read_head(run).map(|()| Some(key))
    }

    /// The key of the next group.
    pub(crate) fn key(&self) -> Option<Key<N>> {
        self.heads.peek().map(|Reverse((key, _))| *key)
    }

    /// Visits the next group's items, saying which is its last.
    pub(crate) fn take_group(&mut self, mut visit: impl FnMut(&[u8], bool) -> Result<()>) -> Result<()> {
        while let Some(key) = self.read_batch().map_err(failed)? {
            let ends_group = self.key() != Some(key);
            let mut rest = &self.batch[..];
            while let Some((length, items)) = rest.split_first_chunk() {
                let item;
                (item, rest) = items.split_at(u32::from_ne_bytes(*length) as usize);
                visit(item, ends_group && rest.is_empty())?;
            }
            if ends_group {
                break;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_runs_merge_into_a_stable_sort() {
        let mut items: Vec<(u64, u32)> = (0..160_000).map(|n: u32| (u64::from(n.wrapping_mul(n) % 101), n)).collect();
        let mut sorter = WarpSorter::holding(2000);
        for (key, n) in &items {
            sorter.push([*key], &[&n.to_ne_bytes()]).unwrap();
            assert!(sorter.buffered_bytes <= 2000 && sorter.runs.len() < 3 * MERGED_RUNS);
        }
        assert_eq!(sorter.runs[0].0, 2);
        items.sort();
        let expected: Vec<_> =
            (0..items.len()).map(|n| (items[n], items.get(n + 1).is_none_or(|next| next.0 != items[n].0))).collect();
        for _ in 0..2 {
            let (mut merge, mut found) = (sorter.sorted().unwrap(), Vec::new());
            while let Some([key]) = merge.key() {
                let collect = |item: &[u8], is_last| {
                    found.push(((key, bytemuck::pod_read_unaligned(item)), is_last));
                    Ok(())
                };
                merge.take_group(collect).unwrap();
            }
            assert_eq!(found, expected);
        }
    }
}
