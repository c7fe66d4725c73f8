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

#include "dense/graded.h"
#include "dense/rank.h"

typedef struct {
  block basis, dual;           /* Z, and L^T L P: dual^T basis = I */
  block free_basis, free_dual; /* F, and A^T A F */
  block free_image;            /* A F */
  block shared_basis;          /* orthonormal, of the directions that were dropped */
  bool shared_null;
} standard_form;

/* The problem with its own L. */
typedef struct {
  const matrix *A, *L;
  const rounding_model *rounding;
  const double *scales;    /* of all of A's columns, and positive; NULL if they are alike */
  const row_grading *rows; /* NULL unless A is stiff */
  monitor *monitor;
} general_problem;

/* The matrix A Z, with its rounding model; if it is stiff, with the level of each entry too. */
typedef struct {
  block A, levels;
  rounding_model rounding;
} standard_matrix;

/* The first and longest step, which also makes the form's basis and its dual. With D the scales of A's
 * columns and L D^-1 = U S V^T, the unknowns are split orthogonally in D x, so that no large column of A is
 * mixed into a small one (Drmac, 1998). Then P = D^-1 V S^-1. */
typedef struct {
  svd svd; /* of L D^-1, until the step is done */
  bool done;
  block null_space; /* D^-1 W, for an orthonormal W */
  double norm;      /* of L D^-1 */
  double condition; /* of L with its columns equilibrated */
} penalty_split;

void penalty_split_destroy(penalty_split *split);
/* At any poll of standard_form_create, unless A is stiff. `columns` are those of its A. */
PetscErrorCode penalty_split_store(penalty_split *split, standard_form *form, const matrix *L,
                                   const layout *columns, store *s);

/* The split starts zeroed, or as it was stored. The bases follow L's columns. */
PetscErrorCode standard_form_create(const general_problem *g, penalty_split *split, standard_form *form,
                                    standard_matrix *out);
void standard_form_destroy(standard_form *form);
void standard_matrix_destroy(standard_matrix *M);
/* `rows` and `columns` are those of A and of L. */
PetscErrorCode standard_form_store(standard_form *form, const layout *rows, const layout *columns, store *s);
