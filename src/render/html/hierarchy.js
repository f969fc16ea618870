// The memory hierarchy, with the bytes that cross each edge.

function hierarchy(kernel, run) {
  const { global, local, l1, l2, dram, shared, occupancy } = kernel;
  const moved = (kinds) => sum(kinds.map((kind) => kind.bytes_moved));
  const l1Lookups = Object.fromEntries(OUTCOMES.map((name) => [name, l1.load[name] + l1.local_load[name] + l1.texture_load[name]]));
  const asked = [moved([global.load, global.prefetch, global.bulk_load, global.texture_load, local.load]), moved([global.store, global.atomic, global.bulk_store, global.surface_store, local.store])];
  const busy = ratio(dram.read_bytes + dram.write_bytes, kernel.microseconds * run.dram_bytes_per_microsecond);
  // Each level but the first has the bytes read from it and written to it.
  const levels = [
    { name: "Warps", size: counted(kernel.accesses.requests, "request"), lines: [`${count(kernel.accesses.lane_accesses)} lane accesses`, `${percent(kernel.accesses.efficiency)} of bytes used`] },
    occupancy.l1_bytes > 0 && { name: "L1", size: `${bytes(occupancy.l1_bytes)} in each SM`, lookups: l1Lookups, traffic: asked },
    run.l2_bytes > 0 && { name: "L2", size: bytes(run.l2_bytes), lookups: l2.read, traffic: [l1.read_sectors * run.sector, (l1.write_sectors + l1.atomic_sectors) * run.sector] },
    { name: "DRAM", size: `${percent(busy)} of peak bandwidth`, lines: [`${percent(ratio(dram.row_hits, dram.row_hits + dram.row_misses))} row hits`], traffic: [dram.read_bytes, dram.write_bytes] },
  ].filter(Boolean);
  const [width, boxWidth, boxHeight] = [1160, 186, 138];
  const pitch = (width - 2 - boxWidth) / (levels.length - 1);
  const heaviest = most(levels.flatMap((level) => level.traffic ?? []));

  const arrow = (from, to, y, amount, text, textY) => {
    const [thickness, back] = [amount ? 1.5 + 16 * ratio(amount, heaviest) : 1, Math.sign(from - to) * 12];
    const paint = { fill: amount ? "var(--faint)" : "var(--rule)" };
    const [shaft, head] = [thickness / 2, thickness / 2 + 4];
    return [
      svg("path", { d: `M${from},${y - shaft}H${to + back}V${y - head}L${to},${y}L${to + back},${y + head}V${y + shaft}H${from}Z`, ...paint }),
      label((from + to) / 2, textY, `${bytes(amount)} ${text}`, amount ? "" : "faint"),
    ];
  };
  const outcomeRows = (level, x) =>
    OUTCOMES.map((name, row) => {
      const [share, y] = [ratio(level[name], lookups(level)), 76 + 22 * row];
      return [
        label(x + 12, y, name, "faint", "start"),
        svg("rect", { x: x + 64, y: y - 9, width: 62, height: 9, rx: 2, fill: "var(--rule)" }),
        svg("rect", { x: x + 64, y: y - 9, width: 62 * share, height: 9, rx: 2, fill: `var(--${name})` }, svg("title", {}, counted(level[name], "sector"))),
        label(x + boxWidth - 10, y, percent(share), "", "end"),
      ];
    });
  const draw = (level, position) => {
    const x = 1 + position * pitch;
    const [near, far, middle] = [x - pitch + boxWidth + 6, x - 6, x + boxWidth / 2];
    return [
      svg("rect", { class: "box", x, y: 1, width: boxWidth, height: boxHeight, rx: 8 }),
      label(middle, 27, level.name, "name"),
      label(middle, 46, level.size, "faint"),
      level.lookups ? outcomeRows(level.lookups, x) : level.lines.map((line, row) => label(middle, 87 + 22 * row, line)),
      level.traffic && [arrow(far, near, 52, level.traffic[0], "read", 30), arrow(near, far, 90, level.traffic[1], "written", 121)],
    ];
  };
  const banks = shared.requests > 0 && [
    svg("path", { d: `M${boxWidth / 2},${boxHeight + 1}V168H${boxWidth + 40}`, fill: "none", stroke: "var(--faint)", "stroke-width": 1.5 }),
    svg("rect", { class: "box", x: boxWidth + 40, y: 151, width: 640, height: 34, rx: 8 }),
    label(boxWidth + 54, 173, "Shared memory", "name", "start"),
    label(boxWidth + 666, 172, `${counted(shared.requests, "request")} in ${counted(shared.wavefronts, "wavefront")}, ${count(shared.conflicts)} from conflicts`, "", "end"),
  ];
  const attributes = { viewBox: `0 0 ${width} ${banks ? 187 : boxHeight + 2}`, role: "img", "aria-label": "The memory hierarchy and its traffic" };
  return html("div", { class: "wide" }, svg("svg", attributes, levels.map(draw), banks));
}
