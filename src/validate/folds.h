/* K-fold cross-validation. A fold is a problem of its own in which the held rows weigh nothing, so its
 * centring and scaling are redone, and one reduction serves the whole grid. */
#pragma once

#include "validate/errors.h"

typedef struct {
  block label; /* of each row, from 0 */
  int64_t count;
} folds;

/* From the inputs' labels if there are any; otherwise `count` runs of rows (0 for the default), or a
 * shuffle. */
PetscErrorCode folds_create(const inputs *in, int64_t count, bool shuffle, uint64_t seed, folds *f);
void folds_destroy(folds *f);

typedef struct {
  PetscErrorCode (*create)(void *context, const equations *e, fit **out);
  PetscErrorCode (*pause)(void *context, double fraction); /* collective over all processes */
  void *context;
  double memory; /* bytes that a process may use */
} fit_maker;

/* Adds folds to the errors, from fold *done on, which it advances. The points are in p's units. */
PetscErrorCode folds_validate(const folds *f, const problem *p, const fit_maker *maker,
                              const tikho_point *points, int64_t *done, prediction_errors *errors);
