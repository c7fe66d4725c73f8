/* The route by sparse factorisation. Each alpha takes a Cholesky factor of A^T A + alpha L^T L, and each
 * process factors alphas of its own. The solutions then go back to the equations' layouts to be measured, as
 * on the stacked route. An iteration here is one alpha. */
#include "routes/factor/factor.h"

#include "routes/factor/dealt_columns.h"
#include "routes/refine.h"
#include "routes/stacked/measurements.h"

#include <float.h>

enum {
  WIDTH = 16,       /* the most right-hand sides that a process solves at once */
  USUAL_POINTS = 20 /* that an automatic search visits */
};
static const double margin = 1e-3; /* solutions are refined to this fraction of the tolerance */

/* What is known at one alpha, beside the measurements. */
typedef struct {
  double dof, freedom; /* exact, or NaN */
  block X;             /* the solutions of the first right-hand sides, if there was room to keep them */
  double *left_out;    /* under leave-one-out: the two sums of the method `left_out`, for each target */
} factored_point;

typedef struct {
  fit head;
  demand d;
  stacked_matrix S;
  measurements found;
  normal_equations *N;    /* NULL if it is too large */
  bool analysed;          /* N is as it will stay */
  int64_t count;          /* of the measurements' alphas, the first are done */
  factored_point *points; /* one for each of those */
} factor_fit;

normal_equations *factorisation_of(const fit *f)
{
  return fit_offers(f, FACTOR) ? ((const factor_fit *)f)->N : NULL;
}

static bool wants_traces(const demand *d)
{
  return d->quantities & TRACES;
}

static bool leaves_out(const demand *d)
{
  return d->quantities & SET(LOO);
}

static normal_work work_of(const tikho_outline *o, const demand *d)
{
  const double points = isnan(d->least_alpha) ? USUAL_POINTS : (double)d->points;
  const double rounds = ceil(points / (isnan(d->least_alpha) ? fmin(2, o->processes) : o->processes));
  const double sides = (double)(o->targets + trace_probe_count(o->m, d));
  return (normal_work){1, rounds, wants_traces(d) ? rounds : 0, rounds * (2 + sides),
                       leaves_out(d) ? rounds : 0};
}

/* The targets, and the probes of the paths. */
static int64_t kept_sides(const tikho_outline *o, const demand *d)
{
  return o->targets + (d->quantities & SET(RISK) ? path_probe_count(o->m, d) : 0);
}

static double kept_bytes(const tikho_outline *o, const demand *d)
{
  return sizeof(double) * ceil((double)o->n / o->processes) * (double)kept_sides(o, d);
}

static tikho_outline outline_of(const factor_fit *f)
{
  tikho_outline o = f->S.outline;
  o.targets = f->S.e->targets;
  return o;
}

/* ---- One process's work ---- */

/* What the solver of a column tells the others. */
typedef struct {
  double converged, change, bend;
} column_notes;

/* z = -alpha dx/dalpha solves K z = alpha L^T L x. */
static PetscErrorCode differentiate(const normal_equations *N, double alpha, const block *X,
                                    column_notes *notes)
{
  EMPTY_BLOCK(Lx);
  EMPTY_BLOCK(Z);
  EMPTY_BLOCK(Lz);
  double change[WIDTH], bend[WIDTH];
  TRY(normal_apply(N, 1, PLAIN, X, &Lx));
  TRY(normal_apply(N, 1, TRANSPOSED, &Lx, &Z));
  block_scale(&Z, alpha);
  TRY(normal_solve(N, &Z));
  TRY(normal_apply(N, 1, PLAIN, &Z, &Lz));
  block_local_dots(&Lz, &Lz, change);
  block_local_dots(&Lx, &Lz, bend);
  for (int64_t j = 0; j < X->width; j++) {
    notes[j].change = change[j];
    notes[j].bend = bend[j];
  }
  return OK;
}

/* Solves columns [first, first + count) of B, which share an alpha. If K is singular, they stay zero. */
static PetscErrorCode solve_run(const factor_fit *f, double alpha, const block *B, int64_t first,
                                int64_t count, block *X, column_notes *notes)
{
  bool definite;
  double errors[WIDTH];
  EMPTY_BLOCK(sides);
  EMPTY_BLOCK(solved);
  TRY(normal_factor(f->N, &alpha, &definite));
  for (int64_t j = 0; j < count; j++) notes[j] = (column_notes){0, NAN, NAN};
  if (!definite) return OK;
  TRY(block_columns(B, first, count, &sides));
  /* A correction leaves an error that is smaller than itself by about the factor's. */
  const double last_correction = f->d.tol * fmax(margin, fmin(1, margin / (10 * f->N->error)));
  TRY(normal_minimise(f->N, &sides, last_correction, &solved, errors));
  block_copy_columns(&solved, 0, count, X, first);
  for (int64_t j = 0; j < count; j++) notes[j].converged = errors[j] <= f->d.tol;
  return f->d.quantities & (SET(CHANGE) | SET(BEND)) ? differentiate(f->N, alpha, &solved, notes) : OK;
}

/* tr(K^-1 A^T A) + alpha tr(K^-1 L^T L) = n. The smaller term is the
 * more accurate, and how far the two miss n shows their error. */
static PetscErrorCode find_traces(const factor_fit *f, double alpha, double *dof, double *freedom)
{
  const double n = (double)f->N->columns->size, space = (double)f->head.freedom;
  double of_data, of_penalty;
  bool definite;
  TRY(normal_factor(f->N, &alpha, &definite));
  *dof = *freedom = NAN;
  if (!definite) return OK;
  TRY(normal_trace(f->N, 0, &of_data));
  TRY(normal_trace(f->N, 1, &of_penalty));
  of_penalty *= alpha;
  const bool nearly_all = of_penalty < of_data;
  *dof = nearly_all ? n - of_penalty : of_data;
  *freedom = nearly_all ? space - n + of_penalty : space - of_data;
  const double error = fabs(of_data + of_penalty - n) + DBL_EPSILON * n;
  if (space < n && *freedom < 100 * error) *freedom = NAN;
  return OK;
}

/* ---- All processes together ---- */

/* Makes X for the columns of B, each at its alpha. No process may be dealt more than WIDTH. */
static PetscErrorCode solve_dealt(const factor_fit *f, const block *B, const double *alphas,
                                  const layout *deal, block *X, column_notes *notes)
{
  EMPTY_BLOCK(sides);
  SCRATCH_BLOCK(solved, f->N->columns, deal->count);
  TRY(columns_deal(B, deal, f->N->rows, &sides));
  TRY(PetscArrayzero(notes, deal->size));
  const double *own = alphas + deal->first;
  for (int64_t first = 0, end = 0; first < deal->count; first = end) {
    while (end < deal->count && own[end] == own[first]) end++;
    TRY(solve_run(f, own[first], &sides, first, end - first, &solved, notes + deal->first + first));
  }
  TRY(sum_all(deal->comm, 3 * deal->size, (double *)notes));
  return columns_return(&solved, deal, f->S.A->columns, X);
}

/* Makes a column of slacks for each of the next `count` alphas. */
static PetscErrorCode find_slacks(const factor_fit *f, int64_t count, block *slacks)
{
  const layout *rows = f->S.A->rows;
  COUNTED_LAYOUT(deal, rows->comm, rows->process < count);
  EMPTY_BLOCK(own);
  bool definite = false;
  if (deal->count) TRY(normal_factor(f->N, &f->found.alphas[f->count + rows->process], &definite));
  TRY(definite ? normal_slacks(f->N, &own) : block_create(f->N->rows, deal->count, &own));
  if (!definite) block_fill(&own, NAN);
  return columns_return(&own, deal, rows, slacks);
}

/* Refitting without row i divides its residual by its slack (Allen, 1974). */
static PetscErrorCode sum_left_out(const equations *e, int64_t target, const block *x, const block *slacks,
                                   int64_t column, double sums[2])
{
  EMPTY_BLOCK(fitted);
  TRY(matrix_product(e->A, PLAIN, x, &fitted));
  sums[0] = sums[1] = 0;
  for (int64_t i = 0; i < fitted.rows->count; i++) {
    const double slack = block_row(slacks, i)[column], root = e->row_scale ? e->row_scale[i] : 1;
    if (slack == 0 || root == 0) continue;
    const double term = pow((block_row(&e->B, i)[target] - fitted.values[i]) / slack, 2);
    sums[0] += term;
    sums[1] += pow(term / root, 2);
  }
  return sum_all(fitted.rows->comm, 2, sums);
}

/* Measures `width` right-hand sides from `first`, at each of the next `count` alphas. */
static PetscErrorCode measure_sides(factor_fit *f, int64_t count, const block *slacks, int64_t first,
                                    int64_t width)
{
  COUNTED_LAYOUT(deal, f->head.comm, f->S.A->rows->process < count ? width : 0);
  SCRATCH(double, alphas, deal->size);
  SCRATCH(column_notes, notes, deal->size);
  SCRATCH_BLOCK(B, f->S.A->rows, deal->size);
  SCRATCH_BLOCK(b, f->S.A->rows, 1);
  EMPTY_BLOCK(X);
  for (int64_t j = 0; j < deal->size; j++) {
    alphas[j] = f->found.alphas[f->count + j / width];
    measurements_side(&f->found, first + j % width, &b);
    block_copy_columns(&b, 0, 1, &B, j);
  }
  TRY(solve_dealt(f, &B, alphas, deal, &X, notes));
  for (int64_t j = 0; j < deal->size; j++) {
    const int64_t index = f->count + j / width, side = first + j % width;
    const subproblem p = {index * f->found.sides + side, alphas[j], .converged = notes[j].converged > 0};
    EMPTY_BLOCK(x);
    TRY(block_columns(&X, j, 1, &x));
    TRY(measurements_take(&f->found, &p, &(subproblem_vectors){.x = x}));
    measurement *m = &f->found.items[p.number];
    m->change = notes[j].change;
    m->bend = notes[j].bend;
    if (slacks->width && side < f->S.e->targets)
      TRY(sum_left_out(f->S.e, side, &x, slacks, j / width, f->points[index].left_out + 2 * side));
    m->kept = side < f->points[index].X.width;
    if (m->kept) block_copy_columns(&x, 0, 1, &f->points[index].X, side);
  }
  return OK;
}

/* The next alphas, one for each process. */
static PetscErrorCode take_round(factor_fit *f)
{
  const layout *columns = f->S.A->columns;
  const tikho_outline o = outline_of(f);
  const int64_t count = min64(columns->processes, f->found.alpha_count - f->count);
  TRY(PetscRealloc((size_t)(f->count + count) * sizeof *f->points, &f->points));
  for (int64_t i = f->count; i < f->count + count; i++) {
    f->points[i] = (factored_point){.dof = NAN, .freedom = NAN};
    const bool room = (double)(i + 1) * kept_bytes(&o, &f->d) <= ledger_allowance(f->d.memory, FOR_BASIS);
    TRY(block_create(columns, room ? kept_sides(&o, &f->d) : 0, &f->points[i].X));
    if (!room) f->head.offers &= ~PATHS;
    if (leaves_out(&f->d)) NEW(f->points[i].left_out, 2 * o.targets);
  }
  EMPTY_BLOCK(slacks);
  if (f->N && leaves_out(&f->d)) TRY(find_slacks(f, count, &slacks));
  for (int64_t first = 0; f->N && first < f->found.sides; first += WIDTH)
    TRY(measure_sides(f, count, &slacks, first, min64(WIDTH, f->found.sides - first)));
  if (f->N && wants_traces(&f->d)) {
    SCRATCH(double, sums, 2 * count);
    const int64_t own = columns->process;
    if (own < count) TRY(find_traces(f, f->found.alphas[f->count + own], &sums[own], &sums[count + own]));
    TRY(sum_all(f->head.comm, 2 * count, sums));
    for (int64_t i = 0; i < count; i++) {
      f->points[f->count + i].dof = sums[i];
      f->points[f->count + i].freedom = sums[count + i];
    }
  }
  f->count += count;
  return OK;
}

/* ---- The start ---- */

static PetscErrorCode analyse(factor_fit *f)
{
  const equations *e = f->S.e;
  const tikho_outline o = outline_of(f);
  const normal_cost limit = {ledger_allowance(f->d.memory, FOR_FACTOR),
                             f->d.most_seconds > 0 ? f->d.most_seconds : INFINITY};
  /* Light rows are lost in A^T A, and on trial there is another route at hand that keeps them. */
  const bool passed_over = e->prior.values || (f->d.most_seconds > 0 && has_uneven_rows(&e->scales));
  if (!f->analysed && !passed_over) TRY(normal_create_for(e, work_of(&o, &f->d), limit, &f->N));
  f->analysed = true;
  if (f->N || f->d.automatic) return OK;
  if (e->L && !matrix_has_sparse_rows(e->L))
    return refuse("the method factor needs the entries of the penalty; use lsqr");
  if (e->reflectors.values)
    return refuse(
        "the method factor cannot fit an intercept or covariates to rows that differ so much in size "
        "or weight; use svd or lsqr");
  return refuse(
      "the method factor needs more than the %.0f MiB that each process has for a factor, since each "
      "holds a whole one; give each more memory, or use lsqr",
      limit.bytes / 0x1p20);
}

/* Tries K at the least alpha that is named; or else where both terms have one norm, around which an automatic
 * grid is laid out. */
static PetscErrorCode start(factor_fit *f)
{
  TRY(analyse(f));
  double norm_a = 0, norm_l = 1;
  const bool automatic = isnan(f->d.least_alpha);
  const uint64_t stream = random_stream(f->d.seed, "stack");
  if (f->N && automatic) TRY(squared_spectral_norm(&f->S, f->S.A, stream, &norm_a));
  if (f->N && automatic) TRY(squared_spectral_norm(&f->S, f->S.L, stream, &norm_l));
  const double balance = norm_a > 0 ? norm_a / norm_l : 1, alpha = automatic ? balance : f->d.least_alpha;
  bool definite = false;
  if (f->N && is_first_process(f->head.comm)) TRY(normal_factor(f->N, &alpha, &definite));
  TRY(broadcast_bytes(f->head.comm, &definite, sizeof definite));
  if (!definite && !f->d.automatic)
    return refuse("the method factor cannot solve this problem, since A^T A + alpha L^T L is singular to "
                  "rounding%s; use svd or lsqr",
                  automatic ? "" : " at the least alpha");
  f->head.declined = !definite;
  f->head.sigma_max = sqrt(10 * balance);
  return OK;
}

static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  factor_fit *f = (factor_fit *)head;
  const bool started = head->sigma_max > 0;
  TRY(started ? analyse(f) : start(f));
  if (f->count == f->found.alpha_count) TRY(measurements_enqueue(&f->found, goal));
  if (started && f->count < f->found.alpha_count) TRY(take_round(f));
  if (f->count == f->found.alpha_count) TRY(measurements_enqueue(&f->found, goal));
  const int64_t left = f->found.alpha_count - f->count;
  *finished = !left;
  head->progress = goal->count ? fmax(0, 1 - (double)left / (double)goal->count) : NAN;
  head->iterations = f->count;
  return OK;
}

/* ---- Results ---- */

static const factored_point *point_of(const factor_fit *f, const measurement *m)
{
  return &f->points[(m - f->found.items) / f->found.sides];
}

/* Only the sum of the squared filters is left to the probes. They err on it much as on dof, which is known.
 */
static PetscErrorCode evaluate(fit *head, table *t)
{
  const factor_fit *f = (factor_fit *)head;
  measurements_evaluate(&f->found, t);
  for (int64_t row = 0; row < t->targets; row++)
    for (int64_t i = 0; i < t->point_count; i++) {
      const measurement *m = measurements_find(&f->found, t->points[i].alpha, t->first_target + row);
      if (!m) continue;
      const factored_point *p = point_of(f, m);
      const int64_t at = row * t->point_count + i;
      if (t->values[DOF_SQUARE] && t->values[DOF] && t->values[DOF][at] > 0)
        t->values[DOF_SQUARE][at] *= p->dof / t->values[DOF][at];
      if (t->values[DOF]) t->values[DOF][at] = p->dof;
      if (t->values[FREEDOM]) t->values[FREEDOM][at] = p->freedom;
    }
  return OK;
}

static void left_out(const fit *head, const table *t, double *sums)
{
  const factor_fit *f = (const factor_fit *)head;
  for (int64_t target = t->first_target; target < t->first_target + t->targets; target++)
    for (int64_t i = 0; i < t->point_count; i++) {
      const measurement *m = measurements_find(&f->found, t->points[i].alpha, target);
      for (int64_t k = 0; k < 2; k++) *sums++ = m ? point_of(f, m)->left_out[2 * target + k] : NAN;
    }
}

/* Solves the listed pairs, whose alphas ascend. */
static PetscErrorCode solve_pairs(const factor_fit *f, const selection *wanted, int64_t count,
                                  const PetscInt *listed, const double *alphas, block *X, bool *converged)
{
  COUNTED_LAYOUT(deal, f->head.comm,
                 (count + X->rows->processes - 1 - X->rows->process) / X->rows->processes);
  SCRATCH(column_notes, notes, count);
  SCRATCH_BLOCK(B, f->S.A->rows, count);
  EMPTY_BLOCK(solved);
  for (int64_t j = 0; j < count; j++) block_copy_columns(&f->S.e->B, wanted->targets[listed[j]], 1, &B, j);
  TRY(solve_dealt(f, &B, alphas, deal, &solved, notes));
  for (int64_t j = 0; j < count; j++) {
    block_copy_columns(&solved, j, 1, X, listed[j]);
    converged[listed[j]] = notes[j].converged > 0;
  }
  return monitor_poll(f->d.monitor, f->count, NAN);
}

/* A point that the sweep has not visited may lie where K is singular. An iteration then finds its solution.
 */
static PetscErrorCode expand(fit *head, const selection *wanted, block *X, bool *converged)
{
  factor_fit *f = (factor_fit *)head;
  SCRATCH(PetscInt, listed, wanted->count + 1);
  SCRATCH(double, alphas, wanted->count + 1);
  SCRATCH(bool, open, wanted->count + 1);
  PetscInt count = 0;
  TRY(analyse(f));
  block_fill(X, 0);
  for (PetscInt j = 0; j < wanted->count; j++) {
    const measurement *m = measurements_find(&f->found, wanted->points[j].alpha, wanted->targets[j]);
    open[j] = !m;
    converged[j] = m && m->converged;
    if (m && m->kept) {
      block_copy_columns(&point_of(f, m)->X, wanted->targets[j], 1, X, j);
      continue;
    }
    alphas[count] = wanted->points[j].alpha;
    listed[count++] = j;
  }
  TRY(PetscSortRealWithArrayInt(count, alphas, listed));
  const int64_t batch = (int64_t)WIDTH * X->rows->processes;
  for (int64_t first = 0; f->N && first < count; first += batch)
    TRY(solve_pairs(f, wanted, min64(batch, count - first), listed + first, alphas + first, X, converged));
  bool any = false;
  for (int64_t j = 0; j < wanted->count; j++) any |= open[j] = open[j] && !converged[j];
  return any ? refine_solutions(f->S.e, &f->d, &f->S.e->B, wanted, open, X, converged) : OK;
}

/* That of the nearest alpha that has been factored. */
static void add_kept_solution(const fit *head, int64_t side, double alpha, block *x)
{
  const factor_fit *f = (const factor_fit *)head;
  int64_t nearest = 0;
  for (int64_t i = 1; i < f->count; i++)
    if (fabs(log(f->found.alphas[i] / alpha)) < fabs(log(f->found.alphas[nearest] / alpha))) nearest = i;
  for (int64_t j = 0; j < x->rows->count; j++) x->values[j] += block_row(&f->points[nearest].X, j)[side];
}

static PetscErrorCode path(fit *head, int64_t side, int64_t count, const tikho_point *points, block *b,
                           block *X)
{
  return measurements_path(&((factor_fit *)head)->found, head, add_kept_solution, side, count, points, b, X);
}

/* ---- The fit ---- */

/* The analysis and the factor are made again. */
static PetscErrorCode checkpoint(fit *head, store *file)
{
  factor_fit *f = (factor_fit *)head;
  int64_t count = f->count;
  TRY(store_shared(file, "sigma_max", &head->sigma_max, sizeof head->sigma_max));
  TRY(measurements_checkpoint(&f->found, file));
  TRY(store_shared(file, "factored", &count, sizeof count));
  if (store_reading(file)) NEW(f->points, count + 1);
  head->iterations = f->count = count;
  for (factored_point *p = f->points; p < f->points + count; p++) {
    TRY(store_shared(file, "dof", &p->dof, sizeof p->dof));
    TRY(store_shared(file, "freedom", &p->freedom, sizeof p->freedom));
    const size_t bytes = 2 * (size_t)f->S.e->targets * sizeof *p->left_out;
    if (leaves_out(&f->d) && store_reading(file)) TRY(PetscMalloc(bytes, &p->left_out));
    if (leaves_out(&f->d)) TRY(store_shared(file, "left out", p->left_out, bytes));
    TRY(store_new_block(file, "solutions", f->S.A->columns, &p->X));
    if (!p->X.width) head->offers &= ~PATHS;
  }
  return OK;
}

static PetscErrorCode destroy(fit *head)
{
  factor_fit *f = (factor_fit *)head;
  for (int64_t i = 0; i < f->count; i++) {
    block_destroy(&f->points[i].X);
    FREE(f->points[i].left_out);
  }
  measurements_destroy(&f->found);
  TRY(normal_destroy(&f->N));
  TRY(stacked_matrix_destroy(&f->S));
  FREE(f->points);
  return PetscFree(f);
}

static PetscErrorCode create(const equations *e, const demand *d, fit **out)
{
  static const fit_methods methods = {.advance = advance,
                                      .evaluate = evaluate,
                                      .expand = expand,
                                      .path = path,
                                      .left_out = left_out,
                                      .checkpoint = checkpoint,
                                      .destroy = destroy};
  factor_fit *f;
  NEW(f, 1);
  *out = &f->head;
  *f = (factor_fit){fit_unstarted(&factor_route, &methods, e), .d = *d};
  TRY(stacked_matrix_create(e, &f->d, &f->S));
  return measurements_create(&f->S, &f->found);
}

/* The fill is not known yet, so the peak and the time are the least possible. The fit may keep a factor as
 * large as it is allowed. If the outline does not describe L, this takes first differences. */
static route_cost cost(const tikho_outline *o, const demand *d)
{
  factor_sizes sizes = factor_least_sizes(o, outline_eliminated(o));
  const int64_t rows = o->penalty_rows ? o->penalty_rows : o->n;
  factor_add_term(&sizes, rows, max64(o->penalty_nonzeros, o->penalty ? 2 * rows : rows));
  const normal_cost least = factor_cost(&sizes, work_of(o, d));
  const double probes = (double)trace_probe_count(o->m, d), m = (double)o->m, n = (double)o->n;
  const double width = fmin(WIDTH, (double)o->targets + probes);
  const double vectors =
      sizeof(double) * (width * (5 * m + 8 * n + (double)rows) + probes * m / o->processes);
  const double solutions = fmin((double)d->points * kept_bytes(o, d), ledger_allowance(d->memory, FOR_BASIS));
  return (route_cost){.bytes = least.bytes + vectors,
                      .kept = fmax(least.bytes, ledger_allowance(d->memory, FOR_FACTOR)) + solutions,
                      .seconds = least.seconds,
                      .grid_rows = o->processes,
                      .grid_columns = 1,
                      .iterations = work_of(o, d).factorisations};
}

const route factor_route = {"factor", "factor", PENALTY_MATRIX | EQUILIBRATION | FACTOR | PATHS | LEVERAGES,
                            cost, create};
