/* Turns |A x - b|^2 + alpha |L x|^2 into the same with L = I, for any L.
 *
 * Let L = U S V^T, and W span its null space. The directions of W that A sees are scaled to F, so that A F
 * has orthonormal columns. Those that it does not see are dropped, which gives x minimum norm along them.
 * Then
 *
 *   x = Z y + F (A F)^T b,    Z = (I - F (A F)^T A) V S^-1,
 *
 * where |L x| = |y|, and y solves the standard problem with the matrix A Z, whose range is orthogonal to A
 * F. */
#pragma once

#include "dense/rank.h"

typedef struct {
  block basis, dual;           /* Z, and V S: dual^T basis = I */
  block free_basis, free_dual; /* F, and A^T A F */
  block free_image, free_data; /* A F, and (A F)^T B */
  bool shared_null;
} standard_form;

/* The new problem, and the rounding level of each of its columns. */
typedef struct {
  block A, B;
  double *norms;
} standard_problem;

/* The bases follow L's columns. */
PetscErrorCode standard_form_create(const matrix *A, const pedigree *p, const block *B, const matrix *L,
                                    standard_form *form, standard_problem *out);
void standard_form_destroy(standard_form *form);
void standard_problem_destroy(standard_problem *problem);

/* `rows` and `columns` are those of A and of L. */
PetscErrorCode standard_form_store(standard_form *form, const layout *rows, const layout *columns, store *s);
