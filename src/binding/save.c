/* A run's folder and its report, from a result that the host has kept. */
#include "binding/binding.h"
#include "binding/process.h"
#include "io/output.h"
#include "report/report.h"

/* What the report needs beyond the result. Holds pointers into itself: do not copy it. */
typedef struct {
  communicator own;
  json_t *summary;
  tikho_problem problem;
  matrix *mask;
  int64_t *unpenalized;
  geometry geometry;
  dataset names;
  run run;
  folder folder;
} kept_run;

static const char *text_at(const json_t *object, const char *key)
{
  return json_string_value(json_object_get(object, key));
}

/* A run that was read from its folder has lost its mask, and its unknowns then form one line. */
static PetscErrorCode restore_geometry(const tikho_run *given, kept_run *k)
{
  const tikho_array *mask = &given->mask;
  const json_t *described = json_object_get(k->summary, "geometry");
  const bool lost = json_is_true(json_object_get(described, "masked")) && !mask->columns;
  for (size_t axis = 0; !lost && axis < 3; axis++) {
    k->problem.shape[axis] = json_integer_value(json_array_get(json_object_get(k->summary, "shape"), axis));
    k->problem.spacing[axis] = json_number_value(json_array_get(json_object_get(described, "spacing"), axis));
  }
  if (mask->columns) TRY(matrix_borrow_rows(k->own.comm, mask->count, mask->columns, mask->values, &k->mask));
  k->problem.mask = k->mask;
  const json_t *list = json_object_get(k->summary, "unpenalized");
  NEW(k->unpenalized, json_array_size(list));
  for (size_t u = 0; u < json_array_size(list); u++)
    k->unpenalized[u] = json_integer_value(json_array_get(list, u));
  k->problem.unpenalized = k->unpenalized;
  k->problem.unpenalized_count = (int64_t)json_array_size(list);
  return geometry_create(&k->problem, given->result->n, &k->geometry);
}

static PetscErrorCode kept_run_create(tikho_comm comm, const tikho_run *given, kept_run *k)
{
  TRY(communicator_of_handle(comm, &k->own));
  json_error_t error;
  k->summary = json_loads(given->summary, 0, &error);
  if (!k->summary) return refuse("the summary is not JSON: %s", error.text);
  k->problem.intercept = json_is_true(json_object_get(k->summary, "intercept"));
  k->names = (dataset){.column_names = given->column_names, .target_names = given->target_names};
  k->run = (run){.comm = k->own.comm,
                 .command = text_at(k->summary, "command"),
                 .title = given->title,
                 .notes = text_at(k->summary, "notes"),
                 .problem = &k->problem,
                 .result = given->result,
                 .geometry = &k->geometry,
                 .table = &k->names,
                 .group_names = given->group_names,
                 .truth = given->truth};
  return restore_geometry(given, k);
}

/* Passes the outcome on. */
static PetscErrorCode kept_run_destroy(kept_run *k, PetscErrorCode outcome)
{
  folder_release(&k->folder);
  json_decref(k->summary);
  geometry_destroy(&k->geometry);
  free_scratch(&k->unpenalized);
  if (!is_fault(outcome)) TRY(tikho_matrix_destroy(&k->mask));
  if (!is_fault(outcome)) TRY(PetscContainerDestroy(&k->own.holder));
  return outcome;
}

static PetscErrorCode write_text(const char *path, const char *text)
{
  FILE *file;
  TRY(output_open(path, "w", &file));
  fputs(text, file);
  return output_close(path, file);
}

static PetscErrorCode write_files(kept_run *k, const tikho_array *path, const char *report)
{
  MPI_Comm comm = k->own.comm;
  folder *f = &k->folder;
  TRY(report_arrays(&k->run, f));
  TRY(report_tables(&k->run, f));
  if (path->columns) TRY(output_npy_transposed(comm, folder_stage(f, "path.npy"), path));
  const char *page = folder_stage(f, "report.html");
  if (!report) return report_page(page, &k->run, k->summary);
  return agree(comm, is_first_process(comm) ? write_text(page, report) : OK);
}

/* The results are saved even if the extra format is refused. */
static PetscErrorCode commit(kept_run *k, const char *format)
{
  const PetscErrorCode extra = report_extra_format(&k->run, format, &k->folder);
  if (is_fault(extra)) return extra;
  TRY(folder_commit(&k->folder, json_incref(k->summary)));
  return extra ? refuse("%s; the other files were saved", tikho_message()) : OK;
}

static PetscErrorCode claim(kept_run *k, const char *path, bool overwrite)
{
  TRY(folder_claim(k->own.comm, path, &RUN_FOLDER, 0, &k->folder));
  if (overwrite) return OK;
  if (k->folder.interrupted) return refuse("%s holds a checkpoint; --overwrite replaces it", path);
  return folder_require_unfinished(&k->folder);
}

PetscErrorCode tikho_binding_save(tikho_comm comm, const tikho_run *given, const char *report,
                                  const char *path, const char *format, bool overwrite)
{
  IN_C_LOCALE;
  kept_run k = {0};
  PetscErrorCode outcome = kept_run_create(comm, given, &k);
  if (!outcome) outcome = claim(&k, path, overwrite);
  if (!outcome) outcome = write_files(&k, &given->path, report);
  if (!outcome) outcome = commit(&k, format);
  return kept_run_destroy(&k, outcome);
}

PetscErrorCode tikho_binding_report(tikho_comm comm, const tikho_run *given, const char *path)
{
  IN_C_LOCALE;
  kept_run k = {0};
  const PetscErrorCode outcome = kept_run_create(comm, given, &k);
  return kept_run_destroy(&k, outcome ? outcome : report_page(path, &k.run, k.summary));
}
