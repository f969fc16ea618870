//! Adds an L1 policy that keeps streaming data out, and then runs the usual command line.
//!
//!     cargo run --release --example bypass -- sweep examples/bypass.toml

use std::{collections::HashMap, process::ExitCode};

use serde::{Deserialize, Serialize};
use warpsim::policy::{self, Lookup, Policy, Rank};

/// Learns which instructions bring lines that are evicted unused, and lets their later lines pass L1 by.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeadLineBypass {
    /// An instruction is bypassed from this score on. A line evicted unused adds 1, and one used again takes 4.
    threshold: i32,
    /// One in this many of its lines is kept even so, to notice when that changes.
    sample: u64,
    #[serde(skip)]
    scores: HashMap<Option<usize>, i32>,
    /// The lines that have had no hit yet, each with the instruction that brought it.
    #[serde(skip)]
    unused: HashMap<u64, Option<usize>>,
    #[serde(skip)]
    bypassed: u64,
}

impl Default for DeadLineBypass {
    fn default() -> Self {
        Self { threshold: 16, sample: 32, scores: HashMap::new(), unused: HashMap::new(), bypassed: 0 }
    }
}

impl DeadLineBypass {
    fn learn(&mut self, line: u64, change: i32) {
        if let Some(instruction) = self.unused.remove(&line) {
            let score = self.scores.entry(instruction).or_default();
            *score = score.saturating_add(change).min(self.threshold.saturating_mul(2)).max(0);
        }
    }
}

impl Policy for DeadLineBypass {
    fn hit(&mut self, lookup: &Lookup) -> Rank {
        self.learn(lookup.address, -4);
        Rank::Newest
    }

    fn bypass(&mut self, lookup: &Lookup) -> bool {
        let is_dead = self.scores.get(&lookup.instruction).is_some_and(|&score| score >= self.threshold);
        self.bypassed += u64::from(is_dead);
        is_dead && !self.bypassed.is_multiple_of(self.sample)
    }

    fn victim(&mut self, _: &Lookup, lines: &[u64]) -> usize {
        self.learn(lines[0], 1);
        0
    }

    fn insert(&mut self, lookup: &Lookup) -> Rank {
        self.unused.insert(lookup.address, lookup.instruction);
        Rank::Newest
    }
}

fn main() -> warpsim::Result<ExitCode> {
    policy::register::<DeadLineBypass>("dead-line-bypass")?;
    Ok(warpsim::cli::main())
}
