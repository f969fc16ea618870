//! What some blocks did while they ran beside others: their records, and their accesses to global memory.
//!
//! Such blocks find global memory as it was before all of them. Their writes wait here, with the values that they read
//! from arrays which the launch writes to. If those are still the same when their turn comes, so is all that they did.

use std::{collections::BTreeSet, ops::Range};

use super::{
    Run,
    audit::Attention,
    faults::Faults,
    races::{Effect, Judge, Origin, Releases, Touch, Values, WarpOrdering},
    tracer::{Recorder, Stretch},
    transfer::Places,
};
use crate::{
    Result,
    source::ptx::{
        code::Program,
        memory::{self, Memory},
        rows::Row,
    },
    trace::{LANES, Lanes, Operand},
};

pub(super) enum Entry {
    BeginBlock(u64),
    /// With its mask, and its operand if it has one.
    Record(Stretch, u32, Option<Box<Operand>>),
    /// With its base, and the position of its lanes.
    Lanes(Stretch, u64, u32),
    EndWarp(usize),
}

/// [`Places`] in an array, with the position of the distances in the journal's list.
#[derive(Clone, Copy)]
struct Spot {
    array: u32,
    first: u64,
    distances: u32,
    lanes: u32,
    stride: Option<u64>,
}

/// A [`Touch`], likewise.
struct Visit {
    origin: Origin,
    spot: Spot,
    width: u32,
    gap: Option<u8>,
    may_race: bool,
    values: u32,
    ordering: u32,
    /// The bytes of one active lane after another. It is empty for a read of an array that nothing writes to.
    data: Range<u32>,
}

/// Values of which each owner tends to repeat its latest.
struct Pool<T> {
    all: Vec<T>,
    latest: Vec<Option<u32>>,
}

#[derive(Default)]
pub(super) struct Journal<'a> {
    pub entries: Vec<Entry>,
    /// For each array, as far as is known before the blocks run.
    pub attention: Vec<Attention>,
    /// Whether the blocks did something that only counts if they run in their turn.
    pub is_void: bool,
    pub is_whole: bool,
    pub faults: Faults<'a>,
    pub shared_reached: u64,
    /// The arrays that were read as textures.
    pub sampled: BTreeSet<usize>,
    visits: Vec<Visit>,
    /// The loads that only have to be counted: their lanes for each array, and their elements.
    lane_loads: Vec<u64>,
    counted: Vec<Spot>,
    lanes: Pool<Lanes>,
    distances: Pool<Row>,
    orderings: Pool<WarpOrdering>,
    values: Vec<Values>,
    data: Vec<u8>,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { all: Vec::new(), latest: Vec::new() }
    }
}

impl<T: Clone> Pool<T> {
    fn reset(&mut self, owners: usize) {
        self.all.clear();
        self.latest.clear();
        self.latest.resize(owners, None);
    }

    #[inline(always)]
    fn add(&mut self, owner: usize, value: &T, is_same: impl Fn(&T) -> bool) -> u32 {
        let known = self.latest[owner].filter(|&position| is_same(&self.all[position as usize]));
        *self.latest[owner].insert(known.unwrap_or_else(|| {
            self.all.push(value.clone());
            self.all.len() as u32 - 1
        }))
    }
}

impl<'a> Journal<'a> {
    /// Empties it for another task. It keeps its room.
    pub(super) fn reset(&mut self, run: &Run, attention: &[Attention]) {
        attention.clone_into(&mut self.attention);
        self.lane_loads = vec![0; attention.len()];
        self.entries.clear();
        self.sampled.clear();
        self.visits.clear();
        self.counted.clear();
        self.data.clear();
        self.values.resize(1, [0; LANES]);
        self.lanes.reset(run.program.ops.len());
        self.distances.reset(run.program.ops.len());
        self.orderings.reset(run.launch.warps());
    }

    /// Roughly.
    pub(super) fn bytes(&self) -> usize {
        let pools =
            size_of_val(&*self.lanes.all) + size_of_val(&*self.distances.all) + size_of_val(&*self.orderings.all);
        let accesses = size_of_val(&*self.visits) + size_of_val(&*self.counted) + size_of_val(&*self.values);
        size_of_val(&*self.entries) + self.data.len() + accesses + pools
    }

    #[inline(always)]
    fn spot(&mut self, array: usize, at: u32, Places { origin, distances, lanes, stride }: Places) -> Spot {
        let differences = |known: &Row| (0..LANES).fold(0, |all, lane| all | known[lane] ^ distances[lane]);
        let distances = self.distances.add(at as usize, distances, |known| differences(known) == 0);
        Spot { array: array as u32, first: origin, distances, lanes, stride }
    }

    /// Returns whether that is all that a load from the array needs.
    #[inline(always)]
    pub(super) fn count_load(&mut self, array: usize, at: u32, places: Places) -> bool {
        match self.attention[array] {
            Attention::Written | Attention::Checked => return false,
            Attention::Counted => {}
            Attention::Elements => {
                let spot = self.spot(array, at, places);
                self.counted.push(spot);
            }
        }
        self.lane_loads[array] += u64::from(places.lanes.count_ones());
        true
    }

    #[inline(always)]
    pub(super) fn add_lanes(&mut self, stretch: Stretch, base: u64, lanes: &Lanes) {
        let position = self.lanes.add(stretch.end as usize, lanes, |known| known == lanes);
        self.entries.push(Entry::Lanes(stretch, base, position));
    }

    /// Returns room for its lanes' bytes.
    #[inline(always)]
    pub(super) fn add_touch(&mut self, array: usize, touch: &Touch, ordering: &WarpOrdering) -> &mut [u8] {
        let Touch { origin, places, width, gap, values, may_race } = *touch;
        self.is_void |= origin.effect != Effect::Read && self.attention[array] != Attention::Written;
        let (start, spot) = (self.data.len(), self.spot(array, origin.at, places));
        self.data.resize(start + places.lanes.count_ones() as usize * width as usize, 0);
        self.values.extend((origin.effect == Effect::Write).then_some(values));
        self.visits.push(Visit {
            origin,
            spot,
            width: width as u32,
            gap,
            may_race,
            values: self.values.len() as u32 - 1,
            ordering: self.orderings.add(origin.warp.into(), ordering, |known| known.changed == ordering.changed),
            data: start as u32..self.data.len() as u32,
        });
        &mut self.data[start..]
    }

    pub(super) fn drop_latest_data(&mut self) {
        if let Some(Visit { data, .. }) = self.visits.last_mut() {
            data.end = data.start;
            self.data.truncate(data.start as usize);
        }
    }

    /// Makes its writes, or none of them if one of its reads is out of date. Returns whether it did.
    pub(super) fn commit(&mut self, program: &Program, memory: &mut Memory) -> bool {
        // Where each write went, and where the bytes that it replaced are kept.
        let mut undoing = Vec::new();
        for visit in self.visits.iter().filter(|visit| !visit.data.is_empty()) {
            let (bytes, mut kept) = (&mut *memory.arrays[visit.spot.array as usize].bytes, visit.data.start as usize);
            let reduction = program.ops[visit.origin.at as usize].access().and_then(|own| Some((own, own.atomic()?)));
            for (lanes, start) in visit.spot.places(&self.distances).runs(visit.width.into()) {
                let length = lanes.len() * visit.width as usize;
                let (words, own) = (&mut bytes[start..][..length], &mut self.data[kept..][..length]);
                if let Some((access, atomic)) = reduction {
                    let size = access.element.bytes() as usize;
                    for (word, operand) in words.chunks(size).zip(own.chunks_mut(size)) {
                        memory::write(operand, (atomic.in_global)(memory::read(word), memory::read(operand), 0));
                    }
                }
                if visit.origin.effect != Effect::Read {
                    words.swap_with_slice(own);
                    undoing.push((visit.spot.array as usize, start, kept..kept + length));
                } else if words != own {
                    for (array, start, kept) in undoing.into_iter().rev() {
                        memory.arrays[array].bytes[start..][..kept.len()].copy_from_slice(&self.data[kept]);
                    }
                    return false;
                }
                kept += length;
            }
        }
        true
    }

    /// Tells `recorder` all that it would have been told if the blocks had run in their turn.
    pub(super) fn replay(&self, run: &Run<'a>, memory: &Memory, recorder: &mut Recorder<'a, '_>) -> Result<()> {
        for entry in &self.entries {
            match *entry {
                Entry::BeginBlock(block) => recorder.writer.begin_block(block)?,
                Entry::Record(stretch, mask, ref operand) => {
                    recorder.record(stretch, mask, operand.as_deref().unwrap_or(&Operand::None))?
                }
                Entry::Lanes(stretch, base, lanes) => {
                    recorder.record_lanes(stretch, base, &self.lanes.all[lanes as usize])?
                }
                Entry::EndWarp(warp) => recorder.end_warp(warp),
            }
        }
        self.sampled.iter().for_each(|&position| recorder.audit.uses[position].is_sampled = true);
        recorder.audit.uses.iter_mut().zip(&self.lane_loads).for_each(|(own, more)| own.lane_loads += more);
        for spot in &self.counted {
            let array = spot.array as usize;
            recorder.audit.uses[array].count_elements(&memory.arrays[array], spot.places(&self.distances));
        }
        let releases = &Releases::default();
        for visit in &self.visits {
            let (places, values) = (visit.spot.places(&self.distances), &self.values[visit.values as usize]);
            let touch = Touch {
                origin: visit.origin,
                places,
                width: visit.width.into(),
                gap: visit.gap,
                values,
                may_race: visit.may_race,
            };
            let judge = Judge { warp: &self.orderings.all[visit.ordering as usize], releases };
            recorder.audit.add(run, memory, visit.spot.array as usize, &touch, judge);
        }
        Ok(())
    }
}

impl Spot {
    fn places<'a>(&self, distances: &'a Pool<Row>) -> Places<'a> {
        let distances = &distances.all[self.distances as usize];
        Places { origin: self.first, distances, lanes: self.lanes, stride: self.stride }
    }
}
