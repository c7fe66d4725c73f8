/* The public call that sweeps. */
#include "solver/loops.h"
#include "solver/own_alphas.h"
#include "solver/setup.h"
#include "solver/weighting.h"

static PetscErrorCode run_sweep(solver *s, plan *next)
{
  const double start = MPI_Wtime();
  TRY(solver_begin_sweep(s, next));
  TRY(specification_has_own_alphas(&next->spec) ? solver_fit_each_target(s) : solver_sweep_until_done(s));
  TRY(solver_publish_weights(s));
  tikho_result *r = &s->sweep.result;
  r->seconds.reduce = s->setup_seconds + MPI_Wtime() - start - r->seconds.sweep - r->seconds.expand;
  s->setup_seconds = 0;
  return broadcast_bytes(s->comm, &r->seconds, sizeof r->seconds);
}

PetscErrorCode tikho_sweep(solver *s, const tikho_grid *wanted, const tikho_result **result)
{
  *result = NULL;
  plan next;
  TRY(solver_follow_changes(s));
  s->by_runs = false;
  TRY(solver_plan(s, wanted ? wanted : &(tikho_grid){.alpha.automatic = true}, NULL, &next));
  const bool chooses = next.rule || specification_has_own_alphas(&next.spec);
  if (s->in.model.values && !chooses && (next.demand.points > 1 || grid_automatic(&next.spec.grid)))
    return refuse("recovering a model needs a chosen point, and the rule none chooses nothing");
  if (s->in.model.values && has_absolute_loss(&s->options))
    return refuse("the loss l1 cannot recover a model; use the loss huber");

  /* Up to here a refusal has left the fit and the last result as they were. */
  const PetscErrorCode outcome = run_sweep(s, &next);
  monitor_discard_sections(&s->monitor);
  kept_clear(&s->kept);
  if (outcome == TIKHO_ERR_INPUT) TRY(core_destroy(&s->core));
  if (!outcome) *result = &s->sweep.result;
  return outcome;
}
