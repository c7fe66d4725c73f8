#include "fit/colouring.h"

/* For a column y, the sum of rho^(i - j - 1) y_i y_j over all j < i, for each rho. */
typedef double lagged[CORRELATIONS];

/* What a process's rows contribute: with s_i = y_i + rho s_(i-1), the sum of y_i s_(i-1) from a start of 0,
 * the last s, and the sum's derivative by the start. */
typedef struct {
  lagged sum, last, slope;
} stretch;

/* Fills the sums for the first `count` correlations. */
static PetscErrorCode lagged_sums(const block *Y, int count, lagged *sums)
{
  const layout *l = Y->rows;
  SCRATCH(stretch, all, l->processes * Y->width);
  stretch *own = all + l->process * Y->width;
  lagged power;
  for (int k = 0; k < count; k++) power[k] = 1;
  for (int64_t i = 0; i < l->count; i++) {
    for (int64_t j = 0; j < Y->width; j++)
      for (int k = 0; k < count; k++) {
        const double y = block_row(Y, i)[j];
        own[j].sum[k] += y * own[j].last[k];
        own[j].last[k] = y + correlations[k] * own[j].last[k];
        own[j].slope[k] += y * power[k];
      }
    for (int k = 0; k < count; k++) power[k] = power[k] > 1e-20 ? power[k] * correlations[k] : 0;
  }
  TRY(sum_all(l->comm, l->processes * Y->width * 3 * CORRELATIONS, (double *)all));
  for (int64_t j = 0; j < Y->width; j++)
    for (int k = 0; k < count; k++) {
      double start = sums[j][k] = 0;
      for (int p = 0; p < l->processes; p++) {
        const stretch *s = &all[p * Y->width + j];
        sums[j][k] += s->sum[k] + start * s->slope[k];
        start = s->last[k] + start * pow(correlations[k], (double)(l->starts[p + 1] - l->starts[p]));
      }
    }
  return OK;
}

PetscErrorCode lag_correlations(const block *Y, double *squares, double *lags)
{
  SCRATCH(lagged, sums, Y->width);
  TRY(block_dots(Y, Y, squares));
  TRY(lagged_sums(Y, 1, sums));
  for (int64_t j = 0; j < Y->width; j++) lags[j] = squares[j] > 0 ? sums[j][0] / squares[j] : 0;
  return OK;
}

void colouring_place(colouring *c, const double *sigma)
{
  for (int j = 0; j < c->bands; j++) {
    const int64_t end = c->first[j + 1];
    c->edge[j] = sigma[end - 1] * (j + 1 < c->bands ? sqrt(sigma[end] / sigma[end - 1]) : 0.5);
    c->directions[j] = (double)(end - c->first[j]);
    c->log_sigma[j] = 0;
    for (int64_t i = c->first[j]; i < end; i++) c->log_sigma[j] += log(sigma[i]) / c->directions[j];
  }
}

/* Bands are narrow in the index, in its logarithm and in log sigma, since noise may start anywhere. Equal
 * values share one. */
void colouring_create(int64_t count, const double *sigma, colouring *out)
{
  *out = (colouring){0};
  const double span = count ? fmax(log(sigma[0] / sigma[count - 1]), 1) : 1, n = (double)count;
  for (int64_t i = 0, last = -1; i < count; i++) {
    if (i && sigma[i] > (1 - 1e-7) * sigma[i - 1]) continue;
    const double position =
        (log1p((double)i) / log1p(n) + (double)i / n + log(sigma[0] / sigma[i]) / span) / 3;
    const int64_t band =
        count <= COLOUR_BANDS ? i : min64(COLOUR_BANDS - 1, (int64_t)(COLOUR_BANDS * position));
    if (band > last) out->first[out->bands++] = i;
    last = band;
  }
  out->first[out->bands] = count;
  colouring_place(out, sigma);
  for (int k = 0; k < CORRELATIONS; k++)
    for (int j = 0; j <= out->bands; j++) out->colour[j][k] = 1;
}

void colouring_split(const colouring *c, int first, const block *coordinates, block *C)
{
  for (int64_t i = 0, mode = C->rows->first; i < C->rows->count; i++, mode++)
    for (int64_t j = 0; j < C->width; j++)
      block_row(C, i)[j] =
          mode >= c->first[first + j] && mode < c->first[first + j + 1] ? coordinates->values[i] : 0;
}

PetscErrorCode colouring_measure_bands(colouring *c, int first, const block *Y)
{
  SCRATCH(lagged, sums, Y->width);
  SCRATCH(double, squares, Y->width);
  TRY(block_dots(Y, Y, squares));
  TRY(lagged_sums(Y, CORRELATIONS, sums));
  for (int64_t j = 0; j < Y->width; j++)
    for (int k = 0; squares[j] > 0 && k < CORRELATIONS; k++)
      c->colour[first + j][k] = 1 + 2 * correlations[k] * sums[j][k] / squares[j];
  return OK;
}

/* With S the mean of the two shifts, the lag is y^T S C y / y^T C y if C commutes with the projection. */
PetscErrorCode colouring_measure_outside(colouring *c, const block *Y)
{
  SCRATCH(lagged, sums, Y->width);
  SCRATCH(double, squares, Y->width);
  TRY(block_dots(Y, Y, squares));
  TRY(lagged_sums(Y, CORRELATIONS, sums));
  for (int k = 0; k < CORRELATIONS; k++) {
    const double rho = correlations[k];
    double square = 0, sum = 0;
    for (int64_t j = 0; j < Y->width; j++) {
      square += squares[j];
      sum += sums[j][k];
    }
    if (!(square > 0)) continue;
    c->colour[c->bands][k] = 1 + 2 * rho * sum / square;
    c->outside_lag[k] = (rho * square + (1 + rho * rho) * sum) / (square + 2 * rho * sum);
  }
  return OK;
}
