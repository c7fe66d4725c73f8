/* Data that the user has centred. */
#pragma once

#include "problem/inputs.h"

/* Whether every target, covariate and column of A has a weighted mean of zero, to rounding. An intercept is
 * then 0 for any x, so that fitting one changes no solution. */
PetscErrorCode inputs_are_centred(const inputs *in, bool *centred);
