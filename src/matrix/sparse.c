/* Compressed sparse rows. Products take up to eight vectors at a time through one pass over the entries, on
 * work vectors that hold the columns this process touches. */
#include "matrix/ghosts.h"

enum { CACHE = 1 << 21 }; /* bytes of work vectors that need no prefetching */

typedef struct {
  sparse_rows rows; /* with slots for columns */
  ghosts ghosts;
  int64_t inner_begin, inner_end; /* a run of rows without ghosts, to work on while messages travel */
  bool scattered;                 /* successive rows share few cache lines of a vector */
  pages work;
} sparse;

static PetscErrorCode pass_with_exchanges(sparse *s, const sparse_pass *p)
{
  const int64_t middle = !p->z ? s->inner_end : !p->x ? s->inner_begin : (s->inner_begin + s->inner_end) / 2;
  if (p->x) TRY(ghosts_begin(&s->ghosts, COPY_TO_GHOSTS, p->lanes, p->x));
  sparse_pass_rows(p, s->inner_begin, middle);
  if (p->x) TRY(ghosts_end(&s->ghosts, COPY_TO_GHOSTS, p->lanes, p->x));
  sparse_pass_rows(p, 0, s->inner_begin);
  sparse_pass_rows(p, s->inner_end, s->rows.count);
  if (p->z) TRY(ghosts_begin(&s->ghosts, ADD_TO_OWNERS, p->lanes, p->z));
  sparse_pass_rows(p, middle, s->inner_end);
  return p->z ? ghosts_end(&s->ghosts, ADD_TO_OWNERS, p->lanes, p->z) : OK;
}

/* Copies `width` columns of `count` rows. */
static void copy_rows(int64_t count, int64_t width, const double *from, int64_t from_stride, double *to,
                      int64_t to_stride)
{
  if (from_stride == width && to_stride == width)
    memcpy(to, from, (size_t)(count * width) * sizeof *to);
  else
    for (int64_t i = 0; i < count; i++)
      for (int64_t j = 0; j < width; j++) to[i * to_stride + j] = from[i * from_stride + j];
}

/* For the columns from `first` that one pass takes: Y = A X if there is an X, then the step if there is one,
 * then Z = A^T Y if there is a Z. */
static PetscErrorCode apply_batch(sparse *s, const fused_step *step, int64_t first, const block *X, block *Y,
                                  block *Z)
{
  sparse_pass p = {.rows = &s->rows, .step = step, .Y = Y, .first = first, .lanes = 1};
  p.width = (int)min64(SPARSE_LANES, Y->width - first);
  while (p.lanes < p.width) p.lanes *= 2;
  const int64_t owned = s->ghosts.columns->count, length = (slot_of(owned + s->ghosts.count) + 1) * p.lanes;
  const size_t bytes = (size_t)length * sizeof(double);
  TRY(pages_reserve(&s->work, 2 * bytes));
  p.x = X ? s->work.start : NULL;
  p.z = Z ? (double *)s->work.start + length : NULL;
  p.prefetch = s->scattered && 2 * bytes > CACHE;

  if (X && p.width < p.lanes) memset(p.x, 0, bytes);
  if (Z) memset(p.z, 0, bytes);
  for (int64_t j = 0; X && j < owned; j += SLOT_RUN)
    copy_rows(min64(SLOT_RUN, owned - j), p.width, block_row(X, j) + first, X->width,
              p.x + slot_of(j) * p.lanes, p.lanes);
  TRY(pass_with_exchanges(s, &p));
  for (int64_t j = 0; Z && j < owned; j += SLOT_RUN)
    copy_rows(min64(SLOT_RUN, owned - j), p.width, p.z + slot_of(j) * p.lanes, p.lanes,
              block_row(Z, j) + first, Z->width);
  return OK;
}

static PetscErrorCode apply(const matrix *A, const fused_step *step, const block *X, block *Y, block *Z)
{
  for (int64_t first = 0; first < Y->width; first += SPARSE_LANES)
    TRY(apply_batch(A->data, step, first, X, Y, Z));
  return OK;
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
  pages_destroy(&s->work);
  ghosts_destroy(&s->ghosts);
  return PetscFree(s);
}

/* The longest run of sorted rows whose columns this process owns. */
static void find_inner_rows(sparse *s, const layout *own)
{
  const sparse_rows *rows = &s->rows;
  for (int64_t i = 0, begin = 0; i < rows->count; i++) {
    const int64_t first = rows->offsets[i], last = rows->offsets[i + 1] - 1;
    if (first <= last &&
        (rows->columns[first] < own->first || rows->columns[last] >= own->first + own->count))
      begin = i + 1;
    if (i + 1 - begin <= s->inner_end - s->inner_begin) continue;
    s->inner_begin = begin;
    s->inner_end = i + 1;
  }
}

/* In a stencil or a band, a row is the one before it moved by a column or so. Judges by a sample of rows. */
static bool is_scattered(const sparse_rows *rows)
{
  int64_t near = 0, all = 0;
  for (int64_t i = 1; i < rows->count; i += rows->count / 1000 + 1) {
    const int64_t shift = rows->offsets[i] - rows->offsets[i - 1];
    for (int64_t k = rows->offsets[i]; k < rows->offsets[i + 1]; k++, all++)
      near += shift && abs(rows->columns[k] - rows->columns[k - shift]) <= 2;
  }
  return all - near > near / 4;
}

PetscErrorCode matrix_from_sparse_rows(MPI_Comm comm, sparse_rows *rows, const layout *columns, int64_t n,
                                       bool balance, matrix **out)
{
  static const matrix_kind kind = {
      .apply = apply, .get_rows = get_rows, .visit_rows = visit_rows, .destroy = destroy};
  sparse *s;
  NEW(s, 1);
  s->rows = *rows;
  *rows = (sparse_rows){0};
  TRY(sparse_rows_sort(&s->rows));
  SCOPED(layout_destroy) layout *balanced = NULL;
  if (balance) TRY(layout_balanced(comm, s->rows.count, s->rows.offsets, &balanced));
  if (balanced) TRY(sparse_rows_fetch(comm, &s->rows, balanced->first, balanced->count));

  COUNTED_LAYOUT(row_layout, comm, s->rows.count);
  double nonzeros = (double)s->rows.offsets[s->rows.count];
  TRY(sum_all(comm, 1, &nonzeros));
  TRY(matrix_create(&kind, TIKHO_SPARSE, row_layout, columns, n, (int64_t)nonzeros, s, out));
  find_inner_rows(s, (*out)->columns);
  s->scattered = is_scattered(&s->rows);
  return ghosts_create((*out)->columns, &s->rows, &s->ghosts);
}

PetscErrorCode matrix_from_diagonal(const block *diagonal, matrix **out)
{
  const layout *l = diagonal->rows;
  SCOPED(sparse_rows_destroy) sparse_rows rows = {0};
  TRY(sparse_rows_create(l->count, l->count, &rows));
  for (int64_t i = 0, stored = 0; i < l->count; i++) {
    rows.columns[stored] = (int32_t)(l->first + i);
    rows.values[stored] = diagonal->values[i];
    stored += diagonal->values[i] != 0;
    rows.offsets[i + 1] = stored;
  }
  return matrix_from_sparse_rows(l->comm, &rows, l, l->size, false, out);
}
