//! Where a launch lies on the roofline: how fast it computes, against what DRAM and the arithmetic units allow.

use serde::Serialize;

use super::KernelReport;
use crate::{
    config::Hardware,
    trace::{Class, LANES, Step},
};

/// A unit that does floating-point work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Precision {
    /// Single and half precision.
    #[default]
    Fp32,
    /// Double precision.
    Fp64,
    /// The tensor cores.
    Tensor,
}

/// A launch's rates over its `microseconds`, and the GPU's peaks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Roofline {
    /// What DRAM reads and writes.
    pub gigabytes_per_second: f64,
    /// DRAM's peak.
    pub peak_gigabytes_per_second: f64,
    /// The unit that comes nearest to its peak. The figures below count only its operations.
    pub precision: Precision,
    /// That unit's rate.
    pub gigaflops_per_second: f64,
    /// Its peak.
    pub peak_gigaflops_per_second: f64,
    /// For each byte that DRAM moves, if it moves any.
    pub flops_per_byte: Option<f64>,
    /// The lower of the unit's peak and of what DRAM's peak allows at `flops_per_byte`.
    pub roof_gigaflops_per_second: f64,
}

impl Roofline {
    pub(crate) fn of(gpu: &Hardware, report: &KernelReport) -> Self {
        let (flops, bytes) = (&report.counters.flops, report.counters.dram.bytes() as f64);
        let rate = |amount: f64| amount / report.microseconds.max(f64::MIN_POSITIVE) / 1e3;
        let peak = |class: Class, each: u64| {
            let for_scheduler = each as f64 / gpu.arithmetic.pipe(class).interval_cycles.max(1e-3);
            for_scheduler * f64::from(gpu.sm.count * gpu.sm.schedulers) * gpu.clock_mhz / 1e3
        };
        let tensor_peak = [Class::Tensor, Class::AsyncTensor].map(|class| peak(class, Step::TENSOR_WORK_FLOPS));
        let units = [
            (
                Precision::Tensor,
                flops.tensor as f64,
                tensor_peak[0].max(tensor_peak[1]) * gpu.sm.narrow_tensor_rate.max(1.0) * gpu.sm.tensor_clock,
            ),
            (Precision::Fp64, flops.fp64 as f64, peak(Class::Double, 2 * LANES as u64)),
            (Precision::Fp32, flops.fp32 as f64, peak(Class::Float, 2 * LANES as u64)),
        ];
        let busiest = units.into_iter().max_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)));
        let (precision, flops, peak) = busiest.unwrap_or_default();
        let flops_per_byte = (bytes > 0.0).then(|| flops / bytes);
        Self {
            gigabytes_per_second: rate(bytes),
            peak_gigabytes_per_second: gpu.dram.gigabytes_per_second,
            precision,
            gigaflops_per_second: rate(flops),
            peak_gigaflops_per_second: peak,
            flops_per_byte,
            roof_gigaflops_per_second: flops_per_byte.map_or(peak, |own| peak.min(own * gpu.dram.gigabytes_per_second)),
        }
    }
}
