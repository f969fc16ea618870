//! Moves data between registers and memory. A load from out of bounds gives zero, and a store there is dropped.

use multiversion::multiversion;

use super::{
    Machine,
    paths::Warp,
    regions::Reach,
    shape::{GROUP, Shape},
};
use crate::{
    Result,
    bits::ones,
    model::hash::mix,
    source::ptx::{
        code::{Access, AccessKind},
        memory::{self, space_of},
        rows::Row,
        types::Kind,
    },
    trace::{LANES, Space},
};

const ALL: u32 = u32::MAX;

/// Calls a function whose constant parameter is an element's size.
macro_rules! by_size {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            1 => $function::<1>($($argument),*),
            2 => $function::<2>($($argument),*),
            4 => $function::<4>($($argument),*),
            _ => $function::<8>($($argument),*),
        }
    };
}

#[inline(always)]
fn gather<const SIZE: usize>(bytes: &[u8], offsets: &Row, lanes: u32, stride: Option<u64>, row: &mut Row) {
    let at = |offset: u64| memory::read(&bytes[offset as usize..offset as usize + SIZE]);
    let groups = row.as_chunks_mut::<GROUP>().0.iter_mut().zip(offsets.as_chunks::<GROUP>().0);
    match (lanes, stride) {
        (ALL, Some(0)) => groups.for_each(|(values, offsets)| *values = [at(offsets[0]); GROUP]),
        (ALL, Some(stride)) if stride == SIZE as u64 => {
            for (values, offsets) in groups {
                let run = &bytes[offsets[0] as usize..][..SIZE * GROUP];
                let mut loaded = [0; GROUP];
                (0..GROUP).for_each(|lane| loaded[lane] = memory::read(&run[lane * SIZE..][..SIZE]));
                *values = loaded;
            }
        }
        (ALL, _) => (0..LANES).for_each(|lane| row[lane] = at(offsets[lane])),
        _ => ones(lanes).for_each(|lane| row[lane] = at(offsets[lane])),
    }
}

#[inline(always)]
fn scatter<const SIZE: usize>(bytes: &mut [u8], offsets: &Row, lanes: u32, stride: Option<u64>, row: &Row) {
    if lanes != ALL || stride != Some(SIZE as u64) {
        return ones(lanes).for_each(|lane| memory::write(&mut bytes[offsets[lane] as usize..][..SIZE], row[lane]));
    }
    for (&values, offsets) in row.as_chunks::<GROUP>().0.iter().zip(offsets.as_chunks::<GROUP>().0) {
        let run = &mut bytes[offsets[0] as usize..][..SIZE * GROUP];
        (0..GROUP).for_each(|lane| memory::write(&mut run[lane * SIZE..][..SIZE], values[lane]));
    }
}

/// The windows among generic addresses start at multiples of 2^32, so dropping the upper bits gives an offset.
#[inline(always)]
fn address_bits(space: Space) -> u64 {
    if space == Space::Global { u64::MAX } else { u32::MAX.into() }
}

#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl+bmi1+popcnt", "x86_64+avx2+bmi1+popcnt"))]
fn execute(machine: &mut Machine, warp: &mut Warp, at: u32, access: &Access, mut mask: u32) -> Result<()> {
    let base = warp.row(machine.program.ops[at as usize].reads[0]);
    let generic = Row::from_fn(|lane| base[lane].wrapping_add(access.offset));
    if matches!(access.kind, AccessKind::MatrixLoad { .. } | AccessKind::MatrixStore { .. }) {
        mask &= ALL >> (32 - 8 * access.elements);
    }
    while mask != 0 {
        let space = access.space.unwrap_or_else(|| space_of(generic[mask.trailing_zeros() as usize]));
        let lanes = if access.space.is_some() {
            mask
        } else {
            mask & generic.lanes_where(|address| space_of(address) == space)
        };
        machine.access_space(
            warp,
            at,
            access,
            space,
            lanes,
            &Row::from_fn(|lane| generic[lane] & address_bits(space)),
        )?;
        mask &= !lanes;
    }
    Ok(())
}

impl Machine<'_, '_> {
    #[inline]
    pub(super) fn access(&mut self, warp: &mut Warp, at: u32, access: &Access, mask: u32) -> Result<()> {
        execute(self, warp, at, access, mask)
    }

    #[inline(always)]
    fn access_space(
        &mut self,
        warp: &mut Warp,
        at: u32,
        access: &Access,
        space: Space,
        mask: u32,
        addresses: &Row,
    ) -> Result<()> {
        let (op, size, loads) = (&self.program.ops[at as usize], access.element.bytes(), access.is_load());
        // Reading it back from `addresses` would wait for their store.
        let first =
            warp.row(op.reads[0])[mask.trailing_zeros() as usize].wrapping_add(access.offset) & address_bits(space);
        let shape = match &mut self.shapes[at as usize] {
            Some(shape) if shape.fits(mask, first, addresses) => shape,
            Some(shape) => {
                **shape = Shape::of(mask, addresses);
                shape
            }
            unknown => unknown.insert(Box::new(Shape::of(mask, addresses))),
        };
        let what = match access.kind {
            AccessKind::Atomic { .. } => "atomic",
            _ if loads => "load",
            _ => "store",
        };
        let (outline, variable) = (Some(shape.outline), access.variable);
        let reach = &Reach { at, warp: warp.number, space, width: access.width(), what, variable, loads, outline };
        // Stacks lie further apart than the addresses in them.
        let (registers, stride) = (&mut warp.registers, shape.outline.stride.filter(|_| space != Space::Local));
        let outside = match &access.kind {
            AccessKind::Load => self.visit(
                reach,
                mask,
                addresses,
                #[inline(always)]
                |bytes, offsets, lanes| {
                    for (skipped, &slot) in (0..).step_by(size as usize).zip(&op.writes) {
                        by_size!(
                            size,
                            gather(&bytes[skipped..], offsets, lanes, stride, &mut registers[slot as usize])
                        );
                    }
                },
            ),
            AccessKind::Store => self.visit(
                reach,
                mask,
                addresses,
                #[inline(always)]
                |bytes, offsets, lanes| {
                    for (skipped, &slot) in (0..).step_by(size as usize).zip(&op.reads[1..]) {
                        by_size!(
                            size,
                            scatter(&mut bytes[skipped..], offsets, lanes, stride, &registers[slot as usize])
                        );
                    }
                },
            ),
            AccessKind::Atomic { apply, .. } => self.visit(reach, mask, addresses, |bytes, offsets, lanes| {
                for (lane, element) in
                    ones(lanes).flat_map(|lane| (0..access.elements.into()).map(move |element: usize| (lane, element)))
                {
                    let word = &mut bytes[offsets[lane] as usize + element * size as usize..][..size as usize];
                    let (old, operand) = (memory::read(word), |slot: u32| registers[slot as usize][lane]);
                    memory::write(
                        word,
                        apply(old, operand(op.reads[1 + element]), operand(op.reads[op.reads.len() - 1])),
                    );
                    op.writes.get(element).into_iter().for_each(|&slot| registers[slot as usize][lane] = old);
                }
            }),
            AccessKind::MatrixLoad { transposed } | AccessKind::MatrixStore { transposed } => {
                self.move_matrices(registers, reach, *transposed, mask, addresses);
                0
            }
            AccessKind::Copy => {
                return self.copy(warp, &Reach { what: "copy", loads: true, outline: None, ..*reach }, mask, addresses);
            }
            AccessKind::Prefetch => 0,
        };
        if access.element.kind == Kind::Signed {
            let int = access.element.integer();
            for &slot in &op.writes {
                let extended = Row::from_fn(|lane| int.extend(registers[slot as usize][lane]));
                registers[slot as usize].assign(mask, &extended);
            }
        }
        if outside != 0 {
            op.writes.iter().for_each(|&slot| registers[slot as usize].assign(outside, &Row::default()));
        }
        if let (true, Some(&slot)) = (access.is_ordered, op.writes.first()) {
            warp.polled =
                ones(mask).fold(warp.polled, |all, lane| mix(mix(all ^ addresses[lane]) ^ warp.row(slot)[lane])) | 1;
        }
        if !access.is_traced || !access.operation(op.writes.is_empty()).has_lanes_in(space) {
            return Ok(());
        }
        let Some(shape) = &self.shapes[at as usize] else { return Ok(()) };
        self.tracer.record_lanes(at, space, first.wrapping_add(shape.base), &shape.lanes)
    }
}
