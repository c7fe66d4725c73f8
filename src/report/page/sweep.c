#include "report/page/parts.h"

enum { LINE_POINTS = 400, MAP_SIDE = 48 };

/* One axis of the grid: its distinct values in order, and then those that are shown. */
typedef struct {
  double *values;
  int64_t count;
} axis;

static double alpha_of(tikho_point point)
{
  return point.alpha;
}

/* Ranks and steps never vary together. */
static double count_of(tikho_point point)
{
  return (double)max64(point.rank, point.steps);
}

static int ascending(const void *a, const void *b)
{
  const double x = *(const double *)a, y = *(const double *)b;
  return (x > y) - (x < y);
}

static axis distinct(const tikho_result *result, double (*coordinate)(tikho_point), double *values)
{
  axis a = {values, 0};
  for (int64_t p = 0; p < result->point_count; p++) values[p] = coordinate(result->points[p]);
  qsort(values, (size_t)result->point_count, sizeof *values, ascending);
  for (int64_t p = 0; p < result->point_count; p++)
    if (p == 0 || values[p] != values[a.count - 1]) values[a.count++] = values[p];
  return a;
}

/* Keeps about `limit` values, among them both ends and the first that reaches the choice. */
static void thin(axis *a, int64_t limit, double chosen)
{
  const int64_t count = a->count, stride = (count + limit - 1) / limit;
  a->count = 0;
  int64_t nearest = 0;
  while (nearest < count && a->values[nearest] < chosen) nearest++;
  for (int64_t i = 0; i < count; i++)
    if (i % stride == 0 || i == count - 1 || i == nearest) a->values[a->count++] = a->values[i];
}

static int64_t position(const axis *a, double value)
{
  const double *found = bsearch(&value, a->values, (size_t)a->count, sizeof value, ascending);
  return found ? found - a->values : -1;
}

static json_t *sweep_at(const tikho_result *result, int64_t count, const int64_t *shown)
{
  json_t *points = json_array(), *columns = json_object();
  for (int64_t i = 0; i < count; i++) json_array_append_new(points, json_point(result->points[shown[i]]));
  for (int c = 0; c < result->column_count; c++) {
    json_t *values = json_array();
    for (int64_t i = 0; i < count; i++)
      json_array_append_new(values, json_finite(result->columns[c].values[shown[i]]));
    json_object_set_new(columns, result->columns[c].name, values);
  }
  return json_pack("{so so}", "points", points, "columns", columns);
}

PetscErrorCode page_add_sweep(const tikho_result *result, json_t *page)
{
  SCRATCH(double, values, 2 * result->point_count);
  axis alphas = distinct(result, alpha_of, values),
       counts = distinct(result, count_of, values + result->point_count);
  const int64_t limit = alphas.count > 1 && counts.count > 1 ? MAP_SIDE : LINE_POINTS;
  const tikho_point chosen = result->choices ? result->choices[0].point : result->points[0];
  thin(&alphas, limit, alpha_of(chosen));
  thin(&counts, limit, count_of(chosen));

  /* A slot for each pair puts the points in order, and drops repeats. */
  const int64_t slots = alphas.count * counts.count;
  SCRATCH(int64_t, shown, slots);
  for (int64_t slot = 0; slot < slots; slot++) shown[slot] = -1;
  for (int64_t p = 0; p < result->point_count; p++) {
    const int64_t a = position(&alphas, alpha_of(result->points[p])),
                  c = position(&counts, count_of(result->points[p]));
    if (a >= 0 && c >= 0) shown[a * counts.count + c] = p;
  }
  int64_t count = 0;
  for (int64_t slot = 0; slot < slots; slot++)
    if (shown[slot] >= 0) shown[count++] = shown[slot];
  json_object_set_new(page, "sweep", sweep_at(result, count, shown));
  return OK;
}
