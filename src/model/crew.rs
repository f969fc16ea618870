//! Threads that each do their own share of a short job, many thousands of times a second.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::*},
    thread::Thread,
    time::{Duration, Instant},
};

use crossbeam::{
    atomic::AtomicCell,
    utils::{Backoff, CachePadded},
};

/// Waking a parked thread takes longer than most jobs, so it first waits actively for this long.
const PATIENCE: Duration = Duration::from_millis(1);

struct Orders<J> {
    job: AtomicCell<Option<J>>,
    round: CachePadded<AtomicU64>,
    busy: CachePadded<AtomicUsize>,
    failed: AtomicBool,
}

pub(crate) struct Crew<'a, J> {
    orders: &'a Orders<J>,
    work: &'a (dyn Fn(J, usize) + Sync),
    helpers: Vec<Thread>,
    shares: usize,
}

impl<J: Copy + Send> Crew<'_, J> {
    /// Calls `lead` with a crew that does a job as `work(job, share)` for each of `shares`.
    /// Unless `threaded`, the caller's thread does them all.
    pub(crate) fn with<T>(
        shares: usize,
        threaded: bool,
        work: impl Fn(J, usize) + Sync,
        lead: impl FnOnce(&Crew<J>) -> T,
    ) -> T {
        let orders =
            Orders { job: None.into(), round: Default::default(), busy: Default::default(), failed: false.into() };
        let (orders, work) = (&orders, &work);
        let result = crossbeam::scope(|scope| {
            let spawn = |share| scope.spawn(move |_| help(orders, |job| work(job, share))).thread().clone();
            let helpers = (1..if threaded { shares } else { 1 }).map(spawn).collect();
            lead(&Crew { orders, work, helpers, shares })
        });
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// Does every share of `job`: on the crew's threads if `in_parallel`, else on this one.
    pub(crate) fn run(&self, job: J, in_parallel: bool) {
        if !in_parallel || self.helpers.is_empty() {
            return (0..self.shares).for_each(|share| (self.work)(job, share));
        }
        self.announce(Some(job));
        (self.work)(job, 0);
        let backoff = Backoff::new();
        while self.orders.busy.load(Acquire) != 0 {
            assert!(!self.orders.failed.load(Relaxed), "a simulation thread failed");
            backoff.snooze();
        }
    }
}

impl<J> Crew<'_, J> {
    fn announce(&self, job: Option<J>) {
        self.orders.job.store(job);
        self.orders.busy.store(self.helpers.len(), Relaxed);
        self.orders.round.fetch_add(1, Release);
        self.helpers.iter().for_each(Thread::unpark);
    }
}

impl<J> Drop for Crew<'_, J> {
    fn drop(&mut self) {
        self.announce(None);
    }
}

fn help<J: Copy>(orders: &Orders<J>, work: impl Fn(J)) {
    /// Keeps the leader from waiting for ever on a thread that has panicked.
    struct Leaving<'a>(&'a AtomicBool);
    impl Drop for Leaving<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let _leaving = Leaving(&orders.failed);
    for round in 0.. {
        let (backoff, since) = (Backoff::new(), Instant::now());
        while orders.round.load(Acquire) == round {
            if backoff.is_completed() && since.elapsed() > PATIENCE { std::thread::park() } else { backoff.snooze() }
        }
        let Some(job) = orders.job.load() else { return };
        work(job);
        orders.busy.fetch_sub(1, Release);
    }
}
