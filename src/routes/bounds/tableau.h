/* Q^T [S, c] for an orthogonal Q that makes some columns of S, the basis, upper triangular. Columns enter and
 * leave the basis by Householder reflections with row interchanges (Lawson and Hanson, Solving Least Squares
 * Problems, chapters 23 and 24). Nothing here is collective.
 *
 * A stiff tableau, whose rows differ widely in size, also tracks the rounding level of each entry, and sets
 * to zero what falls below it. Otherwise the rounding errors left in a heavy row that depends on others would
 * outweigh the light rows. */
#pragma once

#include "parallel/status.h"

#include <float.h>

/* In a stiff tableau, an entry is zero if it is below this times the root of its variance. */
#define NEGLIGIBLE (128 * DBL_EPSILON)

typedef struct {
  int64_t rows, columns, stride; /* c follows the columns in each row */
  int64_t rank;                  /* the basis is the leading columns */
  double *values;
  double *variances; /* of each entry's rounding error, over eps^2; NULL unless stiff */
  int *unknowns;     /* the column of S at each place, and */
  int *places;       /* the reverse */

  /* For each column of S. */
  double *norms;
  double *levels; /* its norm before centring, which its rounding errors are relative to */
  double *units;  /* its entries are divided by this when pivots are compared */
  int64_t *ends;  /* it is zero from this row on */

  double data_level; /* the norm of c */
  int64_t reached;   /* no reflection has touched the rows from here on */
  double *panel, *work;
  int64_t row_room, column_room;
} tableau;

double tableau_bytes(double rows, double columns, bool stiff);
/* Gives a tableau, which starts as a zeroed struct, these sizes and an empty basis. The caller then fills in
 * the rows and the norms, and may lower the ends. */
PetscErrorCode tableau_reset(tableau *t, int64_t rows, int64_t columns, bool stiff);
void tableau_destroy(tableau *t);

typedef enum {
  ADMIT_ALL,
  ADMIT_INDEPENDENT, /* of the basis, beyond rounding */
  ADMIT_DISTINCT,    /* and not nearly parallel to others that enter with it (Dessole, Dell'Orto and
                        Marcuzzi's deviation maximisation) */
} admission;

/* Offers columns to the basis, in order. Not for a stiff tableau. */
PetscErrorCode tableau_enter(tableau *t, int64_t count, const int *unknowns, admission rule);
/* Takes the marked columns into the basis, largest entry first, until the rest depend on it. This complete
 * pivoting is stable row by row (Powell and Reid; Cox and Higham). */
void tableau_enter_pivoted(tableau *t, const bool *marked);
/* Removes from the basis the columns that are not marked. */
PetscErrorCode tableau_keep(tableau *t, const bool *marked);

static inline double *tableau_row(const tableau *t, int64_t i)
{
  return t->values + i * t->stride;
}

static inline double *tableau_variances(const tableau *t, int64_t i)
{
  return t->variances + i * t->stride;
}

static inline bool tableau_is_basic(const tableau *t, int64_t unknown)
{
  return t->places[unknown] < t->rank;
}
