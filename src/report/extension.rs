//! What a fast run extended, and how far its figures may be from those of a full run.

use std::{collections::BTreeMap, fmt};

use serde::Serialize;

use super::KernelReport;
use crate::base::text::{bytes, count, counted, percent};

/// Where a launch's figures come from in a fast run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// All of it was simulated.
    Whole,
    /// They are those of an earlier launch that did the same.
    Repeat,
    /// Some of its waves were simulated.
    Waves,
    /// Some of its blocks were simulated, on a GPU that was scaled down to match.
    Scaled,
}

/// How much of a launch a fast run simulated, and a bound on its error.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Extension {
    /// Where its figures come from.
    pub method: Method,
    /// For a repeat, the index of the launch whose figures it has.
    pub repeats: Option<usize>,
    /// The share of its work that was simulated.
    pub simulated: f64,
    /// A full run's `microseconds` are expected within this many of these.
    pub microseconds_error: f64,
    /// The same for the bytes that DRAM reads and writes.
    pub dram_bytes_error: u64,
    /// The parts of those two that are chance, and so have nothing to do with the errors of other kernels.
    #[serde(skip)]
    pub(crate) chance: [f64; 2],
}

/// The same for all launches that have a time. Their errors are added, but those that are chance in quadrature.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TotalExtension {
    /// Launches that were simulated whole.
    pub whole: u64,
    /// Launches of which a part was simulated.
    pub sampled: u64,
    /// Launches that have the figures of an earlier one.
    pub repeated: u64,
    /// The share of the launches' time that was simulated.
    pub simulated: f64,
    /// A full run's `microseconds` are expected within this many of these.
    pub microseconds_error: f64,
    /// The same for the bytes that DRAM reads and writes.
    pub dram_bytes_error: u64,
}

impl Extension {
    pub(crate) const EXACT: Self = Self {
        method: Method::Whole,
        repeats: None,
        simulated: 1.0,
        microseconds_error: 0.0,
        dram_bytes_error: 0,
        chance: [0.0; 2],
    };

    pub(crate) fn add_chance(&mut self, microseconds: f64, dram_bytes: f64) {
        self.microseconds_error += microseconds;
        self.dram_bytes_error = self.dram_bytes_error.saturating_add(dram_bytes.ceil() as u64);
        self.chance = [self.chance[0] + microseconds, self.chance[1] + dram_bytes];
    }
}

impl TotalExtension {
    /// There is none for a full run.
    pub(super) fn of(kernels: &[KernelReport], microseconds: f64) -> Option<Self> {
        let mut total = None::<Self>;
        // A launch's repeats all have its luck.
        let (mut sure, mut chances) = ([0.0; 2], BTreeMap::<_, [f64; 2]>::new());
        for (own, kernel) in kernels.iter().filter_map(|kernel| Some((kernel.fast?, kernel))) {
            let total = total.get_or_insert_default();
            *match own.method {
                Method::Whole => &mut total.whole,
                Method::Repeat => &mut total.repeated,
                Method::Waves | Method::Scaled => &mut total.sampled,
            } += 1;
            total.simulated += own.simulated * kernel.microseconds / microseconds.max(f64::MIN_POSITIVE);
            let chance = chances.entry(own.repeats.unwrap_or(kernel.index)).or_default();
            for (which, error) in [own.microseconds_error, own.dram_bytes_error as f64].into_iter().enumerate() {
                sure[which] += error - own.chance[which];
                chance[which] += own.chance[which];
            }
        }
        let error = |which: usize| sure[which] + chances.values().map(|own| own[which].powi(2)).sum::<f64>().sqrt();
        total.map(|total| Self { microseconds_error: error(0), dram_bytes_error: error(1) as u64, ..total })
    }
}

/// A sentence on what was extended, with the bound beside the figures that it applies to.
struct Statement {
    what: String,
    /// Each is an error and its figure.
    microseconds: (f64, f64),
    dram_bytes: (u64, u64),
}

impl fmt::Display for Statement {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { what, microseconds: (time_error, time), dram_bytes: (dram_error, dram) } = self;
        if (*time_error, *dram_error) == (0.0, 0) {
            return write!(f, "{what}, so the figures are exact.");
        }
        let dram = match dram_error < dram {
            true => percent(*dram_error as f64 / *dram as f64),
            false => bytes(*dram_error),
        };
        write!(
            f,
            "{what}. Expect a full run within {} of this time and {dram} of this DRAM traffic.",
            percent(time_error / time)
        )
    }
}

impl KernelReport {
    /// What a fast run did with it, in words.
    pub(crate) fn extension_statement(&self) -> Option<String> {
        let own = self.fast?;
        let share = if own.simulated < 0.001 { "under 0.1%".into() } else { percent(own.simulated) };
        let what = match (own.method, own.repeats) {
            (_, Some(index)) => format!("It repeats kernel {index}, and has that one's figures"),
            (Method::Waves, _) => format!("Waves with {share} of its work were simulated, and extended to the rest"),
            (Method::Scaled, _) => {
                format!("Blocks with {share} of its work ran on a scaled-down GPU, and were extended to the rest")
            }
            _ => "It was simulated whole".into(),
        };
        let dram_bytes = (own.dram_bytes_error, self.counters.dram.bytes());
        Some(Statement { what, microseconds: (own.microseconds_error, self.microseconds), dram_bytes }.to_string())
    }
}

impl super::Report {
    /// The same for all its launches.
    pub(crate) fn extension_statement(&self) -> Option<String> {
        if let [only] = &self.kernels[..] {
            return only.extension_statement();
        }
        let (total, own) = (&self.total, self.total.fast?);
        let what = match (own.sampled, own.repeated) {
            (0, 0) => "Every kernel was simulated whole".into(),
            (sampled, repeated) => format!(
                "Of {}, {} ran whole, {} in part and {} not at all, as repeats. So {} of the time was simulated",
                counted(own.whole + sampled + repeated, "kernel"),
                count(own.whole),
                count(sampled),
                count(repeated),
                percent(own.simulated)
            ),
        };
        let dram_bytes = (own.dram_bytes_error, total.counters.dram.bytes());
        Some(Statement { what, microseconds: (own.microseconds_error, total.microseconds), dram_bytes }.to_string())
    }
}
