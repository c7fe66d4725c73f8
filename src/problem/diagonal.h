/* A vector d as the only term of the penalty. With y = diag(d) x the penalty is |y|^2, so the columns of A
 * are scaled and there is no L. A zero in d makes its column unpenalised. */
#pragma once

#include "problem/inputs.h"

/* Sets the inputs' diagonal and the penalty's scale, and adds to their unpenalised columns. The diagonal is
 * left without values if the penalty has to be a matrix after all. */
PetscErrorCode inputs_take_diagonal(const tikho_problem *p, inputs *in);
