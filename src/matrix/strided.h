/* A caller's array, of any real type and any layout. Not collective. */
#pragma once

#include "parallel/status.h"

/* Entry (i, j) is values[i * row_stride + j * column_stride]. */
typedef struct {
  const void *values;
  tikho_type type;
  int64_t row_stride, column_stride;
} strided;

static inline bool is_known_type(tikho_type type)
{
  return (unsigned)type <= TIKHO_UINT8;
}

/* Converts the first n columns of rows [first, first + count) to contiguous rows of doubles. */
void strided_read(const strided *a, int64_t first, int64_t count, int64_t n, double *rows);

/* The same for entries [first, first + count) of a contiguous vector. */
static inline void vector_read(const void *values, tikho_type type, int64_t first, int64_t count, double *out)
{
  strided_read(&(strided){values, type, first, 1}, 1, 1, count, out);
}
