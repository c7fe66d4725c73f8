#include "routes/nonsmooth/objective.h"

#include <float.h>

static const double rounding = 16 * DBL_EPSILON; /* of a sum, relative to the size of its terms */

strengths strengths_at(const equations *e, double alpha)
{
  const nonsmooth_terms *terms = &e->nonsmooth;
  return (strengths){terms->alone ? 0 : alpha, alpha * terms->l1 / 2, alpha * terms->tv / 2};
}

/* The columns of L have norms near 1. */
unknowns unknowns_of(const equations *e)
{
  return (unknowns){.comm = matrix_comm(e->A),
                    .count = e->A->columns->count,
                    .axes = e->nonsmooth.axes,
                    .lower = e->lower.values,
                    .upper = e->upper.values,
                    .column_norms = e->column_norms.values,
                    .L_norm = 2,
                    .D_norm = e->nonsmooth.D_norm};
}

/* The size of the terms that A x - b sums, before any cancel. */
static PetscErrorCode residual_terms(const unknowns *u, const evaluated_point *at, double *size)
{
  double square = 0;
  for (int64_t j = 0; j < u->count; j++) square += pow(u->column_norms[j] * at->x[j * at->stride], 2);
  TRY(sum_all(u->comm, 1, &square));
  *size = sqrt(square) + sqrt(at->data);
  return OK;
}

static double share_of(double part, double whole)
{
  return part > 0 ? part / whole : 0;
}

PetscErrorCode measure_optimality(const unknowns *u, strengths s, const evaluated_point *at, optimality *out)
{
  enum { SUBGRADIENT, PENALTY_PART, GAP, PENALTY_VALUE, SUMS };
  double sums[SUMS] = {0}, terms;
  TRY(residual_terms(u, at, &terms));
  for (int64_t j = 0; j < u->count; j++) {
    const int64_t k = j * at->stride;
    const double x = at->x[k];
    double force = at->damping[k] + at->divergence[k];
    force += x != 0 ? copysign(s.l1, x) : clamp(-(at->gradient[k] + force), -s.l1, s.l1);
    const double slope = at->gradient[k] + force;
    const bool blocked = is_blocked(x, slope, u->lower[j], u->upper[j]);
    const double noise = rounding * (u->column_norms[j] * terms + s.quadratic * pow(u->L_norm, 2) * fabs(x));
    if (!blocked && !(fabs(slope) <= noise)) sums[SUBGRADIENT] += pow(fabs(slope) - noise, 2);
    sums[PENALTY_PART] += force * force;

    double square = 0, alignment = 0;
    for (int64_t i = j * u->axes; i < (j + 1) * u->axes; i++) {
      square += pow(at->differences[i * at->stride], 2);
      alignment += at->differences[i * at->stride] * at->p[i * at->stride];
    }
    const double variation = s.tv * sqrt(square);
    sums[GAP] += variation - alignment - rounding * s.tv * u->D_norm * fabs(x);
    sums[PENALTY_VALUE] += variation + s.l1 * fabs(x) + at->damping[k] * x / 2;
  }
  TRY(sum_all(u->comm, SUMS, sums));
  const double value = at->misfit / 2 + sums[PENALTY_VALUE];
  *out = isfinite(value + sums[SUBGRADIENT] + sums[GAP])
             ? (optimality){sqrt(share_of(sums[SUBGRADIENT], sums[PENALTY_PART])),
                            share_of(sums[GAP] - rounding * rounding * terms * terms, fabs(value))}
             : (optimality){INFINITY, INFINITY};
  return OK;
}

/* ---- With the equations' own matrices ---- */

PetscErrorCode evaluation_create(const equations *e, int64_t width, evaluation *out)
{
  *out = (evaluation){0};
  TRY(block_create(e->A->rows, width, &out->residual));
  TRY(block_create(e->A->columns, width, &out->gradient));
  TRY(block_create(e->A->columns, width, &out->damping));
  TRY(block_create(e->A->columns, width, &out->divergence));
  if (e->L) TRY(block_create(e->L->rows, width, &out->image));
  return e->nonsmooth.D ? block_create(e->nonsmooth.D->rows, width, &out->differences) : OK;
}

void evaluation_destroy(evaluation *v)
{
  block *blocks[] = {&v->residual, &v->gradient, &v->damping, &v->image, &v->differences, &v->divergence};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
}

PetscErrorCode evaluate_damping(const equations *e, strengths s, const block *X, evaluation *v)
{
  if (e->nonsmooth.alone) return OK;
  if (e->L)
    TRY(normal_product(e->L, X, &v->image, &v->damping, (double[SPARSE_LANES]){0}));
  else
    block_copy_columns(X, 0, X->width, &v->damping, 0);
  block_scale(&v->damping, s.quadratic);
  return OK;
}

static const double *column_of(const block *b, int64_t column)
{
  return b->values ? b->values + column : NULL;
}

PetscErrorCode evaluate_points(const equations *e, strengths s, const block *X, const block *P, evaluation *v,
                               optimality *out)
{
  const unknowns u = unknowns_of(e);
  const int64_t width = X->width;
  double ones[SPARSE_LANES], data[SPARSE_LANES], misfits[SPARSE_LANES];
  for (int64_t k = 0; k < width; k++) ones[k] = 1;
  TRY(block_dots(&v->residual, &v->residual, data));
  TRY(matrix_step(e->A, &(fused_step){.keep = ones, .squares = misfits}, X, &v->residual, &v->gradient));
  TRY(sum_all(u.comm, width, misfits));
  TRY(evaluate_damping(e, s, X, v));
  if (e->nonsmooth.D) {
    TRY(matrix_multiply(e->nonsmooth.D, X, &v->differences));
    TRY(matrix_multiply_transposed(e->nonsmooth.D, P, &v->divergence));
  }
  *out = (optimality){0};
  for (int64_t k = 0; k < width; k++) {
    const evaluated_point at = {.stride = width,
                                .x = column_of(X, k),
                                .p = column_of(P, k),
                                .gradient = column_of(&v->gradient, k),
                                .damping = column_of(&v->damping, k),
                                .differences = column_of(&v->differences, k),
                                .divergence = column_of(&v->divergence, k),
                                .misfit = misfits[k],
                                .data = data[k]};
    optimality own;
    TRY(measure_optimality(&u, s, &at, &own));
    *out = (optimality){fmax(out->stationarity, own.stationarity), fmax(out->gap, own.gap)};
  }
  return broadcast_bytes(u.comm, out, sizeof *out);
}

PetscErrorCode measure_solution(const equations *e, int64_t target, const block *X, const block *residual,
                                solution_figures *out)
{
  double squares[SPARSE_LANES];
  EMPTY_BLOCK(x);
  TRY(block_dots(residual, residual, squares));
  out->residual = squares[0];
  TRY(block_columns(X, 0, 1, &x));
  TRY(equations_penalty_squares(e, &x, &out->penalty));
  out->error = out->dof = out->dof_square = out->unevenness = NAN;
  if (!e->truth.values) return OK;
  for (int64_t j = 0; j < x.rows->count; j++)
    x.values[j] -= block_row(&e->truth, j)[min64(target, e->truth.width - 1)];
  return block_dots(&x, &x, &out->error);
}
