/* The covariates' coefficients. The loadings of b - A x on the basis G = Z T are those of b less those of A
 * times x, and c is T times them. */
#include "linalg/lapack.h"
#include "matrix/probes.h"
#include "problem/covariates.h"

#include <float.h>

/* A direction of which the rows that count hold a smaller share than this keeps its estimate. */
static const double least_share = 1e-10;

/* Makes X with zeros for the unpenalised unknowns. */
static PetscErrorCode penalised_part(const inputs *in, const block *X, block *out)
{
  TRY(block_duplicate(X, out));
  index_list_fill(&in->unpenalised, 0, out);
  return OK;
}

/* Corrects one solution's loadings by the residuals of the rows that count. A row has b - A x in its first
 * column, and in its second the size up to which its residual is rounding error. */
static PetscErrorCode refit(const problem *p, const block *rows, bool with_outsized, double *loadings)
{
  const int64_t k = p->basis.rank;
  SCRATCH(double, S, k *(k + 1));
  double *step = S + k * k;
  for (int64_t i = 0; i < rows->rows->count; i++) {
    const double *g = block_row(&p->basis.G, i), weight = root_weight(p, i) * root_weight(p, i);
    const double residual = block_row(rows, i)[0] - dot_product(k, g, loadings);
    if (p->outsized_rows.values[i] > 0 && !(with_outsized && fabs(residual) > block_row(rows, i)[1]))
      continue;
    add_multiple(k, weight * residual, g, step);
    for (int64_t q = 0; q < k; q++) add_multiple(q + 1, weight * g[q], g, S + q * k);
  }
  TRY(sum_all(rows->rows->comm, k * (k + 1), S));
  for (int64_t q = 0; q < k; q++) S[q * k + q] += least_share;
  if (!cholesky_lower((int)k, S)) return OK;
  solve_lower(PLAIN, (int)k, 1, S, step);
  solve_lower(TRANSPOSED, (int)k, 1, S, step);
  add_multiple(k, 1, step, loadings);
  return OK;
}

/* The rounding errors of an outsized row would swamp c. So c is first fitted without such rows. Each then
 * counts only if its residual is above its rounding level, since otherwise the true one is far smaller still.
 * A third round removes the bias of the second. */
static PetscErrorCode discount_outsized_rows(const problem *p, const int64_t *targets, const block *X,
                                             double *loadings)
{
  const matrix *A = p->in->A;
  const int64_t k = p->basis.rank;
  EMPTY_BLOCK(penalised);
  EMPTY_BLOCK(fitted);
  EMPTY_BLOCK(terms);
  SCRATCH_BLOCK(rows, A->rows, 2);
  SCRATCH(double, own, k);
  TRY(penalised_part(p->in, X, &penalised));
  TRY(matrix_product(A, PLAIN, &penalised, &fitted));
  TRY(probe_term_sizes(A, &penalised, &terms));
  for (int64_t t = 0; t < X->width; t++) {
    if (targets[t] >= p->targets) continue;
    for (int64_t i = 0; i < A->rows->count; i++) {
      const double b = block_row(&p->in->B, i)[targets[t]];
      block_row(&rows, i)[0] = b - block_row(&fitted, i)[t];
      block_row(&rows, i)[1] = 1e3 * DBL_EPSILON * (fabs(b) + fabs(block_row(&terms, i)[t]));
    }
    for (int64_t q = 0; q < k; q++) own[q] = loadings[q * X->width + t];
    for (int round = 0; round < 3; round++) TRY(refit(p, &rows, round > 0, own));
    for (int64_t q = 0; q < k; q++) loadings[q * X->width + t] = own[q];
  }
  return OK;
}

PetscErrorCode covariates_fit(const problem *p, const int64_t *targets, const block *X, double *coefficients)
{
  const covariate_basis *b = &p->basis;
  const int64_t width = X->width;
  TRY(PetscArrayzero(coefficients, b->count * width));
  if (!b->rank) return OK;
  SCRATCH(double, loadings, b->rank *width);
  EMPTY_BLOCK(departure);
  if (problem_is_shifted(p) || p->in->unpenalised.count) TRY(penalised_part(p->in, X, &departure));
  for (int64_t k = 0; departure.values && k < block_local_size(X); k++)
    departure.values[k] -= problem_origin(p, k / width);
  TRY(gemm(TRANSPOSED, PLAIN, b->rank, width, X->rows->count, -1, p->loadings.values, b->rank,
           (departure.values ? &departure : X)->values, width, 0, loadings, width));
  TRY(sum_all(X->rows->comm, b->rank * width, loadings));
  for (int64_t q = 0; q < b->rank; q++)
    for (int64_t t = 0; t < width; t++)
      loadings[q * width + t] += p->target_loadings[q * p->e.B.width + targets[t]];
  if (p->outsized_rows.values) TRY(discount_outsized_rows(p, targets, X, loadings));
  return gemm(PLAIN, PLAIN, b->count, width, b->rank, 1, b->T, b->rank, loadings, width, 0, coefficients,
              width);
}

/* ---- The unpenalised unknowns ---- */

PetscErrorCode covariates_complete(const problem *p, const int64_t *targets, block *X)
{
  const index_list *list = &p->in->unpenalised;
  if (!list->count) return OK;
  SCRATCH(double, coefficients, p->basis.count * X->width);
  TRY(covariates_fit(p, targets, X, coefficients));
  const double *own = coefficients + inputs_first_unpenalised(p->in) * X->width;
  for (int64_t u = 0; u < list->count; u++)
    if (listed_row(list, u, X)) TRY(PetscArraycpy(listed_row(list, u, X), own + u * X->width, X->width));
  return OK;
}

/* The entry of T for an unpenalised unknown and a column of the basis. */
static double part_of(const problem *p, int64_t unknown, int64_t q)
{
  return p->basis.T[(inputs_first_unpenalised(p->in) + unknown) * p->basis.rank + q];
}

void covariates_add_noise(const problem *p, double level, block *X)
{
  const index_list *list = &p->in->unpenalised;
  for (int64_t u = 0; u < list->count; u++)
    for (int64_t q = 0; listed_row(list, u, X) && q < p->basis.rank; q++)
      add_multiple(X->width, level * part_of(p, u, q),
                   p->target_loadings + q * p->e.B.width + problem_first_noise_column(p),
                   listed_row(list, u, X));
}

PetscErrorCode covariates_find_dependence(problem *p)
{
  const index_list *list = &p->in->unpenalised;
  const int64_t rank = p->basis.rank;
  block *D = &p->e.dependence;
  p->e.unpenalised = *list;
  if (!list->count) return OK;
  TRY(block_create(p->in->A->columns, list->count, D));
  if (!rank) return OK;
  TRY(gemm(PLAIN, TRANSPOSED, D->rows->count, list->count, rank, -1, p->loadings.values, rank,
           p->basis.T + inputs_first_unpenalised(p->in) * rank, rank, 0, D->values, list->count));
  block_scale_rows(D, p->column_scale.values);
  index_list_fill(list, 0, D);
  return OK;
}

PetscErrorCode covariates_sensitivities(const problem *p, block *out)
{
  const int64_t count = p->in->unpenalised.count, rank = p->basis.rank;
  SCRATCH(double, parts, rank *count + 1);
  for (int64_t k = 0; k < rank * count; k++)
    parts[k] = part_of(p, k % count, k / count) / sqrt(p->basis.squares[k / count]);
  TRY(block_create(p->in->A->rows, count, out));
  return gemm(PLAIN, PLAIN, out->rows->count, count, rank, 1, p->e.basis.values, rank, parts, count, 0,
              out->values, count);
}

/* ---- Residuals ---- */

PetscErrorCode inputs_residuals(const inputs *in, const matrix *A, const block *B, const int64_t *targets,
                                const block *X, const double *coefficients, block *R)
{
  const block *Z = A == in->A               ? &in->covariates
                   : A == in->noise.given_A ? &in->noise.given_covariates
                                            : &in->holdout_covariates;
  const double *ones = A == in->A ? in->noise.ones.values : NULL;
  EMPTY_BLOCK(moved);
  if (!layout_equal(X->rows, A->columns)) TRY(block_move(X, A->columns, &moved));
  TRY(matrix_multiply(A, moved.values ? &moved : X, R));
  if (Z->width)
    TRY(gemm(PLAIN, PLAIN, R->rows->count, R->width, Z->width, 1, Z->values, Z->width,
             coefficients + in->intercept * R->width, R->width, 1, R->values, R->width));
  for (int64_t i = 0; i < R->rows->count; i++) {
    double *r = block_row(R, i);
    if (in->intercept) add_multiple(R->width, ones ? ones[i] : 1, coefficients, r);
    for (int64_t t = 0; t < R->width; t++) r[t] = block_row(B, i)[targets[t]] - r[t];
  }
  return OK;
}
