// Images and heat maps, on a colour scale that also runs from dark to light.

const SHADES = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]]; // viridis
const MAP_RIGHT = WIDTH - 72;

function shade(fraction) {
  const position = fraction * (SHADES.length - 1), i = Math.min(Math.floor(position), SHADES.length - 2);
  return SHADES[i].map((from, c) => Math.round(from + (position - i) * (SHADES[i + 1][c] - from)));
}

// level is a scale onto [0, 1].
function colourBar(level, top, bottom) {
  const steps = 64, step = (bottom - top) / steps, left = MAP_RIGHT + 8;
  const stripe = (i) =>
    svg("rect", { x: left, width: 10, y: bottom - (i + 1) * step, height: step, fill: `rgb(${shade(i / (steps - 1))})` });
  return [
    svg("g", { class: "cells" }, indices(steps).map(stripe)),
    level.ticks.map(({ value, text }) => caption(left + 14, bottom - level(value) * (bottom - top), "start", text)),
  ];
}

function picture(values, rows, columns, level) {
  const canvas = html("canvas", { width: columns, height: rows }), pixels = new ImageData(columns, rows);
  values.forEach((value, i) => known(value) && pixels.data.set([...shade(level(value)), 255], 4 * i));
  canvas.getContext("2d").putImageData(pixels, 0, 0);
  return canvas.toDataURL();
}

// rows x columns values, row-major, that stand for size[0] x size[1] cells, each `stretch` times as high as wide.
// `range` fixes the colours.
function image(chart) {
  const { values, rows, columns, size, stretch } = chart, left = 40, side = MAP_RIGHT - left;
  const bottom = 8 + side * Math.min(1.2, Math.max(0.25, (stretch * size[0]) / size[1]));
  const x = scale({ tight: true, integer: true }, [0, size[1]], left, MAP_RIGHT);
  const y = scale({ tight: true, integer: true }, [0, size[0]], 8, bottom);
  const level = scale({ tight: true }, chart.range, 0, 1);
  const drawing = frame(bottom + 22, x, y, colourBar(level, 8, bottom), svg("image", {
    x: left, y: 8, width: side, height: bottom - 8, preserveAspectRatio: "none", href: picture(values, rows, columns, level),
  }));
  return figure(chart, withTooltip(drawing, (across, down) => {
    const u = (across - left) / side, v = (down - 8) / (bottom - 8);
    if (Math.min(u, v) < 0 || Math.max(u, v) >= 1) return null;
    const value = values[Math.floor(v * rows) * columns + Math.floor(u * columns)];
    return [`row ${Math.floor(v * size[0])}, column ${Math.floor(u * size[1])}`, known(value) ? format(value) : "masked"];
  }));
}

// Each value's cell on a scale reaches halfway to its neighbours.
function cellEdges(values, place) {
  const sorted = [...new Set(values)].sort((a, b) => a - b), centres = sorted.map(place);
  const edges = [place.start, ...centres.slice(1).map((centre, i) => (centre + centres[i]) / 2), place.end];
  return new Map(sorted.map((value, i) => [value, extent([edges[i], edges[i + 1]])]));
}

// cells are { x, y, value }; chart.value is the axis of the colours.
function heatMap(chart) {
  const cells = chart.cells.filter((c) => fits(chart.x, c.x) && fits(chart.value, c.value)), height = 270;
  if (cells.length === 0) return null;
  const all = (key) => cells.map((cell) => cell[key]);
  const x = scale(chart.x, all("x"), 56, MAP_RIGHT), y = scale(chart.y, all("y"), height - 40, 8);
  const level = scale({ ...chart.value, tight: true }, all("value"), 0, 1);
  const across = cellEdges(all("x"), x), down = cellEdges(all("y"), y);
  const tile = (cell) => {
    const [left, right] = across.get(cell.x), [top, bottom] = down.get(cell.y);
    return svg("rect", { x: left, y: top, width: right - left, height: bottom - top, fill: `rgb(${shade(level(cell.value))})` });
  };
  const drawing = frame(height, x, y, svg("g", { class: "cells" }, cells.map(tile)),
    colourBar(level, y.end, y.start), choiceMark(x, y, chart.mark));
  const within = ([low, high], position) => position >= low && position <= high;
  return figure(chart, withTooltip(drawing, (left, top) => {
    const cell = cells.find((c) => within(across.get(c.x), left) && within(down.get(c.y), top));
    return cell && [`${x.label}: ${format(cell.x, 4)}`, `${y.label}: ${cell.y}`, `${level.label}: ${format(cell.value, 4)}`];
  }));
}
