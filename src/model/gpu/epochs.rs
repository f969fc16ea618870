//! Advances a launch an epoch at a time.
//!
//! Nothing that an SM does comes back to it within an epoch. So SMs run the epoch alone, then L2
//! serves their requests in time order, then free block slots are granted. Each of the first two
//! phases is split among workers that touch no common state, so any number of threads gives one result.

use std::sync::{Mutex, MutexGuard};

use crossbeam::utils::CachePadded;

use super::{
    Listener,
    memory_worker::{Link, MemoryWorker},
    sm_worker::SmWorker,
    worker_pool::WorkerPool,
};
use crate::{
    config::Hardware,
    model::{
        dispatch::{Assignment, Dispatcher},
        observer::Observer,
        sm::Work,
        types::{Cycle, Message},
    },
    stats::{Counters, Failure},
    trace::Kernel,
};

/// Bounds the buckets that requests are sorted into.
const MAX_EPOCH_CYCLES: u32 = 1024;
/// Less work than this is done sooner than threads can be started, or told of it.
const RECORDS_FOR_THREADS: u64 = 4096;
const EVENTS_FOR_THREADS: u64 = 64;
const EPOCHS_BETWEEN_REPORTS: u64 = 16;

/// Belongs to one thread at a time. Phases never overlap, so the lock is never contended.
pub(super) type Owned<T> = CachePadded<Mutex<T>>;

pub(super) fn lock<T>(mutex: &Owned<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no simulation thread has failed")
}

#[derive(Clone, Copy)]
enum Phase {
    Sms { start: Cycle, end: Cycle },
    Memory { start: Cycle, end: Cycle },
}

pub(super) struct Ending {
    /// When every request has had its response.
    pub settled: Cycle,
    pub last_response: Cycle,
    /// Whether L1s still had dirty lines when the last block ended.
    pub flushed_lines: bool,
}

pub(super) struct Epochs<'a, O> {
    pub sm_workers: Vec<Owned<SmWorker<'a, O>>>,
    sms_per_worker: usize,
    memory_workers: &'a [Owned<MemoryWorker<O>>],
    /// By SM worker, and then by memory worker.
    links: Vec<Vec<Owned<Link>>>,
}

/// The shortest time in which anything that an SM does can come back to it or reach another.
fn epoch_cycles(gpu: &Hardware, kernel: &Kernel) -> u32 {
    let between_sms = if kernel.launch().cluster_blocks() > 1 { gpu.cluster.latency_cycles } else { u32::MAX };
    gpu.least_round_trip().min(between_sms).min(gpu.dispatch.latency_cycles).min(MAX_EPOCH_CYCLES)
}

impl<'a, O: Observer> Epochs<'a, O> {
    pub(super) fn new(
        sm_workers: impl Iterator<Item = SmWorker<'a, O>>,
        sms_per_worker: usize,
        memory_workers: &'a [Owned<MemoryWorker<O>>],
    ) -> Self {
        let sm_workers = Vec::from_iter(sm_workers.map(|worker| Mutex::new(worker).into()));
        let links = sm_workers.iter().map(|_| memory_workers.iter().map(|_| Owned::default()).collect()).collect();
        Self { sm_workers, sms_per_worker, memory_workers, links }
    }

    fn worker_of(&self, sm: u16) -> MutexGuard<'_, SmWorker<'a, O>> {
        lock(&self.sm_workers[usize::from(sm) / self.sms_per_worker])
    }

    pub(super) fn take_block(&self, assignment: Assignment) {
        self.worker_of(assignment.placement.sm).take_block(assignment);
    }

    /// Moves `now` on as it goes, so that the next launch starts after one that fails.
    pub(super) fn run(
        &self,
        gpu: &Hardware,
        kernel: &Kernel,
        dispatcher: &mut Dispatcher,
        now: &mut Cycle,
        listener: &mut dyn Listener<O>,
    ) -> Result<Ending, Failure> {
        let threaded = kernel.records() >= RECORDS_FOR_THREADS && kernel.stored_blocks() > 1;
        let lead = |pool: &WorkerPool<Phase>| self.to_end(pool, dispatcher, now, epoch_cycles(gpu, kernel), listener);
        WorkerPool::with(self.sm_workers.len(), threaded, |phase, worker| self.work(phase, worker), lead)
    }

    fn work(&self, phase: Phase, worker: usize) {
        match phase {
            Phase::Sms { start, end } => {
                let mut links = Vec::from_iter(self.links[worker].iter().map(lock));
                lock(&self.sm_workers[worker]).run(start..end, &mut links);
            }
            Phase::Memory { start, end } => {
                let mut links = Vec::from_iter(self.links.iter().map(|of_sm_worker| lock(&of_sm_worker[worker])));
                lock(&self.memory_workers[worker]).serve(start..end, &mut links);
            }
        }
    }

    fn to_end(
        &self,
        pool: &WorkerPool<Phase>,
        dispatcher: &mut Dispatcher,
        now: &mut Cycle,
        epoch: u32,
        listener: &mut dyn Listener<O>,
    ) -> Result<Ending, Failure> {
        let stopped = |error| Failure::Stopped(Box::new(error));
        let mut start = *now;
        let mut has_flushed = false;
        let mut messages = Vec::new();
        let mut ending = Ending { settled: start, last_response: start, flushed_lines: false };
        let (mut events, mut records) = (u64::MAX, 0);
        for round in 1.. {
            let end = start + epoch;
            *now = ending.settled.max(end);
            pool.run(Phase::Sms { start, end }, events >= EVENTS_FOR_THREADS);
            let work = self.collect_from_sms(dispatcher, &mut messages)?;
            (events, records) = (work.events, records + work.records);
            let mut next = Cycle::NEVER;
            if work.requests > 0 {
                pool.run(Phase::Memory { start, end }, work.requests >= EVENTS_FOR_THREADS);
                let mut workers = Vec::from_iter(self.memory_workers.iter().map(lock));
                for worker in &workers {
                    next = next.min(worker.first_response);
                    ending.last_response = ending.last_response.max(worker.last_response);
                }
                ending.settled = ending.settled.max(ending.last_response);
                let mut observers = Vec::from_iter(workers.iter_mut().map(|worker| &mut worker.observer));
                listener.memory_has_run(&mut observers).map_err(stopped)?;
            }
            messages.drain(..).for_each(|message| self.worker_of(message.to.sm).take_message(message));
            dispatcher.refill(end, |assignment| self.take_block(assignment))?;
            if !dispatcher.sample(end, records, || self.counters()) {
                ending.settled = ending.settled.max(end);
                break;
            }
            next = next.min(dispatcher.next_event()).min(self.next_event());
            if next == Cycle::NEVER && !std::mem::replace(&mut has_flushed, true) {
                ending.settled = ending.settled.max(end);
                self.sm_workers.iter().for_each(|worker| lock(worker).flush(ending.settled));
                next = self.next_event();
                ending.flushed_lines = next != Cycle::NEVER;
            }
            start = next.max(end);
            if start == Cycle::NEVER {
                break;
            } else if start > Cycle::LATEST {
                return Err(Failure::TooManyCycles);
            } else if round % EPOCHS_BETWEEN_REPORTS == 0 {
                listener.progress(records).map_err(stopped)?;
            }
        }
        Ok(ending)
    }

    /// Takes the blocks that have ended in an epoch, and the signals between SMs.
    fn collect_from_sms(&self, dispatcher: &mut Dispatcher, messages: &mut Vec<Message>) -> Result<Work, Failure> {
        let mut all = Work::default();
        for mut worker in self.sm_workers.iter().map(lock) {
            let Work { events, requests, records } = worker.take_work()?;
            all =
                Work { events: all.events + events, requests: all.requests + requests, records: all.records + records };
            worker.context.finished.drain(..).for_each(|placement| dispatcher.release(placement));
            messages.append(&mut worker.context.messages);
        }
        Ok(all)
    }

    /// What the launch has counted so far.
    fn counters(&self) -> Counters {
        let mut all = Counters::default();
        self.sm_workers.iter().for_each(|worker| lock(worker).add_counters(&mut all));
        self.memory_workers.iter().for_each(|worker| lock(worker).add_counters(&mut all));
        all
    }

    fn next_event(&self) -> Cycle {
        self.sm_workers.iter().map(|worker| lock(worker).next_event()).fold(Cycle::NEVER, Cycle::min)
    }
}
