/* Drivers: short outer loops on the core. Each has progress, stops and checkpoints from the core's monitor.
 */
#pragma once

#include "core/solutions.h"
#include "routes/bounds.h"
#include "validate/errors.h"
#include "validate/folds.h"

/* ---- bounds.c ---- */

/* Whether there are bounds that the fit does not keep by itself. */
static inline bool is_bounded(const core *c)
{
  return c->problem->in->lower.values && !c->plan.spec.outline.nonsmooth;
}

/* Expands the solutions, moves them inside the problem's bounds if it has any, and checks them. The
 * outcomes, which are of bounds alone, may be NULL. */
PetscErrorCode solve_within_bounds(core *c, solutions *x, bounded_outcome *outcomes);
/* Moves guesses inside the bounds, to a loose tolerance and without a check. Each outcome has its dof and its
 * variance. */
PetscErrorCode approximate_within_bounds(core *c, solutions *x, bounded_outcome *outcomes);

/* ---- bounded_choice.c ---- */

/* Lowers each target's alpha, from a choice that was made without the bounds, if the bounded fit gains by it.
 * Makes a guess at each solution, in the units of the equations. */
PetscErrorCode choose_within_bounds(core *c, tikho_choice *choices, block *guesses);

/* ---- cross_validation.c ---- */

/* Adds folds to the errors, from fold *done on, which it advances. A fold is a problem of its own in which
 * the held rows weigh nothing, so its centring and scaling are redone, and one fit serves all the points. */
PetscErrorCode cross_validate(const core *c, const folds *f, const tikho_point *points, int64_t *done,
                              prediction_errors *errors);

/* ---- error_model.c ---- */

/* The mean variance of the noise that the rule found, over that of a datum. Both are 1 for white noise. */
typedef struct {
  double residual; /* in the directions that the choice leaves in the residual */
  double edge;     /* in those that it keeps in part */
} noise_colours;

PetscErrorCode noise_colours_of(core *c, int64_t target, const tikho_choice *choice, noise_colours *out);
/* For a choice that has its noise level. `by_decay`: that rule made it. */
PetscErrorCode error_model_of(core *c, int64_t target, const tikho_choice *choice, bool by_decay,
                              error_model *out);

/* ---- error_bars.c ---- */

/* In the user's units, with a column for each choice. */
typedef struct {
  block deviation, resolution;
  block deviation_error, resolution_error; /* their standard errors; no values where they are exact */
} error_bars;

PetscErrorCode error_bars_create(core *c, const tikho_choice *choices, bool by_decay, error_bars *out,
                                 bool *converged);
void error_bars_destroy(error_bars *e);

/* ---- ensemble.c ---- */

/* Makes the user's x for noisy copies of the first target, at its choice, and their standard deviation. */
PetscErrorCode ensemble_create(core *c, const tikho_choice *choice, block *members, block *deviation,
                               bool *converged);

/* ---- leakage.c ---- */

/* Whether, for any target at its choice, neighbouring rows are so alike that leaving out one tests too
 * little. */
PetscErrorCode neighbours_leak(core *c, const tikho_choice *choices, bool *leak);

/* ---- noise_estimation.c ---- */

/* From one target's residual at a point: a new AR(1) correlation, and a factor for the weight of each group,
 * as the options ask. */
typedef struct {
  double ar1, *factors;
} noise_step;
PetscErrorCode estimate_noise(core *c, tikho_point point, const block *residual, noise_step *out);

/* ---- least_deviations.c ---- */

/* In the user's units. All of it comes in as a fit under another loss, and is replaced. */
typedef struct {
  block *x, *residual;
  double *coefficients; /* of the covariates */
  double solution_norm;
  bool converged;
} least_deviations;

/* Minimises the loss l1 for the only target, at the user's alpha. */
PetscErrorCode minimise_deviations(core *c, double alpha, least_deviations *out);

/* ---- reweighting.c ---- */

/* The deviation of normal noise whose median size is that of the rows of positive weight, to a relative
 * precision. */
PetscErrorCode robust_deviation(const block *sizes, const block *weights, double precision,
                                double *deviation);

/* The same for one residual under its weights, to rounding. */
PetscErrorCode residual_deviation(const block *weights, const block *residual, double *deviation);

/* Sets the weights of the next round to the user's times those of the options' loss, from one residual.
 * `choosing`: a rule is to choose the point under them. */
PetscErrorCode reweight(const tikho_options *o, bool choosing, const block *residual, inputs *in);
