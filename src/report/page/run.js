// The page of one run. Plots are of the first target.

const AXES = { alpha: { label: "α", log: true }, rank: { label: "rank", integer: true }, steps: { label: "steps", log: true, integer: true } };

function describePoint({ alpha, rank, steps }) {
  if (steps !== null) return `${steps} gradient steps`;
  const damping = `α = ${format(alpha)}`;
  if (rank === null) return alpha > 0 ? damping : `${damping} (least squares)`;
  return alpha > 0 ? `${damping} and rank ${rank}` : `rank ${rank}`;
}

function answer(run) {
  const choice = run.choices[0];
  if (!choice) return `Nothing was chosen among ${run.point_count} grid points.`;
  const how = run.point_count > 1 ? `chosen by the rule ${run.rule} among ${run.point_count} grid points` : "as given";
  const own = run.own_alphas && `Each target has its own alphas, by the rule ${run.rule}`;
  const whose = run.targets > 1 ? ` This page shows ${choice.name ?? "the first"} of ${run.targets} targets.` : "";
  const [head, tail] = own ? [own, ""] : [describePoint(choice), `, ${how}`];
  return [html("b", {}, head), `${tail}.${choice.converged ? "" : " It did not converge."}${whose}`];
}

function facts(run) {
  const { residual_norm, solution_norm, dof, noise_std, chi_squared, intercept, error, penalty_weights } = run.choices[0] ?? {};
  const numbers = [["residual norm", residual_norm], ["solution norm", solution_norm], ["degrees of freedom", dof],
    ["noise deviation", noise_std], ["χ² per degree of freedom", chi_squared],
    ["intercept", intercept || NaN], ["error against the truth", error]];
  const entries = [
    ...numbers.filter(([, value]) => known(value)).map(([name, value]) => [name, format(value, 4)]),
    ...(penalty_weights ? [["penalty weights", penalty_weights.map((weight) => format(weight, 4)).join(", ")]] : []),
    ["matrix", `${run.m} × ${run.n}`],
    ["method", run.iterations ? `${run.method}, ${run.iterations} iterations` : run.method],
  ];
  return html("dl", { class: "facts" }, entries.map(([name, text]) => html("div", {}, html("dt", {}, name), html("dd", {}, text))));
}

// The sweep as one object for each point, and the line through the choice along each axis that varies.
function sweepLines({ sweep, choices }) {
  const points = sweep.points.map((point, i) =>
    ({ ...point, ...Object.fromEntries(Object.entries(sweep.columns).map(([name, values]) => [name, values[i]])) }));
  const axes = Object.keys(AXES), choice = choices[0] ?? points[points.length >> 1];
  // A refined alpha lies between grid points.
  const pivot = { ...choice, alpha: (points.find((point) => point.alpha >= choice.alpha) ?? points.at(-1)).alpha };
  const along = (axis) => points.filter((point) => axes.every((other) => other === axis || point[other] === pivot[other]));
  return { points, lines: axes.map((axis) => ({ axis, points: along(axis) })).filter((line) => line.points.length > 1) };
}

// Where a curve of ascending points passes x.
function markOn(points, axis, name, x) {
  const i = points.findIndex((point) => point[axis] >= x), after = points[i], before = points[i - 1];
  if (!before || after[axis] === x) return { x, y: after?.[name] };
  return { x, y: before[name] + ((after[name] - before[name]) * (x - before[axis])) / (after[axis] - before[axis]) };
}

// Logarithmic for positive values that span a decade.
function valueAxis(label, values) {
  const [low, high] = extent(values.filter(known));
  return { label, log: low > 0 && high > 10 * low };
}

// One quantity along a line of the sweep. Points that did not converge are not joined to the rest.
// Those that the search did not need have null there, and may have estimates.
function sweepCurve(title, name, { axis, points }, chosen) {
  const series = (label, converged) => {
    const part = points.filter((point) => point.converged === converged);
    return { name: label, x: part.map((point) => point[axis]), y: part.map((point) => point[name]), dots: converged === 0, dashed: converged === null };
  };
  return curves({
    title, x: AXES[axis], y: valueAxis(name, points.map((point) => point[name])),
    series: [series(name, 1), series("not converged", 0), series("not needed, estimated", null)], mark: chosen && markOn(points, axis, name, chosen[axis]),
  });
}

function choiceFigures(run) {
  const { points, lines } = sweepLines(run), chosen = run.choices[0], shown = run.score ?? "residual_norm";
  if (lines.length === 0) return [];
  const title = run.score ? `The rule: ${run.score}` : "Residual norm", column = (name) => lines[0].points.map((point) => point[name]);
  return [
    ...lines.map((line) => sweepCurve(title, shown, line, chosen)),
    lines.length > 1 && heatMap({
      title: "α × rank", note: shown, x: AXES.alpha, y: AXES.rank, value: valueAxis(shown, run.sweep.columns[shown]),
      cells: points.map((point) => ({ x: point.alpha, y: point.rank, value: point[shown] })),
      mark: chosen && { x: chosen.alpha, y: chosen.rank },
    }),
    curves({
      title: "L-curve", x: { label: "residual norm", log: true }, y: { label: "solution norm", log: true },
      series: [{ x: column("residual_norm"), y: column("solution_norm"), details: lines[0].points.map(describePoint) }],
      mark: chosen && { x: chosen.residual_norm, y: chosen.solution_norm },
    }),
    sweepCurve("Error against the truth", "error", lines[0], chosen),
  ];
}

function spectrumFigures({ index, sigma, beta, filter, ritz }) {
  const x = { label: ritz ? "index of Ritz value" : "index", integer: true, log: index.at(-1) > 300 };
  const size = beta?.map(Math.abs), note = ritz && "Ritz values of the iteration, not singular values of A";
  const mark = filter && { x: index[filter.findIndex((factor) => factor < 0.5)] };
  return [
    curves({
      title: "Picard plot", note: note || "Noise in β reaches x multiplied by 1/σ", x, y: { label: "magnitude", log: true }, mark,
      series: [{ name: "σ", y: sigma }, { name: "|β|", y: size, dots: true },
        { name: "|β| / σ", y: size?.map((value, i) => value / sigma[i]), dots: true },
        { name: "amplification 1/σ", y: sigma?.map((value) => 1 / value), dashed: true }].map((series) => ({ ...series, x: index })),
    }),
    curves({ title: "Filter factors", note, x, y: { label: "filter factor" }, mark, series: [{ x: index, y: filter }] }),
  ];
}

function runFigures(run) {
  const { residual, history, seconds } = run, phases = Object.entries(seconds).filter(([name]) => name !== "total");
  return [
    residual && curves({
      title: "Residuals", note: lineNote(residual), x: { label: "row", integer: true }, y: { label: "b − A x" },
      series: [lineSeries("residual", residual, { dots: residual.cell === 1 })],
    }),
    curves({
      title: "Convergence", x: { label: "iteration", integer: true }, y: { label: "estimated error", log: true },
      series: [{ x: history.iteration, y: history.error }],
    }),
    bars({
      title: "Time by phase", x: { label: "seconds" }, items: phases.map(([name, value]) => ({ name, value })),
      note: `${format(seconds.total)} s in all; processes: ${run.processes}, of at most ${format(run.peak_memory_mb)} MiB`,
    }),
  ];
}

function choiceTables({ choices, targets, own_alphas }) {
  const row = (choice, i) => [choice.name ?? String(i), own_alphas ? "see alphas.npy" : describePoint(choice), format(choice.residual_norm, 4), format(choice.dof)];
  return [
    table(["other rule", "would choose"], Object.entries(choices[0]?.picks ?? {}).map(([rule, point]) => [rule, describePoint(point)])),
    targets > 1 && table([choices.length < targets ? `first ${choices.length} targets` : "target", "choice", "residual norm", "dof"], choices.map(row)),
  ];
}

function showRun(run) {
  const solution = solutionFigures(run);
  show(run.title,
    html("p", { class: "answer" }, answer(run)),
    facts(run),
    run.warnings.map(({ text }) => html("p", { class: "warning" }, text)),
    solution.control,
    figureGrid(solution.figures, choiceFigures(run), spectrumFigures(run.spectrum), runFigures(run)),
    choiceTables(run),
    html("h2", {}, "This run"),
    [run.command, run.reason, run.notes].map((text) => text && html("pre", {}, text)));
}
