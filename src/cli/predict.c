/* tikho predict: A x + Z c for new rows, from what a run's folder holds. */
#include "cli/commands.h"
#include "cli/loaded_covariates.h"
#include "io/ambiguity.h"
#include "report/report.h"

#include <libgen.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  TARGETS_SHOWN = 20,
  PARSED_BYTES = 10 /* of memory, for a byte of a summary that lists many levels */
};

typedef struct {
  MPI_Comm comm;
  const request *request;
  loader files;
  dataset trained; /* names only */
  char *missing;   /* the codes of the run's --missing */
  bool intercept;
  int64_t covariates;
  dataset rows;
  block observed, predicted;
} prediction;

static PetscErrorCode read_summary(const char *directory, prediction *p)
{
  json_auto_t *summary = NULL;
  const file_path path = path_join(directory, RUN_FOLDER.manifest);
  struct stat status;
  const footprint parsed = {.each = stat(path.text, &status) ? 0 : PARSED_BYTES * (double)status.st_size};
  TRY(loader_reserve(&p->files, path.text, parsed, parsed));
  TRY(manifest_read(directory, RUN_FOLDER.manifest, &summary));
  if (!json_array_size(json_object_get(summary, "solutions")))
    return refuse("the run in %s chose no solution to predict with", directory);
  p->intercept = json_is_true(json_object_get(summary, "intercept"));
  p->covariates = json_integer_value(json_object_get(summary, "covariates"));
  if (p->covariates && !p->request->covariates)
    return refuse("the run in %s has covariates; give those of the new rows with --covariates", directory);
  if (!p->covariates && p->request->covariates) return refuse("the run in %s has no covariates", directory);
  TRY(PetscStrallocpy(json_string_value(json_object_get(summary, "missing")), &p->missing));
  if (!p->files.conventions.missing.list) TRY(missing_parse(p->missing, &p->files.conventions.missing));
  return summary_read_dataset(summary, directory, &p->trained);
}

/* A table with a header is matched to the run's columns by name. One without is matched by number if the
 * run's had none either, and it is as wide as that was, with or without the targets. */
static bool has_fitted_columns(const dataset *trained, const input_outline *file)
{
  if (!trained->features) return false;
  if (file->table) return true;
  return trained->fields &&
         (file->fields == trained->fields || file->fields == trained->fields - trained->target_count);
}

/* Anything else holds the columns of the design. */
static PetscErrorCode read_rows(prediction *p)
{
  const char *name = p->request->operands[1];
  const dataset_options like = {
      .drop_missing = p->request->table.drop_missing, .like = &p->trained, .to_predict = true};
  input_outline file;
  TRY(input_read(p->comm, name, loader_options(&p->files, (input_options){.depth = READ_HEADERS}), NULL,
                 &file));
  if (file.labelled || has_fitted_columns(&p->trained, &file))
    TRY(read_dataset(&p->files, name, (input_options){.dataset = like}, &p->rows));
  else if (like.drop_missing)
    return refuse("--drop-missing needs a table, and a run that was fitted to one");
  else
    TRY(read_matrix(&p->files, name, (input_options){.stream = file.streamable}, true, &p->rows.A,
                    &p->rows.outline));

  const int64_t n = p->rows.A->columns->size;
  if (n == p->trained.outline.n) return OK;
  return explain_triplets(
      refuse("%s has %" PRId64 " columns, but the run has %" PRId64, name, n, p->trained.outline.n), name,
      file.triplets);
}

/* The predictions, the same for all rows of the file and the observations; x, and the work of its product. */
static PetscErrorCode reserve_vectors(prediction *p)
{
  const double m = (double)p->rows.A->rows->size, n = (double)p->trained.outline.n;
  const double vectors = (p->rows.file_rows ? 4 : 2) * m + 3 * n;
  const footprint needed = {.split = sizeof(double) * vectors * (double)p->trained.target_count};
  return loader_reserve(&p->files, p->request->operands[1], needed, (footprint){0});
}

static PetscErrorCode read_observed(prediction *p)
{
  const char *name = p->request->operands[2];
  const layout *rows = p->rows.A->rows;
  const vector_role role = {.along = "rows", .targets = p->trained.target_count, .holds_data = true};
  if (name) return read_onto(&p->files, name, rows, role, &p->observed);
  return p->rows.B ? matrix_to_block(p->rows.B, rows, &p->observed) : OK;
}

static PetscErrorCode add_covariates(prediction *p)
{
  const request *r = p->request;
  const int64_t k = p->covariates, targets = p->predicted.width;
  int64_t count;
  EMPTY_BLOCK(given);
  EMPTY_BLOCK(Z);
  EMPTY_BLOCK(stored);
  TRY(read_covariates(&p->files, r->covariates, &p->rows, &count, &given));
  if (count != k)
    return refuse("%s has %" PRId64 " covariates, but the run has %" PRId64, r->covariates, count, k);
  TRY(block_move(&given, p->predicted.rows, &Z));
  EVEN_LAYOUT(rows, p->comm, k);
  TRY(read_onto(&p->files, path_join(r->operands[0], "covariates.npy").text, rows,
                (vector_role){.along = "covariates", .targets = targets}, &stored));
  SCRATCH(double, coefficients, k *targets);
  TRY(block_gather(&stored, 0, k, coefficients));
  return gemm(PLAIN, PLAIN, Z.rows->count, targets, k, 1, Z.values, k, coefficients, targets, 1,
              p->predicted.values, targets);
}

static PetscErrorCode check_destination(const request *r)
{
  char directory[PATH_MAX];
  snprintf(directory, sizeof directory, "%s", r->out);
  if (access(dirname(directory), W_OK) != 0) return refuse_to_write(r->out);
  struct stat status;
  if (stat(r->out, &status) != 0) return OK;
  if (!S_ISREG(status.st_mode)) return refuse("--out %s: predictions go into an ordinary file", r->out);
  return r->overwrite ? OK : refuse("%s exists; --overwrite replaces it", r->out);
}

/* The file appears whole or not at all, and has a row for each row of the input. */
static PetscErrorCode write_predictions(const prediction *p, const char *format)
{
  EMPTY_BLOCK(restored);
  if (p->rows.file_rows) TRY(kept_rows_restore(&p->rows, &p->predicted, &restored));
  const tikho_array array = block_as_array(restored.rows ? &restored : &p->predicted);
  return output_array(p->comm, p->request->out, format, &array, true, p->trained.target_names);
}

/* A row whose target is missing is not scored. */
static PetscErrorCode print_score(const prediction *p, int64_t target)
{
  enum { COUNT, SUM, ERROR, SPREAD, SUMS };
  double sums[SUMS] = {0};
  const block *B = &p->observed;
  for (int64_t k = target; k < block_local_size(B); k += B->width) {
    if (isnan(B->values[k])) continue;
    sums[COUNT]++;
    sums[SUM] += B->values[k];
    sums[ERROR] += pow(B->values[k] - p->predicted.values[k], 2);
  }
  TRY(sum_all(p->comm, SUMS, sums));
  for (int64_t k = target; k < block_local_size(B); k += B->width)
    if (!isnan(B->values[k])) sums[SPREAD] += pow(B->values[k] - sums[SUM] / sums[COUNT], 2);
  TRY(sum_all(p->comm, 1, &sums[SPREAD]));
  if (!is_first_process(p->comm) || sums[COUNT] == 0) return OK;

  printf("score    ");
  if (p->trained.target_names)
    printf("%s: ", p->trained.target_names[target]);
  else if (p->trained.target_count > 1)
    printf("target %" PRId64 ": ", target);
  printf("MSE %.7g, RMSE %.7g", sums[ERROR] / sums[COUNT], sqrt(sums[ERROR] / sums[COUNT]));
  if (sums[SPREAD] > 0) printf(", R2 %.7g", 1 - sums[ERROR] / sums[SPREAD]);
  printf(", on %.0f rows\n", sums[COUNT]);
  return OK;
}

static PetscErrorCode predict(prediction *p)
{
  const request *r = p->request;
  const char *format;
  TRY(output_extension(r->format, r->out, &format));
  TRY(agree(p->comm, check_destination(r)));
  TRY(agree(p->comm, read_summary(r->operands[0], p)));
  TRY(read_rows(p));
  TRY(reserve_vectors(p));
  TRY(read_observed(p));
  EMPTY_BLOCK(x);
  TRY(apply_run(&p->files, r->operands[0], p->rows.A, p->trained.target_count, p->intercept, &x,
                &p->predicted));
  if (p->covariates) TRY(add_covariates(p));
  TRY(write_predictions(p, format));

  const bool first = is_first_process(p->comm);
  if (first) report_notes(p->rows.notes);
  if (first) report_notes(p->files.notes);
  for (int64_t target = 0; target < min64(p->observed.width, TARGETS_SHOWN); target++)
    TRY(print_score(p, target));
  if (first && p->observed.width > TARGETS_SHOWN)
    printf("         and %" PRId64 " more targets\n", p->observed.width - TARGETS_SHOWN);
  if (first) printf("results  %s: %" PRId64 " rows predicted\n", r->out, p->predicted.rows->size);
  return OK;
}

PetscErrorCode command_predict(MPI_Comm comm, const request *r)
{
  prediction p = {.comm = comm, .request = r, .files = loader_create(comm, r, READ_VALUES)};
  const PetscErrorCode outcome = predict(&p);
  if (is_fault(outcome)) return outcome;
  block_destroy(&p.observed);
  block_destroy(&p.predicted);
  FREE(p.files.notes);
  FREE(p.missing);
  TRY(dataset_destroy(&p.trained));
  TRY(dataset_destroy(&p.rows));
  return outcome;
}
