//! The result of a simulation. `docs/output.md` describes the JSON and CSV fields.

pub(crate) mod attribution;
pub(crate) mod bound;
mod extension;
mod gpu_facts;
mod groups;
pub(crate) mod nsight;
mod ranges;
mod roofline;
mod trust;

use std::collections::{BTreeMap, BTreeSet};

pub use crate::stats::*;
pub use attribution::{Attribution, Finding, Part};
pub use bound::{Bottleneck, Bound, Uses};
pub use extension::{Extension, Method, TotalExtension};
pub(crate) use gpu_facts::GpuFacts;
pub use groups::{Group, Groups};
pub use roofline::{Precision, Roofline};
use serde::Serialize;

use crate::{
    Config,
    stats::ArrayUsage,
    trace::{Faults, Kernel, Launch, NvtxRange},
};

/// Later versions add fields under the same number. It would change if one changed its meaning.
const SCHEMA: u32 = 1;

/// What a trace did on a GPU. It displays as the text report.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    schema: u32,
    /// The config's name.
    pub gpu: String,
    /// Whether its preset was compared with a real GPU's counters, and not only built from documents.
    pub gpu_checked_against_hardware: bool,
    #[serde(skip)]
    pub(crate) gpu_facts: GpuFacts,
    /// The launches that were simulated, in order.
    pub kernels: Vec<KernelReport>,
    /// Their sum.
    pub total: Total,
    /// Their sums by kernel, operator, range and bottleneck.
    pub groups: Groups,
}

/// What one launch did.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(remote = "Self")]
#[non_exhaustive]
pub struct KernelReport {
    /// Its position among the trace's launches.
    pub index: usize,
    /// Its name as the programmer wrote it, without parameters.
    pub name: String,
    /// Blocks in x, y and z.
    pub grid: [u32; 3],
    /// Threads of a block in x, y and z.
    pub block: [u32; 3],
    /// The registers of a thread, if the trace says.
    pub registers: Option<u32>,
    /// The shared memory of a block, if the trace says.
    pub shared_bytes: Option<u32>,
    /// Its CUDA stream, if the trace says.
    pub stream: Option<u64>,
    /// The program's own NVTX ranges around it, outermost first.
    pub ranges: Vec<String>,
    /// The outermost PyTorch operator inside those.
    pub operator: Option<String>,
    /// All ranges, as the trace has them.
    #[serde(skip)]
    pub(crate) nvtx: Vec<NvtxRange>,
    /// Blocks that ran, which are fewer than the grid's if the trace lacks some.
    pub blocks: u64,
    /// Instructions of all warps.
    pub warp_instructions: u64,
    /// SM cycles from the first block's start until the last one has ended and its writes have left their queues.
    pub cycles: u64,
    /// The part of `cycles` after the last block's end.
    pub drain_cycles: u64,
    /// The part that is spent waiting for code because every cache is cold.
    #[serde(skip)]
    pub(crate) cold_start_cycles: u64,
    /// The most cycles for which any SM had a block.
    pub busiest_sm_cycles: u64,
    /// The duration that a profiler shows in a running program.
    pub microseconds: f64,
    /// When it starts on the GPU's time line, where the trace's first launch after the warm-up starts at 0.
    pub start_microseconds: f64,
    /// When it ends there. Sharing the GPU with other launches can make it last longer than `microseconds`.
    pub end_microseconds: f64,
    /// What keeps it from being faster.
    pub bound: Bound,
    /// Its rates, against the GPU's peaks.
    pub roofline: Roofline,
    /// Whether some of the instructions or waits behind `cycles` were guessed.
    pub cycles_guessed: bool,
    /// Whether the trace lacks some of its traffic. Its times and what it did in L1, L2 and DRAM are then withheld:
    /// they are zero here, and null in JSON.
    pub traffic_missing: bool,
    /// Why it could not be traced or replayed. All its results are then zero here, and null in JSON.
    pub failure: Option<String>,
    /// After [`Simulation::fast`](crate::Simulation::fast): how much of it was simulated, and a bound on the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fast: Option<Extension>,
    /// How many blocks fit an SM.
    pub occupancy: Occupancy,
    /// What happened at each level.
    #[serde(flatten)]
    pub counters: Counters,
    /// The values that Nsight Compute would show, by metric name.
    pub nsight: BTreeMap<String, f64>,
    /// The arrays of a typed pattern or an executed kernel.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) arrays: Vec<ArrayUsage>,
    /// The mistakes in an executed kernel.
    #[serde(flatten)]
    pub(crate) faults: Option<Box<Faults>>,
    /// What the trace lacks or the model leaves out, as far as it touches this launch.
    pub notes: Vec<String>,
    /// After [`Simulation::attribute`](crate::Simulation::attribute).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attribution: Option<Attribution>,
}

/// The sum over launches.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Total {
    /// Instructions of all warps.
    pub warp_instructions: u64,
    /// SM cycles, without the gaps between launches.
    pub cycles: u64,
    /// The sum of the launches' durations.
    pub microseconds: f64,
    /// From the first launch's start on the GPU's time line to the last end, with gaps and overlap.
    pub step_microseconds: f64,
    /// Whether some of `cycles` rest on a guess.
    pub cycles_guessed: bool,
    /// Launches that failed or have missing traffic, which count for nothing in times, L1, L2 and DRAM.
    pub kernels_withheld: u64,
    /// After [`Simulation::fast`](crate::Simulation::fast): how much was simulated, and a bound on the error.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fast: Option<TotalExtension>,
    /// What happened at each level.
    #[serde(flatten)]
    pub counters: Counters,
}

impl KernelReport {
    pub(crate) fn new(index: usize, launch: &Launch) -> Self {
        let (ranges, operator) = ranges::own_and_operator(&launch.ranges);
        Self {
            index,
            name: launch.plain_name(),
            grid: launch.grid,
            block: launch.block,
            registers: launch.registers,
            shared_bytes: launch.shared_bytes,
            stream: launch.stream,
            ranges,
            operator,
            nvtx: launch.ranges.clone(),
            blocks: 0,
            warp_instructions: 0,
            cycles: 0,
            drain_cycles: 0,
            cold_start_cycles: 0,
            busiest_sm_cycles: 0,
            microseconds: 0.0,
            start_microseconds: 0.0,
            end_microseconds: 0.0,
            bound: Bound::default(),
            roofline: Roofline::default(),
            cycles_guessed: launch.marks.cycles_guessed,
            traffic_missing: launch.marks.traffic_missing,
            failure: launch.failure.clone(),
            fast: None,
            occupancy: Occupancy::default(),
            counters: Counters::default(),
            nsight: BTreeMap::new(),
            arrays: Vec::new(),
            faults: launch.faults.clone(),
            notes: launch.notes.clone(),
            attribution: None,
        }
    }

    /// Its results, as those of another launch of the same kernel.
    pub(crate) fn repeated_as(self, kernel: &Kernel) -> Self {
        let (launch, index, warp_instructions) = (kernel.launch(), kernel.index, kernel.warp_instructions());
        let (ranges, operator) = ranges::own_and_operator(&launch.ranges);
        let (nvtx, faults) = (launch.ranges.clone(), launch.faults.clone());
        Self { index, stream: launch.stream, ranges, operator, nvtx, warp_instructions, faults, ..self }
    }
}

impl Report {
    pub(crate) fn new(config: &Config, mut kernels: Vec<KernelReport>) -> Self {
        let mut total = Total::default();
        for kernel in &mut kernels {
            kernel.counters.branches.spread_over(kernel.blocks.min(config.hardware.sm.count.into()));
            kernel.nsight =
                nsight::METRICS.iter().map(|metric| (metric.name.to_owned(), (metric.value)(kernel))).collect();
            if kernel.is_withheld() {
                kernel.withhold();
            }
            total.cycles_guessed |= kernel.cycles_guessed && !kernel.is_withheld();
            total.kernels_withheld += u64::from(kernel.is_withheld());
            total.warp_instructions = total.warp_instructions.saturating_add(kernel.warp_instructions);
            total.cycles += kernel.cycles;
            total.microseconds += kernel.microseconds;
            total.counters += &kernel.counters;
        }
        total.fast = TotalExtension::of(&kernels, total.microseconds);
        let end = kernels.iter().map(|kernel| kernel.end_microseconds).fold(0.0, f64::max);
        total.step_microseconds = first_start(&kernels).map_or(0.0, |start| end - start);
        Self {
            schema: SCHEMA,
            gpu: config.name().to_owned(),
            gpu_checked_against_hardware: config.is_checked_against_hardware(),
            gpu_facts: GpuFacts::of(config),
            groups: Groups::of(&kernels),
            kernels,
            total,
        }
    }

    /// Those of all its launches, and what a fast run extended.
    pub(crate) fn notes(&self) -> BTreeSet<String> {
        self.kernels.iter().flat_map(|kernel| kernel.notes.clone()).chain(self.extension_statement()).collect()
    }

    /// Runs that follow each other on one GPU, as one.
    pub(crate) fn in_turn(config: &Config, runs: Vec<Self>) -> Self {
        let (mut all, mut end) = (Vec::new(), None);
        for Self { mut kernels, total, .. } in runs {
            let start = end.map_or(0.0, |end| end + config.hardware.launch.gap_microseconds);
            if let Some(first) = first_start(&kernels) {
                for kernel in &mut kernels {
                    kernel.start_microseconds += start - first;
                    kernel.end_microseconds += start - first;
                }
                end = Some(start + total.step_microseconds);
            }
            all.extend(kernels);
        }
        Self::new(config, all)
    }
}

/// When the first of those that have a time starts.
fn first_start(kernels: &[KernelReport]) -> Option<f64> {
    kernels.iter().filter(|kernel| !kernel.is_withheld()).map(|kernel| kernel.start_microseconds).reduce(f64::min)
}
