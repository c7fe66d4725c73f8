/* K = R^T R, so K^-1 = W W^T with W = R^-1. A trace is the sum of |l W|^2 over the rows l of its term, in
 * which nothing cancels. */
#include "drivers/likelihood/form.h"
#include "linalg/lapack.h"

enum { PANEL_ROWS = 256, PRODUCT_WIDTH = 32 };

typedef struct {
  form head;
  int n;
  double *data; /* the upper triangle of A^T A; NULL for the prior */
  double *W;
} dense_form;

/* ---- Adding scale M^T M to an upper triangle, for this process's part of M ---- */

typedef struct {
  int n;
  double scale, *G;
} gram_sum;

static void add_outer_product(void *context, int64_t row, int64_t count, const int64_t *columns,
                              const double *values)
{
  const gram_sum *s = context;
  (void)row;
  for (int64_t a = 0; a < count; a++)
    for (int64_t b = 0; b < count; b++)
      if (columns[b] >= columns[a]) s->G[columns[a] * s->n + columns[b]] += s->scale * values[a] * values[b];
}

static PetscErrorCode add_panels(const matrix *M, monitor *m, gram_sum s)
{
  const int64_t longest = layout_largest_share(M->rows);
  SCRATCH(double, buffer, (int64_t)PANEL_ROWS *s.n);
  PetscErrorCode outcome = OK;
  for (int64_t first = 0; first < longest; first += PANEL_ROWS) {
    const int64_t count = min64(PANEL_ROWS, M->rows->count - first);
    const double *rows;
    if (count > 0 && !outcome) outcome = matrix_get_rows(M, first, count, buffer, &rows);
    if (count > 0 && !outcome) gram_add_scaled(count, s.n, s.scale, rows, s.G);
    if (first / PANEL_ROWS % 16 == 15) TRY(monitor_poll(m, 0, NAN));
  }
  return agree(matrix_comm(M), outcome);
}

static PetscErrorCode add_products(const matrix *M, monitor *m, gram_sum s)
{
  for (int64_t first = 0; first < s.n; first += PRODUCT_WIDTH) {
    EMPTY_BLOCK(units);
    EMPTY_BLOCK(images);
    EMPTY_BLOCK(part);
    TRY(block_identity(M->columns, first, min64(PRODUCT_WIDTH, s.n - first), &units));
    TRY(matrix_product(M, PLAIN, &units, &images));
    TRY(matrix_product(M, TRANSPOSED, &images, &part));
    for (int64_t i = 0, row = part.rows->first; i < part.rows->count; i++, row++)
      for (int64_t k = max64(0, row - first); k < part.width; k++)
        s.G[row * s.n + first + k] += s.scale * block_row(&part, i)[k];
    TRY(monitor_poll(m, 0, NAN));
  }
  return OK;
}

/* BLAS is faster once about a tenth of a row is filled. */
static PetscErrorCode add_gram(const matrix *M, monitor *m, gram_sum s)
{
  if (!matrix_has_entries(M)) return add_products(M, m, s);
  const bool thin = matrix_has_sparse_rows(M) && 10 * (double)M->nonzeros < (double)M->rows->size * s.n;
  return thin ? agree(matrix_comm(M), matrix_visit_rows(M, add_outer_product, &s)) : add_panels(M, m, s);
}

/* ---- The methods ---- */

static PetscErrorCode factor(form *f, bool *definite)
{
  dense_form *d = (dense_form *)f;
  const int64_t n = d->n;
  TRY(d->data ? PetscArraycpy(d->W, d->data, n * n) : PetscArrayzero(d->W, n * n));
  for (int j = 1; j < f->terms->count; j++)
    TRY(add_gram(f->terms->M[j], NULL, (gram_sum){d->n, f->alphas[j], d->W}));
  for (int64_t i = 0; i < n; i++) d->W[i * (n + 1)] += f->ridge * f->diagonal.values[i];
  *definite = gram_invert_factor(d->n, d->W);
  return OK;
}

static PetscErrorCode solve(form *f, double tol, block *X)
{
  const dense_form *d = (dense_form *)f;
  const int64_t n = d->n, width = X->width;
  (void)tol;
  SCRATCH(double, half, n *width);
  TRY(gemm(TRANSPOSED, PLAIN, n, width, n, 1, d->W, n, X->values, width, 0, half, width));
  return gemm(PLAIN, PLAIN, n, width, n, 1, d->W, n, half, width, 0, X->values, width);
}

typedef struct {
  const dense_form *form;
  double *image, sum;
} trace_sum;

static void add_row_trace(void *context, int64_t row, int64_t count, const int64_t *columns,
                          const double *values)
{
  trace_sum *s = context;
  const int64_t n = s->form->n;
  int64_t first = n;
  (void)row;
  for (int64_t k = 0; k < count; k++) {
    const int64_t i = columns ? columns[k] : k;
    first = min64(first, i);
    add_multiple(n - i, values[k], s->form->W + i * (n + 1), s->image + i);
  }
  s->sum += dot_product(n - first, s->image + first, s->image + first);
  memset(s->image + first, 0, (size_t)(n - first) * sizeof *s->image);
}

/* A's trace is what the others and the ridge's leave of n. */
static PetscErrorCode traces(form *f, double *out)
{
  const dense_form *d = (dense_form *)f;
  const int64_t n = d->n;
  SCRATCH(double, image, n);
  out[0] = (double)n;
  for (int j = 1; j < f->terms->count; j++) {
    trace_sum s = {d, image, 0};
    TRY(matrix_visit_rows(f->terms->M[j], add_row_trace, &s));
    out[j] = f->alphas[j] * s.sum;
    out[0] -= out[j];
  }
  for (int64_t i = 0; i < n; i++) {
    const double *row = d->W + i * (n + 1);
    out[0] -= f->ridge * f->diagonal.values[i] * dot_product(n - i, row, row);
  }
  return OK;
}

static PetscErrorCode destroy(form *f)
{
  dense_form *d = (dense_form *)f;
  FREE(d->data);
  return PetscFree(d->W);
}

PetscErrorCode dense_form_create(const quadratic_terms *t, bool with_data, monitor *m, form **out)
{
  static const form_methods methods = {factor, solve, traces, destroy};
  const matrix *A = t->M[0];
  const int64_t n = A->columns->size;
  dense_form *d;
  NEW(d, 1);
  *d = (dense_form){{&methods, "gram", t, .with_data = with_data}, .n = (int)n};
  *out = &d->head;
  NEW(d->W, n * n);
  if (!with_data) return OK;
  NEW(d->data, n * n);
  TRY(add_gram(A, m, (gram_sum){d->n, 1, d->data}));
  return sum_all(matrix_comm(A), n * n, d->data);
}
