//! Advances the GPU an epoch at a time.
//!
//! Nothing that an SM does comes back to it within an epoch. So SMs run the epoch alone, then L2
//! serves their requests in time order, then free block slots are granted. Each of the first two
//! phases is split into shares that touch no common state, so any number of threads gives one result.

use std::sync::{Mutex, MutexGuard};

use crossbeam::utils::CachePadded;

use super::{
    crew::Crew,
    dispatch::Dispatcher,
    memory::{AddressMap, Shard},
    occupancy::{USUAL_REGISTERS, occupancy},
    request::Request,
    sm::{Program, SmShare},
    time::{Cycle, NEVER, TIME_BITS},
};
use crate::{
    Error, Result,
    config::Hardware,
    report::{Counters, KernelReport},
    trace::Kernel,
};

/// Bounds the buckets that requests are sorted into.
const MAX_EPOCH_CYCLES: u32 = 1024;
/// Less work than this is done sooner than threads can be started, or told of it.
const RECORDS_FOR_THREADS: u64 = 4096;
const EVENTS_FOR_THREADS: u64 = 64;
const EPOCHS_BETWEEN_REPORTS: u32 = 16;

#[derive(Clone, Copy)]
enum Phase {
    Sms { start: Cycle, end: Cycle },
    Memory { start: Cycle, end: Cycle },
}

/// Belongs to one thread at a time. Phases never overlap, so the lock is never contended.
type Owned<T> = CachePadded<Mutex<T>>;

fn lock<T>(mutex: &Owned<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no simulation thread has failed")
}

/// What outlasts a kernel: the time, and the memory beyond the SMs.
pub(crate) struct Gpu<'a> {
    hardware: &'a Hardware,
    map: AddressMap,
    shards: Vec<Owned<Shard<'a>>>,
    now: Cycle,
}

struct Ending {
    /// When every request has been answered.
    settled: Cycle,
    flushed_lines: bool,
}

/// One kernel on its way through the GPU.
struct Run<'a, 'gpu> {
    shards: &'a [Owned<Shard<'gpu>>],
    shares: Vec<Owned<SmShare<'a>>>,
    /// `mail[share][shard]` holds requests after the SMs' phase, and their answers after L2's.
    mail: Vec<Vec<Owned<Vec<Request>>>>,
    sms_per_share: usize,
}

impl<'a> Gpu<'a> {
    pub(crate) fn new(hardware: &'a Hardware, threads: usize) -> Self {
        let threads = threads.clamp(1, hardware.sm.count as usize);
        let map = AddressMap::new(hardware, threads);
        let shards = (0..threads).map(|index| Mutex::new(Shard::new(hardware, &map, index)).into()).collect();
        Self { hardware, map, shards, now: 0 }
    }

    /// `progress` is told the records done so far, and ends the run by returning false.
    pub(crate) fn run(&mut self, kernel: &Kernel, progress: &dyn Fn(u64) -> bool) -> Result<KernelReport> {
        let (gpu, launch, start) = (self.hardware, kernel.launch(), self.now);
        let occupancy = occupancy(gpu, launch)?;
        let program = Program::new(gpu, kernel, &occupancy, start)?;
        let sms_per_share = (gpu.sm.count as usize).div_ceil(self.shards.len());
        let share = |n: usize| {
            let sms = n * sms_per_share..((n + 1) * sms_per_share).min(gpu.sm.count as usize);
            Mutex::new(SmShare::new(&program, &self.map, sms)).into()
        };
        let mail = self.shards.iter().map(|_| self.shards.iter().map(|_| Owned::default()).collect()).collect();
        let run =
            Run { shards: &self.shards, shares: (0..self.shards.len()).map(share).collect(), mail, sms_per_share };

        let mut dispatcher = Dispatcher::new(gpu, kernel);
        let wave = kernel.stored_blocks().min(occupancy.blocks_per_sm * u64::from(gpu.sm.count));
        dispatcher.first_wave(start, wave, |place, block| run.share_of(place.sm).start(place, block))?;
        let round_trip = gpu.crossbar.latency_cycles + gpu.l2.latency_cycles;
        let epoch = round_trip.min(gpu.dispatch.latency_cycles).min(MAX_EPOCH_CYCLES).into();
        let threaded = kernel.records() >= RECORDS_FOR_THREADS && kernel.stored_blocks() > 1;
        let lead = |crew: &Crew<Phase>| run.to_end(crew, &mut dispatcher, start, epoch, progress);
        let ending = Crew::with(self.shards.len(), threaded, |phase, share| run.work(phase, share), lead)?;

        dispatcher.finish(kernel.stored_blocks())?;

        // A kernel ends with its last warp, as a profiler has it, unless L1s then still had lines to write back.
        let mut report = KernelReport::new(kernel, occupancy);
        for share in &run.shares {
            let share = lock(share);
            assert!(share.is_done(), "the run ended with a block unfinished");
            report.counters += &share.context.counters;
            for (last_exit, active) in share.activity() {
                report.cycles = report.cycles.max(last_exit - start);
                report.busiest_sm_cycles = report.busiest_sm_cycles.max(active);
            }
        }
        if ending.flushed_lines {
            (report.cycles, report.busiest_sm_cycles) = (ending.settled - start, ending.settled - start);
        }
        for shard in &self.shards {
            let mut shard = lock(shard);
            report.counters += &std::mem::take::<Counters>(&mut shard.counters);
            shard.end_kernel();
        }
        if !gpu.has_l1() {
            (report.counters.l1.load, report.counters.l1.local_load) = Default::default();
        }
        report.counters.dram.code_read_sectors = program.code_sectors;
        report.counters.dram.code_read_bytes = program.code_sectors * gpu.sector.0;
        report.microseconds = report.cycles as f64 / gpu.clock_mhz;
        report.notes.extend(program.notes.iter().map(|&note| note.to_owned()));
        if run.shares.iter().any(|share| lock(share).saw_misaligned()) {
            report.notes.push(
                "Some addresses are not aligned to their width, so a GPU would fault; they were rounded down.".into(),
            );
        }
        if launch.registers.is_none() {
            report.notes.push(format!("The trace gives no register count; occupancy assumes {USUAL_REGISTERS}."));
        }
        if launch.shared_bytes.is_none() {
            report.notes.push("The trace gives no shared memory size; occupancy assumes none.".into());
        }
        self.now = ending.settled.max(start + report.cycles);
        Ok(report)
    }
}

impl<'a> Run<'a, '_> {
    fn share_of(&self, sm: u16) -> MutexGuard<'_, SmShare<'a>> {
        lock(&self.shares[usize::from(sm) / self.sms_per_share])
    }

    fn work(&self, phase: Phase, index: usize) {
        match phase {
            Phase::Sms { start, end } => {
                lock(&self.shares[index]).run(start..end, &mut self.mail[index].iter().map(lock).collect::<Vec<_>>());
            }
            Phase::Memory { start, end } => {
                let mut mail: Vec<_> = self.mail.iter().map(|from_share| lock(&from_share[index])).collect();
                lock(&self.shards[index]).serve(start..end, &mut mail);
            }
        }
    }

    fn to_end(
        &self,
        crew: &Crew<Phase>,
        dispatcher: &mut Dispatcher,
        mut start: Cycle,
        epoch: Cycle,
        progress: &dyn Fn(u64) -> bool,
    ) -> Result<Ending> {
        let (mut events, mut records, mut settled, mut flushed) = (u64::MAX, 0, start, None);
        for round in 1u64.. {
            let end = start + epoch;
            crew.run(Phase::Sms { start, end }, events >= EVENTS_FOR_THREADS);
            let mut requests = 0;
            events = 0;
            for share in &self.shares {
                let mut share = lock(share);
                let outcome = share.take_outcome()?;
                (events, requests, records) =
                    (events + outcome.events, requests + outcome.requests, records + outcome.records);
                share.context.finished.drain(..).for_each(|place| dispatcher.release(place));
            }
            let mut next = NEVER;
            if requests > 0 {
                crew.run(Phase::Memory { start, end }, requests >= EVENTS_FOR_THREADS);
                for answers in self.shards.iter().map(|shard| lock(shard).answers.clone()) {
                    (next, settled) = (next.min(*answers.start()), settled.max(*answers.end()));
                }
            }
            let mut shares: Vec<_> = self.shares.iter().map(lock).collect();
            dispatcher
                .refill(end, |place, block| shares[usize::from(place.sm) / self.sms_per_share].start(place, block))?;
            next = shares.iter().map(|share| share.next_event()).fold(next.min(dispatcher.next_event()), Cycle::min);
            if next == NEVER && flushed.is_none() {
                settled = settled.max(end);
                shares.iter_mut().for_each(|share| share.flush(settled));
                next = shares.iter().map(|share| share.next_event()).fold(NEVER, Cycle::min);
                flushed = Some(next != NEVER);
            }
            start = next.max(end);
            if start == NEVER {
                break;
            } else if start >> (TIME_BITS - 2) != 0 {
                return Err(Error::input(
                    "the run passes 2^42 cycles, more than the model can time; select fewer kernels",
                ));
            } else if round % u64::from(EPOCHS_BETWEEN_REPORTS) == 0 && !progress(records) {
                return Err(Error::interrupted());
            }
        }
        Ok(Ending { settled, flushed_lines: flushed == Some(true) })
    }
}
