/* Turns |A x - b|^2 + alpha |L x|^2 into the same with L = I, for any L.
 *
 * Let L P have orthonormal columns, and W span the null space of L. The directions of W that A sees are
 * scaled to F, so that A F has orthonormal columns. Those that it does not see are dropped, which gives x
 * minimum norm along them. Then (Elden, 1982)
 *
 *   x = Z y + F (A F)^T b,    Z = (I - F (A F)^T A) P,
 *
 * where |L x| = |y|, and y solves the standard problem with the matrix A Z, whose range is orthogonal to A
 * F. */
#pragma once

#include "dense/rank.h"
#include "dense/stiff.h"

typedef struct {
  block basis, dual;           /* Z, and L^T L P: dual^T basis = I */
  block free_basis, free_dual; /* F, and A^T A F */
  block free_image, free_data; /* A F, and (A F)^T B */
  block shared_basis;          /* orthonormal, of the directions that were dropped; not stored */
  bool shared_null;
} standard_form;

/* The problem with its own L. */
typedef struct {
  const matrix *A, *L;
  const block *B;
  const pedigree *origin;
  const double *scales;    /* of all of A's columns, and positive; NULL if they are alike */
  const row_grading *rows; /* NULL unless A is stiff */
} general_problem;

/* The new problem, and the rounding level of each of its columns; if it is stiff, of each entry too. */
typedef struct {
  block A, B;
  double *norms;
  block levels;
} standard_problem;

/* The bases follow L's columns. */
PetscErrorCode standard_form_create(const general_problem *g, standard_form *form, standard_problem *out);
void standard_form_destroy(standard_form *form);
void standard_problem_destroy(standard_problem *problem);

/* `rows` and `columns` are those of A and of L. */
PetscErrorCode standard_form_store(standard_form *form, const layout *rows, const layout *columns, store *s);
