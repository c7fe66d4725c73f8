/* The routes for the penalties tv and l1. Their solutions are not linear in b, so each pair of target and
 * alpha is a problem of its own, bounds included. Both routes test every solution against A and b themselves.
 */
#include "routes/machine.h"
#include "routes/nonsmooth/alpha_range.h"
#include "routes/nonsmooth/interior.h"
#include "routes/nonsmooth/records.h"
#include "routes/route.h"
#include "routes/size_range.h"

enum { NEWTON_STEPS = 100, PRIMAL_DUAL_STEPS = 50000 }; /* for one solution, unless the user sets a limit */
static const double heaviest_row = 1e6;   /* over the median row; A^T A loses the others beyond */
static const double least_column = 1e-10; /* over the largest, for a search to wait for it */

typedef struct {
  fit head;
  demand d;
  const equations *e;
  records *found;   /* for each column of B */
  int64_t columns;  /* of B, which may be replaced before the fit is destroyed */
  int64_t capacity; /* how many solutions of each keep their vectors */

  data_probes probes;

  normal_form form; /* for the interior-point method */

  primal_dual_setup setup;
  step_sizes first_sizes;
  primal_dual latest; /* which goes on if the same problem is asked for again */
} nonsmooth_fit;

/* What is wanted of some pairs. */
typedef struct {
  selection pairs;
  optimality tol;
  bool traces;
  block *X; /* for a column for each pair, with `converged`; or NULL */
  bool *converged;
} request;

static bool iterates(const nonsmooth_fit *f)
{
  return fit_offers(&f->head, WARM_START);
}

/* Under tv a score needs few digits, since the error in x falls much sooner than the subgradient does. Under
 * l1 it need not: correlated columns have nearly the same slope, wherever x is among them. */
static optimality sweep_tolerance(const nonsmooth_fit *f)
{
  const demand *d = &f->d;
  const nonsmooth_terms *terms = &f->e->nonsmooth;
  if (!d->choosing || terms->l1 > terms->tv * terms->D_norm) return (optimality){d->tol, d->tol};
  return (optimality){fmax(d->tol, fmin(0.05, 50 * d->tol)), fmax(d->tol, fmin(0.005, 5 * d->tol))};
}

/* Each is a further solve for the iteration. */
static int64_t probe_count(int64_t m, const demand *d, bool iteration)
{
  if (!(d->quantities & TRACES)) return 0;
  return !iteration || m < 500 ? SPARSE_LANES - 1 : m < 2000 ? 3 : 1;
}

static record *record_of(const nonsmooth_fit *f, const request *q, int64_t j)
{
  return records_find(&f->found[q->pairs.targets[j]], q->pairs.points[j].alpha);
}

static bool is_answered(const nonsmooth_fit *f, const request *q, int64_t j)
{
  const record *r = record_of(f, q, j);
  if (!r || (q->traces && !r->traced) || (q->X && !r->X.values)) return false;
  return !q->X || is_within(r->found, q->tol) || is_within(r->asked, q->tol);
}

static void deliver(const nonsmooth_fit *f, const request *q, int64_t j)
{
  if (!q->X) return;
  const record *r = record_of(f, q, j);
  block_copy_columns(&r->X, 0, 1, q->X, j);
  q->converged[j] = is_within(r->found, q->tol);
}

/* Records a solution of pair j, whose vectors it takes over, and delivers it. */
static PetscErrorCode keep(nonsmooth_fit *f, const request *q, int64_t j, record *solved)
{
  record *r;
  TRY(records_claim(&f->found[q->pairs.targets[j]], q->pairs.points[j].alpha, f->capacity, &r));
  if (isnan(r->figures.residual) || q->traces) {
    r->figures = solved->figures;
    r->figures.converged = is_within(solved->found, q->tol);
    r->traced = q->traces;
  }
  r->asked = solved->asked;
  r->found = solved->found;
  r->sizes = solved->sizes;
  block_replace(&r->X, &solved->X);
  block_replace(&r->P, &solved->P);
  deliver(f, q, j);
  return OK;
}

/* ---- By the primal-dual iteration ---- */

/* From the target's nearest solution, or else the user's start. */
static PetscErrorCode begin_iteration(nonsmooth_fit *f, int64_t target, double alpha, bool probed)
{
  const record *near = records_nearest(&f->found[target], alpha);
  const block *guess = f->d.start;
  EMPTY_BLOCK(x);
  if (!near && guess && guess->values && target < f->e->targets)
    TRY(block_columns(guess, target % guess->width, 1, &x));
  if (f->first_sizes.A_bound == 0) TRY(primal_dual_first_steps(&f->setup, f->d.seed, &f->first_sizes));
  const primal_dual_start start = near ? (primal_dual_start){&near->X, &near->P, near->alpha, near->sizes}
                                       : (primal_dual_start){&x, NULL, alpha, f->first_sizes};
  primal_dual_destroy(&f->latest);
  return primal_dual_begin(&f->setup, target, alpha, probed, start, &f->latest);
}

static PetscErrorCode solve_by_iteration(nonsmooth_fit *f, const request *q, int64_t j)
{
  primal_dual *it = &f->latest;
  const int64_t target = q->pairs.targets[j],
                limit = f->d.max_iterations ? f->d.max_iterations : PRIMAL_DUAL_STEPS;
  const double alpha = q->pairs.points[j].alpha;
  const bool under_way = it->X.values && it->now.target == target &&
                         fabs(it->now.alpha - alpha) <= 1e-12 * alpha && (it->X.width > 1) == q->traces;
  if (!under_way) TRY(begin_iteration(f, target, alpha, q->traces));
  SCOPED(record_drop_vectors) record solved = {.asked = q->tol};
  for (double fraction = 0;;) {
    const bool last = it->now.steps + 1 >= limit;
    TRY(primal_dual_step(it, last, &solved.found));
    f->head.iterations++;
    if (last || is_within(solved.found, q->tol)) break;
    const double digits = log(solved.found.stationarity) / log(q->tol.stationarity);
    fraction = clamp(digits, fraction, 1);
    TRY(monitor_step(f->d.monitor, f->head.iterations, fraction));
  }
  solved.sizes = it->now.sizes;
  TRY(primal_dual_measure(it, &solved.figures));
  TRY(block_duplicate(&it->feasible_X, &solved.X));
  if (it->P.values) TRY(block_duplicate(&it->feasible_P, &solved.P));
  return keep(f, q, j, &solved);
}

/* ---- By the interior-point method, with a pair for each process ---- */

/* A solution as it travels between processes: these, then x, p and the responses to the probes. */
enum { TRACE, SQUARE_TRACE, STEPS, HEAD };

static int64_t solution_length(const nonsmooth_fit *f)
{
  return HEAD + f->e->A->columns->size * (1 + f->e->nonsmooth.axes + f->probes.Z.width);
}

static interior_solution parts_of(const nonsmooth_fit *f, double *values)
{
  const int64_t n = f->e->A->columns->size;
  double *x = values + HEAD;
  return (interior_solution){.x = x, .p = x + n, .responses = x + n * (1 + f->e->nonsmooth.axes)};
}

static PetscErrorCode solve_alone(const nonsmooth_fit *f, interior_problem *problem, double *values)
{
  interior_solution solved = parts_of(f, values);
  problem->form = &f->form;
  problem->tol = f->d.tol;
  problem->max_steps = f->d.max_iterations ? f->d.max_iterations : NEWTON_STEPS;
  problem->monitor = f->d.monitor;
  problem->steps_before = f->head.iterations;
  TRY(interior_solve(problem, &solved));
  values[TRACE] = solved.dof;
  values[SQUARE_TRACE] = solved.dof_square;
  values[STEPS] = (double)solved.steps;
  return OK;
}

static PetscErrorCode own_part(const layout *rows, int64_t width, const double *whole, block *out)
{
  TRY(block_create(rows, width, out));
  return PetscArraycpy(out->values, whole + rows->first * width, rows->count * width);
}

/* Tests a solution with A itself. The method has done all that it can, as if nothing less had been asked. */
static PetscErrorCode test_and_keep(nonsmooth_fit *f, const request *q, int64_t j, double *values)
{
  const equations *e = f->e;
  const interior_solution whole = parts_of(f, values);
  SCOPED(record_drop_vectors) record solved = {0};
  EMPTY_BLOCK(P);
  SCOPED(evaluation_destroy) evaluation v = {0};
  TRY(evaluation_create(e, 1, &v));
  TRY(own_part(e->A->columns, 1, whole.x, &solved.X));
  if (e->nonsmooth.D) TRY(own_part(e->nonsmooth.D->rows, 1, whole.p, &P));
  block_copy_columns(&e->B, q->pairs.targets[j], 1, &v.residual, 0);
  TRY(evaluate_points(e, strengths_at(e, q->pairs.points[j].alpha), &solved.X, &P, &v, &solved.found));
  TRY(measure_solution(e, q->pairs.targets[j], &solved.X, &v.residual, &solved.figures));
  if (!isnan(values[TRACE])) {
    EMPTY_BLOCK(responses);
    EMPTY_BLOCK(JZ);
    TRY(own_part(e->A->columns, f->probes.Z.width, whole.responses, &responses));
    TRY(matrix_product(e->A, PLAIN, &responses, &JZ));
    TRY(measure_influence(e, &f->probes, &JZ, &v.residual, &solved.figures));
    solved.figures.dof = values[TRACE]; /* which is exact */
    solved.figures.dof_square = values[SQUARE_TRACE];
  }
  f->head.iterations += (int64_t)values[STEPS];
  return keep(f, q, j, &solved);
}

static PetscErrorCode solve_apart(nonsmooth_fit *f, const request *q, int64_t count, const int64_t *listed)
{
  const equations *e = f->e;
  const int64_t n = e->A->columns->size, length = solution_length(f), own = e->A->columns->process;
  if (!f->form.vectors) {
    normal_form_destroy(&f->form);
    TRY(normal_form_create(e, f->d.monitor, &f->form));
  }
  SCRATCH(double, projection, n);
  SCRATCH(double, values, (size_t)(count * length));
  SCRATCH(double, unused, (size_t)length); /* for what the other processes gather */
  interior_problem problem = {.projection = projection, .probes = q->traces ? f->probes.Z.width : 0};
  for (int64_t k = 0; k < count; k++) {
    EMPTY_BLOCK(b);
    EMPTY_BLOCK(image);
    TRY(block_columns(&e->B, q->pairs.targets[listed[k]], 1, &b));
    TRY(block_dots(&b, &b, k == own ? &problem.data : unused));
    TRY(matrix_product(e->A, TRANSPOSED, &b, &image));
    TRY(block_gather(&image, 0, n, k == own ? projection : unused));
  }
  if (problem.probes)
    TRY(block_gather(&f->probes.images, 0, n,
                     own < count ? parts_of(f, values + own * length).responses : unused));
  if (own < count) problem.strengths = strengths_at(e, q->pairs.points[listed[own]].alpha);
  monitor_split(f->d.monitor, PETSC_COMM_SELF);
  const PetscErrorCode outcome = own < count ? solve_alone(f, &problem, values + own * length) : OK;
  TRY(monitor_join(f->d.monitor, outcome));
  TRY(sum_all(f->head.comm, count * length, values));
  for (int64_t k = 0; k < count; k++) TRY(test_and_keep(f, q, listed[k], values + k * length));
  return OK;
}

/* ---- The fit ---- */

static int64_t group_size(const nonsmooth_fit *f)
{
  return iterates(f) ? 1 : f->e->A->columns->processes;
}

static PetscErrorCode answer(nonsmooth_fit *f, const request *q)
{
  SCRATCH(int64_t, listed, group_size(f));
  OPEN_SECTION(pairs, f->d.monitor, .name = "pairs");
  for (int64_t j = 0; j < q->pairs.count;) {
    int64_t count = 0;
    for (; j < q->pairs.count && count < group_size(f); j++)
      if (is_answered(f, q, j))
        deliver(f, q, j);
      else
        listed[count++] = j;
    if (!count) break;
    section_parts(&pairs, listed[0], j - listed[0], q->pairs.count);
    TRY(iterates(f) ? solve_by_iteration(f, q, listed[0]) : solve_apart(f, q, count, listed));
  }
  return OK;
}

/* Takes the next few pairs of the goal. Each target's alphas come in descending order. */
static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  const int64_t all = f->e->targets * goal->count, most = group_size(f) * (1 + all / 64);
  SCRATCH(int64_t, targets, most);
  SCRATCH(tikho_point, points, most);
  request q = {{0, targets, points}, sweep_tolerance(f), .traces = f->d.quantities & TRACES};
  int64_t next = 0, done = 0;
  for (; next < all && q.pairs.count < most; next++) {
    targets[q.pairs.count] = next / goal->count;
    points[q.pairs.count] = goal->points[next % goal->count];
    *(is_answered(f, &q, q.pairs.count) ? &done : &q.pairs.count) += 1;
  }
  OPEN_SECTION(part, f->d.monitor, .name = "goal");
  section_parts(&part, done, q.pairs.count, max64(1, all));
  TRY(answer(f, &q));
  *finished = next == all;
  head->progress = all ? (double)next / (double)all : NAN;
  return OK;
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  const nonsmooth_fit *f = (nonsmooth_fit *)head;
  for (int64_t row = 0; row < t->targets; row++)
    for (int64_t i = 0; i < t->point_count; i++) {
      const record *r = records_find(&f->found[t->first_target + row], t->points[i].alpha);
      if (t->values[CONVERGED]) table_row(t, CONVERGED, row)[i] = r && r->figures.converged;
      if (!r) continue;
      const solution_figures *known = &r->figures;
      const quantity which[] = {RESIDUAL, PENALTY, ERROR, DOF, DOF_SQUARE, UNEVENNESS, FREEDOM};
      const double values[] = {known->residual,
                               known->penalty,
                               known->error,
                               known->dof,
                               known->dof_square,
                               known->unevenness,
                               (double)head->freedom - known->dof};
      for (int k = 0; k < LENGTH(which); k++)
        if (t->values[which[k]]) table_row(t, which[k], row)[i] = values[k];
    }
  return OK;
}

static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  return answer(f, &(request){*wanted, sweep_tolerance(f), .X = X, .converged = converged});
}

static PetscErrorCode complete(fit *head, const selection *wanted, block *X, bool *converged)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  return answer(f, &(request){*wanted, {f->d.tol, f->d.tol}, .X = X, .converged = converged});
}

static PetscErrorCode checkpoint(fit *head, store *file)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  TRY(store_shared(file, "sigma_max", &head->sigma_max, sizeof head->sigma_max));
  TRY(store_shared(file, "iterations", &head->iterations, sizeof head->iterations));
  for (int64_t t = 0; t < f->columns; t++) TRY(records_checkpoint(&f->found[t], f->e, file));
  return primal_dual_checkpoint(&f->setup, &f->latest, file);
}

static PetscErrorCode destroy(fit *head)
{
  nonsmooth_fit *f = (nonsmooth_fit *)head;
  for (int64_t t = 0; t < f->columns; t++) records_destroy(&f->found[t]);
  normal_form_destroy(&f->form);
  primal_dual_destroy(&f->latest);
  block_destroy(&f->setup.metric);
  data_probes_destroy(&f->probes);
  FREE(f->found);
  FREE(f);
  return OK;
}

/* ---- The routes ---- */

static int axes_of(const tikho_outline *o)
{
  return !o->penalty   ? 0
         : o->shape[0] ? 1 + (o->shape[1] > 1) + (o->shape[2] > 1)
                       : 3; /* a mask hides them */
}

/* The vectors of one solution. */
static double solution_bytes(const tikho_outline *o, const demand *d, bool iteration)
{
  const double vectors = iteration ? (double)((1 + axes_of(o)) * (1 + probe_count(o->m, d, true))) : 1;
  return sizeof(double) * vectors * ceil((double)o->n / o->processes);
}

static int64_t capacity_for(const tikho_outline *o, const demand *d, bool iteration)
{
  const double room =
      ledger_allowance(d->memory, FOR_BASIS) / ((double)o->targets * solution_bytes(o, d, iteration));
  return (int64_t)clamp(room, 1, (double)min64(d->points + 1, iteration ? 32 : 256));
}

static PetscErrorCode create(const route *r, const equations *e, const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .complete = complete,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  if (e->scales.heaviest > heaviest_row)
    return refuse(
        "the penalties tv and l1 take no pinned rows, but one row is %.0e times as large as the median "
        "row; keep that ratio below %.0e",
        e->scales.heaviest, heaviest_row);
  nonsmooth_fit *f;
  NEW(f, 1);
  *out = &f->head;
  *f = (nonsmooth_fit){fit_unstarted(r, &methods, e), *d, e, .columns = e->B.width};
  NEW(f->found, f->columns);
  tikho_outline outline = matrix_outline(e->A);
  outline.targets = e->targets;
  outline.penalty = e->nonsmooth.D;
  memcpy(outline.shape, e->shape, sizeof outline.shape);
  f->capacity = capacity_for(&outline, d, iterates(f));

  /* An iteration would be slow at the alpha of a single tiny column, and at one that flattens large regions.
   */
  size_range sizes;
  alpha_range range;
  TRY(size_range_of(e, &sizes));
  TRY(alpha_range_of(e, iterates(f) ? sizes.bulk : fmax(sizes.smallest, least_column * sizes.bulk), &range));
  f->head.sigma_max = sqrt((iterates(f) ? range.likely : range.top) / 10);
  f->head.required_alpha = range.required;
  TRY(data_probes_create(e, probe_count(outline.m, d, iterates(f)), d->seed, &f->probes));
  return iterates(f) ? primal_dual_setup_create(e, &f->probes, &f->setup) : OK;
}

static PetscErrorCode create_interior(const equations *e, const demand *d, fit **out)
{
  return create(&interior_route, e, d, out);
}

static PetscErrorCode create_primal_dual(const equations *e, const demand *d, fit **out)
{
  return create(&primal_dual_route, e, d, out);
}

/* An automatic search solves about sixteen alphas. */
static double solve_count(const tikho_outline *o, const demand *d)
{
  return (double)(o->targets * min64(d->points, d->choosing ? 16 : d->points));
}

/* The records, and the differences as a sparse matrix with the bounds. */
static double common_bytes(const tikho_outline *o, const demand *d, bool iteration)
{
  return (double)o->targets * ((double)capacity_for(o, d, iteration) * solution_bytes(o, d, iteration) +
                               (double)d->points * sizeof(record)) +
         (double)o->n * (32 * axes_of(o) + 16) / o->processes;
}

static route_cost interior_cost(const tikho_outline *o, const demand *d)
{
  const double n = (double)o->n, steps = d->quantities & TRACES ? 26 : 20; /* the traces cost six */
  const double gram = storage_is_dense(o->storage) ? (double)o->m * n * n / machine.flops / o->processes
                                                   : n / SPARSE_LANES * machine_pass_seconds(o, SPARSE_LANES);
  const double step = n * n * n / 3 / machine.flops + 80 * n * n / machine.bandwidth;
  const double kept = common_bytes(o, d, false) + sizeof(double) * n * n * (1 + o->penalty);
  const double work =
      sizeof(double) * (n * n * (d->quantities & TRACES ? 2 : 1) + n * (400 + 12 * o->processes) +
                        2 * SPARSE_LANES * (double)o->m / o->processes);
  return (route_cost){.bytes = n * n < INT_MAX ? kept + work : INFINITY,
                      .kept = kept + work,
                      .seconds = gram + ceil(solve_count(o, d) / o->processes) * steps * step,
                      .grid_rows = o->processes,
                      .grid_columns = 1};
}

static route_cost primal_dual_cost(const tikho_outline *o, const demand *d)
{
  const int64_t width = 1 + probe_count(o->m, d, true);
  const double axes = axes_of(o), steps = 500 + 250 * solve_count(o, d);
  const double each =
      ((double)o->n * (16 + 4 * axes) + 2 * (double)o->m + (double)o->penalty_rows) / o->processes;
  const double vectors = sizeof(double) * (each * (double)width + (double)o->n * (4 + axes) / o->processes);
  const double bytes = common_bytes(o, d, true) + vectors + solution_bytes(o, d, true);
  const double seconds = steps * (machine_pass_seconds(o, width) + 2 * vectors / machine.bandwidth);
  return (route_cost){bytes, bytes, seconds, o->processes, 1, .iterations = steps};
}

enum { BOTH_OFFER = NONSMOOTH | PENALTY_MATRIX | EQUILIBRATION };
const route interior_route = {"interior", "interior", (capabilities)BOTH_OFFER, interior_cost,
                              create_interior};
const route primal_dual_route = {"pdhg", "pdhg", BOTH_OFFER | WARM_START, primal_dual_cost,
                                 create_primal_dual};
