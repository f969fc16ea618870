//! Puts a process's launches back into the order of their starts, and keeps warm-up only where a chosen launch follows.

use std::collections::VecDeque;

/// So many finished launches wait for one that started earlier. That one may never end.
const MOST_WAITING: usize = 64;

enum State<T> {
    Running,
    Finished(T),
}

pub(super) struct Order<T> {
    /// Each with its number, and whether it was chosen.
    started: VecDeque<(u64, bool, State<T>)>,
    waiting: usize,
    warm_up: VecDeque<(u64, T)>,
    most_warm_up: u64,
}

impl<T> Order<T> {
    pub(super) fn new(most_warm_up: u64) -> Self {
        Self { started: VecDeque::new(), waiting: 0, warm_up: VecDeque::new(), most_warm_up }
    }

    pub(super) fn start(&mut self, number: u64, is_chosen: bool) {
        self.started.push_back((number, is_chosen, State::Running));
    }

    /// Returns the launches that can be written now.
    pub(super) fn finish(&mut self, number: u64, launch: T) -> Vec<T> {
        if let Some((.., state)) = self.started.iter_mut().find(|(own, ..)| *own == number) {
            *state = State::Finished(launch);
            self.waiting += 1;
        }
        self.release(MOST_WAITING)
    }

    /// Returns the launches that were waiting, and how many chosen ones never finished.
    pub(super) fn close(mut self) -> (Vec<T>, usize) {
        (self.release(0), self.started.iter().filter(|(_, is_chosen, _)| *is_chosen).count())
    }

    fn release(&mut self, most_waiting: usize) -> Vec<T> {
        let mut ready = Vec::new();
        while let Some(position) = self.started.iter().position(|(.., state)| matches!(state, State::Finished(_)))
            && (position == 0 || self.waiting > most_waiting)
            && let Some((number, is_chosen, State::Finished(launch))) = self.started.remove(position)
        {
            self.waiting -= 1;
            self.warm_up.retain(|(own, _)| own + self.most_warm_up >= number);
            self.warm_up.push_back((number, launch));
            if is_chosen {
                ready.extend(self.warm_up.drain(..).map(|(_, launch)| launch));
            }
        }
        ready
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_come_out_as_they_started() {
        let mut order = Order::new(0);
        (0..3).for_each(|number| order.start(number, true));
        assert_eq!([2, 0, 1].map(|number| order.finish(number, number)), [vec![], vec![0], vec![1, 2]]);
    }

    #[test]
    fn an_endless_launch_holds_back_only_so_many() {
        let mut order = Order::new(0);
        (0..=100).for_each(|number| order.start(number, true));
        let released: Vec<_> = (1..=100).flat_map(|number| order.finish(number, number)).collect();
        assert_eq!(released, Vec::from_iter(1..=36));
        assert_eq!(order.close(), (Vec::from_iter(37..=100), 1));
    }
}
