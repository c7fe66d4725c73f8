/* What the user's options and grid ask of a route. Not collective. */
#pragma once

#include "routes/size_range.h"
#include "solver/methods.h"

typedef struct {
  const tikho_outline *outline;
  const tikho_options *options;
  const tikho_grid *grid;
  double budget;
  size_range range;    /* zeroed when only the outline is known */
  double alpha_factor; /* the equations' alpha over the user's */
} request;

/* Whether a method or rule is left to us. */
bool is_auto(const char *name);

/* Refuse what has no meaning on any route. */
PetscErrorCode options_check(const tikho_options *options);
PetscErrorCode request_check(const request *r);

/* The rule that decides on this method: NULL for "none", and for "auto" with only one point. */
const rule *request_rule(const request *r, const method *m);
demand request_demand(const request *r, const rule *decider);
