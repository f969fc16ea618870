//! Which earlier accesses a warp has been ordered after. Each warp has a vector clock.
//!
//! Barriers are followed exactly. Flags are followed leniently, so that no correct kernel is blamed: an access is
//! released once a fence and then any strong write of its block have followed it, and any later strong read acquires it.
//! Before a strong store, a read needs no fence. Thrust relies on that, since a load whose value was used is over.
//!
//! Times only grow, so what an earlier block has left in a clock orders nothing in a later one.

use hashbrown::HashMap;

use super::{Effect, Origin};

const WARPS: usize = 32;
/// The further entries of a clock: the latest strong read of any memory, and of memory that other blocks can write.
const ACQUIRED: usize = WARPS;
const ACQUIRED_FROM_OTHERS: usize = WARPS + 1;
/// The 16 numbered ones, and the cluster's.
const BARRIERS: usize = 17;
/// Beyond this many, the oldest two of a warp's meetings count as one.
const MOST_MEETINGS: usize = 16;

/// For each warp of the block, a time before which all of its accesses are covered.
#[derive(Clone, Copy)]
struct Clock([u64; WARPS + 2]);

#[derive(Clone, Default)]
pub(crate) struct WarpOrdering {
    known: Clock,
    /// When some of its lanes have met since all did, and which.
    meetings: Vec<(u64, u32)>,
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

#[derive(Default)]
pub(crate) struct Releases {
    /// For each block, its latest two releases to the others, each with its time. The older stands for all before it.
    fenced: HashMap<u64, [(u64, Clock); 2]>,
    /// For each block, the time of its latest strong store.
    stored: HashMap<u64, u64>,
}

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
        let WarpOrdering { known: Clock(known), meetings, .. } = self.warp;
        let spread = |lanes: u32, &(met, mask): &(u64, u32)| {
            if earlier.time < met && lanes & mask != 0 { lanes | mask } else { lanes }
        };
        let (time, warp) = (earlier.time, usize::from(earlier.warp));
        if earlier.block == own.block {
            return time < known[warp]
                || earlier.warp == own.warp && meetings.iter().fold(1 << its_lane, spread) >> lane & 1 == 1
                || earlier.is_strong && time < known[ACQUIRED];
        }
        let acquired = known[ACQUIRED_FROM_OTHERS];
        let covers = |(released, covered): &(u64, Clock)| *released <= acquired && time < covered.0[warp];
        time < acquired
            && (earlier.is_strong
                || self.releases.fenced.get(&earlier.block).is_some_and(|own| own.iter().any(covers))
                || earlier.effect == Effect::Read
                    && self.releases.stored.get(&earlier.block).is_some_and(|&stored| time < stored))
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
        let WarpOrdering { known, meetings, changed: now } = self.step(warp);
        while meetings.pop_if(|(_, lanes)| *lanes & !mask == 0).is_some() {}
        if meetings.len() == MOST_MEETINGS {
            let (_, oldest) = meetings.remove(0);
            meetings[0].1 |= oldest;
        }
        match mask {
            u32::MAX => known.0[warp] = *now,
            _ => meetings.push((*now, mask)),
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
        if let Some((block, releases)) = to_others
            && let Some(fenced) = self.fenced[1].take()
        {
            let [older, newer] = releases.fenced.entry(block).or_insert([(self.now, fenced); 2]);
            older.1 = newer.1;
            newer.0 = self.now;
            newer.1.join(&fenced);
        }
    }

    /// After a strong store that other blocks can read.
    pub(crate) fn signal(&mut self, block: u64, releases: &mut Releases) {
        self.now += 1;
        releases.stored.insert(block, self.now);
    }

    /// After a strong read.
    pub(crate) fn acquire(&mut self, warp: usize, is_from_others: bool) {
        self.step(warp);
        let known = &mut self.warps[warp].known;
        known.join(&self.released);
        known.0[ACQUIRED..=ACQUIRED + usize::from(is_from_others)].fill(self.now);
    }
}
