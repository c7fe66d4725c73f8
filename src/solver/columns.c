/* The sweep as the user sees it: named columns, in the user's units and order of points. */
#include "solver/solver.h"

void columns_destroy(sweep *w)
{
  for (int i = 0; i < w->result.column_count; i++) free_scratch(&w->columns[i].values);
  w->result.column_count = 0;
}

/* One target's part of a column, which is made on first use. */
static PetscErrorCode column(sweep *w, const char *name, int64_t target, double **out)
{
  int i = 0;
  while (i < w->result.column_count && strcmp(w->columns[i].name, name) != 0) i++;
  if (i == w->result.column_count) {
    double *values;
    NEW(values, w->result.swept_targets * w->grid.count);
    w->columns[w->result.column_count++] = (tikho_column){name, values};
  }
  *out = (double *)w->columns[i].values + target * w->grid.count;
  return OK;
}

/* Shows scale * value + offset, or with `root` the value's square root in its place. No values are NaN. */
static PetscErrorCode record(sweep *w, const char *name, int64_t target, const double *values, bool root,
                             double scale, double offset)
{
  double *out;
  TRY(column(w, name, target, &out));
  for (int64_t i = 0; i < w->grid.count; i++)
    out[w->grid.place[i]] = values ? scale * (root ? sqrt(values[i]) : values[i]) + offset : NAN;
  return OK;
}

PetscErrorCode columns_record_curve(solver *s, int64_t target, const curve *c)
{
  TRY(record(&s->sweep, "residual_norm", target, c->values[RESIDUAL], true, s->problem.data_scale, 0));
  TRY(record(&s->sweep, "solution_norm", target, c->values[PENALTY], true, problem_penalty_unit(&s->problem),
             0));
  TRY(record(&s->sweep, "dof", target, c->values[DOF], false, 1, c->intercept));
  return record(&s->sweep, "converged", target, c->values[CONVERGED], false, 1, 0);
}

PetscErrorCode columns_record_scores(solver *s, int64_t target, const rule *r, const double *scores)
{
  const double units[] = {[PLAIN_NUMBER] = 1,
                          [DATA_SQUARED] = s->problem.data_scale * s->problem.data_scale,
                          [SOLUTION_SQUARED] = problem_penalty_unit(&s->problem)};
  return record(&s->sweep, r->name, target, scores, r->unit == SOLUTION_SQUARED, units[r->unit], 0);
}

void columns_mark_unconverged(solver *s, int64_t target, int64_t point)
{
  const tikho_column *c = s->sweep.columns;
  while (strcmp(c->name, "converged") != 0) c++;
  double *converged = (double *)c->values + target * s->sweep.grid.count + point;
  if (*converged == 1)
    warn(s, "solutions_unconverged",
         "the solutions at some points fell short when they were formed, and are marked as not converged");
  *converged = 0;
}

/* ---- Errors against the truth ---- */

/* The errors of the listed points of the grid, by forming each solution. Under bounds, if there are
 * outcomes. */
static PetscErrorCode expand_points(solver *s, int64_t target, int64_t count, const int64_t *indices,
                                    bounded_outcome *outcomes)
{
  const grid *g = &s->sweep.grid;
  const int64_t batch = min64(count, batch_width(s->in.A));
  SCRATCH(int64_t, targets, batch + 1);
  SCRATCH(tikho_point, points, batch + 1);
  SCRATCH(double, errors, batch + 1);
  SCRATCH(bool, converged, batch + 1);
  for (int64_t first = 0; first < count; first += batch) {
    const selection wanted = {min64(batch, count - first), targets, points};
    for (int64_t j = 0; j < wanted.count; j++)
      targets[j] = target, points[j] = g->shown[g->place[indices[first + j]]];
    SCRATCH_BLOCK(X, s->in.A->columns, wanted.count);
    TRY(outcomes ? solver_solve(s, &wanted, &X, converged, outcomes + first, NULL)
                 : solver_expand(s, &wanted, &X, converged));
    for (int64_t j = 0; outcomes && j < wanted.count; j++) outcomes[first + j].converged = converged[j];
    if (!s->in.truth.values) continue;
    outcomes ? solver_leave(s, &X) : problem_leave(&s->problem, &X);
    double *out;
    TRY(solver_errors(s, targets, &X, errors));
    TRY(column(&s->sweep, "error", target, &out));
    for (int64_t j = 0; j < wanted.count; j++) out[g->place[indices[first + j]]] = errors[j];
  }
  return OK;
}

PetscErrorCode columns_record_errors(solver *s, table *t)
{
  const block *truth = &s->in.truth;
  SCRATCH(double, squares, truth->width);
  SCRATCH(int64_t, missing, t->point_count);
  TRY(block_dots(truth, truth, squares));
  for (int64_t row = 0; row < t->targets; row++) {
    const int64_t target = t->first_target + row;
    const double *errors = table_row(t, ERROR, row), size = sqrt(squares[truth->width > 1 ? target : 0]);
    TRY(record(&s->sweep, "error", target, errors, true,
               s->problem.data_scale / s->problem.matrix_scale / size, 0));
    int64_t count = 0;
    for (int64_t i = 0; i < t->point_count; i++)
      if (isnan(errors[i]) && table_row(t, CONVERGED, row)[i] == 1) missing[count++] = i;
    TRY(expand_points(s, target, count, missing, NULL));
  }
  return OK;
}

/* ---- Bounds ---- */

/* A single point has been solved already, as every target's choice. */
static PetscErrorCode record_choice(sweep *w, int64_t target, bool truth)
{
  const tikho_choice *c = &w->choices[target];
  const char *names[] = {"residual_norm", "solution_norm", "dof", "converged", "error"};
  const double values[] = {c->residual_norm, c->solution_norm, c->dof, c->converged, c->error};
  for (int i = 0; i < 4 + truth; i++) TRY(record(w, names[i], target, &values[i], false, 1, 0));
  return OK;
}

PetscErrorCode columns_apply_bounds(solver *s)
{
  const int64_t count = s->sweep.grid.count;
  SCRATCH(int64_t, indices, count);
  SCRATCH(bounded_outcome, outcomes, count);
  SCRATCH(double, values, 4 * count);
  const curve c = {.values = {[RESIDUAL] = values,
                              [PENALTY] = values + count,
                              [DOF] = values + 2 * count,
                              [CONVERGED] = values + 3 * count},
                   .intercept = s->in.intercept};
  columns_destroy(&s->sweep);
  for (int64_t i = 0; i < count; i++) indices[i] = i;
  for (int64_t target = 0; target < s->sweep.result.swept_targets; target++) {
    if (s->sweep.choices) {
      TRY(record_choice(&s->sweep, target, s->in.truth.values));
      continue;
    }
    TRY(columns_record_curve(s, target, &c)); /* makes these columns first */
    TRY(expand_points(s, target, count, indices, outcomes));
    for (int64_t i = 0; i < count; i++) {
      const bounded_outcome o = outcomes[i];
      values[i] = o.residual, values[count + i] = o.penalty, values[2 * count + i] = o.dof,
      values[3 * count + i] = o.converged;
    }
    TRY(columns_record_curve(s, target, &c));
  }
  return OK;
}
