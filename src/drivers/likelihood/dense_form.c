/* K = R^T R, so K^-1 = W W^T with W = R^-1. A trace is the sum of |l W|^2 over the rows l of its term, in
 * which nothing cancels. The matrices are slabs, and the vectors are whole on each process. */
#include "drivers/likelihood/form.h"
#include "drivers/likelihood/gram_sum.h"
#include "drivers/likelihood/slab.h"

typedef struct {
  form head;
  layout *columns;
  double *data; /* the upper triangle of A^T A; NULL for the prior */
  double *W;
} dense_form;

static PetscErrorCode factor(form *f, bool *definite)
{
  dense_form *d = (dense_form *)f;
  const layout *columns = d->columns;
  TRY(d->data ? PetscArraycpy(d->W, d->data, slab_size(columns)) : PetscArrayzero(d->W, slab_size(columns)));
  for (int j = 1; j < f->terms->count; j++)
    TRY(add_gram(f->terms->M[j], NULL, (gram_sum){columns, f->alphas[j], d->W}));
  for (int64_t j = 0; j < columns->count; j++)
    d->W[slab_diagonal(columns, j)] += f->ridge * f->diagonal.values[columns->first + j];
  return slab_invert(columns, INVERSE_FACTOR, d->W, definite);
}

static PetscErrorCode solve(form *f, double tol, block *X)
{
  const dense_form *d = (dense_form *)f;
  const int64_t n = d->columns->size, count = d->columns->count, width = X->width;
  (void)tol;
  SCRATCH(double, half, count *width + 1);
  TRY(gemm(TRANSPOSED, PLAIN, count, width, n, 1, d->W, count, X->values, width, 0, half, width));
  TRY(gemm(PLAIN, PLAIN, n, width, count, 1, d->W, count, half, width, 0, X->values, width));
  return sum_all(d->columns->comm, n * width, X->values);
}

typedef struct {
  const dense_form *form;
  double *image, sum;
} trace_sum;

/* The first local column in which a row of W has entries. */
static int64_t row_start(const layout *columns, int64_t row)
{
  return min64(columns->count, max64(0, row - columns->first));
}

static void add_row_trace(void *context, int64_t row, int64_t count, const int64_t *columns,
                          const double *values)
{
  trace_sum *s = context;
  const int64_t width = s->form->columns->count;
  int64_t first = width;
  (void)row;
  for (int64_t k = 0; k < count; k++) {
    const int64_t i = columns ? columns[k] : k, start = row_start(s->form->columns, i);
    first = min64(first, start);
    add_multiple(width - start, values[k], s->form->W + i * width + start, s->image + start);
  }
  s->sum += dot_product(width - first, s->image + first, s->image + first);
  memset(s->image + first, 0, (size_t)(width - first) * sizeof *s->image);
}

/* A's trace is what the others and the ridge's leave of n. */
static PetscErrorCode traces(form *f, double *out)
{
  const dense_form *d = (dense_form *)f;
  const int64_t width = d->columns->count;
  SCRATCH(double, image, width + 1);
  out[0] = (double)width;
  for (int j = 1; j < f->terms->count; j++) {
    trace_sum s = {d, image, 0};
    TRY(matrix_visit_rows(f->terms->M[j], add_row_trace, &s));
    out[j] = f->alphas[j] * s.sum;
    out[0] -= out[j];
  }
  for (int64_t i = 0; i < d->columns->size; i++) {
    const int64_t start = row_start(d->columns, i);
    const double *row = d->W + i * width + start;
    out[0] -= f->ridge * f->diagonal.values[i] * dot_product(width - start, row, row);
  }
  return sum_all(d->columns->comm, f->terms->count, out);
}

static PetscErrorCode destroy(form *f)
{
  dense_form *d = (dense_form *)f;
  layout_destroy(&d->columns);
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
  d->head = (form){&methods, "gram", t, .with_data = with_data};
  *out = &d->head;
  TRY(slab_layout(matrix_comm(A), n, t->shared, &d->columns));
  if (with_data) {
    NEW(d->data, n * n);
    TRY(add_data_gram(t->e, t->compression, m, d->data));
    TRY(slab_from_sum(matrix_comm(A), d->columns, &d->data));
  }
  NEW(d->W, slab_size(d->columns) + 1);
  return OK;
}
