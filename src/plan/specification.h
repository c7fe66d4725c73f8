/* All that a plan is made from, and what that asks of a route. */
#pragma once

#include "choose/rule.h"
#include "routes/route.h"
#include "routes/size_range.h"

typedef struct {
  tikho_outline outline;
  tikho_options options; /* complete */
  tikho_grid grid;       /* which borrows its values */
  double budget;         /* bytes for each process */

  /* What only the problem itself can tell. Without it, columns and rows count as alike in size. */
  size_range range;
  double alpha_factor; /* the equations' alpha over the user's */
  saved_svd saved;
  bool thorough; /* as in a demand */
  bool by_runs;  /* the default rule gave way to folds of consecutive rows */
  bool mapping;  /* the sweep only scores one combination of weights */
} specification;

/* Checks the options, and fills in the method, the rule, the loss and the tolerance. Not collective. */
PetscErrorCode options_complete(tikho_options *o, bool fold_labels, bool nonsmooth);

/* Refuses what has no meaning on any route. The options and the grid may be NULL. */
PetscErrorCode specification_create(MPI_Comm comm, const tikho_outline *outline, const tikho_options *options,
                                    const tikho_grid *wanted, specification *out);

/* The rest is not collective. */

/* The rule that decides on such a route: NULL for "none", and for "auto" with only one point. */
const rule *specification_rule(const specification *s, capabilities offered);
/* Whether the default rule is one that leaves out single rows of a regression, so that folds may replace it.
 */
bool specification_may_use_runs(const specification *s, const rule *decider);
void specification_use_runs(specification *s);
/* Whether the choice of a rule that aims at x is then lowered to suit the bounds. */
bool specification_chooses_within_bounds(const specification *s);
/* Without its memory, its start and its monitor. */
demand specification_demand(const specification *s, const rule *decider);

/* Whether error bars or an ensemble may take the noise level from the residual. */
bool estimates_noise(const tikho_options *o);
bool has_absolute_loss(const tikho_options *o);
/* Whether the loss takes rounds of new weights. */
bool is_reweighted(const tikho_options *o);

/* Whether the model of the noise takes rounds of estimates. */
static inline bool estimates_noise_model(const tikho_options *o)
{
  return o->balance || o->estimate_ar1;
}

/* The columns of unit noise that are solved with the targets: for an ensemble, and for those estimates. */
enum { NOISE_PROBES = 16 };
static inline int64_t noise_columns(const tikho_options *o)
{
  return max64(o->ensemble, estimates_noise_model(o) ? NOISE_PROBES : 0);
}

/* Whether each target has its own alphas for the groups of columns, and so a penalty that no sweep can share.
 */
static inline bool specification_has_own_alphas(const specification *s)
{
  return s->outline.column_groups && s->outline.targets > 1 && !s->options.shared;
}

/* Whether the common scale of such a target's alphas takes a sweep of that target alone. The likelihood,
 * folds and held-out rows give it for all targets at once. */
bool specification_refits_scale(const specification *s);

/* Whether a method or rule is left to us. */
static inline bool is_auto(const char *name)
{
  return !strcmp(name, "auto");
}
