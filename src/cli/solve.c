/* tikho solve: a job, and what the user is told of it. */
#include "cli/commands.h"
#include "cli/job.h"
#include "cli/resume.h"

static void print_plan(const job *j)
{
  const tikho_outline *o = &j->preflight.outline;
  const tikho_plan *plan = &j->preflight.plan;
  const double idle = j->idle_bytes;
  printf("problem    %" PRId64 " x %" PRId64 ", %s", o->m, o->n, report_storage(o->storage));
  if (o->storage == TIKHO_SPARSE) printf(", %" PRId64 " nonzeros", o->nonzeros);
  if (o->targets > 1) printf(", %" PRId64 " targets", o->targets);
  printf("\nmethod     %s: %s\n", plan->method, plan->reason);
  printf("rule       %s\n", plan->rule);
  printf("processes  %d, as a grid of %d x %d\n", o->processes, plan->grid_rows, plan->grid_columns);
  printf("memory     %.0f MiB for each process, of which %.0f MiB is the idle program; %.0f MiB is allowed\n",
         (idle + plan->bytes) / MEBIBYTE, idle / MEBIBYTE, plan->budget / MEBIBYTE);
  printf("suggested  %d process%s\n", plan->suggested_processes, plan->suggested_processes > 1 ? "es" : "");
}

static PetscErrorCode print_end(const job *j)
{
  if (j->end == REVISITED) TRY(confirm_finished(&j->results, j->unchecked));
  if (!is_first_process(j->comm)) return OK;
  if (j->end == PLANNED) print_plan(j);
  if (j->end == SOLVED) report_terminal(&j->finished, &j->results);
  if (j->end == REVISITED && !j->converged)
    fprintf(stderr, "warning: that run did not converge; its summary.json says why\n");
  return OK;
}

PetscErrorCode command_solve(MPI_Comm comm, const request *r)
{
  job j;
  PetscErrorCode outcome = job_run(comm, r, &j);
  if (!outcome) outcome = print_end(&j);
  bool stalled = false;
  if (outcome == TIKHO_STOPPED) TRY(has_stalled(&j.results, j.resumed_from, j.watch.done > 0, &stalled));
  if (outcome == TIKHO_STOPPED) say_how_to_resume(r, &j.results, stalled);
  if (!is_fault(outcome)) TRY(job_destroy(&j));
  if (stalled) return STALLED;
  return outcome || j.converged ? outcome : UNCONVERGED;
}
