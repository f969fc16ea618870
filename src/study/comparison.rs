//! Runs side by side, with their changes from the first and the settings that differ.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    measures::{Measures, measures, normalised},
    regression::Regression,
};
use crate::{Config, Report, report::Total};

pub(crate) struct Run {
    /// A name for its trace.
    pub label: String,
    pub config: Config,
    pub report: Report,
}

#[derive(Serialize)]
pub(crate) struct Comparison {
    schema: u32,
    pub columns: Vec<Column>,
    /// What is slower in the second than in the first, if a limit was set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regressions: Option<Vec<Regression>>,
}

#[derive(Serialize)]
pub(crate) struct Column {
    pub trace: String,
    pub gpu: String,
    pub gpu_checked_against_hardware: bool,
    #[serde(skip)]
    pub basis: &'static str,
    pub kernels: usize,
    #[serde(flatten)]
    pub measures: Measures,
    /// Against the first column.
    pub normalised: Measures,
    /// The keys in which the columns differ.
    pub config: Map<String, Value>,
    pub total: Total,
    pub notes: BTreeSet<String>,
}

impl Comparison {
    pub(crate) fn new(runs: &[Run]) -> Self {
        let values =
            |config: &Config| config.values().map(|(key, value)| (key.to_owned(), json!(value))).collect::<Map<_, _>>();
        let configs: Vec<_> = runs.iter().map(|run| values(&run.config)).collect();
        let differs = |key: &&String| {
            !["description", "basis"].contains(&key.as_str())
                && configs.iter().any(|other| !same(&other[*key], &configs[0][*key]))
        };
        let differing = Vec::from_iter(configs[0].keys().filter(differs));
        let first = measures(&runs[0].report);
        let column = |(Run { label, report, .. }, config): (&Run, &Map<_, _>)| Column {
            trace: label.clone(),
            gpu: report.gpu.clone(),
            gpu_checked_against_hardware: report.gpu_checked_against_hardware,
            basis: report.gpu_facts.basis,
            kernels: report.kernels.len(),
            measures: measures(report),
            normalised: normalised(&measures(report), &first),
            config: differing.iter().map(|&key| (key.clone(), config[key].clone())).collect(),
            total: report.total.clone(),
            notes: report.notes(),
        };
        Self { schema: 1, regressions: None, columns: runs.iter().zip(&configs).map(column).collect() }
    }
}

/// `64KiB` is `64 KiB`, and `1` is `1.0`.
fn same(a: &Value, b: &Value) -> bool {
    let size = |value: &Value| serde_json::from_value::<crate::base::size::Size>(value.clone()).ok();
    a == b || a.as_f64().is_some_and(|a| Some(a) == b.as_f64()) || size(a).is_some_and(|a| Some(a) == size(b))
}
