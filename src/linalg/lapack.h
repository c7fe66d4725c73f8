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
void gram_add_scaled(int64_t rows, int n, double scale, const double *A, double *G);
/* Copies the upper triangle of G to the lower. */
void gram_mirror(int n, double *G);
/* The number of Cholesky pivots above `tolerance` times the largest. Overwrites the strict lower triangle. */
PetscErrorCode gram_rank(int n, double *G, double tolerance, int *rank);
/* Replaces the upper triangle of a positive definite G by its Cholesky factor R, with R^T R = G. */
PetscErrorCode gram_factor(int n, double *G);
/* Replaces it by R^-1 instead, or gives false if G is not positive definite. */
bool gram_invert_factor(int n, double *G);
/* Replaces that R^-1 by the upper triangle of G^-1 = R^-1 R^-T. */
void gram_complete_inverse(int n, double *G);

/* These read the lower triangle of a symmetric S. The first replaces it by L, with L L^T = S, or gives false
 * if S is not positive definite. The second leaves an eigenvector in each row, by ascending eigenvalue. */
bool cholesky_lower(int n, double *S);
PetscErrorCode symmetric_eigenvectors(int n, double *S, double *eigenvalues);

/* ---- The SVD of an upper bidiagonal of order n, with diagonal d and superdiagonal e ---- */

/* By QR iteration, to high relative accuracy; `extra` is 1 if there is a further column. Leaves the values in
 * d, ascending. Makes the square U^T and V in arrays that are zero. */
PetscErrorCode bidiagonal_iterate(int n, int extra, double *d, double *e, double *Ut, double *V);

/* Singular value j, from the smallest, of sqrt(square) times a unit row over ascending poles; NaN if it is
 * not found. Gives each pole less that value in gaps. work is as long. */
double secular_root(int count, int j, const double *poles, const double *row, double square, double *gaps,
                    double *work);

/* The indices of the values, from the largest. */
void order_descending(int count, const double *values, int *order);

/* The lower bidiagonal of A from b, as the upper one of [b, A] (Paige and Strakos, 2006). The array is
 * column-major, no wider than tall, and is overwritten. norms_u gets |b| up to sign, then the subdiagonal;
 * norms_v the diagonal. */
PetscErrorCode golub_kahan_dense(int64_t rows, int64_t columns, double *values, double *norms_u,
                                 double *norms_v);
/* Turns the diagonal into the singular values, descending, and b into U^T b. Overwrites the subdiagonal. */
PetscErrorCode lower_bidiagonal_svd(int64_t order, double *diagonal, double *subdiagonal, double *b);
