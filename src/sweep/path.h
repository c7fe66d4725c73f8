/* What the columns can show only from the solutions at many points of the grid. */
#pragma once

#include "sweep/sweep.h"

/* Of each column of X, against the truth's only column or its target's. NaN if the truth is zero or empty. */
PetscErrorCode relative_errors(const block *truth, const int64_t *targets, const block *X, double *errors);

/* Fills the column "error" for the table's targets, and forms the solutions whose errors the table lacks. */
PetscErrorCode path_record_errors(sweep *w, const table *t);

/* Solves the bounded problem at every point, for the swept targets. */
PetscErrorCode path_solve_bounded(sweep *w);
PetscErrorCode path_checkpoint(sweep *w, store *file);
/* Replaces the columns by those of the bounded solutions: the path's, or the choices of a single point. */
PetscErrorCode path_show_bounded(sweep *w);
