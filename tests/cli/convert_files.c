/* Reads many files in one MPI job, for tests that compare them with what Python reads.
 *
 *   convert_files FOLDER
 *
 * FOLDER/jobs.json lists objects with a "name" and options. Job k leaves its matrices as k.A and k.B in
 * FOLDER, and all else, or its refusal, as element k of FOLDER/results.json. */
#include "io/fields.h"
#include "io/output.h"
#include "support/harness.h"

#include <fcntl.h>
#include <jansson.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *folder;

static bool flag(const json_t *job, const char *key)
{
  return json_is_true(json_object_get(job, key));
}

static const char *text(const json_t *job, const char *key)
{
  return json_string_value(json_object_get(job, key));
}

static conventions conventions_of(const json_t *job)
{
  conventions given = {.header = {flag(job, "header"), {"*"}}, .no_header = {flag(job, "no_header"), {"*"}}};
  if (text(job, "decimal")) given.decimal = *text(job, "decimal");
  MUST(missing_parse(text(job, "missing"), &given.missing));
  return given;
}

static PetscErrorCode save(size_t index, const char *role, const matrix *A)
{
  char stem[4096];
  snprintf(stem, sizeof stem, "%s/%zu.%s", folder, index, role);
  return A ? output_matrix(stem, A) : OK;
}

static PetscErrorCode save_as(const char *path, const matrix *A)
{
  SCOPED(block_destroy) block values = {0};
  TRY(matrix_to_block(A, NULL, &values));
  const tikho_array array = block_as_array(&values);
  return output_array(WORLD, path, NULL, &array, true, NULL);
}

static json_t *pack_outline(const input_outline *o)
{
  return json_pack("{s:s, s:[II], s:I, s:[III], s:s}", "format", o->format, "size", (json_int_t)o->m,
                   (json_int_t)o->n, "nonzeros", (json_int_t)o->nonzeros, "shape", (json_int_t)o->shape[0],
                   (json_int_t)o->shape[1], (json_int_t)o->shape[2], "notes", o->notes);
}

/* Writes the last byte of a file again, and sets the time of the last write back as cp -p would. */
static void rewrite(const char *path)
{
  MPI_Barrier(WORLD);
  if (is_first_process(WORLD)) {
    struct stat before;
    char last;
    const int file = open(path, O_RDWR);
    CHECK(!fstat(file, &before) && pread(file, &last, 1, before.st_size - 1) == 1 &&
              pwrite(file, &last, 1, before.st_size - 1) == 1 &&
              !futimens(file, (struct timespec[]){before.st_atim, before.st_mtim}) && !close(file),
          "cannot write %s", path);
  }
  MPI_Barrier(WORLD);
}

static PetscErrorCode convert_matrix(const json_t *job, size_t index, json_t *result)
{
  input_options options = {.stream = flag(job, "stream"),
                           .allow_infinite = flag(job, "infinite"),
                           .vectors = flag(job, "vectors"),
                           .conventions = conventions_of(job)};
  matrix *A = NULL;
  input_outline outline;
  TRY(input_read(WORLD, text(job, "name"), options, &A, &outline));
  json_object_set_new(result, "streamed", json_boolean(A->storage == TIKHO_STREAMED));
  if (text(job, "rewrite")) {
    MUST(save(index, "A", A));
    rewrite(text(job, "rewrite"));
  }
  const PetscErrorCode outcome = text(job, "copy") ? save_as(text(job, "copy"), A) : save(index, "A", A);
  TRY(tikho_matrix_destroy(&A));
  TRY(outcome);
  options.depth = READ_SIZES;
  TRY(input_read(WORLD, text(job, "name"), options, NULL, &outline));
  json_object_update_new(result, pack_outline(&outline));
  return OK;
}

static PetscErrorCode save_dataset(dataset *d, size_t index, json_t *result)
{
  json_t *features = json_array(), *kept = json_array();
  for (int64_t k = 0; d->column_names && k < d->outline.n; k++)
    json_array_append_new(features, json_string(d->column_names[k]));
  const double *rows = d->kept_rows.rows ? whole_block(&d->kept_rows) : NULL;
  for (int64_t i = 0; rows && i < d->A->rows->size; i++) json_array_append_new(kept, json_real(rows[i]));
  json_object_update_new(result, json_pack("{s:o, s:o, s:s}", "features", features, "kept", kept, "notes",
                                           d->notes ? d->notes : ""));
  TRY(save(index, "A", d->A));
  TRY(save(index, "B", d->B));
  return dataset_destroy(d);
}

static PetscErrorCode convert_dataset(const json_t *job, size_t index, json_t *result)
{
  input_options options = {.conventions = conventions_of(job),
                           .dataset = {text(job, "target"), text(job, "features"), text(job, "drop"),
                                       text(job, "categorical"), flag(job, "drop_missing")}};
  dataset fitted, counted, fresh;
  TRY(dataset_read(WORLD, text(job, "name"), options, &fitted));
  options.depth = READ_SIZES;
  MUST(dataset_read(WORLD, text(job, "name"), options, &counted));
  json_object_update_new(result, pack_outline(&counted.outline));
  TRY(dataset_destroy(&counted));
  if (!text(job, "predict")) return save_dataset(&fitted, index, result);
  options.depth = READ_VALUES;
  options.dataset =
      (dataset_options){.drop_missing = flag(job, "drop_missing"), .like = &fitted, .to_predict = true};
  const PetscErrorCode outcome = dataset_read(WORLD, text(job, "predict"), options, &fresh);
  TRY(dataset_destroy(&fitted));
  return outcome ? outcome : save_dataset(&fresh, index, result);
}

static PetscErrorCode describe(const json_t *job, json_t *result)
{
  SCOPED(free_scratch) char *lines = NULL;
  TRY(input_describe(WORLD, text(job, "name"), (input_options){.conventions = conventions_of(job)}, &lines));
  json_object_set_new(result, "notes", json_string(lines));
  return OK;
}

static json_t *run(const json_t *job, size_t index)
{
  json_t *result = json_object();
  const bool labelled = text(job, "target") || flag(job, "dataset");
  const PetscErrorCode outcome = flag(job, "describe")
                                     ? describe(job, result)
                                     : (labelled ? convert_dataset : convert_matrix)(job, index, result);
  CHECK(!outcome || outcome == TIKHO_ERR_INPUT, "a fault on %s", text(job, "name"));
  if (!outcome) return result;
  SCOPED(free_scratch) char *message = NULL; /* which may quote any bytes of the file */
  MUST(field_text((field){tikho_message(), strchr(tikho_message(), 0), false}, &message));
  json_object_set_new(result, "refusal", json_string(message));
  return result;
}

int main(int argc, char **argv)
{
  harness_begin(1, argv);
  CHECK(argc == 2, "usage: convert_files FOLDER");
  folder = argv[1];
  char path[4096];
  snprintf(path, sizeof path, "%s/jobs.json", folder);
  json_t *jobs = json_load_file(path, 0, NULL), *results = json_array();
  for (size_t k = 0; k < json_array_size(jobs); k++)
    json_array_append_new(results, run(json_array_get(jobs, k), k));
  int process, processes;
  MPI_Comm_rank(WORLD, &process);
  MPI_Comm_size(WORLD, &processes);
  snprintf(path, sizeof path, "%s/results.json", folder);
  if (process == processes - 1) CHECK(!json_dump_file(results, path, 0), "cannot write %s", path);
  json_decref(jobs), json_decref(results);
  return harness_end(0);
}
