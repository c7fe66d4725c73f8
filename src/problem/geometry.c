#include "problem/geometry.h"

static int64_t count_placed(const geometry *g)
{
  return g->unknowns - g->outside.count;
}

static PetscErrorCode take_outside(const tikho_problem *p, geometry *g)
{
  if (p->unpenalized_count < 0 || (p->unpenalized_count && !p->unpenalized))
    return refuse("the list of unpenalised columns lacks its %" PRId64 " entries", p->unpenalized_count);
  for (int64_t u = 0; u < p->unpenalized_count; u++)
    if (p->unpenalized[u] <= (u ? p->unpenalized[u - 1] : -1) || p->unpenalized[u] >= g->unknowns)
      return refuse("the unpenalised columns must ascend, from 0 to at most %" PRId64, g->unknowns - 1);
  g->outside = (index_list){p->unpenalized_count, p->unpenalized};
  return !g->outside.count || count_placed(g)
             ? OK
             : refuse("every column is unpenalised; for least squares, give an alpha of 0 instead");
}

static PetscErrorCode take_axes(const tikho_problem *p, geometry *g)
{
  int spacings = 0;
  for (int a = 0; a < 3; a++) {
    if (p->shape[a] < 0) return refuse("an axis of the shape is negative");
    if (p->spacing[a] != 0 && !(p->spacing[a] >= 1e-30 && p->spacing[a] <= 1e30))
      return refuse("a spacing must lie between 1e-30 and 1e30, not %g", p->spacing[a]);
    if (p->shape[a]) g->axes = a + 1;
    if (p->spacing[a] != 0) spacings = a + 1;
    g->shape[a] = max64(1, p->shape[a]);
    g->spacing[a] = p->spacing[a] != 0 ? p->spacing[a] : 1;
  }
  if (!g->axes && p->mask) return refuse("a mask needs a shape");
  if (!g->axes) g->shape[g->axes++] = count_placed(g);
  if (!spacings || spacings == g->axes) return OK;
  return refuse("the spacing needs a value for each axis of the shape, which has %d, not %d", g->axes,
                spacings);
}

/* Counts the runs and their cells, and stores the runs if there is room for them. */
static PetscErrorCode scan_mask(const block *mask, geometry *g, int64_t *kept)
{
  const int64_t height = max64(1, CACHED_DOUBLES / mask->width);
  SCRATCH(double, values, height * mask->width);
  bool inside = false;
  g->run_count = *kept = 0;
  for (int64_t top = 0; top < mask->rows->size; top += height) {
    const int64_t rows = min64(height, mask->rows->size - top);
    TRY(block_gather(mask, top, rows, values));
    for (int64_t k = 0; k < rows * mask->width; k++) {
      const int64_t cell = top * mask->width + k;
      if (isnan(values[k])) return refuse("cell %" PRId64 " of the mask is not a number", cell + 1);
      const bool starts = values[k] != 0 && !inside;
      if (starts && g->runs) g->runs[g->run_count] = (mask_run){cell, *kept};
      inside = values[k] != 0;
      g->run_count += starts;
      *kept += inside;
    }
  }
  return OK;
}

static PetscErrorCode take_mask(const matrix *mask, double cells, geometry *g)
{
  const int64_t m = mask->rows->size, n = mask->columns->size;
  if ((double)m * (double)n != cells || (m > 1 && n > 1 && m != g->shape[0]))
    return refuse("the mask is %" PRId64 " x %" PRId64 ", but the shape has %.0f cells, and %" PRId64
                  " along its first axis",
                  m, n, cells, g->shape[0]);
  EMPTY_BLOCK(values);
  int64_t kept;
  TRY(matrix_to_block(mask, NULL, &values));
  TRY(scan_mask(&values, g, &kept));
  if (kept != count_placed(g))
    return refuse("the mask has %" PRId64 " nonzero cells of %.0f, but A has %" PRId64
                  " %scolumns; A needs one for each nonzero cell, and no others",
                  kept, cells, count_placed(g), g->outside.count ? "penalised " : "");
  g->masked = kept < m * n;
  if (!g->masked) return OK;
  NEW(g->runs, g->run_count + 1);
  g->runs[g->run_count] = (mask_run){m * n, kept};
  return scan_mask(&values, g, &kept);
}

PetscErrorCode geometry_create(const tikho_problem *p, int64_t unknowns, geometry *out)
{
  *out = (geometry){.unknowns = unknowns};
  TRY(take_outside(p, out));
  TRY(take_axes(p, out));
  const double cells = (double)out->shape[0] * (double)out->shape[1] * (double)out->shape[2];
  const int64_t placed = count_placed(out);
  if (p->mask)
    TRY(take_mask(p->mask, cells, out));
  else if (cells != (double)placed)
    return refuse("the shape has %.0f cells, but A has %" PRId64 " %scolumns", cells, placed,
                  out->outside.count ? "penalised " : "");
  if (out->runs || !out->outside.count) return OK;
  NEW(out->runs, 2);
  out->run_count = 1;
  out->runs[1] = (mask_run){placed, placed};
  return OK;
}

void geometry_destroy(geometry *g)
{
  free_scratch(&g->runs);
}

/* The last run that starts at or before both a cell and an unknown; the first if there is none. */
static const mask_run *find_run(const geometry *g, mask_run limit)
{
  int64_t low = 0;
  for (int64_t high = g->run_count; high - low > 1;) {
    const int64_t middle = low + (high - low) / 2;
    if (g->runs[middle].cell <= limit.cell && g->runs[middle].unknown <= limit.unknown)
      low = middle;
    else
      high = middle;
  }
  return &g->runs[low];
}

/* How many of the unknowns outside come before a given one. If it is `placed`, its number leaves them out. */
static int64_t count_outside(const geometry *g, int64_t number, bool placed)
{
  int64_t low = 0;
  for (int64_t high = g->outside.count; low < high;) {
    const int64_t middle = low + (high - low) / 2, index = g->outside.indices[middle];
    if (placed ? index - middle <= number : index < number)
      low = middle + 1;
    else
      high = middle;
  }
  return low;
}

int64_t geometry_cell(const geometry *g, int64_t unknown)
{
  if (!g->runs) return unknown;
  const int64_t before = count_outside(g, unknown, false), placed = unknown - before;
  if (before < g->outside.count && g->outside.indices[before] == unknown) return NO_CELL;
  const mask_run *run = find_run(g, (mask_run){INT64_MAX, placed});
  return run->cell + placed - run->unknown;
}

static int64_t stride_of(const geometry *g, int axis)
{
  int64_t stride = 1;
  for (int a = axis + 1; a < 3; a++) stride *= g->shape[a];
  return stride;
}

int64_t geometry_next(const geometry *g, int64_t unknown, int axis)
{
  const int64_t stride = stride_of(g, axis), cell = geometry_cell(g, unknown), next = cell + stride;
  if (cell == NO_CELL || cell / stride % g->shape[axis] + 1 == g->shape[axis]) return NO_UNKNOWN;
  if (!g->runs) return next;
  const mask_run *run = find_run(g, (mask_run){next, INT64_MAX});
  const int64_t found = run->unknown + next - run->cell;
  return found < run[1].unknown ? found + count_outside(g, found, true) : NO_UNKNOWN;
}

void geometry_default_squares(const geometry *g, double sides[3])
{
  for (int a = 0; a < g->axes; a++) sides[a] = (double)max64(1, (g->shape[a] + 4) / 8) * g->spacing[a];
}

/* A cell belongs to the square that holds its centre. */
void geometry_checkerboard(const geometry *g, const double sides[3], block *model)
{
  for (int64_t j = 0; j < model->rows->count; j++) {
    const int64_t cell = geometry_cell(g, model->rows->first + j);
    int64_t square = 0;
    for (int a = 0; a < g->axes; a++) {
      const int64_t position = cell / stride_of(g, a) % g->shape[a];
      square += (int64_t)(((double)position + 0.5) * g->spacing[a] / sides[a]);
    }
    model->values[j] = cell == NO_CELL ? 0 : square % 2 ? -1 : 1;
  }
}
