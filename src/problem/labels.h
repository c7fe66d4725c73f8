/* Labels of rows, numbered in their ascending order. */
#pragma once

#include "parallel/block.h"

typedef struct {
  int64_t count;
  double *values; /* the different labels, on every process */
  block index;    /* of each row's label among them */
} labels;

PetscErrorCode labels_create(const block *given, labels *out);
void labels_destroy(labels *l);

/* Without labels, every row is in group 0. */
static inline int64_t label_index(const labels *l, int64_t local_row)
{
  return l->count ? (int64_t)l->index.values[local_row] : 0;
}
