/* The rule decay for a general L. Not collective. */
#pragma once

#include "choose/decay/decay.h"
#include "fit/ladder.h"

typedef struct {
  double dimension, noise_variance; /* as in a decay_context */
  const ladder *ladder;             /* for the table's targets. Without rungs, the rule is that of |L x| */
  double *correlation;              /* takes what was found, for the targets that this process scores */
  bool wide;                        /* there are more unknowns than data */
} general_context;

/* Fills RISK, the squared distance in x from each solution to the estimate, given a general_context. */
PetscErrorCode general_risk(const void *context, const spectrum *s, patch part, table *t);
