/* One Krylov space for every alpha, with differences on a box as the penalty. The targets and the probes
 * share it. It declines where the stacked route does better, or cannot be replaced: at its start, or when its
 * basis is full. */
#include "fit/recovery.h"
#include "parallel/random.h"
#include "routes/krylov/band_solve.h"
#include "routes/machine.h"
#include "routes/refine.h"

enum {
  WARM_UP = 4,         /* steps that estimate sigma_max */
  LONGEST_AXIS = 1024, /* the least eigenvalue of second differences then still differs from zero */
  USUAL_SIZE = 256,    /* of the basis, for the plan */
};
/* Above this alignment, the cosine transform makes the stacked route's solves short. */
static const double most_alignment = 0.8;
static const double trace_tolerance = 1e-4; /* far below the scatter of the probes */

typedef struct {
  fit head;
  const equations *e;
  demand d;
  separable_form form;
  block_space space;
  int64_t review; /* the step at which a goal that may move is handed back */
  recovered_spectrum model;
  int64_t model_steps, model_target;
} krylov;

/* ---- Sizes ---- */

static double vector_bytes(const tikho_outline *o)
{
  return sizeof(double) * ceil((double)o->n / o->processes);
}

/* Beside the basis: the blocks of a step, the null space, the transform and the solutions along a path. */
static double work_bytes(const tikho_outline *o)
{
  const double data = sizeof(double) * ceil((double)o->m / o->processes);
  return MAX_NARROW * (8 * vector_bytes(o) + 3 * data) + cosine_bytes(o->shape, o->processes);
}

/* Keeping k vectors orthogonal takes 2 n k^2 flops, in products too narrow for the machine's full speed. That
 * may take as long as half of a usual search on the stacked route. */
static int64_t most_vectors(const tikho_outline *o, const demand *d)
{
  const double passes = 2500, seconds = passes * machine_pass_seconds(o, MAX_NARROW);
  const double in_time = sqrt(seconds * machine.flops / 4 * o->processes / (2 * (double)o->n));
  const double room = ledger_allowance(ledger_holding(d->memory, work_bytes(o)), FOR_BASIS) / vector_bytes(o);
  return (int64_t)fmin(fmin(in_time, room - SPACE_PANEL), (double)o->n);
}

static tikho_outline outline_of(const equations *e)
{
  tikho_outline o = matrix_outline(e->A);
  o.targets = e->B.width;
  memcpy(o.shape, e->shape, sizeof o.shape);
  return o;
}

static bool has_room(const tikho_outline *o, const demand *d)
{
  const int64_t longest = max64(o->shape[0], max64(o->shape[1], o->shape[2]));
  return o->targets + PATH_PROBES <= MAX_NARROW && longest <= LONGEST_AXIS && isfinite(work_bytes(o)) &&
         most_vectors(o, d) >= min64(USUAL_SIZE, o->n);
}

/* ---- The iteration ---- */

/* The columns of B come first, and then the probes. */
static PetscErrorCode starting_vector(const krylov *f, int64_t column, block *b)
{
  const int64_t probe = column - f->e->B.width;
  if (probe < 0) block_copy_columns(&f->e->B, column, 1, b, 0);
  if (probe < 0) return OK;
  random_fill(b, random_sign, random_stream(f->d.seed, "paths"), probe);
  return equations_project(f->e, b);
}

static PetscErrorCode start_space(krylov *f)
{
  SCRATCH_BLOCK(vectors, f->e->A->rows, f->e->B.width + PATH_PROBES);
  SCRATCH_BLOCK(b, f->e->A->rows, 1);
  for (int64_t j = 0; j < vectors.width; j++) {
    TRY(starting_vector(f, j, &b));
    block_copy_columns(&b, 0, 1, &vectors, j);
  }
  f->head.unpenalised = f->form.free_basis.width;
  return space_start(&f->form, &vectors, &f->space);
}

static PetscErrorCode warm_up(krylov *f)
{
  const tikho_outline o = outline_of(f->e);
  bool suits = f->e->L && !f->e->prior.values && has_room(&o, &f->d);
  double alignment = 1;
  if (suits) TRY(separable_form_create(f->e, &f->form, &suits));
  if (suits) TRY(separable_form_alignment(&f->form, &alignment));
  f->head.declined = alignment > most_alignment;
  if (f->head.declined) return OK;
  TRY(start_space(f));
  while (f->space.steps < WARM_UP) TRY(space_step(&f->space));
  f->head.sigma_max = f->space.largest;
  f->head.declined = f->head.sigma_max == 0;
  return OK;
}

/* A bound on the relative error of L x. */
static double target_error(band_norms n, double alpha)
{
  return n.gradient == 0 ? 0 : sqrt(n.gradient / n.penalty) / alpha;
}

/* A probe's objective, which estimates m - dof, is within gradient / alpha of its limit. */
static double worst_error(const krylov *f, const band_norms *norms, double alpha)
{
  double worst = 0;
  for (int64_t j = 0; j < f->space.width; j++) {
    const band_norms n = norms[j];
    const double objective = n.residual + alpha * n.penalty, size = fmin(objective, n.data - objective);
    const double in_trace =
        j < f->e->B.width ? INFINITY : sqrt(n.gradient / (alpha * trace_tolerance * size));
    worst = fmax(worst, fmin(target_error(n, alpha), f->d.tol * in_trace));
  }
  return worst;
}

/* The error falls as alpha grows, so only the least is watched. Least squares is never reached. */
static PetscErrorCode iterate_towards(krylov *f, const fit_goal *goal, bool *finished)
{
  block_space *s = &f->space;
  const tikho_outline o = outline_of(f->e);
  double alpha = INFINITY;
  for (int64_t i = 0; i < goal->count; i++) alpha = fmin(alpha, goal->points[i].alpha);
  if (f->review <= s->steps) f->review = s->steps + s->steps / 2 + WARM_UP;
  const int64_t limit =
      min64(f->d.max_iterations ? f->d.max_iterations : INT64_MAX, goal->final ? INT64_MAX : f->review);
  const double half_second = 0.5 / machine_pass_seconds(&o, s->width);
  const int64_t pause = s->steps + 1 + min64((int64_t)half_second, min64(s->steps / 16, POLL_STEPS));
  for (;;) {
    band_norms norms[MAX_NARROW];
    if (alpha > 0) TRY(band_solve(s, alpha, norms, NULL));
    f->head.error = alpha > 0 ? worst_error(f, norms, alpha) : 1;
    TRY(broadcast_bytes(f->head.comm, &f->head.error, sizeof f->head.error));
    f->head.progress = fmin(1, fmax(0, log(f->head.error) / log(f->d.tol)));
    *finished = f->head.error <= f->d.tol || s->steps >= limit;
    f->head.declined = !*finished && space_size(s) >= most_vectors(&o, &f->d);
    *finished |= f->head.declined;
    if (*finished || s->steps == pause) return OK;
    TRY(space_step(s));
  }
}

static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  krylov *f = (krylov *)head;
  if (head->sigma_max == 0 && !head->declined) TRY(warm_up(f));
  *finished = true;
  if (goal->count && head->sigma_max > 0) TRY(iterate_towards(f, goal, finished));
  head->iterations = f->space.steps;
  return OK;
}

/* ---- Results ---- */

static double dimension_of(const krylov *f)
{
  return (double)(f->head.freedom - f->head.unpenalised);
}

/* z^T (I - H) z is a probe's objective (Hutchinson, 1989). */
static double freedom_of(const krylov *f, const band_norms *norms, double alpha)
{
  double objective = 0, data = 0;
  for (int64_t j = f->e->B.width; j < f->space.width; j++) {
    objective += norms[j].residual + alpha * norms[j].penalty;
    data += norms[j].data;
  }
  return data > 0 ? dimension_of(f) * objective / data : 0;
}

/* The SVD of B would cost as much as the iteration. Its spectrum is recovered from solves instead, two a
 * decade, down to far below the size of its latest entries. */
static PetscErrorCode recover_model(krylov *f, int64_t target)
{
  enum { MOST_POINTS = 50 };
  const block_space *s = &f->space;
  double latest = 0;
  for (int64_t j = 0; j < s->width; j++) latest = fmax(latest, s->band[space_size(s) + j][0]);
  tikho_point points[MOST_POINTS];
  int count = 0;
  double alpha = 100 * pow(f->head.sigma_max, 2);
  while (count < MOST_POINTS && alpha > 1e-5 * latest * latest) {
    points[count++] = (tikho_point){alpha, TIKHO_UNSET, TIKHO_UNSET};
    alpha /= sqrt(10);
  }
  SCOPED(table_destroy) table t = {0};
  TRY(table_create(SET(RESIDUAL) | SET(PENALTY) | SET(FREEDOM) | SET(CONVERGED), target, 1, count, points,
                   &t));
  for (int i = 0; i < count; i++) {
    band_norms norms[MAX_NARROW];
    TRY(band_solve(s, points[i].alpha, norms, NULL));
    t.values[RESIDUAL][i] = norms[target].residual;
    t.values[PENALTY][i] = norms[target].penalty;
    t.values[FREEDOM][i] = freedom_of(f, norms, points[i].alpha);
    t.values[CONVERGED][i] = 1;
  }
  TRY(spectrum_recover(&t, 0, dimension_of(f), &f->model));
  return recovered_share(f->head.comm, &f->model);
}

static PetscErrorCode describe(fit *head, int64_t first, int64_t count, spectrum *out)
{
  (void)count;
  krylov *f = (krylov *)head;
  if (f->model_steps != f->space.steps || f->model_target != first) TRY(recover_model(f, first));
  f->model_steps = f->space.steps;
  f->model_target = first;
  *out = f->model.model;
  return OK;
}

/* Below the first point at which no target has converged, the model's estimates stand. */
static PetscErrorCode evaluate(fit *head, table *t)
{
  const krylov *f = (krylov *)head;
  double unconverged = 0;
  for (int64_t i = 0; i < t->point_count; i++) {
    const double alpha = t->points[i].alpha;
    const bool solved = alpha > unconverged;
    band_norms norms[MAX_NARROW];
    if (solved) TRY(band_solve(&f->space, alpha, norms, NULL));
    bool any = false;
    for (int64_t row = 0; row < t->targets; row++) {
      const band_norms *own = &norms[t->first_target + row];
      const bool converged = solved && target_error(*own, alpha) <= f->d.tol;
      any |= converged;
      if (t->values[CONVERGED]) table_row(t, CONVERGED, row)[i] = converged;
      if (solved && t->values[RESIDUAL]) table_row(t, RESIDUAL, row)[i] = own->residual;
      if (solved && t->values[PENALTY]) table_row(t, PENALTY, row)[i] = own->penalty;
    }
    if (!any) unconverged = fmax(unconverged, alpha);
  }
  const int64_t size = t->targets * t->point_count * (int64_t)sizeof(double);
  return t->values[CONVERGED] ? broadcast_bytes(head->comm, t->values[CONVERGED], size) : OK;
}

/* The pairs name starting vectors, and B has a column for each pair. Least squares stands as a tiny alpha. */
static PetscErrorCode form_solutions(const krylov *f, const selection *wanted, const block *B, block *X,
                                     bool *converged)
{
  const block_space *s = &f->space;
  const int64_t size = space_size(s);
  SCRATCH(double, all, size * s->width);
  SCRATCH(double, picked, size * wanted->count);
  for (int64_t j = 0; j < wanted->count; j++) {
    const double alpha = wanted->points[j].alpha;
    band_norms norms[MAX_NARROW];
    TRY(band_solve(s, fmax(alpha, 1e-28 * pow(f->head.sigma_max, 2)), norms, all));
    for (int64_t k = 0; k < size; k++) picked[k * wanted->count + j] = all[k * s->width + wanted->targets[j]];
    converged[j] = alpha > 0 && target_error(norms[wanted->targets[j]], alpha) <= f->d.tol;
  }
  TRY(broadcast_bytes(f->head.comm, converged, wanted->count * (int64_t)sizeof *converged));
  TRY(space_lift(s, picked, X));
  return narrow_add_outer(1, &f->form.free_basis, &f->form.free_image, B, X);
}

/* After the sweep, no route takes over from a full basis, so what that leaves open is solved by itself. */
static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  const krylov *f = (krylov *)head;
  if (!wanted->count) return OK;
  EMPTY_BLOCK(B);
  TRY(block_pick_columns(&f->e->B, wanted->count, wanted->targets, &B));
  TRY(form_solutions(f, wanted, &B, X, converged));
  if (!head->declined) return OK;
  SCRATCH(bool, open, wanted->count);
  for (int64_t j = 0; j < wanted->count; j++) open[j] = !converged[j];
  return refine_solutions(f->e, &f->d, &f->e->B, wanted, open, X, converged);
}

static PetscErrorCode path(fit *head, int64_t side, int64_t count, const tikho_point *points, block *b,
                           block *X)
{
  const krylov *f = (krylov *)head;
  const int64_t column = side >= 0 ? side : f->e->B.width - 1 - side;
  SCRATCH(int64_t, columns, count);
  SCRATCH(bool, converged, count);
  EMPTY_BLOCK(B);
  TRY(starting_vector(f, column, b));
  TRY(block_pick_columns(b, count, columns, &B));
  for (int64_t j = 0; j < count; j++) columns[j] = column;
  return form_solutions(f, &(selection){count, columns, points}, &B, X, converged);
}

/* ---- The fit ---- */

static PetscErrorCode checkpoint(fit *head, store *file)
{
  krylov *f = (krylov *)head;
  TRY(store_shared(file, "sigma_max", &head->sigma_max, sizeof head->sigma_max));
  if (head->sigma_max == 0) return OK;
  if (store_reading(file)) TRY(separable_form_create(f->e, &f->form, &(bool){0}));
  TRY(separable_form_checkpoint(&f->form, file));
  if (store_reading(file)) TRY(start_space(f));
  TRY(store_shared(file, "review", &f->review, sizeof f->review));
  TRY(space_checkpoint(&f->space, file));
  head->iterations = f->space.steps;
  return OK;
}

static PetscErrorCode destroy(fit *head)
{
  krylov *f = (krylov *)head;
  space_destroy(&f->space);
  separable_form_destroy(&f->form);
  return PetscFree(f);
}

static PetscErrorCode create(const equations *e, const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .describe = describe,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .path = path,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  krylov *f;
  NEW(f, 1);
  *out = &f->head;
  f->head = fit_unstarted(&krylov_route, &methods, e);
  f->e = e;
  f->d = *d;
  return OK;
}

static route_cost cost(const tikho_outline *o, const demand *d)
{
  if (!has_room(o, d)) return (route_cost){.bytes = INFINITY};
  const double work = work_bytes(o), steps = USUAL_SIZE;
  return (route_cost){.bytes = work + fmin(USUAL_SIZE, (double)o->n) * vector_bytes(o),
                      .kept = work + (double)(most_vectors(o, d) + SPACE_PANEL) * vector_bytes(o),
                      .seconds = steps * machine_pass_seconds(o, o->targets + PATH_PROBES),
                      .grid_rows = o->processes,
                      .grid_columns = 1,
                      .iterations = steps};
}

const route krylov_route = {"krylov", "lsqr", PENALTY_MATRIX | SPECTRUM | PATHS, cost, create};
