/* An outer iteration whose rounds are solves by LSQR on the equilibrated matrix.
 *
 * A heavy row that is scaled down by s counts as it should once its right-hand side t has become
 * t + (1 - s^2) r, where r is its residual. Repeating that update is the method of multipliers, or deferred
 * correction (Van Loan, 1985); it gains a factor of about cap^2 in each round. It stalls if the heavy rows
 * contradict or nearly repeat each other. A higher cap is then tried, and at last none. */
#include "routes/stacked/equilibration.h"

#include <float.h>

enum { MAX_ROUNDS = 24, MAX_CORRECTIONS = 4, MAX_RESTARTS = 5 };
enum { RETRY_LIMIT = 500 }; /* iterations where there is little hope, unless the user says */
static const double caps[] = {1e2, 1e4, INFINITY};
static const double low_eigenvalue = 1e-4; /* under it, alpha may be all that holds some direction */

/* The attempts under each cap, in order. */
typedef enum {
  OWN_SCALES,    /* if K is definite */
  COMMON_SCALE,  /* if it is singular */
  WITHOUT_BOUND, /* on the error, for an iterate that nothing vouches for */
  ATTEMPTS
} attempt;

/* The norms in which x must be accurate: |D x|, |x|, and that of x weighted by the columns of A alone. */
enum { SCALED, PLAIN_NORM, BY_A, NORMS };

typedef struct {
  subproblem given, round;                    /* as the queue knows it; and the latest round */
  enum { CLOSED, SOLVING, CORRECTING } state; /* a correction solves for a change in y, from residuals */
  bool tried, moves_prior;                    /* the latter: d is not zero */
  int rounds, corrections, restarts;
  double tol, y_norm, defect, change[NORMS];

  subproblem_vectors v;
  block y, side; /* the scaled unknowns, and the right-hand side t */
  block earlier; /* y before the latest restart */
} outer_iteration;

/* The subproblems that share passes. */
typedef struct {
  equilibration *q;
  const subproblem_queue *queue;
  struct {
    int64_t first, count;
    int cap;
    attempt attempt;
    bool out_of_iterations;
  } at;
  outer_iteration members[MAX_STACKED_WIDTH], *running[MAX_STACKED_WIDTH];
  double alpha, lowest;
  common_scale common;
  bool singular;
} batch;

/* That of an empty row is 0: its datum, however large, has no say. */
static double row_factor(const equilibration *q, int64_t i)
{
  return is_empty_row(&q->plain->e->scales, i) ? 0 : q->row_factors.values ? q->row_factors.values[i] : 1;
}

static PetscErrorCode norms_of(const equilibration *q, const block *y, double norms[NORMS])
{
  memset(norms, 0, NORMS * sizeof *norms);
  for (int64_t j = 0; j < y->rows->count; j++) {
    const double x = quotient(y->values[j], q->scales.values[j]);
    norms[SCALED] += y->values[j] * y->values[j];
    norms[PLAIN_NORM] += x * x;
    norms[BY_A] += pow(q->light.values[j] * x, 2);
  }
  TRY(sum_all(y->rows->comm, NORMS, norms));
  for (int k = 0; k < NORMS; k++) norms[k] = sqrt(norms[k]);
  return OK;
}

/* ---- One round ---- */

static PetscErrorCode prepare_round(void *context, subproblem *p, subproblem_vectors *v)
{
  const batch *all = context;
  const outer_iteration *o = all->running[p->number];
  p->alpha = 1;
  p->tol = o->tol;
  p->measure = o->given.measure;
  p->rounding = DBL_EPSILON * all->q->share_of_a * (all->singular ? 16 : 1);
  if (o->state == CORRECTING) {
    if (!all->singular) p->rounding *= DBL_EPSILON;
    TRY(matrix_multiply(all->q->S.A, &o->y, &v->b));
    TRY(matrix_multiply(all->q->S.L, &o->y, &v->d));
    block_scale(&v->b, -1);
    block_scale(&v->d, -1);
  } else {
    block_add(1, &o->y, &v->x);
  }
  block_add(1, &o->side, &v->b);
  block_add(sqrt(all->alpha), &o->v.d, &v->d);
  return OK;
}

static PetscErrorCode finish_round(void *context, const subproblem *p, subproblem_vectors *solved)
{
  batch *all = context;
  outer_iteration *o = all->running[p->number];
  all->at.out_of_iterations |= !p->converged;
  o->round = *p;
  if (o->state == SOLVING) block_fill(&o->y, 0);
  block_add(1, &solved->x, &o->y);
  return norms_of(all->q, &solved->x, o->change);
}

/* Makes the residual, and updates the multipliers. The defect is the largest change in a right-hand side. */
static PetscErrorCode update_multipliers(const equilibration *q, outer_iteration *o, block *residual,
                                         double *defect)
{
  TRY(matrix_product(q->S.A, PLAIN, &o->y, residual));
  double *r = residual->values, *side = o->side.values;
  *defect = 0;
  for (int64_t i = 0; i < o->side.rows->count; i++) {
    const double s = row_factor(q, i);
    r[i] = side[i] - r[i];
    const double next = s * o->v.b.values[i] + (1 - s * s) * r[i];
    *defect = fmax(*defect, fabs(next - side[i]));
    side[i] = next;
    r[i] = s > 0 ? s * r[i] : o->v.b.values[i];
  }
  return reduce_all(o->side.rows->comm, MPI_MAX, 1, defect);
}

/* ---- Convergence ---- */

/* The relative error of y, over tol, that puts x within tol in every norm. */
static double tightening(const equilibration *q, const subproblem *p, const double norms[NORMS])
{
  if (p->measure != ERROR_IN_X || norms[SCALED] == 0) return 1;
  return fmin(1, fmin(q->least_scale * norms[PLAIN_NORM], norms[BY_A] / q->share_of_a) / norms[SCALED]);
}

/* The error of y that the gradient or the residual shows, and what rounding in the products adds to that
 * (Wedin, 1973). */
static double scaled_error(const batch *all, const subproblem *round, double cancelled)
{
  if (round->measure == ERROR_IN_RESIDUAL || round->x_norm == 0) return 0;
  const double condition = 1 / sqrt(all->lowest), leverage = condition * round->residual / round->x_norm;
  return fmin(round->error, leverage) + DBL_EPSILON * cancelled * condition * (1 + leverage);
}

/* Rounding leaves no finer a tolerance than this within reach. */
static double attainable(const batch *all, const outer_iteration *o)
{
  return fmax(o->given.tol, fmin(1e3 * DBL_EPSILON / sqrt(all->lowest), 1e-8));
}

static bool change_is_small(const batch *all, const outer_iteration *o, const double norms[NORMS])
{
  for (int k = 0; k < (o->given.measure == ERROR_IN_SCALED_X ? SCALED + 1 : NORMS); k++)
    if (!(o->change[k] <= attainable(all, o) * norms[k])) return false;
  return true;
}

/* Where the error of y is too large to vouch for x in the other norms, or its bound counts the cancellation
 * in one column against all, a correction shows the error of x itself, and removes most of it. If K is
 * singular, it stops at the rounding level of the residual, and may not have seen all the error. */
static void judge_correction(const batch *all, outer_iteration *o, const double norms[NORMS])
{
  const double allowed = attainable(all, o) * tightening(all->q, &o->given, norms) * norms[SCALED];
  const bool blind = all->singular && o->round.gradient / all->lowest > allowed;
  o->given.converged = o->round.converged && !blind && change_is_small(all, o, norms);
  if (o->given.converged || !o->round.converged || ++o->corrections == MAX_CORRECTIONS) o->state = CLOSED;
}

/* Sets the next state, and the tolerance of the next round. */
static void judge_solve(const batch *all, outer_iteration *o, double defect, const double norms[NORMS])
{
  const subproblem *round = &o->round;
  const bool of_x = round->measure != ERROR_IN_RESIDUAL;
  const double tighter = tightening(all->q, &o->given, norms), tol = attainable(all, o);
  const double precision = of_x ? fmin(1e-11, 64 * DBL_EPSILON * fmax(1, all->q->cancelled)) : 1e-8;
  const bool met = defect <= precision * (all->q->row_cap * round->x_norm + round->residual);
  /* The first two rounds are too rough for their defects to show a rate. */
  const bool stalled = !met && o->rounds > 2 && defect > o->defect / 2;
  const bool at_rounding = round->error > o->tol;
  /* Small columns that have a common scale with large ones need a residual that is small on their own. */
  const bool wide = of_x && all->common.high > UNEVEN * all->common.low;
  const double aim = o->given.tol * tighter * (wide ? all->common.low / all->common.high : 1);
  const bool far_start = o->y_norm > 1e3 * round->x_norm; /* which leaves its own rounding errors */
  if (!round->converged || all->lowest == 0 || stalled || o->rounds++ == MAX_ROUNDS) o->state = CLOSED;
  o->defect = defect;
  o->y_norm = round->x_norm;
  if (o->state == CLOSED || !met || far_start || (!at_rounding && round->error > aim / 2)) {
    o->tol = met ? fmin(o->tol, aim / 4) : 1e-4 * o->tol;
    return;
  }
  const bool coarse = wide && all->q->row_cap > 0; /* rounding is then at the level of the cap */
  o->given.converged = !coarse && scaled_error(all, round, all->q->cancelled) <= tol * tighter;
  const bool correctable =
      DBL_EPSILON * all->q->cancelled <= tol && scaled_error(all, round, all->q->share_of_a) <= tol;
  o->state = !o->given.converged && correctable ? CORRECTING : CLOSED;
  o->tol = 1e-2 * tighter;
}

/* ---- The outer iteration ---- */

static void open_rounds(const equilibration *q, outer_iteration *o)
{
  for (int64_t i = 0; i < o->side.rows->count; i++) o->side.values[i] = row_factor(q, i) * o->v.b.values[i];
  o->tol = o->given.measure == ERROR_IN_RESIDUAL ? o->given.tol : q->row_cap > 0 ? 1e-2 : o->given.tol / 10;
  o->state = SOLVING;
  o->rounds = o->corrections = 0;
}

/* With L = I, an empty column of A must start from zero: no norm of the error would show its unknown. */
static PetscErrorCode start_attempt(const batch *all, outer_iteration *o)
{
  for (int64_t j = 0; j < o->y.rows->count; j++) {
    const bool shows = all->q->plain->e->L || o->moves_prior || all->q->light.values[j] > 0;
    const double x = o->v.x.values[j];
    o->y.values[j] = shows && !all->singular && isfinite(x) ? all->q->scales.values[j] * x : 0;
  }
  o->restarts = 0;
  open_rounds(all->q, o);
  return block_column_norms(&o->y, &o->y_norm);
}

/* Under a partial common scale, LSQR overrates the large columns' part in |x|, by W = (D / that scale)^2. x
 * has the least norm when y / W is orthogonal to the null vectors. LSQR keeps the part of its start along
 * those, so a restart from y - y / W removes the rest, and the change in y shows the error. */
static PetscErrorCode restart(const batch *all, outer_iteration *o, const double norms[NORMS])
{
  const double *D = all->q->scales.values,
               common = hypot(all->common.high, sqrt(all->alpha - all->common.alpha));
  block_add(-1, &o->y, &o->earlier);
  TRY(norms_of(all->q, &o->earlier, o->change));
  o->given.converged = o->restarts && change_is_small(all, o, norms);
  if (o->given.converged || o->restarts++ == MAX_RESTARTS) return OK;
  block_copy_columns(&o->y, 0, 1, &o->earlier, 0);
  for (int64_t j = 0; j < o->y.rows->count; j++)
    o->y.values[j] *= D[j] > common ? 1 - pow(common / D[j], 2) : 0;
  o->y_norm = 0;
  open_rounds(all->q, o);
  return OK;
}

/* A later attempt that fails leaves the first one's iterate. */
static PetscErrorCode end_round(const batch *all, outer_iteration *o)
{
  double defect, norms[NORMS];
  EMPTY_BLOCK(residual);
  TRY(update_multipliers(all->q, o, &residual, &defect));
  TRY(norms_of(all->q, &o->y, norms));
  if (o->state == CORRECTING)
    judge_correction(all, o, norms);
  else
    judge_solve(all, o, defect, norms);
  if (o->state != CLOSED || (o->tried && !o->given.converged)) return OK;

  o->tried = true;
  const double *D = all->q->scales.values, *prior = all->q->plain->e->prior.values;
  for (int64_t j = 0; j < o->y.rows->count; j++)
    o->v.x.values[j] = D[j] > 0 ? o->y.values[j] / D[j] : o->given.near_prior ? prior[j] : 0;
  block_replace(&o->v.residual, &residual);
  return all->common.partial && o->given.converged ? restart(all, o, norms) : OK;
}

static int64_t list_running(batch *all)
{
  int64_t count = 0;
  for (outer_iteration *o = all->members; o < all->members + all->at.count; o++)
    if (o->state != CLOSED) all->running[count++] = o;
  return count;
}

/* Runs the members that have not converged. In a resumed attempt, they are running already. */
static PetscErrorCode iterate(batch *all, common_scale common, double lowest)
{
  all->lowest = lowest;
  all->common = common;
  all->singular = all->at.attempt == COMMON_SCALE;
  TRY(equilibration_set(all->q, all->alpha, caps[all->at.cap], common));
  all->q->S.known.lowest = lowest;
  if (lowest > 0 && !all->singular) all->q->S.known.uncentred = 0; /* noise has no null vector to excite */
  const bool resumed = list_running(all);
  for (outer_iteration *o = all->members; !resumed && o < all->members + all->at.count; o++) {
    const bool leaves_range = common.alpha < all->alpha && all->singular && o->moves_prior;
    const bool loses_prior = common.high > 0 && o->given.near_prior;
    if (!o->given.converged && (lowest > 0 || !o->tried) && !leaves_range && !loses_prior)
      TRY(start_attempt(all, o));
  }
  for (int64_t count; (count = list_running(all));) {
    TRY(stacked_lsqr_solve(&all->q->S,
                           &(subproblem_queue){0, count, prepare_round, finish_round, all, .name = "round"}));
    for (int64_t i = 0; i < count; i++) TRY(end_round(all, all->running[i]));
  }
  return OK;
}

/* With L = I, the solution at any alpha is orthogonal to the null vectors of A. That serves where alpha is
 * too small to settle its part along them. */
static PetscErrorCode make_attempt(batch *all)
{
  equilibration *q = all->q;
  const double cap = caps[all->at.cap];
  const bool hopeless = all->alpha < q->known.too_slow && !q->plain->d->max_iterations;
  const bool retry = all->at.cap > 0 && q->row_factors.values && !q->plain->d->max_iterations;
  q->S.max_iterations = retry || hopeless ? RETRY_LIMIT : q->plain->max_iterations;
  if (all->at.attempt == WITHOUT_BOUND) return iterate(all, (common_scale){0}, 0);
  if (hopeless) return OK;

  conditioning c;
  TRY(find_conditioning(q, all->alpha, cap, &c));
  all->at.out_of_iterations |= !c.singular && c.lowest == 0;
  if (all->at.attempt == OWN_SCALES) return c.singular ? OK : iterate(all, (common_scale){0}, c.lowest);
  if (!q->plain->e->L && all->alpha > 0 && (c.singular || (c.lowest > 0 && c.lowest < low_eigenvalue)))
    TRY(find_conditioning(q, 0, cap, &c));
  return c.common_lowest > 0 ? iterate(all, c.common, c.common_lowest) : OK;
}

/* ---- Batches ---- */

static bool all_converged(const batch *all)
{
  for (const outer_iteration *o = all->members; o < all->members + all->at.count; o++)
    if (!o->given.converged) return false;
  return true;
}

static void batch_destroy(batch *all)
{
  for (outer_iteration *o = all->members; o < all->members + MAX_STACKED_WIDTH; o++) {
    block *blocks[] = {&o->v.b, &o->v.d, &o->v.x, &o->v.residual, &o->y, &o->side, &o->earlier};
    for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  }
}

/* Takes subproblems from the queue while they have one alpha. */
static PetscErrorCode fill_batch(batch *all)
{
  const stacked_matrix *S = all->q->plain;
  for (; all->at.count < min64(all->q->S.max_width, all->queue->end - all->at.first); all->at.count++) {
    outer_iteration *o = &all->members[all->at.count];
    double norm;
    TRY(subproblem_create(S, all->queue, all->at.first + all->at.count, &o->given, &o->v));
    if (o->given.alpha != all->members[0].given.alpha) break;
    if (o->given.near_prior) TRY(matrix_multiply(S->L, &S->e->prior, &o->v.d));
    TRY(block_column_norms(&o->v.d, &norm));
    o->moves_prior = norm > 0;
    TRY(block_create(S->A->rows, 1, &o->v.residual));
    TRY(block_create(S->A->rows, 1, &o->side));
    TRY(block_create(S->A->columns, 1, &o->y));
    TRY(block_create(S->A->columns, 1, &o->earlier));
  }
  all->at.cap = all->q->can_meet_heavy_rows ? 0 : LENGTH(caps) - 1;
  return OK;
}

static PetscErrorCode solve_batch(batch *all)
{
  equilibration *q = all->q;
  if (!all->at.count) TRY(fill_batch(all));
  all->alpha = all->members[0].given.alpha;
  for (; all->at.cap < LENGTH(caps); all->at.cap++) {
    for (; all->at.attempt < ATTEMPTS && !all_converged(all); all->at.attempt++) TRY(make_attempt(all));
    all->at.attempt = OWN_SCALES;
  }
  if (all->at.out_of_iterations && !all_converged(all) && all->alpha <= q->balance)
    q->known.too_slow = fmax(q->known.too_slow, all->alpha);
  for (outer_iteration *o = all->members; o < all->members + all->at.count; o++)
    TRY(all->queue->finish(all->queue->context, &o->given, &o->v));
  batch_destroy(all);
  *all = (batch){q, all->queue, .at.first = all->at.first + all->at.count};
  return OK;
}

static PetscErrorCode checkpoint(void *state, store *file)
{
  batch *all = state;
  const stacked_matrix *S = all->q->plain;
  TRY(store_shared(file, "equilibrated", &all->q->known, sizeof all->q->known));
  TRY(store_shared(file, "batch", &all->at, sizeof all->at));
  for (outer_iteration *o = all->members; o < all->members + all->at.count; o++) {
    block *blocks[] = {&o->v.d, &o->v.b, &o->v.residual, &o->side, &o->v.x, &o->y, &o->earlier};
    const layout *m = S->A->rows, *n = S->A->columns, *layouts[] = {S->L->rows, m, m, m, n, n, n};
    TRY(store_shared(file, "outer iteration", o, offsetof(outer_iteration, v)));
    for (int i = 0; i < LENGTH(blocks); i++) TRY(store_new_block(file, "vector", layouts[i], blocks[i]));
  }
  return OK;
}

PetscErrorCode equilibrated_solve(equilibration *q, const subproblem_queue *queue)
{
  if (queue->first >= queue->end) return OK;
  TRY(equilibration_measure(q));
  q->S.passes = q->plain->passes;
  SCOPED(batch_destroy) batch all = {q, queue, .at.first = queue->first};
  OPEN_SECTION(solving, q->plain->d->monitor, queue->name, queue->key, checkpoint, .state = &all);
  while (all.at.first < queue->end) {
    section_parts(&solving, all.at.first - queue->first, 0, queue->end - queue->first);
    TRY(solve_batch(&all));
  }
  q->plain->passes = q->S.passes;
  return OK;
}
