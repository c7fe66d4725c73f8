/* report.html: a template whose scripts draw every plot from the JSON, of bounded size, that is put in it. */
#include "report/report.h"

enum { LONGEST_TEXT = 4000, LINE_POINTS = 400, MAP_SIDE = 48 };

extern const char page_template[]; /* page.html with its style and scripts, from cmake/Page.cmake */

/* No string may close the script, or open a comment in it. */
static int write_in_script(const char *text, size_t size, void *file)
{
  for (size_t i = 0; i < size; i++)
    if (text[i] == '<')
      fputs("\\u003c", file);
    else
      putc_unlocked(text[i], file);
  return 0;
}

PetscErrorCode page_write(const char *path, const char *function, const json_t *data)
{
  static const char marker[] = "/*DATA*/";
  const char *place = strstr(page_template, marker);
  FILE *file;
  TRY(output_open(path, "w", &file));
  fprintf(file, "%.*s%s(", (int)(place - page_template), page_template, function);
  json_dump_callback(data, write_in_script, file, JSON_COMPACT | JSON_REAL_PRECISION(7));
  fprintf(file, ");%s", place + strlen(marker));
  return output_close(path, file);
}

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

/* The first target's sweep, thinned along each axis but never of the chosen point. */
static PetscErrorCode add_sweep(const tikho_result *result, json_t *page)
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
  json_t *points = json_array(), *columns = json_object();
  for (int c = 0; c < result->column_count; c++)
    json_object_set_new(columns, result->columns[c].name, json_array());
  for (const int64_t *p = shown; p < shown + slots; p++) {
    if (*p < 0) continue;
    json_array_append_new(points, json_point(result->points[*p]));
    for (const tikho_column *c = result->columns; c < result->columns + result->column_count; c++)
      json_array_append_new(json_object_get(columns, c->name), json_finite(c->values[*p]));
  }
  json_object_set_new(page, "sweep", json_pack("{so so}", "points", points, "columns", columns));
  return OK;
}

/* All of the first entries, then ever fewer, and the last: under 3000 of a billion. */
static int64_t next_shown(int64_t index, int64_t count)
{
  return index == count - 1 ? count : min64(index + 1 + index / 160, count - 1);
}

static json_t *thinned(int64_t count, const double *values)
{
  json_t *list = values ? json_array() : json_null();
  for (int64_t i = 0; values && i < count; i = next_shown(i, count))
    json_array_append_new(list, json_finite(values[i]));
  return list;
}

static json_t *spectrum(const tikho_result *result)
{
  const int64_t count = result->spectrum.count;
  json_t *index = json_array();
  for (int64_t i = 0; i < count; i = next_shown(i, count)) json_array_append_new(index, json_integer(i + 1));
  return json_pack("{so so so so sb}", "index", index, "sigma", thinned(count, result->spectrum.sigma),
                   "beta", thinned(count, result->spectrum.beta), "filter",
                   thinned(count, result->spectrum.filter), "ritz", result->spectrum.ritz);
}

/* What summary.json says, with its texts cut short, and what the plots need beyond that. */
static PetscErrorCode finish_page(const char *path, const run *r, json_t *summary, json_t *page)
{
  const tikho_result *result = r->result;
  json_t *solutions = json_object_get(summary, "solutions"), *choices = json_array();
  for (size_t t = 0; t < json_array_size(solutions) && t < PAGE_TARGETS; t++) {
    json_t *choice = json_copy(json_array_get(solutions, t));
    json_object_set_new(choice, "name", json_excerpt(run_target_name(r, (int64_t)t), LONGEST_NAME));
    json_array_append_new(choices, choice);
  }
  json_object_update(page, summary);
  json_object_del(page, "solutions");
  json_object_del(page, "table");
  json_object_set_new(page, "choices", choices);
  json_object_set_new(page, "own_alphas", json_boolean(result_has_own_alphas(r->result)));
  json_object_set_new(page, "title", json_excerpt(r->title, LONGEST_NAME));
  json_object_set_new(page, "command", json_excerpt(r->command, LONGEST_TEXT));
  json_object_set_new(page, "notes", json_excerpt(r->notes, LONGEST_TEXT));
  json_object_set_new(page, "point_count", json_integer(result->point_count));
  json_object_set_new(page, "spectrum", spectrum(result));
  json_object_set_new(page, "history",
                      json_pack("{so so}", "iteration",
                                thinned(result->history.count, result->history.iteration), "error",
                                thinned(result->history.count, result->history.error)));
  TRY(add_sweep(result, page));
  return page_write(path, "showRun", page);
}

PetscErrorCode report_page(const char *path, const run *r, json_t *summary)
{
  json_auto_t *page = json_object();
  TRY(page_add_solution(r, page));
  return agree(r->comm, is_first_process(r->comm) ? finish_page(path, r, summary, page) : OK);
}
