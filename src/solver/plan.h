/* Which route and which rule, and whether the job fits. */
#pragma once

#include "solver/request.h"

typedef struct {
  tikho_plan shown;
  const route *route;
  const rule *rule; /* as request_rule gives it */
  demand demand;
} plan;

/* comm tells the memory budget, unless the options do. */
PetscErrorCode plan_create(MPI_Comm comm, const tikho_outline *outline, const tikho_options *options,
                           const tikho_grid *wanted, plan *out);
