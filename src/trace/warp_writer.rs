//! Encodes one warp's record stream.

use super::varint;

/// A stream keeps this many recent addresses, and stores each base as a distance from one of them.
pub(super) const ANCHORS: usize = 4;
pub(super) type Anchors = [u64; ANCHORS];
/// Beyond this distance an address is taken to be in another array, and gets an anchor of its own.
const NEAR_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub(super) struct WarpWriter {
    /// The piece being written.
    pub piece: Vec<u8>,
    /// The first piece, once it is full. It is stored with the block; later ones are frames.
    head: Vec<u8>,
    frame_distances: Vec<u8>,
    last_frame: u64,
    first_anchors: Anchors,
    anchors: Anchors,
    anchors_used: usize,
}

pub(super) fn put_anchors(out: &mut Vec<u8>, previous: &Anchors, anchors: &Anchors) {
    for (previous, anchor) in previous.iter().zip(anchors) {
        varint::put_signed(out, anchor.wrapping_sub(*previous) as i64);
    }
}

impl WarpWriter {
    pub(super) fn begin_record(&mut self, form: u32, base: Option<u64>) {
        let tag = u64::from(form) * ANCHORS as u64;
        let Some(base) = base else { return varint::put(&mut self.piece, tag) };
        let nearest = (0..self.anchors_used).map(|n| (self.anchors[n].abs_diff(base), n)).min();
        let anchor = match nearest {
            Some((distance, n)) if distance <= NEAR_BYTES || self.anchors_used == ANCHORS => n,
            _ => {
                let n = self.anchors_used;
                (self.first_anchors[n], self.anchors[n], self.anchors_used) = (base, base, n + 1);
                n
            }
        };
        varint::put(&mut self.piece, tag + anchor as u64);
        varint::put_signed(&mut self.piece, base.wrapping_sub(self.anchors[anchor]) as i64);
        self.anchors[anchor] = base;
    }

    /// Ends the piece being written. `write_frame` stores one and returns its offset.
    pub(super) fn end_piece<E>(&mut self, write_frame: impl FnOnce(&[u8]) -> Result<u64, E>) -> Result<(), E> {
        if self.head.is_empty() {
            std::mem::swap(&mut self.head, &mut self.piece);
        } else if !self.piece.is_empty() {
            let offset = write_frame(&self.piece)?;
            varint::put(&mut self.frame_distances, offset - self.last_frame);
            self.last_frame = offset;
            self.piece.clear();
        }
        Ok(())
    }

    /// The anchors that the stream starts from. Unused ones repeat `previous`, which costs least.
    pub(super) fn first_anchors(&self, previous: &Anchors) -> Anchors {
        std::array::from_fn(|n| if n < self.anchors_used { self.first_anchors[n] } else { previous[n] })
    }

    /// Appends the warp's entry in its block, and starts afresh.
    pub(super) fn finish(&mut self, out: &mut Vec<u8>, previous: &mut Anchors) {
        let anchors = self.first_anchors(previous);
        put_anchors(out, previous, &anchors);
        varint::put_counted(out, &self.frame_distances);
        varint::put_counted(out, &self.head);
        *previous = anchors;
        self.head.clear();
        self.frame_distances.clear();
        (self.last_frame, self.anchors_used) = (0, 0);
    }
}
