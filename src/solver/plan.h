/* Which route and which rule, and whether the job fits. */
#pragma once

#include "solver/request.h"

typedef struct {
  tikho_plan shown;
  const method *method;
  const route *route;
  const rule *rule; /* as request_rule gives it */
  demand demand;
  /* The direct method that takes over once an iteration has cost as much as it would; or NULL. */
  const method *fallback;
  double patience; /* that cost, in iterations */
} plan;

/* comm tells the memory budget, unless the options do. A `settled` method stands in for the choice of
 * auto; it may be NULL. */
PetscErrorCode plan_create(MPI_Comm comm, const tikho_outline *outline, const tikho_options *options,
                           const tikho_grid *wanted, const method *settled, plan *out);

/* Whether an iteration that has not met its goal should give way to the fallback. Progress towards a final
 * goal shows that early. */
bool plan_gives_up(const plan *p, const fit *f, bool final_goal);
