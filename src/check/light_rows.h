/* The part of the check that heavy rows cannot drown. */
#pragma once

#include "check/gradient.h"

/* What the first pass has found, with a column for each pair. */
typedef struct {
  const block *data, *residuals;         /* b, and A x - b */
  const block *gradients, *penalty_part; /* half the objective's gradient, and the penalty's part of that */
  const block *penalty;                  /* as in problem_norms */
} first_pass;

/* Raises the errors to what the lighter rows show. The equations' rows must be uneven. */
PetscErrorCode check_light_rows(const candidates *c, const first_pass *f, double *errors);
