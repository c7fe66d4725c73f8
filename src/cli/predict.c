/* tikho predict: A x + c for new rows, from what a run's folder holds. */
#include "cli/commands.h"
#include "cli/loader.h"
#include "io/ambiguity.h"
#include "io/output.h"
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
  record_refusal("%s has %" PRId64 " columns, but the run has %" PRId64, name, n, p->trained.outline.n);
  explain_triplets(name, file.triplets);
  return TIKHO_ERR_INPUT;
}

/* Reads a column for each target, under the given layout. */
static PetscErrorCode read_block(prediction *p, const char *name, const layout *rows, vector_role role,
                                 block *out)
{
  TRY(read_onto(&p->files, name, rows, role, out));
  if (out->width == p->trained.target_count) return OK;
  return refuse("%s has %" PRId64 " columns, but the run has %" PRId64 " targets", name, out->width,
                p->trained.target_count);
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
  if (name)
    return read_block(p, name, rows, (vector_role){.along = "rows", .holds_data = true}, &p->observed);
  return p->rows.B ? matrix_to_block(p->rows.B, rows, &p->observed) : OK;
}

static PetscErrorCode apply_run(prediction *p)
{
  const matrix *A = p->rows.A;
  const char *directory = p->request->operands[0];
  EMPTY_BLOCK(x);
  TRY(read_block(p, path_join(directory, "x.npy").text, A->columns, (vector_role){.along = "columns"}, &x));
  TRY(block_create(A->rows, x.width, &p->predicted));
  TRY(matrix_multiply(A, &x, &p->predicted));
  SCRATCH(double, intercepts, x.width);
  if (p->intercept) TRY(read_intercepts(&p->files, directory, x.width, intercepts));
  for (int64_t i = 0; i < A->rows->count; i++)
    for (int64_t j = 0; j < x.width; j++) block_row(&p->predicted, i)[j] += intercepts[j];
  return OK;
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

  const char *path = p->request->out;
  long writer = getpid();
  TRY_MPI(MPI_Bcast(&writer, 1, MPI_LONG, 0, p->comm));
  char draft[PATH_MAX];
  snprintf(draft, sizeof draft, "%s.%ld.new", path, writer);
  PetscErrorCode outcome = output_array(p->comm, draft, format, &array, true, p->trained.target_names);
  if (is_first_process(p->comm)) {
    if (!outcome && rename(draft, path) != 0) outcome = refuse_to_write(path);
    if (outcome) unlink(draft);
  }
  return agree(p->comm, outcome);
}

/* A row whose target is missing is not scored. */
static PetscErrorCode print_score(const prediction *p, int64_t target)
{
  const int64_t rows = p->observed.rows->count;
  struct {
    double count, sum;
  } known = {0};
  for (int64_t i = 0; i < rows; i++) {
    const double b = block_row(&p->observed, i)[target];
    if (isnan(b)) continue;
    known.count++;
    known.sum += b;
  }
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &known, 2, MPI_DOUBLE, MPI_SUM, p->comm));
  struct {
    double error, spread;
  } squares = {0};
  for (int64_t i = 0; i < rows; i++) {
    const double b = block_row(&p->observed, i)[target];
    if (isnan(b)) continue;
    squares.error += pow(b - block_row(&p->predicted, i)[target], 2);
    squares.spread += pow(b - known.sum / known.count, 2);
  }
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &squares, 2, MPI_DOUBLE, MPI_SUM, p->comm));
  if (!is_first_process(p->comm) || known.count == 0) return OK;

  printf("score    ");
  if (p->trained.target_names)
    printf("%s: ", p->trained.target_names[target]);
  else if (p->trained.target_count > 1)
    printf("target %" PRId64 ": ", target);
  printf("MSE %.7g, RMSE %.7g", squares.error / known.count, sqrt(squares.error / known.count));
  if (squares.spread > 0) printf(", R2 %.7g", 1 - squares.error / squares.spread);
  printf(", on %.0f rows\n", known.count);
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
  TRY(apply_run(p));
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
