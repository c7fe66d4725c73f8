/* Each axis takes one matrix product, which up to a few thousand cells is as quick as a pass over A. The
 * later axes are transformed while processes hold whole planes, and the first while they hold whole lines. */
#include "routes/stacked/cosine.h"

#include "linalg/blas.h"
#include "parallel/ranges.h"

enum { LONGEST_AXIS = 2048 };

/* A transform with its sizes alone. */
static cosine with_sizes(const int64_t shape[3], int processes)
{
  cosine c = {0};
  for (int a = 0; a < 3; a++)
    if (shape[a] > 1) c.length[c.axes++] = shape[a];
  c.plane = c.length[1] * max64(1, c.length[2]);
  c.share = max64((c.length[0] + processes - 1) / processes * c.plane,
                  (c.plane + processes - 1) / processes * c.length[0]);
  return c;
}

double cosine_bytes(const int64_t shape[3], int processes)
{
  if (max64(shape[0], max64(shape[1], shape[2])) > LONGEST_AXIS) return INFINITY;
  const cosine c = with_sizes(shape, processes);
  int64_t values = 4 * c.share;
  for (int a = 0; a < c.axes; a++) values += c.length[a] * c.length[a];
  return c.axes < 2 ? INFINITY : sizeof(double) * (double)values;
}

static void fill_basis(int64_t length, double *basis)
{
  for (int64_t k = 0; k < length; k++)
    for (int64_t i = 0; i < length; i++)
      basis[k * length + i] = sqrt((k ? 2 : 1) / (double)length) *
                              cos(PETSC_PI * (double)(k * (2 * i + 1) % (4 * length)) / (double)(2 * length));
}

PetscErrorCode cosine_create(const layout *unknowns, const int64_t shape[3], cosine *out)
{
  *out = with_sizes(shape, unknowns->processes);
  TRY(layout_even(unknowns->comm, out->length[0], &out->planes));
  TRY(layout_even(unknowns->comm, out->plane, &out->lines));
  TRY(layout_from_count(unknowns->comm, out->planes->count * out->plane, &out->cells));
  for (int a = 0; a < out->axes; a++) {
    NEW(out->basis[a], out->length[a] * out->length[a]);
    fill_basis(out->length[a], out->basis[a]);
  }
  NEW(out->room, 1);
  out->count = out->lines->count * out->length[0];
  for (int i = 0; i < 2; i++) NEW(out->work[i], max64(unknowns->count, out->share));
  return OK;
}

void cosine_destroy(cosine *c)
{
  for (int a = 0; a < c->axes; a++) free_scratch(&c->basis[a]);
  for (int i = 0; i < 2; i++) free_scratch(&c->work[i]);
  if (c->room) transfer_room_destroy(c->room);
  free_scratch(&c->room);
  layout_destroy(&c->planes);
  layout_destroy(&c->cells);
  layout_destroy(&c->lines);
}

/* Two views of the matrix with a row for each line and a column for each plane. */
static view by_lines(const cosine *c, double *values)
{
  return view_of_block(&(block){c->lines, c->length[0], values});
}

static view by_planes(const cosine *c, double *values)
{
  view v = view_transposed(view_of_block(&(block){c->planes, c->lines->size, values}));
  v.rows.stride = c->planes->count;
  v.columns.stride = 1;
  return v;
}

static ranges ranges_of(const layout *l)
{
  return (ranges){l->starts, l->starts + 1, .stride = 1};
}

/* Each product also moves its axis from last to first in memory, so that the next one finds its own last. */
PetscErrorCode cosine_forward(const cosine *c, const block *X, int64_t j)
{
  int now = c->axes % 2 == 0; /* so that the last product fills work[0] */
  block_copy_columns(X, j, 1, &(block){X->rows, 1, c->work[!now]}, 0);
  TRY(fetch_ranges(X->rows, c->work[!now], sizeof(double), ranges_of(c->cells), c->work[now]));
  for (int a = c->axes - 1; a > 0; a--, now = !now) {
    const int64_t n = c->length[a], rest = c->cells->count / n;
    TRY(gemm(PLAIN, TRANSPOSED, n, rest, n, 1, c->basis[a], n, c->work[now], n, 0, c->work[!now], rest));
  }
  TRY(redistribute_using(c->cells->comm, by_planes(c, c->work[now]), by_lines(c, c->work[!now]), c->room));
  const int64_t n = c->length[0];
  return gemm(PLAIN, TRANSPOSED, c->lines->count, n, n, 1, c->work[1], n, c->basis[0], n, 0, c->work[0], n);
}

PetscErrorCode cosine_backward(const cosine *c, block *X, int64_t j)
{
  const int64_t first = c->length[0];
  int now = 0;
  TRY(gemm(PLAIN, PLAIN, c->lines->count, first, first, 1, c->work[now], first, c->basis[0], first, 0,
           c->work[!now], first));
  TRY(redistribute_using(c->cells->comm, by_lines(c, c->work[!now]), by_planes(c, c->work[now]), c->room));
  for (int a = 1; a < c->axes; a++, now = !now) {
    const int64_t n = c->length[a], rest = c->cells->count / n;
    TRY(gemm(TRANSPOSED, PLAIN, rest, n, n, 1, c->work[now], rest, c->basis[a], n, 0, c->work[!now], n));
  }
  TRY(fetch_ranges(c->cells, c->work[now], sizeof(double), ranges_of(X->rows), c->work[!now]));
  block_copy_columns(&(block){X->rows, 1, c->work[!now]}, 0, 1, X, j);
  return OK;
}
