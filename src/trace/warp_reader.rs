//! Decodes one warp's record stream, a bounded piece at a time.

use std::sync::Arc;

use super::{
    BulkCopy, DecodeError, Lanes, OperandKind, Rows, frame,
    relocation::Relocation,
    tables::Form,
    varint,
    warp_writer::{ANCHORS, Anchors},
};

use super::kernel_writer::PIECE_BYTES;

/// Every resident warp holds a piece. The writer ends one at 2 KiB.
const MAX_PIECE_BYTES: usize = 64 << 10;

/// Call `next_form`, then read what that form leaves out: base, lanes, then the rest of the operand.
#[derive(Default)]
pub(crate) struct WarpReader {
    piece: Vec<u8>,
    at: u32,
    /// The latest record's form and anchor.
    tag: u32,
    anchors: Anchors,
    later: Option<Box<LaterPieces>>,
    relocation: Option<Arc<Relocation>>,
}

struct LaterPieces {
    distances: Vec<u8>,
    at: usize,
    offset: u64,
}

#[inline(always)]
pub(super) fn take_anchors(input: &mut &[u8], anchors: &mut Anchors) -> Result<(), DecodeError> {
    for anchor in anchors {
        *anchor = anchor.wrapping_add_signed(varint::take_signed(input)?);
    }
    Ok(())
}

impl WarpReader {
    /// Starts on the warp entry at the front of `entries`, reusing this reader's buffer.
    pub(super) fn open(&mut self, entries: &mut &[u8], anchors: &mut Anchors) -> Result<(), DecodeError> {
        take_anchors(entries, anchors)?;
        let distances = varint::take_counted(entries)?;
        self.later =
            (!distances.is_empty()).then(|| Box::new(LaterPieces { distances: distances.to_vec(), at: 0, offset: 0 }));
        let piece = varint::take_counted(entries)?;
        if piece.len() > MAX_PIECE_BYTES {
            return Err(DecodeError::TooLarge);
        }
        piece.clone_into(&mut self.piece);
        (self.at, self.anchors) = (0, *anchors);
        Ok(())
    }

    /// Threads share the count of references, so it is left alone where it can be.
    pub(super) fn relocate(&mut self, relocation: &Option<Arc<Relocation>>) {
        if self.relocation.as_ref().map(Arc::as_ptr) != relocation.as_ref().map(Arc::as_ptr) {
            self.relocation = relocation.clone();
        }
    }

    /// The bytes that are read next.
    pub(crate) fn ahead(&self) -> &[u8] {
        &self.piece[self.at as usize..]
    }

    /// About how many bytes its remaining records take. Later pieces count as full, but the last as half.
    pub(crate) fn bytes_left(&self) -> u64 {
        let distances = self.later.as_ref().map_or(&[][..], |later| &later.distances[later.at..]);
        let pieces = distances.iter().filter(|&&byte| byte < 0x80).count();
        (self.ahead().len() + (pieces * PIECE_BYTES).saturating_sub(PIECE_BYTES / 2)) as u64
    }

    #[inline(always)]
    fn read<T>(&mut self, take: impl FnOnce(&mut &[u8]) -> Result<T, DecodeError>) -> Result<T, DecodeError> {
        let mut input = &self.piece[self.at as usize..];
        let value = take(&mut input);
        self.at = (self.piece.len() - input.len()) as u32;
        value
    }

    /// Most numbers take one byte or two.
    #[inline(always)]
    fn number(&mut self) -> Result<u64, DecodeError> {
        let at = self.at as usize;
        let (value, bytes) = match (self.piece.get(at), self.piece.get(at + 1)) {
            (Some(&only @ ..0x80), _) => (only.into(), 1),
            (Some(&low), Some(&high @ ..0x80)) => (u64::from(low & 0x7f) | u64::from(high) << 7, 2),
            _ => return self.read(varint::take),
        };
        self.at += bytes;
        Ok(value)
    }

    /// The next record's form, unchecked against the table, or `None` at the warp's end.
    #[inline(always)]
    pub(crate) fn next_form(&mut self, file: &[u8]) -> Result<Option<usize>, DecodeError> {
        if self.at as usize == self.piece.len() && (self.later.is_none() || !self.next_piece(file)?) {
            return Ok(None);
        }
        let tag = self.number()? as usize;
        self.tag = tag as u32;
        Ok(Some(tag / ANCHORS))
    }

    #[cold]
    fn next_piece(&mut self, file: &[u8]) -> Result<bool, DecodeError> {
        let Some(later) = self.later.as_mut().filter(|later| later.at < later.distances.len()) else {
            return Ok(false);
        };
        let mut input = &later.distances[later.at..];
        later.offset = later.offset.wrapping_add(varint::take(&mut input)?);
        later.at = later.distances.len() - input.len();
        self.at = 0;
        frame::read_up_to(MAX_PIECE_BYTES, file, later.offset, &mut self.piece).map(|()| true)
    }

    #[inline(always)]
    pub(crate) fn base(&mut self) -> Result<u64, DecodeError> {
        let distance = varint::signed(self.number()?);
        let anchor = &mut self.anchors[self.tag as usize % ANCHORS];
        *anchor = anchor.wrapping_add_signed(distance);
        Ok(self
            .relocation
            .as_ref()
            .map_or(*anchor, |relocation| relocation.apply(self.tag as usize / ANCHORS, *anchor)))
    }

    /// All that follows the base of a record of `form`, as it is encoded. None of it depends on the base.
    pub(super) fn rest(&mut self, form: &Form) -> Result<&[u8], DecodeError> {
        let start = self.at as usize;
        if form.lanes.is_empty() {
            self.lanes()?;
        }
        match form.operand {
            OperandKind::None | OperandKind::Lanes => {}
            OperandKind::Copy => _ = self.destination()?,
            OperandKind::Range | OperandKind::Bulk => _ = self.bulk_copy(form.operand, 0)?,
            OperandKind::Matrices => _ = self.first_matrix()?,
        }
        Ok(&self.piece[start..self.at as usize])
    }

    #[inline]
    pub(crate) fn lanes(&mut self) -> Result<Lanes, DecodeError> {
        self.read(Lanes::decode)
    }

    #[inline]
    pub(crate) fn lanes_into(&mut self, lanes: &mut Lanes) -> Result<(), DecodeError> {
        self.read(|input| lanes.decode_in_place(input))
    }

    pub(crate) fn destination(&mut self) -> Result<(u64, Lanes), DecodeError> {
        Ok((self.read(varint::take)?, self.lanes()?))
    }

    /// The rest of a range or of a bulk copy.
    pub(crate) fn bulk_copy(&mut self, operand: OperandKind, base: u64) -> Result<BulkCopy, DecodeError> {
        if operand == OperandKind::Bulk {
            return self.read(|input| BulkCopy::decode(base, input));
        }
        let rows = self.read(|input| Rows::decode_shape(base, input))?;
        Ok(BulkCopy { global: vec![rows], bytes: rows.bytes * rows.rows, ..BulkCopy::default() })
    }

    /// Where A starts, of the matrices whose base is B's.
    pub(crate) fn first_matrix(&mut self) -> Result<u32, DecodeError> {
        self.read(varint::take)?.try_into().map_err(|_| DecodeError::Value)
    }
}
