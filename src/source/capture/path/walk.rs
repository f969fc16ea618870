//! Follows a warp through the code from one event to the next.
//!
//! Known registers decide most branches, and the next event decides others. What is left is a guess.
//! Lanes that part form groups. The hindmost runs first, and groups that meet join.

use super::{
    routes::{Cost, LOOP, Routes, UNREACHABLE, step_cost, sum},
    scribe::Scribe,
};
use crate::{
    Result,
    source::capture::code::{Code, Index, Role, Scratch, Statement, registers::Registers},
    source::capture::event::Event,
};

/// A loop that goes on for longer between two events has probably been misread.
const MOST_STOPS: u32 = 1 << 26;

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
    routes: Routes,
    pub registers: Registers<'a>,
    pub scribe: Scribe<'a, 'w>,
    /// By rising position.
    groups: Vec<Group>,
    scratch: Box<Scratch>,
}

impl<'a, 'w> Walker<'a, 'w> {
    pub(super) fn new(code: &'a Code, constants: &'a [u8], scribe: Scribe<'a, 'w>) -> Self {
        let registers = Registers::new(constants, code.slots);
        Self { code, routes: Routes::new(code), registers, scribe, groups: Vec::new(), scratch: Box::default() }
    }

    pub(super) fn begin_warp(&mut self, lanes: u32) {
        self.groups.clear();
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
        let mut stops = 0;
        while let Some(needed) =
            self.groups.iter().position(|group| group.lanes & goal.lanes != 0 && group.at != goal.at)
        {
            let goes_along = |group: &Group| group.at < goal.at && self.routes.cost(group.at, goal.at) < LOOP;
            let position = self.groups[..needed].iter().position(goes_along).unwrap_or(needed);
            let group = if position + 1 == self.groups.len() {
                self.groups.pop().expect("it is there")
            } else {
                self.groups.remove(position)
            };
            stops += 1;
            if self.routes.cost(group.at, goal.at) == UNREACHABLE || stops > MOST_STOPS {
                self.leap(group, goal);
                stops = 0;
            } else {
                self.run(group, goal)?;
            }
        }
        self.scribe.go_to(goal.at)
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

    /// Gives an event's results what it was seen to read.
    #[inline]
    pub(super) fn load(&mut self, at: Index, event: &Event) {
        let statement = &self.code.statements[at];
        if let Some(computation) = &statement.computation {
            computation.load(&mut self.registers, event.mask, event.loaded_words());
        }
    }

    /// The lanes are not where they were thought to be.
    #[cold]
    fn leap(&mut self, group: Group, goal: Goal) {
        let ahead = self.code.statements[group.at..].iter().position(|statement| statement.role != Role::Plain);
        self.scribe.doubts.lose_track(group.at + ahead.unwrap_or(0));
        let lanes = if self.code.statements[goal.at].is_guarded() { group.lanes } else { group.lanes & goal.lanes };
        self.registers.forget(group.lanes);
        self.place(group.at, group.lanes & !lanes);
        self.place(self.routes.start_of_run(goal.at), lanes);
    }

    /// Runs a group until it branches, or meets the goal or another group.
    #[inline]
    fn run(&mut self, Group { mut at, lanes }: Group, goal: Goal) -> Result<()> {
        let meeting = self.groups.iter().map(|group| group.at).find(|&other| other > at).unwrap_or(Index::MAX);
        let end = if goal.at > at { meeting.min(goal.at) } else { meeting };
        self.scribe.go_to(at)?;
        loop {
            at = self.code.statements[at].next_stop.min(end);
            self.scribe.run_to(at);
            let statement = &self.code.statements[at];
            if at == end
                || statement.is_always_reported()
                || matches!(statement.role, Role::Trap) && !statement.is_guarded()
            {
                self.place(at, lanes);
                return Ok(());
            }
            match statement.role {
                // Lanes that only go along may yet report it.
                Role::Reported
                    if lanes & goal.lanes == 0
                        && let Some(load) = &statement.computation =>
                {
                    load.load(&mut self.registers, lanes, std::iter::empty());
                }
                Role::Plain | Role::Reported | Role::Trap => {}
                Role::Branch { .. } | Role::Indirect { .. } => {
                    self.scribe.run_to(at + 1);
                    self.branch(Group { at, lanes }, goal);
                    return Ok(());
                }
                _ => {
                    let (active, inactive) = self.test(statement, lanes);
                    self.scribe.unreported(at, &self.registers, active, lanes & !active & !inactive)?;
                }
            }
            if let Some(computation) =
                statement.computation.as_ref().filter(|_| !matches!(statement.role, Role::Reported))
            {
                computation.run(&mut self.registers, statement.guards[0], lanes, &mut self.scratch);
            }
            at += 1;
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
                self.scribe.doubts.count_branch(at, costs.iter().filter(|(cost, _)| *cost != UNREACHABLE).count() > 1);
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
            self.scribe.doubts.count_branch(at, misread != 0 || open != 0 && if_taken.max(if_not) != UNREACHABLE);
            // With nothing to go by, a body is run and not skipped.
            let takes = if if_taken == if_not { taking != 0 && staying == 0 } else { if_taken < if_not };
            let parts = !self.code.statements[goal.at].is_guarded()
                && lanes & goal.lanes != 0
                && if_taken.abs_diff(if_not) >= LOOP;
            let contrary = if parts { open & !goal.lanes } else { 0 };
            taking |= if takes { open & !contrary } else { contrary };
            if misread != 0 {
                self.registers.forget(lanes);
            }
        }
        self.place(at + 1, lanes & !taking);
        self.place(target, taking);
    }
}
