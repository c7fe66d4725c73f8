/* The iterative route for a general L. No Krylov space serves every alpha, so each pair of alpha and
 * right-hand side is a job of its own; jobs share passes over the matrices, and start from the solutions
 * before them. The right-hand sides are the targets, then probes z for traces of the hat matrix H. */
#include "parallel/random.h"
#include "routes/stacked/span.h"
#include "routes/stacked/survey.h"

#define PROBE_TOL 1e-2 /* m - dof is the objective, and has at most the square of this error */

/* What one job found. */
typedef struct {
  double residual, penalty, fitted, error; /* the squares of |A x - b|, |L x|, |A x| and |x - truth| */
  bool solved, converged, in_span;
} record;

typedef struct {
  fit head;
  demand d;
  stack stack;
  survey survey;
  lanes lanes;

  int64_t targets, sides;
  block probes;        /* scaled so that sums over them are traces */
  int64_t capacity;    /* of each span */
  span *spans;         /* for each side; NULL without capacity */
  int64_t alpha_count; /* job number = alpha's index * sides + side */
  double *alphas;
  record *records;
} stacked;

/* Exact for a few data. A trace's relative variance falls as 1 / (m probes). */
static int64_t probe_count(int64_t m, const demand *d)
{
  if (!(d->quantities & (SET(DOF) | SET(DOF_SQUARE) | SET(FREEDOM)))) return 0;
  return m <= 64 ? m : max64(3, min64(31, 30000 / m));
}

static double span_bytes(int64_t n, int processes, int64_t capacity)
{
  return capacity ? sizeof(span) + sizeof(double) * (double)capacity * ceil((double)n / processes) : 0;
}

/* Spans take at most a quarter of the memory. */
static int64_t span_capacity(const demand *d, int64_t n, int processes, int64_t sides)
{
  int64_t capacity = min64(MAX_SPAN, max64(1, d->points));
  while (capacity && (double)sides * span_bytes(n, processes, capacity) > d->memory / 4) capacity--;
  return capacity;
}

static void copy_side(const stacked *f, int64_t side, block *b)
{
  const bool probe = side >= f->targets;
  block_copy_columns(probe ? &f->probes : &f->stack.e->B, probe ? side - f->targets : side, 1, b, 0);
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
  const int64_t side = number % f->sides;
  *out = job_at(&f->stack, f->alphas[number / f->sides], side < f->targets ? f->d.tol : PROBE_TOL);
  out->by_objective = side >= f->targets;
  copy_side(f, side, b);
  guess(f, side, out->alpha, x);
  return OK;
}

static PetscErrorCode measure(const stacked *f, int64_t side, const block *b, const block *x, record *r)
{
  const block *truth = &f->stack.e->truth;
  SCRATCH_BLOCK(fitted, f->stack.A->rows, 1);
  SCRATCH_BLOCK(rough, f->stack.L->rows, 1);
  TRY(matrix_multiply(f->stack.A, x, &fitted));
  TRY(matrix_multiply(f->stack.L, x, &rough));
  double sums[4] = {0};
  for (int64_t i = 0; i < b->rows->count; i++) {
    sums[0] += pow(fitted.values[i] - b->values[i], 2);
    sums[2] += pow(fitted.values[i], 2);
  }
  for (int64_t i = 0; i < rough.rows->count; i++) sums[1] += pow(rough.values[i], 2);
  for (int64_t j = 0; truth->width && j < x->rows->count; j++)
    sums[3] += pow(x->values[j] - block_row(truth, j)[min64(side, truth->width - 1)], 2);
  TRY(sum_all(f->head.comm, LENGTH(sums), sums));
  *r = (record){.residual = sums[0], .penalty = sums[1], .fitted = sums[2], .error = sums[3], .solved = true};
  return OK;
}

static PetscErrorCode finish(void *context, const lane *done, const block *x)
{
  stacked *f = context;
  const int64_t side = done->number % f->sides;
  record *r = &f->records[done->number];
  SCRATCH_BLOCK(b, f->stack.A->rows, 1);
  copy_side(f, side, &b);
  TRY(measure(f, side, &b, x, r));
  r->converged = done->converged;
  if (!f->spans || done->job.alpha == 0) return OK;
  return span_add(&f->spans[side], &f->stack, &b, x, fmax(1e-13, 1e-5 * done->job.tol), f->capacity,
                  &r->in_span);
}

/* The index of an alpha, allowing for a grid that was computed again; -1 if it was never a goal. */
static int64_t find_alpha(const stacked *f, double alpha)
{
  for (int64_t i = 0; i < f->alpha_count; i++)
    if (fabs(f->alphas[i] - alpha) <= 1e-12 * alpha) return i;
  return -1;
}

static PetscErrorCode reserve(stacked *f, int64_t alphas)
{
  TRY(PetscRealloc((size_t)(alphas + 1) * sizeof *f->alphas, &f->alphas));
  return PetscRealloc((size_t)(alphas * f->sides + 1) * sizeof *f->records, &f->records);
}

static void enqueue(stacked *f, double alpha)
{
  if (find_alpha(f, alpha) >= 0) return;
  memset(f->records + f->alpha_count * f->sides, 0, (size_t)f->sides * sizeof *f->records);
  f->alphas[f->alpha_count++] = alpha;
}

/* The ends first, then ever finer subdivisions, so that later alphas lie between solved ones. */
static PetscErrorCode enqueue_goal(stacked *f, const fit_goal *goal)
{
  if (!goal->count) return OK;
  TRY(reserve(f, f->alpha_count + goal->count));
  enqueue(f, goal->points[goal->count - 1].alpha);
  enqueue(f, goal->points[0].alpha);
  for (int64_t parts = 2; parts < 2 * goal->count; parts *= 2)
    for (int64_t part = 1; part < parts; part += 2)
      enqueue(f, goal->points[part * goal->count / parts].alpha);
  return OK;
}

static void report_progress(stacked *f, const fit_goal *goal)
{
  const int64_t waiting = f->alpha_count * f->sides - f->lanes.state.finished;
  double left = (double)waiting;
  f->head.error = waiting ? 0 : NAN;
  for (const lane *n = f->lanes.state.lanes; n < f->lanes.state.lanes + MAX_LANES; n++) {
    if (!n->live) continue;
    left -= log(n->error) / log(n->job.tol);
    f->head.error = fmax(f->head.error, n->error);
  }
  if (f->head.error == 0) f->head.error = NAN;
  f->head.progress = goal->count ? fmax(0, 1 - left / (double)(goal->count * f->sides)) : NAN;
  f->head.iterations = f->survey.lanes.state.passes + f->lanes.state.passes;
}

static double pass_seconds(double entries, double vector_entries, int64_t width, int processes)
{
  return 4e-6 * processes +
         (entries * (6e-10 + 2e-10 * (double)width) + 1.5e-9 * vector_entries * (double)width) / processes;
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
    if (f->lanes.state.finished == f->alpha_count * f->sides) TRY(enqueue_goal(f, goal));
    TRY(lanes_run(&f->lanes, &(job_queue){f->alpha_count * f->sides, prepare, finish, f}, passes));
    *finished = f->lanes.state.finished == f->alpha_count * f->sides;
    for (int64_t i = 0; *finished && i < goal->count; i++)
      *finished = find_alpha(f, goal->points[i].alpha) >= 0;
  }
  report_progress(f, goal);
  return OK;
}

/* z^T H z = |A x|^2 + alpha |L x|^2 and z^T (I - H) z = |A x - z|^2 + alpha |L x|^2. The second is the
 * objective, whose error is of second order; so is that of the first, when taken as the rest of |z|^2. */
static void sum_traces(const stacked *f, int64_t index, double *values)
{
  if (f->sides == f->targets) return;
  values[FREEDOM] = values[DOF_SQUARE] = 0;
  for (const record *r = f->records + index * f->sides + f->targets; r < f->records + (index + 1) * f->sides;
       r++) {
    values[FREEDOM] += r->solved && r->converged ? r->residual + f->alphas[index] * r->penalty : NAN;
    values[DOF_SQUARE] += r->solved && r->converged ? r->fitted : NAN;
  }
  values[DOF] = (double)f->head.freedom - values[FREEDOM];
  if (values[DOF] < 0) values[DOF] = 0;
}

static PetscErrorCode evaluate(fit *head, table *t)
{
  const stacked *f = (stacked *)head;
  for (int64_t p = 0; p < t->point_count; p++) {
    const int64_t index = find_alpha(f, t->points[p].alpha);
    double values[QUANTITIES];
    for (int q = 0; q < QUANTITIES; q++) values[q] = NAN;
    if (index >= 0) sum_traces(f, index, values);
    for (int64_t row = 0; row < t->targets; row++) {
      const int64_t side = t->first_target + row;
      const record *r = index < 0 ? NULL : &f->records[index * f->sides + side];
      if (t->values[CONVERGED]) table_row(t, CONVERGED, row)[p] = 0;
      if (!r || !r->solved) continue;
      values[RESIDUAL] = r->residual, values[PENALTY] = r->penalty, values[CONVERGED] = r->converged;
      values[ERROR] = f->stack.e->truth.width ? r->error : NAN;
      values[CHANGE] = values[BEND] = NAN;
      if (r->in_span && f->alpha_count >= 3)
        span_slopes(&f->spans[side], f->alphas[index], &values[CHANGE], &values[BEND]);
      for (quantity q = 0; q < QUANTITIES; q++)
        if (t->values[q] && !isnan(values[q])) table_row(t, q, row)[p] = values[q];
    }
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
  if (side >= f->targets) return OK;
  guess(f, side, out->alpha, x);
  const int64_t index = find_alpha(f, out->alpha);
  const record *r = index < 0 ? NULL : &f->records[index * f->sides + side];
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
  return lanes_solve(
      &f->stack, &f->d,
      &(job_queue){wanted->count, prepare_wanted, keep_wanted, &(expansion){f, wanted, X, converged}});
}

static PetscErrorCode checkpoint(fit *head, store *s)
{
  stacked *f = (stacked *)head;
  TRY(survey_checkpoint(&f->survey, s));
  TRY(lanes_checkpoint(&f->lanes, s));
  TRY(store_shared(s, "sigma_max", &head->sigma_max, sizeof head->sigma_max));
  TRY(store_shared(s, "alpha count", &f->alpha_count, sizeof f->alpha_count));
  TRY(reserve(f, f->alpha_count));
  TRY(store_shared(s, "alphas", f->alphas, (size_t)f->alpha_count * sizeof *f->alphas));
  TRY(store_shared(s, "records", f->records, (size_t)(f->alpha_count * f->sides) * sizeof *f->records));
  TRY(store_shared(s, "capacity", &f->capacity, sizeof f->capacity));
  if (store_reading(s)) FREE(f->spans);
  if (store_reading(s) && f->capacity) NEW(f->spans, f->sides);
  for (int64_t side = 0; f->spans && side < f->sides; side++)
    TRY(span_checkpoint(&f->spans[side], f->stack.A->columns, s));
  head->shared_null = f->stack.facts.shared_null;
  head->iterations = f->survey.lanes.state.passes + f->lanes.state.passes;
  return OK;
}

static PetscErrorCode destroy(fit *head)
{
  stacked *f = (stacked *)head;
  for (int64_t side = 0; f->spans && side < f->sides; side++) span_destroy(&f->spans[side]);
  survey_destroy(&f->survey);
  lanes_destroy(&f->lanes);
  block_destroy(&f->probes);
  TRY(stack_destroy(&f->stack));
  FREE(f->spans);
  FREE(f->alphas);
  FREE(f->records);
  FREE(f);
  return OK;
}

static PetscErrorCode make_probes(const equations *e, const demand *d, block *probes)
{
  const layout *rows = e->A->rows;
  const uint64_t stream = random_stream(d->seed, "stacked traces");
  TRY(block_create(rows, probe_count(rows->size, d), probes));
  if (!probes->width) return OK;
  for (int64_t i = 0; i < rows->count; i++)
    for (int64_t j = 0; j < probes->width; j++)
      block_row(probes, i)[j] = probe_entry(stream, j, probes->width, rows->first + i, rows->size);
  TRY(equations_project(e, probes));
  SCRATCH(double, squares, probes->width);
  TRY(block_dots(probes, probes, squares));
  for (int64_t j = 1; j < probes->width; j++) squares[0] += squares[j];
  if (squares[0] > 0) block_scale(probes, sqrt((double)equations_freedom(e) / squares[0]));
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
  f->head = fit_unstarted(&methods, e, "lsqr");
  f->d = *d;
  TRY(stack_create(e, d, &f->stack));
  f->survey = survey_for(&f->stack, d);
  f->lanes = lanes_for(&f->stack, d);
  TRY(make_probes(e, d, &f->probes));
  f->targets = e->targets;
  f->sides = f->targets + f->probes.width;
  f->capacity = span_capacity(d, e->A->columns->size, e->A->rows->processes, f->sides);
  if (f->capacity) NEW(f->spans, f->sides);
  return OK;
}

/* An outline does not describe L: this takes first differences on an image, and 500 iterations a job. */
static route_cost cost(const tikho_outline *o, const demand *d)
{
  const double m = (double)o->m, n = (double)o->n, each = lane_bytes(m, n, 2 * n, o->processes);
  const int64_t probes = probe_count(o->m, d), sides = o->targets + probes,
                jobs = sides * max64(1, d->points);
  const int64_t width = min64(lanes_within(d->memory / 4, each), jobs);
  const int64_t capacity = span_capacity(d, o->n, o->processes, sides);
  const double full_jobs = capacity == MAX_SPAN ? (double)(sides * MAX_SPAN) / 2 : (double)jobs;
  const double entries = (storage_is_dense(o->storage) ? m * n / 2 : (double)o->nonzeros) + 4 * n;
  const double passes = fmin(500, 10 * n) * (1 + full_jobs / (double)width) + 3 * (double)jobs;
  const double transform_bytes = fmin(d->memory / 8, 16 * n + 48 * n / o->processes);
  return (route_cost){.bytes = (double)(width + 2) * each +
                               (double)sides * span_bytes(o->n, o->processes, capacity) +
                               (8 * m * (double)probes + 80 * n) / o->processes + transform_bytes +
                               (double)jobs * sizeof(record),
                      .seconds = passes * pass_seconds(entries, m + 3 * n, width, o->processes),
                      .grid_rows = o->processes,
                      .grid_columns = 1,
                      .iterations = passes};
}

const route stacked_route = {cost, create};
