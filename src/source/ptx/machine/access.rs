//! Moves data between registers and memory. A load from out of bounds gives zero, and a store there is dropped.

use multiversion::multiversion;

use super::{Machine, paths::Warp, regions::Reach, tracer::Outcome};
use crate::{
    Result,
    bits::ones,
    model::hash::mix,
    source::ptx::{
        code::{Access, AccessKind},
        memory::{self, space_of},
        rows::Row,
        types::Integer,
    },
    trace::{LANES, Operand, Space},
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
fn gather<const SIZE: usize>(
    bytes: &[u8],
    offsets: &Row,
    lanes: u32,
    stride: Option<i64>,
    int: Integer,
    row: &mut Row,
) {
    let at = |lane: usize| int.extend(memory::read(&bytes[offsets[lane] as usize..][..SIZE]));
    match (lanes, stride) {
        (ALL, Some(0)) => *row = Row::splat(at(0)),
        (ALL, Some(stride)) if stride == SIZE as i64 => {
            let run = &bytes[offsets[0] as usize..][..SIZE * LANES];
            *row = Row::from_fn(|lane| int.extend(memory::read(&run[lane * SIZE..][..SIZE])));
        }
        (ALL, _) => *row = Row::from_fn(at),
        _ => ones(lanes).for_each(|lane| row[lane] = at(lane)),
    }
}

#[inline(always)]
fn scatter<const SIZE: usize>(bytes: &mut [u8], offsets: &Row, lanes: u32, stride: Option<i64>, row: &Row) {
    if lanes == ALL && stride == Some(SIZE as i64) {
        let run = &mut bytes[offsets[0] as usize..][..SIZE * LANES];
        return (0..LANES).for_each(|lane| memory::write(&mut run[lane * SIZE..][..SIZE], row[lane]));
    }
    ones(lanes).for_each(|lane| memory::write(&mut bytes[offsets[lane] as usize..][..SIZE], row[lane]));
}

#[inline(always)]
fn stride_of(addresses: &Row) -> Option<i64> {
    let stride = addresses[1].wrapping_sub(addresses[0]);
    let differences = (1..LANES).fold(0, |all, lane| all | addresses[lane].wrapping_sub(addresses[lane - 1]) ^ stride);
    (differences == 0).then_some(stride as i64)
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
        // The windows start at multiples of 2^32.
        let kept = if space == Space::Global { u64::MAX } else { u32::MAX.into() };
        machine.access_space(warp, at, access, space, lanes, &Row::from_fn(|lane| generic[lane] & kept))?;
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
        let (op, stride, size, loads) =
            (&self.program.ops[at as usize], stride_of(addresses), access.element.bytes(), access.is_load());
        let what = if loads {
            "load"
        } else if matches!(access.kind, AccessKind::Atomic { .. }) {
            "atomic"
        } else {
            "store"
        };
        let reach = Reach {
            at,
            warp: warp.number,
            space,
            width: access.width(),
            what,
            variable: access.variable,
            loads,
            stride,
        };
        // Stacks lie further apart than the addresses in them.
        let (registers, host_stride) = (&mut warp.registers, stride.filter(|_| space != Space::Local));
        let int = Integer { mask: u64::MAX, sign: 0 };
        let int = if access.element.integer().sign == 0 { int } else { access.element.integer() };
        let outside = match &access.kind {
            AccessKind::Load => self.visit(
                reach,
                mask,
                addresses,
                #[inline(always)]
                |bytes, offsets, lanes| {
                    for (skipped, &slot) in (0..).step_by(size as usize).zip(&op.writes).filter(|_| lanes != 0) {
                        by_size!(
                            size,
                            gather(&bytes[skipped..], offsets, lanes, host_stride, int, &mut registers[slot as usize])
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
                    for (skipped, &slot) in (0..).step_by(size as usize).zip(&op.reads[1..]).filter(|_| lanes != 0) {
                        by_size!(
                            size,
                            scatter(&mut bytes[skipped..], offsets, lanes, host_stride, &registers[slot as usize])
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
            AccessKind::Copy => return self.copy(warp, Reach { what: "copy", loads: true, ..reach }, mask, addresses),
            AccessKind::Prefetch => 0,
        };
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
        match stride {
            Some(stride) => {
                self.tracer.record(at, Outcome::Access(space), mask, &Operand::Strided { base: addresses[0], stride })
            }
            None => self.tracer.record(at, Outcome::Access(space), mask, &Operand::Lanes(addresses.0)),
        }
    }
}
