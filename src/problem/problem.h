/* The user's problem as equations for a route, and the way back:
 *
 *   x = origin + (data_scale / matrix_scale) D_c y,    where y solves the equations.
 *
 * The origin is the prior, unless the inputs ask to keep that apart. */
#pragma once

#include "problem/covariate_basis.h"
#include "problem/equations.h"
#include "problem/inputs.h"

typedef struct {
  const inputs *in;
  equations e;     /* its B holds the targets, then the image of the model to recover, then unit noise */
  int64_t targets; /* the user's */
  double matrix_scale, data_scale, total_weight;
  block root_weights;          /* of the user's rows; without values when there are no weights */
  block column_scale;          /* without values when there is nothing to scale */
  block column_factors;        /* the column scale, but 0 for a column that is unpenalised or absorbed */
  double shift_growth;         /* the size of A origin over that of b, which loses as many digits */
  int64_t untouched, absorbed; /* penalised columns that are zero, and others that the covariates fit */

  covariate_basis basis;
  block loadings;          /* of A on that basis, with a row for each unknown */
  double *target_loadings; /* of the equations' B before centring, in the user's units: rank x its width */

  /* Only with reflectors. They take A to A - multiples centres^T. */
  block multiples, centres;
  block outsized_rows;   /* marks those that are far larger in A than in Z; no values if none is */
  double amplification;  /* of their rounding errors, by cancellation among the covariates */
  double centring_error; /* what they have cost the small rows, where they had to subtract a large one */
} problem;

/* `weights` stands in for the inputs' own, and may have no values. */
PetscErrorCode problem_create(const inputs *in, const block *weights, int64_t noise_columns, uint64_t seed,
                              problem *p);
PetscErrorCode problem_destroy(problem *p);

/* Remakes all that depends on the inputs' B, and keeps the equations' A and L. A refusal leaves p as it was,
 * for the caller to put the old B back in the inputs. */
PetscErrorCode problem_set_targets(problem *p, int64_t noise_columns, uint64_t seed);

/* A step of problem_create. Given A's moments, and once the covariates are eliminated, sets the scales
 * and all that the equations say of their columns. */
PetscErrorCode problem_measure_columns(problem *p, const moments *m);

/* In place, from the user's x to y. Not collective. */
void problem_enter(const problem *p, block *X);
/* The way back, for solutions of these columns of the equations' B. If y `obeys_bounds` and the problem has
 * any, rounding carries no unknown past a bound, and none away from one. */
PetscErrorCode problem_leave(const problem *p, const int64_t *targets, bool obeys_bounds, block *Y);

/* In place, from the units of A's columns to those of the equations'. Not collective. */
void problem_enter_columns(const problem *p, block *b);

/* For each column of Y, the factor by which its relative error grows when the origin is added: at least 1. */
PetscErrorCode problem_cancellation(const problem *p, const block *Y, double *factors);

/* R = B(:, targets) - A X - Z c with the best c, for the inputs' own rows or the held-out ones. */
PetscErrorCode problem_residuals(const problem *p, const matrix *A, const block *B, const int64_t *targets,
                                 const block *X, block *R);

static inline double root_weight(const problem *p, int64_t i)
{
  return p->root_weights.values ? p->root_weights.values[i] : 1;
}

/* An entry of the intercept's column. */
static inline double whitened_one(const problem *p, int64_t i)
{
  return p->in->noise.ones.values ? p->in->noise.ones.values[i] : 1;
}

static inline bool problem_is_shifted(const problem *p)
{
  return p->in->prior.values && !p->in->prior_apart;
}

static inline double problem_origin(const problem *p, int64_t j)
{
  return problem_is_shifted(p) ? p->in->prior.values[j] : 0;
}

static inline double power_of_two_near(double size)
{
  return size > 0 ? ldexp(1, ilogb(size)) : 1;
}

/* The same, or an earlier unit that a rounding error in the size could have given instead. */
static inline double unit_for(double size, double earlier)
{
  return size > earlier * (1 - 1e-9) && size < 2 * earlier * (1 + 1e-9) ? earlier : power_of_two_near(size);
}

/* The user's |L (x - prior)| is this times that of the equations. */
static inline double problem_penalty_unit(const problem *p)
{
  return p->in->penalty_scale * p->data_scale / p->matrix_scale;
}

/* The equations' alpha is this times the user's. */
static inline double problem_alpha_factor(const problem *p)
{
  const double ratio = p->in->penalty_scale / p->matrix_scale;
  return ratio * ratio * (p->in->alpha_unit > 0 ? p->in->alpha_unit : 1);
}

static inline int64_t problem_first_noise_column(const problem *p)
{
  return p->targets + p->in->model.width;
}
