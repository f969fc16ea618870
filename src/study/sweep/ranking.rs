//! A search's variants, fastest first, without those that compute something else.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Checked, Outcome};
use crate::{
    Report, Result,
    stats::{Digest, ratio},
    study::measures::Measures,
};

/// What only a search needs to know of a point.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Profile {
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub registers: Option<u32>,
    /// How many SMs get a block.
    pub sms: u64,
    /// The blocks, over those that the GPU holds at once.
    pub waves: f64,
    pub bound: String,
    /// The share of its time by which a full run may differ.
    pub error_bound: f64,
}

impl Profile {
    /// That of the longest launch.
    pub(super) fn of(report: &Report, all_sms: u32) -> Option<Self> {
        let kernel = report.kernels.iter().max_by(|a, b| a.microseconds.total_cmp(&b.microseconds))?;
        let error_bound = kernel.fast.map_or(0.0, |own| own.microseconds_error / kernel.microseconds);
        Some(Self {
            grid: kernel.grid,
            block: kernel.block,
            registers: kernel.registers,
            sms: kernel.blocks.min(all_sms.into()),
            waves: ratio(kernel.blocks, kernel.occupancy.blocks_per_sm * u64::from(all_sms)),
            bound: kernel.bound.to_string(),
            error_bound,
        })
    }
}

#[derive(Serialize)]
pub(crate) struct Variant {
    /// From 1, unless it is left out.
    pub rank: Option<usize>,
    pub settings: Map<String, Value>,
    /// Over the reference.
    pub speedup: Option<f64>,
    /// Whether it computes what the reference does, if that was checked.
    pub same_values: Option<bool>,
    /// Why it is left out.
    pub error: Option<String>,
    #[serde(flatten)]
    pub profile: Option<Profile>,
    #[serde(flatten)]
    pub measures: Measures,
    pub notes: BTreeSet<String>,
}

#[derive(Serialize)]
pub(crate) struct Ranking {
    pub(super) schema: u32,
    pub gpu: String,
    /// Each key's values.
    pub varied: Map<String, Value>,
    /// The settings of the first variant that runs without a mistake.
    pub reference: Map<String, Value>,
    pub notes: Vec<String>,
    /// Fastest first, then those that are left out.
    pub variants: Vec<Variant>,
    /// How many the text shows.
    #[serde(skip)]
    pub best: usize,
}

impl Variant {
    pub(super) fn new(settings: Map<String, Value>, outcome: &Checked<Outcome>) -> Self {
        let own = outcome.as_ref().ok();
        Self {
            rank: None,
            settings,
            speedup: None,
            same_values: None,
            error: outcome.as_ref().map_or_else(|error| Some(error.clone()), |own| own.mistake.clone()),
            profile: own.and_then(|own| own.profile.clone()),
            measures: own.map(|own| own.measures.clone()).unwrap_or_default(),
            notes: own.map(|own| own.notes.clone()).unwrap_or_default(),
        }
    }

    pub(crate) fn microseconds(&self) -> f64 {
        self.measures.get("microseconds").and_then(Value::as_f64).unwrap_or(f64::INFINITY)
    }

    fn check(&mut self, digests: Checked<Vec<Digest>>, reference: &[Digest]) {
        let differs = |expected: &&Digest| {
            !digests.iter().flatten().any(|own| own.array == expected.array && own.agrees_with(expected))
        };
        let difference = reference
            .iter()
            .find(differs)
            .map(|own| format!("it leaves other values in `{}` than the reference does", own.array));
        self.error = digests.err().or(difference);
        self.same_values = Some(self.error.is_none());
    }
}

/// Gives a point's digests if they are known, or if they are demanded.
pub(super) type Digests<'a> = &'a mut dyn FnMut(usize, bool) -> Result<Option<Checked<Vec<Digest>>>>;

impl Ranking {
    /// Its variants are still in the order of their points.
    pub(super) fn rank(&mut self, checks_values: bool, digests: Digests) -> Result<()> {
        let first = self.variants.iter().position(|own| own.error.is_none());
        let reference = first.filter(|_| checks_values).map_or(Ok(None), |first| digests(first, true))?;
        let reference = reference.transpose().map_err(crate::Error::input)?.filter(|own| !own.is_empty());
        if reference.as_ref().is_some_and(|all| all.iter().all(|own| own.is_zero)) {
            self.notes.push(
                "The reference writes only zeros, so the check proves little. Fill the inputs, as in f32[N]:random."
                    .into(),
            );
        }
        let usual = first.map_or(0.0, |first| self.variants[first].microseconds());
        self.reference = first.map(|first| self.variants[first].settings.clone()).unwrap_or_default();
        let mut numbered = Vec::from_iter(self.variants.drain(..).enumerate());
        numbered.sort_by(|a, b| a.1.microseconds().total_cmp(&b.1.microseconds()));
        let mut ranked = 0;
        for (number, variant) in numbered.iter_mut().filter(|(_, own)| own.error.is_none()) {
            match &reference {
                Some(_) if Some(*number) == first => variant.same_values = Some(true),
                Some(reference) => {
                    digests(*number, ranked < self.best)?.into_iter().for_each(|own| variant.check(own, reference))
                }
                None => {}
            }
            if variant.error.is_none() {
                ranked += 1;
                (variant.rank, variant.speedup) = (Some(ranked), Some(usual / variant.microseconds()));
            }
        }
        numbered.sort_by_key(|(_, own)| own.rank.is_none());
        self.variants = numbered.into_iter().map(|(_, variant)| variant).collect();
        Ok(())
    }
}
