/* Factoring the normal equations, and solving them. */
#include "linalg/triangle.h"
#include "parallel/random.h"
#include "routes/factor/normal_parts.h"

enum { MOST_REFINEMENTS = 30 };
static const double worst_error = 0.25; /* of a factor, for refinement to converge briskly */
static const double least_pivot = 1e-7; /* of R, below which the covariates repeat a null vector of L */

/* ---- Products and solves ---- */

PetscErrorCode normal_apply(const normal_equations *N, int term, orientation op, const block *X, block *Y)
{
  const parts *p = N->parts;
  if (term || !p->Q.width) return matrix_product(p->M[term], op, X, Y);
  if (op == PLAIN) {
    TRY(matrix_product(p->M[0], PLAIN, X, Y));
    return block_deflate(&p->Q, Y, NULL);
  }
  COPIED_BLOCK(projected, X);
  TRY(block_deflate(&p->Q, &projected, NULL));
  return matrix_product(p->M[0], TRANSPOSED, &projected, Y);
}

/* Y <- Y + V V^T X */
static PetscErrorCode add_low_rank(const block *V, const block *X, block *Y)
{
  const int64_t n = V->rows->size, k = V->width, width = X->width;
  SCRATCH(double, C, k *width);
  TRY(gemm(TRANSPOSED, PLAIN, k, width, n, 1, V->values, k, X->values, width, 0, C, width));
  return gemm(PLAIN, PLAIN, n, width, k, 1, V->values, k, C, width, 1, Y->values, width);
}

PetscErrorCode normal_solve(const normal_equations *N, block *X)
{
  const parts *p = N->parts;
  EMPTY_BLOCK(given);
  if (p->Q.width) TRY(block_duplicate(X, &given));
  TRY(cholesky_solve(&p->analysis, p->F, X->width, X->values));
  return p->Q.width ? add_low_rank(&p->V, &given, X) : OK;
}

/* In this order of operations, rounding errors are those of the stacked least-squares problem, and not those
 * of K. */
PetscErrorCode normal_descent(const normal_equations *N, const block *B, const block *X, block *out)
{
  const parts *p = N->parts;
  SCRATCH(double, ones, X->width);
  SCRATCH(double, squares, X->width);
  SCRATCH_BLOCK(back, N->columns, X->width);
  for (int64_t j = 0; j < X->width; j++) ones[j] = 1;
  TRY(block_create(N->columns, X->width, out));
  for (int t = 0; t < p->terms; t++) {
    const matrix *M = p->M[t];
    EMPTY_BLOCK(image);
    TRY(!t && B ? block_duplicate(B, &image) : block_create(M->rows, X->width, &image));
    TRY(matrix_step(M, &(fused_step){.keep = ones, .squares = squares}, X, &image, &back));
    if (!t && p->Q.width) {
      TRY(block_deflate(&p->Q, &image, NULL));
      TRY(matrix_multiply_transposed(M, &image, &back));
    }
    block_add(-p->weights[t], &back, out);
  }
  return OK;
}

/* The corrected semi-normal equations (Bjorck, 1987), repeated while they gain. */
PetscErrorCode normal_minimise(const normal_equations *N, const block *B, double tol, block *X,
                               double *errors)
{
  const int64_t width = B->width;
  SCRATCH(double, sizes, 2 * width);
  TRY(normal_apply(N, 0, TRANSPOSED, B, X));
  TRY(normal_solve(N, X));
  bool gaining = true;
  for (int step = 0; gaining && step < MOST_REFINEMENTS; step++) {
    EMPTY_BLOCK(correction);
    TRY(normal_descent(N, B, X, &correction));
    TRY(normal_solve(N, &correction));
    block_add(1, &correction, X);
    TRY(block_column_norms(&correction, sizes));
    TRY(block_column_norms(X, sizes + width));
    gaining = false;
    for (int64_t t = 0; t < width; t++) {
      const double error = sizes[t] == 0 ? 0 : sizes[t] / sizes[width + t];
      gaining |= error > tol && (!step || error < errors[t] / 2);
      errors[t] = error;
    }
  }
  return OK;
}

/* ---- Factoring ---- */

/* I - U^T W would cancel. It equals (S W - Q)^T (S W - Q) + sum_j alpha_j (L_j W)^T (L_j W). */
static PetscErrorCode correct_for_covariates(normal_equations *N, bool *definite)
{
  parts *p = N->parts;
  const int64_t k = p->Q.width;
  SCRATCH(double, R, k *k);
  block_destroy(&p->W);
  block_destroy(&p->V);
  TRY(block_duplicate(&p->U, &p->W));
  TRY(cholesky_solve(&p->analysis, p->F, k, p->W.values));
  for (int t = 0; t < p->terms; t++) {
    EMPTY_BLOCK(image);
    TRY(matrix_product(p->M[t], PLAIN, &p->W, &image));
    if (!t) block_add(-1, &p->Q, &image);
    TRY(gemm(TRANSPOSED, PLAIN, k, k, image.rows->size, p->weights[t], image.values, k, image.values, k, 1, R,
             k));
    if (!t) block_replace(&p->border, &image);
  }
  if (p->diagonal) {
    COPIED_BLOCK(scaled, &p->W);
    block_scale_rows(&scaled, p->diagonal);
    TRY(gemm(TRANSPOSED, PLAIN, k, k, N->columns->size, 1, p->W.values, k, scaled.values, k, 1, R, k));
  }
  *definite = triangle_factor((int)k, R);
  for (int64_t j = 0; *definite && j < k; j++) {
    *definite = R[j * k + j] > least_pivot;
    N->log_det += 2 * log(R[j * k + j]);
  }
  TRY(block_duplicate(&p->W, &p->V));
  if (!*definite) return OK;
  triangle_divide(TRANSPOSED, (int)N->columns->size, (int)k, R, p->V.values);
  for (int64_t i = 0; i < N->rows->size; i += GEMM_TALLEST)
    triangle_divide(TRANSPOSED, (int)min64(GEMM_TALLEST, N->rows->size - i), (int)k, R,
                    block_row(&p->border, i));
  return OK;
}

/* Rounding can leave positive pivots in a singular K. A solve with a random vector brings out the directions
 * in which K is smallest beside its diagonal, and so least accurate. There x is compared with K^-1 (K x),
 * where the product is from A and the penalties themselves. */
static PetscErrorCode estimate_error(normal_equations *N)
{
  const parts *p = N->parts;
  const lower_pattern *K = &p->gram.pattern;
  const uint64_t stream = random_stream(0, "factor's error");
  SCRATCH(double, roots, K->n);
  SCRATCH_BLOCK(x, N->columns, 1);
  EMPTY_BLOCK(error);
  for (int64_t j = 0; j < K->n; j++) {
    const double *own = p->gram.values + (K->offsets[j + 1] - 1) * p->terms;
    roots[j] = sqrt(dot_product(p->terms, p->weights, own) + (p->diagonal ? p->diagonal[j] : 0));
    x.values[j] = roots[j] * (random_uniform(stream, j) - 0.5);
  }
  TRY(normal_solve(N, &x));
  TRY(normal_descent(N, NULL, &x, &error));
  for (int64_t j = 0; p->diagonal && j < K->n; j++) error.values[j] -= p->diagonal[j] * x.values[j];
  TRY(normal_solve(N, &error));
  block_add(1, &x, &error);
  block_scale_rows(&x, roots);
  block_scale_rows(&error, roots);
  N->error = sqrt(dot_product(K->n, error.values, error.values) / dot_product(K->n, x.values, x.values));
  return OK;
}

void normal_add_diagonal(normal_equations *N, const double *diagonal)
{
  N->parts->diagonal = diagonal;
  N->parts->current = false;
}

PetscErrorCode normal_factor(normal_equations *N, const double *alphas, bool *definite)
{
  parts *p = N->parts;
  const lower_pattern *K = &p->gram.pattern;
  bool same = p->current;
  for (int t = 1; t < p->terms; t++) same &= p->weights[t] == alphas[t - 1];
  *definite = p->definite;
  if (same) return OK;
  p->weights[0] = 1;
  TRY(PetscArraycpy(p->weights + 1, alphas, p->terms - 1));
  p->current = true;
  p->inverted = false;
  if (!p->F) TRY(PetscMalloc1((size_t)p->analysis.entries, &p->F));
  TRY(PetscArrayzero(p->F, p->analysis.entries));
  for (int64_t k = 0; k < K->offsets[K->n]; k++)
    for (int t = 0; t < p->terms; t++) p->F[p->places[k]] += p->weights[t] * p->gram.values[k * p->terms + t];
  for (int64_t j = 0; p->diagonal && j < K->n; j++) p->F[p->places[K->offsets[j + 1] - 1]] += p->diagonal[j];
  TRY(cholesky_factor(&p->analysis, p->F, definite));
  if (*definite) N->log_det = cholesky_log_det(&p->analysis, p->F);
  if (*definite && p->Q.width) TRY(correct_for_covariates(N, definite));
  if (*definite) TRY(estimate_error(N));
  *definite = p->definite = *definite && N->error <= worst_error;
  return OK;
}
