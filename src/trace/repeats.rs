//! Finds the earlier launch that a launch repeats: the same records, at addresses that may have moved.

use std::{
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use hashbrown::HashMap;

use super::{
    DecodeError, OperandKind, Space, Tables,
    blocks::BlockReader,
    comparison::Comparison,
    relocation::{Shift, Shifts},
    sections::KernelEntry,
    tables::Form,
};

/// Launches that only look alike, such as gathers, each cost a comparison with this many others.
const MOST_CANDIDATES: usize = 8;
/// An instruction that joins tensors reads several arrays. One with more shifts than this gathers at random.
const MOST_SHIFTS: usize = 64;
/// Comparing this many records takes far longer than starting a thread.
const THREAD_RECORDS: u64 = 1 << 16;

/// What a launch has in common with one that it repeats.
#[derive(PartialEq, Eq, Hash)]
struct Signature {
    name: String,
    dimensions: [[u32; 3]; 3],
    resources: [Option<u32>; 2],
    counts: [u64; 3],
}

/// A launch whose records are stored.
#[derive(Clone, Copy)]
pub(super) struct Original {
    pub index: usize,
    pub tables_offset: u64,
}

/// For each signature, the launches that were last stored or repeated, latest first.
#[derive(Default)]
pub(super) struct Originals(HashMap<Signature, Vec<Original>>);

/// The lowest and highest of an instruction's original addresses that moved by the same distance.
#[derive(Clone, Copy)]
struct Extent {
    lowest: u64,
    highest: u64,
    moved: i64,
}

/// For each instruction.
struct Extents(Vec<Vec<Extent>>);

impl Signature {
    fn of(KernelEntry { launch, blocks, records, warp_instructions, .. }: &KernelEntry) -> Self {
        Self {
            name: launch.name.clone(),
            dimensions: [launch.grid, launch.block, launch.cluster],
            resources: [launch.registers, launch.shared_bytes],
            counts: [*blocks, *records, *warp_instructions],
        }
    }
}

impl Originals {
    pub(super) fn candidates(&self, entry: &KernelEntry) -> Vec<Original> {
        self.0.get(&Signature::of(entry)).cloned().unwrap_or_default()
    }

    /// Makes `original` the first candidate for launches like `entry`.
    pub(super) fn prefer(&mut self, entry: &KernelEntry, original: Original) {
        let candidates = self.0.entry(Signature::of(entry)).or_default();
        candidates.retain(|own| own.index != original.index);
        candidates.insert(0, original);
        candidates.truncate(MOST_CANDIDATES);
    }
}

impl Extents {
    /// Returns whether there was room.
    #[inline]
    fn add(&mut self, instruction: usize, new: Extent) -> bool {
        let extents = &mut self.0[instruction];
        match extents.iter_mut().find(|own| own.moved == new.moved) {
            Some(own) => (own.lowest, own.highest) = (own.lowest.min(new.lowest), own.highest.max(new.highest)),
            None => extents.push(new),
        }
        extents.len() <= MOST_SHIFTS
    }

    fn merge(mut self, other: Self) -> Option<Self> {
        let mut others = other.0.into_iter().enumerate();
        others.all(|(instruction, own)| own.into_iter().all(|own| self.add(instruction, own))).then_some(self)
    }

    /// `None` if an address does not tell how far it moved.
    fn into_shifts(self) -> Option<Shifts> {
        let shifts = |mut extents: Vec<Extent>| {
            extents.sort_unstable_by_key(|extent| extent.lowest);
            let are_disjoint = extents.is_sorted_by(|below, above| below.highest < above.lowest);
            // A first start of zero is short, and alike for many instructions.
            extents.iter_mut().take(1).for_each(|first| first.lowest = 0);
            let moved = extents.iter().skip_while(|extent| extent.moved == 0);
            are_disjoint.then(|| moved.map(|extent| Shift { start: extent.lowest, bytes: extent.moved }).collect())
        };
        self.0.into_iter().map(shifts).collect()
    }
}

/// The shifts that turn every record of `original` into that of the launch with `tables`, if there are any.
pub(super) fn shifts_from(
    original: Original,
    file: &[u8],
    entry: &KernelEntry,
    tables: &Tables,
) -> Result<Option<Shifts>, DecodeError> {
    let earlier = Tables::read(file, original.tables_offset)?;
    if (&earlier.forms, &earlier.instructions, &earlier.step_lists)
        != (&tables.forms, &tables.instructions, &tables.step_lists)
    {
        return Ok(None);
    }
    let next_chunk = AtomicUsize::new(0);
    let compare = || {
        let extents = compare_chunks(file, [&earlier, tables], entry.launch.warps(), &next_chunk);
        if !matches!(extents, Ok(Some(_))) {
            next_chunk.store(tables.chunks.len(), Relaxed);
        }
        extents
    };
    // A capture waits for this thread, so the work is shared out.
    let threads = match ((entry.records / THREAD_RECORDS) as usize).min(tables.chunks.len()) {
        ..2 => 1,
        wanted => wanted.min(thread::available_parallelism().map_or(1, NonZero::get)),
    };
    thread::scope(|scope| {
        let others = Vec::from_iter((1..threads).flat_map(|_| thread::Builder::new().spawn_scoped(scope, compare)));
        let mut all = compare()?;
        for other in others {
            let other = other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            all = all.zip(other).and_then(|(all, other)| all.merge(other));
        }
        Ok(all.and_then(Extents::into_shifts))
    })
}

/// Takes chunks of the later launch until none is left. The launches have equally many blocks.
fn compare_chunks(
    file: &[u8],
    [earlier, later]: [&Tables; 2],
    warps: usize,
    next_chunk: &AtomicUsize,
) -> Result<Option<Extents>, DecodeError> {
    let mut extents = Extents(vec![Vec::new(); later.instructions.len()]);
    let mut accepts = |form: &Form, [from, to]: [u64; 2]| {
        let instruction = form.instruction as usize;
        if later.instructions[instruction].space != Space::Global || form.operand == OperandKind::Matrices {
            return from == to;
        }
        extents.add(instruction, Extent { lowest: from, highest: from, moved: to.wrapping_sub(from) as i64 })
    };
    let mut comparison = Comparison::new(file, &later.forms, warps);
    while let Some(chunk) = later.chunks.get(next_chunk.fetch_add(1, Relaxed)) {
        let mut originals = BlockReader::new(file, &earlier.chunks, chunk.first_block);
        let mut blocks = BlockReader::new(file, std::slice::from_ref(chunk), 0);
        while let Some(block) = blocks.read()? {
            let Some(original) = originals.read()?.filter(|own| own.index() == block.index()) else { return Ok(None) };
            if !comparison.matches([&original, &block], &mut accepts)? {
                return Ok(None);
            }
        }
    }
    Ok(Some(extents))
}
