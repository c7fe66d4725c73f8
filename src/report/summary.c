/* summary.json. */
#include "report/report.h"

/* A column with more has one entry in "features", and not one for each level. */
enum { LISTED_LEVELS = 10000 };

static void set(json_t *object, const char *key, json_t *value)
{
  json_object_set_new(object, key, value);
}

static json_t *weights_array(const tikho_result *result)
{
  json_t *weights = result->penalty_terms ? json_array() : json_null();
  for (int t = 0; t < result->penalty_terms; t++)
    json_array_append_new(weights, json_finite(result->penalty_weights[t]));
  return weights;
}

static json_t *solution_object(const tikho_result *result, const tikho_choice *c)
{
  json_t *object = json_point(c->point), *picks = json_object();
  set(object, "penalty_weights", weights_array(result));
  set(object, "residual_norm", json_finite(c->residual_norm));
  set(object, "solution_norm", json_finite(c->solution_norm));
  set(object, "dof", json_finite(c->dof));
  set(object, "intercept", json_finite(c->intercept));
  set(object, "noise_std", json_finite(c->noise_std));
  set(object, "noise_correlation", json_finite(c->noise_correlation));
  set(object, "chi_squared", json_finite(c->chi_squared));
  set(object, "converged", json_boolean(c->converged));
  set(object, "at_edge", json_boolean(c->at_edge));
  set(object, "error", json_finite(c->error));
  for (int i = 0; i < c->pick_count; i++) set(picks, c->picks[i].rule, json_point(c->picks[i].point));
  set(object, "picks", picks);
  return object;
}

/* Adds the entries for a feature, whose first column has names[0], and gives the number of its columns. */
static int list_feature(const feature *f, char *const *names, json_t *entries)
{
  const category *levels = f->levels ? f->levels->levels : NULL;
  const int width = levels ? f->levels->count - 1 : 1;
  if (width >= LISTED_LEVELS) {
    json_t *all = json_array();
    for (int k = 0; k <= width; k++) json_array_append_new(all, json_text(levels[k].name));
    json_array_append_new(entries, json_pack("{so so}", "column", json_text(f->column), "levels", all));
    return width;
  }
  for (int k = 0; k < width; k++)
    json_array_append_new(entries, json_pack("{so so so so}", "name", json_text(names[k]), "column",
                                             json_text(f->column), "level",
                                             json_text(levels ? levels[k + 1].name : NULL), "baseline",
                                             json_text(levels ? levels[0].name : NULL)));
  return width;
}

/* What `tikho predict` needs to build the same columns from new rows. */
static json_t *table_object(const dataset *table)
{
  if (!table) return json_null();
  json_t *features = json_array(), *targets = json_array();
  for (int64_t k = 0, column = 0; k < table->feature_count; k++)
    column += list_feature(&table->features[k], table->column_names + column, features);
  for (int64_t t = 0; t < table->target_count; t++)
    json_array_append_new(targets, json_text(table->target_names[t]));
  return json_pack("{so so so so}", "features", features, "targets", targets, "fields",
                   table->fields ? json_integer(table->fields) : json_null(), "index_base",
                   table->features ? json_null() : json_integer(table->index_base));
}

/* Jansson takes about 800 bytes for an entry and 100 for a string. The page takes 32 for a column. */
double report_bytes(const dataset *d)
{
  double bytes = d->features ? 32 * (double)d->outline.n : 0;
  for (int64_t k = 0; k < d->feature_count; k++) {
    const double count = d->features[k].levels ? d->features[k].levels->count : 1;
    bytes += count * (count > LISTED_LEVELS ? 100 : 800);
  }
  return bytes;
}

static PetscErrorCode read_level(const json_t *name, feature *f)
{
  if (!json_is_string(name)) return OK;
  if (!f->levels) NEW(f->levels, 1);
  return levels_add(f->levels, json_string_value(name), &(int){0});
}

/* Stops at an entry that is damaged. */
static PetscErrorCode read_features(const json_t *entries, dataset *d)
{
  NEW(d->features, json_array_size(entries));
  feature *f = NULL;
  for (size_t i = 0; i < json_array_size(entries); i++) {
    const json_t *entry = json_array_get(entries, i), *levels = json_object_get(entry, "levels");
    const char *column = json_string_value(json_object_get(entry, "column"));
    if (!column) break;
    if (!f || strcmp(column, f->column) != 0) {
      f = &d->features[d->feature_count++];
      TRY(PetscStrallocpy(column, &f->column));
    }
    TRY(read_level(json_object_get(entry, "baseline"), f));
    TRY(read_level(json_object_get(entry, "level"), f));
    for (size_t k = 0; k < json_array_size(levels); k++) TRY(read_level(json_array_get(levels, k), f));
  }
  return OK;
}

PetscErrorCode summary_read_dataset(const json_t *summary, const char *directory, dataset *out)
{
  const json_t *table = json_object_get(summary, "table");
  const json_t *features = json_object_get(table, "features"), *targets = json_object_get(table, "targets");
  *out = (dataset){.outline.n = json_integer_value(json_object_get(summary, "n")),
                   .target_count = json_integer_value(json_object_get(summary, "targets")),
                   .index_base = (int)json_integer_value(json_object_get(table, "index_base")),
                   .fields = json_integer_value(json_object_get(table, "fields"))};
  bool whole = out->outline.n > 0 && out->target_count > 0;
  if (json_array_size(features)) {
    TRY(read_features(features, out));
    int64_t n = 0;
    for (const feature *f = out->features; f < out->features + out->feature_count; f++)
      n += f->levels ? f->levels->count - 1 : 1;
    whole = whole && n == out->outline.n && (size_t)out->target_count == json_array_size(targets);
    if (whole) NEW(out->target_names, out->target_count);
    for (int64_t t = 0; whole && t < out->target_count; t++) {
      TRY(PetscStrallocpy(json_string_value(json_array_get(targets, (size_t)t)), &out->target_names[t]));
      whole = out->target_names[t];
    }
  }
  return whole ? OK : refuse("%s/%s is damaged", directory, RUN_FOLDER.manifest);
}

static json_t *geometry_object(const run *r)
{
  const geometry *g = r->geometry;
  json_t *shape = json_array(), *spacing = json_array(), *squares = r->squares ? json_array() : json_null();
  for (int a = 0; a < g->axes; a++) {
    json_array_append_new(shape, json_integer(g->shape[a]));
    json_array_append_new(spacing, json_real(g->spacing[a]));
    if (r->squares) json_array_append_new(squares, json_real(r->squares[a]));
  }
  return json_pack("{so so sb so}", "shape", shape, "spacing", spacing, "masked", g->masked, "squares",
                   squares);
}

json_t *report_result(const run *r, int64_t targets)
{
  const tikho_result *result = r->result;
  json_t *summary = json_object(), *warnings = json_array(), *solutions = json_array();
  for (const tikho_warning *w = result->warnings; w < result->warnings + result->warning_count; w++)
    json_array_append_new(warnings, json_pack("{ss so}", "code", w->code, "text", json_text(w->text)));
  for (int64_t target = 0; result->choices && target < min64(targets, result->swept_targets); target++)
    json_array_append_new(solutions, solution_object(result, &result->choices[target]));
  json_t *unpenalized = json_array();
  for (int64_t u = 0; u < r->problem->unpenalized_count; u++)
    json_array_append_new(unpenalized, json_integer(r->problem->unpenalized[u]));
  json_t *seconds = json_pack("{sf sf sf sf sf sf}", "read", r->seconds.read, "reduce",
                              result->seconds.reduce, "sweep", result->seconds.sweep, "expand",
                              result->seconds.expand, "write", r->seconds.write, "total", r->seconds.total);

  set(summary, "command", json_text(r->command));
  set(summary, "m", json_integer(result->m));
  set(summary, "n", json_integer(result->n));
  set(summary, "targets", json_integer(result->targets));
  set(summary, "shape", json_shape(r->problem->shape));
  set(summary, "geometry", geometry_object(r));
  set(summary, "intercept", json_boolean(r->problem->intercept));
  set(summary, "covariates", json_integer(r->result->covariates.rows));
  set(summary, "unpenalized", unpenalized);
  set(summary, "method", json_text(result->plan.method));
  set(summary, "reason", json_text(result->plan.reason));
  set(summary, "rule", json_text(result->plan.rule));
  set(summary, "score", json_text(result->score));
  set(summary, "processes", json_integer(r->problem->A->rows->processes));
  set(summary, "iterations", json_integer(result->iterations));
  set(summary, "warnings", warnings);
  set(summary, "notes", json_text(r->notes));
  set(summary, "missing", json_text(r->missing));
  set(summary, "peak_memory_mb", json_real(r->peak_bytes / MEBIBYTE));
  set(summary, "seconds", seconds);
  set(summary, "solutions", solutions);
  return summary;
}

json_t *report_summary(const run *r)
{
  json_t *summary = report_result(r, INT64_MAX);
  if (r->result->covariates.rows) set(summary, "format_version", json_integer(FORMAT_WITH_COVARIATES));
  set(summary, "table", table_object(r->table));
  return summary;
}
