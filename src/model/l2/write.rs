//! The way of writes and atomics through L2, and when dirty lines go back to DRAM.

use super::{L2, LineState, Transaction};
use crate::{
    base::bits::ones,
    model::{
        cache::{Entry, Slot},
        dram::{Dram, DramRequest},
        observer::Observer,
        types::{Cycle, Request, Sectors, SiteId, WriteMask},
    },
};

/// The tag array's marks.
const DIRTY: i16 = 1;
const PARTLY_WRITTEN: i16 = 2;

pub(super) fn marks(dirty: Sectors, valid: Sectors) -> i16 {
    i16::from(dirty.any()) * DIRTY + i16::from((dirty & !valid).any()) * PARTLY_WRITTEN
}

impl<O: Observer> Transaction<'_, O> {
    /// A far write goes through to the home, and leaves a clean copy on the way.
    #[inline(always)]
    pub(super) fn write(&mut self, mask: WriteMask, partial: Sectors) -> Cycle {
        let near = self.near.slice;
        let home = self.home.slice;
        let request @ &Request { line, sectors, .. } = &self.packet.request;
        self.out.counters.l2.write_requests += 1;
        self.out.counters.l2.write_sectors += u64::from(sectors.count());
        let cost = self.l2.costs.request.max(self.l2.costs.write_sector.times(request.flits()));
        let mut done = self.l2.slices[near].port.reserve(self.now, cost);
        let mut whole = sectors & !partial;
        if near != home {
            self.out.counters.l2.fabric_write_sectors += u64::from(sectors.count());
            self.out.observer.l2_touches(near, line, whole);
            let (slot, room) = self.find_or_allocate(self.near);
            self.state(slot).valid |= whole;
            // Credits come back from the near slice, so only the fabric's queue delays them.
            done = done.max(room).max(self.book_fabric(home, sectors.count()));
        }
        self.out.observer.l2_touches(home, line, whole);
        let (slot, room) = self.find_or_allocate(self.home);
        let LineState { valid, dirty, .. } = *self.state(slot);
        if ((partial | dirty) & !valid & !whole).any() {
            if self.l2.written.is_empty() {
                self.l2.written = bytemuck::zeroed_vec(self.l2.tags.lines());
            }
            let written = &mut self.l2.written[slot.position as usize];
            *written = if (dirty & !valid).any() { *written | mask } else { mask };
            whole |= self.l2.geometry.whole_sectors(*written, partial & dirty);
        }
        self.state(slot).valid |= whole;
        self.drop_copies(slot, (near != home).then_some(near));
        done.max(room).max(self.mark_dirty(slot))
    }

    /// Atomics run at the home slice.
    #[inline(always)]
    pub(super) fn atomic(&mut self, passes: u8, is_float: bool) -> Cycle {
        let near = self.near.slice;
        let home = self.home.slice;
        let Request { line, sectors, reply_to, .. } = self.packet.request;
        let (last_line, last_sectors) = std::mem::replace(&mut self.l2.slices[home].last_atomic, (line, sectors));
        let fresh = if last_line == line { sectors & !last_sectors } else { sectors }.count();
        let costs = &self.l2.costs;
        let repeats = costs.atomic_repeat[usize::from(is_float)].times(u32::from(passes) - fresh);
        let cost = costs.request.max(costs.atomic_sector.times(fresh) + repeats);
        let turn = self.l2.slices[home].port.reserve(self.now, cost);
        let (slot, room) = self.find_or_allocate(self.home);
        let (ready, lookups) = self.look_up(slot, sectors, self.l2.fill, Self::fetch_from_dram);
        self.out.counters.l2.atomic += &lookups;
        self.out.observer.l2_touches(home, line, self.l2.fill.cover(sectors));
        self.drop_copies(slot, None);
        let done = turn.max(room).max(ready).max(self.mark_dirty(slot));
        if near == home {
            return done;
        }
        let returned = if reply_to.returns_data() { sectors.count() } else { 0 };
        self.book_fabric(home, sectors.count()).max(self.book_fabric(near, returned)).max(done) + self.fabric_latency()
    }

    /// Removes the copies of a line that a write has made stale: all but that in slice `kept`.
    #[inline(always)]
    pub(super) fn drop_copies(&mut self, slot: Slot, kept: Option<usize>) {
        let column = self.l2.slices[self.home.slice].column as usize;
        let kept = kept.map_or(0, |slice| 1 << (slice - column));
        for partition in ones(std::mem::replace(&mut self.state(slot).copies, kept) & !kept) {
            let set = self.l2.place(column + partition, self.packet).set;
            if let Some(copy) = self.l2.tags.find(set, self.packet.request.line) {
                self.l2.tags.remove(copy);
            }
        }
    }

    /// Makes the request's sectors dirty at their home, and cleans what the set may then no longer keep dirty.
    #[inline(always)]
    fn mark_dirty(&mut self, slot: Slot) -> Cycle {
        let (request, now) = (&self.packet.request, self.now);
        if let Some(writer) = self.l2.writers.get_mut(slot.position as usize) {
            *writer = request.origin.site;
        }
        let state = self.state(slot);
        let before = marks(state.dirty, state.valid);
        state.dirty |= request.sectors;
        let after = marks(state.dirty, state.valid);
        self.l2.tags.set_marks(slot, after);
        let (new, mut done) = (after & !before, now);
        if new & PARTLY_WRITTEN != 0 {
            done = self.clean_beyond(slot, PARTLY_WRITTEN, self.l2.most_partly_written);
        }
        if new & DIRTY != 0 {
            done = done.max(self.clean_beyond(slot, DIRTY, self.l2.most_dirty));
        }
        done
    }

    /// Writes back the oldest line with `mark` in a slot's set, if more than `limit` have it.
    #[inline(always)]
    fn clean_beyond(&mut self, slot: Slot, mark: i16, limit: u32) -> Cycle {
        let Some(oldest) = self.l2.tags.oldest_of_many(slot, mark, limit + 1) else { return self.now };
        let dirty = self.l2.mark_clean(oldest);
        self.write_back(oldest, dirty)
    }

    /// Returns when DRAM has taken the line that was in `slot`.
    #[inline(always)]
    pub(super) fn write_back(&mut self, slot: Slot, entry: Entry<LineState>) -> Cycle {
        self.l2.write_back(slot, entry, self.now, self.out.dram, self.out.observer)
    }
}

impl L2 {
    /// Returns the line as it was.
    #[inline(always)]
    fn mark_clean(&mut self, slot: Slot) -> Entry<LineState> {
        self.tags.set_marks(slot, 0);
        let entry = self.tags.entry(slot);
        let dirty = *entry;
        entry.state.valid |= if self.config.partial_reads { dirty.state.dirty } else { Sectors::NONE };
        entry.state.dirty = Sectors::NONE;
        dirty
    }

    #[inline(never)]
    fn write_back(
        &mut self,
        slot: Slot,
        Entry { line, state }: Entry<LineState>,
        time: Cycle,
        dram: &mut Dram,
        observer: &mut impl Observer,
    ) -> Cycle {
        let writer = self.writers.get(slot.position as usize).copied().unwrap_or(SiteId::NONE);
        let counters = &mut self.write_backs.of(writer).dram;
        let partial = state.dirty & !state.valid;
        if partial.any() && self.config.partial_reads {
            counters.partial_write_read_sectors += u64::from(partial.count());
            dram.read(DramRequest { time, line, sectors: partial }, counters, observer);
        }
        dram.write(DramRequest { time, line, sectors: state.dirty }, counters, observer).max(time)
    }
}
