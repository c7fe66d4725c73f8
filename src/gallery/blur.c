/* A Gaussian blur, cut off at a radius along each axis, of an image with zeros around it. */
#include "gallery/family.h"

enum { WIDTH = 1, RADIUS, STORAGE };
enum { AUTOMATIC, STORED, MATRIX_FREE };
#define MOST_STORED 1e8 /* entries, unless the user asks */

static int64_t radius(const recipe *r)
{
  return (int64_t)r->value[RADIUS];
}

static PetscErrorCode measure(recipe *r)
{
  measure_image(r);
  r->m = r->n;
  if (!r->value[RADIUS]) r->value[RADIUS] = ceil(3 * r->value[WIDTH]);
  double entries = 1, taps = 0;
  for (int a = 0; a < 3 && r->shape[a]; a++) {
    const double length = (double)r->shape[a], reach = fmin(r->value[RADIUS], length - 1);
    entries *= length * (2 * reach + 1) - reach * (reach + 1);
    taps += 2 * r->value[RADIUS] + 1;
  }
  const bool stored = r->value[STORAGE] == AUTOMATIC ? entries <= MOST_STORED : r->value[STORAGE] == STORED;
  if (stored && entries > 1e17) return refuse("this blur has too many entries to store");
  r->storage = stored ? TIKHO_SPARSE : TIKHO_MATRIX_FREE;
  r->nonzeros = (int64_t)(stored ? entries : taps * (double)r->n);
  return OK;
}

/* The table holds the taps, which sum to 1. */
static PetscErrorCode prepare(recipe *r)
{
  const int64_t count = 2 * radius(r) + 1;
  double sum = 0;
  NEW(r->table, count);
  for (int64_t k = 0; k < count; k++) {
    const double distance = (double)(k - radius(r)) / r->value[WIDTH];
    sum += r->table[k] = exp(-distance * distance / 2);
  }
  for (int64_t k = 0; k < count; k++) r->table[k] /= sum;
  return OK;
}

/* The cells within the radius of one cell, as offsets from it. */
typedef struct {
  int64_t low[3], high[3];
} window;

static window window_of(const recipe *r, int64_t i)
{
  window w;
  int64_t at[3];
  image_position(r->extent, i, at);
  for (int a = 0; a < 3; a++) {
    w.low[a] = -min64(radius(r), at[a]);
    w.high[a] = min64(radius(r), r->extent[a] - 1 - at[a]);
  }
  return w;
}

static int64_t row_bound(const recipe *r, int64_t i)
{
  const window w = window_of(r, i);
  return (w.high[0] - w.low[0] + 1) * (w.high[1] - w.low[1] + 1) * (w.high[2] - w.low[2] + 1);
}

static int64_t sparse_row(const recipe *r, int64_t i, int32_t *columns, double *values)
{
  const window w = window_of(r, i);
  const double *taps = r->table + radius(r);
  int64_t count = 0;
  for (int64_t z = w.low[0]; z <= w.high[0]; z++)
    for (int64_t y = w.low[1]; y <= w.high[1]; y++)
      for (int64_t x = w.low[2]; x <= w.high[2]; x++) {
        columns[count] = (int32_t)(i + (z * r->extent[1] + y) * r->extent[2] + x);
        values[count++] = (r->shape[2] ? taps[z] : 1) * taps[y] * taps[x];
      }
  return count;
}

static PetscErrorCode matrix_free(MPI_Comm comm, const recipe *r, matrix **out)
{
  return separable_create(comm, r->shape, radius(r), r->table + radius(r), out);
}

const family blur_family = {
    .entry = {"blur", "Gaussian blur, 2-D or 3-D (width=2, radius, storage=auto|sparse|free, truth=phantom)"},
    .default_size = "128",
    .max_axes = 3,
    .parameters =
        {IMAGE_PARAMETER(PHANTOM), [WIDTH] = {.key = "width", .fallback = 2, .low = 0.01, .high = 1000},
         [RADIUS] = {.key = "radius", .low = 1, .high = 3000, .whole = true},
         [STORAGE] = {.key = "storage", .fallback = AUTOMATIC, .words = "auto|sparse|free"}},
    .measure = measure,
    .prepare = prepare,
    .truth = image_truth,
    .row_bound = row_bound,
    .sparse_row = sparse_row,
    .matrix_free = matrix_free};
