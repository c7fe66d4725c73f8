/* The normal equations of a sparse problem, by a sparse Cholesky factorisation of
 *
 *   K = A^T A + sum_j alpha_j L_j^T L_j.
 *
 * Each process holds the whole of A, the penalties and the factor, so each may work at alphas of its own.
 * Only the making is collective. Blocks here are whole too: they lie on the layouts `rows` and `columns`,
 * to which block_move brings a distributed one. Term 0 is A, and term j is L_j, from 1. */
#pragma once

#include "problem/equations.h"
#include "routes/factor/cost.h"

typedef struct {
  layout *rows, *columns; /* of A, on this process alone */
  normal_cost cost;       /* of one factorisation. Traces take twice as long again */
  double solve_seconds;   /* for each vector */
  double log_det;         /* of K, as last factored */
  double error; /* an estimate of that factor's relative error, in the direction where it is worst */
  struct normal_parts *parts;
} normal_equations;

/* Orders the unknowns and finds the fill, once for all alphas. The equations' own L is not used, and a NULL
 * L[j] is the identity. *out is NULL if A or a penalty has no sparse rows, or if the cost would pass the
 * limit; that is found early where the fill is large. */
PetscErrorCode normal_create(const equations *e, int penalties, const matrix *const *L, normal_cost limit,
                             normal_equations **out);
/* The same for the equations' own L, with a limit on the whole of some work. */
PetscErrorCode normal_create_for(const equations *e, normal_work work, normal_cost limit,
                                 normal_equations **out);
PetscErrorCode normal_destroy(normal_equations **N);

/* Factors K, if the alphas have changed. Unless it is *definite, K is singular to rounding, and nothing below
 * may be called. */
PetscErrorCode normal_factor(normal_equations *N, const double *alphas, bool *definite);

/* The factorisations that follow add this diagonal to K, which they borrow. NULL is none. Call it again after
 * changing the values. It bears on solves and on the selected inverse, and normal_minimise must not have one.
 */
void normal_add_diagonal(normal_equations *N, const double *diagonal);

/* X <- K^-1 X, to the factor's accuracy. */
PetscErrorCode normal_solve(const normal_equations *N, block *X);
/* Makes the X that minimises |A X - B|^2 + sum_j alpha_j |L_j X|^2, and refines it against A and L_j
 * themselves. errors[t] is the relative size of column t's last correction: at most tol, if it converged. */
PetscErrorCode normal_minimise(const normal_equations *N, const block *B, double tol, block *X,
                               double *errors);
/* Makes A^T (B - A X) - sum_j alpha_j L_j^T (L_j X) at the alphas last factored, where a NULL B is zero. */
PetscErrorCode normal_descent(const normal_equations *N, const block *B, const block *X, block *out);
/* Makes Y = op(M) X, for the matrix M of a term. */
PetscErrorCode normal_apply(const normal_equations *N, int term, orientation op, const block *X, block *Y);

/* The rest is exact, from the selected inverse, which the first call after a factorisation computes. */

/* tr(K^-1 M^T M). For term 0 it is the degrees of freedom. */
PetscErrorCode normal_trace(normal_equations *N, int term, double *trace);
/* Makes the diagonal of K^-1 M^T M. For term 0 it is the resolution. */
PetscErrorCode normal_resolution(normal_equations *N, int term, block *diagonal);
/* Makes the diagonal of K^-1. */
PetscErrorCode normal_variance(normal_equations *N, block *diagonal);
/* Makes 1 - h for each row, where h is its leverage, with that of the covariates. It is 0 where they alone
 * fit the row, and NaN where the subtraction has left no two digits. */
PetscErrorCode normal_slacks(normal_equations *N, block *slacks);
/* equations_fill_unpenalised, for whole vectors. */
PetscErrorCode normal_fill_unpenalised(const normal_equations *N, block *X);
