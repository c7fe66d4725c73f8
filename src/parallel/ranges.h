/* Moving consecutive items of a distributed array between processes. Collective. */
#pragma once

#include "parallel/layout.h"

/* Each process fetches items [first, first + count) of an array that follows the layout. The ranges of
 * different processes may overlap. Where a range passes an end of the array, `out` is left alone. */
PetscErrorCode fetch_range(const layout *l, const void *items, size_t item_size, int64_t first, int64_t count,
                           void *out);

/* The same without allocating, where every range is known to all: process p fetches from
 * firsts[p * stride] + first_offset up to ends[p * stride] + end_offset. */
typedef struct {
  const int64_t *firsts, *ends;
  int64_t stride, first_offset, end_offset;
} ranges;
PetscErrorCode fetch_ranges(const layout *l, const void *items, size_t item_size, ranges wanted, void *out);
