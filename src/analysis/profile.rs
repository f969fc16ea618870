//! Reads what Nsight Compute exports as CSV: the raw page or the details page, among other output.

use std::{collections::BTreeMap, path::Path};

use csv::StringRecord;

use super::locale::DecimalMark;
use crate::{Error, Result, report::nsight::METRICS, text};

const MAX_FILE_BYTES: u64 = 256 << 20;

/// The details page shows a section's metrics under labels.
const LABELS: [(&str, &str); 2] = [
    ("theoretical occupancy", "sm__maximum_warps_per_active_cycle_pct"),
    ("executed instructions", "smsp__inst_executed.sum"),
];

pub(crate) struct Profile {
    pub launches: Vec<ProfiledLaunch>,
}

pub(crate) struct ProfiledLaunch {
    pub id: u64,
    pub name: String,
    /// The compute capability, such as `9.0`, and the GPU's name.
    pub device: [Option<String>; 2],
    pub grid: Option<[u32; 3]>,
    pub block: Option<[u32; 3]>,
    /// Only the metrics that the model reports, in base units.
    pub values: BTreeMap<&'static str, f64>,
}

/// A value of a known metric, before the file's way of writing numbers is known.
struct Reading {
    launch: usize,
    metric: &'static str,
    cell: String,
    scale: f64,
}

struct Columns(Vec<String>);

impl Columns {
    fn cell<'a>(&self, row: &'a StringRecord, name: &str) -> Option<&'a str> {
        row.get(self.0.iter().position(|column| column == name)?)
    }

    fn size(&self, row: &StringRecord, name: &str) -> Option<[u32; 3]> {
        let sides = self.cell(row, name)?.trim_matches(['(', ')']).split(',').map(|side| side.trim().parse().ok());
        sides.collect::<Option<Vec<u32>>>()?.try_into().ok()
    }
}

fn known_metric(name: &str) -> Option<&'static str> {
    let spaced = name.replace('\u{a0}', " ");
    let labelled = LABELS.iter().find(|(label, _)| label.eq_ignore_ascii_case(&spaced)).map(|(_, metric)| *metric);
    labelled.or_else(|| METRICS.iter().map(|metric| metric.name).find(|metric| metric.eq_ignore_ascii_case(name)))
}

fn scale(unit: &str) -> Option<f64> {
    let unit = unit.to_lowercase();
    let bases = ["sector", "request", "byte", "cycle", "inst", "%"];
    let prefix = bases.iter().find_map(|base| unit.trim_end_matches('s').strip_suffix(base)).unwrap_or(&unit);
    ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix).map(|power| 1000f64.powi(power as i32))
}

/// Where the table starts, and what parts its cells.
fn find_heading(text: &str) -> Option<(usize, u8)> {
    let mut offset = 0;
    text.split_inclusive('\n').find_map(|line| {
        let start = offset;
        offset += line.len();
        let plain = line.to_lowercase().replace(['"', ' ', '\u{feff}'], "");
        let has = |delimiter: char, name: &str| plain.trim_end().split(delimiter).any(|column| column == name);
        [b',', b';', b'\t']
            .into_iter()
            .find(|&mark| has(mark.into(), "id") && has(mark.into(), "kernelname"))
            .map(|mark| (start, mark))
    })
}

impl Profile {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        Self::parse(&text::read(path, "profile of one run", MAX_FILE_BYTES)?).map_err(|error| error.at(path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let no_table =
            "there is no heading with `ID` and `Kernel Name`; `warpsim validate --ncu-command` shows how to export one";
        let (start, delimiter) = find_heading(text).ok_or_else(|| Error::input(no_table))?;
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader.has_headers(false).flexible(true).delimiter(delimiter).trim(csv::Trim::All);
        let mut rows = reader.from_reader(&text.as_bytes()[start..]).into_records().map_while(std::result::Result::ok);
        let columns =
            Columns(rows.next().unwrap_or_default().iter().map(|name| name.trim_matches('"').to_lowercase()).collect());
        let is_details = columns.0.iter().any(|name| name == "metric name");
        let metric_columns: Vec<_> =
            columns.0.iter().enumerate().filter_map(|(n, name)| Some((n, known_metric(name)?))).collect();
        let least_cells = if is_details {
            columns.0.iter().position(|name| name == "metric value").map_or(0, |n| n + 1)
        } else {
            columns.0.len()
        };

        let (mut launches, mut positions, mut readings) = (Vec::new(), BTreeMap::new(), Vec::new());
        let mut units = StringRecord::new();
        for row in rows.filter(|row| row.iter().any(|cell| !cell.is_empty())) {
            let at_line = |message: String| {
                let line = text[..start].lines().count() as u64 + row.position().map_or(0, csv::Position::line);
                Error::input(format!("line {line}: {message}"))
            };
            let id = columns.cell(&row, "id").unwrap_or_default();
            let Ok(id) = id.trim_end_matches(".0").parse::<u64>() else {
                if id.eq_ignore_ascii_case("id") {
                    return Err(at_line("a second export starts here; give one at a time".into()));
                } else if id.is_empty() && (launches.is_empty() || units.is_empty()) {
                    if !units.is_empty() && units != row {
                        return Err(at_line("this is a second row of units; delete one".into()));
                    }
                    units = row;
                }
                continue;
            };
            if row.len() < least_cells {
                return Err(at_line(format!(
                    "the row has {} of {least_cells} cells; the export is cut off, so make it again",
                    row.len()
                )));
            }
            let launch = *positions.entry(id).or_insert_with(|| {
                let (grid, block) = (columns.size(&row, "grid size"), columns.size(&row, "block size"));
                let name = columns.cell(&row, "kernel name").unwrap_or_default().to_owned();
                let device = ["cc", "device__attribute_display_name"]
                    .map(|column| columns.cell(&row, column).map(str::to_owned));
                launches.push(ProfiledLaunch { id, name, device, grid, block, values: BTreeMap::new() });
                launches.len() - 1
            });
            if columns.cell(&row, "kernel name") != Some(&launches[launch].name) {
                return Err(at_line(format!("ID {id} was another kernel above; give one export at a time")));
            }
            let detail = columns.cell(&row, "metric name").and_then(known_metric);
            let detail =
                detail.map(|metric| (metric, columns.cell(&row, "metric value"), columns.cell(&row, "metric unit")));
            for (metric, cell, unit) in
                metric_columns.iter().map(|&(n, metric)| (metric, row.get(n), units.get(n))).chain(detail)
            {
                let unit = unit.unwrap_or_default();
                let unknown = || {
                    at_line(format!(
                        "`{}` is no unit of {metric}; export with `--print-units base`",
                        text::excerpt(unit, 30)
                    ))
                };
                readings.push(Reading {
                    launch,
                    metric,
                    cell: cell.unwrap_or_default().to_owned(),
                    scale: scale(unit).ok_or_else(unknown)?,
                });
            }
        }

        let counts = |reading: &Reading| reading.scale == 1.0 && !reading.metric.ends_with("pct");
        let mark = DecimalMark::of(readings.iter().map(|reading| (reading.cell.as_str(), counts(reading))))?;
        for Reading { launch, metric, cell, scale } in readings {
            launches[launch].values.extend(mark.parse(&cell).map(|value| (metric, value * scale)));
        }
        if launches.is_empty() {
            return Err(Error::input("it has a heading but no launch; check ncu's kernel filter"));
        } else if launches.iter().all(|launch| launch.values.is_empty()) {
            return Err(Error::input(
                "it has none of the metrics that warpsim reports; `warpsim validate --ncu-command` shows how to collect them",
            ));
        }
        Ok(Self { launches })
    }
}
