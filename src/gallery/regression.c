/* Random designs, with standard normal coefficients. */
#include "gallery/family.h"
#include "parallel/random.h"

static double coefficient(const recipe *r, int64_t j)
{
  return random_normal(r->stream, j);
}

static uint64_t row_stream(const recipe *r, int64_t i, int purpose)
{
  return random_bits(random_bits(~r->stream, purpose), i);
}

/* "M" stands for M rows and a tenth as many columns. */
static PetscErrorCode measure_design(recipe *r)
{
  if (r->axes == 1) r->size[r->axes++] = (r->size[0] + 9) / 10;
  return measure_dense(r);
}

/* collinear: each run of `copies` features shares one normal variable, and adds `gap` times its own */

enum { COPIES, GAP };

static void collinear_row(const recipe *r, int64_t i, double *row)
{
  const uint64_t shared = row_stream(r, i, 0), own = row_stream(r, i, 1);
  double common = 0;
  for (int64_t j = 0; j < r->n; j++) {
    if (j % (int64_t)r->value[COPIES] == 0) common = random_normal(shared, j);
    row[j] = common + r->value[GAP] * random_normal(own, j);
  }
}

const family collinear_family = {
    .entry = {"collinear", "regression on MxN nearly repeated features (copies=4, gap=1e-3)"},
    .default_size = "400x40",
    .max_axes = 2,
    .parameters = {[COPIES] = {.key = "copies", .fallback = 4, .low = 1, .high = 1e9, .whole = true},
                   [GAP] = {.key = "gap", .fallback = 1e-3, .low = 0, .high = 1e3}},
    .measure = measure_design,
    .truth = coefficient,
    .dense_row = collinear_row};

/* ---- random: a row has one entry in each of `entries` equal ranges of columns, uniform on (-1, 1) times the
 * column's scale, which falls geometrically by `grading` from first to last ---- */

enum { ENTRIES, GRADING };

static int64_t random_length(const recipe *r, int64_t i)
{
  (void)i;
  return min64(r->n, (int64_t)r->value[ENTRIES]);
}

static PetscErrorCode random_measure(recipe *r)
{
  TRY(measure_design(r));
  r->storage = TIKHO_SPARSE;
  r->nonzeros = r->m * random_length(r, 0);
  return OK;
}

static int64_t random_row(const recipe *r, int64_t i, int32_t *columns, double *values)
{
  const uint64_t places = row_stream(r, i, 0), sizes = row_stream(r, i, 1);
  const int64_t count = random_length(r, i);
  const double decay = log(r->value[GRADING]) / (double)max64(1, r->n - 1);
  for (int64_t k = 0, first = 0; k < count; k++) {
    const int64_t end = even_start(r->n, count, k + 1);
    columns[k] = (int32_t)(first + (int64_t)(random_uniform(places, k) * (double)(end - first)));
    values[k] = (2 * random_uniform(sizes, k) - 1) * exp(-decay * columns[k]);
    first = end;
  }
  return count;
}

const family random_family = {
    .entry = {"random", "sparse MxN with entries in random places (entries=20 a row, grading=100)"},
    .default_size = "20000x2000",
    .max_axes = 2,
    .parameters = {[ENTRIES] = {.key = "entries", .fallback = 20, .low = 1, .high = 1e9, .whole = true},
                   [GRADING] = {.key = "grading", .fallback = 100, .low = 1, .high = 1e100}},
    .measure = random_measure,
    .truth = coefficient,
    .row_bound = random_length,
    .sparse_row = random_row};
