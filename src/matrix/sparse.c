/* Compressed sparse rows. Products take up to eight vectors at a time through one pass over the entries. */
#include "matrix/ghosts.h"
#include "matrix/ranges.h"

enum { LANES = 8 };

typedef struct {
  sparse_rows rows; /* with local column numbers */
  ghosts ghosts;
} sparse;

static PetscErrorCode apply(const matrix *A, const fused_step *step, const block *X, block *Y, block *Z)
{
  const sparse *s = A->data;
  const int64_t touched = s->ghosts.owned + s->ghosts.count;
  for (int64_t first = 0; first < Y->width; first += LANES) {
    const int width = (int)min64(LANES, Y->width - first);
    SCRATCH(double, x, touched *width + 1);
    SCRATCH(double, z, touched *width + 1);
    if (X) {
      block_copy_columns(X, first, width, &(block){A->columns, width, x}, 0);
      TRY(ghosts_fetch(&s->ghosts, width, x));
    }
    for (int64_t i = 0; i < s->rows.count; i++) {
      double *y = block_row(Y, i) + first, sum[LANES] = {0};
      const double scale = step && step->row_scale ? step->row_scale[i] : 1;
      for (int64_t k = s->rows.offsets[i]; X && k < s->rows.offsets[i + 1]; k++)
        for (int j = 0; j < width; j++)
          sum[j] += s->rows.values[k] * x[(int64_t)s->rows.columns[k] * width + j];
      for (int j = 0; X && j < width; j++) {
        y[j] = step ? scale * (sum[j] - (step->shift ? step->shift[first + j] : 0)) -
                          step->keep[first + j] * y[j]
                    : sum[j];
        if (step) step->squares[first + j] += y[j] * y[j];
      }
      for (int64_t k = s->rows.offsets[i]; Z && k < s->rows.offsets[i + 1]; k++)
        for (int j = 0; j < width; j++)
          z[(int64_t)s->rows.columns[k] * width + j] += s->rows.values[k] * scale * y[j];
    }
    if (Z) {
      TRY(ghosts_add_to_owners(&s->ghosts, width, z));
      block_copy_columns(&(block){A->columns, width, z}, 0, width, Z, first);
    }
  }
  return OK;
}

static PetscErrorCode multiply(const matrix *A, const block *X, block *Y)
{
  return apply(A, NULL, X, Y, NULL);
}

static PetscErrorCode multiply_transposed(const matrix *A, const block *Y, block *X)
{
  return apply(A, NULL, NULL, (block *)Y, X);
}

static PetscErrorCode get_rows(const matrix *A, int64_t first, int64_t count, double *buffer,
                               const double **rows)
{
  const sparse *s = A->data;
  const int64_t n = A->columns->size;
  for (int64_t k = 0; k < count * n; k++) buffer[k] = 0;
  for (int64_t i = 0; i < count; i++)
    for (int64_t k = s->rows.offsets[first + i]; k < s->rows.offsets[first + i + 1]; k++)
      buffer[i * n + ghosts_global_column(&s->ghosts, s->rows.columns[k])] = s->rows.values[k];
  *rows = buffer;
  return OK;
}

static PetscErrorCode visit_rows(const matrix *A, row_visitor visit, void *context)
{
  const sparse *s = A->data;
  SCRATCH(int64_t, columns, sparse_rows_longest(&s->rows) + 1);
  for (int64_t i = 0; i < s->rows.count; i++) {
    const int64_t begin = s->rows.offsets[i], count = s->rows.offsets[i + 1] - begin;
    for (int64_t k = 0; k < count; k++)
      columns[k] = ghosts_global_column(&s->ghosts, s->rows.columns[begin + k]);
    visit(context, i, count, columns, s->rows.values + begin);
  }
  return OK;
}

static PetscErrorCode destroy(void *data)
{
  sparse *s = data;
  sparse_rows_destroy(&s->rows);
  TRY(ghosts_destroy(&s->ghosts));
  FREE(s);
  return OK;
}

PetscErrorCode matrix_from_sparse_rows(MPI_Comm comm, sparse_rows *rows, const layout *columns, int64_t n,
                                       bool balance, matrix **out)
{
  static const matrix_kind kind = {.multiply = multiply,
                                   .multiply_transposed = multiply_transposed,
                                   .step = apply,
                                   .get_rows = get_rows,
                                   .visit_rows = visit_rows,
                                   .destroy = destroy};
  sparse *s;
  NEW(s, 1);
  s->rows = *rows;
  *rows = (sparse_rows){0};
  TRY(sparse_rows_sort(&s->rows));
  if (balance) TRY(sparse_rows_balance(comm, &s->rows));

  SCOPED(layout_destroy) layout *row_layout = NULL;
  TRY(layout_from_count(comm, s->rows.count, &row_layout));
  double nonzeros = (double)s->rows.offsets[s->rows.count];
  TRY(sum_all(comm, 1, &nonzeros));
  TRY(matrix_create(&kind, TIKHO_SPARSE, row_layout, columns, n, (int64_t)nonzeros, s, out));
  return ghosts_create((*out)->columns, &s->rows, &s->ghosts);
}
