/* summary.json. */
#include "report/report.h"

static void set(json_t *object, const char *key, json_t *value)
{
  json_object_set_new(object, key, value);
}

static json_t *point_object(tikho_point point)
{
  json_t *object = json_object();
  set(object, "alpha", json_finite(point.alpha));
  set(object, "rank", point.rank == TIKHO_UNSET ? json_null() : json_integer(point.rank));
  set(object, "steps", point.steps == TIKHO_UNSET ? json_null() : json_integer(point.steps));
  return object;
}

static json_t *solution_object(const tikho_choice *c)
{
  json_t *object = point_object(c->point), *picks = json_object();
  set(object, "residual_norm", json_finite(c->residual_norm));
  set(object, "solution_norm", json_finite(c->solution_norm));
  set(object, "dof", json_finite(c->dof));
  set(object, "intercept", json_finite(c->intercept));
  set(object, "noise_std", json_finite(c->noise_std));
  set(object, "converged", json_boolean(c->converged));
  set(object, "at_edge", json_boolean(c->at_edge));
  set(object, "error", json_finite(c->error));
  for (int i = 0; i < c->pick_count; i++) set(picks, c->picks[i].rule, point_object(c->picks[i].point));
  set(object, "picks", picks);
  return object;
}

static json_t *solution_list(const tikho_result *result)
{
  json_t *list = json_array();
  for (int64_t target = 0; result->choices && target < result->swept_targets; target++)
    json_array_append_new(list, solution_object(&result->choices[target]));
  return list;
}

static json_t *warning_list(const tikho_result *result)
{
  json_t *list = json_array();
  for (const tikho_warning *w = result->warnings; w < result->warnings + result->warning_count; w++)
    json_array_append_new(list, json_pack("{ss so}", "code", w->code, "text", json_text(w->text)));
  return list;
}

/* What `tikho predict` needs to build the same columns from new rows. */
static json_t *table_object(const dataset *table)
{
  if (!table) return json_null();
  json_t *features = json_array(), *targets = json_array();
  for (int64_t i = 0; table->features && i < table->feature_count; i++) {
    const feature *f = &table->features[i];
    json_array_append_new(features, json_pack("{so so so so}", "name", json_text(f->name), "column",
                                              json_text(f->column), "level", json_text(f->level), "baseline",
                                              json_text(f->baseline)));
  }
  for (int64_t i = 0; table->target_names && i < table->target_count; i++)
    json_array_append_new(targets, json_text(table->target_names[i]));
  return json_pack("{so so so so}", "features", features, "targets", targets, "fields",
                   table->fields ? json_integer(table->fields) : json_null(), "index_base",
                   table->features ? json_null() : json_integer(table->index_base));
}

json_t *report_seconds(const run *r)
{
  const tikho_result *result = r->result;
  return json_pack("{sf sf sf sf sf sf}", "read", r->seconds.read, "reduce", result->seconds.reduce, "sweep",
                   result->seconds.sweep, "expand", result->seconds.expand, "write", r->seconds.write,
                   "total", r->seconds.total);
}

json_t *report_summary(const run *r)
{
  const tikho_result *result = r->result;
  int processes;
  MPI_Comm_size(r->comm, &processes);
  json_t *summary = json_object();
  set(summary, "command", json_text(r->command));
  set(summary, "m", json_integer(result->m));
  set(summary, "n", json_integer(result->n));
  set(summary, "targets", json_integer(result->targets));
  set(summary, "shape", json_shape(r->shape));
  set(summary, "intercept", json_boolean(r->problem->intercept));
  set(summary, "method", json_text(result->plan.method));
  set(summary, "reason", json_text(result->plan.reason));
  set(summary, "rule", json_text(result->plan.rule));
  set(summary, "score", json_text(result->score));
  set(summary, "processes", json_integer(processes));
  set(summary, "iterations", json_integer(result->iterations));
  set(summary, "warnings", warning_list(result));
  set(summary, "notes", json_text(r->notes));
  set(summary, "missing", json_text(r->missing));
  set(summary, "peak_memory_mb", json_real(r->peak_bytes / MEBIBYTE));
  set(summary, "seconds", report_seconds(r));
  set(summary, "solutions", solution_list(result));
  set(summary, "table", table_object(r->table));
  return summary;
}
