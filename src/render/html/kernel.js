// Everything about one launch.

// Lines of source shown around those that have costs.
const CONTEXT_LINES = 3;
const sources = document.getElementById("sources") ? load("sources") : [];

function readPart([name, place, line, source, costs, causes, request]) {
  const part = { name, place, line, source, request };
  for (const [names, values] of [[common.costs, costs], [common.causes, causes ?? []]]) {
    values.forEach((value, position) => {
      const [field, inner] = names[position].split(".");
      part[field] = inner ? { ...part[field], [inner]: value } : value;
    });
  }
  return part;
}

function costColumns(total) {
  const amount = (title, value, show = count) => ({ title, value: (part) => value(part) || null, show: (own) => show(own) });
  const causes = ["l1", "l2"].flatMap((level) =>
    ["first_touch", "capacity", "conflict", "bypassed"].map((cause) => amount(`${level.toUpperCase()} ${cause.replace("_", " ")}`, (part) => part[level]?.[cause])),
  );
  const stalls = (cycles) => [percent(cycles / total.stall_cycles), bar([[cycles / total.stall_cycles, "stall"]], counted(cycles, "warp cycle"))];
  return [
    amount("Stall time", (part) => part.stall_cycles, stalls),
    amount("Requests", (part) => part.requests),
    amount("Sectors", (part) => part.sectors),
    amount("Times ideal", (part) => ratio(part.sectors, part.ideal_sectors), (times) => times.toFixed(2)),
    missColumn("L1 misses", (part) => part.l1_load),
    missColumn("L2 misses", (part) => part.l2_read),
    amount("DRAM read", (part) => part.dram_read_bytes, bytes),
    amount("DRAM written", (part) => part.dram_write_bytes, bytes),
    amount("Bank conflicts", (part) => part.serialisation.shared_banks),
    amount("Atomic repeats", (part) => part.serialisation.atomics),
    amount("Constant repeats", (part) => part.serialisation.constant),
    ...causes,
  ];
}

function annotatedSource(source, parts, total) {
  const byLine = new Map(parts.map((part) => [part.line, part]));
  const wanted = ["Stall time", "Sectors", "Times ideal", "L1 misses", "Bank conflicts"];
  const columns = costColumns(total).filter((column) => wanted.includes(column.title) && parts.some((part) => column.value(part) != null));
  const near = parts.flatMap((part) => Array.from({ length: 2 * CONTEXT_LINES + 1 }, (_, n) => part.line + n - CONTEXT_LINES));
  const numbers = [...new Set(near)].filter((number) => number >= 1 && number <= source.lines.length).sort((a, b) => a - b);
  const row = (number, position) => {
    const part = byLine.get(number);
    const cell = (column) => html("td", {}, part && column.value(part) != null && column.show(column.value(part), part));
    return [
      position > 0 && number > numbers[position - 1] + 1 && html("tr", {}, html("td", { class: "faint" }, "⋮")),
      html(
        "tr",
        part ? { class: "hot", style: `--heat:${ratio(part.stall_cycles, total.stall_cycles)}` } : { class: "faint" },
        html("td", { class: "faint" }, String(number)),
        html("td", { class: "text code" }, source.lines[number - 1]),
        columns.map(cell),
      ),
    ];
  };
  const heading = html("tr", {}, html("th", {}, "Line"), html("th", {}), columns.map((column) => html("th", {}, column.title)));
  return section(`Source: ${source.name}`, html("div", { class: "scroll" }, html("table", { class: "source" }, html("thead", {}, heading), html("tbody", {}, numbers.map(row)))));
}

function findingList(findings) {
  const entry = ([finding, place]) =>
    html(
      "div",
      { class: "finding" },
      finding.speedup > 1
        ? html("div", { class: "cost" }, html("b", {}, `${finding.speedup.toFixed(2)}×`), `${(finding.microseconds * finding.speedup).toFixed(1)} µs to ${finding.microseconds.toFixed(1)}`)
        : html("div", { class: "cost remark" }, html("b", {}, "Note")),
      html("div", {}, html("h3", {}, finding.title, place && html("code", {}, place)), html("p", {}, finding.evidence), faint(finding.remedy)),
    );
  return section("Findings", findings.length ? findings.map(entry) : faint("None. No change that warpsim has tried gains 3% or more."));
}

function breakdowns({ lines, instructions, arrays, total, guessed_arrays }, showLanes) {
  const views = [["Line", lines], ["Instruction", instructions], ["Array", arrays]].filter(([name]) => name !== "Line" || lines.some((part) => part.line != null));
  const holder = html("div", {});
  const choose = (position) => {
    const [title, parts] = views[position];
    const columns = [{ title, value: (part) => part.name, kind: "text" }, ...costColumns(total)];
    const guessed = title === "Array" && guessed_arrays && faint("Where the trace names no array, instructions whose addresses overlap are taken to share one.");
    holder.replaceChildren(table(columns, parts, { total, select: title === "Instruction" && showLanes }), outcomeLegend(), guessed || "");
  };
  const controls = html("div", { class: "controls" }, html("h2", {}, "Costs"), tabs(views.map(([name]) => `By ${name.toLowerCase()}`), choose));
  return instructions.length > 0 && html("section", { id: "costs" }, controls, holder);
}

function inFlight({ in_flight, period_cycles }) {
  const points = in_flight.map((sectors, period) => [(period + 0.5) * period_cycles, sectors]);
  const x = { title: "cycle", ticks: ticksUpTo(in_flight.length * period_cycles), show: count };
  const y = { title: "sectors that SMs await from L2", show: shortNumbers.format, exact: count };
  return section("Misses in flight", plot([{ name: "in flight", points, style: "area" }], x, y));
}

function warpTime({ warp_cycles: cycles }) {
  const causes = [["memory", "Waiting for memory"], ["mshrs", "Waiting for an MSHR"], ["barrier", "Waiting at barriers"], ["issue", "Issue and arithmetic"]];
  const draw = ([cause, name], row) => {
    const [share, y] = [ratio(cycles[cause], sum(Object.values(cycles))), 34 + 52 * row];
    return [
      label(0, y + 16, name, "", "start"),
      svg("rect", { x: 150, y, width: 370, height: 24, rx: 4, fill: "var(--rule)" }),
      svg("rect", { x: 150, y, width: 370 * share, height: 24, rx: 4, fill: "var(--stall)" }),
      label(578, y + 16, percent(share), "", "end"),
    ];
  };
  return section("Where the warps' time goes", svg("svg", { viewBox: "0 0 580 250", role: "img", "aria-label": "Shares of warp time" }, causes.map(draw)));
}

function missCurve(level, { actual, points }) {
  const placed = (all) => all.map((point) => [Math.log2(point.bytes), point.miss_ratio]);
  const shown = placed(points.filter((point) => point.bytes >= actual.bytes / 32));
  if (shown.length === 0) return null;
  const [first, last] = [Math.floor(shown[0][0]), Math.ceil(shown.at(-1)[0])];
  const x = { title: "size", ticks: Array.from({ length: last - first + 1 }, (_, n) => first + n), show: (power) => bytes(2 ** power) };
  const y = { title: "miss ratio", ticks: [0, 0.25, 0.5, 0.75, 1], show: (share) => `${100 * share}%`, exact: percent };
  const series = [{ name: "fully associative LRU", points: shown, style: "line" }, { name: `the real ${level}`, points: placed([actual]), style: "dots" }];
  return section(`${level} miss-ratio curve`, plot(series, x, y));
}

function kernelView(id, run) {
  const kernel = load(id);
  if (kernel.failure !== null) {
    return html("article", {}, html("h1", { title: kernel.name }, shorten(kernel.name, 160)), html("p", {}, `No answer: ${kernel.failure}`));
  }
  const { attribution, occupancy } = kernel;
  const isWhole = !kernel.traffic_missing;
  const tile = (value, name) => html("div", {}, html("b", {}, value), html("span", {}, name));
  const launch = `${counted(kernel.blocks, "block")} of ${counted(kernel.block.reduce((a, b) => a * b), "thread")} on ${run.gpu} (${run.basis})`;
  const header = html(
    "header",
    {},
    html("h1", { title: kernel.name }, shorten(kernel.name, 160)),
    faint(launch),
    kernel.extension && faint(kernel.extension),
    html(
      "div",
      { class: "tiles" },
      isWhole && tile(count(kernel.cycles), `cycles, ${kernel.microseconds.toFixed(2)} µs${kernel.cycles_guessed ? ", in part a guess" : ""}`),
      tile(count(kernel.warp_instructions), "warp instructions"),
      tile(`${Math.round(100 * occupancy.ratio)}%`, `occupancy, limited by ${occupancy.limited_by}`),
      [["load", kernel.global.load], ["store", kernel.global.store]].map(([name, kind]) => kind.requests > 0 && tile(percent(kind.efficiency), `${name} efficiency`)),
      isWhole && tile(bytes(kernel.dram.read_bytes + kernel.dram.write_bytes), "DRAM traffic"),
    ),
  );
  if (!isWhole) return html("article", {}, header, notes(kernel.notes));
  for (const parts of ["instructions", "lines", "arrays"]) attribution[parts] = attribution[parts].map(readPart);
  attribution.total = readPart(attribution.total);
  const [lanes, showLanes] = laneSection(attribution.instructions, attribution.findings, run);
  const annotate = (source, position) => {
    const parts = attribution.lines.filter((part) => part.source === position);
    return parts.length > 0 && annotatedSource(source, parts, attribution.total);
  };
  const curves = attribution.miss_curves;
  return html(
    "article",
    {},
    header,
    findingList(attribution.findings),
    section("Traffic", hierarchy(kernel, run)),
    sources.map(annotate),
    lanes,
    breakdowns(attribution, showLanes),
    html("div", { class: "pair" }, attribution.in_flight.length > 0 && inFlight(attribution), warpTime(kernel), curves && [missCurve("L1", curves.l1), missCurve("L2", curves.l2)]),
    notes(kernel.notes),
  );
}
