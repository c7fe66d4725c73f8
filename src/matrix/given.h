/* The matrices of a tikho_problem as one list, for whatever treats them all alike. */
#pragma once

#include "matrix/matrix.h"

int given_count(const tikho_problem *p);
/* NULL for one that the problem does not have. The name is for messages, and may be NULL. */
const matrix *given_matrix(const tikho_problem *p, int index, const char **name);

/* A hash of the whole problem, as matrix_digest gives one of a matrix. Collective. */
PetscErrorCode given_digest(const tikho_problem *p, uint64_t *digest);
