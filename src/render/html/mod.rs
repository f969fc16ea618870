//! One self-contained page. Its scripts draw it from JSON, and put users' text only into text nodes.

use serde::Serialize;
use serde_json::{Value, json};

use super::{Sources, spreadsheet::leaves};
use crate::{
    Config,
    base::bits::ones,
    report::{
        Attribution, KernelReport, Part, Report,
        attribution::{Request, place},
    },
    stats::{Cost, MissCausesByLevel},
    study::{
        comparison::{Comparison, Run},
        measures::MEASURES,
        sweep::Results,
    },
    trace::LANES,
};

const STYLE: &str = include_str!("style.css");
const SCRIPT: &str = concat!(
    include_str!("elements.js"),
    include_str!("plot.js"),
    include_str!("hierarchy.js"),
    include_str!("lanes.js"),
    include_str!("kernel.js"),
    include_str!("run.js"),
    include_str!("comparison.js"),
    include_str!("sweep.js"),
);

/// A block of JSON that no text in it can close.
fn data(id: &str, value: &impl Serialize) -> String {
    format!(
        "<script type=\"application/json\" id=\"{id}\">{}</script>\n",
        json!(value).to_string().replace('<', "\\u003c")
    )
}

/// `draw` names the script's function that draws `main`.
fn page(draw: &str, main: Value, more_data: &str) -> String {
    let names = |blank: Value| leaves(&blank).into_iter().map(|(name, _)| name).collect::<Vec<_>>();
    let common = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "measures": MEASURES,
        "costs": names(json!(Cost::default())),
        "causes": names(json!(MissCausesByLevel::default())),
    });
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n\
         <title>warpsim</title>\n<style>\n{STYLE}</style>\n<body>\n<noscript>This report needs JavaScript.</noscript>\n\
         {}{}{more_data}<script>\n\"use strict\";\n{SCRIPT}{draw}(load(\"main\"));\n</script>\n",
        data("common", &common),
        data("main", &main),
    )
}

pub(crate) fn run_page(report: &Report, config: &Config, sources: &Sources) -> String {
    let mut kernels = data("sources", sources);
    page("drawRunPage", run(0, report, config, sources, &mut kernels), &kernels)
}

pub(crate) fn comparison_page(comparison: &Comparison, runs: &[Run]) -> String {
    let (sources, mut kernels) = (Sources::default(), String::new());
    let runs: Vec<_> = runs
        .iter()
        .enumerate()
        .map(|(number, Run { config, report, .. })| run(number, report, config, &sources, &mut kernels))
        .collect();
    page("drawComparisonPage", json!({ "columns": comparison.columns, "runs": runs }), &kernels)
}

pub(crate) fn sweep_page(results: &Results) -> String {
    let mut main = json!(results);
    // No plot uses these, and they are most of the bytes.
    main["points"].as_array_mut().into_iter().flatten().for_each(|point| point["total"] = Value::Null);
    main["configs"] = Value::Null;
    main["heading"] = json!(results.heading());
    page("drawSweepPage", main, "")
}

/// Returns what the list of kernels needs. Each kernel's details go into a block of their own, which is parsed only when it is shown.
fn run(number: usize, report: &Report, config: &Config, sources: &Sources, blocks: &mut String) -> Value {
    let (gpu, mut list) = (&config.hardware, Vec::new());
    for (position, kernel) in report.kernels.iter().enumerate() {
        let (counters, l1) = (&kernel.counters, kernel.counters.l1_lookups());
        list.push(json!({
            "id": format!("kernel-{number}-{position}"),
            "index": kernel.index,
            "name": kernel.name,
            "cycles": (!kernel.is_withheld()).then_some(kernel.cycles),
            "microseconds": (!kernel.is_withheld()).then_some(kernel.microseconds),
            "cycles_guessed": kernel.cycles_guessed,
            "efficiency": counters.accesses().efficiency(),
            "l1": l1,
            "l2": counters.l2.read,
            "dram": (!kernel.is_withheld()).then_some(counters.dram.read_bytes + counters.dram.write_bytes),
            "finding": kernel.attribution.as_ref().and_then(|attribution| Some(&attribution.findings.first()?.title)),
        }));
        *blocks += &data(&format!("kernel-{number}-{position}"), &details(kernel, sources));
    }
    json!({
        "gpu": report.gpu,
        "basis": report.gpu_facts.basis,
        "sector": gpu.sector.0,
        "line": gpu.line.0,
        "banks": gpu.shared.banks,
        "l2_bytes": gpu.l2.size.0,
        "dram_bytes_per_microsecond": gpu.dram.gigabytes_per_second * 1e3,
        "cycles": report.total.cycles,
        "microseconds": report.total.microseconds,
        "extension": report.extension_statement(),
        "kernels": list,
    })
}

fn details(kernel: &KernelReport, sources: &Sources) -> Value {
    let mut details = json!(KernelReport { attribution: None, nsight: Default::default(), ..kernel.clone() });
    (details["accesses"], details["occupancy"]["limited_by"]) =
        (json!(kernel.counters.accesses()), kernel.occupancy.limited_by.to_string().into());
    details["extension"] = json!(kernel.extension_statement());
    if let Some(Attribution {
        findings,
        remarks,
        total,
        instructions,
        lines,
        arrays,
        in_flight,
        miss_curves,
        guessed_arrays,
    }) = &kernel.attribution
    {
        let parts = |parts: &[Part]| parts.iter().map(|own| part(own, sources)).collect::<Value>();
        let finding = |finding: &crate::report::Finding| json!([finding, finding.place()]);
        details["attribution"] = json!({
            "findings": findings.iter().chain(remarks).map(finding).collect::<Value>(),
            "total": part(total, sources),
            "instructions": parts(instructions),
            "lines": parts(lines),
            "arrays": parts(arrays),
            "guessed_arrays": guessed_arrays,
            "period_cycles": in_flight.period_cycles,
            "in_flight": in_flight.sectors.iter().map(|mean| (mean * 10.0).round() / 10.0).collect::<Value>(),
            "miss_curves": miss_curves,
        });
    }
    details
}

/// Counters go without their names, which the page has once.
fn part(part: &Part, sources: &Sources) -> Value {
    let values = |counters: Value| leaves(&counters).into_iter().map(|(_, value)| value.clone()).collect::<Value>();
    let causes = part.miss_causes.as_ref().map(|causes| values(json!(causes)));
    json!([
        part.name,
        place(part.file.as_deref(), part.line, part.pc),
        part.line,
        sources.position(part),
        values(json!(part.cost)),
        causes,
        part.request.as_deref().map(request)
    ])
}

/// Addresses count from a base, as JavaScript's numbers cannot hold them all.
fn request(Request { space, width, mask, addresses }: &Request) -> Value {
    let base = ones(*mask).map(|lane| addresses[lane]).min().unwrap_or(0) & !0xff;
    let offsets: Value = (0..LANES).map(|lane| (mask >> lane & 1 == 1).then(|| addresses[lane] - base)).collect();
    json!({ "space": crate::base::text::words(space), "width": width, "base": format!("{base:#x}"), "offsets": offsets })
}
