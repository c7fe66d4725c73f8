#include "routes/stacked/stacked_lsqr.h"

#include <float.h>

enum { WIDEST = MAX_STACKED_WIDTH };

PetscErrorCode subproblem_create(const stacked_matrix *S, const subproblem_queue *queue, int64_t number,
                                 subproblem *p, subproblem_vectors *v)
{
  *p = (subproblem){number, .max_iterations = S->max_iterations, .error = 1, .least_quotient = INFINITY};
  TRY(block_create(S->A->rows, 1, &v->b));
  TRY(block_create(S->L->rows, 1, &v->d));
  TRY(block_create(S->A->columns, 1, &v->x));
  return queue->prepare(queue->context, p, v);
}

static void subproblem_vectors_destroy(subproblem_vectors *v)
{
  block *blocks[] = {&v->b, &v->d, &v->x};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
}

static PetscErrorCode allocate(stacked_lsqr *l, int64_t width)
{
  const stacked_matrix *S = l->S;
  l->g = (golub_kahan){S->A, S->L, .diagonals = &S->diagonals, .divide = divide_by_symbols, .context = S};
  TRY(block_create(S->A->columns, width, &l->X));
  TRY(block_create(S->A->columns, width, &l->W));
  return golub_kahan_allocate(&l->g, width);
}

void stacked_lsqr_destroy(stacked_lsqr *l)
{
  block_destroy(&l->X);
  block_destroy(&l->W);
  golub_kahan_destroy(&l->g);
}

/* Moves the active columns to the front of narrower blocks. */
static PetscErrorCode narrow(stacked_lsqr *l, int64_t width)
{
  int64_t kept[WIDEST] = {0}, count = 0;
  for (int64_t j = 0; j < l->g.width; j++)
    if (l->columns[j].active) kept[count++] = j;
  for (int64_t j = 0; j < l->g.width; j++) {
    l->columns[j] = j < count ? l->columns[kept[j]] : (lsqr_column){0};
    l->g.columns[j] = j < count ? l->g.columns[kept[j]] : (golub_kahan_column){0};
  }
  l->g.width = width;
  block *blocks[] = {&l->g.Z, &l->g.Z_L, &l->X, &l->g.V, &l->g.T, &l->W, &l->g.U, &l->g.U_L};
  for (int i = 0; i < LENGTH(blocks); i++) {
    block narrower;
    TRY(block_pick_columns(blocks[i], width, kept, &narrower));
    block_replace(blocks[i], &narrower);
  }
  return OK;
}

static PetscErrorCode start_column(stacked_lsqr *l, const subproblem_queue *queue, int64_t j)
{
  const stacked_matrix *S = l->S;
  lsqr_column *c = &l->columns[j];
  subproblem *p = &c->p;
  SCOPED(subproblem_vectors_destroy) subproblem_vectors v = {0};
  *c = (lsqr_column){.active = true};
  TRY(subproblem_create(S, queue, queue->first + l->started++, p, &v));
  l->g.columns[j] = (golub_kahan_column){.alpha = p->alpha, .starting = true};
  TRY(best_preconditioner(S, p->alpha, &l->g.columns[j].preconditioner));

  /* Where the eigenvalue bound can show tol, a large residual must not pass x as exact. */
  const double norm_k = S->known.norm_a + p->alpha * S->known.norm_l;
  const bool strict = eigenvalue_bound(S, p->alpha) * p->tol > 1e3 * DBL_EPSILON * norm_k;
  if (p->rounding == 0) p->rounding = DBL_EPSILON * (strict ? DBL_EPSILON : 16);
  c->norm = l->g.columns[j].preconditioner == UNSCALED ? fmax(S->known.uncentred, sqrt(norm_k)) : 1;

  block_copy_columns(&v.b, 0, 1, &l->g.U, j);
  block_copy_columns(&v.d, 0, 1, &l->g.U_L, j);
  block_copy_columns(&v.x, 0, 1, &l->X, j);
  block_scale(&v.x, -1);
  block *others[] = {&l->g.V, &l->g.T, &l->W}; /* the last two only lose any NaN of an earlier subproblem */
  for (int i = 0; i < LENGTH(others); i++) block_copy_columns(&v.x, 0, 1, others[i], j);
  return OK;
}

static void follow_bidiagonal(lsqr_column *c, const golub_kahan_column *before, bidiagonal_entry next)
{
  if (before->starting) {
    c->recurrence = damped_start(next, 0);
    c->p.residual = next.norm_u;
  } else {
    damped_step(&c->recurrence, before->latest, next);
    c->p.residual *= next.norm_u / sqrt(c->recurrence.pivot);
    c->norm = fmax(c->norm, hypot(before->latest.norm_v, next.norm_u));
  }
  c->p.gradient = fabs(c->recurrence.gradient);
}

/* x is within tol by the eigenvalue bound, or it is exact for a matrix that rounding has changed. */
static void test_convergence(const stacked_matrix *S, lsqr_column *c, const golub_kahan_column *g)
{
  subproblem *p = &c->p;
  if (p->x_norm > p->negligible) p->least_quotient = fmin(p->least_quotient, pow(p->residual / p->x_norm, 2));
  const double gradient = p->gradient * quotient(g->t_norm, g->latest.norm_v);
  const double lowest = eigenvalue_bound(S, p->alpha), noise = p->rounding * c->norm;
  const double allowed = p->measure == ERROR_IN_RESIDUAL ? sqrt(lowest) * p->residual : lowest * p->x_norm;
  const double preconditioned_x = g->preconditioner == UNSCALED ? p->x_norm : sqrt(c->recurrence.x.xx);
  const bool exact = p->gradient <= noise * p->residual || p->residual <= noise * preconditioned_x;
  p->error = gradient < allowed ? gradient / allowed : 1;
  p->converged = isfinite(p->x_norm) && (exact || p->error <= p->tol || p->x_norm < p->negligible);
  c->active = !p->converged && isfinite(gradient) && c->recurrence.steps < p->max_iterations;
}

/* w <- v - carry w, then the next v, and then x <- x + stride w. */
static PetscErrorCode step(stacked_lsqr *l, const subproblem_queue *queue)
{
  const int64_t width = l->g.width;
  golub_kahan_column before[WIDEST];
  double of_v[WIDEST] = {0}, of_w[WIDEST] = {0}, strides[WIDEST] = {0}, ones[WIDEST] = {0}, squares[WIDEST];
  for (int64_t j = 0; j < width; j++) {
    before[j] = l->g.columns[j];
    of_v[j] = quotient(1, before[j].latest.norm_v);
    of_w[j] = l->columns[j].active ? -l->columns[j].recurrence.carry : 0;
  }
  block_combine(of_v, &l->g.V, of_w, &l->W, squares);
  TRY(golub_kahan_step(&l->g));
  l->S->passes++;
  for (int64_t j = 0; j < width; j++) {
    if (!l->columns[j].active) continue;
    follow_bidiagonal(&l->columns[j], &before[j], l->g.columns[j].latest);
    strides[j] = l->columns[j].recurrence.stride;
    ones[j] = 1;
  }
  block_combine(strides, &l->W, ones, &l->X, squares);
  TRY(sum_all(matrix_comm(l->S->A), width, squares));
  for (int64_t j = 0; j < width; j++) {
    if (!l->columns[j].active) continue;
    l->columns[j].p.x_norm = sqrt(squares[j]);
    test_convergence(l->S, &l->columns[j], &l->g.columns[j]);
    if (l->columns[j].active) continue;
    SCOPED(subproblem_vectors_destroy) subproblem_vectors solved = {0};
    TRY(block_columns(&l->X, j, 1, &solved.x));
    TRY(queue->finish(queue->context, &l->columns[j].p, &solved));
    l->g.columns[j] = (golub_kahan_column){0};
    l->finished++;
  }
  return OK;
}

PetscErrorCode stacked_lsqr_advance(stacked_lsqr *l, const subproblem_queue *queue, int64_t passes)
{
  const int64_t count = queue->end - queue->first;
  for (; passes > 0 && l->finished < count; passes--) {
    int64_t width = 1;
    while (width < l->started - l->finished || width < min64(l->S->max_width, count - l->finished))
      width *= 2;
    if (!l->g.width) TRY(allocate(l, width));
    if (width < l->g.width) TRY(narrow(l, width));
    for (int64_t j = 0; j < l->g.width && l->started < count; j++)
      if (!l->columns[j].active) TRY(start_column(l, queue, j));
    TRY(step(l, queue));
  }
  if (l->finished == count) stacked_lsqr_destroy(l);
  return OK;
}

double stacked_lsqr_progress(const stacked_lsqr *l, double *error)
{
  double done = 0;
  *error = NAN;
  for (const lsqr_column *c = l->columns; c < l->columns + WIDEST; c++) {
    if (!c->active) continue;
    done += log(c->p.error) / log(c->p.tol);
    *error = fmax(*error, c->p.error);
  }
  return done;
}

/* Format 1 has the scalars of Paige and Saunders' rotations. */
static PetscErrorCode read_first_format(stacked_lsqr *l, store *file)
{
  struct {
    int64_t width, started, finished, passes;
    struct first_column {
      double alpha, tol;
      bool by_residual;
      double negligible, rounding;
      int64_t max_iterations;
      preconditioner preconditioner;
      int64_t number, passes;
      bool active, converged;
      double x_norm, error, least_quotient, norm_v, u_scale, rho_bar, phi_bar, carry, norm;
    } columns[WIDEST];
  } old;
  TRY(store_shared(file, "lanes", &old, sizeof old));
  l->started = old.started;
  l->finished = old.finished;
  l->S->passes += old.passes;
  for (int64_t j = 0; j < l->g.width; j++) {
    const struct first_column c = old.columns[j];
    if (!c.active) continue;
    const error_measure measure = c.by_residual ? ERROR_IN_RESIDUAL : ERROR_IN_X;
    l->columns[j] = (lsqr_column){
        {c.number, c.alpha, c.tol, measure, .negligible = c.negligible, c.rounding, c.max_iterations,
         .error = c.error, .residual = c.phi_bar, .least_quotient = c.least_quotient},
        true,
        {0, c.passes - 1, c.rho_bar * c.phi_bar, .carry = c.carry, c.rho_bar * c.rho_bar},
        c.norm};
    l->g.columns[j] =
        (golub_kahan_column){{.norm_v = c.norm_v}, c.u_scale, .alpha = c.alpha, c.preconditioner};
  }
  return OK;
}

PetscErrorCode stacked_lsqr_checkpoint(void *lsqr, store *file)
{
  stacked_lsqr *l = lsqr;
  int64_t width = l->g.width;
  TRY(store_shared(file, "lane count", &width, sizeof width));
  if (store_reading(file) && width) TRY(allocate(l, width));
  if (store_version(file) == 1) {
    TRY(read_first_format(l, file));
  } else {
    TRY(store_shared(file, "passes", &l->S->passes, sizeof l->S->passes));
    TRY(store_shared(file, "subproblems", &l->started,
                     offsetof(stacked_lsqr, g) - offsetof(stacked_lsqr, started)));
    TRY(store_shared(file, "columns", l->g.columns, (size_t)width * sizeof *l->g.columns));
  }
  block *blocks[] = {&l->X, &l->g.V, &l->g.T, &l->W, &l->g.U, &l->g.U_L};
  for (int i = 0; width && i < LENGTH(blocks); i++) TRY(store_block(file, "lane vectors", blocks[i]));
  return OK;
}

PetscErrorCode stacked_lsqr_solve(stacked_matrix *S, const subproblem_queue *queue)
{
  const int64_t count = queue->end - queue->first;
  SCOPED(stacked_lsqr_destroy) stacked_lsqr l = {.S = S};
  OPEN_SECTION(solving, S->d->monitor, queue->name, queue->key, queue->name ? stacked_lsqr_checkpoint : NULL,
               .state = &l);
  while (l.finished < count) {
    TRY(stacked_lsqr_advance(&l, queue, 1));
    const double done = (double)l.finished + stacked_lsqr_progress(&l, &(double){0});
    TRY(monitor_step(S->d->monitor, S->passes, done / (double)count));
  }
  return OK;
}
