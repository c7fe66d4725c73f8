#include "solver/checkpoint.h"

#include "matrix/given.h"
#include "parallel/random.h"
#include "plan/methods.h"
#include "solver/setup.h"
#include "sweep/search.h"
#include "sweep/warnings.h"

/* Everything that the state depends on. Limits on memory and iterations may change between two runs. */
static uint64_t fingerprint(const solver *s, uint64_t inputs_hash, const char *rule_name)
{
  const tikho_options *o = &s->options;
  const tikho_grid *g = s->sweep.wanted;
  const double settings[] = {o->tol,    o->noise_std,   o->folds,    o->shuffle,          o->shared,
                             o->one_se, o->uncertainty, o->keep_svd, (double)o->ensemble, s->given.U != NULL};
  const tikho_axis *axes[] = {&g->alpha, &g->rank, &g->cutoff, &g->steps};
  uint64_t hash = random_stream(random_stream(inputs_hash ^ mix_bits(o->seed), o->method), rule_name);
  if (is_reweighted(o)) hash = random_stream(hash, o->loss);
  if (estimates_noise_model(o)) hash = random_bits(hash, o->balance + 2 * o->estimate_ar1);
  hash = hash_numbers(hash, LENGTH(settings), settings);
  for (int i = 0; i < LENGTH(axes); i++)
    hash = hash_numbers(hash + axes[i]->automatic, axes[i]->count, axes[i]->values);
  return hash;
}

/* There is then no fit to save: only the search for the weights, in its section. */
static bool awaits_weights(const solver *s)
{
  return s->weights.count && !s->weights.state.settled;
}

static PetscErrorCode plan_again(solver *s, const route *settled)
{
  plan p;
  TRY(solver_plan(s, &s->core.plan.spec.grid, settled, &p));
  return solver_restart(s, &p);
}

/* What auto takes depends on the processes, the memory and how the iteration went. A resumed run keeps it. */
static PetscErrorCode exchange_route(solver *s, store *file)
{
  const plan p = s->core.plan;
  char name[16] = "";
  snprintf(name, sizeof name, "%s", p.route->name);
  TRY(store_shared(file, "method", name, sizeof name));
  if (store_reading(file)) {
    const route *r = store_version(file) == 1 ? route_of_method(name, &p.spec.outline) : route_named(name);
    TRY(plan_again(s, r));
  }
  return store_shared(file, "reason", s->core.plan.shown.reason, sizeof s->core.plan.shown.reason);
}

static PetscErrorCode exchange_noise_model(solver *s, store *file)
{
  noise_model *n = &s->in.noise;
  TRY(store_shared(file, "group weights", n->group_weights, (size_t)n->groups.count * sizeof(double)));
  TRY(store_shared(file, "ar1", &n->ar1, sizeof n->ar1));
  return store_reading(file) && s->options.estimate_ar1 ? solver_set_ar1(s, n->ar1) : OK;
}

/* The state is in the units of the equations. Those are powers of two, rounded down from norms, so for
 * columns of unit norm they can differ on another CPU or process count. The saved ones are then taken. */
static PetscErrorCode exchange_units(solver *s, store *file, bool *usable)
{
  const problem *p = &s->problem;
  double saved[] = {p->matrix_scale, p->data_scale, s->in.penalty_scale};
  TRY(store_shared(file, "units", saved, sizeof saved));
  if (saved[0] != p->matrix_scale || saved[1] != p->data_scale) {
    memcpy(s->in.resumed_scales, saved, sizeof s->in.resumed_scales);
    TRY(solver_remake_equations(s));
  }
  const double units[] = {p->matrix_scale, p->data_scale, s->in.penalty_scale};
  for (int i = 0; i < LENGTH(units); i++) *usable &= fabs(saved[i] / units[i] - 1) <= 1e-12;
  return OK;
}

static PetscErrorCode exchange_equations(solver *s, store *file, bool *usable)
{
  TRY(store_shared(file, "thorough", &s->thorough, sizeof s->thorough));
  TRY(store_shared(file, "by runs", &s->by_runs, sizeof s->by_runs));
  TRY(store_shared(file, "prior apart", &s->in.prior_apart, sizeof s->in.prior_apart));
  TRY(store_shared(file, "round", &s->round, sizeof s->round));
  if (s->round.number && s->in.weights.values) TRY(store_block(file, "weights", &s->in.weights));
  if (s->round.number && estimates_noise_model(&s->options)) TRY(exchange_noise_model(s, file));
  if (s->round.number) TRY(store_shared(file, "alpha unit", &s->in.alpha_unit, sizeof s->in.alpha_unit));
  if (s->round.number) TRY(store_new_block(file, "last x", s->in.A->columns, &s->in.start));
  if (s->weights.count) TRY(weights_checkpoint(&s->weights, file));
  if (s->weights.count && store_reading(file) && !awaits_weights(s)) TRY(solver_set_weights(s));
  double *drawn = &s->in.noise.drawn_correlation;
  if (s->options.ensemble) TRY(store_shared(file, "drawn correlation", drawn, sizeof *drawn));
  if (store_reading(file) && (s->round.number || s->in.prior_apart || *drawn != 0))
    TRY(solver_remake_equations(s));

  *usable = true;
  if (awaits_weights(s)) return store_reading(file) ? plan_again(s, NULL) : OK;
  TRY(exchange_units(s, file, usable));
  return exchange_route(s, file);
}

static PetscErrorCode write_state(solver *s, store *file)
{
  TRY(exchange_equations(s, file, &(bool){0}));
  if (!awaits_weights(s)) TRY(search_checkpoint(&s->sweep, file));
  TRY(monitor_write_sections(&s->monitor, file));
  bool swept = s->monitor.progress.phase && !strcmp(s->monitor.progress.phase, "solutions");
  TRY(store_shared(file, "swept", &swept, sizeof swept));
  return store_commit(file);
}

PetscErrorCode solver_save(void *context, bool stopping)
{
  solver *s = context;
  store *file = NULL;
  if (!s->digest) TRY(given_digest(&s->given, &s->digest));
  PetscErrorCode outcome =
      store_create(s->comm, s->options.checkpoint, fingerprint(s, s->digest, s->options.rule), &file);
  if (!outcome) outcome = write_state(s, file);
  TRY(store_destroy(&file));
  if (outcome != TIKHO_ERR_INPUT || stopping) return outcome;
  warn(&s->sweep, "checkpoint_failed", "%s", tikho_message()); /* a full disk must not end the run */
  return OK;
}

/* Release 0.1.0 hashed the inputs in another way, and saved no units. It had lost light rows on every route,
 * and small columns on the partial one, so such a state is not usable. Nor is one of data that the user
 * centred, which had no intercept. */
static PetscErrorCode read_first_head(solver *s, store *file, bool *usable)
{
  const equations *e = &s->problem.e;
  uint64_t inputs_hash;
  inputs as_given = s->in;
  as_given.intercept = s->given.intercept;
  TRY(inputs_fingerprint(&as_given, &inputs_hash));
  /* Its program named the rule holdout, where the library takes that rule by default. */
  const bool by_default = s->in.holdout_A && is_auto(s->options.rule);
  if (!by_default || store_require(file, fingerprint(s, inputs_hash, "holdout")))
    TRY(store_require(file, fingerprint(s, inputs_hash, s->options.rule)));
  *usable = !e->reflectors.values && !has_heavy_rows(&e->scales) && s->in.intercept == as_given.intercept;
  if (*usable) TRY(exchange_route(s, file));
  if (has_uneven_columns(&e->scales) && s->core.plan.route == &partial_route) *usable = false;
  /* Its iterations had no probes for dof if the noise level was given. */
  const bool probed = !(s->core.plan.route->offers & TRIPLETS),
             ruled = s->core.plan.rule && s->core.plan.rule->needs & (TRACES | SET(RISK));
  if (s->options.noise_may_rise && estimates_noise(&s->options) && probed && !ruled) *usable = false;
  return OK;
}

static PetscErrorCode read_head(solver *s, store *file, bool *usable)
{
  if (store_version(file) == 1) return read_first_head(s, file, usable);
  TRY(given_digest(&s->given, &s->digest));
  TRY(store_require(file, fingerprint(s, s->digest, s->options.rule)));
  return exchange_equations(s, file, usable);
}

PetscErrorCode solver_resume(solver *s)
{
  store *file;
  bool usable;
  s->options.resume = false;
  TRY(store_open(s->comm, s->options.checkpoint, &file));
  if (!file) return OK;
  PetscErrorCode outcome = read_head(s, file, &usable);
  if (!outcome && usable && !awaits_weights(s)) outcome = search_checkpoint(&s->sweep, file);
  if (!outcome && usable) return monitor_read_sections(&s->monitor, file);
  TRY(store_destroy(&file));
  return outcome;
}
