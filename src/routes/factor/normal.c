/* An intercept or covariates make A dense: A = (I - Q Q^T) S, for a sparse S and a few orthonormal columns Q.
 * So what is factored is K0 = S^T S + sum_j alpha_j L_j^T L_j, and K = K0 - U U^T with U = S^T Q. By the
 * formula of Sherman, Morrison and Woodbury,
 *
 *   K^-1 = K0^-1 + V V^T,    V = W R^-T,    W = K0^-1 U,    R R^T = I - U^T W. */
#include "routes/factor/normal.h"

#include "linalg/triangle.h"
#include "parallel/random.h"
#include "routes/factor/cholesky.h"

#include <float.h>

enum { MOST_REFINEMENTS = 30 };
static const double worst_error = 0.25; /* of a factor, for refinement to converge briskly */
static const double least_pivot = 1e-7; /* of R, below which the covariates repeat a null vector of L */
static const double usual_fill =
    6; /* what the factor of a map or an image costs, as a multiple of the entries of K */

typedef struct normal_parts {
  int terms;
  matrix **M;      /* S, then the penalties */
  double *weights; /* 1, then the alphas */
  gram gram;
  analysis analysis;
  int64_t *places; /* of the Gram matrices' entries in the factor */
  double *F, *Z;   /* the factor of K0, and the entries of its inverse */
  bool definite;
  bool inverted; /* Z belongs to F */
  block Q, U, W, V;
  block border;    /* (S W - Q) R^-T */
  equations whole; /* only its unpenalised unknowns and their dependence, on this process */
} parts;

/* ---- Making ---- */

static const matrix *sparse_part(const equations *e)
{
  return e->uncentred ? e->uncentred : e->A;
}

static PetscErrorCode identity_rows(int64_t n, sparse_rows *out)
{
  TRY(sparse_rows_create(n, n, out));
  for (int32_t j = 0; j < n; j++) {
    out->offsets[j + 1] = j + 1;
    out->columns[j] = j;
    out->values[j] = 1;
  }
  return OK;
}

/* All the rows of M, sorted, on every process. */
static PetscErrorCode whole_rows(const matrix *M, sparse_rows *out)
{
  TRY(sparse_rows_copy(M, 1, out));
  if (M->rows->processes > 1) TRY(sparse_rows_fetch(matrix_comm(M), out, 0, M->rows->size));
  return sparse_rows_sort(out);
}

/* Sets *fits to false as soon as the limit is sure to be passed; or is likely to be, where the time of the
 * analysis itself counts. */
static PetscErrorCode analyse(sparse_rows *rows, factor_sizes sizes, normal_work work, normal_cost limit,
                              normal_equations *N, bool *fits)
{
  parts *p = N->parts;
  const int64_t n = N->columns->size;
  const double fill = work.analyses > 0 && isfinite(limit.seconds) ? usual_fill : 1;
  const gram_limits most = {factor_most_grams(sizes, 1, work, limit),
                            factor_most_grams(sizes, fill, work, limit)};
  TRY(gram_create(n, p->terms, rows, most, &p->gram, fits));
  if (!*fits) return OK;
  sizes.grams = (double)p->gram.pattern.offsets[n];
  TRY(analysis_create(&p->gram.pattern, factor_most_entries(sizes, work, limit), &p->analysis, fits));
  if (!*fits) return OK;
  sizes.entries = (double)p->analysis.entries;
  sizes.flops = p->analysis.flops;
  N->cost = factor_cost(&sizes, (normal_work){.factorisations = 1});
  N->solve_seconds = factor_cost(&sizes, (normal_work){.solves = 1}).seconds;
  *fits = factor_is_within(&sizes, work, limit);
  for (int t = 0; *fits && t < p->terms; t++)
    TRY(matrix_from_sparse_rows(PETSC_COMM_SELF, &rows[t], N->columns, n, false, &p->M[t]));
  return OK;
}

static PetscErrorCode find_places(parts *p)
{
  const lower_pattern *K = &p->gram.pattern;
  NEW(p->places, K->offsets[K->n]);
  for (int64_t i = 0; i < K->n; i++)
    for (int64_t k = K->offsets[i]; k < K->offsets[i + 1]; k++)
      p->places[k] = analysis_place(&p->analysis, i, K->columns[k]);
  return OK;
}

static PetscErrorCode create(const equations *e, int penalties, const matrix *const *L, normal_work work,
                             normal_cost limit, normal_equations **out)
{
  const matrix *S = sparse_part(e);
  const tikho_outline outline = matrix_outline(S);
  const int64_t m = outline.m, n = outline.n;
  bool fits = matrix_has_sparse_rows(S) && !e->reflectors.values;
  factor_sizes sizes = factor_least_sizes(&outline, e->eliminated);
  for (int j = 0; j < penalties; j++) {
    fits &= !L[j] || matrix_has_sparse_rows(L[j]);
    factor_add_term(&sizes, L[j] ? L[j]->rows->size : n, L[j] ? L[j]->nonzeros : n);
  }
  *out = NULL;
  fits &= factor_is_within(&sizes, work, limit);
  TRY(broadcast_bytes(matrix_comm(S), &fits, sizeof fits));
  if (!fits) return OK;

  NEW(*out, 1);
  normal_equations *N = *out;
  NEW(N->parts, 1);
  parts *p = N->parts;
  p->terms = penalties + 1;
  NEW(p->M, p->terms);
  NEW(p->weights, p->terms);
  TRY(layout_even(PETSC_COMM_SELF, m, &N->rows));
  TRY(layout_even(PETSC_COMM_SELF, n, &N->columns));
  SCRATCH(sparse_rows, rows, p->terms);
  TRY(whole_rows(S, &rows[0]));
  for (int j = 0; j < penalties; j++)
    TRY(L[j] ? whole_rows(L[j], &rows[j + 1]) : identity_rows(n, &rows[j + 1]));
  TRY(analyse(rows, sizes, work, limit, N, &fits));
  for (int t = 0; t < p->terms; t++) sparse_rows_destroy(&rows[t]);
  double too_large = !fits;
  TRY(reduce_all(matrix_comm(S), MPI_MAX, 1, &too_large));
  if (too_large > 0) return normal_destroy(out);
  TRY(find_places(p));
  p->whole.unpenalised = e->unpenalised;
  if (e->unpenalised.count) TRY(block_move(&e->dependence, N->columns, &p->whole.dependence));
  if (!e->eliminated) return OK;
  TRY(block_move(&e->basis, N->rows, &p->Q));
  return matrix_product(p->M[0], TRANSPOSED, &p->Q, &p->U);
}

PetscErrorCode normal_create(const equations *e, int penalties, const matrix *const *L, normal_cost limit,
                             normal_equations **out)
{
  return create(e, penalties, L, (normal_work){.factorisations = 1}, limit, out);
}

PetscErrorCode normal_create_for(const equations *e, normal_work work, normal_cost limit,
                                 normal_equations **out)
{
  return create(e, 1, (const matrix *[]){e->L}, work, limit, out);
}

PetscErrorCode normal_destroy(normal_equations **N)
{
  if (!*N) return OK;
  parts *p = (*N)->parts;
  for (int t = 0; t < p->terms; t++) TRY(tikho_matrix_destroy(&p->M[t]));
  block *blocks[] = {&p->Q, &p->U, &p->W, &p->V, &p->border, &p->whole.dependence};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  gram_destroy(&p->gram);
  analysis_destroy(&p->analysis);
  FREE(p->M);
  FREE(p->weights);
  FREE(p->places);
  FREE(p->F);
  FREE(p->Z);
  FREE(p);
  layout_destroy(&(*N)->rows);
  layout_destroy(&(*N)->columns);
  return PetscFree(*N);
}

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

/* Makes A^T (B - A X) - sum_j alpha_j L_j^T (L_j X), where a NULL B is zero. In this order of operations,
 * rounding errors are those of the stacked least-squares problem, and not those of K. */
static PetscErrorCode descent(const normal_equations *N, const block *B, const block *X, block *out)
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
    TRY(descent(N, B, X, &correction));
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
    roots[j] = sqrt(dot_product(p->terms, p->weights, p->gram.values + (K->offsets[j + 1] - 1) * p->terms));
    x.values[j] = roots[j] * (random_uniform(stream, j) - 0.5);
  }
  TRY(normal_solve(N, &x));
  TRY(descent(N, NULL, &x, &error));
  TRY(normal_solve(N, &error));
  block_add(1, &x, &error);
  block_scale_rows(&x, roots);
  block_scale_rows(&error, roots);
  N->error = sqrt(dot_product(K->n, error.values, error.values) / dot_product(K->n, x.values, x.values));
  return OK;
}

PetscErrorCode normal_factor(normal_equations *N, const double *alphas, bool *definite)
{
  parts *p = N->parts;
  const lower_pattern *K = &p->gram.pattern;
  bool same = p->F;
  for (int t = 1; t < p->terms; t++) same &= p->weights[t] == alphas[t - 1];
  *definite = p->definite;
  if (same) return OK;
  p->weights[0] = 1;
  TRY(PetscArraycpy(p->weights + 1, alphas, p->terms - 1));
  p->inverted = false;
  if (!p->F) TRY(PetscMalloc1((size_t)p->analysis.entries, &p->F));
  TRY(PetscArrayzero(p->F, p->analysis.entries));
  for (int64_t k = 0; k < K->offsets[K->n]; k++)
    for (int t = 0; t < p->terms; t++) p->F[p->places[k]] += p->weights[t] * p->gram.values[k * p->terms + t];
  TRY(cholesky_factor(&p->analysis, p->F, definite));
  if (*definite) N->log_det = cholesky_log_det(&p->analysis, p->F);
  if (*definite && p->Q.width) TRY(correct_for_covariates(N, definite));
  if (*definite) TRY(estimate_error(N));
  *definite = p->definite = *definite && N->error <= worst_error;
  return OK;
}

/* ---- The selected inverse ---- */

static PetscErrorCode invert(parts *p)
{
  if (p->inverted) return OK;
  if (!p->Z) TRY(PetscMalloc1((size_t)p->analysis.entries, &p->Z));
  p->inverted = true;
  return cholesky_invert(&p->analysis, p->F, p->Z);
}

/* Adds the diagonal of scale X Y^T. */
static void add_diagonal(double scale, const block *X, const block *Y, block *diagonal)
{
  for (int64_t j = 0; j < X->rows->size; j++)
    diagonal->values[j] += scale * dot_product(X->width, block_row(X, j), block_row(Y, j));
}

PetscErrorCode normal_resolution(normal_equations *N, int term, block *diagonal)
{
  parts *p = N->parts;
  const lower_pattern *K = &p->gram.pattern;
  TRY(invert(p));
  TRY(block_create(N->columns, 1, diagonal));
  for (int64_t i = 0; i < K->n; i++)
    for (int64_t k = K->offsets[i]; k < K->offsets[i + 1]; k++) {
      const double product = p->Z[p->places[k]] * p->gram.values[k * p->terms + term];
      diagonal->values[i] += product;
      if (K->columns[k] != i) diagonal->values[K->columns[k]] += product;
    }
  if (!p->Q.width) return OK;
  EMPTY_BLOCK(image);
  EMPTY_BLOCK(back);
  TRY(normal_apply(N, term, PLAIN, &p->V, &image));
  TRY(normal_apply(N, term, TRANSPOSED, &image, &back));
  add_diagonal(1, &p->V, &back, diagonal);
  if (!term) add_diagonal(-1, &p->W, &p->U, diagonal);
  return OK;
}

PetscErrorCode normal_trace(normal_equations *N, int term, double *trace)
{
  EMPTY_BLOCK(diagonal);
  TRY(normal_resolution(N, term, &diagonal));
  *trace = 0;
  for (int64_t j = 0; j < N->columns->size; j++) *trace += diagonal.values[j];
  return OK;
}

PetscErrorCode normal_variance(normal_equations *N, block *diagonal)
{
  parts *p = N->parts;
  TRY(invert(p));
  TRY(block_create(N->columns, 1, diagonal));
  for (int64_t j = 0; j < N->columns->size; j++)
    diagonal->values[j] = p->Z[p->places[p->gram.pattern.offsets[j + 1] - 1]];
  if (p->Q.width) add_diagonal(1, &p->V, &p->V, diagonal);
  const index_list *list = &p->whole.unpenalised;
  if (!list->count) return OK;
  COPIED_BLOCK(solved, &p->whole.dependence);
  TRY(normal_solve(N, &solved));
  TRY(normal_fill_unpenalised(N, &solved));
  for (int64_t u = 0; u < list->count; u++) *listed_row(list, u, diagonal) = listed_row(list, u, &solved)[u];
  return OK;
}

PetscErrorCode normal_fill_unpenalised(const normal_equations *N, block *X)
{
  return equations_fill_unpenalised(&N->parts->whole, X);
}

typedef struct {
  const parts *p;
  double *forms;
} row_forms;

/* s^T Z s. Any two columns that share a row are a pair in the pattern. */
static void find_form(void *context, int64_t row, int64_t count, const int64_t *columns, const double *values)
{
  const row_forms *r = context;
  double sum = 0;
  for (int64_t k = 0; k < count; k++)
    for (int64_t l = 0; l <= k; l++)
      sum += (l < k ? 2 : 1) * values[k] * values[l] *
             r->p->Z[analysis_place(&r->p->analysis, columns[k], columns[l])];
  r->forms[row] = sum;
}

/* With the covariates' coefficients as further unknowns, the inverse is bordered by -W and R. Row i then has
 * the leverage s_i^T K0^-1 s_i + |R^-1 (W^T s_i - q_i)|^2. */
PetscErrorCode normal_slacks(normal_equations *N, block *slacks)
{
  parts *p = N->parts;
  TRY(invert(p));
  TRY(block_create(N->rows, 1, slacks));
  TRY(matrix_visit_rows(p->M[0], find_form, &(row_forms){p, slacks->values}));
  if (p->Q.width) block_add_row_squares(1, &p->border, slacks);
  const double least = 100 * fmax(N->error, DBL_EPSILON);
  for (int64_t i = 0; i < N->rows->size; i++) {
    const double slack = 1 - slacks->values[i];
    const bool fitted =
        p->Q.width && dot_product(p->Q.width, block_row(&p->Q, i), block_row(&p->Q, i)) > 1 - 1e-12;
    slacks->values[i] = fitted ? 0 : slack > fmin(least, 0.5) ? slack : NAN;
  }
  return OK;
}
