//! What the device's runtime keeps for kernels: their printed text, their heap, and the work that they ask for.

use std::collections::BTreeMap;

use hashbrown::HashMap;

/// A GPU too drops what does not fit its buffer.
const MOST_PRINTED_BYTES: usize = 64 << 20;
const USUAL_HEAP_BYTES: u64 = 8 << 20;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Trap {
    Plain,
    Assertion,
}

pub(crate) struct ChildLaunch {
    /// A pointer to it.
    pub kernel: u64,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub shared_bytes: u32,
    pub parameters: Vec<u8>,
}

/// Work that is done once the kernel which asked for it has ended.
pub(crate) enum Child {
    Launch(ChildLaunch),
    Copy { to: u64, from: u64, bytes: u64 },
}

#[derive(Default)]
pub(crate) struct Services {
    pub printed: Vec<u8>,
    /// The messages of failed assertions, as a GPU prints them.
    pub assertions: Vec<u8>,
    /// Why the latest launch has stopped, if a GPU would have stopped it too.
    pub trap: Option<Trap>,
    pub heap: Heap,
    /// Launches whose parameters are being filled in, by their buffers.
    pub prepared: HashMap<u64, ChildLaunch>,
    /// In order, and then those that wait for all of these and their own children.
    pub children: [Vec<Child>; 2],
}

pub(crate) struct Heap {
    pub bytes: u64,
    /// Whether it has its array yet.
    pub is_placed: bool,
    /// The size of each range, by its start.
    free: BTreeMap<u64, u64>,
    taken: HashMap<u64, u64>,
}

impl Services {
    pub(crate) fn print(&mut self, text: &[u8]) {
        if self.printed.len() + text.len() <= MOST_PRINTED_BYTES {
            self.printed.extend(text);
        }
    }
}

impl Default for Heap {
    fn default() -> Self {
        Self { bytes: USUAL_HEAP_BYTES, is_placed: false, free: BTreeMap::new(), taken: HashMap::new() }
    }
}

impl Heap {
    pub(crate) fn place(&mut self, address: u64) {
        self.free.insert(address, self.bytes);
        self.is_placed = true;
    }

    /// Takes the first range that fits.
    pub(crate) fn allocate(&mut self, bytes: u64, alignment: u64) -> Option<u64> {
        let bytes = bytes.max(1).checked_next_multiple_of(16)?;
        let fit = |(&start, &size): (&u64, &u64)| {
            let address = start.checked_next_multiple_of(alignment)?;
            (address.checked_add(bytes)? <= start + size).then_some((start, address, start + size))
        };
        let (start, address, end) = self.free.iter().find_map(fit)?;
        self.free.remove(&start);
        self.free.extend(
            [(start, address - start), (address + bytes, end - address - bytes)].into_iter().filter(|own| own.1 > 0),
        );
        self.taken.insert(address, bytes);
        Some(address)
    }

    pub(crate) fn free(&mut self, address: u64) {
        let Some(bytes) = self.taken.remove(&address) else { return };
        let bytes = bytes + self.free.remove(&(address + bytes)).unwrap_or(0);
        match self.free.range_mut(..address).next_back().filter(|(start, size)| **start + **size == address) {
            Some((_, before)) => *before += bytes,
            None => _ = self.free.insert(address, bytes),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn freed_neighbours_join_again() {
        let mut heap = Heap { bytes: 256, ..Heap::default() };
        heap.place(1024);
        let taken = [(1, 16), (40, 64), (100, 16)].map(|(bytes, alignment)| heap.allocate(bytes, alignment).unwrap());
        assert_eq!((taken, heap.allocate(64, 16)), ([1024, 1088, 1136], None));
        [1, 0, 2].into_iter().for_each(|which| heap.free(taken[which]));
        assert_eq!(heap.allocate(256, 16), Some(1024));
    }
}
