//! Finds races: two threads' accesses to the same bytes, of which one writes, with nothing to order them.
//!
//! `ordering` follows barriers, fences and flags. `shadow` remembers the latest accesses to each word, and `shared`
//! spares it most of those to shared memory.

mod ordering;
mod shadow;
mod shared;

pub(super) use ordering::{BlockOrdering, Judge, Releases, WarpOrdering};
pub(super) use shadow::{Race, Shadow};
pub(super) use shared::SharedChecks;

use super::transfer::Places;
use crate::{source::ptx::byte_set::ByteSet, trace::LANES};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Effect {
    Read,
    Write,
    /// An atomic or a reduction.
    Update,
    /// On an mbarrier or a tensor map, which is not checked.
    Signal,
}

/// Which warp made an access, with which operation, and when.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    pub block: u64,
    /// On the clock of [`BlockOrdering`].
    pub time: u64,
    pub at: u32,
    pub warp: u8,
    pub effect: Effect,
    /// Atomic or volatile. Two such accesses do not race.
    pub is_strong: bool,
}

/// A digest of what each lane stores.
pub(crate) type Values = [u32; LANES];

/// A warp's access to one array, or to one block's shared memory.
#[derive(Clone, Copy)]
pub(crate) struct Touch<'a> {
    pub origin: Origin,
    pub places: Places<'a>,
    pub width: u64,
    /// The offset of a word that each lane loads and does not use.
    pub gap: Option<u8>,
    pub values: &'a Values,
    pub may_race: bool,
}

impl Touch<'_> {
    /// Adds what it writes to `written`. Returns the lanes that read only bytes which are not there.
    ///
    /// One written byte is enough, since a structure is copied with its padding.
    pub(super) fn check_written(&self, written: &mut ByteSet) -> u32 {
        let (effect, width, mut unwritten) = (self.origin.effect, self.width as usize, 0);
        for (lanes, start) in self.places.runs(self.width) {
            let run = start..start + lanes.len() * width;
            if matches!(effect, Effect::Read | Effect::Update) && !written.has_all(run.clone()) {
                let is_unwritten = |&lane: &usize| !written.has_any(self.places.of(lane)..self.places.of(lane) + width);
                unwritten |= lanes.filter(is_unwritten).map(|lane| 1 << lane).sum::<u32>();
            }
            if effect != Effect::Read {
                written.insert(run);
            }
        }
        unwritten
    }
}
