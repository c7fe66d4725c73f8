/* Error bars and resolution from the selected inverse. Each process takes some of the points. With
 * Z = K^-1 and the error model's prior factor p, the covariance under white noise is
 *
 *   Z + (p - 1) alpha Z L^T L Z = Z - (p - 1) alpha dZ/dalpha.
 *
 * Correlated noise has no such form on the factor's pattern, so its variance is sampled, by solves. */
#include "parallel/random.h"
#include "routes/factor/dealt_columns.h"
#include "routes/factor/factor.h"

enum { DRAWS = 512, WIDTH = 16 };       /* a deviation from these has a standard error of 3% */
static const double worst_error = 0.01; /* of a factor, whose inverse is not refined */

typedef struct {
  double alpha;
  error_model model;
} spread_point;

static bool is_sampled(error_model model)
{
  return model.correlation != 0;
}

/* The mean square of K^-1 (A^T e + sqrt(p alpha) L^T d), for correlated noise e and white d. */
static PetscErrorCode sample_variance(const normal_equations *N, spread_point at, uint64_t seed,
                                      block *variance)
{
  TRY(block_create(N->columns, 1, variance));
  EMPTY_BLOCK(shape);
  TRY(normal_apply(N, 1, PLAIN, variance, &shape));
  for (int64_t first = 0; first < DRAWS; first += WIDTH) {
    SCRATCH_BLOCK(noise, N->rows, WIDTH);
    SCRATCH_BLOCK(departure, shape.rows, WIDTH);
    EMPTY_BLOCK(X);
    EMPTY_BLOCK(from_prior);
    random_add_series(&noise, NULL, at.model.correlation, random_stream(seed, "spread series"), first);
    random_fill(&departure, random_sign, random_stream(seed, "spread prior"), first);
    TRY(normal_apply(N, 0, TRANSPOSED, &noise, &X));
    TRY(normal_apply(N, 1, TRANSPOSED, &departure, &from_prior));
    block_add(sqrt(at.model.prior_factor * at.alpha), &from_prior, &X);
    TRY(normal_solve(N, &X));
    TRY(normal_fill_unpenalised(N, &X));
    block_add_row_squares(1.0 / DRAWS, &X, variance);
  }
  return OK;
}

/* By a forward difference, whose step balances its own error against the factor's. */
static PetscErrorCode add_derivative(normal_equations *N, spread_point at, block *variance, bool *definite)
{
  const double step = fmax(1e-7, sqrt(N->error)), weight = (at.model.prior_factor - 1) / step;
  EMPTY_BLOCK(next);
  TRY(normal_factor(N, &(double){at.alpha * (1 + step)}, definite));
  if (!*definite) return OK;
  TRY(normal_variance(N, &next));
  block_add(-1, variance, &next);
  block_add(-weight, &next, variance);
  return OK;
}

/* Sets a column for each kind of spread. */
static PetscErrorCode spread_at(normal_equations *N, spread_point at, uint64_t seed, block *out, bool *found)
{
  EMPTY_BLOCK(variance);
  EMPTY_BLOCK(resolution);
  TRY(normal_factor(N, &at.alpha, found));
  *found = *found && N->error <= worst_error;
  if (!*found) return OK;
  TRY(normal_resolution(N, 0, &resolution));
  TRY(is_sampled(at.model) ? sample_variance(N, at, seed, &variance) : normal_variance(N, &variance));
  if (!is_sampled(at.model) && at.model.prior_factor != 1) TRY(add_derivative(N, at, &variance, found));
  block_copy_columns(&variance, 0, 1, out, VARIANCE);
  block_copy_columns(&resolution, 0, 1, out, RESOLUTION);
  return OK;
}

/* In rounds of one point for each process. `out` has their columns side by side. */
static PetscErrorCode spread_at_all(normal_equations *N, const demand *d, int64_t count,
                                    const spread_point *points, block *out, bool *found)
{
  const layout *columns = out->rows;
  for (int64_t first = 0; first < count; first += columns->processes) {
    const int64_t index = first + columns->process;
    TRY(monitor_poll(d->monitor, 0, (double)first / (double)count));
    COUNTED_LAYOUT(deal, columns->comm, index < count ? SPREAD_KINDS : 0);
    SCRATCH_BLOCK(own, N->columns, deal->count);
    bool done = true;
    if (index < count) TRY(spread_at(N, points[index], d->seed, &own, &done));
    double failures = !done;
    TRY(sum_all(columns->comm, 1, &failures));
    if (failures > 0) return OK;
    EMPTY_BLOCK(part);
    TRY(columns_return(&own, deal, columns, &part));
    block_copy_columns(&part, 0, part.width, out, SPREAD_KINDS * first);
  }
  *found = true;
  return OK;
}

static bool is_same(spread_point a, spread_point b)
{
  return a.alpha == b.alpha && a.model.correlation == b.model.correlation &&
         a.model.prior_factor == b.model.prior_factor;
}

static normal_work work_of(int64_t count, const spread_point *points, int processes)
{
  const double share = ceil((double)count / processes) / (double)count;
  normal_work work = {.analyses = 1};
  for (const spread_point *p = points; p < points + count; p++) {
    work.inversions += share * (is_sampled(p->model) || p->model.prior_factor == 1 ? 1 : 2);
    work.solves += is_sampled(p->model) ? share * DRAWS / 4 : 0; /* side by side, they take less each */
  }
  work.factorisations = work.inversions;
  return work;
}

/* The variance is a mean of squares of nearly normal draws. */
static PetscErrorCode set_errors(const error_model *models, const block *variance, block errors[SPREAD_KINDS])
{
  for (int64_t t = 0; t < variance->width; t++) {
    if (!is_sampled(models[t])) continue;
    for (int kind = 0; kind < SPREAD_KINDS; kind++)
      if (!errors[kind].values) TRY(block_create(variance->rows, variance->width, &errors[kind]));
    for (int64_t j = 0; j < variance->rows->count; j++)
      block_row(&errors[VARIANCE], j)[t] = block_row(variance, j)[t] * sqrt(2.0 / DRAWS);
  }
  return OK;
}

PetscErrorCode factored_spread(const equations *e, const demand *d, normal_equations *given,
                               const tikho_point *points, const error_model *models,
                               block means[SPREAD_KINDS], block errors[SPREAD_KINDS], bool *found)
{
  SCRATCH(spread_point, distinct, means->width);
  SCRATCH(int64_t, index, means->width);
  int64_t count = 0;
  for (int64_t t = 0; t < means->width; t++) {
    const spread_point at = {points[t].alpha, models[t]};
    while (index[t] < count && !is_same(distinct[index[t]], at)) index[t]++;
    if (index[t] == count) distinct[count++] = at;
  }
  *found = false;
  normal_equations *made = NULL;
  const normal_cost limit = {ledger_allowance(d->memory, FOR_FACTOR), d->most_seconds * (double)count};
  if (!given) TRY(normal_create_for(e, work_of(count, distinct, means->rows->processes), limit, &made));
  if (!given && !made) return OK;

  SCRATCH_BLOCK(all, means->rows, SPREAD_KINDS * count);
  const PetscErrorCode outcome = spread_at_all(given ? given : made, d, count, distinct, &all, found);
  TRY(normal_destroy(&made));
  if (!*found) return outcome;
  for (int64_t t = 0; t < means->width; t++)
    for (int kind = 0; kind < SPREAD_KINDS; kind++)
      block_copy_columns(&all, SPREAD_KINDS * index[t] + kind, 1, &means[kind], t);
  return set_errors(models, &means[VARIANCE], errors);
}
