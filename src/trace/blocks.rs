//! Finds the blocks in a kernel's chunks, and the warps in a block.

use std::{ops::Range, sync::Arc};

use super::{
    DecodeError, WarpReader, extension::Displacement, frame, relocation::Relocation, tables::Chunk, varint,
    warp_reader::take_anchors, warp_writer::Anchors,
};

/// A thread block's place in a trace.
#[derive(Clone)]
pub struct Block {
    index: u64,
    chunk: Arc<Vec<u8>>,
    range: Range<usize>,
    anchors: Anchors,
    /// In a launch that repeats another.
    pub(super) relocation: Option<Arc<Relocation>>,
    /// In an extension.
    displacement: Option<Displacement>,
}

pub(crate) struct WarpEntries<'a> {
    entries: &'a [u8],
    anchors: Anchors,
    relocation: Option<Arc<Relocation>>,
}

impl Block {
    /// Its position in the grid, counting x fastest.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// The same block, without a hold on the rest of its chunk.
    pub(super) fn detached(self) -> Self {
        Self { chunk: Arc::new(self.chunk[self.range.clone()].to_vec()), range: 0..self.range.len(), ..self }
    }

    /// The block at `index`, which has this one's records.
    pub(super) fn displaced(&self, index: u64, displacement: Displacement) -> Self {
        Self { index, displacement: Some(displacement), ..self.clone() }
    }

    /// What it takes in its chunk, if it is too short to have pieces elsewhere.
    pub(crate) fn short_bytes(&self) -> Option<usize> {
        Some(self.range.len()).filter(|&bytes| bytes < super::kernel_writer::PIECE_BYTES)
    }

    pub(crate) fn warps(&self) -> WarpEntries<'_> {
        let entries = &self.chunk[self.range.clone()];
        let displaced = self.displacement.as_ref().map(|own| Arc::new(own.relocation()));
        WarpEntries { entries, anchors: self.anchors, relocation: displaced.or_else(|| self.relocation.clone()) }
    }
}

impl WarpEntries<'_> {
    pub(crate) fn open_next(&mut self, reader: &mut WarpReader) -> Result<(), DecodeError> {
        reader.relocate(&self.relocation);
        reader.open(&mut self.entries, &mut self.anchors)
    }
}

/// Reads blocks as they are stored.
pub(super) struct BlockReader<'a> {
    file: &'a [u8],
    later_chunks: &'a [Chunk],
    first: u64,
    chunk: Arc<Vec<u8>>,
    at: usize,
    index: u64,
    anchors: Anchors,
}

impl<'a> BlockReader<'a> {
    /// Starts at the first block whose index is `first` or more.
    pub(super) fn new(file: &'a [u8], chunks: &'a [Chunk], first: u64) -> Self {
        let later_chunks = &chunks[chunks.partition_point(|chunk| chunk.first_block <= first).saturating_sub(1)..];
        Self { file, later_chunks, first, chunk: Arc::default(), at: 0, index: 0, anchors: Anchors::default() }
    }

    /// Does what starting anew would, but keeps the open chunk if `first` lies ahead in it.
    pub(super) fn seek(&mut self, chunks: &'a [Chunk], first: u64) {
        let is_ahead = self.at > 0 && first > self.index;
        if is_ahead && self.later_chunks.first().is_none_or(|next| next.first_block > first) {
            self.first = first;
        } else {
            *self = Self::new(self.file, chunks, first);
        }
    }

    pub(super) fn read(&mut self) -> Result<Option<Block>, DecodeError> {
        loop {
            if self.at == self.chunk.len() {
                let Some(chunk) = self.later_chunks.split_off_first() else { return Ok(None) };
                let mut bytes = Vec::new();
                frame::read(self.file, chunk.offset, &mut bytes)?;
                (self.chunk, self.at) = (Arc::new(bytes), 0);
                (self.index, self.anchors) = (chunk.first_block, Anchors::default());
            }
            let mut input = &self.chunk[self.at..];
            self.index = self.index.saturating_add(varint::take(&mut input)?);
            take_anchors(&mut input, &mut self.anchors)?;
            let length = varint::take_counted(&mut input)?.len();
            self.at = self.chunk.len() - input.len();
            if self.index >= self.first {
                let (chunk, range) = (self.chunk.clone(), self.at - length..self.at);
                return Ok(Some(Block {
                    index: self.index,
                    chunk,
                    range,
                    anchors: self.anchors,
                    relocation: None,
                    displacement: None,
                }));
            }
        }
    }
}
