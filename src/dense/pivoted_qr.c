/* A heavy row that depends on earlier pivots is left as a rounding error, which may still outweigh the light
 * rows. So each entry carries the size of the largest term that went into it, and is set to zero once it has
 * cancelled to the rounding level of that (as in Hough and Vavasis, 1997, but entry by entry). */
#include "dense/pivoted_qr.h"

#include <float.h>

static const double cancelled = 64 * DBL_EPSILON; /* of its level, where an entry counts as zero */
/* An entry that shrinks by less than this in a step is dwindling through ill condition, and keeps its last
 * digits. */
static const double sudden = 64;
static const double uneven = 1e4; /* the ratio beyond which two sizes are not alike */

void pivoted_qr_destroy(pivoted_qr *q)
{
  while (q->reflections) block_destroy(&q->reflectors[--q->reflections]);
  block_destroy(&q->M);
  block_destroy(&q->levels);
  free_scratch(&q->pivots);
  free_scratch(&q->reflectors);
  free_scratch(&q->largest);
  free_scratch(&q->ceilings);
}

static inline double larger(double a, double b)
{
  return a > b ? a : b;
}

/* A rank-one term v w^T, with what the errors of w and of the pivot's column add to each level. A reflection
 * amplifies no error, so none of these factors is above 1: levels that grew step by step would soon swallow
 * the small singular values. A reflection also keeps the norm of each column, so no level may pass that. One
 * whose pivot is mostly rounding error would otherwise wipe out sound digits in the other columns. */
typedef struct {
  double *w, *levels; /* the latter is the largest |v_i| level_ij down each column */
  double *shares;     /* how much of the pivot's column is taken from each other */
  double *ceilings;
} update;

/* row <- row - v w, where `level` is that of the row's entry in the pivot's column. Returns the largest
 * entry. */
VECTORISED static double update_row(int64_t n, double v, double level, update u, double *row, double *levels)
{
  double largest = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t j = 0; j < n; j++) {
    const double entry = row[j] - v * u.w[j];
    const double added = larger(fabs(v) * u.levels[j], level * u.shares[j]);
    levels[j] = larger(levels[j], added < u.ceilings[j] ? added : u.ceilings[j]);
    const bool dwindles = fabs(entry) < fabs(row[j]) && sudden * fabs(entry) > fabs(row[j]);
    row[j] = fabs(entry) > (dwindles ? DBL_EPSILON / 4 : cancelled) * levels[j] ? entry : 0;
    largest = larger(largest, fabs(row[j]));
  }
  return largest;
}

/* w <- w + 2 v row */
VECTORISED static void add_row(int64_t n, double v, const double *row, const double *levels, double *w,
                               double *w_levels)
{
#pragma omp simd
  for (int64_t j = 0; j < n; j++) {
    w[j] += 2 * v * row[j];
    w_levels[j] = larger(w_levels[j], fabs(v) * levels[j]);
  }
}

/* The rows that are left, by some measure of size: all of them, and those that are far below the largest. */
typedef struct {
  double all, light;
} row_count;

static PetscErrorCode count_rows(const pivoted_qr *q, const double *sizes, row_count *out)
{
  const layout *rows = q->M.rows;
  double top = 0, counts[2] = {0};
  for (int64_t i = 0; sizes && i < rows->count; i++)
    if (q->largest[i] > 0) top = fmax(top, sizes[i]);
  TRY(reduce_all(rows->comm, MPI_MAX, 1, &top));
  for (int64_t i = 0; sizes && i < rows->count; i++)
    if (q->largest[i] > 0) counts[0]++, counts[1] += uneven * sizes[i] < top;
  TRY(sum_all(rows->comm, 2, counts));
  *out = (row_count){counts[0], counts[1]};
  return OK;
}

/* A few rows that hold all of a large column are heavy too, although their sizes do not say so. */
static PetscErrorCode rest_is_uneven(const pivoted_qr *q, const row_grading *g, bool *answer)
{
  row_count by_size, by_entry;
  TRY(count_rows(q, g->sizes, &by_size));
  TRY(count_rows(q, q->largest, &by_entry));
  *answer = g->thorough ? by_size.light + by_entry.light > 0
                        : 3 * by_size.light > by_size.all || 2 * by_entry.light > by_entry.all;
  return OK;
}

typedef struct {
  int64_t row; /* local; -1 on the other processes */
  int64_t column;
  double value, row_size;
} pivot;

/* Finds the first of the largest entries. */
static PetscErrorCode find_pivot(pivoted_qr *q, const double *sizes, pivot *p)
{
  const layout *rows = q->M.rows;
  struct {
    double size;
    int process;
  } best = {0, rows->process};
  int64_t row = 0, column = 0;
  for (int64_t i = 0; i < rows->count; i++)
    if (q->largest[i] > best.size) best.size = q->largest[i], row = i;
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, rows->comm));
  if (best.process == rows->process) {
    while (fabs(block_row(&q->M, row)[column]) != best.size) column++;
    *p = (pivot){rows->first + row, column, block_row(&q->M, row)[column], sizes ? sizes[row] : 1};
  }
  TRY_MPI(MPI_Bcast(p, sizeof *p, MPI_BYTE, best.process, rows->comm));
  q->pivots[q->steps++] = p->row;
  p->row = best.process == rows->process ? row : -1;
  return OK;
}

/* v holds some entries of the pivot's column, over the pivot. Turns it into the reflector that clears them,
 * and applies that. */
static PetscErrorCode reflect(pivoted_qr *q, pivot *p, block *v)
{
  const int64_t n = q->M.width, count = q->M.rows->count;
  double square;
  TRY(block_dots(v, v, &square));
  const double norm = sqrt(square), scale = 1 / sqrt(2 * norm * (norm + 1));
  if (p->row >= 0) v->values[p->row] += norm;
  block_scale(v, scale);

  SCRATCH(double, w, n);
  SCRATCH(double, w_levels, n);
  for (int64_t i = 0; i < count; i++)
    if (v->values[i] != 0)
      add_row(n, v->values[i], block_row(&q->M, i), block_row(&q->levels, i), w, w_levels);
  TRY(sum_all(v->rows->comm, n, w));
  TRY(reduce_all(v->rows->comm, MPI_MAX, n, w_levels));
  SCRATCH(double, shares, n);
  for (int64_t j = 0; j < n; j++) shares[j] = fmin(1, fabs(scale * w[j] / p->value));

  for (int64_t i = 0; i < count; i++) {
    if (v->values[i] == 0) continue;
    double *entries = block_row(&q->M, i), *levels = block_row(&q->levels, i);
    const double level = levels[p->column];
    levels[p->column] = INFINITY; /* clears the entry */
    q->largest[i] =
        update_row(n, v->values[i], level, (update){w, w_levels, shares, q->ceilings}, entries, levels);
    levels[p->column] = i == p->row ? level : 0;
  }
  p->value *= -norm;
  if (p->row >= 0) block_row(&q->M, p->row)[p->column] = p->value, q->largest[p->row] = 0;
  return OK;
}

/* The rows that are as heavy as the pivot's go first. One that depends on them must vanish exactly, and not
 * to a trace of the light rows that is too small to be kept: its datum may be far from theirs. */
static PetscErrorCode step(pivoted_qr *q, const double *sizes)
{
  pivot p;
  TRY(find_pivot(q, sizes, &p));
  for (int turn = 0; turn < (sizes ? 2 : 1); turn++) {
    block *v = &q->reflectors[q->reflections++];
    TRY(block_create(q->M.rows, 1, v));
    for (int64_t i = 0; i < v->rows->count; i++)
      if (q->largest[i] > 0 && (turn || !sizes || uneven * sizes[i] >= p.row_size))
        v->values[i] = block_row(&q->M, i)[p.column] / p.value;
    if (p.row >= 0) v->values[p.row] = 1;
    TRY(reflect(q, &p, v));
  }
  return OK;
}

/* The scale of each column, as a power of two, with the rows brought to one size. Pivots are chosen in those
 * scales, or a large column would mix heavy rows into the light rows that hold it. */
static PetscErrorCode column_scales(const row_grading *g, double *scales)
{
  const block *levels = &g->levels;
  for (int64_t i = 0; g->sizes && i < levels->rows->count; i++)
    for (int64_t j = 0; g->sizes[i] > 0 && j < levels->width; j++)
      scales[j] = larger(scales[j], block_row(levels, i)[j] / g->sizes[i]);
  TRY(reduce_all(levels->rows->comm, MPI_MAX, levels->width, scales));
  for (int64_t j = 0; j < levels->width; j++) scales[j] = scales[j] > 0 ? ldexp(1, ilogb(scales[j])) : 1;
  return OK;
}

static void divide_columns(pivoted_qr *q, double *scales)
{
  for (int64_t j = 0; j < q->M.width; j++) scales[j] = 1 / scales[j];
  block_scale_columns(&q->M, scales);
  block_scale_columns(&q->levels, scales);
}

PetscErrorCode pivoted_qr_create(const block *A, const row_grading *g, int64_t most, monitor *m,
                                 pivoted_qr *out)
{
  *out = (pivoted_qr){0};
  TRY(block_duplicate(A, &out->M));
  TRY(block_duplicate(&g->levels, &out->levels));
  NEW(out->pivots, most + 1);
  NEW(out->reflectors, 2 * most + 1);
  NEW(out->largest, A->rows->count + 1);
  SCRATCH(double, scales, A->width + 1);
  TRY(column_scales(g, scales));
  divide_columns(out, scales);
  NEW(out->ceilings, A->width + 1);
  TRY(block_column_norms(&out->levels, out->ceilings));
  SCRATCH(double, zeros, A->width + 1);
  for (int64_t i = 0; i < A->rows->count; i++)
    out->largest[i] = update_row(A->width, 0, 0, (update){zeros, zeros, zeros, zeros}, block_row(&out->M, i),
                                 block_row(&out->levels, i));
  while (out->steps < most) {
    bool go_on;
    TRY(rest_is_uneven(out, g, &go_on));
    if (!go_on) break;
    TRY(step(out, g->sizes));
    TRY(poll_fraction(m, (double)out->steps / (double)most));
  }
  divide_columns(out, scales); /* by their inverses, which it left */
  return OK;
}

void pivoted_qr_keep_rest(const pivoted_qr *q, block *b)
{
  for (int64_t i = 0; i < b->rows->count; i++)
    if (q->largest[i] == 0) memset(block_row(b, i), 0, (size_t)b->width * sizeof *b->values);
}

PetscErrorCode pivoted_qr_basis(const pivoted_qr *q, const block *rest, int64_t count, block *out)
{
  const layout *rows = q->M.rows;
  TRY(block_create(rows, q->steps + count, out));
  block_copy_columns(rest, 0, count, out, q->steps);
  pivoted_qr_keep_rest(q, out);
  for (int64_t k = 0; k < q->steps; k++) {
    const int64_t local = q->pivots[k] - rows->first;
    if (local >= 0 && local < rows->count) block_row(out, local)[k] = 1;
  }
  return OK;
}

PetscErrorCode pivoted_qr_apply(const pivoted_qr *q, monitor *m, block *Y)
{
  for (int64_t k = q->reflections - 1; k >= 0; k--) {
    TRY(block_reflect(&q->reflectors[k], Y));
    TRY(poll_fraction(m, NAN));
  }
  return OK;
}
