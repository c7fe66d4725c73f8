/* The route "lsqr" for columns or rows of very different sizes, with any L. The scaling depends on alpha, so
 * each alpha is solved on its own, from a start of zero. One advance solves the jobs that share its passes.
 */
#include "routes/refine.h"
#include "routes/stacked/equilibrated.h"
#include "routes/stacked/records.h"

#define SLOPE_TOL 1e-4

typedef struct {
  fit head;
  demand d;
  equilibrated solver; /* made by the first advance */
  records records;
  int64_t finished; /* jobs */
  slopes *slopes;   /* for each job, if a rule needs them */

  /* The targets' solutions at the latest alpha. A sweep of one alpha is then not solved twice. */
  block latest;
} equilibrated_fit;

static PetscErrorCode start(equilibrated_fit *f)
{
  TRY(equilibrated_create(f->records.e, &f->d, &f->solver));
  f->head.sigma_max = sqrt(10 * f->solver.scaled.balance);
  return block_create(f->records.e->A->columns, f->records.targets, &f->latest);
}

static void publish(equilibrated_fit *f)
{
  f->head.iterations = f->solver.state.passes + f->solver.state.floors.passes;
  f->head.shared_null = f->solver.state.floors.shared_null;
}

static PetscErrorCode prepare(void *context, int64_t number, job *out, block *b, block *d, block *x)
{
  (void)d, (void)x;
  const equilibrated_fit *f = context;
  *out = records_job(&f->records, &f->solver.scaled.plain, f->finished + number, f->d.tol, b);
  out->near_prior =
      f->records.e->prior.values && (f->finished + number) % f->records.sides < f->records.targets;
  return OK;
}

static PetscErrorCode finish(void *context, const lane *done, const block *x)
{
  equilibrated_fit *f = context;
  lane numbered = *done;
  numbered.number += f->finished;
  const int64_t side = numbered.number % f->records.sides;
  SCRATCH_BLOCK(b, f->records.e->A->rows, 1);
  records_copy_side(&f->records, side, &b);
  if (side < f->records.targets) block_copy_columns(x, 0, 1, &f->latest, side);
  EMPTY_BLOCK(departure);
  if (done->job.near_prior) TRY(equations_departures(f->records.e, NULL, x, &departure));
  return records_fill(&f->records, &f->solver.scaled.plain, &numbered, &b,
                      done->job.near_prior ? &departure : x, f->solver.residual);
}

/* z = -alpha dx/dalpha solves K z = alpha L^T L x, which is the job with b = 0 and d = L x. */
static PetscErrorCode prepare_slope(void *context, int64_t number, job *out, block *b, block *d, block *z)
{
  (void)b, (void)z;
  const equilibrated_fit *f = context;
  const stack *s = &f->solver.scaled.plain;
  EMPTY_BLOCK(x);
  *out = job_at(s, f->records.alphas[f->finished / f->records.sides], SLOPE_TOL);
  TRY(block_columns(&f->latest, (f->finished + number) % f->records.sides, 1, &x));
  if (f->records.e->prior.values) block_add(-1, &f->records.e->prior, &x);
  return matrix_multiply(s->L, &x, d);
}

static PetscErrorCode finish_slope(void *context, const lane *done, const block *z)
{
  equilibrated_fit *f = context;
  const matrix *L = f->solver.scaled.plain.L;
  slopes *found = &f->slopes[f->finished + done->number];
  SCRATCH_BLOCK(rough_x, L->rows, 1);
  SCRATCH_BLOCK(rough_z, L->rows, 1);
  TRY(prepare_slope(f, done->number, &(job){0}, NULL, &rough_x, NULL));
  TRY(matrix_multiply(L, z, &rough_z));
  TRY(block_dots(&rough_z, &rough_z, &found->change));
  TRY(block_dots(&rough_x, &rough_z, &found->bend));
  if (!done->converged) *found = (slopes){NAN, NAN};
  return OK;
}

static bool wants_slopes(const equilibrated_fit *f)
{
  return f->d.quantities & (SET(CHANGE) | SET(BEND));
}

static PetscErrorCode reserve_slopes(equilibrated_fit *f)
{
  return PetscRealloc((size_t)(records_job_count(&f->records) + 1) * sizeof *f->slopes, &f->slopes);
}

static PetscErrorCode solve_next(equilibrated_fit *f)
{
  const int64_t side = f->finished % f->records.sides;
  const int64_t count = min64(f->records.sides - side, equilibrated_width(&f->solver));
  TRY(equilibrated_solve(&f->solver, &(job_queue){count, prepare, finish, f}));
  for (int64_t i = 0; i < count; i++) f->slopes[f->finished + i] = (slopes){NAN, NAN};
  if (wants_slopes(f))
    TRY(equilibrated_solve(
        &f->solver, &(job_queue){min64(count, f->records.targets - side), prepare_slope, finish_slope, f}));
  f->finished += count;
  return OK;
}

static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  equilibrated_fit *f = (equilibrated_fit *)head;
  records *r = &f->records;
  if (!f->solver.d) TRY(start(f));
  TRY(records_enqueue(r, goal));
  TRY(reserve_slopes(f));
  if (f->finished < records_job_count(r)) TRY(solve_next(f));
  const int64_t waiting = records_job_count(r) - f->finished;
  *finished = !waiting;
  head->progress = goal->count ? fmax(0, 1 - (double)waiting / (double)(goal->count * r->sides)) : NAN;
  publish(f);
  return OK;
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  const equilibrated_fit *f = (equilibrated_fit *)head;
  records_evaluate(&f->records, t);
  for (int64_t row = 0; row < t->targets; row++)
    for (int64_t p = 0; p < t->point_count; p++) {
      const record *r = records_find(&f->records, t->points[p].alpha, t->first_target + row);
      if (r && r->solved) slopes_report(f->slopes[r - f->records.items], row, p, t);
    }
  return OK;
}

/* The record of a pair whose solution is at hand, or NULL. */
static const record *latest_record(const equilibrated_fit *f, int64_t target, double alpha)
{
  const record *r = target < f->records.targets ? records_find(&f->records, alpha, target) : NULL;
  if (!r || !r->solved) return NULL;
  const int64_t number = r - f->records.items;
  return number + f->records.sides >= f->finished ? r : NULL;
}

static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  equilibrated_fit *f = (equilibrated_fit *)head;
  SCRATCH(bool, missing, wanted->count + 1);
  memset(X->values, 0, (size_t)block_local_size(X) * sizeof *X->values);
  for (int64_t i = 0; i < wanted->count; i++) {
    const record *r = latest_record(f, wanted->targets[i], wanted->points[i].alpha);
    missing[i] = !r;
    if (!r) continue;
    block_copy_columns(&f->latest, wanted->targets[i], 1, X, i);
    converged[i] = r->converged;
  }
  return refine_chosen(&f->solver, &f->records.e->B, wanted, missing, X, converged);
}

static PetscErrorCode checkpoint(fit *head, store *s)
{
  equilibrated_fit *f = (equilibrated_fit *)head;
  if (!f->solver.d) TRY(start(f));
  TRY(store_shared(s, "floors", &f->solver.state, sizeof f->solver.state));
  TRY(store_shared(s, "finished", &f->finished, sizeof f->finished));
  TRY(records_checkpoint(&f->records, s));
  TRY(reserve_slopes(f));
  TRY(store_shared(s, "slopes", f->slopes, (size_t)f->finished * sizeof *f->slopes));
  TRY(store_block(s, "latest", &f->latest));
  publish(f);
  return OK;
}

static PetscErrorCode destroy(fit *head)
{
  equilibrated_fit *f = (equilibrated_fit *)head;
  TRY(equilibrated_destroy(&f->solver));
  records_destroy(&f->records);
  block_destroy(&f->latest);
  FREE(f->slopes);
  FREE(f);
  return OK;
}

static PetscErrorCode create(const equations *e, const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  equilibrated_fit *f;
  NEW(f, 1);
  *out = &f->head;
  f->head = fit_unstarted(&equilibrated_route, &methods, e);
  f->d = *d;
  return records_create(e, d, &f->records);
}

/* This takes 200 iterations for each alpha, and as many for its survey. */
static route_cost cost(const tikho_outline *o, const demand *d)
{
  const double m = (double)o->m, n = (double)o->n, each = lane_bytes(m, n, 2 * n, o->processes);
  const int64_t probes = records_probe_count(o->m, d), sides = o->targets + probes;
  const int64_t width = min64(lanes_within(ledger_allowance(d->memory, FOR_WIDE_BLOCKS) / 2, each), sides),
                alphas = min64(max64(1, d->points), 60);
  const double passes = fmin(200, 10 * n) * (double)alphas * (1 + ceil((double)sides / (double)width));
  route_cost c = {.bytes = (double)(3 * width + 3) * each +
                           8 * (m * (double)probes + n * (double)o->targets) / o->processes,
                  .seconds = passes * stacked_pass_seconds(o, width),
                  .grid_rows = o->processes,
                  .grid_columns = 1,
                  .iterations = passes};
  c.kept = c.bytes;
  return c;
}

const route equilibrated_route = {"equilibrated", "lsqr", PENALTY_MATRIX | EQUILIBRATION, cost, create};
