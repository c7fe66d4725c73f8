/* The fit knows nothing of bounds. Its solutions are the start for a bounded solve at the same alpha. */
#include "drivers/drivers.h"

static PetscErrorCode enter_bound(const problem *p, const block *bound, block *out)
{
  TRY(block_duplicate(bound, out));
  problem_enter(p, out);
  return OK;
}

PetscErrorCode solve_within_bounds(core *c, solutions *x, bounded_outcome *outcomes)
{
  SCOPED(section_close) section kept = {0};
  TRY(core_expand(c, x, &kept));
  if (!is_bounded(c)) return core_verify(c, x);

  const problem *p = c->problem;
  const demand d = core_demand(c);
  const selection pairs = solutions_pairs(x);
  SCRATCH(bounded_outcome, unwanted, x->count);
  if (!outcomes) outcomes = unwanted;
  EMPTY_BLOCK(lower);
  EMPTY_BLOCK(upper);
  TRY(enter_bound(p, &p->in->lower, &lower));
  TRY(enter_bound(p, &p->in->upper, &upper));
  if (c->monitor && !strcmp(c->monitor->progress.phase, "expand")) monitor_phase(c->monitor, "bounds");
  TRY(bounded_solve(&p->e, x->B, &lower, &upper, &d, &pairs, &x->X, outcomes));
  for (int64_t j = 0; j < x->count; j++) x->converged[j] = outcomes[j].converged;

  solutions bounded = *x;
  bounded.lower = &lower;
  bounded.upper = &upper;
  return core_verify(c, &bounded);
}

void leave_within_bounds(const core *c, block *X)
{
  (is_bounded(c) ? problem_leave_bounded : problem_leave)(c->problem, X);
}
