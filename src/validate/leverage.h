/* What leave-one-out needs of each row. A pinned row has a leverage within rounding of 1, so where rows
 * differ widely in size, neither 1 - h nor the residual can be found by subtraction. */
#pragma once

#include "fit/fit.h"
#include "problem/problem.h"

/* On the user's rows. */
typedef struct {
  block U;       /* the fit's left vectors, borrowed, or else `own` */
  block slack;   /* what the basis leaves of 1, in the leverage; 0 for a row that it fits exactly */
  block outside; /* what it leaves of each of the table's targets; no values where a subtraction will do */
  block own;
} leverages;

PetscErrorCode leverages_create(const problem *p, fit *f, const table *t, leverages *l);
void leverages_destroy(leverages *l);
