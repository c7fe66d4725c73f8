/* The number of lanes is a constant wherever these functions are inlined, so that each loop over lanes
 * becomes one vector instruction. */
#include "matrix/sparse.h"

#define INLINE static inline __attribute__((always_inline))
#define EACH_LANE(j) _Pragma("omp simd") for (int j = 0; j < lanes; j++)
#define EACH_OF_GROUP(q) _Pragma("GCC unroll 4") for (int q = 0; q < GROUP; q++)

enum {
  GROUP = 4,          /* entries in flight */
  STREAM_AHEAD = 512, /* entries: the hardware's prefetcher alone falls behind */
  VECTOR_AHEAD = 48,
};

typedef struct {
  int64_t count;
  const int32_t *columns;
  const double *values;
} row;

/* Asks for the entries further on, and for the parts of x and z that those a little further on will touch. */
INLINE void look_ahead(int lanes, row r, int64_t k, bool vectors, const double *x, const double *z)
{
  __builtin_prefetch(r.values + k + STREAM_AHEAD);
  __builtin_prefetch(r.columns + k + STREAM_AHEAD);
  if (!vectors) return;
  EACH_OF_GROUP (q) {
    const int64_t at = (int64_t)r.columns[k + q + VECTOR_AHEAD] * lanes;
    __builtin_prefetch(x + at);
    __builtin_prefetch(z + at);
  }
}

INLINE void gather(int lanes, row r, bool prefetch, const double *x, const double *z, double *y)
{
  double sums[GROUP][SPARSE_LANES];
  EACH_OF_GROUP (q)
    EACH_LANE (j) sums[q][j] = 0;
  int64_t k = 0;
  for (; k + GROUP <= r.count; k += GROUP) {
    look_ahead(lanes, r, k, prefetch, x, z);
    EACH_OF_GROUP (q) {
      const double value = r.values[k + q], *from = x + (int64_t)r.columns[k + q] * lanes;
      EACH_LANE (j) sums[q][j] += value * from[j];
    }
  }
  if (prefetch) look_ahead(lanes, r, k, true, x, z);
  for (; k < r.count; k++) {
    const double value = r.values[k], *from = x + (int64_t)r.columns[k] * lanes;
    EACH_LANE (j) sums[0][j] += value * from[j];
  }
  EACH_LANE (j) y[j] = (sums[0][j] + sums[1][j]) + (sums[2][j] + sums[3][j]);
}

/* The columns of a row differ, so a group can be read before any of it is written. */
INLINE void scatter(int lanes, row r, bool first_reading, bool prefetch, const double *y, double *z)
{
  int64_t k = 0;
  for (; k + GROUP <= r.count; k += GROUP) {
    double *to[GROUP], sums[GROUP][SPARSE_LANES];
    if (first_reading) look_ahead(lanes, r, k, prefetch, z, z);
    EACH_OF_GROUP (q) {
      to[q] = z + (int64_t)r.columns[k + q] * lanes;
      EACH_LANE (j) sums[q][j] = to[q][j] + r.values[k + q] * y[j];
    }
    EACH_OF_GROUP (q)
      EACH_LANE (j) to[q][j] = sums[q][j];
  }
  if (first_reading && prefetch) look_ahead(lanes, r, k, true, z, z);
  for (; k < r.count; k++) {
    const double value = r.values[k];
    double *to = z + (int64_t)r.columns[k] * lanes;
    EACH_LANE (j) to[j] += value * y[j];
  }
}

INLINE void copy_lanes(int lanes, int width, const double *from, double *to)
{
  if (width == lanes)
    EACH_LANE (j) to[j] = from[j];
  else
    for (int j = 0; j < width; j++) to[j] = from[j];
}

INLINE void run_step(int lanes, const sparse_pass *pass, int64_t begin, int64_t end)
{
  const sparse_pass p = *pass;
  const sparse_rows rows = *p.rows;
  const double *row_scale = p.step ? p.step->row_scale : NULL;
  double shift[SPARSE_LANES] = {0}, keep[SPARSE_LANES] = {0}, squares[SPARSE_LANES] = {0},
         u[SPARSE_LANES] = {0};
  if (p.step && p.step->keep) copy_lanes(lanes, p.width, p.step->keep + p.first, keep);
  if (p.step && p.step->shift) copy_lanes(lanes, p.width, p.step->shift + p.first, shift);

  for (int64_t i = begin; i < end; i++) {
    const int64_t at = rows.offsets[i];
    const row r = {rows.offsets[i + 1] - at, rows.columns + at, rows.values + at};
    const bool prefetch = p.prefetch && at + r.count + GROUP + VECTOR_AHEAD <= rows.offsets[rows.count];
    const double scale = row_scale ? row_scale[i] : 1;
    double y[SPARSE_LANES] = {0}, *stored = block_row(p.Y, i) + p.first;
    if (p.step || !p.x) copy_lanes(lanes, p.width, stored, u);
    if (p.x) {
      gather(lanes, r, prefetch, p.x, p.z ? p.z : p.x, y);
      EACH_LANE (j) {
        u[j] = scale * (y[j] - shift[j]) - (p.step ? keep[j] * u[j] : 0);
        squares[j] += u[j] * u[j];
      }
      copy_lanes(lanes, p.width, u, stored);
    }
    EACH_LANE (j) y[j] = scale * u[j];
    if (p.z) scatter(lanes, r, !p.x, prefetch, y, p.z);
  }
  for (int j = 0; p.step && j < p.width; j++) p.step->squares[p.first + j] += squares[j];
}

/* Y = A x or z += A^T Y, and nothing more. For rows of a few entries, as differences have, the bookkeeping of
 * a whole step would cost several times as much as the entries. */
INLINE void run_short_rows(int lanes, const sparse_pass *p, int64_t begin, int64_t end)
{
  const sparse_rows rows = *p->rows;
  const double *x = p->x;
  double *z = p->z;
  for (int64_t i = begin; x && i < end; i++) {
    double sum[SPARSE_LANES] = {0}, *y = block_row(p->Y, i) + p->first;
    for (int64_t k = rows.offsets[i]; k < rows.offsets[i + 1]; k++)
      EACH_LANE (j) sum[j] += rows.values[k] * x[(int64_t)rows.columns[k] * lanes + j];
    EACH_LANE (j) y[j] = sum[j];
  }
  for (int64_t i = begin; z && i < end; i++) {
    const double *y = block_row(p->Y, i) + p->first;
    for (int64_t k = rows.offsets[i]; k < rows.offsets[i + 1]; k++)
      EACH_LANE (j) z[(int64_t)rows.columns[k] * lanes + j] += rows.values[k] * y[j];
  }
}

INLINE void run(int lanes, const sparse_pass *p, int64_t begin, int64_t end)
{
  const bool short_rows = p->rows->offsets[end] - p->rows->offsets[begin] < GROUP * (end - begin);
  if (short_rows && !p->step && !p->prefetch && p->width == lanes)
    run_short_rows(lanes, p, begin, end);
  else
    run_step(lanes, p, begin, end);
}

VECTORISED void sparse_pass_rows(const sparse_pass *p, int64_t begin, int64_t end)
{
  if (p->lanes == 1) run(1, p, begin, end);
  if (p->lanes == 2) run(2, p, begin, end);
  if (p->lanes == 4) run(4, p, begin, end);
  if (p->lanes == SPARSE_LANES) run(SPARSE_LANES, p, begin, end);
}
