//! Loads and stores of whole rows, and the short way for one that repeats its shape within bounds.

use std::ops::Range;

use multiversion::multiversion;

use super::{
    Machine,
    access::stored_values,
    paths::Warp,
    regions::Reach,
    shape::{GROUP, Shape},
    tracer::Sink,
};
use crate::{
    base::bits::ones,
    source::ptx::{
        code::{Access, AccessKind, Op},
        memory::{self, SHARED_START},
        rows::Row,
        types::Kind,
    },
    trace::{LANES, Space},
};

/// Lane `i` of `lanes` is at `origin + distances[i]`.
#[derive(Clone, Copy)]
pub(crate) struct Places<'a> {
    pub origin: u64,
    pub distances: &'a Row,
    pub lanes: u32,
    /// As an outline has it.
    pub stride: Option<u64>,
}

impl Places<'_> {
    #[inline(always)]
    pub(super) fn of(self, lane: usize) -> usize {
        self.origin.wrapping_add(self.distances[lane]) as usize
    }

    #[inline(always)]
    fn gather<const SIZE: usize>(self, bytes: &[u8], row: &mut Row) {
        let at = |lane: usize| memory::read(&bytes[self.of(lane)..][..SIZE]);
        let groups = (0..LANES).step_by(GROUP).zip(row.as_chunks_mut::<GROUP>().0);
        match (self.lanes, self.stride) {
            (u32::MAX, Some(0)) => groups.for_each(|(first, values)| *values = [at(first); GROUP]),
            (u32::MAX, Some(stride)) if stride == SIZE as u64 => {
                for (first, values) in groups {
                    let run = &bytes[self.of(first)..][..SIZE * GROUP];
                    let mut loaded = [0; GROUP];
                    (0..GROUP).for_each(|lane| loaded[lane] = memory::read(&run[lane * SIZE..][..SIZE]));
                    *values = loaded;
                }
            }
            (u32::MAX, _) => (0..LANES).for_each(|lane| row[lane] = at(lane)),
            (lanes, _) => ones(lanes).for_each(|lane| row[lane] = at(lane)),
        }
    }

    #[inline(always)]
    fn scatter<const SIZE: usize>(self, bytes: &mut [u8], row: &Row) {
        if self.lanes != u32::MAX || self.stride != Some(SIZE as u64) {
            return ones(self.lanes).for_each(|lane| memory::write(&mut bytes[self.of(lane)..][..SIZE], row[lane]));
        }
        for (first, &values) in (0..LANES).step_by(GROUP).zip(row.as_chunks::<GROUP>().0) {
            let run = &mut bytes[self.of(first)..][..SIZE * GROUP];
            (0..GROUP).for_each(|lane| memory::write(&mut run[lane * SIZE..][..SIZE], values[lane]));
        }
    }

    #[inline(always)]
    fn load_sized<const SIZE: usize>(mut self, op: &Op, bytes: &[u8], registers: &mut [Row]) {
        for &slot in &op.writes {
            self.gather::<SIZE>(bytes, &mut registers[slot as usize]);
            self.origin = self.origin.wrapping_add(SIZE as u64);
        }
    }

    #[inline(always)]
    fn store_sized<const SIZE: usize>(mut self, op: &Op, bytes: &mut [u8], registers: &[Row]) {
        for &slot in &op.reads[1..] {
            self.scatter::<SIZE>(bytes, &registers[slot as usize]);
            self.origin = self.origin.wrapping_add(SIZE as u64);
        }
    }

    #[inline(always)]
    fn load(self, op: &Op, access: &Access, bytes: &[u8], registers: &mut [Row]) {
        match access.element.bytes() {
            1 => self.load_sized::<1>(op, bytes, registers),
            2 => self.load_sized::<2>(op, bytes, registers),
            4 => self.load_sized::<4>(op, bytes, registers),
            _ => self.load_sized::<8>(op, bytes, registers),
        }
        for &slot in op.writes.iter().filter(|_| access.element.kind == Kind::Signed) {
            let extended = Row::from_fn(|lane| access.element.integer().extend(registers[slot as usize][lane]));
            registers[slot as usize].assign(self.lanes, &extended);
        }
    }

    /// Executes a load, or stores an operation's operands.
    #[inline(always)]
    pub(super) fn transfer(self, op: &Op, access: &Access, bytes: &mut [u8], registers: &mut [Row]) {
        match access.element.bytes() {
            _ if access.is_load() => self.load(op, access, bytes, registers),
            1 => self.store_sized::<1>(op, bytes, registers),
            2 => self.store_sized::<2>(op, bytes, registers),
            4 => self.store_sized::<4>(op, bytes, registers),
            _ => self.store_sized::<8>(op, bytes, registers),
        }
    }

    /// Lanes whose `width` bytes follow each other, and where the first one's start.
    #[inline(always)]
    pub(super) fn runs(self, width: u64) -> impl Iterator<Item = (Range<usize>, usize)> {
        let is_dense = self.lanes == u32::MAX && self.stride == Some(width);
        let (firsts, length) = if is_dense { (0x0101_0101, GROUP) } else { (self.lanes, 1) };
        ones(firsts).map(move |first| (first..first + length, self.of(first)))
    }

    /// Copies the bytes of one active lane after another.
    #[inline(always)]
    pub(super) fn pack(self, bytes: &[u8], width: u64, mut packed: &mut [u8]) {
        for (lanes, start) in self.runs(width) {
            let length = lanes.len() * width as usize;
            packed.split_off_mut(..length).into_iter().for_each(|own| own.copy_from_slice(&bytes[start..][..length]));
        }
    }

    /// Calls `act` with the lanes' places among such packed bytes.
    #[inline(always)]
    pub(super) fn with_packed(self, width: u64, act: impl FnOnce(Places)) {
        let distances =
            &Row::from_fn(|lane| u64::from((u64::from(self.lanes) & ((1 << lane) - 1)).count_ones()) * width);
        act(Places { origin: 0, distances, lanes: self.lanes, stride: Some(width) });
    }
}

/// Executes a plain access that has its latest shape again, within bounds. Returns its first lane's address if so.
#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl+bmi1+popcnt", "x86_64+avx2+bmi1+popcnt"))]
pub(super) fn repeat(machine: &mut Machine, warp: &mut Warp, at: u32, access: &Access, mask: u32) -> Option<u64> {
    let space =
        access.space.filter(|_| matches!(access.kind, AccessKind::Load | AccessKind::Store) && !access.is_ordered)?;
    let shape = machine.shapes[at as usize].take()?;
    let first = repeat_shape(machine, warp, (at, access, space), mask, &shape);
    machine.shapes[at as usize] = Some(shape);
    first
}

#[inline(always)]
fn repeat_shape(
    machine: &mut Machine,
    warp: &mut Warp,
    (at, access, space): (u32, &Access, Space),
    mask: u32,
    shape: &Shape,
) -> Option<u64> {
    let (op, outline, width) = (&machine.program.ops[at as usize], &shape.outline, access.width());
    let base = warp.row(op.reads[0]);
    let first = base[mask.trailing_zeros() as usize % LANES].wrapping_add(access.offset) & memory::address_bits(space);
    if (first | outline.bits) & (width - 1) != 0 || !shape.fits(mask, base, memory::address_bits(space)) {
        return None;
    }
    let lies_in = |start, bytes| outline.lies_in(first, width, start, bytes);
    let is_in_variable = || {
        let variable = access.variable.map(|position| &machine.memory.variables[position]);
        variable.is_none_or(|own| lies_in(own.address, own.bytes))
    };
    let stored = (!access.is_load()).then(|| stored_values(op, access, warp));
    let reach = &Reach::of((warp.number, at), access, space, stored.as_ref(), *outline);
    let places = Places { origin: first, distances: &shape.distances, lanes: mask, stride: outline.stride };
    let registers = &mut warp.registers;
    match space {
        Space::Global => {
            let position = machine.memory.array_near(first)?;
            let array = &machine.memory.arrays[position];
            lies_in(array.address, array.bytes.len() as u64).then_some(())?;
            let places = Places { origin: first - array.address, ..places };
            if let Sink::Journal(journal) = &mut machine.tracer.sink
                && access.is_load()
                && journal.count_load(position, at, places)
            {
                places.load(op, access, &array.bytes, registers);
            } else {
                machine.visit_array(
                    reach,
                    position,
                    places,
                    #[inline(always)]
                    |bytes, places| places.transfer(op, access, bytes, registers),
                );
            }
        }
        Space::Shared if lies_in(SHARED_START, machine.run.shared_end - SHARED_START) && is_in_variable() => {
            machine.check_shared(reach, None, places);
            places.transfer(op, access, &mut machine.block.shared, registers);
        }
        Space::Constant if lies_in(0, machine.memory.constant.len() as u64) && is_in_variable() => {
            places.load(op, access, &machine.memory.constant, registers);
        }
        _ => return None,
    }
    Some(first)
}
