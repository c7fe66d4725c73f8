/* Whether an automatic search for alpha may stop where it is. A score is level while alpha crosses the gap
 * between columns of very different sizes, however much the smaller ones have to give. */
#pragma once

#include "sweep/sweep.h"

/* Looks in the residuals of the chosen solutions for signal that small columns could fit, at alphas below
 * `explored`. *alpha is one at which they would, or INFINITY. */
PetscErrorCode small_columns_need(sweep *w, double explored, double *alpha);
