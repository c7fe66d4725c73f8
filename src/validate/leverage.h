/* What leave-one-out needs of each row, where rows differ widely in size. A pinned row has a leverage within
 * rounding of 1, so neither 1 - h nor its residual can be found by subtraction. */
#pragma once

#include "fit/fit.h"
#include "problem/intercept.h"

/* On the user's rows. */
typedef struct {
  block U;
  block outside; /* what the basis leaves of each target */
  block slack;   /* and of 1, in the leverage */
} leverages;

/* Whether a subtraction will not do. Not collective. */
bool leverages_need_care(const equations *e, const fit *f);

/* For `count` targets from `first`, given the fit's left vectors. */
PetscErrorCode leverages_create(const problem *p, fit *f, const block *U, int64_t first, int64_t count,
                                leverages *out);
void leverages_destroy(leverages *l);
