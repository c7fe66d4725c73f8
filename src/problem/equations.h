/* What a route solves:  minimise |A x - b|^2 + alpha |L x|^2  for each column b of B.
 *
 * Whitening, weights, covariates, column scaling and the prior are already inside A and B. A, B and L are
 * each scaled by a power of two, to norms near 1. Rows of weight zero are zero in both A and B. */
#pragma once

#include "problem/index_list.h"
#include "problem/nonsmooth_terms.h"
#include "problem/scales.h"

typedef struct {
  matrix *A;
  block B;          /* on A's rows */
  int64_t targets;  /* the leading columns of B; the others are wanted only at the points chosen for these */
  matrix *L;        /* on A's columns; NULL is the identity */
  int64_t shape[3]; /* of the unknowns, with 0 for an unused axis; all 0 unless they fill a box */

  int64_t data;       /* rows of positive weight */
  int64_t eliminated; /* independent covariates, the intercept among them; each takes a degree of freedom */
  bool standardised;  /* the norm of x is then no measure of the user's coefficients */
  double *row_scale;  /* the root of each local row's weight; NULL means ones */
  block column_norms; /* of A before centring, which set the rounding level of each column; estimates
                         when A is matrix-free */
  block truth;        /* when known and errors in x are errors in the user's units: 1 or B.width columns */
  scales scales;
  matrix *uncentred; /* where centring has made a sparse A dense: A without it. Otherwise NULL */

  /* The covariates are projected out, which is called centring. Where rows are uneven, Householder
   * reflections take them to as many rows instead. Those are dropped, with a row_scale of 0, and every other
   * keeps its own accuracy. */
  block basis;      /* of the weighted covariates: orthonormal, on the user's rows */
  block reflectors; /* unit vectors on A's rows, in the order of their use; no values if rows are alike */
  block centre;     /* for each column, about the size of what centring has subtracted from a row, */
  block centre_multiples; /* times this for the row; no values if that is the norm of its row of the basis */

  /* An unpenalised unknown has a column of zeros, and follows from the others: it changes by y times its
   * column of `dependence`. Only error bars need to know. */
  index_list unpenalised;
  block dependence;

  /* Only in a repeated sweep, and otherwise without values: the penalty is alpha |L (x - prior)|^2 for
   * the first columns of B, which are all but those of noise. */
  block prior;
  int64_t prior_columns;

  /* Any such terms join |L x|^2 under alpha. The bounds, which may be infinite, have values only with them.
   */
  nonsmooth_terms nonsmooth;
  block lower, upper;

  struct kept_compression *kept; /* of A, from equations that had other weights in the penalty; or NULL */
} equations;

/* Projects vectors of data onto the space that B lives in: zero where the weight is, and centred. */
PetscErrorCode equations_project(const equations *e, block *Y);

/* The first takes weighted vectors on the user's rows into the space that B lives in, and the second takes
 * them back. */
PetscErrorCode equations_enter_rows(const equations *e, block *Y);
PetscErrorCode equations_leave_rows(const equations *e, block *Y);

/* Makes X less the prior of each column's target. NULL targets all have it. Not collective. */
PetscErrorCode equations_departures(const equations *e, const int64_t *targets, const block *X, block *out);
/* |L (y - prior)|^2 and the nonsmooth terms, for each column of Y. */
PetscErrorCode equations_penalty_squares(const equations *e, const block *Y, double *squares);

/* Gives the unpenalised rows of Y the changes that follow from its other rows. */
PetscErrorCode equations_fill_unpenalised(const equations *e, block *Y);

/* The largest of the column norms. Centring cancels, and leaves products with rounding errors of this
 * size. */
static inline PetscErrorCode equations_largest_column(const equations *e, double *norm)
{
  return block_largest(&e->column_norms, norm);
}

/* The covariates' part in the leverage of a local row of the user's. */
static inline double equations_leverage(const equations *e, int64_t i)
{
  return e->basis.values ? dot_product(e->basis.width, block_row(&e->basis, i), block_row(&e->basis, i)) : 0;
}

/* About the multiple of the centre that a local row has lost. */
static inline double equations_centre_multiple(const equations *e, int64_t i)
{
  return e->centre_multiples.values ? e->centre_multiples.values[i] : sqrt(equations_leverage(e, i));
}

/* The first measure by which the rows are uneven; without values if there is none. It borrows from e. */
static inline block equations_row_sizes(const equations *e)
{
  const scales *s = &e->scales;
  if (s->rows.values) return s->rows;
  return s->norms.values ? s->norms : (block){e->A->rows, 1, s->uneven_weights ? e->row_scale : NULL};
}

/* The dimension of the space that B lives in. */
static inline int64_t equations_freedom(const equations *e)
{
  return e->data - e->eliminated;
}
