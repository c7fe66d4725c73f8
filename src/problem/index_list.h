/* Some of the unknowns, by their numbers. The same on every process, and nothing here is collective. */
#pragma once

#include "parallel/block.h"

typedef struct {
  int64_t count;
  const int64_t *indices; /* ascending */
} index_list;

/* Makes a list that owns its indices. */
static inline PetscErrorCode index_list_copy(index_list from, index_list *out)
{
  int64_t *indices;
  NEW(indices, from.count);
  *out = (index_list){from.count, indices};
  return PetscArraycpy(indices, from.indices, from.count);
}

static inline void index_list_destroy(index_list *list)
{
  free_scratch((void *)&list->indices);
  list->count = 0;
}

/* The row of a block that belongs to an entry of the list; NULL on the processes that do not hold it. */
static inline double *listed_row(const index_list *list, int64_t entry, const block *b)
{
  const int64_t row = list->indices[entry] - b->rows->first;
  return b->values && row >= 0 && row < b->rows->count ? block_row(b, row) : NULL;
}

/* Sets all those rows to a value. A block without values is left so. */
static inline void index_list_fill(const index_list *list, double value, block *b)
{
  for (int64_t entry = 0; b->values && entry < list->count; entry++) {
    double *row = listed_row(list, entry, b);
    for (int64_t t = 0; row && t < b->width; t++) row[t] = value;
  }
}
