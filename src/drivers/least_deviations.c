/* Minimises  sum_i |r_i| + alpha |L (x - x0)|^2,  r = W^(1/2) (b - A x - c),  by a primal-dual interior-point
 * method (Portnoy and Koenker, 1997). Reweighting alone would take thousands of rounds to reach the kinks.
 *
 * Write r = p - q with p, q > 0, and let u in (-1, 1) be the slope of |r|. A Newton step towards
 * p (1 - u) = q (1 + u) = mu is a weighted least-squares problem with the same penalty and bounds:
 *
 *   minimise  sum_i (r_i + D_i u_i - g_i)^2 / (2 D_i) + alpha |L (x - x0)|^2,
 *
 * where D = p / (1 - u) + q / (1 + u) and g = mu / (1 - u) - mu / (1 + u). Then u changes by (r - g) / D. */
#include "drivers/drivers.h"
#include "parallel/random.h"
#include "problem/covariates.h"

enum { MAX_STEPS = 100 };
static const double centring = 0.2; /* mu over the mean of the products */

/* The columns of the state. 1 - u and 1 + u are kept apart, since either can be far below the rounding of u.
 */
enum { P, Q, P_SLACK, Q_SLACK, VARIABLES };

typedef struct {
  core *whole;
  double alpha;
  block state, last_x;
  struct {
    int64_t steps;
    double first_mu, mu;
    double infeasible; /* the part of the first iterate's error in the linear conditions that is left */
  } at;
  const route *route; /* once a step has needed a direct one */
} iteration;

/* One step's problem. Its inputs borrow all but b. */
typedef struct {
  inputs in;
  problem problem;
  core core;
} newton_step;

static double root_of_weight(const iteration *it, int64_t i)
{
  return sqrt(it->whole->problem->in->user_weights->values[i]);
}

static double curvature(const double *v)
{
  return v[P] / v[P_SLACK] + v[Q] / v[Q_SLACK];
}

static double barrier_slope(const double *v, double mu)
{
  return mu / v[P_SLACK] - mu / v[Q_SLACK];
}

static PetscErrorCode update_mu(iteration *it)
{
  double sum = 0;
  for (int64_t i = 0; i < it->state.rows->count; i++) {
    const double *v = block_row(&it->state, i);
    if (root_of_weight(it, i) > 0) sum += v[P] * v[P_SLACK] + v[Q] * v[Q_SLACK];
  }
  TRY(sum_all(it->state.rows->comm, 1, &sum));
  it->at.mu = centring * sum / (2 * (double)it->whole->problem->e.data);
  return OK;
}

/* From u = 0, with p and q clear of zero by the typical size of a residual. */
static PetscErrorCode begin(iteration *it, const block *residual)
{
  const double *b = it->whole->problem->in->B.values,
               least = 1e-6; /* of b, so that mu has room above rounding */
  double margin = 0;
  for (int64_t i = 0; i < residual->rows->count; i++)
    margin += root_of_weight(it, i) * fmax(fabs(residual->values[i]), least * fabs(b[i]));
  TRY(sum_all(residual->rows->comm, 1, &margin));
  margin /= (double)it->whole->problem->e.data;
  for (int64_t i = 0; i < residual->rows->count; i++) {
    const double r = root_of_weight(it, i) * residual->values[i];
    double *v = block_row(&it->state, i);
    v[P] = fmax(r, 0) + margin;
    v[Q] = fmax(-r, 0) + margin;
    v[P_SLACK] = v[Q_SLACK] = 1;
  }
  TRY(update_mu(it));
  it->at.first_mu = it->at.mu;
  it->at.infeasible = 1;
  return OK;
}

/* The heavy rows' slopes come from residuals near mu, so an iteration needs more digits than x does. */
static PetscErrorCode plan_step(const iteration *it, const problem *p, plan *out)
{
  specification spec = it->whole->plan.spec;
  spec.grid = (tikho_grid){.alpha = {.count = 1, .values = &it->alpha}};
  spec.options.rule = "none";
  spec.options.loss = "squares";
  spec.options.one_se = spec.by_runs = spec.outline.start = false;
  spec.options.tol = fmax(1e-12, 1e-3 * spec.options.tol);
  spec.thorough = true;
  if (fit_offers(it->whole->fit, FACTOR)) spec.options.method = "auto"; /* late weights may be beyond it */
  spec.alpha_factor = problem_alpha_factor(p);
  TRY(size_range_of(&p->e, &spec.range));
  return plan_create(&spec, it->route, out);
}

static PetscErrorCode solve_step(iteration *it, newton_step *s, least_deviations *out)
{
  const inputs *in = it->whole->problem->in;
  SCRATCH_BLOCK(weights, in->B.rows, 1);
  COPIED_BLOCK(b, &in->B);
  for (int64_t i = 0; i < b.rows->count; i++) {
    const double *v = block_row(&it->state, i), root = root_of_weight(it, i), D = curvature(v);
    weights.values[i] = root * root / (2 * D);
    if (root > 0) b.values[i] += (D * (v[Q_SLACK] - v[P_SLACK]) / 2 - barrier_slope(v, it->at.mu)) / root;
  }
  s->in = *in;
  s->in.B = b;
  s->in.truth = s->in.model = (block){0};
  s->in.alpha_unit = 0;
  plan how;
  TRY(problem_create(&s->in, &weights, 0, 0, &s->problem));
  TRY(plan_step(it, &s->problem, &how));
  TRY(core_create(&s->problem, &how, NULL, it->whole->monitor, &s->core));

  SCRATCH_SOLUTIONS(x, &s->core, 1);
  x.points[0] = core_point(&s->core, (tikho_point){it->alpha, TIKHO_UNSET, TIKHO_UNSET});
  for (bool reached = false; !reached;)
    TRY(core_reach(&s->core, &(fit_goal){1, x.points, .final = true}, &reached));
  s->core.plan.demand.tol = it->whole->plan.spec.options.tol;
  TRY(solve_within_bounds(&s->core, &x, NULL));
  out->converged = x.converged[0];
  if (fit_offers(s->core.fit, DIRECT)) it->route = s->core.plan.route;
  if (s->core.remedy == FALLBACK) it->route = s->core.plan.fallback;

  TRY(equations_penalty_squares(&s->problem.e, &x.X, &out->solution_norm));
  out->solution_norm = problem_penalty_unit(&s->problem) * sqrt(out->solution_norm);
  TRY(problem_leave(&s->problem, x.targets, true, &x.X));
  TRY(covariates_fit(&s->problem, x.targets, &x.X, out->coefficients));
  TRY(inputs_residuals(in, in->A, &in->B, x.targets, &x.X, out->coefficients, out->residual));
  block_copy_columns(&x.X, 0, 1, out->x, 0);
  return OK;
}

/* Goes along the Newton step as far as keeps all variables positive, less a hundredth. */
static PetscErrorCode move(iteration *it, const block *residual)
{
  const double mu = it->at.mu;
  double steepest = 0.99;
  SCRATCH_BLOCK(step, residual->rows, VARIABLES);
  for (int64_t i = 0; i < residual->rows->count; i++) {
    if (root_of_weight(it, i) == 0) continue;
    const double *v = block_row(&it->state, i);
    double *d = block_row(&step, i);
    d[Q_SLACK] = (root_of_weight(it, i) * residual->values[i] - barrier_slope(v, mu)) / curvature(v);
    d[P_SLACK] = -d[Q_SLACK];
    d[P] = (mu - v[P] * d[P_SLACK]) / v[P_SLACK] - v[P];
    d[Q] = (mu - v[Q] * d[Q_SLACK]) / v[Q_SLACK] - v[Q];
    for (int k = 0; k < VARIABLES; k++) steepest = fmax(steepest, -d[k] / v[k]);
  }
  TRY(reduce_all(residual->rows->comm, MPI_MAX, 1, &steepest));
  block_add(0.99 / steepest, &step, &it->state);
  it->at.infeasible *= 1 - 0.99 / steepest;
  return update_mu(it);
}

static PetscErrorCode has_settled(iteration *it, const block *x, bool *settled)
{
  const double tol = it->whole->plan.spec.options.tol;
  double change, norm;
  block_add(-1, x, &it->last_x);
  TRY(block_column_norms(&it->last_x, &change));
  TRY(block_column_norms(x, &norm));
  block_copy_columns(x, 0, 1, &it->last_x, 0);
  *settled = change <= tol * norm && it->at.mu <= tol * it->at.first_mu && it->at.infeasible <= tol;
  return broadcast_bytes(x->rows->comm, settled, sizeof *settled);
}

static PetscErrorCode checkpoint(void *context, store *file)
{
  iteration *it = context;
  TRY(store_shared(file, "progress", &it->at, sizeof it->at));
  TRY(store_block(file, "state", &it->state));
  return store_block(file, "last x", &it->last_x);
}

PetscErrorCode minimise_deviations(core *c, double alpha, least_deviations *out)
{
  SCRATCH_BLOCK(state, out->residual->rows, VARIABLES);
  COPIED_BLOCK(last_x, out->x);
  iteration it = {c, alpha, state, last_x,
                  .route = fit_offers(c->fit, DIRECT | FACTOR) ? c->plan.route : NULL};
  TRY(begin(&it, out->residual));
  OPEN_SECTION(kept, c->monitor, "deviations", bits_of(alpha), checkpoint, .state = &it);
  bool settled = it.at.first_mu == 0; /* the data are fitted exactly, at no cost in the penalty */
  while (!settled && it.at.steps < MAX_STEPS) {
    newton_step s = {0};
    section_parts(&kept, it.at.steps, 1, MAX_STEPS);
    const PetscErrorCode outcome = solve_step(&it, &s, out);
    const bool again = s.core.remedy == FALLBACK;
    if (is_fault(outcome)) return outcome;
    TRY(core_destroy(&s.core));
    TRY(problem_destroy(&s.problem));
    TRY(outcome);
    monitor_discard_sections(c->monitor);
    if (again) continue;
    if (!out->converged) break;
    TRY(has_settled(&it, out->x, &settled));
    TRY(move(&it, out->residual));
    it.at.steps++;
    if (!settled) TRY(monitor_pause(c->monitor, c->fit->iterations, 0));
  }
  out->converged &= settled;
  return OK;
}
