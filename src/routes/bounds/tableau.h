/* Q^T [S, c] for an orthogonal Q that makes some columns of S, the basis, upper triangular. Columns enter and
 * leave the basis by Householder reflections with row interchanges (Lawson and Hanson, 1974, chapters 23 and
 * 24). The loops poll the pair's monitor; nothing else is collective.
 *
 * A stiff tableau, whose rows differ widely in size, also tracks the rounding level of each entry, and sets
 * to zero what falls below it. Otherwise the rounding errors left in a heavy row that depends on others would
 * outweigh the light rows. */
#pragma once

#include "routes/bounds/pair.h"

#include <float.h>

/* In a stiff tableau, an entry is zero if it is below this times the root of its variance. */
#define NEGLIGIBLE (128 * DBL_EPSILON)

typedef struct {
  const bounded_pair *pair;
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
  double *variance_room, *reflectors;
  double *work;      /* four rows' worth, and */
  int *work_indices; /* three */
} tableau;

double tableau_bytes(int64_t rows, int64_t columns, bool stiff);
/* With room for up to these sizes. A zeroed struct may be destroyed. */
PetscErrorCode tableau_create(int64_t rows, int64_t columns, bool stiff, tableau *t);
void tableau_destroy(tableau *t);
/* Empties the basis, and zeroes the rows. The caller then fills in those and the norms, and may lower the
 * ends. */
void tableau_reset(tableau *t, const bounded_pair *pair, int64_t rows, int64_t columns, bool stiff);

typedef enum {
  ADMIT_ALL,
  ADMIT_INDEPENDENT, /* of the basis, beyond rounding */
  ADMIT_DISTINCT,    /* and not nearly parallel to others that enter with it (the deviation maximisation of
                        Dessole, Dell'Orto and Marcuzzi, 2023) */
} admission;

/* Offers columns to the basis, in order. Not for a stiff tableau. */
PetscErrorCode tableau_enter(tableau *t, int64_t count, const int *unknowns, admission rule);
/* Takes the marked columns into the basis, largest entry first, until the rest depend on it. This complete
 * pivoting is stable row by row (Powell and Reid, 1969; Cox and Higham, 1998). */
PetscErrorCode tableau_enter_pivoted(tableau *t, const bool *marked);
/* Removes from the basis the columns that are not marked. */
PetscErrorCode tableau_keep(tableau *t, const bool *marked);

/* ---- The solution of min |S x - c|. Vectors are in the order of the columns of S ---- */

/* Solves the basis's rows for their unknowns, given the other entries of x, with c less `scale` times `shift`
 * (which may be NULL). Rows whose squared diagonal is below `scale` are skipped. A value that is on its bound
 * to rounding is put exactly there, so that the unknown can stay free at a degenerate vertex. */
void tableau_substitute(const tableau *t, double scale, const double *shift, double *x);
/* For each column outside the basis, from the rows below it: its product with the residual c - S x, and its
 * squared norm. The product is 0 if it is lost in rounding, or NaN if heavy rows cancel and hide it. */
void tableau_descent(const tableau *t, const double *x, double *products, double *squares);
/* |M R^-1|^2 in the Frobenius norm, where R is the triangle and M has the basis's columns of a matrix with
 * `count` rows. NULL stands for the identity. The gain, which may be NULL, is |M R^-1 R^-T|^2. */
PetscErrorCode tableau_leverage(const tableau *t, int64_t count, const double *rows, double *sum,
                                double *gain);

static inline double *tableau_row(const tableau *t, int64_t i)
{
  return t->values + i * t->stride;
}

static inline double *tableau_variances(const tableau *t, int64_t i)
{
  return t->variances + i * t->stride;
}
