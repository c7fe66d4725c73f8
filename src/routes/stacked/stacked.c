/* The iterative routes for a general L, and for columns or rows of very different sizes. No Krylov space
 * serves every alpha, so each pair of alpha and right-hand side is a subproblem of its own. The two routes
 * differ in how they solve one: as it is, starting from the solutions before it, or with equilibration. */
#include "routes/refine.h"
#include "routes/size_range.h"
#include "routes/stacked/eigenvalue_search.h"
#include "routes/stacked/equilibration.h"
#include "routes/stacked/measurements.h"
#include "routes/stacked/reduced_basis.h"
#include "routes/stacked/sampled_residuals.h"

static const double probe_tol = 1e-2; /* m - dof is the objective, and has at most the square of this error */
static const double path_tol = 1e-4;  /* of a probe whose solutions are kept as they are */
static const double derivative_tol = 1e-4;

typedef struct {
  fit head;
  demand d;
  stacked_matrix S;
  measurements found;
  sampled_residuals rows; /* only for leave-one-out */
  int64_t capacity;       /* of each basis */
  reduced_basis *bases;   /* for each right-hand side; NULL without capacity */

  /* Without equilibration. */
  stacked_lsqr search, lsqr;
  size_range range;

  /* With it. */
  equilibration scaled;
  int64_t finished;       /* subproblems */
  block latest;           /* the targets' solutions at the latest alpha, so that it is not solved twice */
  kept_columns solutions; /* for paths */
} stacked_fit;

static bool equilibrates(const stacked_fit *f)
{
  return fit_offers(&f->head, EQUILIBRATION);
}

static bool leaves_out(const demand *d)
{
  return d->quantities & SET(LOO);
}

/* With equilibration, paths need the solutions of the targets and a few probes at every alpha. */
static int64_t path_sides(const tikho_outline *o, const demand *d)
{
  return d->quantities & SET(RISK) ? o->targets + path_probe_count(o->m, d) : 0;
}

static double path_bytes(const tikho_outline *o, const demand *d)
{
  return sizeof(double) * ceil((double)o->n / o->processes) * (double)path_sides(o, d) + 64;
}

static int64_t path_budget(const tikho_outline *o, const demand *d)
{
  return path_sides(o, d) ? (int64_t)fmin(ledger_allowance(d->memory, FOR_BASIS) / path_bytes(o, d), 1e9) : 0;
}

/* Paths come from the bases or the kept solutions, if memory has not cut those short. */
static void review_paths(stacked_fit *f)
{
  const bool whole = equilibrates(f) ? f->solutions.budget && !f->solutions.lost
                                     : f->capacity >= min64(MAX_BASIS, f->d.points);
  f->head.offers = whole ? f->head.offers | PATHS : f->head.offers & ~PATHS;
}

/* ---- Starts ---- */

static double basis_bytes(const tikho_outline *o, int64_t capacity)
{
  const double vector = sizeof(double) * ceil((double)o->n / o->processes);
  return capacity ? sizeof(reduced_basis) + (double)capacity * vector : 0;
}

/* Under equilibration a basis holds only the user's start: its Gram matrices would lose small columns. */
static int64_t basis_capacity(const tikho_outline *o, const demand *d, bool only_start, int64_t sides)
{
  int64_t capacity = min64(MAX_BASIS, o->start + (only_start ? 0 : max64(1, d->points)));
  while ((double)sides * basis_bytes(o, capacity) > ledger_allowance(d->memory, FOR_BASIS)) capacity--;
  return capacity;
}

static PetscErrorCode add_to_basis(stacked_fit *f, int64_t side, const block *x, double tol, bool *held)
{
  SCRATCH_BLOCK(b, f->S.A->rows, 1);
  measurements_side(&f->found, side, &b);
  return reduced_basis_add(&f->bases[side], &f->S, &b, x, fmax(1e-13, 1e-5 * tol), f->capacity, held);
}

/* The user's start is the first vector of each target's basis, so a bad one gets little weight. LSQR would
 * keep its part along a null vector, so K must be definite; the equilibrated solver tests that itself. */
static PetscErrorCode take_start(stacked_fit *f)
{
  const block *start = f->d.start;
  if (!start || !start->values || !f->bases || !(equilibrates(f) || f->S.known.definite)) return OK;
  for (int64_t target = 0; target < f->S.e->targets; target++) {
    EMPTY_BLOCK(x);
    TRY(block_columns(start, min64(target, start->width - 1), 1, &x));
    TRY(add_to_basis(f, target, &x, 0, &(bool){0}));
  }
  return OK;
}

/* At alpha = 0, A alone may have null vectors, and only a start from zero leads to the least norm. */
static void guess(const stacked_fit *f, int64_t side, double alpha, block *x)
{
  if (f->bases && (alpha > 0 || equilibrates(f))) reduced_basis_solve(&f->bases[side], alpha, x);
}

/* ---- Solving ---- */

static PetscErrorCode prepare(void *context, subproblem *p, subproblem_vectors *v)
{
  const stacked_fit *f = context;
  const int64_t side = p->number % f->found.sides;
  const bool probe = side >= f->S.e->targets;
  p->alpha = f->found.alphas[p->number / f->found.sides];
  const bool exact_slacks = leaves_out(&f->d) && f->found.probes.width >= f->S.A->rows->size;
  p->tol = !probe || exact_slacks ? f->d.tol : side < f->solutions.sides ? path_tol : probe_tol;
  p->measure = probe ? ERROR_IN_RESIDUAL : ERROR_IN_X;
  p->near_prior = !probe && f->S.e->prior.values;
  measurements_side(&f->found, side, &v->b);
  guess(f, side, p->alpha, &v->x);
  return OK;
}

static PetscErrorCode finish(void *context, const subproblem *p, subproblem_vectors *solved)
{
  stacked_fit *f = context;
  const int64_t sides = f->found.sides, side = p->number % sides;
  measurement *m = &f->found.items[p->number];
  TRY(measurements_take(&f->found, p, solved));
  if (leaves_out(&f->d)) TRY(sampled_residuals_record(&f->rows, p, solved));
  if (!equilibrates(f))
    return f->bases && p->alpha > 0 ? add_to_basis(f, side, &solved->x, p->tol, &m->kept) : OK;
  TRY(kept_columns_record(&f->solutions, p->number, &solved->x));
  review_paths(f);
  if (side >= f->latest.width) return OK;
  block_copy_columns(&solved->x, 0, 1, &f->latest, side);
  m->kept = true;
  if (p->number >= sides) m[-sides].kept = false;
  return OK;
}

/* z = -alpha dx/dalpha solves K z = alpha L^T L x, which is the subproblem with b = 0 and d = L x. */
static PetscErrorCode prepare_derivative(void *context, subproblem *p, subproblem_vectors *v)
{
  const stacked_fit *f = context;
  p->alpha = f->found.alphas[p->number / f->found.sides];
  p->tol = derivative_tol;
  EMPTY_BLOCK(x);
  TRY(block_columns(&f->latest, p->number % f->found.sides, 1, &x));
  if (f->S.e->prior.values) block_add(-1, &f->S.e->prior, &x);
  return matrix_multiply(f->S.L, &x, &v->d);
}

static PetscErrorCode finish_derivative(void *context, const subproblem *p, subproblem_vectors *solved)
{
  stacked_fit *f = context;
  if (!p->converged) return OK;
  EMPTY_BLOCK(rough);
  TRY(matrix_product(f->S.L, PLAIN, &solved->x, &rough));
  TRY(block_dots(&rough, &rough, &f->found.items[p->number].change));
  return block_dots(&solved->d, &rough, &f->found.items[p->number].bend);
}

/* Solves the next subproblems that can share passes, and then their derivatives. They have one alpha. */
static PetscErrorCode solve_equilibrated(stacked_fit *f)
{
  TRY(equilibration_measure(&f->scaled));
  const int64_t first = f->finished, index = first / f->found.sides, base = index * f->found.sides;
  const int64_t end = min64(base + f->found.sides, first + f->scaled.S.max_width);
  const int64_t z_end =
      f->d.quantities & (SET(CHANGE) | SET(BEND)) ? min64(end, base + f->latest.width) : first;
  const uint64_t key = random_bits(bits_of(f->found.alphas[index]), first);
  const subproblem_queue x = {first, end, prepare, finish, f, "subproblems", key};
  const subproblem_queue z = {first, z_end, prepare_derivative, finish_derivative, f, "derivatives", key};
  OPEN_SECTION(sweep, f->d.monitor, .name = "sweep");
  section_parts(&sweep, first, end - first, subproblem_count(&f->found));
  if (!f->found.items[end - 1].solved) TRY(equilibrated_solve(&f->scaled, &x));
  TRY(equilibrated_solve(&f->scaled, &z));
  f->finished = end;
  return OK;
}

static bool is_measured(const stacked_fit *f)
{
  return equilibrates(f) ? f->head.sigma_max > 0 : eigenvalue_search_done(&f->search);
}

static PetscErrorCode measure(stacked_fit *f, int64_t passes)
{
  TRY(equilibrates(f) ? equilibration_measure(&f->scaled) : eigenvalue_search_advance(&f->search, passes));
  f->head.sigma_max = sqrt(10 * (equilibrates(f) ? f->scaled.balance : f->S.known.balance));
  return is_measured(f) ? take_start(f) : OK;
}

static int64_t waiting(const stacked_fit *f)
{
  return subproblem_count(&f->found) - f->finished - f->lsqr.finished;
}

/* Takes half a second's passes at most, and few at first. A goal's alphas join the queue once it is empty. */
static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  stacked_fit *f = (stacked_fit *)head;
  const double seconds = stacked_cost_of(&f->S.outline, f->d.memory, false, MAX_STACKED_WIDTH).seconds;
  const int64_t passes = 1 + (int64_t)fmin(0.5 / seconds, 20 + (double)head->iterations / 20);
  f->S.passes = head->iterations; /* expansions do not count */
  if (!waiting(f)) TRY(measurements_enqueue(&f->found, goal));
  const subproblem_queue queue = {0, subproblem_count(&f->found), prepare, finish, .context = f};
  if (!is_measured(f))
    TRY(measure(f, passes));
  else if (waiting(f))
    TRY(equilibrates(f) ? solve_equilibrated(f) : stacked_lsqr_advance(&f->lsqr, &queue, passes));
  if (!waiting(f)) TRY(measurements_enqueue(&f->found, goal));
  *finished = is_measured(f) && !waiting(f);

  const double left = (double)waiting(f) - stacked_lsqr_progress(&f->lsqr, &head->error);
  head->progress = goal->count ? fmax(0, 1 - left / (double)(goal->count * f->found.sides)) : NAN;
  head->iterations = f->S.passes;
  head->shared_null = f->S.known.shared_null || f->scaled.known.shared_null;
  return OK;
}

/* ---- Results ---- */

/* Among sizes that differ greatly, what passes for a shared null vector may only be a small one. */
static double least_trusted_alpha(const stacked_fit *f)
{
  const double least = size_range_least_alpha(&f->range, PLAIN_SPAN);
  return least > 0 && f->S.known.shared_null ? INFINITY : least;
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  const stacked_fit *f = (stacked_fit *)head;
  for (int64_t target = t->first_target; !equilibrates(f) && target < t->first_target + t->targets; target++)
    for (const tikho_point *p = t->points; p < t->points + t->point_count; p++) {
      measurement *m = measurements_find(&f->found, p->alpha, target);
      if (m) m->change = m->bend = NAN;
      if (m && m->kept && f->found.alpha_count >= 3)
        reduced_basis_derivatives(&f->bases[target], p->alpha, &m->change, &m->bend);
    }
  measurements_evaluate(&f->found, t);
  distrust_below(least_trusted_alpha(f), t);
  return OK;
}

/* A solution from a basis is checked, which takes one pass, unless it ran out of iterations before. */
static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  stacked_fit *f = (stacked_fit *)head;
  const equations *e = f->S.e;
  const double lost = 1e-14 * f->S.known.balance; /* in rounding, yet it decides x along a null vector of A */
  double least = least_trusted_alpha(f);
  SCRATCH(bool, open, wanted->count + 1);
  for (int64_t i = 0; i < wanted->count; i++) {
    const int64_t target = wanted->targets[i];
    const double alpha = wanted->points[i].alpha;
    const measurement *m = measurements_find(&f->found, alpha, target);
    SCRATCH_BLOCK(x, X->rows, 1);
    open[i] = !m || !m->kept || (m->converged && !equilibrates(f));
    converged[i] = m && m->converged;
    if (!open[i] && equilibrates(f))
      block_copy_columns(&f->latest, target, 1, &x, 0);
    else if (target < e->targets)
      guess(f, target, alpha, &x);
    block_copy_columns(&x, 0, 1, X, i);
    if (alpha > 0 && alpha < lost) least = fmax(least, lost);
  }
  f->S.passes = head->iterations;
  TRY(refine_chosen(&f->S, equilibrates(f) ? &f->scaled : NULL, &e->B, wanted, open, X, converged));
  /* Rounding at the level of sqrt(alpha) L must stay within tol of A, which alone sets x along L's null
   * space. */
  const double most = f->S.known.balance * pow(trusted_span(f->d.tol), 2);
  return equilibrates(f) ? OK : refine_outside(least, most, e, &f->d, wanted, X, converged);
}

static void add_solution(const fit *head, int64_t side, double alpha, block *x)
{
  const stacked_fit *f = (const stacked_fit *)head;
  const block *X = equilibrates(f) ? kept_columns_near(&f->solutions, alpha) : NULL;
  for (int64_t i = 0; X && i < x->rows->count; i++) x->values[i] += block_row(X, i)[side];
  if (!equilibrates(f)) guess(f, side, alpha, x);
}

static PetscErrorCode path(fit *head, int64_t side, int64_t count, const tikho_point *points, block *b,
                           block *X)
{
  return measurements_path(&((stacked_fit *)head)->found, head, add_solution, side, count, points, b, X);
}

static PetscErrorCode slacks(fit *head, int64_t count, const tikho_point *points, sampled_slacks *out)
{
  const stacked_fit *f = (stacked_fit *)head;
  if (f->rows.kept.lost) remark_on_lost_sample(head);
  return sampled_residuals_slacks(&f->rows, count, points, out);
}

static PetscErrorCode residuals(fit *head, int64_t target, const tikho_point *points, block *R)
{
  sampled_residuals_of(&((stacked_fit *)head)->rows, target, points, R);
  return OK;
}

/* ---- The fit ---- */

static PetscErrorCode checkpoint(fit *head, store *file)
{
  stacked_fit *f = (stacked_fit *)head;
  TRY(eigenvalue_search_checkpoint(&f->search, file));
  TRY(stacked_lsqr_checkpoint(&f->lsqr, file));
  TRY(store_shared(file, "sigma_max", &head->sigma_max, sizeof head->sigma_max));
  TRY(measurements_checkpoint(&f->found, file));
  if (leaves_out(&f->d)) TRY(kept_columns_checkpoint(&f->rows.kept, file));
  TRY(store_shared(file, "capacity", &f->capacity, sizeof f->capacity));
  if (equilibrates(f)) TRY(kept_columns_checkpoint(&f->solutions, file));
  review_paths(f);
  if (store_reading(file)) FREE(f->bases);
  if (store_reading(file) && f->capacity) NEW(f->bases, f->found.sides);
  for (int64_t side = 0; f->bases && side < f->found.sides; side++)
    TRY(reduced_basis_checkpoint(&f->bases[side], f->S.A->columns, file));
  if (store_version(file) == 1)
    head->iterations = f->S.passes;
  else
    TRY(store_shared(file, "iterations", &head->iterations, sizeof head->iterations));
  if (equilibrates(f)) {
    TRY(store_shared(file, "finished", &f->finished, sizeof f->finished));
    TRY(store_shared(file, "equilibration", &f->scaled.known, sizeof f->scaled.known));
    TRY(store_block(file, "latest", &f->latest));
  }
  head->shared_null = f->S.known.shared_null || f->scaled.known.shared_null;
  return OK;
}

static PetscErrorCode destroy(fit *head)
{
  stacked_fit *f = (stacked_fit *)head;
  for (int64_t side = 0; f->bases && side < f->found.sides; side++) reduced_basis_destroy(&f->bases[side]);
  stacked_lsqr_destroy(&f->search);
  stacked_lsqr_destroy(&f->lsqr);
  sampled_residuals_destroy(&f->rows);
  measurements_destroy(&f->found);
  block_destroy(&f->latest);
  basis_drop(&f->solutions.blocks);
  TRY(equilibration_destroy(&f->scaled));
  TRY(stacked_matrix_destroy(&f->S));
  FREE(f->bases);
  FREE(f);
  return OK;
}

static PetscErrorCode create(const route *r, const equations *e, const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .path = path,
                                      .slacks = slacks,
                                      .residuals = residuals,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  stacked_fit *f;
  NEW(f, 1);
  *out = &f->head;
  *f = (stacked_fit){fit_unstarted(r, &methods, e), *d, .search.S = &f->S, .lsqr.S = &f->S,
                     .scaled.plain = &f->S};
  TRY(stacked_matrix_create(e, &f->d, &f->S));
  TRY(measurements_create(&f->S, &f->found));
  tikho_outline o = f->S.outline;
  o.targets = e->targets;
  if (leaves_out(d)) TRY(sampled_residuals_create(&f->found, &o, &f->rows));
  if (equilibrates(f))
    f->solutions = (kept_columns){&f->found, e->A->columns, path_sides(&o, d), .budget = path_budget(&o, d)};
  f->capacity = basis_capacity(&f->S.outline, d, equilibrates(f), f->found.sides);
  review_paths(f);
  if (f->capacity) NEW(f->bases, f->found.sides);
  return equilibrates(f) ? block_create(e->A->columns, e->targets, &f->latest) : size_range_of(e, &f->range);
}

static PetscErrorCode create_plain(const equations *e, const demand *d, fit **out)
{
  return create(&stacked_route, e, d, out);
}

static PetscErrorCode create_equilibrated(const equations *e, const demand *d, fit **out)
{
  return create(&equilibrated_route, e, d, out);
}

/* A plain subproblem is taken to need 500 iterations until its basis is half full; an equilibrated alpha 200,
 * and as many for its lowest eigenvalue. */
static route_cost cost(const tikho_outline *o, const demand *d, bool scaled)
{
  const int64_t probes = trace_probe_count(o->m, d), points = max64(1, d->points);
  const int64_t sides = o->targets + probes, count = sides * points;
  const int64_t capacity = basis_capacity(o, d, scaled, sides);
  const stacked_cost c = stacked_cost_of(o, d->memory, scaled, scaled ? sides : count);
  const double stored = (double)o->m * (double)probes + scaled * (double)o->n * (double)o->targets +
                        (double)o->penalty_rows + 1.5 * (double)o->penalty_nonzeros; /* doubles */
  const double kept = (leaves_out(d) ? sampled_residuals_bytes(o, d) : 0) +
                      (scaled ? kept_columns_bytes(d, path_bytes(o, d), path_budget(o, d)) : 0);
  const double bytes = c.bytes + sizeof(double) * stored / o->processes + kept +
                       (double)sides * basis_bytes(o, capacity) + (double)count * sizeof(measurement);
  const int64_t slow = scaled ? min64(points, 60) * (c.width + sides)
                              : c.width + (capacity == MAX_BASIS ? sides * MAX_BASIS / 2 : count);
  const double passes =
      fmin(scaled ? 200 : 500, 10 * (double)o->n) * (double)slow / c.width + 3 * (double)count;
  return (route_cost){bytes, bytes, passes * c.seconds, o->processes, 1, passes, c.reusable};
}

static route_cost plain_cost(const tikho_outline *o, const demand *d)
{
  return cost(o, d, false);
}

static route_cost equilibrated_cost(const tikho_outline *o, const demand *d)
{
  return cost(o, d, true);
}

const route stacked_route = {"stacked", "lsqr", PENALTY_MATRIX | WARM_START | PATHS | LEVERAGES, plain_cost,
                             create_plain};
const route equilibrated_route = {"equilibrated", "lsqr",
                                  PENALTY_MATRIX | WARM_START | EQUILIBRATION | LEVERAGES | PATHS,
                                  equilibrated_cost, create_equilibrated};
