/* Householder QR that pivots on the largest entry left. Its errors are small against each row and each column
 * (Powell and Reid, 1969; Cox and Higham, 1998). It takes a pass over the matrix for each step, so it stops
 * as soon as the rows that are left are alike in size. Rows are never moved. */
#pragma once

#include "dense/blocks.h"

/* What is known of a matrix whose rows differ widely in size. */
typedef struct {
  block levels;        /* for each entry, the size of the terms that it was summed from */
  const double *sizes; /* of the local rows, whatever the scales of the columns; NULL means ones */
  bool thorough;       /* go on while any row is light, not only while most are */
} row_grading;

typedef struct {
  block M;      /* Q^T A: the rows of R where the pivots were, and the rest in the other rows */
  block levels; /* of M's entries */
  int64_t steps;
  int64_t *pivots; /* the global row of each step */
  int64_t reflections;
  block *reflectors; /* a unit vector for each reflection */
  double *largest;   /* in each local row of the rest; 0 for a pivot's row, and for one that has vanished */
  double *ceilings;  /* for the levels of each column */
} pivoted_qr;

/* Takes at most `most` steps. */
PetscErrorCode pivoted_qr_create(const block *A, const row_grading *g, int64_t most, monitor *m,
                                 pivoted_qr *out);
void pivoted_qr_destroy(pivoted_qr *q);

/* Sets the rows of b to zero that are not among the rest. Not collective. */
void pivoted_qr_keep_rest(const pivoted_qr *q, block *b);
/* Makes a basis for the columns of M: the unit vectors of the pivots, and then the first `count` columns of a
 * basis for the rest. Not collective. */
PetscErrorCode pivoted_qr_basis(const pivoted_qr *q, const block *rest, int64_t count, block *out);
/* Y <- Q Y */
PetscErrorCode pivoted_qr_apply(const pivoted_qr *q, monitor *m, block *Y);

/* Whether all the steps would take no more than about a tenth of a second. Not collective. */
static inline bool pivoting_is_cheap(int64_t m, int64_t n)
{
  return (double)m * (double)n * (double)min64(m, n) <= 1e8;
}
