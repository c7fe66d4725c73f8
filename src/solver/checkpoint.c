/* Pausing for the monitor, and the checkpoints that it asks for. */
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
static PetscErrorCode fingerprint(solver *s, uint64_t *hash)
{
  if (!s->fingerprint) TRY(inputs_fingerprint(&s->in, &s->fingerprint));
  const tikho_options *o = &s->options;
  const tikho_grid *g = s->sweep.wanted;
  const double settings[] = {s->plan.demand.tol,  o->noise_std,      o->folds,       o->shuffle,
                             o->shared,           o->one_se,         o->uncertainty, o->keep_svd,
                             (double)o->ensemble, s->given.U != NULL};
  const tikho_axis *axes[] = {&g->alpha, &g->rank, &g->cutoff, &g->steps};
  *hash = random_stream(s->fingerprint ^ mix_bits(o->seed), is_auto(o->method) ? "auto" : o->method);
  *hash = random_stream(*hash, is_auto(o->rule) ? "auto" : o->rule);
  *hash = hash_numbers(*hash, LENGTH(settings), settings);
  for (int i = 0; i < LENGTH(axes); i++)
    *hash = hash_numbers(*hash + axes[i]->automatic, axes[i]->count, axes[i]->values);
  return OK;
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

static PetscErrorCode exchange(solver *s, store *file)
{
  TRY(exchange_method(s, file));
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

static PetscErrorCode use_checkpoint(solver *s,
                                     PetscErrorCode (*start)(MPI_Comm, const char *, uint64_t, store **))
{
  uint64_t hash;
  store *file = NULL;
  TRY(fingerprint(s, &hash));
  TRY(start(s->comm, s->options.checkpoint, hash, &file));
  const PetscErrorCode outcome = file ? exchange(s, file) : OK;
  if (!is_fault(outcome)) TRY(store_destroy(&file));
  return outcome;
}

PetscErrorCode solver_resume(solver *s)
{
  s->options.resume = false;
  TRY(use_checkpoint(s, store_open));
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
  const PetscErrorCode saved =
      action != TIKHO_CONTINUE && o->checkpoint ? use_checkpoint(s, store_create) : OK;
  /* A full disk must not end a run that may yet finish. */
  if (saved == TIKHO_ERR_INPUT && action == TIKHO_SAVE)
    warn(s, "checkpoint_failed", "%s", tikho_message());
  else
    TRY(saved);
  return action == TIKHO_STOP ? TIKHO_STOPPED : OK;
}
