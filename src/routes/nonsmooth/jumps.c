/* x is a level plus a step z_j H_j at each of some k places, where H_j is 1 from cell j on. Every k is as
 * likely as any other, and so is every set of k places. The heights z are normal, with the variance of the
 * noise over `ridge`. The level, the heights and the noise integrate out, so a set S has the likelihood
 *
 *   det(I + G_SS / ridge)^(-1/2)  misfit_S^(-(m - 1) / 2),
 *
 * where G is the Gram matrix of the images A H_j, and the misfit is that of the ridge fit on S. A Gibbs
 * sampler takes a jump out of S, or none, and then draws a place for one, or none. So a jump can move any
 * distance at once. The bounds only clip each sample. */
#include "routes/nonsmooth/jumps.h"

#include "parallel/random.h"

#include <float.h>

enum { MOST_PIECES = 64, MOST_JUMPS = 2 * MOST_PIECES, BURN_IN = 500, SAMPLES = 500, THINNING = 4 };
static const double removal = 0.7; /* the chance that a move starts by taking a jump out */

typedef struct {
  int64_t n, most;
  double freedom; /* m - 1 */
  /* Row 0 of G and entry 0 of h belong to the level, which has been eliminated from the others. */
  double *G, *h, data;
  uint64_t stream;
  int64_t draws;

  int64_t count, places[MOST_JUMPS];
  double ridge;
  /* With C C^T = G_SS + ridge I: the rows of W = C^-1 G_S, the diagonal of C, and w = C^-1 h_S. Below its
   * diagonal, C_il = W[l][places[i]]. */
  double *W, pivots[MOST_JUMPS], w[MOST_JUMPS];
  double *pivot_squares, *gains, *odds; /* for each place, if a jump were added there */
} chain;

static void chain_destroy(chain *c)
{
  double **arrays[] = {&c->G, &c->h, &c->W, &c->pivot_squares, &c->gains, &c->odds};
  for (int i = 0; i < LENGTH(arrays); i++) free_scratch(arrays[i]);
}

static double uniform(chain *c)
{
  return random_uniform(c->stream, c->draws++);
}

static double normal(chain *c)
{
  return random_normal(mix_bits(c->stream), c->draws++);
}

/* By the cube of Wilson and Hilferty (1931), unless there are few terms. */
static double chi_squared(chain *c, double terms)
{
  const double variance = 2 / (9 * terms);
  if (terms > 30) return terms * pow(1 - variance + sqrt(variance) * normal(c), 3);
  double sum = 0;
  for (int i = 0; i < terms; i++) sum += pow(normal(c), 2);
  return sum;
}

/* Takes A^T b in h, and |b|^2. Sums from each cell to the end turn cells into steps. */
static void enter_steps(chain *c, const double *gram)
{
  const int64_t n = c->n;
  double *G = c->G, *h = c->h;
  for (int64_t i = n - 1; i >= 0; i--) {
    double sum = 0;
    for (int64_t j = n - 1; j >= 0; j--) G[i * n + j] = sum += gram[i * n + j];
    if (i + 1 == n) continue;
    add_multiple(n, 1, G + (i + 1) * n, G + i * n);
    h[i] += h[i + 1];
  }
  c->data -= h[0] * h[0] / G[0];
  for (int64_t i = 1; i < n; i++) {
    add_multiple(n, -G[i] / G[0], G, G + i * n);
    h[i] -= G[i] / G[0] * h[0];
    c->ridge += 1e-3 * G[i * n + i] / (double)n; /* a start, which the chain soon forgets */
  }
}

/* Renews the factor from a row on. */
static void factor(chain *c, int64_t first)
{
  const int64_t n = c->n;
  for (int64_t i = first; i < c->count; i++) {
    const int64_t place = c->places[i];
    double *row = memcpy(c->W + i * n, c->G + place * n, (size_t)n * sizeof *row), along = c->h[place];
    for (int64_t l = 0; l < i; l++) {
      add_multiple(n, -c->W[l * n + place], c->W + l * n, row);
      along -= c->W[l * n + place] * c->w[l];
    }
    c->pivots[i] = sqrt(fmax(row[place], 0) + c->ridge);
    c->w[i] = along / c->pivots[i];
    for (int64_t j = 0; j < n; j++) row[j] /= c->pivots[i];
  }
}

static double misfit(const chain *c)
{
  return fmax(c->data - dot_product(c->count, c->w, c->w), 64 * DBL_EPSILON * c->data);
}

/* The logarithms of the odds on a further jump at each place, where place 0 stands for none. They allow for
 * the chance that the next move would take that jump out again. */
static void set_odds(chain *c)
{
  const int64_t n = c->n;
  for (int64_t j = 0; j < n; j++) {
    c->pivot_squares[j] = c->G[j * n + j];
    c->gains[j] = c->h[j];
  }
  for (int64_t l = 0; l < c->count; l++) {
    const double *row = c->W + l * n;
    for (int64_t j = 0; j < n; j++) c->pivot_squares[j] -= row[j] * row[j];
    add_multiple(n, -c->w[l], row, c->gains);
  }
  const double left = misfit(c), prior = log(removal / (double)(n - 1 - c->count));
  c->odds[0] = c->count ? log(1 - removal) : 0;
  for (int64_t j = 1; j < n; j++) {
    const double square = fmax(c->pivot_squares[j], 0) + c->ridge;
    const double kept = fmax(1 - pow(c->gains[j], 2) / (square * left), DBL_EPSILON);
    c->odds[j] = prior - log(square / c->ridge) / 2 - c->freedom / 2 * log(kept);
  }
  for (int64_t i = 0; i < c->count; i++) c->odds[c->places[i]] = -INFINITY;
}

static int64_t draw_place(chain *c)
{
  double largest = -INFINITY, total = 0;
  set_odds(c);
  for (int64_t j = 0; j < c->n; j++) largest = fmax(largest, c->odds[j]);
  for (int64_t j = 0; j < c->n; j++) c->odds[j] = total += exp(c->odds[j] - largest);
  const double drawn = total * uniform(c);
  int64_t place = 0;
  while (place + 1 < c->n && c->odds[place] < drawn) place++;
  return place;
}

static void move(chain *c)
{
  if (uniform(c) < removal && c->count) {
    const int64_t gone = (int64_t)(uniform(c) * (double)c->count);
    c->places[gone] = c->places[--c->count];
    factor(c, gone);
  }
  const int64_t place = c->count < c->most ? draw_place(c) : 0;
  if (!place) return;
  c->places[c->count++] = place;
  factor(c, c->count - 1);
}

/* Draws the noise, the heights and the level, which give x; and then the ridge. */
static void draw_line(chain *c, double *x)
{
  const int64_t n = c->n;
  const double deviation = sqrt(misfit(c) / chi_squared(c, c->freedom));
  memset(x, 0, (size_t)n * sizeof *x);
  for (int64_t i = c->count - 1; i >= 0; i--)
    x[c->places[i]] = (c->w[i] + deviation * normal(c) - dot_product(n, c->W + i * n, x)) / c->pivots[i];
  const double heights = dot_product(n, x, x);
  x[0] = (c->h[0] - dot_product(n, c->G, x)) / c->G[0] + deviation * normal(c) / sqrt(c->G[0]);
  for (int64_t j = 1; j < n; j++) x[j] += x[j - 1];
  if (!(heights > 0)) return;
  c->ridge = chi_squared(c, (double)c->count) * deviation * deviation / heights;
  factor(c, 0);
}

/* The data are taken less the image of a constant, which would otherwise cancel in the misfit. */
static PetscErrorCode enter_data(chain *c, const equations *e, int64_t target, double constant)
{
  EMPTY_BLOCK(b);
  EMPTY_BLOCK(image);
  EMPTY_BLOCK(projection);
  SCRATCH_BLOCK(x, e->A->columns, 1);
  block_fill(&x, constant);
  TRY(block_columns(&e->B, target, 1, &b));
  TRY(matrix_product(e->A, PLAIN, &x, &image));
  block_add(-1, &image, &b);
  TRY(block_dots(&b, &b, &c->data));
  TRY(matrix_product(e->A, TRANSPOSED, &b, &projection));
  return block_gather(&projection, 0, c->n, c->h);
}

bool jumps_suit(const equations *e, const normal_form *form, double pieces)
{
  const int64_t n = form->all.count;
  if (e->nonsmooth.axes != 1 || !e->nonsmooth.alone || e->nonsmooth.l1 > 0) return false;
  double seen = 0; /* the square of the image of a constant */
  for (int64_t k = 0; k < n * n; k++) seen += form->gram[k];
  return pieces <= MOST_PIECES && equations_freedom(e) > 2 && seen > 1e-6 * (double)n * form->typical;
}

/* Every process runs the same chain. */
PetscErrorCode jumps_posterior_mean(const equations *e, const normal_form *form, int64_t target,
                                    uint64_t seed, monitor *m, block *x)
{
  const int64_t n = form->all.count, rows = equations_freedom(e);
  SCOPED(chain_destroy)
  chain c = {n, min64(MOST_JUMPS, min64(n - 1, rows / 2)), (double)rows - 1,
             .stream = random_stream(seed, "jumps")};
  NEW(c.G, n * n);
  NEW(c.W, c.most * n);
  double **vectors[] = {&c.h, &c.pivot_squares, &c.gains, &c.odds}, constant;
  for (int i = 0; i < LENGTH(vectors); i++) NEW(*vectors[i], n);
  SCRATCH(double, line, n);
  SCRATCH(double, mean, n);
  TRY(block_gather(x, 0, 1, &constant));
  TRY(enter_data(&c, e, target, constant));
  enter_steps(&c, form->gram);
  if (!(c.data > 0 && c.ridge > 0)) return OK;

  for (int sample = -BURN_IN / THINNING; sample < SAMPLES; sample++) {
    for (int i = 0; i < THINNING; i++) move(&c);
    draw_line(&c, line);
    for (int64_t j = 0; sample >= 0 && j < n; j++)
      mean[j] += clamp(constant + line[j], form->all.lower[j], form->all.upper[j]) / SAMPLES;
    TRY(monitor_poll(m, m ? m->progress.iterations : 0, NAN));
  }
  TRY(broadcast_bytes(x->rows->comm, mean, n * (int64_t)sizeof *mean));
  return PetscArraycpy(x->values, mean + x->rows->first, x->rows->count);
}
