/* The core: a problem and a plan, with an optional start and monitor, give a fit and checked solutions. It
 * keeps no global state, and knows no grid, rule or file, so that drivers can run as many as they like. */
#pragma once

#include "plan/plan.h"
#include "problem/problem.h"

/* How the solutions could be made better. Each takes a new fit. */
typedef enum {
  NO_REMEDY,
  PIVOTING,       /* the same direct route, without shortcuts */
  PRIOR_APART,    /* an equilibrated iteration, with the prior in the penalty */
  FALLBACK,       /* the plan's direct route */
  COLOURED_NOISE, /* an ensemble whose noise has the correlation that the rule found */
  NEXT_NODE,      /* of a map over the penalty's weights */
  NEW_WEIGHTS,    /* another round for the loss */
  WHOLE_RUNS      /* a choice by folds of consecutive rows */
} remedy;

typedef struct {
  const problem *problem;
  plan plan;
  const block *start; /* in the units of the equations; or NULL */
  monitor *monitor;   /* or NULL */
  fit *fit;
  bool open_to_rival; /* the plan's rival may take over, as its fallback may */
  bool rival_met;     /* it has had its trial at the start */

  struct { /* of an iteration: its estimated error after each advance */
    int64_t count;
    double *iterations, *errors;
  } history;

  double failed_check; /* the largest error that the check found in a solution that had converged; or 0 */
  remedy remedy;
} core;

/* Quick: the work is done in core_reach. It copies the plan, and borrows the rest. */
PetscErrorCode core_create(const problem *p, const plan *how, const block *start, monitor *m, core *out);
/* A zeroed struct may be destroyed. */
PetscErrorCode core_destroy(core *c);

/* Replaces the plan by one for this route, and the fit by a new one. */
PetscErrorCode core_reroute(core *c, const route *r, const char *reason);
/* The same, with the plan's fallback or else its equilibrated route, for an iteration that will not do. */
PetscErrorCode core_escalate(core *c);

/* Advances the fit until it meets the goal, or can do no more. If the plan hands over to another route first,
 * *reached is false, and the new fit has yet to start. */
PetscErrorCode core_reach(core *c, const fit_goal *goal, bool *reached);
/* Whether the goal has an alpha at which the sizes of columns and rows differ too much for a plain
 * iteration. */
bool core_goal_is_uneven(const core *c, const fit_goal *goal);
/* Whether core_reach would hand over to another route for that reason. Not collective. */
bool core_sizes_mislead(const core *c, const fit_goal *goal);

/* The demand for work that is done beside the fit. */
demand core_demand(const core *c);

/* The equations' point for the user's. */
static inline tikho_point core_point(const core *c, tikho_point shown)
{
  shown.alpha = scaled_alpha(shown.alpha, problem_alpha_factor(c->problem));
  return shown;
}
