#include "report/page/parts.h"

enum { LONGEST_TEXT = 4000, LISTED_TARGETS = 20 };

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
static PetscErrorCode finish_page(const char *path, const run *r, json_t *page)
{
  const tikho_result *result = r->result;
  json_object_update_new(page, report_result(r, LISTED_TARGETS));
  json_t *choices = json_object_get(page, "solutions");
  for (size_t t = 0; t < json_array_size(choices); t++)
    json_object_set_new(json_array_get(choices, t), "name",
                        page_text(run_target_name(r, (int64_t)t), LONGEST_NAME));
  json_object_set(page, "choices", choices);
  json_object_del(page, "solutions");
  json_object_set_new(page, "title", page_text(r->title, LONGEST_NAME));
  json_object_set_new(page, "command", page_text(r->command, LONGEST_TEXT));
  json_object_set_new(page, "notes", page_text(r->notes, LONGEST_TEXT));
  json_object_set_new(page, "point_count", json_integer(result->point_count));
  json_object_set_new(page, "spectrum", spectrum(result));
  json_object_set_new(page, "history",
                      json_pack("{so so}", "iteration",
                                thinned(result->history.count, result->history.iteration), "error",
                                thinned(result->history.count, result->history.error)));
  TRY(page_add_sweep(result, page));
  return page_write(path, "showRun", page);
}

PetscErrorCode report_page(const char *path, const run *r)
{
  json_auto_t *page = json_object();
  TRY(page_add_solution(r, page));
  return agree(r->comm, is_first_process(r->comm) ? finish_page(path, r, page) : OK);
}
