/* A = U Sigma V^T with prescribed singular values, at O(n log n) for each row and with neither factor stored.
 * U is the leading columns of a cosine transform, with rows shuffled and signed; V is a product of Hadamard
 * transforms and random signs. */
#include "gallery/family.h"
#include "parallel/random.h"

enum { CONDITION, DECAY, RANK, SMOOTHNESS };
enum { GEOMETRIC, POWER, LINEAR };
enum { SIGMA, TRUTH, SIGNS, ROUNDS = 4 }; /* the table's rows, of n values; each round has its own signs */

static double *table_row(const recipe *r, int row)
{
  return r->table + row * r->n;
}

static int64_t rank(const recipe *r)
{
  const int64_t full = min64(r->m, r->n);
  return r->value[RANK] ? min64(full, (int64_t)r->value[RANK]) : full;
}

/* From 1 at index 0 to 1 / condition at the last one. */
static double singular_value(const recipe *r, int64_t index)
{
  if (index == 0) return 1;
  const double last = (double)(rank(r) - 1), fraction = (double)index / last;
  if (r->value[DECAY] == LINEAR) return 1 - fraction + fraction / r->value[CONDITION];
  return pow(r->value[CONDITION], r->value[DECAY] == POWER ? -log1p((double)index) / log1p(last) : -fraction);
}

static inline void butterfly(double *a, double *b, double scale)
{
  const double sum = *a + *b, difference = *a - *b;
  *a = scale * sum;
  *b = scale * difference;
}

/* x <- H diag(signs) x, orthogonal, for a length that is a power of two. */
VECTORISED static void hadamard(int64_t length, const double *signs, double *x)
{
  const double scale = 1 / sqrt((double)length);
  for (int64_t i = 0; i < length; i++) x[i] *= scale * signs[i];
  int64_t half = 1;
  if (length >= 8) { /* the three shortest stages, with fixed bounds so that they unroll */
    for (double *y = x; y < x + length; y += 8) {
      for (int i = 0; i < 8; i += 2) butterfly(y + i, y + i + 1, 1);
      for (int i = 0; i < 4; i++) butterfly(y + i + (i & 2), y + i + (i & 2) + 2, 1);
      for (int i = 0; i < 4; i++) butterfly(y + i, y + i + 4, 1);
    }
    half = 8;
  }
  for (; half < length; half *= 2)
    for (double *y = x; y < x + length; y += 2 * half)
#pragma omp simd
      for (int64_t i = 0; i < half; i++) butterfly(y + i, y + i + half, 1);
}

/* x <- V x. Transforms of the head and of the tail cover any length; a fold halfway mixes the two. */
static void apply_v(const recipe *r, double *x)
{
  const int64_t length = (int64_t)1 << ilogb((double)r->n);
  for (int round = 0; round < ROUNDS; round++) {
    hadamard(length, table_row(r, SIGNS + round), round % 2 ? x + r->n - length : x);
    if (round == 1)
      for (int64_t i = 0; i < r->n / 2; i++) butterfly(x + i, x + r->n - 1 - i, M_SQRT1_2);
  }
}

static PetscErrorCode prepare(recipe *r)
{
  NEW(r->table, (SIGNS + ROUNDS) * r->n);
  double *sigma = table_row(r, SIGMA), *truth = table_row(r, TRUTH), *signs = table_row(r, SIGNS);
  for (int64_t i = 0; i < ROUNDS * r->n; i++) signs[i] = random_sign(random_bits(r->stream, SIGNS), i);
  for (int64_t l = 0; l < rank(r); l++) {
    sigma[l] = singular_value(r, l);
    truth[l] = pow(sigma[l], r->value[SMOOTHNESS]) * random_normal(random_bits(r->stream, TRUTH), l);
  }
  apply_v(r, truth);
  return OK;
}

/* A bijection of [0, m): a mixing bijection of the next power of two, repeated until it lands inside
 * (cycle walking: Black and Rogaway, 2002). */
static int64_t shuffled(const recipe *r, int64_t index)
{
  const int bits = ilogb((double)r->m) + 1;
  const uint64_t mask = ((uint64_t)1 << bits) - 1;
  uint64_t x = (uint64_t)index;
  do {
    for (int round = 0; round < 3; round++) {
      x = (x * 0x9e3779b97f4a7c15U + random_bits(r->stream, round)) & mask;
      x ^= x >> (bits / 2 + 1);
    }
  } while (x >= (uint64_t)r->m);
  return (int64_t)x;
}

/* U(p, l) = sqrt(2 / m) cos(pi (2p + 1) (2l + 1) / 4m). Angles are reduced as integers, and the cosine of a
 * sum gives a run of entries from one angle. */
static void dense_row(const recipe *r, int64_t i, double *row)
{
  enum { RUN = 32 };
  const int64_t odd = 2 * shuffled(r, i) + 1, turn = 8 * r->m, count = rank(r);
  const double unit = 2 * M_PI / (double)turn, *sigma = table_row(r, SIGMA);
  const double scale = random_sign(random_bits(r->stream, SIGMA), i) * sqrt(2 / (double)r->m);
  double cosines[RUN] = {0}, sines[RUN] = {0};
  for (int64_t l = 0; l < min64(RUN, count); l++)
    sincos(unit * (double)(odd * 2 * l % turn), &sines[l], &cosines[l]);
  for (int64_t first = 0; first < count; first += RUN) {
    const double angle = unit * (double)(odd * (2 * first + 1) % turn);
    const double c = scale * cos(angle), s = scale * sin(angle);
    for (int64_t l = 0; l < min64(RUN, count - first); l++)
      row[first + l] = sigma[first + l] * (c * cosines[l] - s * sines[l]);
  }
  for (int64_t l = count; l < r->n; l++) row[l] = 0;
  apply_v(r, row);
}

static double truth(const recipe *r, int64_t j)
{
  return table_row(r, TRUTH)[j];
}

const family spectrum_family = {
    .entry = {"spectrum",
              "dense MxN with given singular values (condition=1e6, decay=geometric|power|linear, rank, "
              "smoothness=0.5)"},
    .default_size = "1000x200",
    .max_axes = 2,
    .parameters = {[CONDITION] = {.key = "condition", .fallback = 1e6, .low = 1, .high = 1e100},
                   [DECAY] = {.key = "decay", .fallback = GEOMETRIC, .words = "geometric|power|linear"},
                   [RANK] = {.key = "rank", .low = 1, .high = 1e9, .whole = true},
                   [SMOOTHNESS] = {.key = "smoothness", .fallback = 0.5, .low = 0, .high = 10}},
    .prepare = prepare,
    .truth = truth,
    .dense_row = dense_row};
