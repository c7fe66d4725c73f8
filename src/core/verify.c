/* Every solution that is returned goes through the check. One that fails is refined if it came from an
 * iteration. If it still fails, the sweep is repeated on a more careful route, where there is one. */
#include "check/check.h"
#include "core/solutions.h"
#include "routes/refine.h"

#include <float.h>

static const double direct_error = 1e-9;     /* more than this shows that a direct route has lost digits */
static const double much_cancellation = 1e3; /* of the prior, which the condition of A multiplies again */
static const double iterative_flops = 2e9;   /* that the check may add to an iteration, to see light rows */

/* Solutions under test. Adding the prior multiplies an error in y by its cancellation, and no test of the
 * equations can show that, so the accuracy that the route aimed at is kept beside what the check finds. */
typedef struct {
  solutions *x;
  double *cancellation, *aimed, *errors;
} verification;

static bool is_direct(const core *c)
{
  return fit_offers(c->fit, DIRECT);
}

/* A direct route errs by a rounding unit of the whole matrix, which leaves a row that is not too light enough
 * digits. */
static double resolved_size(const core *c, const solutions *x)
{
  return is_direct(c) && !x->lower && !c->plan.demand.saved.U ? DBL_EPSILON / direct_error : INFINITY;
}

static PetscErrorCode find_errors(const core *c, verification *t)
{
  const solutions *x = t->x;
  const equations *e = &c->problem->e;
  const candidates asserted = {.e = e,
                               .B = x->B,
                               .lower = x->lower,
                               .upper = x->upper,
                               .pairs = solutions_pairs(x),
                               .X = &x->X,
                               .batch = c->plan.batch,
                               .spare_bytes = ledger_allowance(c->plan.beside_fit, FOR_CHECK),
                               .spare_flops = is_direct(c) ? INFINITY : iterative_flops,
                               .resolved_size = resolved_size(c, x)};
  TRY(check_optimality(&asserted, t->errors, x->residuals));
  TRY(problem_cancellation(c->problem, &x->X, t->cancellation));
  for (int64_t j = 0; j < x->count; j++)
    t->errors[j] = fmax(t->cancellation[j] * fmax(t->errors[j], t->aimed[j]), c->problem->centring_error);
  TRY(broadcast_bytes(c->fit->comm, t->cancellation, x->count * (int64_t)sizeof(double)));
  return broadcast_bytes(c->fit->comm, t->errors, x->count * (int64_t)sizeof(double));
}

/* Whether a point is an iteration's own, which only the tolerance limits. */
static bool was_iterated(const core *c, const solutions *x, int64_t j)
{
  return !fit_offers(c->fit, DIRECT | FACTOR) && !x->lower && x->points[j].rank == TIKHO_UNSET;
}

/* An iteration's bound on its error is seldom within a factor of 3 of the error itself. */
static double aimed_at(double tol)
{
  return tol / 3;
}

/* An iteration without equilibration bounds the plain norm of its error. With C the norms of the columns in
 * the light rows, that bounds the relative error of C x only to max(C) |x| / |C x| times as much. Among heavy
 * rows the check cannot see the difference, since its own scales include those rows. */
static PetscErrorCode find_masked(const core *c, const solutions *x, bool *masked)
{
  const scales *sizes = &c->problem->e.scales;
  if (c->fit->offers & (DIRECT | EQUILIBRATION) || !has_uneven_rows(sizes) || !has_uneven_columns(sizes))
    return OK;
  const int64_t count = x->count;
  double smallest, largest;
  SCRATCH(double, squares, 2 * count);
  TRY(positive_range(sizes->columns.rows, sizes->columns.values, &smallest, &largest));
  for (int64_t i = 0; i < x->X.rows->count; i++)
    for (int64_t j = 0; sizes->columns.values[i] > 0 && j < count; j++) {
      squares[j] += pow(block_row(&x->X, i)[j], 2);
      squares[count + j] += pow(block_row(&x->X, i)[j] * sizes->columns.values[i] / largest, 2);
    }
  TRY(sum_all(c->fit->comm, 2 * count, squares));
  for (int64_t j = 0; j < count; j++) masked[j] = sqrt(squares[j]) > UNEVEN * sqrt(squares[count + j]);
  return OK;
}

/* Iterates further on the solutions that converged and yet fail, or whose errors may be masked. */
static PetscErrorCode refine_failures(const core *c, verification *t)
{
  solutions *x = t->x;
  bool *converged = x->converged;
  const selection pairs = solutions_pairs(x);
  demand tighter = core_demand(c);
  SCRATCH(bool, chosen, x->count);
  SCRATCH(bool, masked, x->count);
  TRY(find_masked(c, x, masked));
  double cancellation = 0;
  for (int64_t j = 0; j < x->count; j++) {
    chosen[j] = converged[j] && (masked[j] || t->errors[j] > tighter.tol) && was_iterated(c, x, j);
    if (chosen[j]) cancellation = fmax(cancellation, t->cancellation[j]);
  }
  if (cancellation == 0) return OK;
  tighter.tol = fmax(tighter.tol / (10 * cancellation), 64 * DBL_EPSILON);
  TRY(refine_solutions(&c->problem->e, &tighter, x->B, &pairs, chosen, &x->X, converged));
  for (int64_t j = 0; j < x->count; j++)
    if (chosen[j]) t->aimed[j] = aimed_at(tighter.tol);
  return find_errors(c, t);
}

/* Subtracting the prior from x takes A times the prior from b, which can round the data away. Of the
 * iterations, the equilibrated one can keep the prior in the penalty instead. */
static bool can_keep_prior_apart(const core *c)
{
  const bool equilibrates = fit_offers(c->fit, EQUILIBRATION) || c->plan.equilibrated;
  return equilibrates && problem_is_shifted(c->problem) && c->problem->shift_growth > much_cancellation;
}

static remedy find_remedy(const core *c)
{
  const problem *p = c->problem;
  if (!is_direct(c)) return c->plan.fallback ? FALLBACK : can_keep_prior_apart(c) ? PRIOR_APART : NO_REMEDY;
  const bool uneven =
      has_uneven_rows(&p->e.scales) || has_uneven_columns(&p->e.scales) || p->in->prior.values;
  return uneven && !c->plan.demand.thorough && !c->plan.demand.saved.U ? PIVOTING : NO_REMEDY;
}

/* Bounded solutions owe nothing to the route, so only a prior that is kept apart can make them better. */
static bool could_do_better(const core *c, const verification *t, int64_t j, bool converged)
{
  const double growth = fmax(t->cancellation[j], c->problem->shift_growth);
  const bool cancelled = growth > much_cancellation;
  const double possible = fmax(t->errors[j], much_cancellation * growth * DBL_EPSILON);
  if (t->x->lower) return cancelled && (is_direct(c) || possible > c->plan.demand.tol);
  if (is_direct(c)) return cancelled || t->errors[j] > fmin(direct_error, c->plan.demand.tol);
  return converged ? t->errors[j] > c->plan.demand.tol : !c->plan.spec.options.max_iterations;
}

/* Optimality under tv takes multipliers, which only the fit has. */
static PetscErrorCode complete_in_fit(core *c, solutions *x)
{
  const selection pairs = solutions_pairs(x);
  TRY(c->fit->methods->complete(c->fit, &pairs, &x->X, x->converged));
  for (int64_t j = 0; j < x->count; j++)
    if (!x->converged[j] && c->plan.fallback && !c->plan.spec.options.max_iterations) c->remedy = FALLBACK;
  if (!x->residuals) return OK;
  EMPTY_BLOCK(data);
  TRY(block_pick_columns(x->B, x->count, x->targets, &data));
  TRY(matrix_multiply(c->problem->e.A, &x->X, x->residuals));
  block_add(-1, &data, x->residuals);
  return OK;
}

PetscErrorCode core_verify(core *c, solutions *x)
{
  if (fit_offers(c->fit, NONSMOOTH)) return complete_in_fit(c, x);
  bool *converged = x->converged;
  const int64_t count = x->count;
  const double tol = c->plan.demand.tol;
  SCRATCH(double, values, 3 * count);
  verification t = {x, values, values + count, values + 2 * count};
  for (int64_t j = 0; j < count; j++)
    t.aimed[j] = was_iterated(c, x, j) ? aimed_at(tol) : is_direct(c) || x->lower ? DBL_EPSILON : 1e-3 * tol;
  TRY(find_errors(c, &t));
  TRY(refine_failures(c, &t));
  for (int64_t j = 0; j < count; j++) {
    const bool failed = converged[j] && t.errors[j] > tol;
    if (failed) c->failed_check = fmax(c->failed_check, t.errors[j]);
    if (could_do_better(c, &t, j, converged[j])) c->remedy = find_remedy(c);
    converged[j] = converged[j] && !failed;
  }
  return OK;
}
