#include "matrix/strided.h"

/* Where rows are not contiguous, a few columns are read side by side, so that each cache line of the source
 * and of the rows is fetched once. */
enum { TILE = 8 };

#define DEFINE_READER(name, type)                                                                      \
  VECTORISED static void name(const strided *a, int64_t first, int64_t count, int64_t n, double *rows) \
  {                                                                                                    \
    const type *values = (const type *)a->values + first * a->row_stride;                              \
    const int64_t down = a->row_stride, across = a->column_stride;                                     \
    const int64_t tiled = across == 1 ? 0 : n - n % TILE;                                              \
    for (int64_t left = 0; left < tiled; left += TILE)                                                 \
      for (int64_t i = 0; i < count; i++)                                                              \
        for (int64_t j = left; j < left + TILE; j++)                                                   \
          rows[i * n + j] = (double)values[i * down + j * across];                                     \
    for (int64_t i = 0; i < count; i++)                                                                \
      for (int64_t j = tiled; j < n; j++) rows[i * n + j] = (double)values[i * down + j * across];     \
  }

DEFINE_READER(read_float64, double)
DEFINE_READER(read_float32, float)
DEFINE_READER(read_int64, int64_t)
DEFINE_READER(read_int32, int32_t)
DEFINE_READER(read_int16, int16_t)
DEFINE_READER(read_int8, int8_t)
DEFINE_READER(read_uint64, uint64_t)
DEFINE_READER(read_uint32, uint32_t)
DEFINE_READER(read_uint16, uint16_t)
DEFINE_READER(read_uint8, uint8_t)

void strided_read(const strided *a, int64_t first, int64_t count, int64_t n, double *rows)
{
  static void (*const readers[])(const strided *, int64_t, int64_t, int64_t, double *) = {
      [TIKHO_FLOAT64] = read_float64, [TIKHO_FLOAT32] = read_float32, [TIKHO_INT64] = read_int64,
      [TIKHO_INT32] = read_int32,     [TIKHO_INT16] = read_int16,     [TIKHO_INT8] = read_int8,
      [TIKHO_UINT64] = read_uint64,   [TIKHO_UINT32] = read_uint32,   [TIKHO_UINT16] = read_uint16,
      [TIKHO_UINT8] = read_uint8};
  if (count && n) readers[a->type](a, first, count, n, rows);
}
