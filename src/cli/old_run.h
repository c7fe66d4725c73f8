/* A finished run of release 0.1.0 has no hash of its inputs, but its results tell much of them. */
#pragma once

#include "report/folder.h"
#include "report/run.h"

/* Refuses a run whose x does not give its residuals and norms on this problem, or breaks its bounds.
 * Otherwise names the inputs that could have changed unseen, or gives NULL. Collective. */
PetscErrorCode old_run_compare(const folder *f, const tikho_problem *p, const char **unchecked);
