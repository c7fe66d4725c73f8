#include "fit/colouring.h"

#include "fit/image_lines.h"
#include "linalg/blas.h"
#include "linalg/lapack.h"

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

/* The band of value i of n, whose log sigma lies `depth` below the largest, in a spectrum of this span. Bands
 * are narrow in the index, in its logarithm and in log sigma, since noise may start anywhere. */
static int64_t band_at(double i, double n, double depth, double span)
{
  const double position = (log1p(i) / log1p(n) + i / n + depth / fmax(span, 1)) / 3;
  return n <= COLOUR_BANDS ? llround(i) : min64(COLOUR_BANDS - 1, (int64_t)(COLOUR_BANDS * position));
}

static bool differs(double sigma, double before)
{
  return sigma <= (1 - 1e-7) * before;
}

static void make_white(colouring *c)
{
  for (int j = 0; j <= c->bands; j++) {
    for (int k = 0; k < CORRELATIONS; k++) c->colour[j][k] = 1;
    for (int k = 0; k < IMAGE_CORRELATIONS; k++) c->across[j][k] = 1;
  }
}

void colouring_place(colouring *c, const double *sigma)
{
  for (int j = 0; j < c->bands; j++) {
    c->directions[j] = (double)(c->first[j + 1] - c->first[j]);
    c->log_sigma[j] = 0;
    for (int64_t i = c->first[j]; i < c->first[j + 1]; i++)
      c->log_sigma[j] += log(sigma[i]) / c->directions[j];
  }
}

/* Equal values share a band. */
void colouring_create(int64_t count, const double *sigma, colouring *out)
{
  *out = (colouring){0};
  for (int64_t i = 0, last = -1; i < count; i++) {
    if (i && !differs(sigma[i], sigma[i - 1])) continue;
    const int64_t band =
        band_at((double)i, (double)count, log(sigma[0] / sigma[i]), log(sigma[0] / sigma[count - 1]));
    if (band > last) out->first[out->bands++] = i;
    last = band;
  }
  out->first[out->bands] = count;
  colouring_place(out, sigma);
  make_white(out);
}

/* A Ritz value is shared between the bands on both sides of it, by a smooth step in log sigma. A quadrature
 * is accurate only for smooth functions. */
typedef struct {
  int band, next;
  double share; /* of the next */
} band_place;

static band_place place_of(const colouring *c, double sigma)
{
  int j = 0;
  while (j + 1 < c->bands && sigma <= c->centre[j + 1]) j++;
  if (j + 1 == c->bands || sigma >= c->centre[j]) return (band_place){j, j, 0};
  const double t = log(c->centre[j] / sigma) / log(c->centre[j] / c->centre[j + 1]);
  return (band_place){j, j + 1, t * t * (3 - 2 * t)};
}

static void deposit(band_place at, double amount, double *sums)
{
  sums[at.band] += (1 - at.share) * amount;
  sums[at.next] += at.share * amount;
}

static bool is_ritz(const colouring *c)
{
  return c->centre[0] > 0;
}

/* The nodes that have joined a band so far. */
typedef struct {
  double directions, nodes, log_sum;
} ritz_band;

/* Each target has its own Ritz values. Where one stands for many directions, a band must span a few, or its
 * sum of beta^2 would depend on where they happen to fall. Spurious values have no weight, and make no band.
 */
static bool is_wide_enough(ritz_band b)
{
  return b.directions >= 0.5 && b.nodes >= fmin(2.5, b.directions - 0.5);
}

PetscErrorCode colouring_create_ritz(const spectrum *s, int64_t probes, colouring *out)
{
  *out = (colouring){0};
  SCRATCH(int, order, s->nodes + 1);
  order_descending((int)s->nodes, s->node, order);
  int64_t count = 0;
  double total = 0, passed = 0;
  while (count < s->nodes && s->node[order[count]] > 0) total += s->weight[order[count++]];
  ritz_band bands[COLOUR_BANDS] = {{0}}, *b = bands;
  for (int64_t i = 0, last = 0; i < count; i++) {
    const double sigma = s->node[order[i]], weight = s->weight[order[i]], top = s->node[order[0]];
    const int64_t band = band_at(passed, total, log(top / sigma), log(top / s->node[order[count - 1]]));
    const ritz_band rest = {total - passed, .nodes = (double)(count - i) / (double)probes};
    if (band > last && b + 1 < bands + COLOUR_BANDS && differs(sigma, s->node[order[i - 1]]) &&
        is_wide_enough(*b) && is_wide_enough(rest)) {
      b++;
      last = band;
    }
    *b = (ritz_band){b->directions + weight, b->nodes + 1 / (double)probes, b->log_sum + weight * log(sigma)};
    passed += weight;
  }
  for (; bands + out->bands <= b && total > 0; out->bands++)
    out->centre[out->bands] = exp(bands[out->bands].log_sum / bands[out->bands].directions);
  for (int64_t i = 0; is_ritz(out) && i < count; i++) {
    const double sigma = s->node[order[i]], weight = s->weight[order[i]];
    deposit(place_of(out, sigma), weight, out->directions);
    deposit(place_of(out, sigma), weight * log(sigma), out->log_sigma);
  }
  for (int j = 0; j < out->bands; j++) out->log_sigma[j] /= out->directions[j];
  make_white(out);
  return OK;
}

void colouring_add_squares(const colouring *c, const spectrum *s, const double *beta, double *sums)
{
  if (is_ritz(c)) {
    for (int64_t i = 0; i < s->count; i++) deposit(place_of(c, s->sigma[i]), beta[i] * beta[i], sums);
    return;
  }
  for (int j = 0; j <= c->bands; j++) {
    const int64_t first = c->first[j], end = j < c->bands ? c->first[j + 1] : s->count;
    sums[j] += dot_product(end - first, beta + first, beta + first);
  }
}

static double blend(band_place at, double first, double next)
{
  return pow(first, 1 - at.share) * pow(next, at.share);
}

void colouring_spread(const colouring *c, const spectrum *s, const double *of_bands, double *of_values)
{
  for (int64_t i = 0, j = 0; !is_ritz(c) && i < s->count; i++) {
    if (j < c->bands && i == c->first[j + 1]) j++;
    of_values[i] = of_bands[j];
  }
  for (int64_t i = 0; is_ritz(c) && i < s->count; i++) {
    const band_place at = place_of(c, s->sigma[i]);
    of_values[i] = blend(at, of_bands[at.band], of_bands[at.next]);
  }
  of_values[s->count] = of_bands[c->bands];
}

double colouring_of_term(const colouring *c, const spectrum *s, int k, int64_t i)
{
  int j = 0;
  while (j < c->bands && i >= c->first[j + 1]) j++;
  if (!is_ritz(c) || s->node[i] == 0) return c->colour[j][k];
  const band_place at = place_of(c, s->node[i]);
  return blend(at, c->colour[at.band][k], c->colour[at.next][k]);
}

void colouring_split(const colouring *c, int first, const block *coordinates, block *C)
{
  for (int64_t i = 0, mode = C->rows->first; i < C->rows->count; i++, mode++)
    for (int64_t j = 0; j < C->width; j++)
      block_row(C, i)[j] =
          mode >= c->first[first + j] && mode < c->first[first + j + 1] ? coordinates->values[i] : 0;
}

/* One band's colours across an image, from the columns of Y from `first` to `end`. */
static PetscErrorCode measure_across(colouring *c, int band, const block *Y, int64_t first, int64_t end)
{
  double forms[IMAGE_CORRELATIONS] = {0};
  if (c->line) TRY(image_add_forms(Y, first, end, c->line, IMAGE_CORRELATIONS, correlations, forms));
  for (int k = 0; forms[0] > 0 && k < IMAGE_CORRELATIONS; k++) c->across[band][k] = forms[k] / forms[0];
  return OK;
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
  if (!first) TRY(image_line_length(Y, &c->line));
  for (int j = 0; j < Y->width; j++) TRY(measure_across(c, first + j, Y, j, j + 1));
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
  return measure_across(c, c->bands, Y, 0, Y->width);
}
