#include "sweep/each_target.h"

#include "sweep/answer.h"
#include "sweep/columns.h"

static const tikho_point unit_point = {1, TIKHO_UNSET, TIKHO_UNSET};

PetscErrorCode sweep_take_banded(sweep *w, banded_fit *f)
{
  const problem *p = w->core->problem;
  const int64_t count = p->targets;
  SCRATCH_SOLUTIONS(x, w->core, count);
  SCRATCH(double, penalty, count);
  NEW(w->choices, count);
  NEW(w->findings, count);
  for (int64_t t = 0; t < count; t++) {
    const variance_component *terms = f->components + t * f->terms;
    x.targets[t] = t;
    x.converged[t] = f->outcomes[t].error <= w->options->tol;
    w->choices[t] =
        (tikho_choice){unit_point, .dof = terms[0].dof + (double)p->e.eliminated, .noise_correlation = NAN};
    for (int64_t i = 0; i < f->X.rows->count; i++)
      penalty[t] += banded_alpha(f, t, i) * pow(block_row(&f->X, i)[t], 2);
    penalty[t] /= problem_alpha_factor(p);
  }
  TRY(sum_all(f->X.rows->comm, count, penalty));
  TRY(block_duplicate(&f->X, &w->x)); /* checkpoints still hold the fit's */
  block_replace(&w->residual, &f->residuals);
  return answer_describe(w, &x, NULL, penalty);
}

static PetscErrorCode take_columns(sweep *w, int64_t target, const sweep *alone)
{
  const error_bars *own = &alone->error_bars;
  error_bars *all = &w->error_bars;
  const struct {
    const block *from;
    block *to;
  } parts[] = {{&alone->x, &w->x},
               {&alone->residual, &w->residual},
               {&alone->recovered, &w->recovered},
               {&own->deviation, &all->deviation},
               {&own->resolution, &all->resolution},
               {&own->deviation_error, &all->deviation_error},
               {&own->resolution_error, &all->resolution_error}};
  for (int i = 0; i < LENGTH(parts); i++) {
    if (!parts[i].from->values) continue;
    if (!parts[i].to->values) TRY(block_create(parts[i].from->rows, w->result.targets, parts[i].to));
    block_copy_columns(parts[i].from, 0, 1, parts[i].to, target);
  }
  return OK;
}

PetscErrorCode sweep_take_target(sweep *w, int64_t target, const sweep *alone)
{
  tikho_choice *c = &w->choices[target];
  const double dof = c->dof;
  const bool same_fit = alone->grid.count == 1 && !is_bounded(w->core);
  *c = alone->choices[0];
  c->solution_norm *= sqrt(c->point.alpha);
  c->point = unit_point;
  c->picks = NULL;
  c->pick_count = 0;
  if (isnan(c->dof) && same_fit) c->dof = dof;
  w->findings[target] = alone->findings[0];
  w->core->failed_check = fmax(w->core->failed_check, alone->core->failed_check);
  for (int64_t k = 0; k < sweep_coefficient_count(alone); k++)
    w->coefficients[k * w->result.targets + target] = alone->coefficients[k];
  if (alone->ensemble.values) {
    TRY(block_duplicate(&alone->ensemble, &w->ensemble));
    TRY(block_duplicate(&alone->ensemble_std, &w->ensemble_std));
  }
  return take_columns(w, target, alone);
}

static PetscErrorCode record_single_point(sweep *w)
{
  const grid_basis basis = {.alpha_factor = problem_alpha_factor(w->core->problem)};
  TRY(grid_create(&(tikho_grid){.alpha = {1, &w->choices[0].point.alpha, false}}, &basis, &w->grid));
  NEW(w->picks, w->result.swept_targets * rule_count);
  for (int64_t t = 0; t < w->result.swept_targets; t++) {
    const tikho_choice *c = &w->choices[t];
    for (int r = 0; r < rule_count; r++) w->picks[t * rule_count + r].point.alpha = NAN;
    TRY(columns_record(w, "residual_norm", t, &c->residual_norm, false, 1, 0));
    TRY(columns_record(w, "solution_norm", t, &c->solution_norm, false, 1, 0));
    TRY(columns_record(w, "dof", t, &c->dof, false, 1, 0));
    TRY(columns_record(w, "converged", t, &(double){!(w->findings[t] & X_UNCONVERGED)}, false, 1, 0));
  }
  return OK;
}

PetscErrorCode sweep_finish_banded(sweep *w, const banded_fit *f)
{
  TRY(record_single_point(w));
  TRY(sweep_finish(w));
  tikho_result *r = &w->result;
  r->plan.method = f->method;
  r->score = NULL;
  snprintf(r->plan.reason, sizeof r->plan.reason, "each target has its own alphas");
  for (int64_t t = 0; t < r->targets; t++) r->iterations += f->outcomes[t].steps;
  return OK;
}
