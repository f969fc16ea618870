//! L2: sliced, write-back, and split into partitions that keep copies of each other's lines.
//!
//! Every port on a request's way is booked at the request's own time, and fixed latencies are added
//! afterwards. Booking at the time of real use would let a late user block an early one.

use bytemuck::Zeroable;

use super::{
    AddressMap,
    dram::Dram,
    request_coalescer::{RequestCoalescer, Verdict},
};
use crate::{
    config::{Hardware, L2Config, L2Write},
    model::{
        cache::{Cache, Entry, Slot},
        dispatch::group_sizes,
        geometry::{Fill, Geometry, Line, Parts, Sectors, count},
        hash::scatter,
        request::{Kind, Request},
        ring::{Ring, Ticket},
        time::{Cycle, Port, Span},
    },
    report::{Counters, Lookups},
};

const DIRTY: i16 = 1;
const PARTLY_WRITTEN: i16 = 2;

#[derive(Clone, Copy, Zeroable)]
struct LineState {
    /// When the `pending` sectors arrive.
    ready: Cycle,
    coalescer_entry: Ticket,
    /// Present or pending. A dirty sector that is not valid is only partly written.
    valid: Sectors,
    pending: Sectors,
    dirty: Sectors,
    /// The partitions that may hold a copy.
    copies: u8,
}

struct Slice {
    tags: Cache<LineState>,
    /// For each line with partly written sectors, which parts.
    written: Vec<Parts>,
    port: Port,
    /// The fabric's link into this slice.
    fabric: Port,
    /// When each fetch in flight ends.
    mshrs: Ring<Cycle>,
    /// An atomic on the same sectors has to wait for this one's result.
    last_atomic: (Line, Sectors),
}

#[derive(Clone, Copy)]
struct Requester {
    group: u8,
    partition: u8,
}

struct Costs {
    request: Span,
    read_sector: Span,
    fill_sector: Span,
    write_sector: Span,
    atomic_sector: Span,
    /// For integers, and for floating point.
    atomic_repeat: [Span; 2],
    fabric_sector: Span,
}

pub(super) struct L2<'a> {
    config: &'a L2Config,
    geometry: Geometry,
    map: AddressMap,
    /// Slices of other shards have no sets.
    slices: Vec<Slice>,
    /// For each slice, the first of its column.
    columns: Vec<usize>,
    requesters: Vec<Requester>,
    coalescer: RequestCoalescer,
    dram: Dram<'a>,
    costs: Costs,
    fill: Fill,
    crossbar_latency: Cycle,
    crossbar_spread: u32,
}

impl<'a> L2<'a> {
    pub(super) fn new(gpu: &'a Hardware, map: AddressMap, shard: usize) -> Self {
        let (config, geometry) = (&gpu.l2, Geometry::new(gpu.line, gpu.sector));
        let slice = |index: u32| {
            let (sets, ways) = (if map.shard(index as u16) == shard { map.sets() } else { 0 }, config.ways as usize);
            let tags = Cache::new(sets, ways, config.replacement);
            Slice { tags, written: Vec::new(), port: Port::default(), fabric: Port::default(), mshrs: Ring::new(), last_atomic: (0, 0) }
        };
        let requester = |group: u32| Requester { group: group as u8, partition: (group % config.partitions) as u8 };
        let requesters = group_sizes(gpu).zip(0..).flat_map(|(size, group)| vec![requester(group); size as usize]);
        let slices_in_partition = f64::from(config.slices) / f64::from(config.partitions);
        Self {
            config,
            geometry,
            slices: (0..config.slices).map(slice).collect(),
            columns: (0..config.slices).map(|slice| (slice - slice % config.partitions) as usize).collect(),
            requesters: requesters.collect(),
            coalescer: RequestCoalescer::new(config.coalescer.requests),
            dram: Dram::new(gpu, geometry),
            costs: Costs {
                request: Span::cycles(config.request_cycles),
                read_sector: Span::cycles(config.read_sector_cycles),
                fill_sector: Span::cycles(config.fill_sector_cycles),
                write_sector: Span::cycles(config.write_sector_cycles),
                atomic_sector: Span::cycles(config.atomic_sector_cycles),
                atomic_repeat: [config.atomic_repeat_cycles, config.float_atomic_repeat_cycles].map(Span::cycles),
                fabric_sector: Span::cycles(slices_in_partition / config.fabric.sectors_per_cycle),
            },
            fill: geometry.fill(config.fill.0),
            crossbar_latency: gpu.crossbar.latency_cycles.into(),
            crossbar_spread: gpu.crossbar.latency_spread_cycles,
            map,
        }
    }

    pub(super) fn end_kernel(&mut self) {
        if !self.config.keep_between_kernels {
            self.slices.iter_mut().for_each(|slice| slice.tags.clear());
        }
    }

    /// The slice that a request reaches first: the one of its line's column in its SM's partition.
    #[inline]
    fn near_slice(&self, request: &Request) -> usize {
        let home = usize::from(request.home_slice);
        let near = self.columns[home] + usize::from(self.requesters[usize::from(request.sm)].partition);
        if near < self.slices.len() { near } else { home }
    }

    /// Returns when the answer reaches the SM.
    #[inline]
    pub(super) fn serve(&mut self, request: &Request, counters: &mut Counters) -> Cycle {
        let near = self.near_slice(request);
        let answered = match request.kind {
            Kind::Read => self.read(near, request, counters),
            Kind::Write => self.write(near, request, counters) + Cycle::from(self.config.latency_cycles),
            Kind::Atomic | Kind::Reduction => {
                self.atomic(near, request, counters) + Cycle::from(self.config.latency_cycles)
            }
        };
        let distance = scatter(u64::from(request.sm) << u16::BITS | near as u64, self.crossbar_spread);
        // Even a read that joins another at the last moment crosses the slice's pipeline.
        answered.max(request.time + Cycle::from(self.config.latency_cycles)) + self.crossbar_latency + distance
    }

    #[inline]
    fn read(&mut self, near: usize, request: &Request, counters: &mut Counters) -> Cycle {
        let (group, sectors, now) = (self.requesters[usize::from(request.sm)].group, request.sectors, request.time);
        let (slot, room) = self.claim(near, request, counters);
        let latest = self.slices[near].tags.entry(slot).state.coalescer_entry;
        // The coalescer stands right before the slice, so a request queues before it gets there.
        let arrives = now.max(self.slices[near].port.free().saturating_sub(self.config.coalescer.lead_cycles.into()));
        let verdict = self.coalescer.offer(latest, group, sectors, arrives);
        if let Verdict::Joins(answered) = verdict {
            counters.l2.coalesced_sectors += u64::from(count(sectors));
            return answered;
        }
        counters.l2.read_requests += 1;
        let cost = self.read_cost(sectors);
        let turn = self.slices[near].port.reserve(now, cost);
        let fill = self.fill.max(Fill(request.detail));
        let (ready, lookups) = self.look_up(near, slot, request, sectors, fill, counters);
        counters.l2.read += &lookups;
        let answered = turn.max(room).max(ready) + Cycle::from(self.config.latency_cycles);
        if let Verdict::Leads = verdict {
            let latest = &mut self.slices[near].tags.entry(slot).state.coalescer_entry;
            self.coalescer.open(latest, group, sectors, now, answered);
        }
        answered
    }

    fn read_cost(&self, sectors: Sectors) -> Span {
        self.costs.request.max(self.costs.read_sector.times(count(sectors)))
    }

    /// Finds a request's line in a slice, or makes room for it. Also returns when that room is there.
    #[inline]
    fn claim(&mut self, slice: usize, request: &Request, counters: &mut Counters) -> (Slot, Cycle) {
        let tags = &mut self.slices[slice].tags;
        if let Some(slot) = tags.find(request.set, request.line) {
            tags.touch(slot);
            return (slot, request.time);
        }
        let (slot, evicted) = tags.insert(request.set, request.line);
        tags.entry(slot).state.coalescer_entry = self.coalescer.no_entry();
        (slot, evicted.map_or(request.time, |dirty| self.write_back(&dirty, request.time, counters)))
    }

    /// Returns when `sectors` are in the slice, fetching those that are not on their way.
    #[inline]
    fn look_up(
        &mut self,
        slice: usize,
        slot: Slot,
        request: &Request,
        sectors: Sectors,
        fill: Fill,
        counters: &mut Counters,
    ) -> (Cycle, Lookups) {
        let LineState { ready, valid, pending, dirty, .. } = self.slices[slice].tags.entry(slot).state;
        let pending = if ready > request.time { pending } else { 0 };
        let (missing, merged) = (sectors & !valid, sectors & pending);
        let lookups = Lookups::of(count(sectors & valid & !pending), count(merged), count(missing));
        let mut arrival = if merged == 0 { request.time } else { ready };
        if missing != 0 {
            let fetched = fill.cover(missing) & !valid;
            let fetch_ends = self.fetch(slice, request, fetched, counters);
            arrival = arrival.max(fetch_ends);
            let tags = &mut self.slices[slice].tags;
            let state = &mut tags.entry(slot).state;
            (state.valid, state.pending, state.ready) = (valid | fetched, pending | fetched, ready.max(fetch_ends));
            if dirty != 0 {
                tags.set_marks(slot, marks(dirty, valid | fetched));
            }
        }
        (arrival, lookups)
    }

    /// Brings sectors into a slice: from DRAM if it is their home, and otherwise from the home.
    fn fetch(&mut self, slice: usize, request: &Request, sectors: Sectors, counters: &mut Counters) -> Cycle {
        let (home, now, mshrs) = (usize::from(request.home_slice), request.time, &mut self.slices[slice].mshrs);
        while mshrs.pop_if(|&ends| ends <= now).is_some() {}
        let full = mshrs.len() >= self.config.mshr.entries;
        let start = mshrs.pop_if(|_| full).unwrap_or(now);
        counters.l2.mshr_wait_cycles += start - now;
        let ends = if slice == home {
            // Only the latency starts late: the channel's queue stays in order of arrival.
            let returned = self.dram.read(self.map.channel_and_row(request.line), sectors, now, &mut counters.dram);
            returned.max(start + self.dram.latency())
        } else {
            let (slot, room) = self.claim(home, request, counters);
            self.slices[home].tags.entry(slot).state.copies |= 1 << (slice - self.columns[home]);
            let cost = self.read_cost(sectors);
            let turn = self.slices[home].port.reserve(now, cost);
            let (ready, lookups) = self.look_up(home, slot, request, sectors, self.fill, counters);
            counters.l2.fabric_read += &lookups;
            self.cross_fabric(slice, count(sectors), now)
                .max(start.max(turn).max(room).max(ready) + self.fabric_latency())
        };
        self.slices[slice].port.reserve(now, self.costs.fill_sector.times(count(sectors)));
        self.slices[slice].mshrs.push(ends);
        ends
    }

    fn fabric_latency(&self) -> Cycle {
        self.config.fabric.latency_cycles.into()
    }

    fn cross_fabric(&mut self, to: usize, sectors: u32, now: Cycle) -> Cycle {
        self.slices[to].fabric.reserve(now, self.costs.fabric_sector.times(sectors)) + self.fabric_latency()
    }

    /// A far write goes through to the home, and leaves a clean copy on the way.
    #[inline]
    fn write(&mut self, near: usize, request: &Request, counters: &mut Counters) -> Cycle {
        let (home, now, sectors) = (usize::from(request.home_slice), request.time, request.sectors);
        counters.l2.write_requests += 1;
        counters.l2.write_sectors += u64::from(count(sectors));
        let cost = self.costs.request.max(self.costs.write_sector.times(request.flits()));
        let mut done = self.slices[near].port.reserve(now, cost);
        let mut whole = sectors & !request.partial;
        if near != home {
            counters.l2.fabric_write_sectors += u64::from(count(sectors));
            let (slot, room) = self.claim(near, request, counters);
            self.slices[near].tags.entry(slot).state.valid |= whole;
            // Credits come back from the near slice, so only the fabric's queue delays them.
            done = done.max(room).max(self.cross_fabric(home, count(sectors), now) - self.fabric_latency());
        }
        let (slot, room) = self.claim(home, request, counters);
        let slice = &mut self.slices[home];
        let LineState { valid, dirty, .. } = slice.tags.entry(slot).state;
        if (request.partial | dirty) & !valid & !whole != 0 {
            slice.written.resize(self.map.sets() * self.config.ways as usize, 0);
            let written = &mut slice.written[slice.tags.position(slot)];
            let earlier = if dirty & !valid == 0 { 0 } else { *written };
            *written = earlier | request.parts;
            whole |= self.geometry.whole_sectors(*written) & dirty;
        }
        slice.tags.entry(slot).state.valid |= whole;
        self.drop_copies(slot, request, (near != home).then_some(near));
        done.max(room).max(self.soil(slot, request, counters))
    }

    /// Atomics run at the home slice.
    fn atomic(&mut self, near: usize, request: &Request, counters: &mut Counters) -> Cycle {
        let (home, now, sectors) = (usize::from(request.home_slice), request.time, request.sectors);
        let (line, earlier) = std::mem::replace(&mut self.slices[home].last_atomic, (request.line, sectors));
        let fresh = count(if line == request.line { sectors & !earlier } else { sectors });
        let repeat = self.costs.atomic_repeat[usize::from(request.partial != 0)];
        let cost = self.costs.request.max(self.costs.atomic_sector.times(fresh) + repeat.times(u32::from(request.detail) - fresh));
        let turn = self.slices[home].port.reserve(now, cost);
        let (slot, room) = self.claim(home, request, counters);
        let (ready, lookups) = self.look_up(home, slot, request, sectors, self.fill, counters);
        counters.l2.atomic += &lookups;
        self.drop_copies(slot, request, None);
        let done = turn.max(room).max(ready).max(self.soil(slot, request, counters));
        if near == home {
            return done;
        }
        let answer = if request.kind.returns_data() { count(sectors) } else { 0 };
        let crossed = self.cross_fabric(home, count(sectors), now).max(self.cross_fabric(near, answer, now));
        crossed.max(done + self.fabric_latency())
    }

    /// Removes the copies of a line that a write has made stale: all but that in slice `kept`.
    #[inline]
    fn drop_copies(&mut self, slot: Slot, request: &Request, kept: Option<usize>) {
        let home = usize::from(request.home_slice);
        let column = self.columns[home];
        let kept = kept.map_or(0, |slice| 1 << (slice - column));
        let copies = std::mem::replace(&mut self.slices[home].tags.entry(slot).state.copies, kept);
        for partition in crate::bits::ones(copies & !kept) {
            let tags = &mut self.slices[column + partition].tags;
            if let Some(copy) = tags.find(request.set, request.line) {
                tags.remove(copy);
            }
        }
    }

    /// Makes a request's sectors dirty at their home, and cleans what the set may then no longer keep dirty.
    #[inline]
    fn soil(&mut self, slot: Slot, request: &Request, counters: &mut Counters) -> Cycle {
        let (home, config) = (usize::from(request.home_slice), self.config);
        let tags = &mut self.slices[home].tags;
        let state = &mut tags.entry(slot).state;
        let before = marks(state.dirty, state.valid);
        state.dirty |= request.sectors;
        let after = marks(state.dirty, state.valid);
        tags.set_marks(slot, after);
        let dirty_ways = if config.write == L2Write::Back { config.dirty_ways } else { 0 };
        let mut done = request.time;
        for (mark, limit) in [(PARTLY_WRITTEN, config.partial_ways), (DIRTY, dirty_ways)] {
            let tags = &mut self.slices[home].tags;
            if after & !before & mark != 0
                && let Some(oldest) = tags.oldest_beyond(slot, mark, limit)
            {
                tags.set_marks(oldest, 0);
                let entry = tags.entry(oldest);
                let dirty = *entry;
                entry.state.valid |= if config.partial_reads { dirty.state.dirty } else { 0 };
                entry.state.dirty = 0;
                done = done.max(self.write_back(&dirty, request.time, counters));
            }
        }
        done
    }

    /// Returns when DRAM has taken the line.
    fn write_back(&mut self, entry: &Entry<LineState>, now: Cycle, counters: &mut Counters) -> Cycle {
        let (place, partial) = (self.map.channel_and_row(entry.line), entry.state.dirty & !entry.state.valid);
        if partial != 0 && self.config.partial_reads {
            counters.dram.partial_write_read_sectors += u64::from(count(partial));
            self.dram.read(place, partial, now, &mut counters.dram);
        }
        self.dram.write(place, entry.state.dirty, now, &mut counters.dram).max(now)
    }
}

fn marks(dirty: Sectors, valid: Sectors) -> i16 {
    i16::from(dirty != 0) * DIRTY + i16::from(dirty & !valid != 0) * PARTLY_WRITTEN
}
