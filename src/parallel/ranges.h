/* Moving consecutive items of a distributed array between processes. Collective. */
#pragma once

#include "parallel/layout.h"

/* Each process fetches items [first, first + count) of an array that follows the layout. The ranges of
 * different processes may overlap. Where a range passes an end of the array, `out` is left alone. */
PetscErrorCode fetch_range(const layout *l, const void *items, size_t item_size, int64_t first, int64_t count,
                           void *out);

/* The same where the ranges are those of the layout `to`, plus an offset. It allocates nothing. */
PetscErrorCode fetch_shifted(const layout *l, const void *items, size_t item_size, const layout *to,
                             int64_t offset, void *out);
