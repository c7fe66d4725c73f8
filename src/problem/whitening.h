/* Brings the model of the noise into the inputs. */
#pragma once

#include "problem/inputs.h"

/* Whitens inputs that hold the user's A, B and weights, if the problem or the options ask for that. */
PetscErrorCode inputs_whiten(const tikho_problem *p, const tikho_options *o, inputs *in);
/* Whitens again, for AR(1) noise of this correlation. The inputs' A and B are replaced. */
PetscErrorCode inputs_set_ar1(inputs *in, double rho);
/* The inputs' B is a new one of the user's. */
PetscErrorCode inputs_whiten_targets(inputs *in);
