// The page of `tikho bench`, drawn from the lines of bench.csv.

function parseCsv(lines) {
  const fields = (line) => [...`${line},`.matchAll(/(?:"((?:[^"]|"")*)"|([^,]*)),/g)]
    .map(([, quoted, plain]) => plain ?? quoted.replaceAll('""', '"'));
  const [names, ...rows] = lines.map(fields);
  return rows.map((row) => Object.fromEntries(names.map((name, i) => [name, row[i]])));
}

function grouped(rows, key) {
  const groups = new Map();
  for (const row of rows) (groups.get(key(row)) ?? groups.set(key(row), []).get(key(row))).push(row);
  return [...groups];
}

// The median and the extremes of a quantity over some cases.
function spread(rows, quantity) {
  const sorted = rows.map(quantity).filter(known).sort((a, b) => a - b), middle = (sorted.length - 1) / 2;
  return { value: (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2, low: sorted[0], high: sorted.at(-1) };
}

const column = (name) => (row) => parseFloat(row[name]);
const contender = (row) => `${row.method}, ${row.rule}`;
const excess = (row) => parseFloat(row.error) / parseFloat(row.best_error);

function ranking(rows, title, x, quantity) {
  const items = grouped(rows, contender).map(([name, cases]) => ({ name, ...spread(cases, quantity) }));
  return bars({ title, note: "Median and range over the cases", x, items });
}

// Curves against the unknowns, or bars when there is only one size.
function bySize(rows, title, label, quantity) {
  if (grouped(rows, column("n")).length === 1) return ranking(rows, title, { label }, quantity);
  const series = grouped(rows, contender).map(([name, cases]) => {
    const sizes = grouped(cases, column("n")).sort(([a], [b]) => a - b);
    return { name, x: sizes.map(([n]) => n), y: sizes.map(([, draws]) => spread(draws, quantity).value) };
  });
  const x = { label: "unknowns", log: true, integer: true }, y = valueAxis(label, series.flatMap((s) => s.y));
  return curves({ title, note: "Median over the draws", x, y, series });
}

const problemFigures = (rows) => figureGrid(
  ranking(rows, "Error over the best on the grid", { label: "ratio", log: true }, excess),
  bySize(rows, "Error against the truth", "error", column("error")),
  bySize(rows, "Time to solve", "seconds", column("solve_seconds")));

function standings(rows) {
  const line = ([name, cases]) => {
    const ratio = spread(cases, excess), count = (test) => String(cases.filter(test).length);
    return [name, String(cases.length), format(ratio.value), format(ratio.high), count((row) => excess(row) > 2),
      count((row) => row.status === "unconverged"), format(spread(cases, column("solve_seconds")).value),
      format(spread(cases, column("peak_memory_mb")).high)];
  };
  const headings = ["method, rule", "cases", "median error over best", "worst", "over 2×", "unconverged", "median seconds", "most MiB"];
  return table(headings, grouped(rows, contender).map(line));
}

function showStudy({ command, lines }) {
  const rows = parseCsv(lines), solved = rows.filter((row) => row.status !== "refused");
  const refusals = grouped(rows.filter((row) => row.status === "refused"), (row) => `${contender(row)}: ${row.message}`);
  show("Comparison",
    html("p", { class: "answer" }, `${solved.length} of ${rows.length} cases were solved.`),
    refusals.map(([text, refused]) => html("p", { class: "warning" }, `${refused.length} refused for ${text}`)),
    standings(solved),
    grouped(solved, (row) => row.problem).map(([problem, own]) => [html("h2", {}, problem), problemFigures(own)]),
    html("h2", {}, "This run"),
    html("pre", {}, command));
}
