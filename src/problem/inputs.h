/* The user's problem, checked, with every vector dealt out as A is. Still in the user's units. */
#pragma once

#include "problem/noise.h"
#include "problem/nonsmooth_terms.h"
#include "problem/penalty.h"
#include "problem/value_range.h"

/* A block that was not given has no values. */
typedef struct {
  const matrix *A;
  block B, weights;
  noise_model noise;         /* which may have whitened those three */
  const block *user_weights; /* under a loss, whose own are then in `weights` */
  double
      resumed_scales[2]; /* if not 0: the units of A and of b in a checkpoint, which rounding must not move */
  double alpha_unit; /* if not 0: the alpha of the squares that stand in for a loss, over that of the loss */
  matrix *L;         /* the user's is penalty_scale times this; NULL is the identity */
  double penalty_scale;
  nonsmooth_terms nonsmooth;
  block diagonal; /* positive: a diagonal penalty that scales the columns, and is no part of L */
  bool intercept, standardize;
  block covariates, holdout_covariates;
  index_list unpenalised;    /* owned: the user's, and the zeros of the diagonal */
  block prior, lower, upper; /* both bounds, or neither */
  bool prior_apart;          /* the prior is too large to be subtracted from x, and stays in the equations */
  block truth, model;
  block start; /* one column, or one for each target */
  block folds, column_groups;
  const matrix *holdout_A;
  block holdout_B;
  geometry geometry;
  int64_t shape[3]; /* the problem's, if the unknowns fill it; else zeros */
} inputs;

PetscErrorCode inputs_create(const tikho_problem *p, inputs *in);
PetscErrorCode inputs_destroy(inputs *in);

/* The covariates are numbered from the intercept, if there is one. The unpenalised columns come last. */
static inline int64_t inputs_first_unpenalised(const inputs *in)
{
  return in->intercept + in->covariates.width;
}

static inline int64_t inputs_covariate_count(const inputs *in)
{
  return inputs_first_unpenalised(in) + in->unpenalised.count;
}

/* Replaces B, unless it is refused. A start with another number of columns is dropped. */
PetscErrorCode inputs_set_targets(inputs *in, const matrix *B);

/* Replaces the penalty by that of this problem. */
PetscErrorCode inputs_set_penalty(const tikho_problem *p, inputs *in);
/* A copy that borrows everything, for equations with the identity as their penalty. Not collective. */
inputs inputs_without_penalty(const inputs *in);

/* What stands for the inputs in a checkpoint of release 0.1.0. Later ones hold given_digest. */
PetscErrorCode inputs_fingerprint(const inputs *in, uint64_t *fingerprint);
