//! Checks one block's shared memory.
//!
//! Between two barriers, most kernels only read or only write each part of it. So a read is just put aside, and reaches
//! the shadow only if a write comes near it before the next barrier.

use std::ops::Range;

use super::{Effect, Judge, Origin, Race, Shadow, Touch};
use crate::{
    source::ptx::{byte_set::ByteSet, machine::transfer::Places, memory::SHARED_START, rows::Row},
    trace::LANES,
};

const MOST_PUT_ASIDE: usize = 1 << 14;

/// A bit for each of 128 equal parts of shared memory.
type Parts = u128;

struct Read {
    origin: Origin,
    offsets: [u32; LANES],
    lanes: u32,
    width: u32,
    gap: Option<u8>,
}

#[derive(Default)]
pub(crate) struct SharedChecks {
    shadow: Shadow,
    written: ByteSet,
    part_bits: u32,
    /// Whether other blocks use it too. Then its own barriers do not order all accesses.
    is_exposed: bool,
    /// Since the last barrier.
    put_aside: Vec<Read>,
    read_parts: Parts,
    written_parts: Parts,
}

impl SharedChecks {
    /// For a new block, whose shared memory ends at `end`.
    pub(crate) fn reset(&mut self, end: u64, is_exposed: bool) {
        self.part_bits = end.div_ceil(Parts::BITS.into()).next_power_of_two().ilog2();
        self.written.reset(end as usize);
        self.written.insert(0..SHARED_START as usize);
        self.is_exposed = false;
        self.pass_barrier();
        self.is_exposed = is_exposed;
    }

    /// All of the block's warps have met.
    pub(crate) fn pass_barrier(&mut self) {
        if !self.is_exposed {
            self.shadow.forget();
            self.put_aside.clear();
            (self.read_parts, self.written_parts) = (0, 0);
        }
    }

    fn remember_reads(&mut self) {
        for Read { origin, offsets, lanes, width, gap } in self.put_aside.drain(..) {
            let places =
                Places { origin: 0, distances: &Row::from_fn(|lane| offsets[lane].into()), lanes, stride: None };
            self.shadow.add(
                &Touch { origin, places, width: width.into(), gap, values: &[0; LANES], may_race: true },
                0,
                None,
            );
        }
        self.read_parts = 0;
    }

    /// `span` holds all of its bytes. Returns the lanes that read what nobody has written, and any race.
    #[inline(always)]
    pub(crate) fn add(&mut self, touch: &Touch, span: Range<usize>, judge: Judge) -> (u32, Option<Race>) {
        let is_known = self.written.is_full() || self.written.has_all(span.clone());
        let unwritten = if is_known { 0 } else { touch.check_written(&mut self.written) };
        let [first, last] = [span.start, span.end - 1].map(|byte| (byte >> self.part_bits).min(127));
        let parts = Parts::MAX << first & Parts::MAX >> (127 - last);
        match touch.origin.effect {
            Effect::Signal => return (0, None),
            Effect::Read if parts & self.written_parts == 0 && self.put_aside.len() < MOST_PUT_ASIDE => {
                let Touch { origin, places, width, gap, .. } = *touch;
                let offsets = std::array::from_fn(|lane| places.of(lane) as u32);
                self.put_aside.push(Read { origin, offsets, lanes: places.lanes, width: width as u32, gap });
                self.read_parts |= parts;
                return (unwritten, None);
            }
            Effect::Read => {}
            Effect::Write | Effect::Update => {
                if parts & self.read_parts != 0 {
                    self.remember_reads();
                }
                self.written_parts |= parts;
            }
        }
        (unwritten, self.shadow.add(touch, 0, Some(judge)))
    }
}
