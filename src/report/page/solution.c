/* The solution and the residual of the first target, reduced to what a page can show. */
#include "report/report.h"

enum { LINE_CELLS = 1000, IMAGE_CELLS = 256 * 256, SLICES = 16, COEFFICIENTS = 30, PATHS = 7 };

/* The first column of an array on a grid, reduced over cells of the grid. The same on every process. */
typedef struct {
  int64_t size[3], cell[3], cells[3]; /* along each axis: entries, entries in a cell, and cells */
  int64_t count;                      /* of cells */
  double *mean, *low, *high;          /* for each cell; the mean of one that is masked is NaN */
} coarse;

/* Takes a value, which lies at the given place among all the entries. */
static void absorb(coarse *c, int64_t place, double value, double *members)
{
  if (place == NO_CELL) return;
  const int64_t k = place % c->size[2], j = place / c->size[2] % c->size[1],
                i = place / c->size[2] / c->size[1];
  const int64_t at = (i / c->cell[0] * c->cells[1] + j / c->cell[1]) * c->cells[2] + k / c->cell[2];
  c->mean[at] += value;
  c->low[at] = PetscMin(c->low[at], value);
  c->high[at] = PetscMax(c->high[at], value);
  members[at]++;
}

/* With at most limit[axis] cells along each axis. Without a geometry, the rows fill the grid. */
static PetscErrorCode coarse_create(MPI_Comm comm, const tikho_array *array, const geometry *g,
                                    const int64_t size[3], const int64_t limit[3], coarse *out)
{
  *out = (coarse){.count = 1};
  for (int axis = 0; axis < 3; axis++) {
    out->size[axis] = size[axis];
    out->cell[axis] = (size[axis] + limit[axis] - 1) / limit[axis];
    out->cells[axis] = (size[axis] + out->cell[axis] - 1) / out->cell[axis];
    out->count *= out->cells[axis];
  }
  const int64_t count = out->count;
  SCRATCH(double, members, count);
  NEW(out->mean, 3 * count);
  out->low = out->mean + count;
  out->high = out->low + count;
  for (int64_t i = 0; i < count; i++) out->low[i] = INFINITY, out->high[i] = -INFINITY;

  for (int64_t i = 0; i < array->count; i++)
    absorb(out, g ? geometry_cell(g, array->first + i) : array->first + i, array->values[i * array->columns],
           members);
  TRY(sum_all(comm, count, members));
  TRY(sum_all(comm, count, out->mean));
  TRY(reduce_all(comm, MPI_MIN, count, out->low));
  TRY(reduce_all(comm, MPI_MAX, count, out->high));
  for (int64_t i = 0; i < count; i++) out->mean[i] /= members[i];
  return OK;
}

static void coarse_destroy(coarse *c)
{
  (void)PetscFree(c->mean);
}

typedef PetscErrorCode (*encoder)(const run *r, const tikho_array *array, json_t **out);

static PetscErrorCode coarse_line(const run *r, const tikho_array *array, int64_t limit, coarse *out)
{
  return coarse_create(r->comm, array, NULL, (int64_t[]){1, 1, array->rows}, (int64_t[]){1, 1, limit}, out);
}

static PetscErrorCode as_line(const run *r, const tikho_array *array, json_t **out)
{
  SCOPED(coarse_destroy) coarse c = {0};
  TRY(coarse_line(r, array, LINE_CELLS, &c));
  const int64_t ranges = c.cell[2] > 1 ? c.count : 0;
  *out = json_pack("{sI so so so}", "cell", (json_int_t)c.cell[2], "mean", json_numbers(c.count, c.mean, 1),
                   "low", json_numbers(ranges, c.low, 1), "high", json_numbers(ranges, c.high, 1));
  return OK;
}

/* The shape and the spacing as slices, rows and columns. Whether two axes or more are longer than 1. */
static bool image_size(const geometry *g, int64_t size[3], double spacing[3])
{
  int unused = 3;
  for (int axis = 0; axis < 3; axis++) size[axis] = 1, spacing[axis] = 1;
  for (int axis = 2; axis >= 0; axis--) {
    if (g->shape[axis] == 1) continue;
    size[--unused] = g->shape[axis];
    spacing[unused] = g->spacing[axis];
  }
  return unused < 2;
}

/* Two base-64 digits a pixel tell 4096 levels apart, which is more than the eye can. Two dots are a blank. */
static PetscErrorCode as_image(const run *r, const tikho_array *array, json_t **out)
{
  static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  int64_t size[3];
  double spacing[3];
  image_size(r->geometry, size, spacing);
  const int64_t side = (int64_t)sqrt(IMAGE_CELLS / (double)min64(size[0], SLICES));
  SCOPED(coarse_destroy) coarse c = {0};
  TRY(coarse_create(r->comm, array, r->geometry, size, (int64_t[]){SLICES, side, side}, &c));

  double low = INFINITY, high = -INFINITY;
  for (int64_t i = 0; i < c.count; i++)
    if (isfinite(c.mean[i])) low = fmin(low, c.mean[i]), high = fmax(high, c.mean[i]);
  SCRATCH(char, levels, 2 * c.count + 1);
  for (int64_t i = 0; i < c.count; i++) {
    const long level = lround(4095 * fmin(1, fmax(0, (c.mean[i] - low) / (high - low))));
    levels[2 * i] = isnan(c.mean[i]) ? '.' : digits[level / 64];
    levels[2 * i + 1] = isnan(c.mean[i]) ? '.' : digits[level % 64];
  }
  *out = json_pack("{so sf so so so so ss}", "size", json_shape(size), "stretch", spacing[1] / spacing[2],
                   "cell", json_shape(c.cell), "cells", json_shape(c.cells), "low", json_finite(low), "high",
                   json_finite(high), "levels", levels);
  return OK;
}

static PetscErrorCode add_fields(const run *r, encoder encode, const char *key, json_t *page)
{
  const struct {
    const char *name;
    const tikho_array *array;
  } fields[] = {{"x", &r->result->x},
                {"truth", &r->truth},
                {"x_std", &r->result->x_std},
                {"resolution", &r->result->resolution},
                {"recovered", &r->result->recovered}};
  json_t *all = json_object(), *field;
  json_object_set_new(page, key, all);
  for (int i = 0; i < LENGTH(fields); i++) {
    if (!fields[i].array->columns) continue;
    TRY(encode(r, fields[i].array, &field));
    json_object_set_new(all, fields[i].name, field);
  }
  return OK;
}

/* ---- Named coefficients ---- */

/* The indices of the `wanted` largest magnitudes, largest first. */
static void find_largest(int64_t count, const double *values, int64_t wanted, int64_t *largest)
{
  for (int64_t i = 0; i < count; i++) {
    int64_t place = min64(i, wanted);
    for (; place > 0 && fabs(values[i]) > fabs(values[largest[place - 1]]); place--)
      if (place < wanted) largest[place] = largest[place - 1];
    if (place < wanted) largest[place] = i;
  }
}

/* Some rows of an array, column after column, on every process. */
static PetscErrorCode fetch_rows(MPI_Comm comm, const tikho_array *array, int64_t count, const int64_t *rows,
                                 int64_t width, double *values)
{
  for (int64_t i = 0; i < count; i++) {
    const int64_t local = rows[i] - array->first;
    const bool own = array->columns && local >= 0 && local < array->count;
    for (int64_t j = 0; j < width; j++)
      values[j * count + i] = own ? array->values[local * array->columns + j] : 0;
  }
  return sum_all(comm, count * width, values);
}

/* Up to PATH_POINTS points of the grid: all along alpha at the chosen rank, or along the only other axis. */
static PetscErrorCode path_points(const tikho_result *result, tikho_point *points, int64_t *count)
{
  bool alpha_varies = false;
  for (int64_t p = 0; p < result->point_count; p++)
    alpha_varies |= result->points[p].alpha != result->points[0].alpha;
  SCRATCH(tikho_point, line, result->point_count);
  int64_t length = 0;
  for (int64_t p = 0; p < result->point_count; p++)
    if (!alpha_varies || result->points[p].rank == result->choices[0].point.rank)
      line[length++] = result->points[p];
  *count = min64(length, PATH_POINTS);
  for (int64_t p = 0; p < *count; p++) points[p] = line[p * (length - 1) / max64(1, *count - 1)];
  return OK;
}

static PetscErrorCode add_paths(const run *r, int64_t count, const int64_t *features, json_t *coefficients)
{
  tikho_point points[PATH_POINTS];
  const int64_t first_target[PATH_POINTS] = {0};
  double values[PATHS * PATH_POINTS];
  int64_t length;
  tikho_array path;
  TRY(path_points(r->result, points, &length));
  if (length < 2) return OK;
  for (int64_t first = 0; first < length; first += r->batch) {
    TRY(tikho_solutions(r->solver, min64(r->batch, length - first), first_target, points + first, &path));
    TRY(fetch_rows(r->comm, &path, count, features, path.columns, values + first * count));
  }

  json_t *places = json_array(), *series = json_array();
  for (int64_t p = 0; p < length; p++) json_array_append_new(places, json_point(points[p]));
  for (int64_t i = 0; i < count; i++)
    json_array_append_new(series, json_pack("{so so}", "name",
                                            json_excerpt(run_column_name(r, features[i]), LONGEST_NAME), "y",
                                            json_numbers(length, values + i, count)));
  json_object_set_new(coefficients, "path", json_pack("{so so}", "points", places, "series", series));
  return OK;
}

static PetscErrorCode add_coefficients(const run *r, json_t *page)
{
  const tikho_result *result = r->result;
  const int64_t count = min64(result->n, COEFFICIENTS);
  int64_t features[COEFFICIENTS] = {0};
  SCOPED(coarse_destroy) coarse whole = {0}; /* no larger than the names, which every process holds too */
  TRY(coarse_line(r, &result->x, result->n, &whole));
  find_largest(result->n, whole.mean, count, features);

  double deviations[COEFFICIENTS], truth[COEFFICIENTS];
  TRY(fetch_rows(r->comm, &result->x_std, count, features, 1, deviations));
  TRY(fetch_rows(r->comm, &r->truth, count, features, 1, truth));
  json_t *items = json_array(), *coefficients = json_pack("{so}", "items", items);
  json_object_set_new(page, "coefficients", coefficients);
  for (int64_t i = 0; i < count; i++)
    json_array_append_new(items, json_pack("{so so so* so*}", "name",
                                           json_excerpt(run_column_name(r, features[i]), LONGEST_NAME),
                                           "value", json_finite(whole.mean[features[i]]), "std",
                                           result->x_std.columns ? json_finite(deviations[i]) : NULL, "truth",
                                           r->truth.columns ? json_finite(truth[i]) : NULL));
  /* After a direct route the paths are almost free; after an iteration they could cost a second run. */
  return result->iterations || !r->solver ? OK : add_paths(r, min64(count, PATHS), features, coefficients);
}

PetscErrorCode page_add_solution(const run *r, json_t *page)
{
  if (!r->result->choices) return OK;
  json_t *residual;
  TRY(as_line(r, &r->result->residual, &residual));
  json_object_set_new(page, "residual", residual);
  if (image_size(r->geometry, (int64_t[3]){0}, (double[3]){0}))
    return add_fields(r, as_image, "images", page);
  return run_column_name(r, 0) ? add_coefficients(r, page) : add_fields(r, as_line, "lines", page);
}
