/* C is cut into the smallest diagonal blocks that hold all its nonzeros. Each is factored by one process, to
 * which the rows of a product travel. */
#include "problem/covariance.h"

#include "parallel/ranges.h"
#include "problem/covariance_factor.h"

enum { MOVED, WORK }; /* workspaces */

typedef struct {
  block scale; /* on a layout that splits no block */
  int64_t count;
  covariance_factor *factors;
} whitener;

static PetscErrorCode move_rows(const block *from, block *to)
{
  const ranges own = {to->rows->starts, to->rows->starts + 1, .stride = 1};
  return fetch_ranges(from->rows, from->values, (size_t)from->width * sizeof(double), own, to->values);
}

static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  if (step) return matrix_step_unfused(self, step, X, Y, Z);
  const whitener *w = self->data;
  block moved;
  TRY(matrix_work_block(self, MOVED, w->scale.rows, Y->width, &moved));
  TRY(move_rows(X ? X : Y, &moved));
  if (X) block_scale_rows(&moved, w->scale.values);
  for (const covariance_factor *f = w->factors; f < w->factors + w->count; f++) {
    double *work = NULL;
    if (f->form == EIGENVECTORS) TRY(matrix_workspace(self, WORK, f->size * Y->width, &work));
    TRY(covariance_factor_apply(f, X ? PLAIN : TRANSPOSED, Y->width, block_row(&moved, f->first), work));
  }
  if (!X) block_scale_rows(&moved, w->scale.values);
  return move_rows(&moved, X ? Y : Z);
}

static PetscErrorCode destroy(void *data)
{
  whitener *w = data;
  for (int64_t k = 0; k < w->count; k++) covariance_factor_destroy(&w->factors[k]);
  block_destroy(&w->scale);
  FREE(w->factors);
  return PetscFree(w);
}

static PetscErrorCode check_sizes(const tikho_problem *p)
{
  int64_t rows = 0;
  for (int k = 0; k < p->covariance_blocks; k++) {
    const matrix *C = p->covariance[k];
    if (C->rows->size != C->columns->size)
      return refuse("%s covariance is %" PRId64 " x %" PRId64 ", but must be square",
                    p->covariance_blocks > 1 ? "a block of the" : "the", C->rows->size, C->columns->size);
    rows += C->rows->size;
  }
  if (rows != p->A->rows->size)
    return refuse("the covariance has %" PRId64 " rows, but A has %" PRId64, rows, p->A->rows->size);
  return rows > SPARSE_MAX_COLUMNS ? refuse("a covariance takes at most %d rows", SPARSE_MAX_COLUMNS) : OK;
}

typedef struct {
  double *start;
  int64_t corner, first_row; /* of a given block in C, and of the local rows in that block */
} link_finder;

static void find_links(void *context, int64_t row, int64_t count, const int64_t *columns,
                       const double *values)
{
  const link_finder *l = context;
  const int64_t i = l->corner + l->first_row + row;
  for (int64_t k = 0; k < count; k++) {
    const int64_t j = l->corner + (columns ? columns[k] : k);
    const double earlier = (double)min64(i, j);
    if (values[k] != 0 && earlier < l->start[max64(i, j)]) l->start[max64(i, j)] = earlier;
  }
}

/* For all rows: the first row that each is linked to, and whether a block begins there. */
static PetscErrorCode find_blocks(const tikho_problem *p, double *start, bool *begins)
{
  const int64_t m = p->A->rows->size;
  for (int64_t i = 0; i < m; i++) start[i] = (double)i;
  link_finder l = {.start = start};
  for (int k = 0; k < p->covariance_blocks; k++) {
    l.first_row = p->covariance[k]->rows->first;
    TRY(agree(matrix_comm(p->A), matrix_visit_rows(p->covariance[k], find_links, &l)));
    l.corner += p->covariance[k]->rows->size;
  }
  TRY(reduce_all(matrix_comm(p->A), MPI_MIN, m, start));
  begins[m] = true;
  for (int64_t i = m - 1, reach = m; i >= 0; i--) {
    reach = min64(reach, (int64_t)start[i]);
    begins[i] = reach == i;
  }
  return OK;
}

static int64_t next_block(const bool *begins, int64_t row)
{
  while (!begins[row]) row++;
  return row;
}

static PetscErrorCode check_apart(const labels *groups, const layout *l, const bool *begins)
{
  EMPTY_BLOCK(moved);
  TRY(block_move(&groups->index, l, &moved));
  PetscErrorCode outcome = OK;
  for (int64_t i = 1; !outcome && i < l->count; i++)
    if (!begins[l->first + i] && moved.values[i] != moved.values[i - 1])
      outcome = refuse("balancing needs independent groups, but rows %" PRId64 " and %" PRId64
                       " are in different groups and in one block of the covariance",
                       l->first + i, l->first + i + 1);
  return agree(l->comm, outcome);
}

/* This process's rows of C under the layout. */
static PetscErrorCode fetch_rows(const tikho_problem *p, const layout *l, sparse_rows *out)
{
  for (int64_t k = 0, corner = 0; k < p->covariance_blocks; corner += p->covariance[k++]->rows->size) {
    const int64_t size = p->covariance[k]->rows->size, first = min64(size, max64(0, l->first - corner));
    const int64_t end = min64(size, max64(0, l->first + l->count - corner));
    SCOPED(sparse_rows_destroy) sparse_rows part = {0};
    TRY(agree(l->comm, sparse_rows_copy(p->covariance[k], 1, &part)));
    if (l->processes > 1) TRY(sparse_rows_fetch(l->comm, &part, first, end - first));
    for (int64_t e = 0; corner && e < part.offsets[part.count]; e++) part.columns[e] += (int32_t)corner;
    if (k) TRY(sparse_rows_append(out, &part));
    if (k) continue;
    *out = part;
    part = (sparse_rows){0};
  }
  return OK;
}

/* The same for a dense C, whose rows are borrowed if they lie right. Otherwise they are in the copy. */
static PetscErrorCode fetch_dense_rows(const matrix *C, const layout *l, block *copy, block *out)
{
  const double *entries;
  SCOPED(block_destroy) block buffer = {layout_share(C->rows), .width = C->columns->size};
  TRY(PetscMalloc1(block_local_size(&buffer) + 1,
                   &buffer.values)); /* not zeroed, so it is free unless used */
  TRY(agree(l->comm, matrix_get_rows(C, 0, C->rows->count, buffer.values, &entries)));
  *out = (block){C->rows, buffer.width, (double *)entries};
  if (layout_equal(l, C->rows)) {
    if (entries == buffer.values) block_replace(copy, &buffer);
    return OK;
  }
  TRY(block_move(out, l, copy));
  *out = *copy;
  return OK;
}

static PetscErrorCode factor_blocks(covariance_rows *c, const bool *begins, whitener *w)
{
  const layout *l = w->scale.rows;
  int64_t blocks = 0;
  for (int64_t i = 0; i < l->count; i++) blocks += begins[l->first + i];
  NEW(w->factors, blocks + 1);
  for (int64_t first = 0; first < l->count;) {
    covariance_factor *f = &w->factors[w->count++];
    *f = (covariance_factor){first, .size = next_block(begins + l->first, first + 1) - first};
    TRY(covariance_factor_create(c, f));
    first += f->size;
  }
  return OK;
}

PetscErrorCode covariance_whitener(const tikho_problem *p, const block *root_weights, const labels *apart,
                                   double room, matrix **W, block *used)
{
  const layout *rows = root_weights->rows;
  TRY(check_sizes(p));
  SCRATCH(double, start, rows->size);
  SCRATCH(bool, begins, rows->size + 1);
  TRY(find_blocks(p, start, begins));
  COUNTED_LAYOUT(l, rows->comm,
                 next_block(begins, rows->first + rows->count) - next_block(begins, rows->first));
  if (apart) TRY(check_apart(apart, l, begins));

  whitener *w;
  NEW(w, 1);
  TRY(matrix_create(&(matrix_kind){.apply = apply, .destroy = destroy}, TIKHO_MATRIX_FREE, rows, rows, 0, 0,
                    w, W));
  TRY(block_move(root_weights, l, &w->scale));
  SCRATCH_BLOCK(own_used, l, 1);
  SCOPED(sparse_rows_destroy) sparse_rows entries = {0};
  EMPTY_BLOCK(copy);
  block dense = {0};
  const bool all_dense = p->covariance_blocks == 1 && p->covariance[0]->storage == TIKHO_DENSE;
  TRY(all_dense ? fetch_dense_rows(p->covariance[0], l, &copy, &dense) : fetch_rows(p, l, &entries));
  covariance_rows c = {entries, dense, l->first, start + l->first, w->scale.values, own_used.values, room};
  TRY(agree(l->comm, factor_blocks(&c, begins, w)));
  double work = 0;
  for (int64_t k = 0; k < w->count; k++) work += (double)covariance_factor_entries(&w->factors[k]);
  TRY(sum_all(l->comm, 1, &work));
  (*W)->nonzeros = (int64_t)work;
  return block_move(&own_used, rows, used);
}
