// Curves and bars, in Okabe and Ito's colours, which colour-blind readers can tell apart. Vermilion is kept
// for the choice.

const COLOURS = ["#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#222222", "#999999"];

function legend(series) {
  const entry = ({ name, colour }) => html("span", {}, html("i", { style: `background: ${colour}` }), name);
  return series.length > 1 && html("div", { class: "legend" }, series.map(entry));
}

function drawSeries({ points, colour, dots, dashed }, x, y) {
  const path = (list, key) => list.map((p) => `${x(p.x).toFixed(1)},${y(p[key]).toFixed(1)}`).join(" ");
  const banded = points.filter((p) => known(p.low) && known(p.high));
  const radius = points.length > 150 ? 1.3 : 2.4;
  return [
    svg("polygon", { class: "band", fill: colour, points: `${path(banded, "high")} ${path(banded.reverse(), "low")}` }),
    !dots && svg("polyline", { class: "curve", stroke: colour, "stroke-dasharray": dashed ? "5 3" : "none", points: path(points, "y") }),
    (dots || points.length <= 20) && points.map((p) => svg("circle", { cx: x(p.x), cy: y(p.y), r: radius, fill: colour })),
  ];
}

// A series is { name, x, y, low, high, details, dots, dashed }, with an array for each of the middle five.
// Points that the axes cannot show are left out, and a chart without any is not drawn.
function curves(chart) {
  const series = chart.series.filter((s) => s && s.y).map((s, index) => ({
    ...s,
    colour: COLOURS[index % COLOURS.length],
    dashed: s.dashed || index >= COLOURS.length,
    points: s.y
      .map((y, i) => ({ x: s.x[i], y, low: s.low?.[i], high: s.high?.[i], detail: s.details?.[i], name: s.name }))
      .filter((p) => fits(chart.x, p.x) && fits(chart.y, p.y)),
  })).filter((s) => s.points.length > 0);
  const points = series.flatMap((s) => s.points), height = 270;
  if (points.length === 0) return null;

  const x = scale(chart.x, points.map((p) => p.x), 64, WIDTH - 22);
  const y = scale(chart.y, points.flatMap((p) => [p.y, p.low, p.high]), height - 40, 8);
  const drawing = frame(height, x, y, series.map((s) => drawSeries(s, x, y)), choiceMark(x, y, chart.mark));
  return figure(chart, withTooltip(drawing, (left, top) => {
    const distance = (p) => Math.hypot(x(p.x) - left, y(p.y) - top);
    const p = points.reduce((best, other) => (distance(other) < distance(best) ? other : best));
    const range = known(p.low) && `from ${format(p.low, 4)} to ${format(p.high, 4)}`;
    return [p.name, p.detail, `${x.label}: ${format(p.x, 4)}`, `${y.label}: ${format(p.y, 4)}`, range];
  }), legend(series));
}

// An item is { name, value, low, high, truth }. The bars start at 0, or at 1 on a log axis.
function bars(chart) {
  const items = chart.items.filter((item) => fits(chart.x, item.value)), origin = chart.x.log ? 1 : 0;
  if (items.length === 0) return null;
  const pitch = items.length > 10 ? 15 : 24, bottom = 8 + pitch * items.length;
  const short = (name) => (name.length > 20 ? `${name.slice(0, 19)}…` : name);
  const margin = Math.max(64, 12 + 7.6 * extent(items.map(({ name }) => short(name).length))[1]);
  const x = scale(chart.x, [origin, ...items.flatMap((i) => [i.value, i.low, i.high, i.truth])], margin, WIDTH - 22);
  const y = Object.assign((row) => 8 + pitch * (row + 0.5), {
    start: 8, end: bottom, ticks: items.map(({ name }, value) => ({ value, text: short(name) })),
  });
  const bar = ({ value, low, high, truth }, row) => [
    svg("rect", { x: Math.min(x(origin), x(value)), width: Math.max(1, Math.abs(x(value) - x(origin))),
                  y: y(row - 0.32), height: 0.64 * pitch, fill: COLOURS[known(low) ? 4 : 0] }),
    known(low) && svg("line", { class: "whisker", x1: x(low), x2: x(high), y1: y(row), y2: y(row) }),
    known(truth) && svg("circle", { cx: x(truth), cy: y(row), r: 3, fill: COLOURS[1] }),
  ];
  return figure(chart, withTooltip(frame(bottom + 40, x, y, items.map(bar)), (_, top) => {
    const item = items[Math.floor((top - y.start) / pitch)];
    return item && [item.name, `${x.label}: ${format(item.value, 4)}`,
      known(item.low) && `from ${format(item.low, 4)} to ${format(item.high, 4)}`,
      known(item.truth) && `truth: ${format(item.truth, 4)}`];
  }));
}
