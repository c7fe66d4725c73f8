/* What a tableau says about min |S x - c|. Vectors are in the order of the columns of S. Not collective. */
#pragma once

#include "routes/bounds/tableau.h"
#include "routes/bounds/task.h"

/* Solves the basis's rows for their unknowns, given the other entries of x, with c less `shift` (which may be
 * NULL). Rows whose diagonal is below `least` are skipped. A value that is on its bound to rounding is put
 * exactly there, so that the unknown can stay free at a degenerate vertex. */
void tableau_substitute(const tableau *t, const bounded_task *task, const double *shift, double least,
                        double *x);

/* For each column outside the basis, from the rows below it: its product with the residual c - S x, and its
 * squared norm. The product is 0 if it is lost in rounding, or NaN if heavy rows cancel and hide it. */
PetscErrorCode tableau_descent(const tableau *t, const double *x, double *products, double *squares);

/* |M R^-1|^2 in the Frobenius norm, where R is the triangle and M has the basis's columns of a matrix with
 * `count` rows. NULL stands for the identity. */
PetscErrorCode tableau_leverage(const tableau *t, int64_t count, const double *rows, double *sum);
