//! Moves data between registers and memory. A load from out of bounds gives zero, and a store there is dropped.

use multiversion::multiversion;

use super::{
    Machine, atomics,
    paths::Warp,
    races::{Effect, Values},
    regions::Reach,
    shape::{Outline, Shape},
    tracer::{Outcome, Sink},
    transfer,
};
use crate::{
    Result,
    base::bits::{mix, ones},
    source::ptx::{
        code::{Access, AccessKind, Op},
        memory::{address_bits, rank_in_address, space_of},
        rows::Row,
    },
    trace::{LANES, Space},
};

/// A digest of what each lane stores.
#[inline(always)]
pub(super) fn stored_values(op: &Op, access: &Access, warp: &Warp) -> Values {
    let (mut values, bits) = ([0u32; LANES], u64::MAX >> (64 - 8 * access.element.bytes()));
    for row in op.reads[1..].iter().map(|&slot| warp.row(slot)) {
        for lane in 0..LANES {
            let value = row[lane] & bits;
            values[lane] =
                (values[lane].rotate_left(7) ^ value as u32).wrapping_add(((value >> 32) as u32).rotate_left(13));
        }
    }
    values
}

impl<'a> Reach<'a> {
    #[inline(always)]
    pub(super) fn of(
        place: (usize, u32),
        access: &Access,
        space: Space,
        stored: Option<&'a Values>,
        outline: Outline,
    ) -> Self {
        let effect = match access.kind {
            AccessKind::Atomic(_) => Effect::Update,
            AccessKind::Store | AccessKind::MatrixStore { .. } => Effect::Write,
            _ => Effect::Read,
        };
        let plain = Self::plain(place, space, access.width(), effect);
        Self {
            alignment: access.width(),
            is_strong: access.is_ordered || access.is_peek,
            may_race: !access.is_replicated,
            variable: access.variable,
            gap: access.gap,
            values: stored.unwrap_or(plain.values),
            outline: Some(outline),
            ..plain
        }
    }
}

#[multiversion(targets("x86_64+avx512f+avx512dq+avx512vl+bmi1+popcnt", "x86_64+avx2+bmi1+popcnt"))]
fn execute(machine: &mut Machine, warp: &mut Warp, at: u32, access: &Access, mut mask: u32) -> Result<()> {
    let base = warp.row(machine.program.ops[at as usize].reads[0]);
    let generic = Row::from_fn(|lane| base[lane].wrapping_add(access.offset));
    if matches!(access.kind, AccessKind::MatrixLoad { .. } | AccessKind::MatrixStore { .. }) {
        machine.block.ordering.converge(warp.number, mask);
        mask &= u32::MAX >> (32 - 8 * access.elements);
    }
    while mask != 0 {
        let space = access.space.unwrap_or_else(|| space_of(generic[mask.trailing_zeros() as usize]));
        let lanes = if access.space.is_some() {
            mask
        } else {
            mask & generic.lanes_where(|address| space_of(address) == space)
        };
        let mut addresses = Row::from_fn(|lane| generic[lane] & address_bits(space));
        let is_remote = |address| rank_in_address(address).is_some_and(|rank| (rank as usize) < machine.run.group());
        let space = if machine.program.uses_cluster
            && space == Space::Shared
            && lanes & addresses.lanes_where(is_remote) != 0
        {
            addresses = Row::from_fn(|lane| machine.in_cluster(addresses[lane]).0.into());
            Space::Cluster
        } else {
            space
        };
        machine.access_space(warp, at, access, space, lanes, &addresses)?;
        mask &= !lanes;
    }
    Ok(())
}

impl Machine<'_, '_, '_> {
    #[inline]
    pub(super) fn access(&mut self, warp: &mut Warp, at: u32, access: &Access, mask: u32) -> Result<()> {
        if let AccessKind::Texture(fetch) = access.kind {
            return self.fetch_texels(warp, at, fetch, mask);
        }
        match transfer::repeat(self, warp, at, access, mask).zip(access.space) {
            Some((first, space)) if access.is_traced => self.record_shape(warp, at, space, first),
            Some(_) => Ok(()),
            None => execute(self, warp, at, access, mask),
        }
    }

    #[inline(always)]
    pub(super) fn record_shape(&mut self, warp: &Warp, at: u32, space: Space, first: u64) -> Result<()> {
        let Some(shape) = &self.shapes[at as usize] else { return Ok(()) };
        let outcome = Outcome::Access(space, warp.policy(&self.program.ops[at as usize], shape.lanes.mask, first));
        self.tracer.record_lanes(at, outcome, first.wrapping_add(shape.base), &shape.lanes)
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
        let op = &self.program.ops[at as usize];
        let shape = match &mut self.shapes[at as usize] {
            Some(shape) if shape.fits(mask, addresses, u64::MAX) => shape,
            Some(shape) => {
                **shape = Shape::of(mask, addresses);
                shape
            }
            unknown => unknown.insert(Box::new(Shape::of(mask, addresses))),
        };
        let stored = matches!(access.kind, AccessKind::Store).then(|| stored_values(op, access, warp));
        let reach = &Reach::of((warp.number, at), access, space, stored.as_ref(), shape.outline);
        // A journal keeps a reduction's operands until its turn comes.
        let is_put_off = space == Space::Global && matches!(self.tracer.sink, Sink::Journal(_));
        let registers = &mut warp.registers;
        let outside = match &access.kind {
            AccessKind::Atomic(atomic) if !is_put_off => {
                let apply = if space == Space::Global { &atomic.in_global } else { &atomic.in_shared };
                self.visit(reach, mask, addresses, |bytes, places| {
                    ones(places.lanes).for_each(|lane| {
                        atomics::update(op, access, apply, &mut bytes[places.of(lane)..], registers, lane)
                    });
                })
            }
            AccessKind::Load | AccessKind::Store | AccessKind::Atomic(_) => self.visit(
                reach,
                mask,
                addresses,
                #[inline(always)]
                |bytes, places| places.transfer(op, access, bytes, registers),
            ),
            AccessKind::MatrixLoad { transposed } | AccessKind::MatrixStore { transposed } => {
                self.move_matrices(registers, reach, *transposed, mask, addresses);
                0
            }
            AccessKind::Copy => {
                return self.copy(warp, &Reach { outline: None, ..*reach }, mask, addresses);
            }
            AccessKind::Prefetch | AccessKind::Texture(_) => 0,
        };
        if outside != 0 {
            op.writes.iter().for_each(|&slot| registers[slot as usize].assign(outside, &Row::default()));
        }
        let is_between_blocks = space == Space::Global || self.program.uses_cluster;
        if access.is_ordered && reach.effect != Effect::Read {
            self.block.ordering.release(is_between_blocks.then_some((self.block.number, &mut self.releases)));
        }
        if access.is_ordered && reach.effect == Effect::Write && is_between_blocks {
            self.block.ordering.signal(self.block.number, &mut self.releases);
        }
        if let (true, Some(&slot)) = (access.is_ordered, op.writes.first()) {
            self.block.ordering.acquire(warp.number, is_between_blocks);
            warp.polled =
                ones(mask).fold(warp.polled, |all, lane| mix(mix(all ^ addresses[lane]) ^ warp.row(slot)[lane])) | 1;
            (self.glances, warp.glanced) =
                (self.glances.saturating_add((space == Space::Global).into()), warp.glanced || space == Space::Global);
        }
        if !access.is_traced || !access.operation(op.writes.is_empty()).has_lanes_in(space) {
            return Ok(());
        } else if let Some(atomic) = access.atomic() {
            return self.record_atomic(warp, reach, (access, atomic), mask, addresses);
        }
        self.record_shape(warp, at, space, addresses[mask.trailing_zeros() as usize])
    }
}
