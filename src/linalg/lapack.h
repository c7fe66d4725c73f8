/* LAPACK on one process. Arrays are row-major and contiguous, and every size fits an int. */
#pragma once

#include "parallel/status.h"

/* The reflector I - tau v v^T that maps x to a multiple of the first unit vector. Returns tau, and leaves
 * that multiple in x[0], followed by the rest of v, whose first entry is 1. */
double householder(int length, double *x);

/* QR of `count` vectors, which are the rows of V. Leaves R^T below the diagonal and the reflectors above it,
 * with Q^T = I - V^T T V. Only the lower triangle of T, count x count, is written. */
PetscErrorCode vectors_qr(int count, int length, double *V, double *T);

/* How many of the rows of V are independent: those that pivoted QR finds above `tolerance` times the largest.
 * Overwrites V. */
PetscErrorCode vectors_rank(int count, int length, double *V, double tolerance, int *rank);

/* Adds A^T A to the upper triangle of G, where A is rows x n. */
void gram_add(int64_t rows, int n, const double *A, double *G);
/* Copies the upper triangle of G to the lower. */
void gram_mirror(int n, double *G);
/* The number of Cholesky pivots above `tolerance` times the largest. Overwrites the strict lower triangle. */
PetscErrorCode gram_rank(int n, double *G, double tolerance, int *rank);
/* A <- A R^-1, where R^T R is the positive definite G, which is overwritten. */
PetscErrorCode gram_divide(int64_t rows, int n, double *G, double *A);

/* ---- The SVD of an upper bidiagonal of order n, with diagonal d and superdiagonal e ---- */

/* By QR iteration, to high relative accuracy; `extra` is 1 if there is a further column. Leaves the values in
 * d, ascending. The columns of Ut (n x u_count) are multiplied by U^T, and the rows of V (v_count x n + extra)
 * by V. */
PetscErrorCode bidiagonal_iterate(int n, int extra, double *d, double *e, int u_count, double *Ut, int v_count,
                                  double *V);

/* How divide and conquer joins the SVDs above and below one row, as dlasd6 records it. */
typedef struct {
  int kept, rotations; /* roots of the secular equation; rotations that deflated the others */
  double cosine, sine; /* folds the further column in */
} merge_head;

enum { MERGE_INTEGERS = 3, MERGE_DOUBLES = 8 }; /* for each row */

typedef struct {
  merge_head *head;
  int *source, *pairs; /* the permutation; the rotated rows, in two runs of n; all counted from 1 */
  double *angles;      /* n sines, then n cosines */
  double *roots, *poles, *z;
  double *above, *below; /* root j less pole j, and less pole j + 1 */
  double *norms;         /* of the right vectors */
} merge;

merge merge_in(int n, merge_head *head, int *integers, double *doubles);

/* Joins two halves around row n / 2. first and last are those rows of V, and order sorts d; all three are
 * updated. *converged is cleared on failure. */
PetscErrorCode bidiagonal_merge(int n, int extra, double *d, const double *e, double *first, double *last,
                                int *order, merge out, bool *converged);
