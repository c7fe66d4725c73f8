#include "sweep/row_groups.h"

#include "problem/covariates.h"

static PetscErrorCode find_plain_residual(sweep *w)
{
  const problem *p = w->core->problem;
  const noise_model *n = &p->in->noise;
  SCRATCH(int64_t, targets, p->targets);
  for (int64_t t = 0; t < p->targets; t++) targets[t] = t;
  TRY(block_create(n->given_A->rows, p->targets, &w->plain_residual));
  return inputs_residuals(p->in, n->given_A, &n->given_B, targets, &w->x, w->coefficients,
                          &w->plain_residual);
}

/* A group's chi-squared is its rows' part of r^T (C^-1 r), which does not depend on how C was factored. */
static PetscErrorCode describe_groups(sweep *w, const block *plain)
{
  const problem *p = w->core->problem;
  const noise_model *n = &p->in->noise;
  const int64_t count = n->groups.count, targets = w->result.swept_targets;
  COPIED_BLOCK(weighted, &w->residual);
  block_scale_rows(&weighted, p->in->weights.values);
  EMPTY_BLOCK(solved);
  if (n->W) TRY(matrix_product(n->W, TRANSPOSED, &weighted, &solved));
  SCRATCH(double, sums, 3 * targets * count);
  for (int64_t i = 0; i < plain->rows->count; i++) {
    if ((n->W ? n->root_weights.values[i] : root_weight(p, i)) == 0) continue;
    for (int64_t t = 0; t < targets; t++) {
      const double r = block_row(plain, i)[t];
      double *sum = sums + 3 * (t * count + label_index(&n->groups, i));
      sum[0]++;
      sum[1] += r * r;
      sum[2] += r * block_row(n->W ? &solved : &weighted, i)[t];
    }
  }
  TRY(sum_all(plain->rows->comm, 3 * targets * count, sums));
  NEW(w->groups, targets * count);
  for (int64_t k = 0; k < targets * count; k++) {
    const double *sum = sums + 3 * k, stated = w->options->noise_std > 0 ? w->options->noise_std : 1;
    w->groups[k] = (tikho_group){.target = k / count,
                                 .label = n->groups.values[k % count],
                                 .rows = (int64_t)sum[0],
                                 .error = sum[0] > 0 ? sqrt(sum[1] / sum[0]) : NAN,
                                 .chi_squared = sum[2] / (stated * stated),
                                 .weight = n->group_weights[k % count]};
  }
  w->result.group_count = targets * count;
  w->result.groups = w->groups;
  return OK;
}

PetscErrorCode publish_misfit(sweep *w)
{
  const noise_model *n = &w->core->problem->in->noise;
  if (w->choices && n->W) TRY(find_plain_residual(w));
  for (int64_t t = 0; w->choices && n->series.lag && t < w->result.targets; t++)
    w->choices[t].noise_correlation = n->ar1;
  const block *plain = n->W ? &w->plain_residual : &w->residual;
  w->result.residual = block_as_array(plain);
  return w->choices && n->groups.count ? describe_groups(w, plain) : OK;
}
