//! Follows a warp through the code from one event to the next.
//!
//! Known registers decide most branches, and the next event decides others. What is left is a guess.
//! Lanes that part form groups. The hindmost runs first, and groups that meet join.

use super::{
    recorder::PathRecorder,
    regions::Regions,
    routes::{Cost, LOOP, Routes, UNREACHABLE, step_cost, sum},
};
use crate::{
    Error, Result,
    source::capture::{
        code::{Code, Convergence, Index, Role, Scratch, Statement, registers::Registers},
        event::Event,
        recording::Observed,
    },
    trace::LANES,
};

/// A loop that goes on for longer between two events has probably been misread.
const MOST_STOPS: u64 = 1 << 26;
/// A launch may take this many stops between any two events, and about a minute's worth more in all.
const USUAL_STOPS: u64 = 1 << 8;
const MOST_UNUSUAL_STOPS: u64 = 1 << 30;

#[derive(Clone, Copy)]
struct Group {
    at: Index,
    lanes: u32,
}

/// The statement of the next event, and its lanes.
#[derive(Clone, Copy)]
pub(super) struct Goal {
    pub at: Index,
    pub lanes: u32,
}

pub(super) struct Walker<'a, 'w> {
    code: &'a Code,
    observed: &'a Observed,
    routes: Routes,
    regions: Regions,
    pub registers: Registers<'a>,
    pub recorder: PathRecorder<'a, 'w>,
    /// By rising position.
    groups: Vec<Group>,
    /// The lanes that each convergence barrier waits for.
    converging: [u32; 16],
    /// The tries that were taken to fail, each with its mbarrier, until a wait there succeeds.
    failed_probes: Vec<(Index, Option<u32>)>,
    /// How many events there have been, and for each statement, that count when a guess last made its result uncertain.
    events: u64,
    uncertain_at: Vec<u64>,
    /// Whether a branch may go against the registers, because it polls what another warp can change at any moment.
    may_race: bool,
    unusual_stops: u64,
    scratch: Box<Scratch>,
}

impl<'a, 'w> Walker<'a, 'w> {
    pub(super) fn new(code: &'a Code, observed: &'a Observed, recorder: PathRecorder<'a, 'w>) -> Self {
        Self {
            code,
            observed,
            routes: Routes::new(code, observed),
            regions: Regions::default(),
            registers: Registers::new(&observed.constants, observed.shared_window, code.slots),
            recorder,
            groups: Vec::new(),
            converging: [0; 16],
            failed_probes: Vec::new(),
            events: 1,
            uncertain_at: vec![0; code.statements.len()],
            may_race: false,
            unusual_stops: 0,
            scratch: Box::default(),
        }
    }

    pub(super) fn begin_warp(&mut self, lanes: u32) {
        self.groups.clear();
        self.failed_probes.clear();
        self.converging = [0; 16];
        self.place(0, lanes);
    }

    #[inline]
    fn place(&mut self, at: Index, lanes: u32) {
        let position = self.groups.iter().take_while(|group| group.at < at).count();
        match self.groups.get_mut(position) {
            _ if lanes == 0 => {}
            Some(group) if group.at == at => group.lanes |= lanes,
            Some(_) => self.groups.insert(position, Group { at, lanes }),
            None => self.groups.push(Group { at, lanes }),
        }
    }

    /// Brings the goal's lanes up to it.
    #[inline]
    pub(super) fn approach(&mut self, goal: Goal) -> Result<()> {
        self.gather(goal, true)?;
        self.events += 1;
        self.recorder.go_to(goal.at)
    }

    /// Whether some of these lanes are known to raise an event next. They stay until it comes, for under tracing a
    /// convergence barrier may give up on them and let the others run on.
    #[inline]
    fn is_about_to_report(&self, Group { at, lanes }: Group) -> bool {
        let statement = &self.code.statements[at];
        statement.role.synchronises() && self.observed.has_event_at(statement.pc) && self.test(statement, lanes).0 != 0
    }

    /// If the goal `is_event`, other lanes that are behind it come along. If not, it is a convergence barrier.
    #[inline]
    fn gather(&mut self, goal: Goal, is_event: bool) -> Result<()> {
        let mut stops = 0;
        while let Some(needed) = self.groups.iter().position(|&group| {
            group.lanes & goal.lanes != 0 && group.at != goal.at && (is_event || !self.is_about_to_report(group))
        }) {
            let goes_along = |&position: &usize| {
                let group = self.groups[position];
                is_event
                    && group.at < goal.at
                    && !self.is_about_to_report(group)
                    && self.routes.cost(group.at, goal.at) < LOOP
            };
            let position = (0..needed).find(goes_along).unwrap_or(needed);
            let group = if position + 1 == self.groups.len() {
                self.groups.pop().expect("it is there")
            } else {
                self.groups.remove(position)
            };
            stops += 1;
            self.unusual_stops += u64::from(stops > USUAL_STOPS);
            if self.unusual_stops > MOST_UNUSUAL_STOPS {
                return Err(Error::input(
                    "its loops without memory accesses are too long to follow; trace a smaller launch",
                ));
            } else if self.routes.cost(group.at, goal.at) == UNREACHABLE || stops > MOST_STOPS {
                self.leap(group, goal);
                stops = 0;
            } else {
                self.run(group, goal, is_event && group.lanes & goal.lanes != 0)?;
            }
        }
        Ok(())
    }

    /// Takes the lanes past the statement of an event.
    #[inline]
    pub(super) fn leave(&mut self, goal: Goal) {
        let statement = &self.code.statements[goal.at];
        if let Some(position) = self.groups.iter().position(|group| group.at == goal.at) {
            let Group { lanes, .. } = self.groups[position];
            let passing = if statement.is_guarded() { lanes } else { lanes & goal.lanes };
            if self.groups.len() == 1 && passing == lanes && !statement.is_exit() {
                self.groups[0].at += 1;
                return;
            }
            self.groups.remove(position);
            self.place(goal.at, lanes & !passing);
            self.place(goal.at + 1, if statement.is_exit() { passing & !goal.lanes } else { passing });
        }
    }

    pub(super) fn has_lanes_at(&self, at: Index) -> bool {
        self.groups.iter().any(|group| group.at == at)
    }

    /// Gives an event's results what it was seen to read.
    #[inline]
    pub(super) fn load(&mut self, at: Index, event: &Event) {
        let statement = &self.code.statements[at];
        self.may_race = statement.computation.is_some();
        if let Some(computation) = &statement.computation {
            computation.load(&mut self.registers, event.mask, event.loaded_words());
        }
    }

    /// Whether a warp can come back to the statement at `at` without doing anything on the way.
    pub(super) fn can_spin_at(&mut self, at: Index) -> bool {
        self.regions.has_idle_loop(at, self.code, self.observed)
    }

    /// The lanes are not where they were thought to be.
    #[cold]
    fn leap(&mut self, group: Group, goal: Goal) {
        let ahead = self.code.statements[group.at..].iter().position(|statement| statement.role != Role::Plain);
        self.recorder.uncertainty.lose_track(group.at + ahead.unwrap_or(0));
        let lanes = if self.code.statements[goal.at].is_guarded() { group.lanes } else { group.lanes & goal.lanes };
        self.registers.forget(group.lanes);
        self.place(group.at, group.lanes & !lanes);
        self.place(self.routes.start_of_run(goal.at), lanes);
    }

    /// Runs a group until it branches, or meets the goal or another group.
    #[inline]
    fn run(&mut self, Group { mut at, lanes }: Group, goal: Goal, raises_goal: bool) -> Result<()> {
        let meeting = self.groups.iter().map(|group| group.at).find(|&other| other > at).unwrap_or(Index::MAX);
        let end = if goal.at > at { meeting.min(goal.at) } else { meeting };
        self.recorder.go_to(at)?;
        loop {
            at = self.code.statements[at].next_stop.min(end);
            self.recorder.run_to(at);
            let statement = &self.code.statements[at];
            if at == end
                || self.observed.always_reports(statement)
                || !raises_goal && self.is_about_to_report(Group { at, lanes })
                || matches!(statement.role, Role::Trap) && !statement.is_guarded()
            {
                self.place(at, lanes);
                return Ok(());
            }
            match statement.role {
                // Lanes that only go along may yet report it, and the others are not where they were thought to be.
                Role::Reported if let Some(load) = &statement.computation => {
                    let (active, inactive) = self.test(statement, lanes);
                    load.forget(&mut self.registers, if lanes & goal.lanes == 0 { lanes & !inactive } else { active });
                }
                Role::Plain | Role::Reported | Role::Trap => {}
                Role::Branch { .. } | Role::Indirect { .. } => {
                    self.recorder.run_to(at + 1);
                    self.branch(Group { at, lanes }, goal);
                    return Ok(());
                }
                Role::Convergence { barrier, action } => {
                    if self.converge(Group { at, lanes }, barrier, action)? {
                        return Ok(());
                    }
                }
                Role::Mbarrier { is_probe: true, .. }
                    if !self.failed_probes.contains(&(at, self.barrier_of(at, lanes))) =>
                {
                    self.fail_probe(Group { at, lanes });
                    at += 1;
                    continue;
                }
                ref role => {
                    let (active, inactive) = self.test(statement, lanes);
                    if active != 0 && matches!(role, Role::Mbarrier { .. }) && statement.computation.is_some() {
                        let passed = self.barrier_of(at, lanes);
                        self.failed_probes.retain(|&(_, barrier)| barrier != passed);
                        self.may_race = true;
                    }
                    self.recorder.unreported(at, &self.registers, active, lanes & !active & !inactive)?;
                }
            }
            match statement.computation.as_ref().filter(|_| !matches!(statement.role, Role::Reported)) {
                Some(computation) if self.uncertain_at[at] == self.events && statement.role == Role::Plain => {
                    computation.forget(&mut self.registers, lanes);
                }
                Some(computation) => {
                    computation.run(&mut self.registers, statement.guards[0], lanes, &mut self.scratch)
                }
                None => {}
            }
            at += 1;
        }
    }

    /// The address of the mbarrier that the first active lane names.
    fn barrier_of(&self, at: Index, lanes: u32) -> Option<u32> {
        let statement = &self.code.statements[at];
        let (Role::Mbarrier { address, .. }, (active, _)) = (&statement.role, self.test(statement, lanes)) else {
            return None;
        };
        let first = active & active.wrapping_neg();
        address.iter().try_fold(0u32, |sum, &term| Some(sum.wrapping_add(self.registers.value(term, first)?)))
    }

    /// A try that only looks ahead is taken to fail, so that the wait is recorded where the warp needs its outcome.
    fn fail_probe(&mut self, Group { at, lanes }: Group) {
        let statement = &self.code.statements[at];
        let barrier = self.barrier_of(at, lanes);
        let (active, inactive) = self.test(statement, lanes);
        if let Some(outcome) = &statement.computation {
            outcome.forget(&mut self.registers, lanes & !inactive);
            outcome.load(&mut self.registers, active, std::iter::once([0; LANES]));
        }
        self.failed_probes.extend((active != 0).then_some((at, barrier)));
        self.may_race = true;
    }

    /// Returns whether the group had to stop for other lanes, which have then been brought up to it.
    fn converge(&mut self, group: Group, barrier: usize, action: Convergence) -> Result<bool> {
        let (_, inactive) = self.test(&self.code.statements[group.at], group.lanes);
        match action {
            Convergence::Enter => self.converging[barrier] = group.lanes & !inactive,
            Convergence::Leave => self.converging[barrier] &= !group.lanes | inactive,
            Convergence::Wait if self.converging[barrier] & group.lanes == 0 => {}
            Convergence::Wait | Convergence::WaitForAll => {
                let awaited = match action {
                    Convergence::Wait => std::mem::take(&mut self.converging[barrier]),
                    _ => self
                        .groups
                        .iter()
                        .filter(|&&other| !self.is_about_to_report(other))
                        .fold(0, |all, other| all | other.lanes),
                };
                let can_come = |other: &&Group| {
                    !self.observed.always_reports(&self.code.statements[other.at])
                        && self.routes.cost(other.at, group.at) != UNREACHABLE
                };
                let late = self.groups.iter().filter(can_come).fold(0, |lanes, other| lanes | other.lanes) & awaited;
                if late != 0 {
                    self.place(group.at, group.lanes);
                    return self.gather(Goal { at: group.at, lanes: late }, false).map(|()| true);
                }
            }
        }
        Ok(false)
    }

    /// Whichever way is taken at a guessed branch, what the ways do differently is not known.
    #[inline]
    fn count_branch(&mut self, Group { at, lanes }: Group, goal: Goal, is_guess: bool) {
        self.recorder.uncertainty.count_branch(is_guess);
        if is_guess && self.code.has_unreported_effects {
            for &skipped in &*self.regions.between(at, goal.at, self.code, self.observed, &mut self.routes) {
                self.recorder.uncertainty.mark_unknown_if_unreported(skipped);
                self.code.statements[skipped].computation.iter().for_each(|own| own.forget(&mut self.registers, lanes));
                self.uncertain_at[skipped] = self.events;
            }
        }
    }

    /// The lanes that are known to execute a statement, and those known not to.
    #[inline]
    fn test(&self, statement: &Statement, lanes: u32) -> (u32, u32) {
        let [first, second] = statement.guards.map(|guard| self.registers.test(guard));
        (lanes & first.0 & second.0, lanes & (first.1 | second.1))
    }

    fn cost_through(&mut self, from: Index, to: Index, goal: Goal) -> Cost {
        let onward = self.routes.cost(to, goal.at);
        let returned = matches!(self.code.statements[from].role, Role::Branch { is_call: true, .. }) && to != from + 1;
        sum(step_cost(self.code, from, to), if returned { onward.min(self.routes.cost(from, goal.at)) } else { onward })
    }

    #[inline]
    fn branch(&mut self, Group { at, lanes }: Group, goal: Goal) {
        let statement = &self.code.statements[at];
        let (mut taking, mut staying) = self.test(statement, lanes);
        let target = match &statement.role {
            &Role::Branch { target, .. } => target,
            Role::Indirect { targets, by } => {
                let known = self.registers.value(*by, lanes).and_then(|pc| Some((pc, self.code.index_of(pc.into())?)));
                if let Some((pc, target)) = known.filter(|_| !statement.is_guarded()) {
                    let returning = self.registers.lanes_with(*by, pc) & lanes;
                    self.place(at, lanes & !returning);
                    return self.place(target, returning);
                }
                let costs: Vec<_> =
                    targets.iter().map(|&target| (self.cost_through(at, target, goal), target)).collect();
                self.count_branch(
                    Group { at, lanes },
                    goal,
                    costs.iter().filter(|(cost, _)| *cost != UNREACHABLE).count() > 1,
                );
                costs.into_iter().min().map_or(self.code.statements.len() - 1, |(_, target)| target)
            }
            _ => at + 1,
        };
        if statement.is_guarded() {
            let [if_taken, if_not] = [target, at + 1].map(|next| self.cost_through(at, next, goal));
            let misread = goal.lanes
                & (if if_taken == UNREACHABLE { taking } else { 0 } | if if_not == UNREACHABLE { staying } else { 0 });
            (taking, staying) = (taking & !misread, staying & !misread);
            let open = lanes & !taking & !staying;
            let is_misread = misread != 0 && !self.may_race;
            self.count_branch(
                Group { at, lanes },
                goal,
                is_misread || open != 0 && if_taken.max(if_not) != UNREACHABLE,
            );
            // With nothing to go by, a body is run and not skipped.
            let takes = if if_taken == if_not { taking != 0 && staying == 0 } else { if_taken < if_not };
            let parts = !self.code.statements[goal.at].is_guarded()
                && lanes & goal.lanes != 0
                && if_taken.abs_diff(if_not) >= LOOP;
            let contrary = if parts { open & !goal.lanes } else { 0 };
            taking |= if takes { open & !contrary } else { contrary };
            if is_misread {
                self.registers.forget(lanes);
            }
        }
        self.place(at + 1, lanes & !taking);
        self.place(target, taking);
    }
}
