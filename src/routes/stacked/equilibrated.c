/* LSQR runs on the equilibrated stack, whose survey gives the floor that turns a gradient into an error.
 *
 * A heavy row that is scaled down by s counts as it should once its right-hand side t has become
 * t + (1 - s^2) r, where r is its residual. Repeating that update is the method of multipliers, or deferred
 * correction (Van Loan, 1985); it gains a factor of about cap^2 in each round. It stalls if the heavy rows
 * contradict or nearly repeat each other. A higher cap is then tried, and at last none. */
#include "routes/stacked/equilibrated.h"

#include <float.h>

enum {
  CAPS = 3,
  MAX_ROUNDS = 24,
  MAX_CORRECTIONS = 4,
  MAX_RESTARTS = 5,
  RETRY_LIMIT = 500 /* iterations where there is little hope, unless the user says */
};
static const double caps[CAPS] = {1e2, 1e4, INFINITY};
static const double low_floor = 1e-4; /* under it, alpha may be all that holds some direction */

/* One job, and its state in the present attempt. */
typedef struct {
  lane lane;
  block b, d, x, residual; /* as the queue knows them */
  bool tried, moves_prior; /* the latter: d is not zero */

  block y, side, scaled_residual; /* the unknowns, the right-hand side for A and what is left of it */
  lane last;                      /* the latest round */
  double tol, y_norm, defect;
  int corrections; /* rounds that solve for a change in y, from residuals; the one under way counts */
  block change;
  bool open;
  block earlier; /* under a partial share, y before the latest restart */
  bool unsettled;
} task;

typedef struct {
  equilibrated *q;
  int64_t count;
  task tasks[MAX_LANES + 1]; /* the last may wait for the next batch */
  double alpha, floor;
  shared_scale shared;
  bool singular, out_of_iterations;
  task *running[MAX_LANES];
} batch;

static void task_destroy(task *t)
{
  block *blocks[] = {&t->b,      &t->d,      &t->x, &t->residual, &t->y, &t->side, &t->scaled_residual,
                     &t->change, &t->earlier};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  *t = (task){0};
}

static void batch_destroy(batch *b)
{
  for (int i = 0; i < LENGTH(b->tasks); i++) task_destroy(&b->tasks[i]);
}

PetscErrorCode equilibrated_create(const equations *e, const demand *d, equilibrated *out)
{
  *out = (equilibrated){.d = d, .first_cap = CAPS - 1, .state.too_slow = -1};
  if (has_heavy_rows(&e->scales)) {
    double heavy = 0;
    for (int64_t i = 0; i < e->A->rows->count; i++) heavy += e->scales.rows.values[i] > UNEVEN;
    TRY(sum_all(matrix_comm(e->A), 1, &heavy));
    if (heavy <= (double)e->A->columns->size) out->first_cap = 0; /* more cannot all be met */
  }
  return equilibration_create(e, d, &out->scaled);
}

PetscErrorCode equilibrated_destroy(equilibrated *q)
{
  return equilibration_destroy(&q->scaled);
}

static PetscErrorCode prepare_round(void *context, int64_t number, job *out, block *b, block *d, block *y)
{
  const batch *all = context;
  const equilibration *scaled = &all->q->scaled;
  const task *t = all->running[number];
  *out = t->lane.job;
  out->alpha = 1, out->tol = t->tol;
  out->limit = min64(out->limit, scaled->stack.max_iterations);
  out->rounding = (all->singular ? 16 : 1) * DBL_EPSILON * scaled->share_of_a;
  if (t->corrections) {
    if (!all->singular) out->rounding *= DBL_EPSILON;
    TRY(matrix_multiply(scaled->stack.A, &t->y, b));
    TRY(matrix_multiply(scaled->stack.L, &t->y, d));
    block_scale(b, -1), block_scale(d, -1);
  } else
    block_add(1, &t->y, y);
  block_add(1, &t->side, b);
  block_add(sqrt(all->alpha), &t->d, d);
  return OK;
}

static PetscErrorCode finish_round(void *context, const lane *done, const block *y)
{
  batch *all = context;
  task *t = all->running[done->number];
  all->out_of_iterations |= !done->converged;
  t->last = *done;
  block_copy_columns(y, 0, 1, t->corrections ? &t->change : &t->y, 0);
  if (t->corrections) block_add(1, y, &t->y);
  return OK;
}

/* Updates the residual and the multipliers. The defect is the largest change in a right-hand side. */
static PetscErrorCode update_multipliers(const equilibration *scaled, task *t, double *defect)
{
  double *residual = t->scaled_residual.values, *side = t->side.values;
  TRY(matrix_multiply(scaled->stack.A, &t->y, &t->scaled_residual));
  *defect = 0;
  for (int64_t i = 0; i < t->side.rows->count; i++) {
    const double s = equilibration_row_factor(scaled, i);
    residual[i] = side[i] - residual[i];
    const double next = s * t->b.values[i] + (1 - s * s) * residual[i];
    *defect = fmax(*defect, fabs(next - side[i]));
    side[i] = next;
  }
  return reduce_all(t->side.rows->comm, MPI_MAX, 1, defect);
}

/* The norms in which x must be accurate: |D x|, |x|, and that of x weighted by the columns of A alone. */
enum { SCALED, PLAIN_NORM, BY_A, NORMS };

static PetscErrorCode norms_of(const equilibration *scaled, const block *y, double norms[NORMS])
{
  memset(norms, 0, NORMS * sizeof *norms);
  for (int64_t j = 0; j < y->rows->count; j++) {
    const double x = scaled->scales.values[j] > 0 ? y->values[j] / scaled->scales.values[j] : 0;
    norms[SCALED] += y->values[j] * y->values[j];
    norms[PLAIN_NORM] += x * x;
    norms[BY_A] += pow(scaled->norms[j].light * x, 2);
  }
  TRY(sum_all(y->rows->comm, NORMS, norms));
  for (int k = 0; k < NORMS; k++) norms[k] = sqrt(norms[k]);
  return OK;
}

/* The relative error of y that puts x within the job's tolerance in every norm. */
static double needed_tolerance(const equilibration *scaled, const job *j, const double norms[NORMS])
{
  if (j->by_objective || j->by_columns || norms[SCALED] == 0) return j->tol;
  const double allowed = fmin(scaled->least_scale * norms[PLAIN_NORM], norms[BY_A] / scaled->share_of_a);
  return j->tol * fmin(1, allowed / norms[SCALED]);
}

/* The error of y that the gradient or the residual shows, and what rounding in the products adds to that
 * (Wedin's bound). */
static double scaled_error(const batch *all, const task *t, double cancelled)
{
  const lane *n = &t->last;
  if (n->job.by_objective || n->x_norm == 0) return 0;
  const double condition = 1 / sqrt(all->floor), leverage = condition * fabs(n->phi_bar) / n->x_norm;
  return fmin(n->error, leverage) + DBL_EPSILON * cancelled * condition * (1 + leverage);
}

/* Rounding leaves no finer a tolerance than this within reach. */
static double attainable(const batch *all, double tol)
{
  return fmax(tol, fmin(1e3 * DBL_EPSILON / sqrt(all->floor), 1e-8));
}

static bool is_within_tolerance(const batch *all, const task *t, const double change[NORMS],
                                const double norms[NORMS])
{
  for (int k = 0; k < (t->lane.job.by_columns ? SCALED + 1 : NORMS); k++)
    if (!(change[k] <= attainable(all, t->lane.job.tol) * norms[k])) return false;
  return true;
}

/* Where the error of y is too large to vouch for x in the other norms, or its bound counts the cancellation
 * in one column against all, a correction from the residuals shows the error of x itself, and removes most of
 * it. */
static PetscErrorCode judge_correction(const batch *all, task *t, const double norms[NORMS])
{
  double change[NORMS];
  TRY(norms_of(&all->q->scaled, &t->change, change));
  /* On a singular stack it stops at the rounding level of the residual, and may not have seen all the error.
   */
  const double unseen = fabs(t->last.phi_bar * t->last.rho_bar) / all->floor;
  const double tol = t->lane.job.tol, needed = needed_tolerance(&all->q->scaled, &t->lane.job, norms);
  const bool blind = all->singular && unseen > attainable(all, tol) * needed / tol * norms[SCALED];
  t->lane.converged = t->last.converged && !blind && is_within_tolerance(all, t, change, norms);
  t->open = t->last.converged && !t->lane.converged && t->corrections++ < MAX_CORRECTIONS;
  return OK;
}

/* Closes the task, or sets the tolerance of its next round. */
static PetscErrorCode judge_round(const batch *all, task *t, int round)
{
  const equilibration *scaled = &all->q->scaled;
  const lane *n = &t->last;
  double defect, norms[NORMS];
  TRY(update_multipliers(scaled, t, &defect));
  TRY(norms_of(scaled, &t->y, norms));
  if (t->corrections) return judge_correction(all, t, norms);

  const double tol = t->lane.job.tol, needed = needed_tolerance(scaled, &t->lane.job, norms);
  const double precision =
      n->job.by_objective ? 1e-8 : fmin(1e-11, 64 * DBL_EPSILON * fmax(1, scaled->cancelled));
  const bool met = defect <= precision * (scaled->row_cap * n->x_norm + fabs(n->phi_bar));
  /* The first two rounds are too rough for their defects to show a rate. */
  const bool stalled = !met && round > 2 && defect > t->defect / 2;
  const bool at_rounding = n->error > t->tol;
  /* Small columns that share a scale with large ones need a residual that is small on their own scale. */
  const bool wide_share = !n->job.by_objective && all->shared.high > UNEVEN * all->shared.low;
  const double aim = wide_share ? needed * all->shared.low / all->shared.high : needed;
  const bool far_start = t->y_norm > 1e3 * n->x_norm; /* which leaves its own rounding errors */
  t->open = n->converged && all->floor > 0 && !stalled && round < MAX_ROUNDS;
  t->defect = defect, t->y_norm = n->x_norm;
  if (!t->open || !met || far_start || (!at_rounding && n->error > aim / 2)) {
    t->tol = met ? fmin(t->tol, aim / 4) : 1e-4 * t->tol;
    return OK;
  }
  const bool coarse = wide_share && scaled->row_cap > 0; /* rounding is then at the level of the cap */
  t->lane.converged =
      !coarse && scaled_error(all, t, scaled->cancelled) <= attainable(all, tol) * needed / tol;
  t->open = !t->lane.converged && DBL_EPSILON * scaled->cancelled <= attainable(all, tol) &&
            scaled_error(all, t, scaled->share_of_a) <= attainable(all, tol);
  t->corrections = t->open;
  t->tol = 1e-2 * needed / tol;
  return OK;
}

static PetscErrorCode open_task(const batch *all, task *t)
{
  const equilibration *scaled = &all->q->scaled;
  for (int64_t i = 0; i < t->b.rows->count; i++)
    t->side.values[i] = equilibration_row_factor(scaled, i) * t->b.values[i];
  for (int64_t j = 0; j < t->y.rows->count; j++)
    t->y.values[j] =
        all->singular || !isfinite(t->x.values[j]) ? 0 : scaled->scales.values[j] * t->x.values[j];
  TRY(block_dots(&t->y, &t->y, &t->y_norm));
  t->y_norm = sqrt(t->y_norm);
  t->tol = t->lane.job.by_objective ? t->lane.job.tol : scaled->row_cap > 0 ? 1e-2 : t->lane.job.tol / 10;
  t->open = true, t->corrections = 0;
  return OK;
}

/* A later attempt that fails leaves the first one's iterate. */
static void keep_result(const equilibration *scaled, task *t)
{
  if (t->tried && !t->lane.converged) return;
  t->tried = true;
  const double *D = scaled->scales.values, *prior = scaled->plain.e->prior.values;
  for (int64_t j = 0; j < t->y.rows->count; j++)
    t->x.values[j] = D[j] > 0 ? t->y.values[j] / D[j] : t->lane.job.near_prior ? prior[j] : 0;
  for (int64_t i = 0; i < t->b.rows->count; i++) {
    const double factor = equilibration_row_factor(scaled, i);
    t->residual.values[i] = factor > 0 ? factor * t->scaled_residual.values[i] : t->b.values[i];
  }
}

static PetscErrorCode run_rounds(batch *all)
{
  equilibrated *q = all->q;
  for (int round = 0;; round++) {
    int64_t count = 0;
    for (task *t = all->tasks; t < all->tasks + all->count; t++)
      if (t->open) all->running[count++] = t;
    if (!count) return OK;
    SCOPED(lanes_destroy) lanes l = lanes_for(&q->scaled.stack, q->d);
    TRY(lanes_run(&l, &(job_queue){count, prepare_round, finish_round, all}, INT64_MAX));
    q->state.passes += l.state.passes;
    for (int64_t i = 0; i < count; i++) {
      TRY(judge_round(all, all->running[i], round));
      if (!all->running[i]->open) keep_result(&q->scaled, all->running[i]);
    }
  }
}

/* Under a partial share, LSQR overrates the large columns' part in |x|, by W = (D / the shared scale)^2. x
 * has the least norm when y / W is orthogonal to the null vectors. LSQR keeps the part of its start along
 * those, so a restart from y - y / W removes the rest, and the change in y shows the error. */
static PetscErrorCode restart_task(const batch *all, task *t)
{
  const double *D = all->q->scaled.scales.values;
  const double shared = hypot(all->shared.high, sqrt(all->alpha - all->shared.alpha));
  block_destroy(&t->earlier);
  TRY(block_duplicate(&t->y, &t->earlier));
  TRY(open_task(all, t));
  for (int64_t j = 0; j < t->y.rows->count; j++)
    t->y.values[j] = D[j] > shared ? t->earlier.values[j] * (1 - pow(shared / D[j], 2)) : 0;
  t->lane.converged = false;
  return OK;
}

static PetscErrorCode has_settled(const batch *all, task *t, bool *settled)
{
  double norms[NORMS], change[NORMS];
  block_add(-1, &t->y, &t->earlier);
  TRY(norms_of(&all->q->scaled, &t->y, norms));
  TRY(norms_of(&all->q->scaled, &t->earlier, change));
  *settled = is_within_tolerance(all, t, change, norms);
  return OK;
}

/* Restarts the tasks that are marked for it, until they settle or fail. */
static PetscErrorCode reach_least_norm(batch *all)
{
  for (int restart = 0; restart < MAX_RESTARTS; restart++) {
    for (task *t = all->tasks; t < all->tasks + all->count; t++)
      if (t->unsettled && t->lane.converged) TRY(restart_task(all, t));
    TRY(run_rounds(all));
    for (task *t = all->tasks; t < all->tasks + all->count; t++) {
      bool settled = false;
      if (t->unsettled && t->lane.converged) TRY(has_settled(all, t, &settled));
      t->unsettled &= !settled;
    }
  }
  for (task *t = all->tasks; t < all->tasks + all->count; t++) t->lane.converged &= !t->unsettled;
  return OK;
}

/* Runs the tasks that have not converged. A floor of 0 yields iterates that nothing vouches for. */
static PetscErrorCode iterate(batch *all, double cap, shared_scale shared, double floor, bool singular)
{
  equilibrated *q = all->q;
  all->floor = floor, all->shared = shared, all->singular = singular;
  TRY(equilibration_set(&q->scaled, all->alpha, cap, shared));
  q->scaled.stack.facts.lowest = floor;
  if (floor > 0 && !singular) q->scaled.stack.facts.uncentred = 0; /* noise has no null vector to excite */
  for (task *t = all->tasks; t < all->tasks + all->count; t++) {
    const bool leaves_range = shared.alpha < all->alpha && singular && t->moves_prior;
    const bool loses_prior = shared.high > 0 && t->lane.job.near_prior;
    if (!t->lane.converged && (floor > 0 || !t->tried) && !leaves_range && !loses_prior)
      TRY(open_task(all, t));
    t->unsettled = t->open && shared.partial;
  }
  TRY(run_rounds(all));
  return shared.partial ? reach_least_norm(all) : OK;
}

static PetscErrorCode find_floor(equilibrated *q, double alpha, double cap, spectrum_floor *out)
{
  return floors_find(&q->state.floors, &q->scaled, q->d, alpha, cap, out);
}

static bool all_converged(const batch *all)
{
  for (const task *t = all->tasks; t < all->tasks + all->count; t++)
    if (!t->lane.converged) return false;
  return true;
}

/* With L = I, the solution at any alpha is orthogonal to the null vectors of A. That serves where alpha is
 * too small to settle its part along them. */
static PetscErrorCode attempt(batch *all, double cap)
{
  spectrum_floor f;
  TRY(find_floor(all->q, all->alpha, cap, &f));
  all->out_of_iterations |= !f.singular && f.floor == 0;
  if (!f.singular) TRY(iterate(all, cap, (shared_scale){0}, f.floor, false));
  if (all_converged(all)) return OK;
  if (all->q->scaled.plain.identity && all->alpha > 0 && (f.singular || (f.floor > 0 && f.floor < low_floor)))
    TRY(find_floor(all->q, 0, cap, &f));
  if (f.singular && f.shared_floor > 0) TRY(iterate(all, cap, f.shared, f.shared_floor, true));
  return iterate(all, cap, (shared_scale){0}, 0, false);
}

static PetscErrorCode solve_batch(batch *all, const job_queue *queue)
{
  equilibrated *q = all->q;
  equilibration *scaled = &q->scaled;
  all->alpha = all->tasks[0].lane.job.alpha;
  all->out_of_iterations = false;
  for (int c = q->first_cap; c < CAPS && !all_converged(all); c++) {
    const bool hopeless = all->alpha < q->state.too_slow && !q->d->max_iterations;
    const bool retry = c > 0 && scaled->a.rows.values && !q->d->max_iterations;
    scaled->stack.max_iterations = retry || hopeless ? RETRY_LIMIT : scaled->plain.max_iterations;
    TRY(hopeless ? iterate(all, caps[c], (shared_scale){0}, 0, false) : attempt(all, caps[c]));
  }
  if (all->out_of_iterations && !all_converged(all) && all->alpha <= scaled->balance)
    q->state.too_slow = fmax(q->state.too_slow, all->alpha);
  for (task *t = all->tasks; t < all->tasks + all->count; t++) {
    q->residual = &t->residual;
    TRY(queue->finish(queue->context, &t->lane, &t->x));
    task_destroy(t);
  }
  q->residual = NULL;
  return OK;
}

static PetscErrorCode take_job(const stack *s, const job_queue *queue, int64_t number, task *t)
{
  block *on_rows[] = {&t->b, &t->residual, &t->side, &t->scaled_residual};
  for (int i = 0; i < LENGTH(on_rows); i++) TRY(block_create(s->A->rows, 1, on_rows[i]));
  TRY(block_create(s->L->rows, 1, &t->d));
  TRY(block_create(s->A->columns, 1, &t->x));
  TRY(block_create(s->A->columns, 1, &t->y));
  TRY(block_create(s->A->columns, 1, &t->change));
  t->lane.number = number;
  TRY(queue->prepare(queue->context, number, &t->lane.job, &t->b, &t->d, &t->x));
  if (t->lane.job.near_prior) TRY(matrix_multiply(s->L, &s->e->prior, &t->d));
  double square;
  TRY(block_dots(&t->d, &t->d, &square));
  t->moves_prior = square > 0;
  return OK;
}

PetscErrorCode equilibrated_solve(equilibrated *q, const job_queue *queue)
{
  SCOPED(batch_destroy) batch all = {.q = q};
  const int64_t width = equilibrated_width(q);
  for (int64_t number = 0; number < queue->count; number++) {
    task *next = &all.tasks[all.count];
    TRY(take_job(&q->scaled.plain, queue, number, next));
    if (all.count == width || next->lane.job.alpha != all.tasks[0].lane.job.alpha) {
      TRY(solve_batch(&all, queue));
      all.tasks[0] = *next, *next = (task){0};
      all.count = 0;
    }
    all.count++;
  }
  return all.count ? solve_batch(&all, queue) : OK;
}

/* A task's own vectors take about twice the room of its lane's. */
int64_t equilibrated_width(const equilibrated *q)
{
  demand half = *q->d;
  half.memory = ledger_holding(half.memory, ledger_spare(half.memory) / 2);
  return lanes_for(&q->scaled.plain, &half).max_width;
}
