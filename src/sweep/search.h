/* The search: set a goal, bring the fit to it, score the grid, and go on while a choice could still move. */
#pragma once

#include "sweep/sweep.h"

/* Leaves the grid, the columns and the choices. */
PetscErrorCode search_run(sweep *w);
/* Follows it, and may set the core's remedy. */
PetscErrorCode search_test_neighbours(sweep *w);
/* Writes or reads the state of the search, and of the core's fit. */
PetscErrorCode search_checkpoint(sweep *w, store *file);
void search_destroy(search *s);
