//! Records that are set aside, with what their warps do at barriers, until that is settled.
//!
//! A kernel's first block is always set aside, so that a block with mbarriers is whole in the backlog. If it has none,
//! later records go straight to the kernel, until one of them has to wait after all.

use std::{
    io::{self, BufReader, BufWriter, Seek},
    ops::Range,
};

use hashbrown::HashMap;
use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use super::{
    backlog_writer::{BacklogWriter, write_record},
    barriers::{Block, Event},
};
use crate::{
    Error, Result,
    trace::{Instruction, KernelWriter, Launch, Operand, Site, Step},
};

/// More than this goes to a temporary file. A first block that needs nothing settled is not held beyond it.
const MEMORY_BYTES: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
enum Entry {
    Block,
    Warp(usize),
    Record { site: Site, mask: u32, operand: Operand, is_implied: bool },
    Unsettled { origin: usize, steps: Vec<Step>, record: Unsettled },
}

/// A record that depends on the cluster's size, or on what becomes of some of its warp's events.
#[derive(Serialize, Deserialize)]
pub(super) struct Unsettled {
    pub mask: u32,
    pub operand: Operand,
    pub events: Range<usize>,
    pub is_implied: bool,
}

pub(super) struct Backlog {
    /// `None` while records go straight to the kernel.
    file: Option<BufWriter<SpooledTempFile>>,
    entries: usize,
    bytes: usize,
    must_settle: bool,
    /// Those in the file, or else the open one.
    blocks: Vec<Block>,
    block_warps: usize,
    warp: usize,
    origins: Vec<Instruction>,
    origin_numbers: HashMap<Instruction, usize>,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::writing(&std::env::temp_dir(), io::Error::other(format!("{cause}; set TMPDIR to a folder with room")))
}

fn new_file() -> Option<BufWriter<SpooledTempFile>> {
    Some(BufWriter::new(SpooledTempFile::new(2 * MEMORY_BYTES)))
}

impl Backlog {
    pub(super) fn new(block_warps: usize) -> Self {
        let (blocks, origins, origin_numbers) = Default::default();
        let (entries, bytes, warp) = (0, 0, 0);
        Self {
            file: new_file(),
            entries,
            bytes,
            must_settle: false,
            blocks,
            block_warps,
            warp,
            origins,
            origin_numbers,
        }
    }

    fn push(&mut self, entry: &Entry) -> Result<()> {
        if let Some(file) = &mut self.file {
            self.bytes +=
                bincode::serde::encode_into_std_write(entry, file, bincode::config::standard()).map_err(failed)?;
            self.entries += 1;
        }
        Ok(())
    }

    pub(super) fn is_holding(&self) -> bool {
        self.file.is_some()
    }

    /// Keeps all records from here to the kernel's end.
    pub(super) fn hold(&mut self) -> Result<()> {
        self.must_settle = true;
        if self.file.is_none() {
            self.file = new_file();
            self.push(&Entry::Warp(self.warp))?;
        }
        Ok(())
    }

    pub(super) fn begin_block(&mut self, kernel: &mut KernelWriter, index: u64) -> Result<()> {
        if let Some(open) = self.blocks.last().map(|open| open.index).filter(|&open| open >= index) {
            return Err(Error::input(format!("block {index} follows block {open}; blocks must come in rising order")));
        }
        if !self.must_settle && !self.blocks.is_empty() {
            self.write(kernel, None)?;
            self.blocks.clear();
        }
        self.blocks.push(Block::new(index, self.block_warps, self.is_holding()));
        if self.is_holding() { self.push(&Entry::Block) } else { kernel.begin_block(index) }
    }

    pub(super) fn begin_warp(&mut self, warp: usize) -> Result<()> {
        self.warp = warp;
        self.push(&Entry::Warp(warp))
    }

    /// The open warp's.
    pub(super) fn events(&mut self) -> &mut Vec<Event> {
        &mut self.blocks.last_mut().expect("a warp is in a block").warps[self.warp]
    }

    #[inline]
    pub(super) fn record(
        &mut self,
        kernel: &mut KernelWriter,
        site: Site,
        mask: u32,
        operand: &Operand,
        is_implied: bool,
    ) -> Result<()> {
        if !self.is_holding() {
            return write_record(kernel, self.warp, site, mask, operand, is_implied);
        }
        self.push(&Entry::Record { site, mask, operand: operand.clone(), is_implied })?;
        if !self.must_settle && self.bytes > MEMORY_BYTES {
            self.write(kernel, None)?;
        }
        Ok(())
    }

    pub(super) fn unsettled(&mut self, origin: &Instruction, steps: Vec<Step>, record: Unsettled) -> Result<()> {
        let origin = self.origin_numbers.get(origin).copied().unwrap_or_else(|| {
            self.origin_numbers.insert(origin.clone(), self.origins.len());
            self.origins.push(origin.clone());
            self.origins.len() - 1
        });
        self.push(&Entry::Unsettled { origin, steps, record })
    }

    pub(super) fn blocks_to_settle(&mut self) -> &mut [Block] {
        if self.must_settle { &mut self.blocks } else { &mut [] }
    }

    /// Hands what is held to the kernel. `launch` is given once its cluster is known.
    pub(super) fn write(&mut self, kernel: &mut KernelWriter, launch: Option<&Launch>) -> Result<()> {
        let Some(file) = self.file.take() else { return Ok(()) };
        let mut file = BufReader::new(file.into_inner().map_err(failed)?);
        file.rewind().map_err(failed)?;
        let Some(block) = self.blocks.first() else { return Ok(()) };
        // A block that is not whole has begun already.
        let mut later_blocks = self.blocks.iter().filter(|block| block.is_whole);
        let mut backlog_writer = BacklogWriter { kernel, launch, block, warp: 0, begun_warps: 0 };
        for _ in 0..std::mem::take(&mut self.entries) {
            match bincode::serde::decode_from_std_read(&mut file, bincode::config::standard()).map_err(failed)? {
                Entry::Block => {
                    (backlog_writer.block, backlog_writer.begun_warps) = (later_blocks.next().unwrap_or(block), 0);
                    backlog_writer.kernel.begin_block(backlog_writer.block.index)?;
                }
                Entry::Warp(warp) => backlog_writer.begin_warp(warp)?,
                Entry::Record { site, mask, operand, is_implied } => {
                    write_record(backlog_writer.kernel, backlog_writer.warp, site, mask, &operand, is_implied)?;
                }
                Entry::Unsettled { origin, steps, record } => {
                    backlog_writer.settled(&self.origins[origin], steps, record)?
                }
            }
        }
        self.blocks.iter_mut().for_each(|block| block.is_whole = false);
        Ok(())
    }
}
