/* The statistic is T = sum (a_j . r)^2 / |a_j|^2 over the columns that alpha swamps: the score test for their
 * coefficients. Flipping the signs of r at random gives its distribution where they fit only noise, whatever
 * their correlations and the sizes of the residuals (Goeman, van de Geer and van Houwelingen, 2006;
 * Hemerik, Goeman and Finos, 2020). */
#include "sweep/small_columns.h"

#include "parallel/random.h"

enum { FLIPS = 15, LEAST_FREEDOM = 64 };
static const double swamped =
    100; /* the ratio of alpha to a column's square, or its inverse when it is free */

/* Column 0 becomes the residual, and the others its flips. A heavy row's residual is lost in rounding. */
static PetscErrorCode flipped_residuals(const sweep *w, int64_t target, const block *x, block *R)
{
  const equations *e = &w->core->problem->e;
  SCRATCH_BLOCK(fitted, e->A->rows, 1);
  TRY(matrix_multiply(e->A, x, &fitted));
  random_fill(R, random_sign, random_stream(w->options->seed, "small columns"), 0);
  for (int64_t i = 0; i < R->rows->count; i++) {
    const bool heavy = has_heavy_rows(&e->scales) && e->scales.rows.values[i] > UNEVEN;
    const double residual = heavy ? 0 : block_row(&e->B, i)[target] - fitted.values[i];
    for (int64_t k = 0; k <= FLIPS; k++) block_row(R, i)[k] = k ? block_row(R, i)[k] * residual : residual;
  }
  return OK;
}

/* A column that accounts for the whole residual scores about the residual's degrees of freedom. With few of
 * those, the test cannot tell it from noise, and only the rule's own scores can. That matters where the
 * other columns are too few to fit every datum. */
static bool lacks_power(const sweep *w, const tikho_choice *choice, double columns)
{
  const double data = (double)w->core->problem->e.data, others = (double)w->result.n - columns;
  return others < data && data - (isnan(choice->dof) ? others : choice->dof) < LEAST_FREEDOM;
}

/* In units of the residual's variance. Freeing the columns also frees what lies between them and the
 * present fit, at a cost of about one unit a direction, which the gain should be able to pay. */
static bool is_signal(const sweep *w, const tikho_choice *choice, const double *T, double columns)
{
  const double data = (double)w->core->problem->e.data, rank = fmin(data, (double)w->result.n);
  const double between = rank - columns - (isnan(choice->dof) ? rank / 2 : choice->dof);
  double mean = 0, variance = 0;
  for (int k = 1; k <= FLIPS; k++) mean += T[k] / FLIPS;
  for (int k = 1; k <= FLIPS; k++) variance += (T[k] - mean) * (T[k] - mean) / (FLIPS - 1);
  return T[0] - mean > 3 * sqrt(variance) + fmin(9, data / 8) && T[0] - mean > between / 2;
}

static PetscErrorCode test_target(sweep *w, int64_t target, double explored, double *alpha)
{
  const equations *e = &w->core->problem->e;
  const block *norms = &e->scales.columns;
  const tikho_choice *choice = &w->choices[target];
  const tikho_point point = core_point(w->core, choice->point);
  /* The norms of a matrix-free operator are estimates, and among many, some are far too low by chance. */
  const double small =
      w->core->plan.spec.range.largest / UNEVEN / (e->A->storage == TIKHO_MATRIX_FREE ? 100 : 1);
  const double limit = fmin(small, sqrt(fmin(point.alpha / swamped, 0.99 * swamped * explored)));
  double columns = 0;
  for (int64_t j = 0; j < norms->rows->count; j++)
    columns += norms->values[j] > 0 && norms->values[j] < limit;
  TRY(sum_all(w->core->fit->comm, 1, &columns));
  if (columns == 0) return OK;

  SCRATCH_BLOCK(x, e->A->columns, 1);
  SCRATCH_BLOCK(R, e->A->rows, FLIPS + 1);
  SCRATCH_BLOCK(G, e->A->columns, FLIPS + 1);
  bool converged;
  double T[FLIPS + 1] = {0}, squares[FLIPS + 1], strongest = 0, its_norm = 0;
  TRY(w->core->fit->methods->expand(w->core->fit, &(selection){1, &target, &point}, &x, &converged));
  TRY(flipped_residuals(w, target, &x, &R));
  TRY(block_dots(&R, &R, squares));
  if (!converged || squares[0] == 0) return OK;
  TRY(matrix_multiply_transposed(e->A, &R, &G));
  for (int64_t j = 0; j < norms->rows->count; j++) {
    const double norm = norms->values[j], *g = block_row(&G, j);
    if (norm == 0 || norm >= limit) continue;
    for (int k = 0; k <= FLIPS; k++) T[k] += pow(g[k] / norm, 2) * (double)e->data / squares[0];
    if (fabs(g[0]) / norm > strongest) strongest = fabs(g[0]) / norm, its_norm = norm;
  }
  TRY(sum_all(w->core->fit->comm, FLIPS + 1, T));
  if (!lacks_power(w, choice, columns) && !is_signal(w, choice, T, columns)) return OK;

  const double own = strongest;
  TRY(reduce_all(w->core->fit->comm, MPI_MAX, 1, &strongest));
  if (own < strongest) its_norm = 0;
  TRY(reduce_all(w->core->fit->comm, MPI_MAX, 1, &its_norm));
  *alpha = its_norm * its_norm / swamped;
  return OK;
}

PetscErrorCode small_columns_need(sweep *w, double explored, double *alpha)
{
  *alpha = INFINITY;
  for (int64_t t = 0; t < w->result.targets && isinf(*alpha); t++) TRY(test_target(w, t, explored, alpha));
  return OK;
}
