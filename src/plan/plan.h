/* Which route and which rule, and whether the job fits. The same plan serves --dry-run, tikho_make_plan and
 * the run. Not collective. */
#pragma once

#include "plan/specification.h"

typedef struct {
  specification spec;
  tikho_plan shown;
  const route *route;
  const rule *rule; /* or NULL */
  demand demand;
  ledger beside_fit; /* for the drivers and the check */
  int64_t batch;     /* how many solutions they handle at once */

  /* Under auto, the direct route that takes over when an iteration fails, or has cost as much as it would.
   * NULL if none fits. */
  const route *fallback;
  double patience; /* that cost, in iterations */
  /* The route that takes over from a plain iteration for a goal that it cannot vouch for; or NULL. */
  const route *equilibrated;
  /* The route that takes over if the fit declines; or NULL. */
  const route *successor;
  /* Under auto, a route whose cost only its own analysis can tell; or NULL. It is tried at the start and as
   * an iteration goes on, and takes over once it would cost no more than has been spent. */
  struct {
    const route *route;
    double at_once;        /* the seconds that it may take at the start; 0 for no trial then */
    double first;          /* the iterations before the next trial. They double after each */
    double each_iteration; /* in seconds */
  } rival;
} plan;

/* A `settled` route stands in for the plan's own choice; it may be NULL. A refusal for want of memory fills
 * out->shown too. */
PetscErrorCode plan_create(const specification *s, const route *settled, plan *out);

/* Whether an iteration that has not met its goal should give way to the fallback. Progress towards a final
 * goal shows that early. */
bool plan_gives_up(const plan *p, const fit *f, bool final_goal);

/* The seconds that the rival may take, if its trial is due after an advance between these counts of
 * iterations; or else 0. */
double plan_rival_allowance(const plan *p, int64_t before, int64_t after);

/* The alpha that an automatic search must reach before it may stop: one that frees the bulk of the columns,
 * if a few columns or rows tower over them. Otherwise INFINITY. */
double plan_required_alpha(const size_range *range);

/* Whether the route iterates for each solution, with rounding errors relative to the largest column. */
static inline bool is_plain_iteration(const route *r)
{
  return !(r->offers & (TRIPLETS | EQUILIBRATION));
}
