#include "plan/specification.h"

#include "parallel/memory.h"
#include "plan/features.h"
#include "plan/loss.h"
#include "problem/penalty.h"

enum { MAX_ENSEMBLE = 100000, RUNS = 10 };

static PetscErrorCode check_name(const char *kind, const char *name, tikho_entry (*entry)(int))
{
  char known[256] = "";
  for (int i = 0; entry(i).name; i++) {
    if (!strcmp(name, entry(i).name)) return OK;
    snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s", i ? ", " : "", entry(i).name);
  }
  return refuse("there is no %s '%s'; choose from %s", kind, name, known);
}

PetscErrorCode options_complete(tikho_options *o, bool fold_labels, bool nonsmooth)
{
  if (!o->method) o->method = "auto";
  if (!o->rule) o->rule = "auto";
  if (!o->loss) o->loss = "squares";
  if (is_auto(o->rule) && (fold_labels || o->folds || o->shuffle)) o->rule = "cv";
  if (o->tol == 0) o->tol = nonsmooth ? 1e-3 : 1e-6;
  TRY(check_name("method", o->method, tikho_method));
  TRY(check_name("rule", o->rule, tikho_rule));
  if (!loss_named(o->loss)) return check_name("loss", o->loss, tikho_loss);
  if (isnan(loss_size_factor(o->loss)))
    return refuse(
        "the loss '%s' is not valid; only huber takes a threshold, which is a positive number, as in huber:2",
        o->loss);
  if (!(o->tol >= 1e-15 && o->tol < 1))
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

bool estimates_noise(const tikho_options *o)
{
  return (o->uncertainty || o->ensemble) && (o->noise_std == 0 || o->noise_may_rise);
}

bool has_absolute_loss(const tikho_options *o)
{
  return loss_named(o->loss)->absolute;
}

bool is_reweighted(const tikho_options *o)
{
  return loss_named(o->loss)->weight;
}

static int64_t max_rank(const specification *s)
{
  return min64(s->outline.m, s->outline.n);
}

static bool one_point(const specification *s)
{
  return !grid_automatic(&s->grid) && grid_size(&s->grid, max_rank(s)) == 1;
}

static PetscErrorCode check_rule(const specification *s)
{
  const tikho_options *o = &s->options;
  if (is_auto(o->rule)) return OK;
  const rule *named = rule_named(o->rule);
  const unsigned axes = grid_axes(&s->grid);
  if (o->one_se && !(named && named->standard_error))
    return refuse("the one-standard-error pick needs the rule loo, cv or holdout, not %s", o->rule);
  if (!named)
    return !one_point(s) && (o->uncertainty || o->ensemble)
               ? refuse("uncertainty and ensembles need a chosen point, and the rule none chooses nothing; "
                        "name a rule, or a single point")
               : OK;
  if (named->needs_noise && o->noise_std == 0)
    return refuse("the rule %s needs the noise level; give the deviation of the data, or use gcv",
                  named->name);
  if (named->source == HOLDOUT && !s->outline.holdout)
    return refuse("the rule holdout needs a held-out set; give one, or use cv");
  if (s->outline.nonsmooth && named->needs & LINEAR_ONLY)
    return refuse("the rule %s is not defined for the penalties tv and l1; use refit or cv", named->name);
  if (!s->outline.nonsmooth && named->source == DISTANCE)
    return refuse("the rule %s is only for the penalties tv and l1; use decay", named->name);
  if (!rule_defined(named, axes))
    return refuse("the rule %s is not defined for %s; use gcv", named->name,
                  axes == STEPS_AXIS  ? "gradient steps"
                  : axes == RANK_AXIS ? "a truncation"
                                      : "alpha and a truncation together");
  return OK;
}

static PetscErrorCode check_weights(const specification *s)
{
  const rule *named = rule_named(s->options.rule);
  if (s->outline.chosen_weights && one_point(s) && s->grid.alpha.values[0] == 0)
    return refuse("at alpha 0 there is no penalty, and so no weight to choose");
  if (s->outline.weight_nodes > MOST_WEIGHT_NODES)
    return refuse("at most %d combinations of weights can be swept", MOST_WEIGHT_NODES);
  if (!s->outline.weight_nodes || is_auto(s->options.rule)) return OK;
  if (named && (rule_compares_penalties(named) || named->source == RISK)) return OK;
  return refuse("the rule %s cannot compare the weights of a penalty; use the default rule, gcv or cv",
                s->options.rule);
}

static job_features features_of(const specification *s)
{
  const tikho_outline *outline = &s->outline;
  const tikho_options *o = &s->options;
  const unsigned axes = grid_axes(&s->grid);
  const struct {
    job_feature feature;
    bool present;
  } all[] = {
      {WITH_LOSS_ROUNDS, is_reweighted(o)},
      {WITH_BALANCING, o->balance},
      {WITH_ESTIMATED_AR1, o->estimate_ar1},
      {WITH_NONSMOOTH, outline->nonsmooth},
      {WITH_ABSOLUTE_LOSS, has_absolute_loss(o)},
      {WITH_SEVERAL_TARGETS, outline->targets > 1},
      {WITH_NO_CHOICE, !one_point(s) && !strcmp(o->rule, "none")},
      {WITH_SAVED_SVD, outline->svd || o->keep_svd},
      {WITH_TRUNCATION, axes & RANK_AXIS},
      {WITH_STEPS, axes & STEPS_AXIS},
      {WITH_BOUNDS, outline->bounds},
      {WITH_ERROR_BARS, o->uncertainty},
      {WITH_ENSEMBLE, o->ensemble},
      {WITH_PENALTY_MATRIX, outline->penalty && !outline->column_groups},
      {WITH_STANDARDISING, outline->standardize},
      {WITH_SWEPT_WEIGHTS, outline->weight_nodes},
      {WITH_CHOSEN_WEIGHTS, outline->chosen_weights},
      {WITH_COLUMN_GROUPS, outline->column_groups},
      {WITH_GIVEN_ALPHA, s->grid.alpha.count},
  };
  job_features set = 0;
  for (int i = 0; i < LENGTH(all); i++) set |= all[i].present ? all[i].feature : 0;
  return set;
}

static PetscErrorCode check_combinations(const specification *s)
{
  const tikho_outline *outline = &s->outline;
  if (outline->m < 1 || outline->n < 1 || outline->targets < 1 || outline->processes < 1)
    return refuse("A and b must not be empty");
  TRY(grid_check(&s->grid, max_rank(s)));
  TRY(features_check(features_of(s)));
  TRY(check_weights(s));
  for (int64_t i = 0; outline->nonsmooth && i < s->grid.alpha.count; i++)
    if (s->grid.alpha.values[i] == 0) return refuse("the penalties tv and l1 need a positive alpha");
  return check_rule(s);
}

PetscErrorCode specification_create(MPI_Comm comm, const tikho_outline *outline, const tikho_options *options,
                                    const tikho_grid *wanted, specification *out)
{
  *out = (specification){.outline = *outline, .alpha_factor = 1};
  if (options) out->options = *options;
  if (wanted) out->grid = *wanted;
  TRY(options_complete(&out->options, outline->folds, outline->nonsmooth));
  TRY(check_combinations(out));
  if (outline->nonsmooth) out->outline.bounds = false; /* its routes keep them, so no driver does */
  out->budget = out->options.memory;
  return out->budget > 0 ? OK : memory_budget(comm, &out->budget);
}

/* Covariates beside a penalty matrix are the nuisance terms of an inversion, such as station corrections. */
static bool is_regression(const tikho_outline *o)
{
  return o->intercept || (o->covariates && !o->penalty);
}

/* Prediction is the aim of a regression, and leave-one-out measures it. Elsewhere the aim is x itself. */
const rule *specification_rule(const specification *s, capabilities offered)
{
  const tikho_outline *outline = &s->outline;
  if (!is_auto(s->options.rule)) return rule_named(s->options.rule);
  if (outline->holdout) return rule_named("holdout");
  if (specification_has_own_alphas(s) && !s->options.one_se) return NULL;
  if (one_point(s)) return outline->weight_nodes ? rule_named("gcv") : NULL;
  if (outline->nonsmooth) return rule_named(is_regression(outline) || s->options.one_se ? "cv" : "refit");
  if (s->options.one_se || is_regression(outline)) return rule_named("loo");
  /* A fit that solves each point tells about the spectrum only over the range of its grid. */
  const bool modelled = offered & SPECTRUM || (offered & PATHS && grid_alpha_automatic(&s->grid));
  return rule_named(modelled ? "decay" : "mgcv");
}

bool specification_refits_scale(const specification *s)
{
  const rule *named = rule_named(s->options.rule);
  return s->options.one_se || (named && !(named->needs & (SET(LOG_DET) | SET(CV) | SET(HOLDOUT))));
}

/* Folds would reduce A again, which saved triplets are meant to avoid. An estimated correlation is
 * whitened away instead. */
bool specification_may_use_runs(const specification *s, const rule *decider)
{
  return is_auto(s->options.rule) && is_regression(&s->outline) && !s->outline.svd &&
         !s->options.estimate_ar1 && s->outline.m >= 2 * (int64_t)RUNS && decider &&
         decider->needs & (SET(LOO) | SET(FREEDOM));
}

void specification_use_runs(specification *s)
{
  s->by_runs = true;
  s->options.rule = "cv";
  s->options.folds = RUNS;
}

bool specification_chooses_within_bounds(const specification *s)
{
  const tikho_outline *outline = &s->outline;
  const tikho_options *o = &s->options;
  const bool aims_at_x = is_auto(o->rule) ? !is_regression(outline) && !outline->holdout && !o->one_se &&
                                                !specification_has_own_alphas(s)
                                          : !strcmp(o->rule, "decay");
  return outline->bounds && aims_at_x && grid_alpha_automatic(&s->grid) && !o->shared && !is_reweighted(o) &&
         !estimates_noise_model(o);
}

demand specification_demand(const specification *s, const rule *decider)
{
  const tikho_options *o = &s->options;
  const unsigned axes = grid_axes(&s->grid);
  demand d = {
      .quantities = SET(RESIDUAL) | SET(PENALTY) | SET(CONVERGED) | (decider ? decider->needs : 0),
      .points = grid_size(&s->grid, max_rank(s)),
      .least_alpha = NAN,
      .truncation = axes & RANK_AXIS,
      .steps = axes & STEPS_AXIS,
      .tikhonov = axes & ALPHA_AXIS,
      .vectors = o->keep_svd,
      .uncertainty = o->uncertainty,
      .automatic = is_auto(o->method),
      .tol = o->tol,
      .max_iterations = o->max_iterations,
      .seed = o->seed,
      .choosing = s->outline.nonsmooth && decider && !one_point(s),
      .thorough = s->thorough,
      .saved = s->saved,
  };
  if (estimates_noise(o) || d.quantities & (TRACES | SET(RISK) | SET(LOO)))
    d.quantities |= SET(DOF) | SET(DOF_SQUARE) | SET(FREEDOM);
  for (int64_t i = 0; i < s->grid.alpha.count; i++)
    d.least_alpha = fmin(d.least_alpha, scaled_alpha(s->grid.alpha.values[i], s->alpha_factor));
  for (int64_t i = 0; i < s->grid.rank.count; i++)
    d.max_rank = max64(d.max_rank, (int64_t)s->grid.rank.values[i]);
  return d;
}
