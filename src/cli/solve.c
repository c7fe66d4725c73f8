/* tikho solve: claim the folders, plan, read, sweep, write. */
#include "cli/commands.h"
#include "cli/resume.h"
#include "cli/watch.h"
#include "parallel/memory.h"

typedef struct {
  MPI_Comm comm;
  const request *request;
  watch watch;
  folder results, svd;
  preflight preflight;
  loaded_problem loaded;
  tikho_solver *solver;
  const tikho_result *swept;
  tikho_result result; /* a shallow copy, whose times take in the work done for the extra files */
  double read_seconds;
  bool converged; /* of the results in the folder, whichever job wrote them */
} job;

static PetscErrorCode claim_svd(job *j)
{
  const request *r = j->request;
  TRY(folder_claim(j->comm, r->save_svd, &SVD_FOLDER, r->fingerprint, &j->svd));
  return r->overwrite || (r->resume && j->svd.same_request) ? OK : folder_require_unfinished(&j->svd);
}

static PetscErrorCode print_plan(const job *j, double idle)
{
  const tikho_outline *o = &j->preflight.outline;
  const tikho_plan *plan = &j->preflight.plan;
  if (!is_first_process(j->comm)) return OK;
  printf("problem    %" PRId64 " x %" PRId64 ", %s", o->m, o->n, report_storage(o->storage));
  if (o->storage == TIKHO_SPARSE) printf(", %" PRId64 " nonzeros", o->nonzeros);
  if (o->targets > 1) printf(", %" PRId64 " targets", o->targets);
  printf("\nmethod     %s: %s\n", plan->method, plan->reason);
  printf("rule       %s\n", plan->rule);
  printf("processes  %d, as a grid of %d x %d\n", o->processes, plan->grid_rows, plan->grid_columns);
  printf("memory     %.0f MiB for each process, of which %.0f MiB is the idle program; %.0f MiB is allowed\n",
         (idle + plan->bytes) / MEBIBYTE, idle / MEBIBYTE, plan->budget / MEBIBYTE);
  printf("suggested  %d process%s\n", plan->suggested_processes, plan->suggested_processes > 1 ? "es" : "");
  return OK;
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
  options.checkpoint = j->results.checkpoint;
  options.resume = r->resume;
  TRY(tikho_create(&j->loaded.problem, &options, &j->solver));
  TRY(tikho_sweep(j->solver, &r->grid, &j->swept));
  j->result = *j->swept;
  return OK;
}

/* path.npy has a row for each row of sweep.csv, and may be far larger than memory. */
static PetscErrorCode write_path(job *j)
{
  tikho_result *result = &j->result;
  const int64_t rows = result->swept_targets * result->point_count;
  const int64_t batch = min64(rows, j->preflight.batch);
  SCRATCH(int64_t, targets, batch);
  SCRATCH(tikho_point, points, batch);
  for (int64_t first = 0; first < rows; first += batch) {
    const int64_t count = min64(batch, rows - first);
    j->watch.done = (double)first / (double)rows;
    j->watch.share = (double)count / (double)rows;
    for (int64_t i = 0; i < count; i++) {
      targets[i] = (first + i) / result->point_count;
      points[i] = result->points[(first + i) % result->point_count];
    }
    tikho_array x;
    const double start = MPI_Wtime();
    TRY(tikho_solutions(j->solver, count, targets, points, &x));
    result->seconds.expand += MPI_Wtime() - start;
    TRY(output_npy_rows(j->comm, folder_stage(&j->results, "path.npy"), rows, first, &x));
  }
  result->warning_count = j->swept->warning_count;
  return OK;
}

/* Brings the run's times and memory up to now. */
static PetscErrorCode take_costs(const job *j, double write_start, run *finished)
{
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

static PetscErrorCode write_results(job *j)
{
  const request *r = j->request;
  const double start = MPI_Wtime() - j->result.seconds.expand; /* expanding the path is not writing */
  run finished = loaded_problem_run(r, &j->loaded, &j->result);
  finished.solver = j->solver;
  finished.batch = j->preflight.batch;
  watch_show(&j->watch, "write", 0, NAN);
  if (r->save_path) TRY(write_path(j)); /* first, since forming its solutions may correct the result */
  j->converged = has_converged(&j->result, r->save_path);
  TRY(record_inputs(r, &j->loaded, &j->results));
  j->svd.inputs = j->results.inputs;
  TRY(report_arrays(&finished, r->format, &j->results));
  TRY(report_tables(&finished, &j->results));
  TRY(take_costs(j, start, &finished));
  TRY(report_page(folder_stage(&j->results, "report.html"), &finished));
  if (r->save_svd) TRY(saved_svd_write(j->solver, &finished, &j->svd));
  TRY(take_costs(j, start, &finished));

  const bool first = is_first_process(j->comm);
  json_t *summary = first ? report_summary(&finished) : NULL;
  if (first) json_object_set_new(summary, "converged", json_boolean(j->converged));
  TRY(folder_commit(&j->results, summary));
  watch_clear(&j->watch);
  if (first) report_terminal(&finished, &j->results);
  return OK;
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
  const char *unchecked = NULL;
  if (request_reads_files(r)) {
    TRY(preflight_create(j->comm, r, &j->preflight));
    watch_show(&j->watch, "read", 0, NAN);
    TRY(problem_load(&j->preflight, READ_VALUES, &j->loaded));
    TRY(record_inputs(r, &j->loaded, &j->results));
    if (!j->results.earlier_inputs) TRY(old_run_compare(&j->results, &j->loaded, &unchecked));
    watch_clear(&j->watch);
  }
  if (r->save_svd) {
    TRY(claim_svd(j));
    j->svd.inputs = j->results.inputs;
    TRY(require_same_inputs(&j->svd));
  }
  TRY(agree(j->comm, read_convergence(j)));
  TRY(confirm_finished(&j->results, unchecked));
  if (!j->converged && is_first_process(j->comm))
    fprintf(stderr, "warning: that run did not converge; its summary.json says why\n");
  return OK;
}

static PetscErrorCode work(job *j)
{
  const request *r = j->request;
  bool finished = false;
  if (r->out || !r->dry_run) TRY(claim_results(j->comm, r, &RUN_FOLDER, &j->results, &finished));
  if (finished && !r->dry_run) return revisit(j);
  if (r->save_svd) TRY(claim_svd(j));
  double idle;
  TRY(memory_peak(j->comm, &idle));
  TRY(preflight_create(j->comm, r, &j->preflight));
  if (r->dry_run) return print_plan(j, idle);

  TRY(load_and_sweep(j));
  return write_results(j);
}

PetscErrorCode command_solve(MPI_Comm comm, const request *r)
{
  job j = {.comm = comm, .request = r, .converged = true};
  watch_start(comm, r, &j.watch);
  const PetscErrorCode outcome = work(&j);
  watch_clear(&j.watch);
  if (outcome == TIKHO_STOPPED) say_how_to_resume(r, &j.results);
  folder_release(&j.svd);
  folder_release(&j.results);
  if (is_fault(outcome)) return outcome;
  TRY(tikho_destroy(&j.solver));
  TRY(loaded_problem_destroy(&j.loaded));
  return outcome || j.converged ? outcome : UNCONVERGED;
}
