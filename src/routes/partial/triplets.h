/* Singular triplets of A, with the targets' coordinates. */
#pragma once

#include "routes/route.h"

typedef struct {
  int64_t count;
  double *sigma;   /* descending */
  double *beta;    /* targets x count */
  double *outside; /* for each target, the squared residual outside all of them */
  block V, U;      /* U has no columns unless it was asked for */
} triplets;

/* None yet. */
PetscErrorCode triplets_create(const equations *e, triplets *out);
void triplets_destroy(triplets *t);

/* Replaces them by the triplets of A on the span of V and `more`, which it deflates. Null directions are left
 * out. `largest` is the norm that sets the level of rounding errors. */
PetscErrorCode triplets_extend(triplets *t, const equations *e, const demand *d, double largest, block *more);
/* Replaces them by all the triplets of A. */
PetscErrorCode triplets_complete(triplets *t, const equations *e, const demand *d);

PetscErrorCode triplets_checkpoint(triplets *t, const equations *e, store *s);
