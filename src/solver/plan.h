/* Which route and which rule, and whether the job fits. */
#pragma once

#include "problem/problem.h"
#include "solver/request.h"

typedef struct {
  tikho_plan shown;
  const method *method;
  const route *route;
  const rule *rule; /* as request_rule gives it */
  demand demand;
  size_range range;
  /* Under auto, the direct method that takes over when an iteration fails, or has cost as much as it would.
   * NULL if none fits. */
  const method *fallback;
  double patience; /* that cost, in iterations */
  /* The method that takes over from lsqr for a goal that it cannot vouch for; NULL if there is none. */
  const method *for_small_alpha;
} plan;

/* comm tells the memory budget, unless the options do. A `settled` method stands in for the choice of
 * auto; it may be NULL. So may the problem, whose columns and rows then count as alike in size. */
PetscErrorCode plan_create(MPI_Comm comm, const tikho_outline *outline, const problem *p,
                           const tikho_options *options, const tikho_grid *wanted, const method *settled,
                           plan *out);

/* Whether an iteration that has not met its goal should give way to the fallback. Progress towards a final
 * goal shows that early. */
bool plan_gives_up(const plan *p, const fit *f, bool final_goal);

/* The alpha that an automatic search must reach before it may stop: one that frees the bulk of the columns,
 * if a few columns or rows tower over them. Otherwise INFINITY. */
double plan_required_alpha(const size_range *range);
