// Scales, ticks and the frame of a plot. An axis is { label, log, integer, tight }.

const WIDTH = 400;

function linearTicks(low, high, integer) {
  const rough = (high - low) / 6, unit = 10 ** Math.floor(Math.log10(rough));
  const step = Math.max(integer ? 1 : 0, unit * [1, 2, 5, 10].find((factor) => factor * unit >= rough));
  const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
  const digits = 2 + Math.ceil(Math.log10(Math.max(-low, high, step) / step));
  return indices(count).map((i) => (first + i) * step).map((value) => ({ value, text: format(value, digits) }));
}

function powerOfTen(exponent) {
  if (exponent === 0 || exponent === 1) return String(10 ** exponent);
  return "10" + String(exponent).replace(/./g, (c) => (c === "-" ? "⁻" : "⁰¹²³⁴⁵⁶⁷⁸⁹"[c]));
}

// Whole decades on a long axis, steps of 1, 2, 5 on a short one, and even steps within a decade.
function logTicks(low, high, integer) {
  const from = Math.floor(Math.log10(low)), to = Math.ceil(Math.log10(high)), span = Math.log10(high / low);
  if (span < 1) return linearTicks(low, high, integer);
  const exponents = indices(to - from + 1).map((i) => from + i), stride = Math.ceil((to - from) / 7);
  const ticks = span < 2.2
    ? exponents.flatMap((e) => [1, 2, 5].map((factor) => factor * 10 ** e)).map((value) => ({ value, text: format(value) }))
    : exponents.filter((e) => e % stride === 0).map((e) => ({ value: 10 ** e, text: powerOfTen(e) }));
  return ticks.filter(({ value }) => value >= low && value <= high);
}

const fits = (axis, value) => known(value) && (!axis.log || value > 0);

// Maps the values onto [start, end]. Anything beyond them, such as 0 on a log axis, lands on the edge.
function scale(axis, values, start, end) {
  const [warp, unwarp] = axis.log ? [Math.log10, (w) => 10 ** w] : [(v) => v, (w) => w];
  let [low, high] = extent(values.filter((value) => fits(axis, value)).map(warp));
  const flat = high - low <= 1e-9 * Math.max(Math.abs(low), axis.log ? 1 : 0);
  const margin = flat ? (axis.log ? 0.5 : Math.abs(low) / 2 || 1) : axis.tight ? 0 : (high - low) / 25;
  low -= margin;
  high += margin;
  const place = (value) => start + (end - start) * Math.min(1, Math.max(0, (warp(value) - low) / (high - low)));
  const ticks = (axis.log ? logTicks : linearTicks)(unwarp(low), unwarp(high), axis.integer);
  return Object.assign(place, { start, end, ticks, label: axis.label });
}

const caption = (x, y, anchor, text, more = {}) =>
  svg("text", { x, y, "text-anchor": anchor, "dominant-baseline": "middle", ...more }, text);

// A drawing of the given height: grid, then the contents, then ticks and labels from the scales.
function frame(height, x, y, ...contents) {
  const [top, bottom] = extent([y.start, y.end]);
  return svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, role: "img" },
    x.ticks.map(({ value }) => svg("line", { class: "grid", x1: x(value), x2: x(value), y1: top, y2: bottom })),
    y.ticks.map(({ value }) => svg("line", { class: "grid", y1: y(value), y2: y(value), x1: x.start, x2: x.end })),
    contents,
    svg("rect", { class: "frame", x: x.start, y: top, width: x.end - x.start, height: bottom - top }),
    x.ticks.map(({ value, text }) => caption(x(value), bottom + 12, "middle", text)),
    y.ticks.map(({ value, text }) => caption(x.start - 5, y(value), "end", text)),
    caption((x.start + x.end) / 2, bottom + 30, "middle", x.label),
    caption(-(top + bottom) / 2, 8, "middle", y.label, { transform: "rotate(-90)" }));
}

// A ring around the chosen point, or a rule through it when only x is known.
function choiceMark(x, y, mark) {
  if (!mark || !known(mark.x)) return null;
  if (!known(mark.y)) return svg("line", { class: "choice", x1: x(mark.x), x2: x(mark.x), y1: y.start, y2: y.end });
  return ["halo", "choice"].map((kind) => svg("circle", { class: kind, cx: x(mark.x), cy: y(mark.y), r: 6 }));
}
