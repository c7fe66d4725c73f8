/* The folds of a cross-validation. */
#pragma once

#include "problem/inputs.h"

enum { DEFAULT_FOLDS = 5 };

typedef struct {
  block label; /* of each row, from 0 */
  int64_t count;
} folds;

/* From the inputs' labels if there are any; otherwise `count` runs of rows (0 for the default), or a
 * shuffle. */
PetscErrorCode folds_create(const inputs *in, int64_t count, bool shuffle, uint64_t seed, folds *f);
void folds_destroy(folds *f);
