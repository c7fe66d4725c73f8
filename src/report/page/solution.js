// The solution of a run: as named coefficients, as images or as a line.

const FIELDS = { x: "Solution", truth: "Truth", x_std: "Standard deviation", resolution: "Resolution", recovered: "Recovered model" };
const DIGITS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// A pixel is two digits: one of 4096 levels from low to high. A masked one is two dots.
function unpack({ low, high, levels }) {
  const level = (i) => 64 * DIGITS.indexOf(levels[2 * i]) + DIGITS.indexOf(levels[2 * i + 1]);
  return indices(levels.length / 2).map((i) => (levels[2 * i] === "." ? NaN : low + ((high - low) * level(i)) / 4095));
}

function solutionImages(fields) {
  const { size, stretch, cell, cells } = fields.x;
  const [slices, rows, columns] = cells, range = (names) => names.flatMap((n) => [fields[n]?.low, fields[n]?.high]);
  const values = Object.entries(fields).map(([name, packed]) => [name, unpack(packed)]);
  const draw = (slice) => values.map(([name, all]) => image({
    title: FIELDS[name],
    note: cell.some((side) => side > 1) && `Means over ${cell.slice(size[0] > 1 ? 0 : 1).join(" × ")} unknowns`,
    values: all.slice(slice * rows * columns, (slice + 1) * rows * columns),
    range: range(name === "x" || name === "truth" ? ["x", "truth"] : [name]),
    rows, columns, stretch, size: size.slice(1),
  }));
  if (slices === 1) return { figures: draw(0) };

  const slider = html("input", { type: "range", max: slices - 1, value: slices >> 1 }), position = html("span", {});
  const holder = html("div", { style: "display: contents" });
  const update = () => {
    position.textContent = `${slider.value * cell[0]} of ${size[0]}`;
    holder.replaceChildren(...draw(Number(slider.value)));
  };
  slider.addEventListener("input", update);
  update();
  return { control: html("label", {}, "Slice", slider, position), figures: [holder] };
}

// A long vector comes as the mean and the extremes of runs of `cell` entries.
function lineSeries(name, line, more) {
  return line && { name, x: line.mean.map((_, i) => i * line.cell), y: line.mean, low: line.low, high: line.high, ...more };
}

const lineNote = (line) => line.cell > 1 && `Mean and range of each ${line.cell} entries`;

function solutionLines(lines) {
  const axes = { x: { label: "index", integer: true }, y: { label: "x" } };
  const spread = (sign) => lines.x.mean.map((value, i) => value + sign * 2 * lines.x_std.mean[i]);
  const band = lines.x_std && { low: spread(-1), high: spread(1) };
  const alone = (name) => lines[name] && curves({
    ...axes, title: FIELDS[name], note: lineNote(lines[name]), y: { label: name }, series: [lineSeries(name, lines[name])],
  });
  return [
    curves({
      ...axes, title: "Solution", note: band ? "With two standard deviations either way" : lineNote(lines.x),
      series: [lineSeries("solution", lines.x, band), lineSeries("truth", lines.truth, { dashed: true })],
    }),
    alone("resolution"), alone("recovered"),
  ];
}

function solutionCoefficients({ items, path }, run) {
  const axis = path && pathAxis(path.points);
  return [
    bars({
      title: "Coefficients", x: { label: "coefficient" },
      note: [items.length < run.n && `The ${items.length} largest of ${run.n}.`,
        known(items[0].std) && "Whiskers are two standard deviations."].filter((text) => text).join(" "),
      items: items.map((item) => ({ ...item, low: item.value - 2 * item.std, high: item.value + 2 * item.std })),
    }),
    path && curves({
      title: "Coefficient paths", note: path.series.length < run.n && `The ${path.series.length} largest at the choice`,
      x: AXES[axis], y: { label: "coefficient" }, mark: { x: run.choices[0][axis] },
      series: path.series.map((series) => ({ ...series, x: path.points.map((point) => point[axis]) })),
    }),
  ];
}

const pathAxis = (points) => Object.keys(AXES).find((axis) => points[0][axis] !== points.at(-1)[axis]);

function solutionFigures(run) {
  if (run.images) return solutionImages(run.images);
  if (run.coefficients) return { figures: solutionCoefficients(run.coefficients, run) };
  return { figures: run.lines ? solutionLines(run.lines) : [] };
}
