//! Findings, breakdowns and miss-ratio curves, as text and as CSV.

use std::fmt::{self, Formatter};

use serde::Serialize;

use super::{Sources, to_csv};
use crate::{
    base::text::{bytes, count, counted, excerpt, paragraph, percent, table},
    report::{Attribution, Finding, Part, Report, attribution::MissCurve},
    stats::{Lookups, MissCauses, ratio},
};

/// A longer table keeps its costliest rows.
const MOST_ROWS: usize = 40;
const BAR_CHARACTERS: f64 = 50.0;

/// A way to break costs down.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "they would become the flag's help")]
pub enum By {
    Instruction,
    Line,
    Array,
}

/// What the text shows beyond its summary.
#[derive(Clone, Default)]
pub(crate) struct Detail {
    pub findings: bool,
    pub misses: bool,
    /// If empty, and the findings or misses are shown: by line where there are lines, else by instruction.
    pub by: Vec<By>,
    /// Whether every launch is shown in full.
    pub all: bool,
    pub sources: Sources,
}

impl Attribution {
    fn parts(&self, by: By) -> &[Part] {
        match by {
            By::Instruction => &self.instructions,
            By::Line => &self.lines,
            By::Array => &self.arrays,
        }
    }
}

impl Detail {
    pub(crate) fn is_empty(&self) -> bool {
        !self.findings && !self.misses && self.by.is_empty()
    }

    fn breakdowns(&self, attribution: &Attribution) -> Vec<By> {
        match self.by.is_empty() && !self.is_empty() {
            true if attribution.lines.iter().any(|part| part.line.is_some()) => vec![By::Line],
            true => vec![By::Instruction],
            false => self.by.clone(),
        }
    }

    /// A row for each part of each launch.
    pub(crate) fn to_csv(&self, report: &Report) -> String {
        #[derive(Serialize)]
        struct Row<'a> {
            kernel_index: usize,
            kernel: &'a str,
            by: By,
            #[serde(flatten)]
            part: &'a Part,
            notes: &'a [String],
        }
        let mut rows = Vec::new();
        for (kernel, attribution) in
            report.kernels.iter().filter_map(|kernel| Some((kernel, kernel.attribution.as_ref()?)))
        {
            for by in self.breakdowns(attribution) {
                rows.extend(attribution.parts(by).iter().map(|part| Row {
                    kernel_index: kernel.index,
                    kernel: &kernel.name,
                    by,
                    part,
                    notes: &kernel.notes,
                }));
            }
        }
        to_csv(&report.gpu, &rows)
    }

    pub(super) fn write(&self, f: &mut Formatter, attribution: &Attribution) -> fmt::Result {
        for by in self.breakdowns(attribution) {
            let parts = shortened(attribution.parts(by), &attribution.findings);
            let rows = || parts.iter().chain([&attribution.total]);
            let name = |part: &Part| match self.sources.line(part).filter(|_| by == By::Line) {
                Some(source) => format!("  {}  {}", excerpt(&part.name, 30), excerpt(source, 40)),
                None => format!("  {}", excerpt(&part.name, 60)),
            };
            let title = format!("By {}", crate::base::text::words(by));
            write!(f, "\n{}", columns(&title, rows(), name, &costs(&attribution.total)))?;
            if by == By::Array && attribution.guessed_arrays {
                writeln!(
                    f,
                    "  Where the trace names no array, instructions whose addresses overlap are taken to share one."
                )?;
            }
            if self.misses && attribution.total.cost.l1_load.miss + attribution.total.cost.l2_read.miss > 0 {
                let missing = rows().filter(|part| part.cost.l1_load.miss + part.cost.l2_read.miss > 0);
                write!(f, "\n{}", columns("Misses", missing, name, &causes()))?;
            }
        }
        if let Some(curves) = attribution.miss_curves.as_ref().filter(|_| self.misses) {
            curve(f, "L1", &curves.l1)?;
            curve(f, "L2", &curves.l2)?;
        }
        if !self.findings {
            return Ok(());
        }
        match &attribution.findings[..] {
            [] => writeln!(f, "\nFindings: none. No change that warpsim has tried gains 3% or more.")?,
            found => findings(f, "Findings", found)?,
        }
        if attribution.remarks.is_empty() {
            Ok(())
        } else {
            findings(f, "Remarks, which promise no gain", &attribution.remarks)
        }
    }
}

/// Keeps the parts that findings name, and then the costliest.
fn shortened(parts: &[Part], findings: &[Finding]) -> Vec<Part> {
    let mut ranked: Vec<_> = parts.iter().enumerate().collect();
    if parts.len() <= MOST_ROWS {
        return parts.to_vec();
    }
    let is_named = |part: &Part| {
        let place = (&part.file, part.line);
        findings.iter().any(|at| {
            if part.pc.is_some() { at.pc == part.pc } else { at.line.is_some() && (&at.file, at.line) == place }
        })
    };
    ranked.sort_by_key(|(_, part)| {
        std::cmp::Reverse((is_named(part), part.cost.stall_cycles, part.cost.sectors + part.cost.wavefronts))
    });
    let rest = ranked.split_off(MOST_ROWS - 1);
    let mut others =
        Part { name: format!("{}, listed by --format csv", counted(rest.len() as u64, "other")), ..Part::default() };
    rest.iter().for_each(|(_, part)| others.include(part));
    ranked.sort_by_key(|(position, _)| *position);
    ranked.into_iter().map(|(_, part)| part.clone()).chain([others]).collect()
}

/// A heading of two lines, and a cell that is empty where it has nothing to say.
type Column<'a> = ([&'static str; 2], Box<dyn Fn(&Part) -> Option<String> + 'a>);

fn nonzero(value: u64, show: fn(u64) -> String) -> Option<String> {
    (value > 0).then(|| show(value))
}

fn costs(total: &Part) -> Vec<Column<'_>> {
    let outcomes = |lookups: &Lookups| {
        let shares = [lookups.hit, lookups.merged, lookups.miss]
            .map(|part| format!("{:3.0}", 100.0 * ratio(part, lookups.total())));
        (lookups.total() > 0).then(|| shares.join(" "))
    };
    vec![
        (["", "requests"], Box::new(|part| nonzero(part.cost.requests, count))),
        (["", "sectors"], Box::new(|part| nonzero(part.cost.sectors, count))),
        (
            ["times", "ideal"],
            Box::new(|part| {
                (part.cost.sectors > 0).then(|| format!("{:.2}", ratio(part.cost.sectors, part.cost.ideal_sectors)))
            }),
        ),
        (["L1 %", "hit mrg mis"], Box::new(move |part| outcomes(&part.cost.l1_load))),
        (["L2 %", "hit mrg mis"], Box::new(move |part| outcomes(&part.cost.l2_read))),
        (["DRAM", "read"], Box::new(|part| nonzero(part.cost.dram_read_bytes, bytes))),
        (["DRAM", "written"], Box::new(|part| nonzero(part.cost.dram_write_bytes, bytes))),
        (["bank", "conflicts"], Box::new(|part| nonzero(part.cost.serialisation.shared_banks, count))),
        (["atomic", "repeats"], Box::new(|part| nonzero(part.cost.serialisation.atomics, count))),
        (["constant", "repeats"], Box::new(|part| nonzero(part.cost.serialisation.constant, count))),
        (["", "branches"], Box::new(|part| nonzero(part.cost.branches, count))),
        (["", "divergent"], Box::new(|part| (part.cost.branches > 0).then(|| count(part.cost.divergent_branches)))),
        (
            ["stall", "time"],
            Box::new(|part| {
                (part.cost.stall_cycles > 0).then(|| percent(ratio(part.cost.stall_cycles, total.cost.stall_cycles)))
            }),
        ),
    ]
}

fn causes() -> Vec<Column<'static>> {
    type Count = fn(&MissCauses) -> u64;
    let kinds: [(_, Count); 4] = [
        ("first touch", |causes| causes.first_touch),
        ("capacity", |causes| causes.capacity),
        ("conflict", |causes| causes.conflict),
        ("bypassed", |causes| causes.bypassed),
    ];
    let column = |level: &'static str, (name, value): (_, Count)| -> Column {
        let cell = move |part: &Part| {
            let causes = part.miss_causes.as_ref()?;
            nonzero(value(if level == "L1" { &causes.l1 } else { &causes.l2 }), count)
        };
        ([level, name], Box::new(cell))
    };
    ["L1", "L2"].into_iter().flat_map(|level| kinds.map(|kind| column(level, kind))).collect()
}

/// Leaves out the columns that would be empty.
fn columns<'a>(
    title: &str,
    parts: impl Iterator<Item = &'a Part>,
    name: impl Fn(&Part) -> String,
    columns: &[Column],
) -> String {
    let parts: Vec<_> = parts.collect();
    let used: Vec<_> = columns.iter().filter(|(_, cell)| parts.iter().any(|part| cell(part).is_some())).collect();
    let heading = |line: usize| {
        [["", title][line]].into_iter().chain(used.iter().map(|column| column.0[line])).map(String::from).collect()
    };
    let row = |part: &&Part| {
        [name(part)].into_iter().chain(used.iter().map(|(_, cell)| cell(part).unwrap_or_default())).collect()
    };
    table(&[heading(0), heading(1)].into_iter().chain(parts.iter().map(row)).collect::<Vec<_>>(), 1)
}

fn curve(f: &mut Formatter, level: &str, MissCurve { actual, points }: &MissCurve) -> fmt::Result {
    // Sizes rise by a few percent each. Those that are shown double, or change the ratio visibly.
    let mut shown = Vec::<&crate::report::attribution::CurvePoint>::new();
    for point in points.iter().filter(|point| point.bytes >= actual.bytes / 32) {
        if shown.last().is_none_or(|last| point.bytes >= 2 * last.bytes || last.miss_ratio - point.miss_ratio >= 0.1) {
            shown.push(point);
        }
    }
    if shown.is_empty() {
        return Ok(());
    }
    let looks = |point: &crate::report::attribution::CurvePoint| (bytes(point.bytes), percent(point.miss_ratio));
    shown.retain(|point| looks(point) != looks(actual));
    shown.insert(shown.partition_point(|point| point.bytes <= actual.bytes), actual);
    let row = |point: &&crate::report::attribution::CurvePoint| {
        let bar = "#".repeat((point.miss_ratio * BAR_CHARACTERS).round() as usize);
        let mark = if std::ptr::eq(*point, actual) { format!("  <- the real {level}") } else { String::new() };
        vec![format!("  {}", bytes(point.bytes)), percent(point.miss_ratio), format!("{:70}", bar + &mark)]
    };
    let rows: Vec<_> = shown.iter().map(row).collect();
    write!(f, "\nMiss ratio of a fully associative LRU {level} of each size\n{}", table(&rows, 0))
}

pub(super) fn findings(f: &mut Formatter, title: &str, findings: &[Finding]) -> fmt::Result {
    writeln!(f, "\n{title}")?;
    for (number, finding) in (1..).zip(findings) {
        let place = finding.place().map_or(String::new(), |place| format!(" at {place}"));
        let Finding { speedup, microseconds, .. } = *finding;
        let gain = match speedup > 1.0 {
            true => format!(": {:.1} µs to {microseconds:.1}, or {speedup:.2} times as fast", microseconds * speedup),
            false => String::new(),
        };
        f.write_str(&paragraph(&format!("  {number}. "), &format!("{}{place}{gain}", finding.title)))?;
        f.write_str(&(paragraph("     ", &finding.evidence) + &paragraph("     ", &finding.remedy)))?;
    }
    Ok(())
}
