/* The user's problem without its penalty, and the likelihood of the weights on it. */
#pragma once

#include "solver/solver.h"

/* Terms of given or swept weight count as one, which comes first. Holds pointers into itself: do not copy it.
 */
typedef struct {
  inputs in;
  problem problem;
  likelihood likelihood;
  int term_of[MOST_TERMS];      /* the likelihood's, for each of the user's terms or groups */
  double units[1 + MOST_TERMS]; /* the likelihood's alpha over the user's */
} weighing;

/* For so many searches. The weights are read for the terms that are not chosen. *w comes zeroed. */
PetscErrorCode weighing_create(solver *s, const double *weights, int64_t searches, weighing *w);
/* Passes the outcome on. */
PetscErrorCode weighing_destroy(weighing *w, PetscErrorCode outcome);
/* For the section of a search, which is saved in the units of the likelihood. Not collective. */
uint64_t weighing_key(const weighing *w);
/* Under the rule reml, fills the solver's table of variances from what a search has found. Not collective. */
PetscErrorCode weighing_tabulate(solver *s, const weighing *w, const double *weights,
                                 const variance_component *found);

static inline bool weighing_has_table(const solver *s)
{
  return !strcmp(s->options.rule, "reml");
}

static inline bool weight_is_chosen(const solver *s, int t)
{
  return s->weights.groups.count || s->given.weight_axes[t].automatic;
}
