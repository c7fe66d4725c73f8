/* Every solution that is returned goes through the check. One that fails is refined if it came from an
 * iteration. If it still fails, the sweep is repeated on a more careful route, where there is one. */
#include "check/check.h"
#include "routes/refine.h"
#include "solver/solver.h"

#include <float.h>

static const double direct_error = 1e-9;     /* more than this shows that a direct route has lost digits */
static const double much_cancellation = 1e3; /* of the prior, which the condition of A multiplies again */
static const double iterative_flops = 2e9;   /* that the check may add to an iteration, to see light rows */

/* Solutions under test. Adding the prior multiplies an error in y by its cancellation, and no test of the
 * equations can show that, so the accuracy that the route aimed at is kept beside what the check finds. */
typedef struct {
  const solutions *x;
  double *cancellation, *aimed, *errors;
} trial;

/* A direct route errs by a rounding unit of the whole matrix, which leaves a row that is not too light enough
 * digits. */
static double resolved_size(const solver *s, const solutions *x)
{
  return s->plan.method->direct && !x->lower && !s->given.U ? DBL_EPSILON / direct_error : INFINITY;
}

static PetscErrorCode find_errors(const solver *s, trial *t)
{
  const solutions *x = t->x;
  const equations *e = &s->problem.e;
  const tikho_outline outline = matrix_outline(e->A);
  const candidates c = {.e = e,
                        .B = x->B,
                        .lower = x->lower,
                        .upper = x->upper,
                        .pairs = x->pairs,
                        .X = x->Y,
                        .batch = batch_width(e->A),
                        .spare_bytes = demand_spare_bytes(&s->plan.demand, &outline) / 2,
                        .spare_flops = s->plan.method->direct ? INFINITY : iterative_flops,
                        .resolved_size = resolved_size(s, x)};
  TRY(check_optimality(&c, t->errors, x->residuals));
  TRY(problem_cancellation(&s->problem, x->Y, t->cancellation));
  for (int64_t j = 0; j < x->pairs.count; j++)
    t->errors[j] = fmax(t->cancellation[j] * fmax(t->errors[j], t->aimed[j]), s->problem.centring_error);
  TRY(broadcast_bytes(s->comm, t->cancellation, x->pairs.count * (int64_t)sizeof(double)));
  return broadcast_bytes(s->comm, t->errors, x->pairs.count * (int64_t)sizeof(double));
}

/* Whether a point is an iteration's own, which only the tolerance limits. */
static bool was_iterated(const solver *s, const solutions *x, int64_t j)
{
  return !s->plan.method->direct && !x->lower && x->pairs.points[j].rank == TIKHO_UNSET;
}

/* An iteration's bound on its error is seldom within a factor of 3 of the error itself. */
static double aimed_at(double tol)
{
  return tol / 3;
}

/* An iteration without equilibration bounds the plain norm of its error. With C the norms of the columns in
 * the light rows, that bounds the relative error of C x only to max(C) |x| / |C x| times as much. Among heavy
 * rows the check cannot see the difference, since its own scales include those rows. */
static PetscErrorCode find_masked(const solver *s, const solutions *x, bool *masked)
{
  const scales *sizes = &s->problem.e.scales;
  if (s->plan.method->direct || s->plan.method == &equilibrated_method || !has_uneven_rows(sizes) ||
      !has_uneven_columns(sizes))
    return OK;
  const int64_t count = x->pairs.count;
  double smallest, largest;
  SCRATCH(double, squares, 2 * count);
  TRY(positive_range(sizes->columns.rows, sizes->columns.values, &smallest, &largest));
  for (int64_t i = 0; i < x->Y->rows->count; i++)
    for (int64_t j = 0; sizes->columns.values[i] > 0 && j < count; j++) {
      squares[j] += pow(block_row(x->Y, i)[j], 2);
      squares[count + j] += pow(block_row(x->Y, i)[j] * sizes->columns.values[i] / largest, 2);
    }
  TRY(sum_all(s->comm, 2 * count, squares));
  for (int64_t j = 0; j < count; j++) masked[j] = sqrt(squares[j]) > UNEVEN * sqrt(squares[count + j]);
  return OK;
}

/* Iterates further on the solutions that converged and yet fail, or whose errors may be masked. */
static PetscErrorCode refine_failures(const solver *s, trial *t, bool *converged)
{
  const solutions *x = t->x;
  demand tighter = s->plan.demand;
  SCRATCH(bool, chosen, x->pairs.count);
  SCRATCH(bool, masked, x->pairs.count);
  TRY(find_masked(s, x, masked));
  double cancellation = 0;
  for (int64_t j = 0; j < x->pairs.count; j++) {
    chosen[j] = converged[j] && (masked[j] || t->errors[j] > tighter.tol) && was_iterated(s, x, j);
    if (chosen[j]) cancellation = fmax(cancellation, t->cancellation[j]);
  }
  if (cancellation == 0) return OK;
  tighter.tol = fmax(tighter.tol / (10 * cancellation), 64 * DBL_EPSILON);
  TRY(refine_solutions(&s->problem.e, &tighter, x->B, &x->pairs, chosen, x->Y, converged));
  for (int64_t j = 0; j < x->pairs.count; j++)
    if (chosen[j]) t->aimed[j] = aimed_at(tighter.tol);
  return find_errors(s, t);
}

/* Subtracting the prior from x takes A times the prior from b, which can round the data away. Of the
 * iterations, the equilibrated one can keep the prior in the penalty instead. */
static bool can_keep_prior_apart(const solver *s)
{
  const bool equilibrates = s->plan.method == &equilibrated_method || s->plan.for_small_alpha;
  return equilibrates && problem_is_shifted(&s->problem) && s->problem.shift_growth > much_cancellation;
}

/* The method to repeat the sweep with, or NULL. */
static const method *more_careful(const solver *s)
{
  const scales *sizes = &s->problem.e.scales;
  if (!s->plan.method->direct)
    return !s->plan.fallback && can_keep_prior_apart(s) ? &equilibrated_method : s->plan.fallback;
  const bool uneven = has_uneven_rows(sizes) || has_uneven_columns(sizes) || s->in.prior.values;
  return uneven && !s->thorough && !s->given.U ? s->plan.method : NULL;
}

/* Bounded solutions owe nothing to the route, so only a prior that is kept apart can make them better. */
static bool could_do_better(const solver *s, const trial *t, int64_t j, bool converged)
{
  const double growth = fmax(t->cancellation[j], s->problem.shift_growth);
  const bool cancelled = growth > much_cancellation;
  const double possible = fmax(t->errors[j], much_cancellation * growth * DBL_EPSILON);
  if (t->x->lower) return cancelled && (s->plan.method->direct || possible > s->plan.demand.tol);
  if (s->plan.method->direct) return cancelled || t->errors[j] > fmin(direct_error, s->plan.demand.tol);
  return converged ? t->errors[j] > s->plan.demand.tol : !s->options.max_iterations;
}

PetscErrorCode solver_verify(solver *s, const solutions *x, bool *converged)
{
  sweep *w = &s->sweep;
  const int64_t count = x->pairs.count;
  const double tol = s->plan.demand.tol;
  SCRATCH(double, values, 3 * count);
  trial t = {x, values, values + count, values + 2 * count};
  for (int64_t j = 0; j < count; j++)
    t.aimed[j] = was_iterated(s, x, j)                ? aimed_at(tol)
                 : s->plan.method->direct || x->lower ? DBL_EPSILON
                                                      : 1e-3 * tol;
  TRY(find_errors(s, &t));
  TRY(refine_failures(s, &t, converged));
  for (int64_t j = 0; j < count; j++) {
    const bool failed = converged[j] && t.errors[j] > tol;
    if (failed) w->failed_check = fmax(w->failed_check, t.errors[j]);
    if (could_do_better(s, &t, j, converged[j])) w->retry = more_careful(s);
    converged[j] = converged[j] && !failed;
  }
  return OK;
}
