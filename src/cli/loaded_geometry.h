/* The options that place the unknowns on a grid: --shape, --mask, --spacing and the checkerboard. */
#pragma once

#include "cli/loaded_problem.h"

/* A step of problem_load, which follows the data. */
PetscErrorCode load_geometry(const request *r, loaded_problem *in);
/* Makes the model of --recover checkerboard, and sets the sides of its squares. */
PetscErrorCode make_checkerboard(const request *r, loaded_problem *in, block *out);
