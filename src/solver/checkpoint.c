/* Pausing for the monitor, and the checkpoints that it asks for. */
#include "matrix/given.h"
#include "parallel/random.h"
#include "solver/solver.h"

static uint64_t hash_numbers(uint64_t hash, int64_t count, const double *values)
{
  hash = random_bits(hash, count);
  for (int64_t i = 0; i < count; i++) {
    uint64_t bits;
    memcpy(&bits, &values[i], sizeof bits);
    hash = mix_bits(hash ^ bits);
  }
  return hash;
}

/* Everything that the state depends on. Limits on memory and iterations may change between two runs. */
static uint64_t fingerprint(const solver *s, uint64_t inputs_hash)
{
  const tikho_options *o = &s->options;
  const tikho_grid *g = s->sweep.wanted;
  const double settings[] = {s->plan.demand.tol,  o->noise_std,      o->folds,       o->shuffle,
                             o->shared,           o->one_se,         o->uncertainty, o->keep_svd,
                             (double)o->ensemble, s->given.U != NULL};
  const tikho_axis *axes[] = {&g->alpha, &g->rank, &g->cutoff, &g->steps};
  uint64_t hash = random_stream(inputs_hash ^ mix_bits(o->seed), is_auto(o->method) ? "auto" : o->method);
  hash = random_stream(hash, is_auto(o->rule) ? "auto" : o->rule);
  hash = hash_numbers(hash, LENGTH(settings), settings);
  for (int i = 0; i < LENGTH(axes); i++)
    hash = hash_numbers(hash + axes[i]->automatic, axes[i]->count, axes[i]->values);
  return hash;
}

/* What auto takes depends on the processes, the memory and how the iteration went. A resumed run keeps it. */
static PetscErrorCode exchange_method(solver *s, store *file)
{
  char name[16] = "";
  snprintf(name, sizeof name, "%s", s->plan.method->name);
  TRY(store_shared(file, "method", name, sizeof name));
  if (strcmp(name, s->plan.method->name) != 0) TRY(solver_change_method(s, method_named(name)));
  return store_shared(file, "reason", s->plan.shown.reason, sizeof s->plan.shown.reason);
}

static PetscErrorCode exchange_state(solver *s, store *file)
{
  search *h = &s->sweep.search;
  prediction_errors *v = &h->validation;
  double scored[] = {(double)v->count, v->weight, v->parts};
  TRY(store_shared(file, "search", &h->state, sizeof h->state));
  TRY(store_shared(file, "scored", scored, sizeof scored));
  if (store_reading(file)) {
    NEW(h->goal, h->state.count + 1);
    for (int i = 0; i < 2; i++) NEW(h->history[i], h->state.history_count + 1);
    if (scored[0] > 0) TRY(errors_create(s->problem.targets, (int64_t)scored[0], v));
    v->weight = scored[1], v->parts = scored[2];
  }
  TRY(store_shared(file, "goal", h->goal, (size_t)h->state.count * sizeof *h->goal));
  for (int i = 0; i < 2; i++)
    TRY(store_shared(file, "history", h->history[i], (size_t)h->state.history_count * sizeof(double)));
  TRY(store_shared(file, "validation", v->sums, (size_t)(v->targets * v->count) * sizeof *v->sums));
  TRY(s->fit->methods->checkpoint(s->fit, file));
  return store_reading(file) ? OK : store_commit(file);
}

/* The state is in the units of the equations. Those are powers of two, rounded down from norms, so for
 * columns of unit norm they can differ on another CPU or process count. The state is then of no use, and is
 * skipped. */
static PetscErrorCode exchange_with_units(solver *s, store *file)
{
  /* Nor does the state of an iteration with the prior apart fit the equations that a run starts with. */
  const double sign = s->in.prior_apart && !s->thorough ? -1 : 1;
  const double units[] = {s->problem.matrix_scale, sign * s->problem.data_scale, s->in.penalty_scale};
  double saved[LENGTH(units)];
  memcpy(saved, units, sizeof saved);
  TRY(store_shared(file, "units", saved, sizeof saved));
  for (int i = 0; i < LENGTH(units); i++)
    if (fabs(saved[i] / units[i] - 1) > 1e-12) return OK;
  TRY(exchange_method(s, file));
  return exchange_state(s, file);
}

/* Release 0.1.0 had lost light rows on every route, and small columns on the partial one. Such a state is
 * skipped. */
static PetscErrorCode read_first_release(solver *s, store *file)
{
  const equations *e = &s->problem.e;
  if (e->reflectors.values || has_heavy_rows(&e->scales)) return OK;
  TRY(exchange_method(s, file));
  if (has_uneven_columns(&e->scales) && s->plan.method == method_named("partial")) return OK;
  return exchange_state(s, file);
}

static PetscErrorCode close_checkpoint(PetscErrorCode outcome, store *file)
{
  if (!is_fault(outcome)) TRY(store_destroy(&file));
  return outcome;
}

static PetscErrorCode save(solver *s)
{
  store *file;
  if (!s->fingerprint) TRY(given_digest(&s->given, &s->fingerprint));
  TRY(store_create(s->comm, s->options.checkpoint, fingerprint(s, s->fingerprint), &file));
  return close_checkpoint(exchange_with_units(s, file), file);
}

static PetscErrorCode restore(solver *s)
{
  store *file;
  const char *path = s->options.checkpoint;
  TRY(given_digest(&s->given, &s->fingerprint));
  const PetscErrorCode opened = store_open(s->comm, path, fingerprint(s, s->fingerprint), &file);
  if (opened != TIKHO_ERR_INPUT)
    return file && !opened ? close_checkpoint(exchange_with_units(s, file), file) : opened;

  /* Release 0.1.0 hashed the inputs in another way, and saved no units. */
  uint64_t inputs_hash;
  TRY(inputs_fingerprint(&s->in, &inputs_hash));
  TRY(store_open(s->comm, path, fingerprint(s, inputs_hash), &file));
  return file ? close_checkpoint(read_first_release(s, file), file) : OK;
}

PetscErrorCode solver_resume(solver *s)
{
  s->options.resume = false;
  TRY(restore(s));
  /* A fit that could not use its record starts over, and must meet the goal again. One that could has a
   * spectrum. */
  if (s->fit->sigma_max == 0) s->sweep.search.state.met = false;
  return OK;
}

PetscErrorCode solver_pause(solver *s, const char *phase, double fraction)
{
  const tikho_options *o = &s->options;
  int action =
      o->monitor ? (int)o->monitor(&(tikho_progress){phase, s->fit->iterations, fraction}, o->monitor_context)
                 : TIKHO_CONTINUE;
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &action, 1, MPI_INT, MPI_MAX, s->comm));
  const PetscErrorCode saved = action != TIKHO_CONTINUE && o->checkpoint ? save(s) : OK;
  /* A full disk must not end a run that may yet finish. */
  if (saved == TIKHO_ERR_INPUT && action == TIKHO_SAVE)
    warn(s, "checkpoint_failed", "%s", tikho_message());
  else
    TRY(saved);
  return action == TIKHO_STOP ? TIKHO_STOPPED : OK;
}
