#include "drivers/likelihood/gram_sum.h"

#include "linalg/lapack.h"

enum { PANEL_ROWS = 256, PRODUCT_WIDTH = 32 };

static void add_outer_product(void *context, int64_t row, int64_t count, const int64_t *columns,
                              const double *values)
{
  const gram_sum *s = context;
  (void)row;
  for (int64_t b = 0; b < count; b++) {
    const int64_t j = columns[b] - s->columns->first;
    for (int64_t a = 0; j >= 0 && j < s->columns->count && a < count; a++)
      if (columns[a] <= columns[b])
        s->G[columns[a] * s->columns->count + j] += s->scale * values[a] * values[b];
  }
}

static PetscErrorCode add_panel(int64_t height, const double *rows, gram_sum s)
{
  const int64_t n = s.columns->size, first = s.columns->first, count = s.columns->count;
  if (count < n)
    return gemm(TRANSPOSED, PLAIN, first + count, count, height, s.scale, rows, n, rows + first, n, 1, s.G,
                count);
  gram_add_scaled(height, (int)n, s.scale, rows, s.G);
  return OK;
}

static PetscErrorCode add_panels(const matrix *M, monitor *m, gram_sum s)
{
  const int64_t longest = layout_largest_share(M->rows);
  SCRATCH(double, buffer, PANEL_ROWS *s.columns->size);
  PetscErrorCode outcome = OK;
  for (int64_t first = 0; first < longest; first += PANEL_ROWS) {
    const int64_t count = min64(PANEL_ROWS, M->rows->count - first);
    const double *rows;
    if (count > 0 && !outcome) outcome = matrix_get_rows(M, first, count, buffer, &rows);
    if (count > 0 && !outcome) TRY(add_panel(count, rows, s));
    if (first / PANEL_ROWS % 16 == 15) TRY(monitor_poll(m, 0, NAN));
  }
  return agree(matrix_comm(M), outcome);
}

/* Adds the local rows of some columns of a Gram matrix, from column `first` of the slab. */
static void add_columns(const block *part, int64_t first, gram_sum s)
{
  for (int64_t i = 0; i < part->rows->count; i++)
    add_multiple(part->width, s.scale, block_row(part, i),
                 s.G + (part->rows->first + i) * s.columns->count + first);
}

static PetscErrorCode add_products(const matrix *M, monitor *m, gram_sum s)
{
  for (int64_t first = 0; first < s.columns->count; first += PRODUCT_WIDTH) {
    EMPTY_BLOCK(units);
    EMPTY_BLOCK(images);
    EMPTY_BLOCK(part);
    TRY(block_identity(M->columns, s.columns->first + first, min64(PRODUCT_WIDTH, s.columns->count - first),
                       &units));
    TRY(matrix_product(M, PLAIN, &units, &images));
    TRY(matrix_product(M, TRANSPOSED, &images, &part));
    add_columns(&part, first, s);
    TRY(monitor_poll(m, 0, NAN));
  }
  return OK;
}

/* BLAS is faster once about a tenth of a row is filled. */
PetscErrorCode add_gram(const matrix *M, monitor *m, gram_sum s)
{
  if (!matrix_has_entries(M)) return add_products(M, m, s);
  const bool thin =
      matrix_has_sparse_rows(M) && 10 * (double)M->nonzeros < (double)M->rows->size * (double)s.columns->size;
  return thin ? agree(matrix_comm(M), matrix_visit_rows(M, add_outer_product, &s)) : add_panels(M, m, s);
}

PetscErrorCode add_data_gram(const equations *e, compression_kind kind, monitor *m, double *G)
{
  const double *occupied = e->scales.occupied.values;
  EVEN_LAYOUT(whole, PETSC_COMM_SELF, e->A->columns->size);
  const gram_sum s = {whole, 1, G};
  EMPTY_BLOCK(square);
  if (kind == UNCOMPRESSED) return add_gram(e->A, m, s);
  SCOPED(compression_destroy) compression c = {0};
  TRY(compression_create(kind, e->A, e->kept->B, occupied, &c));
  if (kind == GRAM_MATRIX) {
    TRY(kept_gram(e->kept, &c, 0, 0, m, &square));
    add_columns(&square, 0, s);
    return OK;
  }
  EMPTY_BLOCK(data);
  SCRATCH(double, outside, e->kept->B->width);
  TRY(kept_triangle(e->kept, &c, m, &square, &data, outside));
  return add_panel(square.rows->count, square.values, s);
}

/* ---- Kernels ---- */

/* The reader gives the local columns of A in their order. */
static PetscErrorCode add_kernels_by_columns(const matrix *A, int count, const int *groups, monitor *m,
                                             double *const *kernels)
{
  const int64_t height = A->rows->size;
  SCOPED(row_reader_destroy) row_reader reader = {0};
  SCRATCH(double, members, PIECE_HEIGHT *height);
  TRY(row_reader_create(A, NULL, NULL, &reader));
  for (int64_t first = 0; reader.next < reader.pieces; first += reader.count) {
    TRY(row_reader_next(&reader));
    for (int g = 0; g < count; g++) {
      int64_t found = 0;
      for (int64_t j = 0; j < reader.count; j++)
        if (groups[first + j] == g)
          memcpy(members + height * found++, reader.rows + height * j, (size_t)height * sizeof *members);
      gram_add(found, (int)height, members, kernels[g]);
    }
    TRY(monitor_poll(m, 0, NAN));
  }
  return OK;
}

static PetscErrorCode add_kernels_by_products(const matrix *A, int count, const int *groups, monitor *m,
                                              double *const *kernels)
{
  EVEN_LAYOUT(whole, PETSC_COMM_SELF, A->rows->size);
  for (int64_t first = 0; first < whole->size; first += PRODUCT_WIDTH) {
    EMPTY_BLOCK(units);
    EMPTY_BLOCK(rows);
    TRY(block_identity(A->rows, first, min64(PRODUCT_WIDTH, whole->size - first), &units));
    TRY(matrix_product(A, TRANSPOSED, &units, &rows));
    for (int g = 0; g < count; g++) {
      SCRATCH_BLOCK(members, A->columns, rows.width);
      EMPTY_BLOCK(part);
      for (int64_t j = 0; j < A->columns->count; j++)
        if (groups[j] == g) TRY(PetscArraycpy(block_row(&members, j), block_row(&rows, j), rows.width));
      TRY(matrix_product(A, PLAIN, &members, &part));
      add_columns(&part, first, (gram_sum){whole, 1, kernels[g]});
    }
    TRY(monitor_poll(m, 0, NAN));
  }
  return OK;
}

/* Products take a pass for each group, and are about a tenth as fast as BLAS. */
PetscErrorCode add_kernels(const matrix *A, int count, const int *groups, monitor *m, double *const *kernels)
{
  const bool thin = 20 * (count + 1) * (double)A->nonzeros < (double)A->rows->size * (double)A->columns->size;
  return (thin || !matrix_has_entries(A) ? add_kernels_by_products : add_kernels_by_columns)(A, count, groups,
                                                                                             m, kernels);
}
