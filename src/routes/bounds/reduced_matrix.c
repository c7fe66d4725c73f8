#include "routes/bounds/reduced_matrix.h"

#include "dense/compression.h"

enum { CLASS_BITS = 8, CLASSES = 2112 / CLASS_BITS }; /* the width of a class, and enough for every double */

/* A size of 1, as the median has, lies in the middle of its class. An empty row, which centring may fill,
 * joins it. */
static int class_of(const block *sizes, int64_t row)
{
  const double size = sizes->values && sizes->values[row] > 0 ? sizes->values[row] : 1;
  const int64_t bits = (int64_t)ilogb(size) + CLASS_BITS / 2 + CLASS_BITS * (CLASSES / 2);
  return (int)max64(0, min64(CLASSES - 1, bits / CLASS_BITS));
}

static PetscErrorCode count_classes(const matrix *A, const block *sizes, double *members)
{
  for (int64_t i = 0; i < A->rows->count; i++) members[class_of(sizes, i)]++;
  return sum_all(matrix_comm(A), CLASSES, members);
}

PetscErrorCode reduced_matrix_rows(const matrix *A, const block *sizes, int64_t *rows)
{
  double members[CLASSES] = {0};
  TRY(count_classes(A, sizes, members));
  *rows = 0;
  for (int c = 0; c < CLASSES; c++) *rows += min64((int64_t)members[c], A->columns->size);
  return OK;
}

/* Sets this process's next row, and advances *next. The data may be NULL. */
static void append(reduced_matrix *s, int64_t *next, const double *row, const block *data, int64_t data_row)
{
  const int64_t i = s->data.rows->first + *next;
  memcpy(s->values + i * s->columns, row, (size_t)s->columns * sizeof *row);
  if (data) memcpy(block_row(&s->data, *next), block_row(data, data_row), (size_t)data->width * sizeof *row);
  s->triangles[i] = s->count;
  ++*next;
}

/* Each process sets its own rows that stay, and then an even share of each triangle. */
static PetscErrorCode set_rows(const matrix *A, const block *sizes, double most, const block *B, monitor *m,
                               reduced_matrix *s)
{
  const int64_t n = s->columns;
  double members[CLASSES] = {0};
  int64_t count = 0, next = 0;
  EVEN_LAYOUT(even, matrix_comm(A), n);
  SCRATCH(double, buffer, max64(n, A->rows->count));
  SCRATCH(double, outside, B ? B->width : 1);
  TRY(count_classes(A, sizes, members));
  for (int64_t i = 0; i < A->rows->count; i++) count += members[class_of(sizes, i)] <= most;
  for (int c = 0; c < CLASSES; c++) count += members[c] > most ? even->count : 0;
  COUNTED_LAYOUT(rows, matrix_comm(A), count);
  TRY(block_create(rows, B ? B->width : 0, &s->data));
  s->rows = rows->size;
  NEW(s->values, s->rows * n + 1);
  NEW(s->triangles, s->rows + 1);

  PetscErrorCode result = OK;
  for (int64_t i = 0; !result && i < A->rows->count; i++) {
    const double *row;
    if (members[class_of(sizes, i)] > most) continue;
    result = matrix_get_rows(A, i, 1, buffer, &row);
    if (!result) append(s, &next, row, B, i);
  }
  TRY(agree(rows->comm, result));
  for (int c = 0; c < CLASSES; c++) {
    if (members[c] <= most) continue;
    for (int64_t i = 0; i < A->rows->count; i++) buffer[i] = class_of(sizes, i) == c;
    EMPTY_BLOCK(square);
    EMPTY_BLOCK(data);
    SCOPED(compression_destroy) compression rows_of_class = {0};
    TRY(compression_create(TRIANGLE, A, B, buffer, &rows_of_class));
    TRY(compress_to_triangle(&rows_of_class, m, &square, &data, outside));
    s->count++;
    for (int64_t i = 0; i < even->count; i++) append(s, &next, block_row(&square, i), B ? &data : NULL, i);
  }
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, s->triangles, (int)s->rows, MPI_INT, MPI_SUM, rows->comm));
  return sum_all(rows->comm, s->rows * n, s->values);
}

PetscErrorCode reduced_matrix_create(const matrix *A, const block *sizes, bool whole, const block *B,
                                     monitor *m, reduced_matrix *s)
{
  const int64_t n = A->columns->size;
  *s = (reduced_matrix){.columns = n};
  EMPTY_BLOCK(entries);
  matrix *stored = NULL;
  if (A->storage == TIKHO_MATRIX_FREE) TRY(matrix_to_block(A, NULL, &entries));
  if (entries.values) TRY(matrix_from_block(&entries, &stored));
  const PetscErrorCode result = set_rows(stored ? stored : A, sizes, whole ? INFINITY : (double)n, B, m, s);
  if (!is_fault(result)) TRY(tikho_matrix_destroy(&stored));
  TRY(result);

  NEW(s->starts, s->rows + 1);
  NEW(s->squares, (s->count + 1) * n);
  for (int64_t i = 0; i < s->rows; i++) {
    const double *row = s->values + i * n;
    while (s->starts[i] < n && row[s->starts[i]] == 0) s->starts[i]++;
    for (int64_t j = 0; j < n; j++) s->squares[j] += row[j] * row[j];
    for (int64_t j = 0; s->triangles[i] && j < n; j++) s->squares[s->triangles[i] * n + j] += row[j] * row[j];
  }
  return OK;
}

void reduced_matrix_destroy(reduced_matrix *s)
{
  void *arrays[] = {&s->values, &s->triangles, &s->squares, &s->starts};
  for (int i = 0; i < LENGTH(arrays); i++) free_scratch(arrays[i]);
  block_destroy(&s->data);
}
