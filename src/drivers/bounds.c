/* The fit knows nothing of bounds. Its solutions, or else the user's start, are the guesses for a bounded
 * solve at the same alpha. */
#include "drivers/drivers.h"

static const double loose_tol = 0.1; /* which bounds the error; that is usually far smaller */

/* The start serves only where the minimiser is known to be unique. Among several, it would decide which is
 * found. */
static PetscErrorCode take_start(const core *c, solutions *x)
{
  fit *f = c->fit;
  spectrum model = {0};
  if (!c->start || !c->start->values || x->expanded) return OK;
  if (fit_offers(f, TRIPLETS)) TRY(f->methods->describe(f, 0, 1, &model));
  const bool full_rank = model.count + f->unpenalised == x->X.rows->size;
  for (int64_t j = 0; j < x->count; j++)
    if (x->targets[j] >= c->problem->targets || f->shared_null || !(full_rank || x->points[j].alpha > 0))
      return OK;
  for (int64_t j = 0; j < x->count; j++)
    block_copy_columns(c->start, x->targets[j] % c->start->width, 1, &x->X, j);
  x->expanded = true;
  return OK;
}

/* Makes the bounds in the units of the equations. */
static PetscErrorCode enter_bounds(const problem *p, block *lower, block *upper)
{
  TRY(block_duplicate(&p->in->lower, lower));
  TRY(block_duplicate(&p->in->upper, upper));
  problem_enter(p, lower);
  problem_enter(p, upper);
  return OK;
}

PetscErrorCode approximate_within_bounds(core *c, solutions *x, bounded_outcome *outcomes)
{
  const selection pairs = solutions_pairs(x);
  demand d = core_demand(c);
  d.tol = fmax(d.tol, loose_tol);
  d.uncertainty = true;
  EMPTY_BLOCK(lower);
  EMPTY_BLOCK(upper);
  TRY(enter_bounds(c->problem, &lower, &upper));
  return bounded_solve(&c->problem->e, x->B, &lower, &upper, &d, &pairs, &x->X, outcomes);
}

PetscErrorCode solve_within_bounds(core *c, solutions *x, bounded_outcome *outcomes)
{
  SCOPED(section_close) section kept = {0};
  if (is_bounded(c)) TRY(take_start(c, x));
  TRY(core_expand(c, x, &kept));
  if (!is_bounded(c)) return core_verify(c, x);

  const problem *p = c->problem;
  const demand d = core_demand(c);
  const selection pairs = solutions_pairs(x);
  SCRATCH(bounded_outcome, found, x->count);
  EMPTY_BLOCK(lower);
  EMPTY_BLOCK(upper);
  TRY(enter_bounds(p, &lower, &upper));
  if (c->monitor && !strcmp(c->monitor->progress.phase, "expand")) monitor_phase(c->monitor, "bounds");
  TRY(bounded_solve(&p->e, x->B, &lower, &upper, &d, &pairs, &x->X, outcomes ? outcomes : found));
  for (int64_t j = 0; j < x->count; j++) x->converged[j] = (outcomes ? outcomes : found)[j].converged;

  SCRATCH_BLOCK(residuals, p->e.A->rows, outcomes && !x->residuals ? x->count : 0);
  solutions bounded = *x;
  bounded.lower = &lower;
  bounded.upper = &upper;
  if (residuals.width) bounded.residuals = &residuals;
  TRY(core_verify(c, &bounded));
  if (!outcomes) return OK;
  SCRATCH(double, squares, 2 * x->count);
  TRY(block_dots(bounded.residuals, bounded.residuals, squares));
  TRY(equations_penalty_squares(&p->e, &x->X, squares + x->count));
  for (int64_t j = 0; j < x->count; j++) {
    outcomes[j].residual = squares[j];
    outcomes[j].penalty = squares[x->count + j];
  }
  return OK;
}
