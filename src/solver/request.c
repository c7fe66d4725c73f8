#include "solver/request.h"

enum { MAX_ENSEMBLE = 100000 };

bool is_auto(const char *name)
{
  return !name || !strcmp(name, "auto");
}

static PetscErrorCode check_name(const char *kind, const char *name, tikho_entry (*entry)(int))
{
  char known[256] = "";
  for (int i = 0; entry(i).name; i++) {
    if (!name || !strcmp(name, entry(i).name)) return OK;
    snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s", i ? ", " : "", entry(i).name);
  }
  return refuse("there is no %s '%s'; choose from %s", kind, name, known);
}

PetscErrorCode options_check(const tikho_options *o)
{
  TRY(check_name("method", o->method, tikho_method));
  TRY(check_name("rule", o->rule, tikho_rule));
  if (!(o->tol == 0 || (o->tol >= 1e-15 && o->tol < 1)))
    return refuse("the tolerance must be at least 1e-15 and below 1, not %g", o->tol);
  if (!(o->noise_std >= 0 && isfinite(o->noise_std)))
    return refuse("the noise level must be positive, not %g", o->noise_std);
  if (o->max_iterations < 0 || !(o->memory >= 0))
    return refuse("limits on iterations and memory must be positive");
  if (o->folds < 0 || o->folds == 1)
    return refuse("cross-validation needs at least 2 folds, not %d", o->folds);
  if (o->ensemble < 0 || o->ensemble == 1 || o->ensemble > MAX_ENSEMBLE)
    return refuse("an ensemble needs from 2 to %d members, not %" PRId64, MAX_ENSEMBLE, o->ensemble);
  if (o->resume && !o->checkpoint) return refuse("resuming needs the path of a checkpoint");
  return OK;
}

static int64_t max_rank(const request *r)
{
  return min64(r->outline->m, r->outline->n);
}

static bool one_point(const request *r)
{
  return !grid_automatic(r->grid) && grid_size(r->grid, max_rank(r)) == 1;
}

static PetscErrorCode check_rule(const request *r)
{
  const tikho_options *o = r->options;
  if (is_auto(o->rule)) return OK;
  const rule *named = rule_named(o->rule);
  const unsigned axes = grid_axes(r->grid);
  if (o->one_se && !(named && named->standard_error))
    return refuse("the one-standard-error pick needs the rule loo, cv or holdout, not %s", o->rule);
  if (!named)
    return !one_point(r) && (o->uncertainty || o->ensemble)
               ? refuse("uncertainty and ensembles need a chosen point, and the rule none chooses nothing")
               : OK;
  if (named->needs_noise && o->noise_std == 0)
    return refuse("the rule %s needs the noise level (--noise-std or --sigma); gcv does not", named->name);
  if (named->source == HOLDOUT && !r->outline->holdout)
    return refuse("the rule holdout needs a held-out set (--holdout); cv does not");
  if (!rule_defined(named, axes))
    return refuse("the rule %s is not defined for %s; gcv is", named->name,
                  axes == STEPS_AXIS  ? "gradient steps"
                  : axes == RANK_AXIS ? "a truncation"
                                      : "alpha and a truncation together");
  return OK;
}

PetscErrorCode request_check(const request *r)
{
  const tikho_outline *outline = r->outline;
  const unsigned axes = grid_axes(r->grid);
  if (outline->m < 1 || outline->n < 1 || outline->targets < 1 || outline->processes < 1)
    return refuse("A and b must not be empty");
  TRY(options_check(r->options));
  TRY(grid_check(r->grid, max_rank(r)));
  if (outline->bounds && axes != ALPHA_AXIS)
    return refuse("bounds have no meaning with a truncation or gradient steps; use alpha");
  if (outline->bounds && r->options->uncertainty)
    return refuse("under bounds the posterior is not Gaussian; an ensemble gives the spread");
  if (axes == STEPS_AXIS && r->options->uncertainty)
    return refuse("gradient steps define no posterior; an ensemble gives the spread");
  if (outline->penalty && outline->standardize)
    return refuse("standardised columns have no meaning with a penalty other than the identity");
  if (outline->penalty && (outline->svd || r->options->keep_svd))
    return refuse("saved singular vectors serve only the identity as the penalty");
  return check_rule(r);
}

/* Prediction is the aim of a regression, and leave-one-out measures it. Elsewhere the aim is x itself. */
const rule *request_rule(const request *r, const method *m)
{
  const tikho_outline *outline = r->outline;
  if (!is_auto(r->options->rule)) return rule_named(r->options->rule);
  if (outline->holdout) return rule_named("holdout");
  if (one_point(r)) return NULL;
  if (r->options->one_se) return rule_named(m->direct ? "loo" : "cv");
  if (outline->intercept) return rule_named(m->direct ? "loo" : "gcv");
  if (!method_has_model(m, outline)) return rule_named("mgcv");
  return rule_named(outline->penalty && outline->m < outline->n ? "loo" : "decay");
}

demand request_demand(const request *r, const rule *decider)
{
  const tikho_options *o = r->options;
  const unsigned axes = grid_axes(r->grid);
  demand d = {
      .quantities = SET(RESIDUAL) | SET(PENALTY) | SET(CONVERGED) | (decider ? decider->needs : 0),
      .points = grid_size(r->grid, max_rank(r)),
      .truncation = axes & RANK_AXIS,
      .steps = axes & STEPS_AXIS,
      .tikhonov = axes & ALPHA_AXIS,
      .vectors = o->keep_svd,
      .spread = o->uncertainty,
      .automatic = is_auto(o->method),
      .tol = o->tol > 0 ? o->tol : 1e-6,
      .max_iterations = o->max_iterations,
      .memory = r->budget,
      .seed = o->seed,
  };
  const bool estimates_noise = (o->uncertainty || o->ensemble) && o->noise_std == 0;
  if (estimates_noise || d.quantities & (TRACES | SET(RISK)))
    d.quantities |= SET(DOF) | SET(DOF_SQUARE) | SET(FREEDOM);
  for (int64_t i = 0; i < r->grid->rank.count; i++)
    d.max_rank = max64(d.max_rank, (int64_t)r->grid->rank.values[i]);
  return d;
}
