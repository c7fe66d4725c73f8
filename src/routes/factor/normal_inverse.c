/* Traces, variances and leverages, from the selected inverse. */
#include "routes/factor/normal_parts.h"

#include <float.h>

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
