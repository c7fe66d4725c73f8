/* What a job asks for, as a set, and which of those cannot go together. Not collective. */
#pragma once

#include "parallel/status.h"

typedef enum {
  /* The outer loops, each of which sweeps more than once. */
  WITH_LOSS_ROUNDS = 1 << 0,
  WITH_BALANCING = 1 << 1,
  WITH_ESTIMATED_AR1 = 1 << 2,
  WITH_SWEPT_WEIGHTS = 1 << 3,

  WITH_NONSMOOTH = 1 << 5, /* the penalty tv or l1 */
  WITH_ABSOLUTE_LOSS = 1 << 8,
  WITH_SEVERAL_TARGETS = 1 << 9,
  WITH_NO_CHOICE = 1 << 10,
  WITH_SAVED_SVD = 1 << 11, /* to be kept, or used */
  WITH_TRUNCATION = 1 << 12,
  WITH_STEPS = 1 << 13,
  WITH_BOUNDS = 1 << 14,
  WITH_ERROR_BARS = 1 << 15,
  WITH_ENSEMBLE = 1 << 16,
  WITH_PENALTY_MATRIX = 1 << 17,
  WITH_STANDARDISING = 1 << 18,
  WITH_CHOSEN_WEIGHTS = 1 << 4,
  WITH_COLUMN_GROUPS = 1 << 19,
  WITH_OWN_ALPHAS = 1 << 20, /* for each target and group of columns */
  WITH_GIVEN_ALPHA = 1 << 21,
  WITH_RULE_FOR_ALPHA = 1 << 22, /* any that is asked for, but reml, cv and holdout */
} job_feature;

typedef unsigned job_features;

/* Refuses the first pair that cannot go together. */
PetscErrorCode features_check(job_features asked);
