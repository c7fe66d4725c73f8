#include "sweep/columns.h"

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

PetscErrorCode columns_record(sweep *w, const char *name, int64_t target, const double *values, bool root,
                              double scale, double offset)
{
  double *out;
  TRY(column(w, name, target, &out));
  for (int64_t i = 0; i < w->grid.count; i++)
    out[w->grid.place[i]] = values ? scale * (root ? sqrt(values[i]) : values[i]) + offset : NAN;
  return OK;
}

PetscErrorCode columns_record_curve(sweep *w, int64_t target, const curve *c)
{
  const problem *p = w->core->problem;
  TRY(columns_record(w, "residual_norm", target, c->values[RESIDUAL], true, p->data_scale, 0));
  TRY(columns_record(w, "solution_norm", target, c->values[PENALTY], true, problem_penalty_unit(p), 0));
  TRY(columns_record(w, "dof", target, c->values[DOF], false, 1, c->eliminated));
  return columns_record(w, "converged", target, c->values[CONVERGED], false, 1, 0);
}

PetscErrorCode columns_record_scores(sweep *w, int64_t target, const rule *r, const double *scores)
{
  const problem *p = w->core->problem;
  const bool in_x = (r->source == RISK && p->e.L) || r->source == DISTANCE; /* and not in L x */
  const double units[] = {[PLAIN_NUMBER] = 1,
                          [DATA_SQUARED] = p->data_scale * p->data_scale,
                          [SOLUTION_SQUARED] =
                              in_x ? p->data_scale / p->matrix_scale : problem_penalty_unit(p)};
  return columns_record(w, r->name, target, scores, r->unit == SOLUTION_SQUARED, units[r->unit], 0);
}

static const double *column_values(const sweep *w, const char *name)
{
  const tikho_column *c = w->columns;
  while (strcmp(c->name, name) != 0) c++;
  return c->values;
}

double *columns_converged(const sweep *w)
{
  return (double *)column_values(w, "converged");
}

tikho_point columns_point_within(const sweep *w, double dof)
{
  const double *dofs = column_values(w, "dof");
  int64_t i = w->grid.count - 1;
  while (i > 0 && !(dofs[w->grid.place[i]] <= dof)) i--;
  return w->grid.shown[w->grid.place[i]];
}

void columns_mark_unneeded(sweep *w)
{
  if (!w->choices || !grid_automatic(w->wanted)) return;
  for (int64_t target = 0; target < w->result.swept_targets; target++) {
    if (w->findings[target] & (UNSETTLED | X_UNCONVERGED)) continue;
    double *converged = columns_converged(w) + target * w->grid.count;
    for (int64_t i = w->search.goal_count; i < w->grid.count; i++)
      if (converged[w->grid.place[i]] != 1) converged[w->grid.place[i]] = NAN;
  }
}

#define SHARE(values, count) broadcast_bytes(w->core->fit->comm, values, (count) * (int64_t)sizeof *(values))

PetscErrorCode columns_share(sweep *w)
{
  const tikho_result *r = &w->result;
  for (int i = 0; i < r->column_count; i++)
    TRY(SHARE((double *)w->columns[i].values, r->swept_targets * w->grid.count));
  if (!w->choices) return OK;
  TRY(SHARE(w->picks, r->swept_targets * rule_count));
  TRY(SHARE(w->choices, r->targets));
  return SHARE(w->findings, r->targets);
}
