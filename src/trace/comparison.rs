//! Compares the records of two blocks, which may differ only in their base addresses.

use super::{Block, DecodeError, WarpReader, tables::Form};

/// Keeps its readers' buffers from block to block.
pub(super) struct Comparison<'a> {
    file: &'a [u8],
    forms: &'a [Form],
    warps: usize,
    readers: [WarpReader; 2],
}

impl<'a> Comparison<'a> {
    /// For blocks of `warps` warps that lie in one file and use equal tables.
    pub(super) fn new(file: &'a [u8], forms: &'a [Form], warps: usize) -> Self {
        Self { file, forms, warps, readers: Default::default() }
    }

    /// Whether the blocks have the same records but for their bases, and `accepts` each pair of those.
    pub(super) fn matches(
        &mut self,
        blocks: [&Block; 2],
        mut accepts: impl FnMut(&Form, [u64; 2]) -> bool,
    ) -> Result<bool, DecodeError> {
        let ([first, second], mut entries) = (&mut self.readers, blocks.map(Block::warps));
        for _ in 0..self.warps {
            entries[0].open_next(first)?;
            entries[1].open_next(second)?;
            loop {
                let form = match (first.next_form(self.file)?, second.next_form(self.file)?) {
                    (None, None) => break,
                    (Some(own), Some(other)) if own == other => self.forms.get(own).ok_or(DecodeError::Value)?,
                    _ => return Ok(false),
                };
                if form.has_base() && !accepts(form, [first.base()?, second.base()?])
                    || form.has_rest() && first.rest(form)? != second.rest(form)?
                {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }
}
