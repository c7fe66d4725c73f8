/* The standard form of dense/standard_form.h as an operator, for a penalty that is a sum over the axes of a
 * box, as differences are. Then the eigenvectors of each axis diagonalise L^T L = C^T Lambda C (Lynch, Rice
 * and Thomas, 1964), and
 *
 *   x = Z y + F (A F)^T b,    Z = (I - F (A F)^T A) C^T Lambda^(-1/2),    |L x| = |y|. */
#pragma once

#include "problem/equations.h"
#include "routes/stacked/cosine.h"
#include "store/store.h"

typedef struct {
  const equations *e;
  cosine transform;                        /* with those eigenvectors as its bases */
  double *eigenvalues[3];                  /* of each axis, ascending. Those of L^T L are their sums */
  layout *modes;                           /* of y */
  block scales;                            /* Lambda^(-1/2), and 0 on the null space */
  block free_basis, free_image, free_dual; /* F, A F and A^T A F */
} separable_form;

/* *suits is false unless L is of that kind, with a small null space that A sees in full. */
PetscErrorCode separable_form_create(const equations *e, separable_form *out, bool *suits);
/* Reads into a form that has been created, since another machine may find other eigenvectors. */
PetscErrorCode separable_form_checkpoint(separable_form *s, store *file);
void separable_form_destroy(separable_form *s);

/* X = Z Y, and Y = Z^T X, which overwrites X. */
PetscErrorCode separable_form_lift(const separable_form *s, const block *Y, block *X);
PetscErrorCode separable_form_project(const separable_form *s, block *X, block *Y);

/* From 0 to 1: how nearly A^T A is diagonal in the same basis, as the share of the squares in some of its
 * columns that lies on the diagonal. */
PetscErrorCode separable_form_alignment(const separable_form *s, double *alignment);
