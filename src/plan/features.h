/* What a job asks for, as a set, and which of those cannot go together. Not collective. */
#pragma once

#include "parallel/status.h"

typedef enum {
  /* The outer loops, each of which sweeps more than once. */
  WITH_LOSS_ROUNDS = 1 << 0,
  WITH_BALANCING = 1 << 1,
  WITH_ESTIMATED_AR1 = 1 << 2,
  WITH_SWEPT_WEIGHTS = 1 << 3,

  WITH_NONSMOOTH = 1 << 4, /* the penalty tv or l1 */
  WITH_ABSOLUTE_LOSS = 1 << 5,
  WITH_SEVERAL_TARGETS = 1 << 6,
  WITH_NO_CHOICE = 1 << 7,
  WITH_SAVED_SVD = 1 << 8, /* to be kept, or used */
  WITH_TRUNCATION = 1 << 9,
  WITH_STEPS = 1 << 10,
  WITH_BOUNDS = 1 << 11,
  WITH_ERROR_BARS = 1 << 12,
  WITH_ENSEMBLE = 1 << 13,
  WITH_PENALTY_MATRIX = 1 << 14,
  WITH_STANDARDISING = 1 << 15,
  WITH_CHOSEN_WEIGHTS = 1 << 16,
  WITH_COLUMN_GROUPS = 1 << 17,
  WITH_GIVEN_ALPHA = 1 << 18,
} job_feature;

typedef unsigned job_features;

/* Refuses the first pair that cannot go together. */
PetscErrorCode features_check(job_features asked);
