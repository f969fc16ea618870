//! Threads that share out a few dozen short tasks, many thousands of times a second.
//!
//! A thread begins with the same tasks in every round, so their state stays in its core's caches. It then takes any that
//! no thread has begun, so a round never waits for a thread that is asleep. Between rounds a helper offers its core to
//! the host's other work, so that it seldom loses the core in the middle of a task.

use std::{
    any::Any,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, Ordering::*},
    },
    thread::JoinHandle,
    time::{Duration, Instant},
};

use crossbeam::utils::CachePadded;

/// Waking a parked thread takes longer than most rounds, so it first waits actively for this long.
const SPIN_TIME: Duration = Duration::from_millis(1);
/// After so long, the thread that is awaited may be waiting for this one's core.
const YIELD_TIME: Duration = Duration::from_micros(200);
const SPINS_BETWEEN_RESTS: u32 = 64;
/// There are no more tasks than a GPU has SMs.
const COUNT_BITS: u32 = 11;

type Job<'a> = &'a (dyn Fn(usize) + Sync);

/// A round's number and its count of tasks. They share a word, so that a thread that comes late cannot mix two rounds.
#[derive(Clone, Copy, Default, PartialEq)]
struct Round(u64);

impl Round {
    fn next(self, tasks: usize) -> Self {
        assert!(tasks >> COUNT_BITS == 0);
        Self(self.start() + (1 << COUNT_BITS) + tasks as u64)
    }

    /// Where this round's counts start. Those of earlier rounds are lower.
    fn start(self) -> u64 {
        self.0 >> COUNT_BITS << COUNT_BITS
    }

    fn tasks(self) -> usize {
        (self.0 - self.start()) as usize
    }
}

#[derive(Default)]
struct Announcement {
    round: AtomicU64,
    job: AtomicPtr<Job<'static>>,
    is_over: AtomicBool,
}

#[derive(Default)]
struct Shared {
    announcement: CachePadded<Announcement>,
    /// For each thread, how many of its own tasks have been begun, counted from the round's start.
    begun: Vec<CachePadded<AtomicU64>>,
    done: CachePadded<AtomicUsize>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Shared {
    /// The next task of `owner`'s that no thread has begun. There is none in a round that is over.
    fn claim(&self, round: Round, owner: usize) -> Option<usize> {
        let count = |begun: u64| begun.saturating_sub(round.start());
        // The leader has other work too, so it gets the last tasks, which are the smallest.
        let task = |begun| {
            let from_last = count(begun).saturating_mul(self.begun.len() as u64).saturating_add(owner as u64 + 1);
            (round.tasks() as u64).checked_sub(from_last)
        };
        let next = |begun| task(begun).map(|_| round.start() + count(begun) + 1);
        self.begun[owner].try_update(Relaxed, Relaxed, next).ok().and_then(task).map(|task| task as usize)
    }

    fn take_part(&self, round: Round, thread: usize) {
        for owner in (thread..self.begun.len()).chain(0..thread) {
            let mut done = 0;
            while let Some(task) = self.claim(round, owner) {
                // SAFETY: the leader keeps a round's job alive and announced until all its tasks are counted as done.
                let job = unsafe { *self.announcement.job.load(Relaxed) };
                self.keep_panic(|| job(task));
                done += 1;
            }
            if done > 0 && self.done.fetch_add(done, Release) + done == round.tasks() {
                return;
            }
        }
    }

    /// The leader must not unwind, or wait for ever, while others work on what it has lent them.
    fn keep_panic(&self, work: impl FnOnce()) {
        if let Err(panic) = catch_unwind(AssertUnwindSafe(work))
            && let Ok(mut kept) = self.panic.lock()
        {
            *kept = Some(panic);
        }
    }

    fn help(&self, thread: usize) {
        let mut latest = Round::default();
        while !self.announcement.is_over.load(Relaxed) {
            let announced = || Round(self.announcement.round.load(Acquire));
            let is_new = || announced() != latest || self.announcement.is_over.load(Relaxed);
            let since = Instant::now();
            std::thread::yield_now();
            spin_until(is_new, || {
                if since.elapsed() < SPIN_TIME { std::thread::yield_now() } else { std::thread::park() }
            });
            latest = announced();
            self.take_part(latest, thread);
        }
    }
}

/// Waits actively, and calls `rest` now and then.
fn spin_until(is_ready: impl Fn() -> bool, rest: impl Fn()) {
    while !(0..SPINS_BETWEEN_RESTS).inspect(|_| std::hint::spin_loop()).any(|_| is_ready()) {
        rest();
    }
}

pub(super) struct WorkerPool {
    shared: Arc<Shared>,
    /// All threads but the caller's, which leads.
    helpers: Vec<JoinHandle<()>>,
    round: Round,
}

/// A slice whose items go to different threads.
struct SharedOut<T>(*mut T);

// SAFETY: each item is used by one thread only.
unsafe impl<T: Send> Sync for SharedOut<T> {}

impl<T> SharedOut<T> {
    fn item(&self, index: usize) -> *mut T {
        self.0.wrapping_add(index)
    }
}

impl WorkerPool {
    /// The threads start with the first round that they are wanted for.
    pub(super) fn new(threads: usize) -> Self {
        let shared = Shared { begun: (0..threads).map(|_| CachePadded::default()).collect(), ..Shared::default() };
        Self { shared: Arc::new(shared), helpers: Vec::new(), round: Round::default() }
    }

    /// Starts as many as the host allows. The tasks of any others are taken by those.
    fn start_helpers(&mut self) {
        let spawn = |thread| {
            let shared = self.shared.clone();
            std::thread::Builder::new().spawn(move || shared.help(thread)).ok()
        };
        self.helpers = (1..self.shared.begun.len()).map_while(spawn).collect();
    }

    /// Does `task` for each worker and its output: on all threads if `in_parallel`, else on this one.
    /// This thread does `meanwhile` first.
    pub(super) fn for_each<W: Send, O: Send>(
        &mut self,
        in_parallel: bool,
        (workers, outputs): (&mut [W], &mut [O]),
        task: impl Fn(&mut W, &mut O) + Sync,
        meanwhile: impl FnOnce(),
    ) {
        let tasks = workers.len().min(outputs.len());
        if !in_parallel || self.shared.begun.len() == 1 {
            meanwhile();
            return workers.iter_mut().zip(outputs).for_each(|(worker, output)| task(worker, output));
        }
        let (workers, outputs) = (SharedOut(workers.as_mut_ptr()), SharedOut(outputs.as_mut_ptr()));
        // SAFETY: each index is below both lengths, and is claimed once.
        let job = |index| unsafe { task(&mut *workers.item(index), &mut *outputs.item(index)) };
        if self.round == Round::default() {
            self.start_helpers();
        }
        self.lead(self.round.next(tasks), &job, meanwhile);
    }

    fn lead(&mut self, round: Round, job: Job, meanwhile: impl FnOnce()) {
        let shared = &*self.shared;
        self.round = round;
        shared.done.store(0, Relaxed);
        shared.announcement.job.store(std::ptr::from_ref(&job).cast_mut().cast(), Relaxed);
        shared.announcement.round.store(round.0, Release);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        shared.keep_panic(meanwhile);
        shared.take_part(round, 0);
        let since = Instant::now();
        let rest = || _ = (since.elapsed() > YIELD_TIME).then(std::thread::yield_now);
        spin_until(|| shared.done.load(Acquire) == round.tasks(), rest);
        if let Some(panic) = shared.panic.lock().ok().and_then(|mut panic| panic.take()) {
            resume_unwind(panic);
        }
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        self.shared.announcement.is_over.store(true, Relaxed);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        self.helpers.drain(..).for_each(|helper| _ = helper.join());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_task_runs_once_in_each_round() {
        let mut pool = WorkerPool::new(5);
        let (mut runs, mut seen) = ([0; 12], [0; 12]);
        let mut expected = [0; 12];
        for round in 0..3000 {
            let tasks = round * 7 % 13;
            let task = |runs: &mut u32, seen: &mut usize| (*runs, *seen) = (*runs + 1, round);
            let count = || expected[..tasks].iter_mut().for_each(|runs| *runs += 1);
            pool.for_each(round % 5 != 0, (&mut runs[..tasks], &mut seen), task, count);
            assert_eq!((runs, &seen[..tasks]), (expected, &[round; 12][..tasks]));
        }
    }

    #[test]
    #[should_panic = "the third task"]
    fn a_panic_reaches_the_caller() {
        let task = |number: &mut u8, _: &mut ()| assert!(*number != 3, "the third task");
        WorkerPool::new(3).for_each(true, (&mut [1, 2, 3, 4], &mut [(); 4]), task, || {});
    }
}
