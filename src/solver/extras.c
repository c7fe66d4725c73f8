/* What the chosen regularisation says beyond x: error bars, a recovered model, and an ensemble of refits. */
#include "routes/sampled_spread.h"
#include "solver/solver.h"

/* A target has converged only if all that was asked for it has. */
static void fall_short(solver *s, int64_t target, const char *code, const char *text)
{
  tikho_choice *c = &s->sweep.choices[target];
  if (c->converged) s->sweep.findings[target] |= EXTRA_UNCONVERGED;
  c->converged = false;
  warn(s, code, "%s; allow more iterations, a larger alpha or a looser tolerance", text);
}

/* Turns the variance v of y, for unit noise, into the deviation of x; and v's error into that deviation's. */
static void to_deviations(const solver *s, block *variance, block *error)
{
  const problem *p = &s->problem;
  for (int64_t j = 0; j < variance->rows->count; j++)
    for (int64_t t = 0; t < variance->width; t++) {
      const double unit = s->sweep.choices[t].noise_std *
                          (p->column_scale.values ? p->column_scale.values[j] : 1) / p->matrix_scale;
      const double root = sqrt(fmax(0, block_row(variance, j)[t]));
      block_row(variance, j)[t] = unit * root;
      if (error->values) block_row(error, j)[t] *= root > 0 ? unit / (2 * root) : 0;
    }
}

static PetscErrorCode uncertainty(solver *s)
{
  sweep *w = &s->sweep;
  fit *f = s->fit;
  const int64_t count = w->result.targets;
  const bool exact = f->methods->spread && f->complete;
  SCRATCH(tikho_point, points, count);
  for (int64_t t = 0; t < count; t++) points[t] = solver_point(s, w->choices[t].point);
  block *blocks[] = {&w->x_std, &w->resolution, &w->x_std_error, &w->resolution_error};
  const bool truncated = points[0].rank != TIKHO_UNSET;
  for (int i = 0; i < (exact || truncated ? 2 : 4); i++)
    TRY(block_create(s->in.A->columns, count, blocks[i]));
  if (exact || truncated) {
    TRY(f->methods->spread(f, count, points, &w->x_std, &w->resolution));
  } else {
    bool converged;
    TRY(sampled_spread(&s->problem.e, &s->plan.demand, count, points,
                       &(spread_estimate){w->x_std, w->resolution, w->x_std_error, w->resolution_error},
                       &converged));
    for (int64_t t = 0; !converged && t < count; t++)
      fall_short(s, t, "probes_unconverged",
                 "the probes for the uncertainty did not converge, so it is likely too small");
    if (!converged && !s->options.max_iterations) w->retry = s->plan.fallback;
  }
  to_deviations(s, &w->x_std, &w->x_std_error);
  return OK;
}

static PetscErrorCode recover(solver *s)
{
  sweep *w = &s->sweep;
  const int64_t count = w->result.targets;
  SCRATCH(int64_t, columns, count);
  SCRATCH(tikho_point, points, count);
  for (int64_t t = 0; t < count; t++) columns[t] = s->problem.targets, points[t] = w->choices[t].point;
  const selection wanted = {count, columns, points};
  TRY(block_create(s->in.A->columns, count, &w->recovered));
  SCRATCH(bool, converged, count);
  TRY(solver_solve(s, &wanted, &w->recovered, converged, NULL, NULL));
  for (int64_t t = 0; t < count; t++)
    if (!converged[t]) fall_short(s, t, "recovery_unconverged", "the recovered model did not converge");
  solver_leave(s, &w->recovered);
  return OK;
}

/* out(:, j) = from(:, 0) + level from(:, first + j) */
static void perturb(const block *from, int64_t first, double level, block *out)
{
  for (int64_t i = 0; i < from->rows->count; i++)
    for (int64_t j = 0; j < out->width; j++)
      block_row(out, i)[j] = block_row(from, i)[0] + level * block_row(from, i)[first + j];
}

static void sample_deviations(const block *members, block *out)
{
  for (int64_t i = 0; i < members->rows->count; i++) {
    const double *x = block_row(members, i), count = (double)members->width;
    double mean = 0, square = 0;
    for (int64_t j = 0; j < members->width; j++) mean += x[j] / count;
    for (int64_t j = 0; j < members->width; j++) square += (x[j] - mean) * (x[j] - mean);
    out->values[i] = sqrt(square / (count - 1));
  }
}

/* The solutions for unit noise came from the same reduction; they are scaled now that the noise level is
 * known. */
static PetscErrorCode ensemble(solver *s)
{
  sweep *w = &s->sweep;
  const problem *p = &s->problem;
  const int64_t members = s->options.ensemble, first = problem_first_noise_column(p);
  const double level = w->choices[0].noise_std / p->data_scale;
  SCRATCH(int64_t, columns, members + 1);
  SCRATCH(tikho_point, points, members + 1);
  SCRATCH_BLOCK(parts, s->in.A->columns, members + 1);
  for (int64_t j = 0; j <= members; j++) columns[j] = j ? first + j - 1 : 0, points[j] = w->choices[0].point;
  const selection linear = {members + 1, columns, points};
  SCRATCH(bool, converged, members + 1);
  TRY(solver_bounded(s) ? solver_expand(s, &linear, &parts, converged)
                        : solver_solve(s, &linear, &parts, converged, NULL, NULL));
  TRY(block_create(parts.rows, members, &w->ensemble));
  perturb(&parts, 1, level, &w->ensemble);

  if (solver_bounded(s)) {
    SCRATCH_BLOCK(noisy, p->e.B.rows, members);
    perturb(&p->e.B, first, level, &noisy);
    for (int64_t j = 0; j < members; j++) columns[j] = j;
    TRY(solver_finish(s, &noisy, &(selection){members, columns, points}, &w->ensemble, converged + 1, NULL,
                      NULL));
  }
  for (int64_t j = 1; j <= members; j++)
    if (!converged[j]) fall_short(s, 0, "ensemble_unconverged", "a refit of the ensemble did not converge");
  solver_leave(s, &w->ensemble);
  TRY(block_create(parts.rows, 1, &w->ensemble_std));
  sample_deviations(&w->ensemble, &w->ensemble_std);
  return OK;
}

PetscErrorCode extras_compute(solver *s)
{
  if (!s->sweep.choices) return OK;
  const bool noise_known = !isnan(s->sweep.choices[0].noise_std);
  if ((s->options.uncertainty || s->options.ensemble) && !noise_known)
    warn(s, "noise_unknown",
         "the fit leaves no residual to estimate the noise from, so there are no error bars; give "
         "--noise-std");
  if (s->options.uncertainty) TRY(uncertainty(s));
  if (s->in.model.values) TRY(recover(s));
  return s->options.ensemble && noise_known ? ensemble(s) : OK;
}
