/* Leave-one-out and GCV predict each row with its neighbours still in the fit. If the features and the errors
 * both change slowly along the rows, the neighbours give the row's error away (Hart, 1991). With correlations
 * c^k and r^k at a distance of k rows, the score is too low by a share of about
 *
 *   2 (dof / m) sum_k (c r)^k  =  2 (dof / m) c r / (1 - c r).
 *
 * The fit takes the slow part of the errors out of the residual, whose correlation is about r - c u (1 + u /
 * 2), with u = dof / m. As u grows, slow errors and signal look ever more alike. The estimate of r then errs
 * on the high side, since needless folds cost a few percent of the error, and a leak that is missed far more.
 */
#include "drivers/drivers.h"
#include "validate/neighbours.h"

static const double least_correlation = 0.2; /* of a target, and of the features */
static const double least_error_correlation = 0.1;
static const double least_share = 0.05; /* of the score, to be worth the cost of folds */
static const double sorted_reversals =
    0.05; /* the share of a sorted target's steps that may go the wrong way */

/* Independent rows have correlations of about 1 / sqrt(m) by chance. */
static bool is_slow(double correlation, double m)
{
  return correlation > fmax(least_correlation, 2.5 / sqrt(m));
}

/* Rows that are sorted by a target have a correlated residual, yet tell nothing of each other. */
static PetscErrorCode find_slow_targets(const problem *p, int64_t *slow, int64_t *count)
{
  SCRATCH(neighbour_sums, sums, p->e.B.width);
  TRY(neighbour_sums_of(&p->e.B, sums));
  *count = 0;
  for (int64_t t = 0; t < p->targets; t++)
    if (is_slow(neighbour_correlation(sums[t]), (double)p->e.data)) slow[(*count)++] = t;
  if (!*count) return OK;
  TRY(neighbour_sums_of(&p->in->B, sums));
  for (const neighbour_sums *s = sums; s < sums + p->targets; s++)
    if (fmin(s->rises, s->falls) < sorted_reversals * (s->rises + s->falls)) *count = 0;
  return OK;
}

static PetscErrorCode sum_residuals(core *c, const tikho_choice *choices, int64_t count,
                                    const int64_t *targets, neighbour_sums *sums)
{
  const equations *e = &c->problem->e;
  SCRATCH_SOLUTIONS(x, c, count);
  for (int64_t j = 0; j < count; j++) {
    x.targets[j] = targets[j];
    x.points[j] = core_point(c, choices[targets[j]].point);
  }
  SCOPED(section_close) section kept = {0};
  EMPTY_BLOCK(R);
  TRY(core_expand(c, &x, &kept));
  TRY(matrix_product(e->A, PLAIN, &x.X, &R));
  for (int64_t i = 0; i < R.rows->count; i++)
    for (int64_t j = 0; j < count; j++) block_row(&R, i)[j] -= block_row(&e->B, i)[targets[j]];
  return neighbour_sums_of(&R, sums);
}

PetscErrorCode neighbours_leak(core *c, const tikho_choice *choices, bool *leak)
{
  const problem *p = c->problem;
  const double m = (double)p->e.data;
  int64_t count;
  double features;
  *leak = false;
  SCRATCH(int64_t, slow, p->targets);
  TRY(find_slow_targets(p, slow, &count));
  if (!count) return OK;
  TRY(neighbour_correlation_of_columns(&p->e, &features));
  /* Features that stay correlated over half the rows trace a curve, as the powers of a sorted variable do.
   * Holding out a run of those would test extrapolation. */
  if (!is_slow(features, m) || features > 1 - 2 / m) return OK;

  const double chance = sqrt((2.25 + 2 * log((double)count)) / m); /* for the largest of so many */
  SCRATCH(neighbour_sums, sums, c->plan.batch);
  for (int64_t first = 0; first < count && !*leak; first += c->plan.batch) {
    const int64_t width = min64(c->plan.batch, count - first);
    TRY(sum_residuals(c, choices, width, slow + first, sums));
    for (int64_t j = 0; j < width; j++) {
      const double used = choices[slow[first + j]].dof / m;
      const double errors = neighbour_correlation(sums[j]) + features * used * (1 + used / 2),
                   both = features * errors;
      *leak |= errors > fmax(least_error_correlation, chance) && 2 * used * both > least_share * (1 - both);
    }
    TRY(broadcast_bytes(c->fit->comm, leak, sizeof *leak));
    TRY(monitor_poll(c->monitor, c->fit->iterations, NAN));
  }
  return OK;
}
