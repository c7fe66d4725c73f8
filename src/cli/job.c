#include "cli/job.h"

#include "cli/resume.h"
#include "io/output.h"
#include "parallel/memory.h"

/* The program always writes one, and a host only where it says. */
static bool has_folder(const request *r)
{
  return r->out || (!r->host && !r->dry_run);
}

static PetscErrorCode claim_svd(job *j)
{
  const request *r = j->request;
  TRY(folder_claim(j->comm, r->save_svd, &SVD_FOLDER, r->fingerprint, &j->svd));
  return r->overwrite || (r->resume && j->svd.same_request) ? OK : folder_require_unfinished(&j->svd);
}

static PetscErrorCode load_and_sweep(job *j)
{
  const request *r = j->request;
  watch_show(&j->watch, "read", 0, NAN);
  TRY(problem_load(&j->preflight, READ_VALUES, &j->loaded));
  if (j->svd.finished && !r->overwrite) {
    TRY(record_inputs(r, &j->loaded, &j->svd));
    TRY(require_same_inputs(&j->svd));
  }
  j->read_seconds = MPI_Wtime() - j->watch.start;

  TRY(preflight_confirm(&j->preflight, &j->loaded));
  tikho_options options = j->preflight.options;
  options.monitor = watch_monitor;
  options.monitor_context = &j->watch;
  options.checkpoint = has_folder(r) ? j->results.checkpoint : NULL;
  options.resume = r->resume;
  TRY(tikho_create(&j->loaded.problem, &options, &j->solver));
  TRY(tikho_sweep(j->solver, &r->grid, &j->swept));
  j->result = *j->swept;
  return OK;
}

/* path.npy has a row for each row of sweep.csv, and may be far larger than memory. */
static PetscErrorCode form_path(job *j)
{
  tikho_result *result = &j->result;
  const bool written = has_folder(j->request);
  const int64_t rows = result->swept_targets * result->point_count;
  const int64_t batch = written ? min64(rows, j->preflight.batch) : rows;
  SCRATCH(int64_t, targets, batch);
  SCRATCH(tikho_point, points, batch);
  SCOPED(writer_destroy) writer file = {0};
  if (written) TRY(writer_open(j->comm, folder_stage(&j->results, "path.npy"), &file));
  for (int64_t first = 0; first < rows; first += batch) {
    const int64_t count = min64(batch, rows - first);
    j->watch.done = (double)first / (double)rows;
    j->watch.share = (double)count / (double)rows;
    for (int64_t i = 0; i < count; i++) {
      targets[i] = (first + i) / result->point_count;
      points[i] = result->points[(first + i) % result->point_count];
    }
    const double start = MPI_Wtime();
    TRY(tikho_solutions(j->solver, count, targets, points, &j->path));
    result->seconds.expand += MPI_Wtime() - start;
    if (written) TRY(writer_npy_rows(&file, rows, first, &j->path));
  }
  result->warning_count = j->swept->warning_count;
  return written ? writer_close(&file) : OK;
}

/* Brings the run's times and memory up to now. */
static PetscErrorCode take_costs(job *j, double write_start)
{
  run *finished = &j->finished;
  TRY(memory_peak(j->comm, &finished->peak_bytes));
  finished->seconds.read = j->read_seconds;
  finished->seconds.write = MPI_Wtime() - write_start - j->result.seconds.expand;
  finished->seconds.total = MPI_Wtime() - j->watch.start;
  return OK;
}

/* Of the solutions that were written. */
static bool has_converged(const tikho_result *result, bool with_path)
{
  for (int i = 0; with_path && i < result->warning_count; i++)
    if (!strcmp(result->warnings[i].code, "solutions_unconverged")) return false;
  for (int64_t target = 0; result->choices && target < result->targets; target++)
    if (!result->choices[target].converged) return false;
  return true;
}

json_t *job_summary(const job *j)
{
  json_t *summary = report_summary(&j->finished);
  json_object_set_new(summary, "converged", json_boolean(j->converged));
  return summary;
}

static PetscErrorCode write_files(job *j, double start)
{
  const run *finished = &j->finished;
  TRY(report_arrays(finished, &j->results));
  TRY(report_tables(finished, &j->results));
  TRY(take_costs(j, start));
  json_auto_t *summary = report_result(finished, PAGE_TARGETS);
  return report_page(folder_stage(&j->results, "report.html"), finished, summary);
}

/* Adds the job's one warning to those of the solver. */
static PetscErrorCode warn(job *j, const char *code, const char *cause, const char *advice)
{
  tikho_result *result = &j->result;
  NEW(j->warnings, result->warning_count + 1);
  TRY(PetscArraycpy(j->warnings, result->warnings, result->warning_count));
  result->warnings = j->warnings;
  tikho_warning *added = &j->warnings[result->warning_count++];
  added->code = code;
  snprintf(added->text, sizeof added->text, "%.340s; %s", cause, advice);
  return OK;
}

/* A failure becomes a warning, since the results are whole without this file. */
static PetscErrorCode write_extra_format(job *j)
{
  const PetscErrorCode outcome = report_extra_format(&j->finished, j->request->format, &j->results);
  if (outcome != TIKHO_ERR_INPUT) return outcome;
  return warn(j, "format_unwritten", tikho_message(), "x.npy holds the same values");
}

static PetscErrorCode finish(job *j)
{
  const request *r = j->request;
  const double start = MPI_Wtime() - j->result.seconds.expand; /* expanding the path is not writing */
  j->finished = loaded_problem_run(r, &j->loaded, &j->result);
  j->finished.solver = j->solver;
  j->finished.batch = j->preflight.batch;
  watch_show(&j->watch, "write", 0, NAN);
  if (r->save_path) TRY(form_path(j)); /* first, since forming its solutions may correct the result */
  j->converged = has_converged(&j->result, r->save_path);
  if (has_folder(r) || r->save_svd) TRY(record_inputs(r, &j->loaded, &j->results));
  j->svd.inputs = j->results.inputs;
  if (has_folder(r)) TRY(write_files(j, start));
  if (r->save_svd) TRY(saved_svd_write(j->solver, &j->finished, &j->svd));
  if (has_folder(r)) TRY(write_extra_format(j));
  TRY(take_costs(j, start));
  return has_folder(r) ? folder_commit(&j->results, is_first_process(j->comm) ? job_summary(j) : NULL) : OK;
}

/* A summary of release 0.1.0 says so only by a warning. */
static PetscErrorCode read_convergence(job *j)
{
  json_auto_t *summary = NULL;
  TRY(manifest_read(j->results.path, RUN_FOLDER.manifest, &summary));
  const json_t *warnings = json_object_get(summary, "warnings");
  j->converged = !json_is_false(json_object_get(summary, "converged"));
  for (size_t i = 0; i < json_array_size(warnings); i++) {
    const char *code = json_string_value(json_object_get(json_array_get(warnings, i), "code"));
    if (code && !strcmp(code, "not_converged")) j->converged = false;
  }
  return OK;
}

/* --resume has found results of this command. They stand, with their status, if the inputs are the same. */
static PetscErrorCode revisit(job *j)
{
  const request *r = j->request;
  if (request_reads_files(r)) {
    TRY(preflight_create(j->comm, r, &j->preflight));
    watch_show(&j->watch, "read", 0, NAN);
    TRY(problem_load(&j->preflight, READ_VALUES, &j->loaded));
    TRY(record_inputs(r, &j->loaded, &j->results));
    if (!j->results.earlier_inputs) TRY(old_run_compare(&j->results, &j->loaded, &j->unchecked));
  }
  if (r->save_svd) {
    TRY(claim_svd(j));
    j->svd.inputs = j->results.inputs;
    TRY(require_same_inputs(&j->svd));
  }
  TRY(agree(j->comm, read_convergence(j)));
  return require_same_inputs(&j->results);
}

static PetscErrorCode work(job *j)
{
  const request *r = j->request;
  bool finished = false;
  if (has_folder(r)) TRY(claim_results(j->comm, r, &RUN_FOLDER, &j->results, &finished));
  j->end = r->dry_run ? PLANNED : finished ? REVISITED : SOLVED;
  if (j->end == REVISITED) return revisit(j);
  if (r->save_svd) TRY(claim_svd(j));
  TRY(memory_peak(j->comm, &j->idle_bytes));
  TRY(preflight_create(j->comm, r, &j->preflight));
  if (j->end == PLANNED) return OK;
  if (r->resume && j->results.interrupted) TRY(mark_checkpoint(&j->results, &j->resumed_from));
  TRY(load_and_sweep(j));
  return finish(j);
}

static void release_folders(job *j)
{
  folder_release(&j->svd);
  folder_release(&j->results);
}

PetscErrorCode job_run(MPI_Comm comm, const request *r, job *out)
{
  *out = (job){.comm = comm, .request = r, .converged = true};
  watch_start(comm, r, &out->watch);
  const PetscErrorCode outcome = work(out);
  watch_clear(&out->watch);
  if (is_fault(outcome)) release_folders(out);
  return outcome;
}

PetscErrorCode job_destroy(job *j)
{
  release_folders(j);
  FREE(j->warnings);
  TRY(tikho_destroy(&j->solver));
  return loaded_problem_destroy(&j->loaded);
}
