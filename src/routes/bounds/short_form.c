#include "routes/bounds/short_form.h"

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

PetscErrorCode short_form_rows(const matrix *A, const block *sizes, int64_t kept, int64_t *rows)
{
  double members[CLASSES] = {0};
  TRY(count_classes(A, sizes, members));
  *rows = 0;
  for (int c = 0; c < CLASSES; c++)
    *rows += members[c] > (double)kept ? A->columns->size : (int64_t)members[c];
  return OK;
}

/* This process's part of the short form. Each row is followed by the number of its triangle. */
typedef struct {
  const matrix *A;
  const block *B;
  int64_t kept, count;
  double *rows, *data;
} part;

static void append(part *p, const double *row, const double *data, int triangle)
{
  const int64_t n = p->A->columns->size, targets = p->B ? p->B->width : 0;
  memcpy(p->rows + p->count * (n + 1), row, (size_t)n * sizeof *row);
  p->rows[p->count * (n + 1) + n] = triangle;
  if (targets) memcpy(p->data + p->count * targets, data, (size_t)targets * sizeof *data);
  p->count++;
}

static PetscErrorCode append_triangle(part *p, const block *sizes, int class, int triangle)
{
  SCRATCH(double, taken, p->A->rows->count + 1);
  SCRATCH(double, outside, p->B ? p->B->width : 1);
  EMPTY_BLOCK(square);
  EMPTY_BLOCK(data);
  for (int64_t i = 0; i < p->A->rows->count; i++) taken[i] = class_of(sizes, i) == class;
  TRY(compress_to_triangle(p->A, p->B, taken, NULL, &square, &data, outside));
  for (int64_t i = 0; i < square.rows->count; i++)
    append(p, block_row(&square, i), p->B ? block_row(&data, i) : NULL, triangle);
  return OK;
}

static bool stays(const part *p, const block *sizes, const double *members, int64_t row)
{
  return members[class_of(sizes, row)] <= (double)p->kept;
}

static PetscErrorCode append_rows(part *p, const block *sizes, const double *members)
{
  SCRATCH(double, buffer, p->A->columns->size);
  for (int64_t i = 0; i < p->A->rows->count; i++) {
    const double *row;
    if (!stays(p, sizes, members, i)) continue;
    TRY(matrix_get_rows(p->A, i, 1, buffer, &row));
    append(p, row, p->B ? block_row(p->B, i) : NULL, 0);
  }
  return OK;
}

static PetscErrorCode share(const part *p, short_form *s)
{
  const int64_t n = s->columns;
  SCOPED(layout_destroy) layout *rows = NULL;
  TRY(layout_from_count(matrix_comm(p->A), p->count, &rows));
  s->rows = rows->size;
  if (p->B) TRY(block_duplicate(&(block){rows, p->B->width, p->data}, &s->data));
  NEW(s->values, s->rows * (n + 1) + 1);
  NEW(s->triangles, s->rows + 1);
  NEW(s->starts, s->rows + 1);
  NEW(s->squares, (s->count + 1) * n);
  TRY(block_gather(&(block){rows, n + 1, p->rows}, 0, s->rows, s->values));
  for (int64_t i = 0; i < s->rows; i++) {
    const int triangle = s->triangles[i] = (int)s->values[i * (n + 1) + n];
    const double *row = memmove(s->values + i * n, s->values + i * (n + 1), (size_t)n * sizeof *row);
    while (s->starts[i] < n && row[s->starts[i]] == 0) s->starts[i]++;
    for (int64_t j = 0; j < n; j++) s->squares[j] += row[j] * row[j];
    for (int64_t j = 0; triangle && j < n; j++) s->squares[triangle * n + j] += row[j] * row[j];
  }
  return OK;
}

static PetscErrorCode shorten(const matrix *A, const block *sizes, int64_t kept, const block *B,
                              short_form *out)
{
  const int64_t n = A->columns->size;
  double members[CLASSES] = {0};
  TRY(count_classes(A, sizes, members));
  part p = {.A = A, .B = B, .kept = kept};
  int64_t room = 0;
  for (int64_t i = 0; i < A->rows->count; i++) room += stays(&p, sizes, members, i);
  for (int c = 0; c < CLASSES; c++) room += members[c] > (double)kept ? n / A->rows->processes + 1 : 0;
  SCRATCH(double, rows, room *(n + 1) + 1);
  SCRATCH(double, data, room *(B ? B->width : 0) + 1);
  p.rows = rows, p.data = data;
  TRY(agree(matrix_comm(A), append_rows(&p, sizes, members)));
  for (int c = 0; c < CLASSES; c++)
    if (members[c] > (double)kept) TRY(append_triangle(&p, sizes, c, ++out->count));
  return share(&p, out);
}

PetscErrorCode short_form_create(const matrix *A, const block *sizes, int64_t kept, const block *B,
                                 short_form *out)
{
  *out = (short_form){.columns = A->columns->size};
  if (A->storage != TIKHO_MATRIX_FREE) return shorten(A, sizes, kept, B, out);
  EMPTY_BLOCK(entries);
  matrix *stored;
  TRY(matrix_to_block(A, NULL, &entries));
  TRY(matrix_from_block(&entries, &stored));
  TRY(shorten(stored, sizes, kept, B, out));
  return tikho_matrix_destroy(&stored);
}

void short_form_destroy(short_form *s)
{
  void *arrays[] = {&s->values, &s->triangles, &s->squares, &s->starts};
  for (int i = 0; i < LENGTH(arrays); i++) free_scratch(arrays[i]);
  block_destroy(&s->data);
}
