/* The iterative route for a general L. No Krylov space serves every alpha, so each pair of alpha and
 * right-hand side is a job of its own; jobs share passes over the matrices, and start from the solutions
 * before them. */
#include "routes/refine.h"
#include "routes/size_range.h"
#include "routes/stacked/records.h"
#include "routes/stacked/span.h"
#include "routes/stacked/survey.h"

typedef struct {
  fit head;
  demand d;
  stack stack;
  survey survey;
  lanes lanes;
  records records;
  size_range range;

  int64_t capacity; /* of each span */
  span *spans;      /* for each side; NULL without capacity */
} stacked;

static double span_bytes(int64_t n, int processes, int64_t capacity)
{
  return capacity ? sizeof(span) + sizeof(double) * (double)capacity * ceil((double)n / processes) : 0;
}

/* Spans take at most a quarter of the memory. */
static int64_t span_capacity(const demand *d, int64_t n, int processes, int64_t sides)
{
  int64_t capacity = min64(MAX_SPAN, max64(1, d->points));
  while (capacity &&
         (double)sides * span_bytes(n, processes, capacity) > ledger_allowance(d->memory, FOR_BASIS))
    capacity--;
  return capacity;
}

/* At alpha = 0 only a start from zero leads to the solution of least norm. */
static void guess(const stacked *f, int64_t side, double alpha, block *x)
{
  if (f->spans && alpha > 0) span_guess(&f->spans[side], alpha, x);
}

static PetscErrorCode prepare(void *context, int64_t number, job *out, block *b, block *d, block *x)
{
  (void)d;
  const stacked *f = context;
  *out = records_job(&f->records, &f->stack, number, f->d.tol, b);
  guess(f, number % f->records.sides, out->alpha, x);
  return OK;
}

static PetscErrorCode finish(void *context, const lane *done, const block *x)
{
  stacked *f = context;
  const int64_t side = done->number % f->records.sides;
  SCRATCH_BLOCK(b, f->stack.A->rows, 1);
  SCRATCH_BLOCK(residual, f->stack.A->rows, 1);
  records_copy_side(&f->records, side, &b);
  TRY(matrix_multiply(f->stack.A, x, &residual));
  for (int64_t i = 0; i < b.rows->count; i++) residual.values[i] = b.values[i] - residual.values[i];
  TRY(records_fill(&f->records, &f->stack, done, &b, x, &residual));
  if (!f->spans || done->job.alpha == 0) return OK;
  return span_add(&f->spans[side], &f->stack, &b, x, fmax(1e-13, 1e-5 * done->job.tol), f->capacity,
                  &f->records.items[done->number].in_span);
}

static void report_progress(stacked *f, const fit_goal *goal)
{
  const int64_t waiting = records_job_count(&f->records) - f->lanes.state.finished;
  double left = (double)waiting;
  f->head.error = waiting ? 0 : NAN;
  for (const lane *n = f->lanes.state.lanes; n < f->lanes.state.lanes + MAX_LANES; n++) {
    if (!n->live) continue;
    left -= log(n->error) / log(n->job.tol);
    f->head.error = fmax(f->head.error, n->error);
  }
  if (f->head.error == 0) f->head.error = NAN;
  f->head.progress = goal->count ? fmax(0, 1 - left / (double)(goal->count * f->records.sides)) : NAN;
  f->head.iterations = f->survey.lanes.state.passes + f->lanes.state.passes;
}

static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  stacked *f = (stacked *)head;
  const matrix *A = f->stack.A, *L = f->stack.L;
  const double seconds = pass_seconds((double)(A->nonzeros + L->nonzeros),
                                      (double)(A->rows->size + L->rows->size + A->columns->size),
                                      f->lanes.max_width, A->rows->processes);
  const int64_t passes = 1 + (int64_t)fmin(0.5 / seconds, 20 + (double)head->iterations / 20);
  if (!survey_done(&f->survey)) {
    TRY(survey_advance(&f->survey, passes));
    head->sigma_max = sqrt(10 * f->stack.facts.balance);
    head->shared_null = f->stack.facts.shared_null;
    *finished = survey_done(&f->survey) && !goal->count;
  } else {
    if (f->lanes.state.finished == records_job_count(&f->records)) TRY(records_enqueue(&f->records, goal));
    TRY(lanes_run(&f->lanes, &(job_queue){records_job_count(&f->records), prepare, finish, f}, passes));
    *finished = f->lanes.state.finished == records_job_count(&f->records) && records_cover(&f->records, goal);
  }
  report_progress(f, goal);
  return OK;
}

/* Among sizes that differ greatly, what passes for a shared null vector may only be a small one. */
static double least_trusted_alpha(const stacked *f)
{
  const double least = size_range_least_alpha(&f->range, PLAIN_SPAN);
  return least > 0 && f->stack.facts.shared_null ? INFINITY : least;
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  const stacked *f = (stacked *)head;
  records_evaluate(&f->records, t);
  distrust_below(least_trusted_alpha(f), t);
  for (int64_t row = 0; f->records.alpha_count >= 3 && row < t->targets; row++)
    for (int64_t p = 0; p < t->point_count; p++) {
      const record *r = records_find(&f->records, t->points[p].alpha, t->first_target + row);
      if (!r || !r->in_span) continue;
      slopes found;
      span_slopes(&f->spans[t->first_target + row], t->points[p].alpha, &found.change, &found.bend);
      slopes_report(found, row, p, t);
    }
  return OK;
}

typedef struct {
  const stacked *fit;
  const selection *wanted;
  block *X;
  bool *converged;
} expansion;

/* A solved point starts at its solution, and is only checked. One that ran out of iterations gets no more. */
static PetscErrorCode prepare_wanted(void *context, int64_t number, job *out, block *b, block *d, block *x)
{
  (void)d;
  const expansion *e = context;
  const stacked *f = e->fit;
  const int64_t side = e->wanted->targets[number];
  *out = job_at(&f->stack, e->wanted->points[number].alpha, f->d.tol);
  block_copy_columns(&f->stack.e->B, side, 1, b, 0);
  if (side >= f->records.targets) return OK;
  guess(f, side, out->alpha, x);
  const record *r = records_find(&f->records, out->alpha, side);
  if (r && r->in_span && !r->converged) out->limit = 0;
  return OK;
}

static PetscErrorCode keep_wanted(void *context, const lane *done, const block *x)
{
  const expansion *e = context;
  block_copy_columns(x, 0, 1, e->X, done->number);
  e->converged[done->number] = done->converged;
  return OK;
}

static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  const stacked *f = (stacked *)head;
  TRY(lanes_solve(
      &f->stack, &f->d,
      &(job_queue){wanted->count, prepare_wanted, keep_wanted, &(expansion){f, wanted, X, converged}}));
  /* An alpha that is lost in rounding still decides x along any null vector of A. */
  const double lost = 1e-14 * f->stack.facts.balance;
  double least = least_trusted_alpha(f);
  for (int64_t i = 0; i < wanted->count; i++)
    if (wanted->points[i].alpha > 0 && wanted->points[i].alpha < lost) least = fmax(least, lost);
  /* Rounding at the level of sqrt(alpha) L must stay within tol of A, which alone sets x along L's null
   * space. */
  const double most = f->stack.facts.balance * pow(trusted_span(f->d.tol), 2);
  return refine_outside(least, most, f->stack.e, &f->d, wanted, X, converged);
}

static PetscErrorCode checkpoint(fit *head, store *s)
{
  stacked *f = (stacked *)head;
  TRY(survey_checkpoint(&f->survey, s));
  TRY(lanes_checkpoint(&f->lanes, s));
  TRY(store_shared(s, "sigma_max", &head->sigma_max, sizeof head->sigma_max));
  TRY(records_checkpoint(&f->records, s));
  TRY(store_shared(s, "capacity", &f->capacity, sizeof f->capacity));
  if (store_reading(s)) FREE(f->spans);
  if (store_reading(s) && f->capacity) NEW(f->spans, f->records.sides);
  for (int64_t side = 0; f->spans && side < f->records.sides; side++)
    TRY(span_checkpoint(&f->spans[side], f->stack.A->columns, s));
  head->shared_null = f->stack.facts.shared_null;
  head->iterations = f->survey.lanes.state.passes + f->lanes.state.passes;
  return OK;
}

static PetscErrorCode destroy(fit *head)
{
  stacked *f = (stacked *)head;
  for (int64_t side = 0; f->spans && side < f->records.sides; side++) span_destroy(&f->spans[side]);
  survey_destroy(&f->survey);
  lanes_destroy(&f->lanes);
  records_destroy(&f->records);
  TRY(stack_destroy(&f->stack));
  FREE(f->spans);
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
  stacked *f;
  NEW(f, 1);
  *out = &f->head;
  f->head = fit_unstarted(&stacked_route, &methods, e);
  f->d = *d;
  TRY(stack_create(e, d, &f->stack));
  f->survey = survey_for(&f->stack, d);
  f->lanes = lanes_for(&f->stack, d);
  TRY(records_create(e, d, &f->records));
  TRY(size_range_of(e, &f->range));
  f->capacity = span_capacity(d, e->A->columns->size, e->A->rows->processes, f->records.sides);
  if (f->capacity) NEW(f->spans, f->records.sides);
  return OK;
}

/* An outline does not describe L: this takes first differences on an image, and 500 iterations a job. */
static route_cost cost(const tikho_outline *o, const demand *d)
{
  const double m = (double)o->m, n = (double)o->n, each = lane_bytes(m, n, 2 * n, o->processes);
  const int64_t probes = records_probe_count(o->m, d), sides = o->targets + probes,
                jobs = sides * max64(1, d->points);
  const int64_t width = min64(lanes_within(ledger_allowance(d->memory, FOR_WIDE_BLOCKS), each), jobs);
  const int64_t capacity = span_capacity(d, o->n, o->processes, sides);
  const double full_jobs = capacity == MAX_SPAN ? (double)(sides * MAX_SPAN) / 2 : (double)jobs;
  const double passes = fmin(500, 10 * n) * (1 + full_jobs / (double)width) + 3 * (double)jobs;
  const double transform_bytes =
      fmin(ledger_allowance(d->memory, FOR_PRECONDITIONER), 16 * n + 48 * n / o->processes);
  route_cost c = {.bytes = (double)(width + 2) * each +
                           (double)sides * span_bytes(o->n, o->processes, capacity) +
                           (8 * m * (double)probes + 80 * n) / o->processes + transform_bytes +
                           (double)jobs * sizeof(record),
                  .seconds = passes * stacked_pass_seconds(o, width),
                  .grid_rows = o->processes,
                  .grid_columns = 1,
                  .iterations = passes};
  c.kept = c.bytes;
  return c;
}

const route stacked_route = {"stacked", "lsqr", PENALTY_MATRIX, cost, create};
