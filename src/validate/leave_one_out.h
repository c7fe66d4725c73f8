/* Exact leave-one-out errors, from the left singular vectors. */
#pragma once

#include "fit/grid.h"
#include "validate/errors.h"

/* Fills LOO and LOO_SE. The table's points are the grid's. */
PetscErrorCode leave_one_out(const problem *p, fit *f, const grid *g, table *t);
