//! Finds the launches that would only do again what an earlier one did, as those of a benchmark's loop do.
//!
//! That takes the same kernel, configuration and parameters, and the same contents in every array that the launch
//! touches. An array that nothing has changed since needs no comparing. One that does change from round to round is
//! copied before and after the next launch, and a later one that finds the first copy gets the second.

use hashbrown::HashMap;

use crate::{
    source::ptx::{
        byte_set::ByteSet,
        launch::{Configuration, Launched},
        memory::{Array, Bytes, Memory},
    },
    trace::Stored,
};

const MOST_REMEMBERED: usize = 1 << 12;
const MOST_COPIED_BYTES: usize = 1 << 30;
/// After so many runs that found new contents, only every run whose number is a power of two is copied.
const EAGER_RUNS: u32 = 4;

/// The kernel, its configuration and its parameters.
pub(super) type Key = (usize, Configuration, Vec<u8>);

/// The contents of some arrays before a launch, by their positions.
pub(super) type Copies = HashMap<usize, Contents>;

pub(super) struct Contents {
    bytes: Vec<u8>,
    written: Option<ByteSet>,
}

/// An array that a launch read or wrote.
struct Touched {
    position: usize,
    address: u64,
    /// With this version, the launch would neither change it nor read anything new from it.
    settled_at: Option<u64>,
    /// Its contents before the launch, and after it if it was written to.
    contents: Option<(Contents, Option<Contents>)>,
}

pub(super) struct Earlier {
    pub stored: Stored,
    /// Its position in the trace.
    pub index: usize,
    runs: u32,
    constant_version: u64,
    touched: Vec<Touched>,
}

#[derive(Default)]
pub(super) struct Repeats {
    launches: HashMap<Key, Earlier>,
    copied_bytes: usize,
}

impl Contents {
    fn of(array: &Array) -> Self {
        Self { bytes: array.bytes.to_vec(), written: array.written.clone() }
    }
}

impl Touched {
    fn is_settled(&self, array: &Array) -> bool {
        self.settled_at == Some(array.version)
    }

    fn is_as_before(&self, array: &Array) -> bool {
        array.address == self.address
            && self
                .contents
                .as_ref()
                .is_some_and(|(before, _)| before.written == array.written && *before.bytes == *array.bytes)
    }
}

impl Earlier {
    fn copied_bytes(&self) -> usize {
        self.touched.iter().filter_map(|own| own.contents.as_ref()).map(|(before, _)| 2 * before.bytes.len()).sum()
    }
}

impl Repeats {
    /// Gives memory the launch's results, if they are known. Otherwise it copies what `remember` will need.
    pub(super) fn repeat(&mut self, key: &Key, memory: &mut Memory) -> Result<&mut Earlier, Copies> {
        let earlier = self.launches.get_mut(key).ok_or_else(Copies::new)?;
        let unsettled =
            Vec::from_iter(earlier.touched.iter().filter(|own| !own.is_settled(&memory.arrays[own.position])));
        let array = |own: &Touched| &memory.arrays[own.position];
        if earlier.constant_version != memory.constant_version
            || !unsettled.iter().all(|own| own.is_as_before(array(own)))
        {
            let bytes: usize = unsettled.iter().map(|own| 2 * array(own).bytes.len()).sum();
            let is_due = earlier.runs <= EAGER_RUNS || earlier.runs.is_power_of_two();
            let fits = self.copied_bytes - earlier.copied_bytes() + bytes <= MOST_COPIED_BYTES;
            return Err(unsettled
                .iter()
                .filter(|_| is_due && fits)
                .map(|own| (own.position, Contents::of(array(own))))
                .collect());
        }
        for own in unsettled {
            if let Some((_, Some(after))) = &own.contents {
                memory.store(own.address, &after.bytes);
                memory.arrays[own.position].written.clone_from(&after.written);
            }
        }
        Ok(earlier)
    }

    /// After a launch that has run, as the one at `index`.
    pub(super) fn remember(&mut self, key: Key, launched: Launched, index: usize, mut copies: Copies, memory: &Memory) {
        let earlier = self.launches.remove(&key);
        self.copied_bytes -= earlier.as_ref().map_or(0, Earlier::copied_bytes);
        if self.launches.len() == MOST_REMEMBERED {
            *self = Self::default();
        }
        let Launched { stored, uses, is_pure: true, fatal: None } = launched else { return };
        let used = uses.iter().zip(&memory.arrays).enumerate().filter(|(_, (own, _))| own.is_read() || own.is_written);
        let touched = used.map(|(position, (own, array))| {
            // The host can change mapped memory unseen.
            let is_settled = !(own.is_read() && own.is_written) && matches!(array.bytes, Bytes::Own(_));
            let contents = copies.remove(&position).map(|before| (before, own.is_written.then(|| Contents::of(array))));
            Touched { position, address: array.address, settled_at: is_settled.then_some(array.version), contents }
        });
        let (runs, constant_version) = (earlier.map_or(1, |earlier| earlier.runs + 1), memory.constant_version);
        let own = Earlier { stored, index, runs, constant_version, touched: touched.collect() };
        self.copied_bytes += own.copied_bytes();
        self.launches.insert(key, own);
    }
}
