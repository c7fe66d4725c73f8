/* A heavy row that depends on earlier pivots is left as a rounding error, which may still outweigh the light
 * rows. So each entry carries the size of the largest term that went into it, and is set to zero once it has
 * cancelled to the rounding level of that (as in Hough and Vavasis, 1997, but entry by entry). */
#include "dense/pivoted_qr.h"

#include "linalg/reflection.h"

#include <float.h>

static const double cancelled = 64 * DBL_EPSILON; /* of its level, where an entry counts as zero */

void pivoted_qr_destroy(pivoted_qr *q)
{
  for (int64_t k = 0; k < q->steps; k++) block_destroy(&q->reflectors[k]);
  block_destroy(&q->M);
  block_destroy(&q->levels);
  free_scratch(&q->pivots);
  free_scratch(&q->reflectors);
  free_scratch(&q->largest);
}

static inline double larger(double a, double b)
{
  return a > b ? a : b;
}

/* A number and its level. */
typedef struct {
  double value, level;
} tracked;

/* row <- row - v w, for the whole vector w and its levels. Returns the largest entry. */
VECTORISED static double update_row(int64_t n, tracked v, const double *w, const double *w_levels,
                                    double *row, double *levels)
{
  double largest = 0;
#pragma omp simd reduction(max : largest)
  for (int64_t j = 0; j < n; j++) {
    const double entry = row[j] - v.value * w[j];
    levels[j] = larger(levels[j], larger(fabs(v.value) * w_levels[j], v.level * fabs(w[j])));
    row[j] = fabs(entry) > cancelled * levels[j] ? entry : 0;
    largest = larger(largest, fabs(row[j]));
  }
  return largest;
}

/* w <- w + v row */
VECTORISED static void add_row(int64_t n, double v, const double *row, const double *levels, double *w,
                               double *w_levels)
{
#pragma omp simd
  for (int64_t j = 0; j < n; j++) {
    w[j] += v * row[j];
    w_levels[j] = larger(w_levels[j], fabs(v) * levels[j]);
  }
}

/* The rows that are left, by some measure of size: all of them, and those that are far below the largest. */
typedef struct {
  double all, light;
} row_count;

static PetscErrorCode count_rows(const pivoted_qr *q, const double *sizes, double uneven, row_count *out)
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
static PetscErrorCode rest_is_uneven(const pivoted_qr *q, const row_grading *g, bool *uneven)
{
  row_count by_size, by_entry;
  TRY(count_rows(q, g->sizes, g->uneven, &by_size));
  TRY(count_rows(q, q->largest, g->uneven, &by_entry));
  *uneven = g->thorough ? by_size.light + by_entry.light > 0
                        : 3 * by_size.light > by_size.all || 2 * by_entry.light > by_entry.all;
  return OK;
}

/* Finds the first of the largest entries. *row is its local row, or -1 on the other processes. */
static PetscErrorCode find_pivot(pivoted_qr *q, int64_t *row, int64_t *column, double *value)
{
  const layout *rows = q->M.rows;
  struct {
    double size;
    int process;
  } best = {0, rows->process};
  *row = -1;
  for (int64_t i = 0; i < rows->count; i++)
    if (q->largest[i] > best.size) best.size = q->largest[i], *row = i;
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, rows->comm));
  double found[3] = {0};
  if (best.process == rows->process) {
    int64_t j = 0;
    while (fabs(block_row(&q->M, *row)[j]) != best.size) j++;
    found[0] = (double)(rows->first + *row), found[1] = (double)j, found[2] = block_row(&q->M, *row)[j];
  } else {
    *row = -1;
  }
  TRY_MPI(MPI_Bcast(found, LENGTH(found), MPI_DOUBLE, best.process, rows->comm));
  q->pivots[q->steps] = (int64_t)found[0], *column = (int64_t)found[1], *value = found[2];
  return OK;
}

/* Makes the reflector that clears the pivot's column. Its entries are that column's times *factor, but for
 * the pivot's own. */
static PetscErrorCode make_reflector(const pivoted_qr *q, int64_t row, int64_t column, double pivot, block *v,
                                     double *factor)
{
  double square;
  TRY(block_create(q->M.rows, 1, v));
  for (int64_t i = 0; i < v->rows->count; i++)
    if (q->largest[i] > 0) v->values[i] = block_row(&q->M, i)[column] / pivot;
  TRY(block_dots(v, v, &square));
  const double norm = sqrt(square), scale = 1 / sqrt(2 * norm * (norm + 1));
  if (row >= 0) v->values[row] += norm;
  block_scale(v, scale);
  *factor = scale / fabs(pivot);
  return OK;
}

static PetscErrorCode step(pivoted_qr *q)
{
  const int64_t n = q->M.width, count = q->M.rows->count;
  int64_t row, column;
  double pivot, factor;
  TRY(find_pivot(q, &row, &column, &pivot));
  block *v = &q->reflectors[q->steps++];
  TRY(make_reflector(q, row, column, pivot, v, &factor));

  SCRATCH(double, w, n);
  SCRATCH(double, w_levels, n);
  for (int64_t i = 0; i < count; i++)
    if (v->values[i] != 0)
      add_row(n, 2 * v->values[i], block_row(&q->M, i), block_row(&q->levels, i), w, w_levels);
  TRY(sum_all(v->rows->comm, n, w));
  TRY(reduce_all(v->rows->comm, MPI_MAX, n, w_levels));

  for (int64_t i = 0; i < count; i++) {
    if (v->values[i] == 0) continue;
    double *entries = block_row(&q->M, i), *levels = block_row(&q->levels, i);
    const tracked own = {v->values[i], factor * levels[column]};
    const double diagonal = entries[column] - own.value * w[column];
    levels[column] = INFINITY; /* clears the entry */
    q->largest[i] = update_row(n, own, w, w_levels, entries, levels);
    levels[column] = 0;
    if (i == row) entries[column] = diagonal, q->largest[i] = 0;
  }
  return OK;
}

PetscErrorCode pivoted_qr_create(const block *A, const row_grading *g, int64_t most, pivoted_qr *out)
{
  *out = (pivoted_qr){0};
  TRY(block_duplicate(A, &out->M));
  TRY(block_duplicate(&g->levels, &out->levels));
  NEW(out->pivots, most + 1);
  NEW(out->reflectors, most + 1);
  NEW(out->largest, A->rows->count + 1);
  SCRATCH(double, zeros, A->width + 1);
  for (int64_t i = 0; i < A->rows->count; i++)
    out->largest[i] =
        update_row(A->width, (tracked){0}, zeros, zeros, block_row(&out->M, i), block_row(&out->levels, i));
  while (out->steps < most) {
    bool uneven;
    TRY(rest_is_uneven(out, g, &uneven));
    if (!uneven) break;
    TRY(step(out));
  }
  return OK;
}

PetscErrorCode pivoted_qr_apply(const pivoted_qr *q, block *Y)
{
  for (int64_t k = q->steps - 1; k >= 0; k--) TRY(block_reflect(&q->reflectors[k], Y));
  return OK;
}
