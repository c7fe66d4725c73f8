/* The work of the route: one analysis, and then rounds in which each process factors an alpha of its own. */
#include "routes/factor/dealt_columns.h"
#include "routes/factor/factor_fit.h"

#include <float.h>

enum { USUAL_POINTS = 20 };        /* that an automatic search visits */
static const double margin = 1e-3; /* solutions are refined to this fraction of the tolerance */

normal_work factor_work(const tikho_outline *o, const demand *d)
{
  const double points = isnan(d->least_alpha) ? USUAL_POINTS : (double)d->points;
  const double rounds = ceil(points / (isnan(d->least_alpha) ? fmin(2, o->processes) : o->processes));
  const double sides = (double)(o->targets + trace_probe_count(o->m, d));
  return (normal_work){1, rounds, wants_traces(d) ? rounds : 0, rounds * (2 + sides),
                       leaves_out(d) ? rounds : 0};
}

PetscErrorCode factor_analyse(factor_fit *f)
{
  const equations *e = f->S.e;
  const tikho_outline o = outline_of(f);
  const normal_cost limit = {ledger_allowance(f->d.memory, FOR_FACTOR),
                             f->d.most_seconds > 0 ? f->d.most_seconds : INFINITY};
  /* Light rows are lost in A^T A, and on trial there is another route at hand that keeps them. */
  const bool passed_over = e->prior.values || (f->d.most_seconds > 0 && has_uneven_rows(&e->scales));
  if (!f->analysed && !passed_over) TRY(normal_create_for(e, factor_work(&o, &f->d), limit, &f->N));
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

/* ---- One process's work ---- */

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

PetscErrorCode factor_solve_dealt(const factor_fit *f, const block *B, const double *alphas,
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
  TRY(factor_solve_dealt(f, &B, alphas, deal, &X, notes));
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

PetscErrorCode factor_take_round(factor_fit *f)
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
