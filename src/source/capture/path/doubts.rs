//! Keeps count of what had to be guessed or left out, and marks the launch.

use std::collections::BTreeSet;

use crate::{
    source::capture::{
        code::{Code, Index, Role},
        recording::Observed,
    },
    text::{count, excerpt},
    trace::KernelWriter,
};

pub(super) struct Doubts<'a> {
    code: &'a Code,
    observed: &'a Observed,
    /// For each statement, one that moves data unseen and can follow it before the next event.
    leads_to_unseen: Vec<Option<Index>>,
    pub warp_has_guessed: bool,
    branches: u64,
    guesses: u64,
    missing: BTreeSet<&'a str>,
}

fn unseen_ahead(code: &Code) -> Vec<Option<Index>> {
    let is_unseen = |at: &Index| matches!(code.statements[*at].role, Role::TensorCopy { .. } | Role::Unobservable);
    let (mut ahead, mut has_changed) =
        (Vec::from_iter((0..code.statements.len()).map(|at| Some(at).filter(is_unseen))), true);
    while std::mem::take(&mut has_changed) {
        for at in (0..ahead.len()).rev().filter(|&at| !code.statements[at].is_always_reported()) {
            if ahead[at].is_none() {
                ahead[at] = code.successors(at).find_map(|next| ahead[next]);
                has_changed |= ahead[at].is_some();
            }
        }
    }
    ahead
}

impl<'a> Doubts<'a> {
    pub(super) fn new(code: &'a Code, observed: &'a Observed) -> Self {
        Self {
            code,
            observed,
            leads_to_unseen: unseen_ahead(code),
            warp_has_guessed: false,
            branches: 0,
            guesses: 0,
            missing: BTreeSet::new(),
        }
    }

    /// Names something whose traffic the trace lacks.
    pub(super) fn miss(&mut self, what: &'a str) {
        self.missing.insert(what);
    }

    #[inline]
    pub(super) fn count_branch(&mut self, at: Index, is_guess: bool) {
        self.branches += 1;
        self.guesses += u64::from(is_guess);
        self.warp_has_guessed |= is_guess;
        if is_guess && let Some(unseen) = self.leads_to_unseen[at] {
            self.miss(&self.code.statements[unseen].mnemonic);
        }
    }

    /// Lanes that were to come to the statement at `ahead` have turned up elsewhere.
    pub(super) fn lose_track(&mut self, ahead: Index) {
        let statement = &self.code.statements[ahead];
        if !self.warp_has_guessed && statement.is_always_reported() && !self.observed.has_event_at(statement.pc) {
            self.miss(&statement.mnemonic);
        }
        self.count_branch(ahead, true);
    }

    pub(super) fn write(&self, writer: &mut KernelWriter) {
        if self.guesses > 0 {
            let (guesses, branches) = (count(self.guesses), count(self.branches));
            writer.marks().cycles_guessed = true;
            writer.note(&format!("The way taken is a guess at {guesses} of its {branches} branches."));
        }
        for what in &self.missing {
            writer.marks().traffic_missing = true;
            writer.note(&format!("The memory traffic of {} was not seen.", excerpt(what, 40)));
        }
    }
}
