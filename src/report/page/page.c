#include "report/page/parts.h"
#include "report/report.h"

enum { LONGEST_TEXT = 4000, LISTED_TARGETS = 20, LISTED_WARNINGS = 30 };

static json_t *choices(const run *r)
{
  json_t *list = json_array();
  for (int64_t t = 0; r->result->choices && t < min64(r->result->targets, LISTED_TARGETS); t++) {
    const tikho_choice *c = &r->result->choices[t];
    json_t *choice = page_point(c->point);
    json_object_update_new(
        choice, json_pack("{so so so so so so so sb}", "name", page_text(run_target_name(r, t), LONGEST_NAME),
                          "residual_norm", json_finite(c->residual_norm), "solution_norm",
                          json_finite(c->solution_norm), "dof", json_finite(c->dof), "intercept",
                          json_finite(c->intercept), "noise_std", json_finite(c->noise_std), "error",
                          json_finite(c->error), "converged", c->converged));
    json_array_append_new(list, choice);
  }
  return list;
}

static json_t *picks(const tikho_result *result)
{
  json_t *list = json_array();
  for (int i = 0; result->choices && i < result->choices->pick_count; i++) {
    json_t *pick = page_point(result->choices->picks[i].point);
    json_object_set_new(pick, "rule", json_string(result->choices->picks[i].rule));
    json_array_append_new(list, pick);
  }
  return list;
}

static json_t *warnings(const tikho_result *result)
{
  json_t *list = json_array();
  for (int i = 0; i < min64(result->warning_count, LISTED_WARNINGS); i++)
    json_array_append_new(list, json_text(result->warnings[i].text));
  return list;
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

static void add_answer(const run *r, json_t *page)
{
  const tikho_result *result = r->result;
  json_object_update_new(page, json_pack("{so so so}", "title", page_text(r->title, LONGEST_NAME), "command",
                                         page_text(r->command, LONGEST_TEXT), "notes",
                                         page_text(r->notes, LONGEST_TEXT)));
  json_object_update_new(page, json_pack("{sI sI sI sI}", "m", (json_int_t)result->m, "n",
                                         (json_int_t)result->n, "targets", (json_int_t)result->targets,
                                         "point_count", (json_int_t)result->point_count));
  json_object_update_new(page, json_pack("{ss? ss? ss? so}", "method", result->plan.method, "rule",
                                         result->plan.rule, "score", result->score, "reason",
                                         json_text(result->plan.reason)));
  json_object_update_new(page, json_pack("{so so so so}", "choices", choices(r), "picks", picks(result),
                                         "warnings", warnings(result), "spectrum", spectrum(result)));
}

static void add_costs(const run *r, json_t *page)
{
  const tikho_result *result = r->result;
  int processes;
  MPI_Comm_size(r->comm, &processes);
  json_object_update_new(page,
                         json_pack("{si sf sI}", "processes", processes, "peak_mb", r->peak_bytes / MEBIBYTE,
                                   "iterations", (json_int_t)result->iterations));
  json_object_set_new(page, "history",
                      json_pack("{so so}", "iteration",
                                thinned(result->history.count, result->history.iteration), "error",
                                thinned(result->history.count, result->history.error)));
  json_object_set_new(page, "seconds", report_seconds(r));
}

static PetscErrorCode finish_page(const char *path, const run *r, json_t *page)
{
  add_answer(r, page);
  add_costs(r, page);
  TRY(page_add_sweep(r->result, page));
  return page_write(path, "showRun", page);
}

PetscErrorCode report_page(const char *path, const run *r)
{
  json_auto_t *page = json_object();
  TRY(page_add_solution(r, page));
  return agree(r->comm, is_first_process(r->comm) ? finish_page(path, r, page) : OK);
}
