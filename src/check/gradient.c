/* Let D = diag(d) hold the norms of the columns of [A; sqrt(alpha) L]. If x has a relative error of tol, then
 * the objective's gradient g is about as small as
 *
 *   |g_j| / d_j  <=  tol min(|D x|, d_j |x|)  +  the rounding errors of forming it.
 *
 * The first term in the minimum is unchanged by any scaling of the columns. But if one large column dominates
 * b, it allows a large error in the unknown of a small one. The second term prevents that. */
#include "check/gradient.h"

#include <float.h>

/* An iteration's gradient is not monotone, and may be this far above its least. */
static const double slack = 10;

/* Sums over the unknowns for each pair: the norms of x, of D x, and of the same before centring. Then the
 * squared error that the gradient implies, x . g, and the rounding error of that. */
enum { PLAIN_SIZE, SCALED_SIZE, LEVEL_SIZE, SIZES };
enum { VIOLATION, ALONG_X, NOISE_ALONG_X, SUMS };
typedef double solution_sizes[SIZES], gradient_sums[SUMS];

static PetscErrorCode measure_solutions(const candidates *c, const problem_norms *g, solution_sizes *sizes)
{
  for (int64_t j = 0; j < c->X->rows->count; j++)
    for (int64_t t = 0; t < c->pairs.count; t++) {
      const double alpha = c->pairs.points[t].alpha, x = block_row(c->X, j)[t];
      const double scaled = stack_norm(g, j, g->columns->values[j], alpha) * x;
      const double level = stack_norm(g, j, g->levels->values[j], alpha) * x;
      /* Only the penalty acts on the prior. */
      const double prior = c->e->prior.values ? stack_norm(g, j, 0, alpha) * c->e->prior.values[j] : 0;
      sizes[t][PLAIN_SIZE] += x * x;
      sizes[t][SCALED_SIZE] += scaled * scaled;
      sizes[t][LEVEL_SIZE] += level * level + prior * prior;
    }
  TRY(sum_all(c->X->rows->comm, SIZES * c->pairs.count, (double *)sizes));
  for (int64_t t = 0; t < c->pairs.count; t++)
    for (int k = 0; k < SIZES; k++) sizes[t][k] = sqrt(sizes[t][k]);
  return OK;
}

/* A direct route takes singular values of about this relative size for zero. */
static double rounding_unit(const matrix *A)
{
  const double m = (double)A->rows->size, n = (double)A->columns->size;
  return 16 * DBL_EPSILON * (16 + fmin(fmin(m, n), 1e4) + sqrt(fmax(m, n)));
}

/* The part of the gradient that does not push against a bound. */
static double projected(const candidates *c, int64_t j, int64_t pair, double gradient)
{
  const double x = block_row(c->X, j)[pair];
  return c->lower && (gradient > 0 ? x <= c->lower->values[j] : x >= c->upper->values[j]) ? 0 : gradient;
}

/* A truncated solution is the best only within its subspace, which holds x itself, so x . g = 0. Gradient
 * steps stop short of the best along x, so x . g <= 0. */
static double error_of(const candidates *c, tikho_point point, const double *sizes, const double *sums)
{
  if (!isfinite(sizes[PLAIN_SIZE])) return INFINITY;
  if (is_tikhonov(c, point)) return sqrt(sums[VIOLATION]) / slack;
  const double along = point.steps == TIKHO_UNSET ? fabs(sums[ALONG_X]) : sums[ALONG_X];
  const double excess = along - sums[NOISE_ALONG_X];
  return excess > 0 ? excess / (slack * sizes[SCALED_SIZE] * sizes[SCALED_SIZE]) : 0;
}

PetscErrorCode gradient_errors(const candidates *c, const problem_norms *g, const block *G,
                               const double *noise, double *errors)
{
  const int64_t count = c->pairs.count;
  SCRATCH(solution_sizes, sizes, count);
  SCRATCH(gradient_sums, sums, count);
  TRY(measure_solutions(c, g, sizes));
  const double unit = rounding_unit(c->e->A);
  for (int64_t j = 0; j < G->rows->count; j++)
    for (int64_t t = 0; t < count; t++) {
      const double alpha = c->pairs.points[t].alpha, x = block_row(c->X, j)[t], level = g->levels->values[j];
      const double d = stack_norm(g, j, g->columns->values[j], alpha);
      const double gradient = projected(c, j, t, block_row(G, j)[t]);
      const double terms = stack_norm(g, j, level, alpha) * sizes[t][LEVEL_SIZE] + level * g->data[t];
      const double rounding = unit * terms + (noise ? noise[t] * d : 0);
      sums[t][ALONG_X] += x * gradient;
      sums[t][NOISE_ALONG_X] += fabs(x) * rounding;
      if (fabs(gradient) <= rounding || d == 0) continue;
      const double error =
          (fabs(gradient) - rounding) / (d * fmin(sizes[t][SCALED_SIZE], d * sizes[t][PLAIN_SIZE]));
      sums[t][VIOLATION] += error * error;
    }
  TRY(sum_all(G->rows->comm, SUMS * count, (double *)sums));
  for (int64_t t = 0; t < count; t++) {
    errors[t] = error_of(c, c->pairs.points[t], sizes[t], sums[t]);
    if (isnan(errors[t])) errors[t] = INFINITY;
  }
  return OK;
}
