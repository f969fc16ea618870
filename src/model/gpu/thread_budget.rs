//! How many threads are worth using on a host that may have other work.
//!
//! A thread that loses its core in the middle of a task holds all the others up. Such stalls are a debt, which halves
//! the threads until enough time has passed to make up for it.

use std::time::{Duration, Instant};

/// An operating system lends a core for longer than this, and tasks seldom differ by as much.
const SHORTEST_STALL: Duration = Duration::from_micros(500);
/// A wait must also be so many times as long as the work, or the tasks were just uneven.
const STALL_TO_WORK: u32 = 2;
/// An idle host stalls a thread now and then too.
const TOLERATED_DEBT: Duration = Duration::from_millis(2);
/// Stalls may take one part in so many of the time.
const TIME_TO_STALLS: u32 = 32;

pub(super) struct ThreadBudget {
    all: usize,
    used: usize,
    debt: Duration,
    paid_until: Instant,
}

impl ThreadBudget {
    pub(super) fn new(threads: usize) -> Self {
        Self { all: threads, used: threads, debt: Duration::ZERO, paid_until: Instant::now() }
    }

    pub(super) fn threads(&mut self, now: Instant) -> usize {
        let passed = now - std::mem::replace(&mut self.paid_until, now);
        self.debt = self.debt.saturating_sub(passed / TIME_TO_STALLS);
        if self.debt.is_zero() {
            self.used = self.all;
        }
        self.used
    }

    /// Takes how long the leading thread worked in a round, and then waited for the others.
    pub(super) fn note_round(&mut self, worked: Duration, waited: Duration) {
        if waited >= SHORTEST_STALL.max(worked * STALL_TO_WORK) {
            self.debt += waited;
            if self.debt > TOLERATED_DEBT {
                self.used = self.used.div_ceil(2);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stalls_halve_the_threads_until_they_are_made_up_for() {
        let mut budget = ThreadBudget::new(6);
        let start = budget.paid_until;
        let mut after = |worked, waited, now| {
            budget.note_round(Duration::from_millis(worked), Duration::from_millis(waited));
            budget.threads(start + Duration::from_millis(now))
        };
        let uneven_tasks_and_a_short_stall = [after(5, 5, 0), after(0, 1, 0)];
        assert_eq!(uneven_tasks_and_a_short_stall, [6, 6]);
        assert_eq!([after(0, 3, 0), after(0, 3, 0), after(0, 3, 0)], [3, 2, 1]);
        assert_eq!([after(0, 0, 319), after(0, 0, 321)], [1, 6]);
    }
}
