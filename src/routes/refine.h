/* Improves solutions by LSQR on the equilibrated stack, which no scaling of columns or rows misleads. */
#pragma once

#include "routes/route.h"

typedef struct stacked_matrix stacked_matrix;
typedef struct equilibration equilibration;

/* Each `chosen` column j of X is the start for Tikhonov point j and its target, a column of B, and becomes
 * the solution. Where the solution is not unique, the iteration starts from zero, and finds the one of least
 * norm. */
PetscErrorCode refine_solutions(const equations *e, const demand *d, const block *B, const selection *wanted,
                                const bool *chosen, block *X, bool *converged);

/* The same with a solver at hand. Without one, LSQR runs on S as it is, and keeps every start. */
PetscErrorCode refine_chosen(stacked_matrix *S, equilibration *q, const block *B, const selection *wanted,
                             const bool *chosen, block *X, bool *converged);

/* For a fit that can vouch only for a range of alphas. The first refines the solutions outside it, of the
 * equations' own targets; the second, which is not collective, marks the points below it as not converged. */
PetscErrorCode refine_outside(double least_alpha, double most_alpha, const equations *e, const demand *d,
                              const selection *wanted, block *X, bool *converged);
void distrust_below(double least_alpha, table *t);
