//! Finds the bytes behind a warp's addresses and the lanes that have none, and has each access checked.

use std::ops::Range;

use super::{
    Machine, View,
    audit::Attention,
    faults::{Incident, Problem},
    races::{Effect, Judge, Origin, Touch, Values},
    shape::Outline,
    tracer::Sink,
    transfer::Places,
};
use crate::{
    base::bits::ones,
    source::ptx::{memory::Placed, rows::Row},
    trace::{ClusterAddress, LANES, Space},
};

/// One warp instruction's use of one address space.
#[derive(Clone, Copy)]
pub(super) struct Reach<'a> {
    pub at: u32,
    pub warp: usize,
    pub space: Space,
    pub width: u64,
    pub alignment: u64,
    pub effect: Effect,
    pub is_strong: bool,
    pub may_race: bool,
    pub variable: Option<usize>,
    pub gap: Option<u8>,
    pub values: &'a Values,
    pub outline: Option<Outline>,
}

impl Reach<'_> {
    /// A weak access of which nothing more is known.
    pub(super) fn plain((warp, at): (usize, u32), space: Space, width: u64, effect: Effect) -> Self {
        let alignment = 1 << (width | 16).trailing_zeros();
        let values = &[0; LANES];
        Self {
            at,
            warp,
            space,
            width,
            alignment,
            effect,
            is_strong: false,
            may_race: effect != Effect::Signal,
            variable: None,
            gap: None,
            values,
            outline: None,
        }
    }

    /// The bytes between its lowest and its highest.
    #[inline(always)]
    pub(super) fn span(&self, places: Places) -> Range<usize> {
        let first = places.of(places.lanes.trailing_zeros() as usize % LANES);
        let [least, most] = match self.outline {
            Some(outline) => [outline.least, outline.most].map(|distance| first.wrapping_add_signed(distance as isize)),
            None => ones(places.lanes)
                .map(|lane| places.of(lane))
                .fold([first; 2], |[least, most], own| [least.min(own), most.max(own)]),
        };
        least..most + self.width as usize
    }
}

/// The lanes of `mask` whose bytes all lie within the `bytes` from `start`.
#[inline(always)]
fn within(reach: &Reach, mask: u32, addresses: &Row, start: u64, bytes: u64) -> u32 {
    let places = (bytes + 1).saturating_sub(reach.width);
    let first = addresses[mask.trailing_zeros() as usize % LANES];
    match reach.outline {
        Some(outline) if outline.lies_in(first, reach.width, start, bytes) => mask,
        _ => mask & addresses.lanes_where(|address| address.wrapping_sub(start) < places),
    }
}

#[inline(always)]
fn misaligned(reach: &Reach, mask: u32, addresses: &Row) -> u32 {
    let low_bits = reach.alignment - 1;
    match reach.outline {
        Some(outline) if (outline.bits | addresses[mask.trailing_zeros() as usize % LANES]) & low_bits == 0 => 0,
        _ => mask & addresses.lanes_where(|address| address & low_bits != 0),
    }
}

impl Machine<'_, '_, '_> {
    #[inline(always)]
    pub(super) fn touch<'t>(&self, reach: &Reach<'t>, places: Places<'t>) -> Touch<'t> {
        let &Reach { at, warp, effect, is_strong, width, gap, values, may_race, .. } = reach;
        let origin =
            Origin { block: self.block.number, time: self.block.ordering.now, at, warp: warp as u8, effect, is_strong };
        Touch { origin, places, width, gap, values, may_race }
    }

    #[cold]
    pub(super) fn fault(&mut self, problem: Problem, reach: &Reach, lanes: u32, addresses: &Row) {
        // Every fault is counted, so its block stands for no other.
        self.stand_alone();
        let origin = self.touch(reach, Places { origin: 0, distances: addresses, lanes, stride: None }).origin;
        let address = addresses[lanes.trailing_zeros() as usize];
        let incident = Incident::new(problem, origin, (reach.space, address, reach.width), lanes);
        self.faults.add(&self.run, &self.memory, Incident { variable: reach.variable, ..incident });
    }

    /// Calls `act` with some memory and the lanes' places in it, until all are done. Returns the lanes left out.
    #[inline(always)]
    pub(super) fn visit(
        &mut self,
        reach: &Reach,
        mask: u32,
        addresses: &Row,
        mut act: impl FnMut(&mut [u8], Places),
    ) -> u32 {
        let misaligned = misaligned(reach, mask, addresses);
        if misaligned != 0 {
            self.fault(Problem::Misaligned, reach, misaligned, addresses);
        }
        match reach.space {
            Space::Global => self.visit_arrays(reach, mask, addresses, act),
            Space::Cluster => self.visit_cluster(reach, mask, addresses, &mut act),
            _ => self.visit_window(reach, None, mask, addresses, act),
        }
    }

    fn visit_cluster(
        &mut self,
        reach: &Reach,
        mask: u32,
        addresses: &Row,
        act: &mut dyn FnMut(&mut [u8], Places),
    ) -> u32 {
        let reach = &Reach { space: Space::Shared, outline: None, ..*reach };
        let offsets = Row::from_fn(|lane| ClusterAddress(addresses[lane] as u32).offset().into());
        let rank_of = |address: u64| ClusterAddress(address as u32).rank();
        let (mut left, mut outside) = (mask, 0);
        while let Some(rank) = ones(left).next().map(|first| rank_of(addresses[first])) {
            let lanes = left & addresses.lanes_where(|address| rank_of(address) == rank);
            outside |= match self.seat_of(rank) {
                None if rank != self.block.rank => {
                    self.fault(Problem::OutOfBounds, reach, lanes, addresses);
                    lanes
                }
                seat => self.visit_window(reach, seat, lanes, &offsets, &mut *act),
            };
            left &= !lanes;
        }
        outside
    }

    /// In the constant bank, the stacks, or the shared memory of the running block or of that in `seat`.
    #[inline(always)]
    fn visit_window(
        &mut self,
        reach: &Reach,
        seat: Option<usize>,
        mask: u32,
        addresses: &Row,
        mut act: impl FnMut(&mut [u8], Places),
    ) -> u32 {
        let (space, loads) = (reach.space, reach.effect == Effect::Read);
        let (start, end) = match space {
            // Three words are loaded as four, whose last may lie behind the end.
            Space::Shared if loads && reach.width == 16 && reach.variable.is_none() => {
                (self.program.shared_start, self.run.shared_end.next_multiple_of(16))
            }
            Space::Shared => (self.program.shared_start, self.run.shared_end),
            Space::Local => (0, self.program.stack_bytes),
            _ => (0, if loads { self.memory.constant.len() as u64 } else { 0 }),
        };
        let inside = within(reach, mask, addresses, start, end - start);
        // A GPU lets a lane stray from one variable into the next, so here too it gets those bytes.
        let stray = match reach.variable.map(|position| &self.memory.variables[position]) {
            Some(&Placed { space: own, address, bytes, .. }) if own == space => {
                mask & !(inside & within(reach, mask, addresses, address, bytes))
            }
            _ => mask & !inside,
        };
        if stray != 0 {
            self.fault(Problem::OutOfBounds, reach, stray, addresses);
        }
        let reach = &Reach { outline: reach.outline.filter(|_| inside == mask), ..*reach };
        let places =
            Places { origin: 0, distances: addresses, lanes: inside, stride: reach.outline.and_then(|own| own.stride) };
        match space {
            _ if inside == 0 => {}
            Space::Shared => {
                self.check_shared(reach, seat, places);
                act(&mut seat.map_or(&mut self.block, |seat| &mut self.seats[seat].0).shared, places);
            }
            Space::Local => {
                let distances = &Row::from_fn(|lane| addresses[lane] + (reach.warp * LANES + lane) as u64 * end);
                act(&mut self.block.local, Places { distances, stride: None, ..places });
            }
            _ => {
                let mut copy = vec![0; inside.count_ones() as usize * reach.width as usize];
                places.pack(&self.memory.constant, reach.width, &mut copy);
                places.with_packed(reach.width, |packed| act(&mut copy, packed));
            }
        }
        mask & !inside
    }

    #[inline(always)]
    pub(super) fn check_shared(&mut self, reach: &Reach, seat: Option<usize>, places: Places) {
        let (touch, span, block) = (self.touch(reach, places), reach.span(places), &mut *self.block);
        self.shared_reached = self.shared_reached.max(span.end as u64);
        let judge = Judge { warp: &block.ordering.warps[reach.warp], releases: &self.releases };
        let checks = seat.map_or(&mut block.checks, |seat| &mut self.seats[seat].0.checks);
        let (unwritten, race) = checks.add(&touch, span, judge);
        let mut tell = |problem, lanes: u32, other| {
            let address = places.of(lanes.trailing_zeros() as usize) as u64;
            let incident = Incident::new(problem, touch.origin, (Space::Shared, address, reach.width), lanes);
            self.faults.add(&self.run, &self.memory, Incident { other, ..incident });
        };
        if unwritten != 0 {
            tell(Problem::Uninitialized, unwritten, None);
        }
        if let Some(race) = race {
            tell(Problem::Race, race.lanes, Some(race.other));
        }
    }

    #[inline(always)]
    fn visit_arrays(
        &mut self,
        reach: &Reach,
        mask: u32,
        addresses: &Row,
        mut act: impl FnMut(&mut [u8], Places),
    ) -> u32 {
        // The outline starts at the first lane, so it holds only until some lanes are done.
        let (mut reach, mut left, mut outside) = (*reach, mask, 0);
        while left != 0 {
            let near = self.memory.array_near(addresses[left.trailing_zeros() as usize]);
            if let Some((position, array)) = near.map(|position| (position, &self.memory.arrays[position]))
                && let inside @ 1.. = within(&reach, left, addresses, array.address, array.bytes.len() as u64)
            {
                let stride = reach.outline.and_then(|outline| outline.stride).filter(|_| inside == u32::MAX);
                let places =
                    Places { origin: array.address.wrapping_neg(), distances: addresses, lanes: inside, stride };
                self.visit_array(&reach, position, places, &mut act);
                left &= !inside;
            }
            if left != 0 {
                let stray = left & addresses.lanes_where(|address| self.memory.array_near(address) == near);
                if stray != 0 {
                    self.fault(Problem::OutOfBounds, &reach, stray, addresses);
                }
                (reach.outline, left, outside) = (None, left & !stray, outside | stray);
            }
        }
        outside
    }

    /// The places must lie within the array at `position`.
    #[inline(always)]
    pub(super) fn visit_array(
        &mut self,
        reach: &Reach,
        position: usize,
        places: Places,
        act: impl FnOnce(&mut [u8], Places),
    ) {
        let (touch, warp) = (self.touch(reach, places), &self.block.ordering.warps[reach.warp]);
        match &mut self.tracer.sink {
            Sink::Direct(recorder) => {
                recorder.audit.add(&self.run, &self.memory, position, &touch, Judge { warp, releases: &self.releases });
                let View::Own(memory) = &mut self.memory else { return };
                act(&mut memory.arrays[position].bytes, places);
            }
            Sink::Journal(journal) => {
                let data = journal.add_touch(position, &touch, warp);
                if reach.effect == Effect::Read {
                    places.pack(&self.memory.arrays[position].bytes, reach.width, data);
                }
                places.with_packed(reach.width, |packed| act(data, packed));
                if reach.effect == Effect::Read && journal.attention[position] != Attention::Written {
                    journal.drop_latest_data();
                }
            }
        }
    }
}
