/* A finite bound on x_j has a sign e, which is 1 for a lower one. Its slack s = e (x_j - bound) and its
 * multiplier z are positive, and their product is driven to 0. With the descent g = A^T b - K x, a step
 * towards s z = t solves
 *
 *   (K + sum z / s) dx = g + sum e (t - z r) / s,    ds = e dx_j + r,    dz = (t - z ds) / s - z,
 *
 * where r = e (x_j - bound) - s. The start is the unbounded solution, which is smooth, so r vanishes only in
 * the end. */
#include "routes/bounds/barrier.h"

#include "parallel/random.h"
#include "routes/machine.h"

enum { MOST_STEPS = 100, MOST_FACE_STEPS = 30, PROBES = 16 };
static const normal_work usual_work = {.analyses = 1, .factorisations = 40, .solves = 120};
static const double usual_products = 100;  /* of the iteration, over the root of alpha / balance */
static const double to_boundary = 0.995;   /* the part of the way that a step goes */
static const double holding_weight = 1e40; /* on the diagonal, beside entries of up to 1 + alpha */

PetscErrorCode barrier_create(const equations *e, const demand *d, const bounded_sizes *sizes, double alpha,
                              barrier_method *out)
{
  *out = (barrier_method){.tol = d->tol, .balance = sizes->balance, .stream = random_stream(d->seed, "face")};
  if (!e->L || sizes->prior || sizes->uneven_rows || sizes->uneven_columns) return OK;
  const double products = fmin(usual_products * sqrt(alpha / sizes->balance), 10 * (double)sizes->outline.n);
  tikho_outline alone = sizes->outline;
  alone.processes = 1; /* so that the method does not change with their number */
  const normal_cost limit = {ledger_allowance(d->memory, FOR_FACTOR),
                             products * machine_pass_seconds(&alone, 1)};
  return normal_create_for(e, usual_work, limit, &out->N);
}

typedef struct {
  int64_t unknown;
  double sign, bound;
  double s, z, ds, dz, target;
} constraint;

typedef struct {
  const barrier_method *method;
  const bounded_pair *pair;
  normal_equations *N;
  block b; /* borrowed */
  int64_t count;
  constraint *constraints;
  double *diagonal;
  double least_size; /* stands in for the norm of an x near 0 */
} barrier_state;

static double norm_of(const block *x)
{
  return sqrt(dot_product(x->rows->count, x->values, x->values));
}

static double relative_size(const barrier_state *it, const block *change, const block *x)
{
  return norm_of(change) / (norm_of(x) + it->least_size);
}

static double distance_inside(const constraint *c, const block *x)
{
  return c->sign * (x->values[c->unknown] - c->bound);
}

static PetscErrorCode factor(barrier_state *it, const double *diagonal, bool *definite)
{
  TRY(pair_poll(it->pair, NAN));
  it->pair->outcome->iterations++;
  normal_add_diagonal(it->N, diagonal);
  return normal_factor(it->N, &it->pair->alpha, definite);
}

/* ---- The interior ---- */

/* All slacks are at least the worst violation, and all products s z are equal. Gives false if nothing is
 * violated. */
static bool start(barrier_state *it, const block *x)
{
  const bounded_pair *pair = it->pair;
  for (int64_t j = 0; j < x->rows->count; j++) {
    if (isfinite(pair->lower[j])) it->constraints[it->count++] = (constraint){j, 1, .bound = pair->lower[j]};
    if (isfinite(pair->upper[j])) it->constraints[it->count++] = (constraint){j, -1, .bound = pair->upper[j]};
  }
  double worst = 0;
  for (constraint *c = it->constraints; c < it->constraints + it->count; c++)
    worst = fmax(worst, -distance_inside(c, x));
  for (constraint *c = it->constraints; worst > 0 && c < it->constraints + it->count; c++) {
    c->s = fmax(worst, distance_inside(c, x));
    c->z = it->method->balance * worst * worst / c->s;
  }
  it->least_size = 1e-6 * fmax(norm_of(x), worst);
  return worst > 0;
}

/* Makes the step towards the constraints' targets. Gives the length at which a slack or a multiplier would
 * reach 0. */
static PetscErrorCode find_step(barrier_state *it, const block *x, const block *descent, block *dx,
                                double *longest)
{
  TRY(block_duplicate(descent, dx));
  for (constraint *c = it->constraints; c < it->constraints + it->count; c++)
    dx->values[c->unknown] += c->sign * (c->target - c->z * (distance_inside(c, x) - c->s)) / c->s;
  TRY(normal_solve(it->N, dx));
  *longest = INFINITY;
  for (constraint *c = it->constraints; c < it->constraints + it->count; c++) {
    c->ds = c->sign * dx->values[c->unknown] + (distance_inside(c, x) - c->s);
    c->dz = (c->target - c->z * c->ds) / c->s - c->z;
    if (c->ds < 0) *longest = fmin(*longest, -c->s / c->ds);
    if (c->dz < 0) *longest = fmin(*longest, -c->z / c->dz);
  }
  return OK;
}

static double mean_product(const barrier_state *it, double length)
{
  double sum = 0;
  for (const constraint *c = it->constraints; c < it->constraints + it->count; c++)
    sum += (c->s + length * c->ds) * (c->z + length * c->dz);
  return sum / (double)it->count;
}

/* The predictor aims at s z = 0, so its size estimates the error of x. Unless that is within the goal, x then
 * moves along the corrected step. The error is NaN if K is singular. */
static PetscErrorCode take_step(barrier_state *it, double goal, block *x, double *error)
{
  EMPTY_BLOCK(descent);
  EMPTY_BLOCK(predictor);
  EMPTY_BLOCK(dx);
  bool definite;
  double longest;
  TRY(PetscArrayzero(it->diagonal, x->rows->count));
  for (constraint *c = it->constraints; c < it->constraints + it->count; c++) {
    it->diagonal[c->unknown] += c->z / c->s;
    c->target = 0;
  }
  TRY(factor(it, it->diagonal, &definite));
  *error = NAN;
  if (!definite) return OK;
  TRY(normal_descent(it->N, &it->b, x, &descent));
  TRY(find_step(it, x, &descent, &predictor, &longest));
  *error = relative_size(it, &predictor, x);
  if (*error <= goal) return OK;

  const double now = mean_product(it, 0), centre = now * pow(mean_product(it, fmin(1, longest)) / now, 3);
  for (constraint *c = it->constraints; c < it->constraints + it->count; c++)
    c->target = centre - c->ds * c->dz;
  TRY(find_step(it, x, &descent, &dx, &longest));
  const double length = fmin(1, to_boundary * longest);
  block_add(length, &dx, x);
  for (constraint *c = it->constraints; c < it->constraints + it->count; c++) {
    c->s += length * c->ds;
    c->z += length * c->dz;
  }
  return OK;
}

/* ---- The face ---- */

/* Holds the unknowns that are at a bound or beyond it. Gives whether any was not held before. */
static bool hold_at_bounds(barrier_state *it, block *x)
{
  bool more = false;
  for (int64_t j = 0; j < x->rows->count; j++) {
    if (it->diagonal[j] > 0 || pair_is_inside(it->pair, j, x->values[j])) continue;
    x->values[j] = pair_clamp(it->pair, j, x->values[j]);
    it->diagonal[j] = holding_weight * (1 + it->pair->alpha);
    more = true;
  }
  return more;
}

/* A bound is active if the last predictor lowers its slack by a greater factor than its multiplier. Newton's
 * steps then minimise over the other unknowns, and any that they take past a bound are held too. */
static PetscErrorCode minimise_on_face(barrier_state *it, block *x, bool *settled)
{
  TRY(PetscArrayzero(it->diagonal, x->rows->count));
  for (const constraint *c = it->constraints; c < it->constraints + it->count; c++)
    if (c->s > 0 && c->ds / c->s < c->dz / c->z) x->values[c->unknown] = c->bound;
  hold_at_bounds(it, x);
  bool changed = true, definite = true;
  *settled = false;
  for (int step = 0; step < MOST_FACE_STEPS && !*settled; step++) {
    EMPTY_BLOCK(dx);
    if (changed) TRY(factor(it, it->diagonal, &definite));
    if (!definite) return OK;
    TRY(normal_descent(it->N, &it->b, x, &dx));
    TRY(normal_solve(it->N, &dx));
    for (int64_t j = 0; j < x->rows->count; j++) dx.values[j] *= it->diagonal[j] == 0;
    block_add(1, &dx, x);
    changed = hold_at_bounds(it, x);
    *settled = !changed && relative_size(it, &dx, x) <= it->method->tol / 100;
  }
  return OK;
}

/* The dof is exact. The variance is the mean square of the fit to unit noise. */
static PetscErrorCode describe_face(barrier_state *it)
{
  bounded_outcome *outcome = it->pair->outcome;
  TRY(normal_trace(it->N, 0, &outcome->dof));
  if (!it->pair->wants_variance) return OK;
  SCRATCH_BLOCK(noise, it->N->rows, 1);
  outcome->variance = 0;
  for (int probe = 0; probe < PROBES; probe++) {
    EMPTY_BLOCK(y);
    random_fill(&noise, random_sign, it->method->stream, probe);
    TRY(normal_apply(it->N, 0, TRANSPOSED, &noise, &y));
    TRY(normal_solve(it->N, &y));
    outcome->variance += pow(norm_of(&y), 2) / PROBES;
  }
  return OK;
}

/* The face is right if its minimum is as near to the interior point as the tolerance asks. */
static PetscErrorCode try_face(barrier_state *it, const block *x)
{
  COPIED_BLOCK(found, x);
  bool settled;
  TRY(minimise_on_face(it, &found, &settled));
  TRY(PetscArraycpy(it->pair->x, found.values, found.rows->count));
  block_add(-1, x, &found);
  it->pair->outcome->converged = settled && relative_size(it, &found, x) <= it->method->tol / 3;
  return it->pair->outcome->converged ? describe_face(it) : OK;
}

PetscErrorCode barrier_solve(void *context, const bounded_pair *pair)
{
  const barrier_method *method = context;
  normal_equations *N = method->N;
  SCRATCH(constraint, constraints, 2 * N->columns->size);
  SCRATCH(double, diagonal, N->columns->size);
  barrier_state it = {method, pair, N, {N->rows, 1, (double *)pair->b}, 0, constraints, .diagonal = diagonal};
  EMPTY_BLOCK(x);
  bool definite;
  double error, goal = method->tol / 10;
  TRY(factor(&it, NULL, &definite));
  if (!definite) return OK;
  TRY(normal_minimise(N, &it.b, goal / 10, &x, &error));
  if (!start(&it, &x)) return try_face(&it, &x);
  for (int step = 0; step < MOST_STEPS && !isnan(error) && !pair->outcome->converged; step++) {
    TRY(take_step(&it, goal, &x, &error));
    if (!(error <= goal)) continue;
    TRY(try_face(&it, &x));
    goal = error / 10;
  }
  return OK;
}
