/* Evaluates the grid for a batch of targets at a time, and turns scores into choices. */
#pragma once

#include "sweep/sweep.h"

/* Fills the columns, the picks and the choices. *reach is as in a decision, for all targets together. */
PetscErrorCode score_grid(sweep *w, int64_t *reach);

/* Whether the rule and the fit can allow for correlated noise. Not collective. */
bool score_models_correlation(const sweep *w);
