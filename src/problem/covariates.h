/* Covariates are columns Z whose coefficients c are neither penalised nor bounded. For any x, the best c is
 * the least-squares fit of b - A x by Z. So Z is projected out of A and b, a route solves for x alone, and c
 * follows from x. The intercept is the covariate 1, for which the projection is centring. An unpenalised
 * column of A is one too: it is zero in the equations, and its coefficient goes back into x. */
#pragma once

#include "problem/problem.h"

/* ---- covariates.c: steps of problem_create ---- */

/* Given A's moments and the sizes of its rows, projects Z out of the equations' A, which is still unscaled.
 */
PetscErrorCode covariates_eliminate(problem *p, const moments *m);
/* Takes the equations' B from the user's rows into the space that B lives in, and sets its loadings. */
PetscErrorCode covariates_enter_targets(problem *p);
/* The loadings of the columns of B that follow the targets: those of the model's image, and those of noise
 * that is yet to be projected. */
PetscErrorCode covariates_load_model(problem *p);
PetscErrorCode covariates_load_noise(problem *p, const block *noise);

/* ---- coefficients.c: from x to c ---- */

/* The coefficients that go with each column of the user's X, for its column of B: a row for each covariate.
 * It ignores the unpenalised entries of X. */
PetscErrorCode covariates_fit(const problem *p, const int64_t *targets, const block *X, double *coefficients);

/* Sets the unpenalised entries of the user's X. */
PetscErrorCode covariates_complete(const problem *p, const int64_t *targets, block *X);
/* Changes those entries as `level` times each column of the equations' noise would, if x stayed. Not
 * collective. */
void covariates_add_noise(const problem *p, double level, block *X);

/* Sets the equations' `dependence`, once the columns have their scales. Not collective. */
PetscErrorCode covariates_find_dependence(problem *p);
/* Makes the derivatives of the unpenalised unknowns by the weighted data, if x stayed. Not collective. */
PetscErrorCode covariates_sensitivities(const problem *p, block *out);

/* R = B(:, targets) - A X - Z c, where A is the inputs' own, the user's before whitening, or the held-out
 * one. */
PetscErrorCode inputs_residuals(const inputs *in, const matrix *A, const block *B, const int64_t *targets,
                                const block *X, const double *coefficients, block *R);
