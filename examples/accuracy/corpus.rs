//! The bundled traces, simulated and set against what the hardware counted.

use std::collections::HashMap;

use warpsim::{Config, Simulation, Trace};

/// Heading, folder and GPU.
pub(crate) const SETS: [(&str, &str, &str); 4] = [
    ("Calibration, H100", "traces/h100", "h100"),
    ("Calibration, H200", "traces/h100", "h200"),
    ("Extra", "traces/h100/extra", "h100"),
    ("Held out", "traces/h100/held-out", "h100"),
];

pub(crate) struct Case {
    pub name: String,
    simulated: HashMap<String, f64>,
    measured: HashMap<String, f64>,
}

pub(crate) fn simulate(folder: &str, gpu: &str) -> Result<Vec<Case>, Box<dyn std::error::Error>> {
    let (config, mut cases) = (Config::preset(gpu)?, Vec::new());
    for row in csv::Reader::from_path(format!("{folder}/{gpu}.csv"))?.deserialize() {
        let row: HashMap<String, String> = row?;
        let name = row["case"].clone();
        let report = Simulation::new(&Trace::open(format!("{folder}/{name}.wtrace"))?, &config).threads(1).run()?;
        let simulated = report.kernels[0].nsight.iter().map(|(metric, &value)| (metric.to_string(), value)).collect();
        let measured = row.into_iter().filter_map(|(metric, cell)| Some((metric, cell.parse().ok()?))).collect();
        cases.push(Case { name, simulated, measured });
    }
    Ok(cases)
}

impl Case {
    fn both(&self, metric: &str) -> [f64; 2] {
        [self.simulated[metric], self.measured[metric]]
    }

    /// Whether requests, sectors, occupancy, load efficiency and shared wavefronts all equal the hardware's.
    pub(crate) fn counts_are_exact(&self) -> bool {
        // Traces lack the shared side of asynchronous copies.
        let has_copies = self.measured["smsp__inst_executed_op_ldgsts.sum"] > 0.0;
        let is_exact = |metric: &&String| match metric.as_str() {
            "memory_l1_wavefronts_shared" | "smsp__sass_average_data_bytes_per_sector_mem_global_op_ld.pct" => {
                !has_copies
            }
            metric => {
                metric.starts_with("l1tex__t_") && !metric.contains("lookup") || metric.starts_with("sm__maximum_warps")
            }
        };
        self.simulated
            .keys()
            .filter(is_exact)
            .map(|metric| self.both(metric))
            .all(|[ours, theirs]| (ours - theirs).abs() <= 0.011)
    }
}

pub(crate) struct Measure {
    pub label: &'static str,
    metric: &'static str,
    /// Whether it is the share of `metric` that hit.
    pub is_rate: bool,
    /// Below this measured count, the profiler's own traffic and noise take over.
    least: f64,
}

pub(crate) const MEASURES: [Measure; 7] = [
    Measure {
        label: "L1 hit rate",
        metric: "l1tex__t_sectors_pipe_lsu_mem_global_op_ld",
        is_rate: true,
        least: 1000.0,
    },
    Measure { label: "L2 hit rate", metric: "lts__t_sectors_srcunit_tex_op_read", is_rate: true, least: 1000.0 },
    Measure { label: "L2 reads", metric: "lts__t_sectors_srcunit_tex_op_read", is_rate: false, least: 1000.0 },
    Measure { label: "L2 writes", metric: "lts__t_sectors_srcunit_tex_op_write", is_rate: false, least: 1000.0 },
    Measure { label: "DRAM reads", metric: "dram__sectors_read", is_rate: false, least: 8000.0 },
    Measure { label: "DRAM writes", metric: "dram__sectors_write", is_rate: false, least: 150_000.0 },
    Measure { label: "Cycles", metric: "sm__cycles_active", is_rate: false, least: 3000.0 },
];

impl Measure {
    /// Simulated and measured, if the case can be judged on it.
    pub(crate) fn values(&self, case: &Case) -> Option<[f64; 2]> {
        let is_time = self.label == "Cycles";
        let [traced, executed] = case.both("smsp__inst_executed.sum");
        let totals = case.both(&format!("{}.{}", self.metric, if is_time { "max" } else { "sum" }));
        if totals[1] < self.least || is_time && (traced / executed - 1.0).abs() > 0.05 {
            return None;
        }
        let rate =
            |side: usize| 100.0 * case.both(&format!("{}_lookup_hit.sum", self.metric))[side] / totals[side].max(1.0);
        Some(if self.is_rate { [0, 1].map(rate) } else { totals })
    }

    /// The mean error, and the largest with its case: in points for a rate, and otherwise in percent.
    pub(crate) fn errors<'a>(&self, cases: &'a [Case]) -> Option<(f64, f64, &'a str)> {
        let error = |[ours, theirs]: [f64; 2]| (ours - theirs).abs() * if self.is_rate { 1.0 } else { 100.0 / theirs };
        let errors: Vec<_> =
            cases.iter().filter_map(|case| Some((error(self.values(case)?), case.name.as_str()))).collect();
        let &(worst, name) = errors.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        Some((errors.iter().map(|(error, _)| error).sum::<f64>() / errors.len() as f64, worst, name))
    }
}

/// The table of `docs/accuracy.md`, from the cases of each of [`SETS`].
pub(crate) fn table(sets: &[Vec<Case>]) -> String {
    let row = |label: &str, cell: &dyn Fn(usize) -> String| {
        format!("| {label} | {} |\n", (0..sets.len()).map(cell).collect::<Vec<_>>().join(" | "))
    };
    let mut table = row("Mean error (worst)", &|set| SETS[set].0.to_owned()) + &row("---", &|_| "--:".to_owned());
    table += &row("Kernels with exact counts", &|set| {
        format!("{} of {}", sets[set].iter().filter(|case| case.counts_are_exact()).count(), sets[set].len())
    });
    for measure in &MEASURES {
        let cell = |set: usize| {
            measure.errors(&sets[set]).map_or("none".to_owned(), |(mean, worst, _)| format!("{mean:.2} ({worst:.1})"))
        };
        table += &row(&format!("{}, {}", measure.label, if measure.is_rate { "points" } else { "%" }), &cell);
    }
    table
}
