//! Follows a launch's accesses to global memory: what it loads from each array, its races, and its reads of bytes that
//! nobody wrote.

use super::{
    Run,
    faults::{Faults, Incident, Problem},
    races::{Effect, Judge, Shadow, Touch},
    transfer::Places,
};
use crate::{
    Result,
    base::bits::ones,
    source::ptx::{
        byte_set::ByteSet,
        memory::{self, Array, Memory, Role},
    },
    stats::ArrayUsage,
    trace::{LANES, Space},
};

/// Most arrays are only read. After this many warp loads from one, more are remembered only once something writes to it.
const REMEMBERED_LOADS: u64 = 1 << 12;

/// What a launch has done with one array.
#[derive(Default)]
pub(crate) struct ArrayUse {
    reads: u64,
    pub is_sampled: bool,
    pub is_written: bool,
    pub(super) lane_loads: u64,
    /// A bit for each element at which a load started.
    loaded: Vec<u8>,
    /// Whether some of the blocks that load from it did not run, so that `loaded` lacks their bits.
    has_unseen_loads: bool,
    /// The array's own, for as long as the launch runs.
    written: Option<ByteSet>,
}

/// How closely an array's accesses have to be followed.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Attention {
    /// The launch writes to it.
    Written,
    Checked,
    /// A load is only counted, by its elements or as a whole.
    Elements,
    Counted,
}

pub(super) struct Audit<'a> {
    pub uses: Vec<ArrayUse>,
    pub shadow: Shadow,
    pub faults: Faults<'a>,
}

impl<'a> Audit<'a> {
    pub(super) fn new(memory: &mut Memory) -> Result<Self> {
        let begin = |array: &mut Array| {
            let elements = if array.is_typed { array.bytes.len() as u64 / array.element.bytes() + 16 } else { 0 };
            Ok(ArrayUse { loaded: memory::zeros(elements / 8)?, written: array.written.take(), ..ArrayUse::default() })
        };
        let uses = memory.arrays.iter_mut().map(begin).collect::<Result<_>>()?;
        Ok(Self { uses, shadow: Shadow::default(), faults: Faults::default() })
    }

    #[inline(always)]
    pub(super) fn add(&mut self, run: &Run<'a>, memory: &Memory, position: usize, touch: &Touch, judge: Judge) {
        let (array, own, effect) = (&memory.arrays[position], &mut self.uses[position], touch.origin.effect);
        own.reads += u64::from(effect != Effect::Write);
        own.is_written |= effect != Effect::Read;
        if effect == Effect::Read {
            own.count_loads(array, touch.places);
        }
        let incident = |problem, lanes: u32| {
            let address = array.address + touch.places.of(lanes.trailing_zeros() as usize) as u64;
            Incident::new(problem, touch.origin, (Space::Global, address, touch.width), lanes)
        };
        if let Some(written) = own.written.as_mut().filter(|written| !written.is_full())
            && let lanes @ 1.. = touch.check_written(written)
        {
            self.faults.add(run, memory, incident(Problem::Uninitialized, lanes));
        }
        if touch.may_race
            && (own.is_written || own.reads <= REMEMBERED_LOADS)
            && let Some(race) = self.shadow.add(touch, array.address, Some(judge))
        {
            self.faults.add(run, memory, Incident { other: Some(race.other), ..incident(Problem::Race, race.lanes) });
        }
    }

    /// For each array, so far.
    pub(super) fn lane_loads(&self) -> Vec<u64> {
        self.uses.iter().map(|own| own.lane_loads).collect()
    }

    /// Counts the loads since `before` again for each of `blocks` that do not run.
    pub(super) fn repeat_loads_since(&mut self, before: &[u64], blocks: u64) {
        for (own, before) in self.uses.iter_mut().zip(before) {
            let unseen = (own.lane_loads - before).saturating_mul(blocks);
            own.lane_loads = own.lane_loads.saturating_add(unseen);
            own.has_unseen_loads |= unseen > 0;
        }
    }

    /// Tells the arrays what has become of them.
    pub(super) fn end(&mut self, memory: &mut Memory) {
        for (array, own) in memory.arrays.iter_mut().zip(&mut self.uses) {
            array.written = own.written.take().filter(|written| !written.is_full());
            array.version += u64::from(own.is_written);
        }
    }
}

impl ArrayUse {
    pub(super) fn attention(&self, array: &Array) -> Attention {
        match self.written.as_ref().is_none_or(ByteSet::is_full) {
            _ if self.is_written => Attention::Written,
            true if self.reads > REMEMBERED_LOADS && array.is_typed => Attention::Elements,
            true if self.reads > REMEMBERED_LOADS => Attention::Counted,
            _ => Attention::Checked,
        }
    }

    pub(crate) fn is_read(&self) -> bool {
        self.reads > 0 || self.is_sampled
    }

    #[inline(always)]
    fn count_loads(&mut self, array: &Array, places: Places) {
        self.lane_loads += u64::from(places.lanes.count_ones());
        if array.is_typed {
            self.count_elements(array, places);
        }
    }

    #[inline(always)]
    pub(super) fn count_elements(&mut self, array: &Array, places: Places) {
        let size = array.element.bytes();
        let mut mark = |offset: usize, run: u8| {
            let element = offset >> size.trailing_zeros();
            let bits = u16::from(run) << (element % 8);
            self.loaded[element / 8] |= bits as u8;
            self.loaded[element / 8 + 1] |= (bits >> 8) as u8;
        };
        match places.stride.filter(|&stride| places.lanes == u32::MAX && (stride == 0 || stride == size)) {
            Some(stride) => {
                (0..LANES).step_by(8).for_each(|lane| mark(places.of(lane), if stride == 0 { 1 } else { u8::MAX }))
            }
            None => ones(places.lanes).for_each(|lane| mark(places.of(lane), 1)),
        }
    }

    /// What the report says of the array, if the launch has to do with it.
    pub(crate) fn usage(&self, array: &Array) -> Option<ArrayUsage> {
        let distinct = || self.loaded.iter().map(|bits| u64::from(bits.count_ones())).sum();
        (array.role == Role::Argument || self.lane_loads > 0).then(|| ArrayUsage {
            name: array.name.clone(),
            space: "global".into(),
            bytes: array.bytes.len() as u64,
            lane_loads: self.lane_loads,
            distinct_values_loaded: (array.is_typed && !self.has_unseen_loads).then(distinct),
        })
    }
}
