//! Which earlier accesses a warp has been ordered after. Each warp has a vector clock.
//!
//! Barriers are followed exactly. Flags are followed leniently, so that no correct kernel is blamed: an access is
//! released once a fence and then any strong write of its block have followed it, and any later strong read acquires it.
//!
//! Times only grow, so what an earlier block has left in a clock orders nothing in a later one.

use hashbrown::HashMap;

use super::Origin;
use crate::{base::bits::ones, trace::LANES};

const WARPS: usize = 32;
/// The further entries of a clock: the latest strong read of any memory, and of memory that other blocks can write.
const ACQUIRED: usize = WARPS;
const ACQUIRED_FROM_OTHERS: usize = WARPS + 1;
/// The 16 numbered ones, and the cluster's.
const BARRIERS: usize = 17;

/// For each warp of the block, a time before which all of its accesses are covered.
#[derive(Clone, Copy)]
struct Clock([u64; WARPS + 2]);

#[derive(Clone, Default)]
pub(crate) struct WarpOrdering {
    known: Clock,
    /// When each lane last met some of the others, but not all.
    met: [u64; LANES],
    /// The time of its latest change.
    pub changed: u64,
}

#[derive(Default)]
pub(crate) struct BlockOrdering {
    pub now: u64,
    pub warps: Vec<WarpOrdering>,
    barriers: [Clock; BARRIERS],
    mbarriers: HashMap<u64, Clock>,
    ended: Clock,
    /// What fences have covered for the block and for the whole GPU, until a strong write releases it.
    fenced: [Option<Clock>; 2],
    released: Clock,
}

/// For each block, its latest two releases to the others, each with its time. The older stands for all before it.
#[derive(Default)]
pub(crate) struct Releases(HashMap<u64, [(u64, Clock); 2]>);

/// What the warp that makes an access knows.
#[derive(Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub warp: &'a WarpOrdering,
    pub releases: &'a Releases,
}

impl Default for Clock {
    fn default() -> Self {
        Self([0; WARPS + 2])
    }
}

impl Clock {
    fn join(&mut self, other: &Self) {
        self.0.iter_mut().zip(&other.0).for_each(|(own, other)| *own = (*own).max(*other));
    }
}

impl Judge<'_> {
    /// Whether `earlier` comes before `own` on every run. Each has its lane.
    #[inline(always)]
    pub(super) fn orders(self, (earlier, its_lane): (&Origin, usize), (own, lane): (&Origin, usize)) -> bool {
        let WarpOrdering { known: Clock(known), met, .. } = self.warp;
        let (time, warp) = (earlier.time, usize::from(earlier.warp));
        if earlier.block == own.block {
            return time < known[warp]
                || earlier.warp == own.warp && (its_lane == lane || time < met[its_lane].min(met[lane]))
                || earlier.is_strong && time < known[ACQUIRED];
        }
        let acquired = known[ACQUIRED_FROM_OTHERS];
        let covers = |(released, covered): &(u64, Clock)| *released <= acquired && time < covered.0[warp];
        time < acquired
            && (earlier.is_strong || self.releases.0.get(&earlier.block).is_some_and(|own| own.iter().any(covers)))
    }
}

impl BlockOrdering {
    /// Moves the time on, for a change in what a warp knows.
    fn step(&mut self, warp: usize) -> &mut WarpOrdering {
        self.now += 1;
        self.warps[warp].changed = self.now;
        &mut self.warps[warp]
    }

    fn own_clock(&mut self, warp: usize) -> Clock {
        let mut clock = self.step(warp).known;
        clock.0[warp] = self.now;
        clock
    }

    /// The lanes of `mask` wait for each other.
    #[inline]
    pub(crate) fn converge(&mut self, warp: usize, mask: u32) {
        let ordering = self.step(warp);
        match mask {
            u32::MAX => ordering.known.0[warp] = ordering.changed,
            _ => ones(mask).for_each(|lane| ordering.met[lane] = ordering.changed),
        }
    }

    /// Without an `id`, it is the cluster's barrier.
    pub(crate) fn arrive(&mut self, warp: usize, id: Option<usize>) {
        let clock = self.own_clock(warp);
        self.barriers[id.unwrap_or(BARRIERS - 1)].join(&clock);
    }

    pub(crate) fn pass(&mut self, warp: usize, id: Option<usize>) {
        self.step(warp);
        self.warps[warp].known.join(&self.barriers[id.unwrap_or(BARRIERS - 1)]);
        self.warps[warp].known.join(&self.ended);
    }

    /// A warp that has ended counts as arrived at every later barrier.
    pub(crate) fn end(&mut self, warp: usize) {
        let clock = self.own_clock(warp);
        self.ended.join(&clock);
    }

    pub(crate) fn arrive_at_mbarrier(&mut self, warp: usize, address: u64) {
        let clock = self.own_clock(warp);
        self.mbarriers.entry(address).or_default().join(&clock);
    }

    pub(crate) fn pass_mbarrier(&mut self, warp: usize, address: u64) {
        self.step(warp);
        self.mbarriers.get(&address).into_iter().for_each(|clock| self.warps[warp].known.join(clock));
    }

    pub(crate) fn fence(&mut self, warp: usize, is_for_others: bool) {
        let mut clock = self.own_clock(warp);
        clock.join(&self.ended);
        self.fenced[..=is_for_others.into()].iter_mut().for_each(|fenced| fenced.get_or_insert_default().join(&clock));
    }

    /// After a strong write. With the block's number, other blocks can read that.
    #[inline]
    pub(crate) fn release(&mut self, to_others: Option<(u64, &mut Releases)>) {
        if let Some(fenced) = self.fenced[0].take() {
            self.released.join(&fenced);
        }
        if let Some((block, Releases(releases))) = to_others
            && let Some(fenced) = self.fenced[1].take()
        {
            let [older, newer] = releases.entry(block).or_insert([(self.now, fenced); 2]);
            older.1 = newer.1;
            newer.0 = self.now;
            newer.1.join(&fenced);
        }
    }

    /// After a strong read.
    pub(crate) fn acquire(&mut self, warp: usize, is_from_others: bool) {
        self.step(warp);
        let known = &mut self.warps[warp].known;
        known.join(&self.released);
        known.0[ACQUIRED..=ACQUIRED + usize::from(is_from_others)].fill(self.now);
    }
}
