#include "sweep/path.h"

#include "sweep/columns.h"

PetscErrorCode relative_errors(const block *truth, const int64_t *targets, const block *X, double *errors)
{
  SCRATCH(double, sums, 2 * X->width);
  for (int64_t j = 0; truth->values && j < X->rows->count; j++)
    for (int64_t t = 0; t < X->width; t++) {
      const double expected = block_row(truth, j)[truth->width > 1 ? targets[t] : 0],
                   difference = block_row(X, j)[t] - expected;
      sums[2 * t] += difference * difference;
      sums[2 * t + 1] += expected * expected;
    }
  TRY(sum_all(X->rows->comm, 2 * X->width, sums));
  for (int64_t t = 0; t < X->width; t++)
    errors[t] = sums[2 * t + 1] > 0 ? sqrt(sums[2 * t] / sums[2 * t + 1]) : NAN;
  return OK;
}

/* Sets errors[i] for each listed point i of the grid. */
static PetscErrorCode expand_for_errors(sweep *w, int64_t target, int64_t count, const int64_t *listed,
                                        double *errors)
{
  SCRATCH_SOLUTIONS(x, w->core, count);
  SCRATCH(double, found, count);
  for (int64_t j = 0; j < count; j++) {
    x.targets[j] = target;
    x.points[j] = w->grid.points[listed[j]];
  }
  SCOPED(section_close) section kept = {0};
  TRY(core_expand(w->core, &x, &kept));
  TRY(problem_leave(w->core->problem, x.targets, false, &x.X));
  TRY(relative_errors(&w->core->problem->in->truth, x.targets, &x.X, found));
  for (int64_t j = 0; j < count; j++) errors[listed[j]] = found[j];
  return OK;
}

PetscErrorCode path_record_errors(sweep *w, const table *t)
{
  const problem *p = w->core->problem;
  const block *truth = &p->in->truth;
  const int64_t batch = w->core->plan.batch;
  SCRATCH(double, squares, truth->width);
  SCRATCH(double, errors, t->point_count);
  SCRATCH(int64_t, missing, t->point_count);
  TRY(block_dots(truth, truth, squares));
  for (int64_t row = 0; row < t->targets; row++) {
    const int64_t target = t->first_target + row;
    const double unit = p->data_scale / p->matrix_scale / sqrt(squares[truth->width > 1 ? target : 0]);
    int64_t count = 0;
    for (int64_t i = 0; i < t->point_count; i++) {
      errors[i] = unit * sqrt(table_row(t, ERROR, row)[i]);
      if (isnan(table_row(t, ERROR, row)[i]) && table_row(t, CONVERGED, row)[i] == 1) missing[count++] = i;
    }
    for (int64_t first = 0; first < count; first += batch) {
      TRY(expand_for_errors(w, target, min64(batch, count - first), missing + first, errors));
      TRY(monitor_poll(w->core->monitor, w->core->fit->iterations, NAN));
    }
    TRY(columns_record(w, "error", target, errors, false, 1, 0));
  }
  return OK;
}

/* ---- Bounds ---- */

static int64_t path_length(const sweep *w)
{
  return w->result.swept_targets * w->grid.count;
}

/* The next `count` points of the path. */
static PetscErrorCode extend_path(sweep *w, int64_t count)
{
  SCRATCH_SOLUTIONS(x, w->core, count);
  SCRATCH(bounded_outcome, outcomes, count);
  SCRATCH(double, errors, count);
  for (int64_t j = 0; j < count; j++) {
    x.targets[j] = (w->path_done + j) / w->grid.count;
    x.points[j] = w->grid.points[(w->path_done + j) % w->grid.count];
  }
  TRY(solve_within_bounds(w->core, &x, outcomes));
  TRY(problem_leave(w->core->problem, x.targets, true, &x.X));
  TRY(relative_errors(&w->core->problem->in->truth, x.targets, &x.X, errors));
  for (int64_t j = 0; j < count; j++) {
    outcomes[j].converged = x.converged[j];
    w->path[w->path_done++] = (path_point){outcomes[j], errors[j]};
  }
  return OK;
}

PetscErrorCode path_solve_bounded(sweep *w)
{
  const int64_t length = path_length(w), batch = w->core->plan.batch;
  if (!w->path) NEW(w->path, length);
  OPEN_SECTION(whole, w->core->monitor, .name = "path");
  while (w->path_done < length) {
    const int64_t count = min64(batch, length - w->path_done);
    section_parts(&whole, w->path_done, count, length);
    TRY(extend_path(w, count));
  }
  return OK;
}

PetscErrorCode path_checkpoint(sweep *w, store *file)
{
  TRY(store_shared(file, "path done", &w->path_done, sizeof w->path_done));
  if (w->path_done && !w->path) NEW(w->path, path_length(w));
  return store_shared(file, "path", w->path, (size_t)w->path_done * sizeof *w->path);
}

static PetscErrorCode show_choice(sweep *w, int64_t target)
{
  const tikho_choice *c = &w->choices[target];
  const char *names[] = {"residual_norm", "solution_norm", "dof", "converged", "error"};
  const double values[] = {c->residual_norm, c->solution_norm, c->dof, !(w->findings[target] & X_UNCONVERGED),
                           c->error};
  const int count = w->core->problem->in->truth.values ? LENGTH(names) : LENGTH(names) - 1;
  for (int i = 0; i < count; i++) TRY(columns_record(w, names[i], target, &values[i], false, 1, 0));
  return OK;
}

static PetscErrorCode show_path(sweep *w, int64_t target)
{
  const inputs *in = w->core->problem->in;
  SCOPED(table_destroy) table t = {0};
  TRY(table_create(SET(RESIDUAL) | SET(PENALTY) | SET(DOF) | SET(CONVERGED) | SET(ERROR), target, 1,
                   w->grid.count, w->grid.points, &t));
  for (int64_t i = 0; i < w->grid.count; i++) {
    const path_point *found = &w->path[target * w->grid.count + i];
    t.values[RESIDUAL][i] = found->outcome.residual;
    t.values[PENALTY][i] = found->outcome.penalty;
    t.values[DOF][i] = found->outcome.dof;
    t.values[CONVERGED][i] = found->outcome.converged;
    t.values[ERROR][i] = found->error;
  }
  curve c = {.eliminated = (double)w->core->problem->e.eliminated};
  memcpy(c.values, t.values, sizeof c.values);
  TRY(columns_record_curve(w, target, &c));
  return in->truth.values ? columns_record(w, "error", target, t.values[ERROR], false, 1, 0) : OK;
}

PetscErrorCode path_show_bounded(sweep *w)
{
  columns_destroy(w);
  for (int64_t target = 0; target < w->result.swept_targets; target++)
    TRY(w->choices ? show_choice(w, target) : show_path(w, target));
  return OK;
}
