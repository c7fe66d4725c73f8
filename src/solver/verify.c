/* Every solution that is returned goes through the check. One that fails is refined if it came from an
 * iteration. If it still fails, the sweep is repeated on a more careful route, where there is one. */
#include "check/check.h"
#include "solver/solver.h"

#include <float.h>

static const double direct_error = 1e-9;     /* more than this shows that a direct route has lost digits */
static const double much_cancellation = 1e3; /* of the prior, which the condition of A multiplies again */
static const double iterative_flops = 2e9; /* that the check may add to an iteration, to see its light rows */

static double tolerance(const solver *s)
{
  return s->plan.demand.tol;
}

static PetscErrorCode find_errors(const solver *s, const solutions *x, const double *cancellation,
                                  double *errors)
{
  const equations *e = &s->problem.e;
  const tikho_outline outline = matrix_outline(e->A);
  const claim c = {.e = e,
                   .B = x->B,
                   .lower = x->lower,
                   .upper = x->upper,
                   .pairs = x->pairs,
                   .X = x->Y,
                   .spare_bytes = demand_spare_bytes(&s->plan.demand, &outline) / 2,
                   .spare_flops = s->plan.method->direct ? INFINITY : iterative_flops};
  TRY(check_claim(&c, errors, x->residuals));
  for (int64_t j = 0; j < x->pairs.count;
       j++) /* what forming the equations has lost, no test of them can show */
    errors[j] = fmax(cancellation[j] * fmax(errors[j], 4 * DBL_EPSILON), s->problem.centring_error);
  return broadcast_bytes(s->comm, errors, x->pairs.count * (int64_t)sizeof *errors);
}

/* The method to repeat the sweep with, or NULL. */
static const method *more_careful(const solver *s)
{
  const scales *sizes = &s->problem.e.scales;
  if (!s->plan.method->direct) return s->plan.fallback;
  const bool uneven = has_uneven_rows(sizes) || has_uneven_columns(sizes) || s->in.prior.values;
  return uneven && !s->thorough && !s->given.U ? s->plan.method : NULL;
}

PetscErrorCode solver_verify(solver *s, const solutions *x, bool *converged)
{
  sweep *w = &s->sweep;
  SCRATCH(double, errors, x->pairs.count);
  SCRATCH(double, cancellation, x->pairs.count);
  TRY(problem_cancellation(&s->problem, x->Y, cancellation));
  TRY(find_errors(s, x, cancellation, errors));
  const bool direct = s->plan.method->direct;
  for (int64_t j = 0; j < x->pairs.count; j++) {
    const bool failed = converged[j] && errors[j] > tolerance(s);
    const bool cancelled = fmax(cancellation[j], s->problem.shift_growth) > much_cancellation;
    const bool inexact =
        direct ? errors[j] > direct_error || cancelled : !converged[j] && !s->options.max_iterations;
    if (failed) w->failed_check = fmax(w->failed_check, errors[j]);
    if ((failed || inexact) && !x->lower) w->retry = more_careful(s);
    converged[j] = converged[j] && !failed;
  }
  return OK;
}
