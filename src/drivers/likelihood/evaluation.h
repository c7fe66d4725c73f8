/* The likelihood at one set of alphas, in the notation of reml.c. The primal form solves for x, with the
 * matrix K of order n. The dual form solves for the residual, with a matrix of order m. */
#pragma once

#include "drivers/likelihood/likelihood.h"

enum { BATCH_WIDTH = 64 }; /* vectors that are solved for at once */

/* For some targets. */
typedef struct {
  int64_t first, targets, informative; /* a target of zeros tells nothing */
  double freedom, dof[1 + MOST_TERMS]; /* k; and the whole fit's dof, then d_j */
  double *shares;                      /* for each target, v and then p_j */
  double *hessian;
  double resistance[1 + MOST_TERMS]; /* (S_j x)^T K^-1 (S_j x) / v. p_j grows with alpha_j while that is below
                               half of it */
  block X;                           /* of the last batch of targets; in the dual form, their residuals */
} evaluation;

typedef struct {
  double dof;      /* if it was asked for */
  double slowness; /* the most by which the ridge can have shrunk a part of x */
} solve_record;

/* These set k, dof, the shares and X, and add to the lower triangle of the Hessian's first part. */
PetscErrorCode primal_evaluate(likelihood *l, const double *alphas, evaluation *v);
PetscErrorCode dual_evaluate(likelihood *l, const double *alphas, evaluation *v);

/* These replace one of the likelihood's images by x, or by the residual. */
PetscErrorCode primal_solve(likelihood *l, const double *alphas, bool with_dof, block *x,
                            solve_record *record);
PetscErrorCode dual_solve(likelihood *l, const double *alphas, bool with_dof, block *y, solve_record *record);

/* Takes one pass over a wide A, whose terms are groups of columns. */
PetscErrorCode dual_create(const quadratic_terms *t, monitor *m, dual_form **out);
PetscErrorCode dual_destroy(dual_form **pointer);
/* Makes A D^-1 A^T and the diagonal of D^(-1/2), where D has each column's alpha. */
PetscErrorCode dual_gram(const likelihood *l, const double *alphas, block *G, block *factors);
