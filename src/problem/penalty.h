/* The user's penalty terms, one below the other in a matrix L. */
#pragma once

#include "matrix/matrix.h"

/* Whether the terms are anything but multiples of the identity. Not collective. */
bool penalty_is_general(const tikho_problem *p);

/* Checks the terms and the shape. The user's L is *scale times the result, whose columns have norms near 1
 * and follow the given layout. *L is NULL for a multiple of the identity. It may borrow the user's
 * matrices. */
PetscErrorCode penalty_create(const tikho_problem *p, const layout *columns, matrix **L, double *scale);

/* The terms that an L was made from, borrowed from the user. The default penalty has none. */
typedef struct {
  int count;
  const tikho_penalty *items;
  double scale; /* that L was divided by */
} penalty_terms;

/* Makes the weighted operator of one term, in the units of L: L^T L is the sum of the terms' own. */
PetscErrorCode penalty_term_create(const penalty_terms *list, int index, const int64_t shape[3],
                                   const layout *columns, matrix **out);
