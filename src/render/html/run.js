// A trace's launches, ranked, and the chosen one in full.

function runView(run) {
  if (run.kernels.length === 1) return kernelView(run.kernels[0].id, run);
  const [list, chosen] = [html("div", {}), html("div", {})];
  let current = run.kernels.reduce((longest, kernel) => (kernel.microseconds > longest.microseconds ? kernel : longest), run.kernels[0]);
  const longest = current?.microseconds;
  const select = (kernel) => chosen.replaceChildren(kernelView((current = kernel).id, run));
  const columns = [
    { title: "#", value: (kernel) => kernel.index },
    { title: "Kernel", value: (kernel) => kernel.name, kind: "text" },
    { title: "Cycles", value: (kernel) => kernel.cycles, show: (cycles, kernel) => (kernel.cycles_guessed ? "~" : "") + count(cycles) },
    { title: "Share", value: (kernel) => kernel.microseconds, show: (time) => [percent(ratio(time, run.microseconds)), bar([[ratio(time, longest), "accent"]])] },
    { title: "Efficiency", value: (kernel) => kernel.efficiency || null, show: percent },
    missColumn("L1 misses", (kernel) => kernel.l1),
    { title: "DRAM", value: (kernel) => kernel.dram, show: bytes },
    { title: "Main finding", value: (kernel) => kernel.finding, kind: "text" },
  ];
  const filter = (text) => {
    const kernels = run.kernels.filter((kernel) => kernel.name.toLowerCase().includes(text.toLowerCase()));
    list.replaceChildren(kernels.length ? table(columns, kernels, { select, current, sortBy: "Cycles", kind: "short" }) : faint("No kernel has that in its name."));
  };
  filter("");
  if (current) select(current);
  const title = `${counted(run.kernels.length, "kernel")} on ${run.gpu}: ${count(run.cycles)} cycles, ${run.microseconds.toFixed(2)} µs`;
  const search = html("input", { type: "search", placeholder: "Filter by name", "aria-label": "Filter by name", input: () => filter(search.value) });
  return html("div", {}, html("section", { id: "kernels" }, html("div", { class: "controls" }, html("h2", {}, title), search), run.extension && faint(run.extension), list), chosen);
}

function drawRunPage(run) {
  show(run.kernels.length === 1 ? run.kernels[0].name : counted(run.kernels.length, "kernel"), runView(run));
}
