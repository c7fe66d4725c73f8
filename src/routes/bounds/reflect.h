/* The two ways in which a tableau's basis grows. */
#pragma once

#include "routes/bounds/tableau.h"

enum { PANEL = 32, STRIP = 128 }; /* columns that enter together, and that are updated together */

/* Makes the column at `place`, which is zero from row `end` on, the next of the basis. */
void reflect_column(tableau *t, int64_t place, int64_t end);

/* Reflections that are gathered, to be applied to the tableau as matrix products. Each has a row of t->panel,
 * whose entries stand for the tableau's rows from its rank on. */
typedef struct {
  int count, unknowns[PANEL];
  int64_t length;
  double taus[PANEL];
} reflections;

/* Copies a column to the panel's next row. Gives its distance from the basis and the panel's columns. */
void reflections_try(const tableau *t, reflections *p, int unknown, int64_t end, double *distance);
/* Keeps the column that was tried last. */
void reflections_accept(tableau *t, reflections *p);
/* Adds the panel's columns to the basis, and empties it. */
PetscErrorCode reflections_apply(tableau *t, reflections *p);
