/* Eliminates the covariates among rows of very different sizes. */
#pragma once

#include "problem/problem.h"

/* Given Z and the sizes of the rows, sets the problem's basis, multiples, centres and outsized rows, and the
 * equations' reflectors and centre. It drops a row for each independent column. */
PetscErrorCode reflect_covariates(problem *p, const block *Z);

/* From cancelled_rows.c. A heavy row that repeats a pivot cancels, but products would still see its rounding
 * errors. Once the equations' A is centred, this makes its row scales with 0 for such a row, or nothing if
 * there is none. */
PetscErrorCode find_cancelled_rows(problem *p, block *row_scale);

/* equations_enter_rows, but an entry that cancels to a rounding error becomes zero. */
PetscErrorCode reflect_targets(const problem *p, block *B);
