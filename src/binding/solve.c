#include "binding/binding.h"
#include "binding/process.h"
#include "cli/blas_threads.h"
#include "cli/job.h"
#include "cli/launch.h"

struct tikho_job {
  communicator own;
  host_input inputs[MAX_FILES];
  host host;
  request request;
  job job;
  char *summary;
  tikho_run run;
};

PetscErrorCode tikho_binding_from_petsc(tikho_comm comm, void *mat, matrix **out)
{
  int relation;
  TRY_MPI(MPI_Comm_compare(PetscObjectComm(mat), MPI_Comm_f2c(comm), &relation));
  if (relation != MPI_IDENT && relation != MPI_CONGRUENT)
    return refuse("the Mat is not on the processes that solve; give its communicator as comm");
  return matrix_from_petsc(MPI_Comm_f2c(comm), mat, out);
}

/* Processes that solve together share their node's CPUs for the while, but take no more than the host allows.
 */
static PetscErrorCode run_with_shared_cpus(tikho_job *j)
{
  const int hosts = blas_threads();
  int processes, share = hosts;
  TRY_MPI(MPI_Comm_size(j->own.comm, &processes));
  if (processes > 1) TRY(launch_share_cpus(j->own.comm, &share));
  if (share < hosts) set_blas_threads(share);
  const PetscErrorCode outcome = job_run(j->own.comm, &j->request, &j->job);
  if (share < hosts) set_blas_threads(hosts);
  return outcome;
}

static void describe_run(tikho_job *j)
{
  const run *finished = &j->job.finished;
  json_auto_t *summary = job_summary(&j->job);
  j->summary = json_dumps(summary, JSON_COMPACT);
  j->run = (tikho_run){.summary = j->summary,
                       .title = finished->title,
                       .result = finished->result,
                       .truth = finished->truth,
                       .path = j->job.path,
                       .mask = block_as_array(&j->job.loaded.mask_values),
                       .group_names = finished->group_names,
                       .column_names = finished->table ? finished->table->column_names : NULL,
                       .target_names = finished->table ? finished->table->target_names : NULL};
}

PetscErrorCode tikho_binding_solve(tikho_comm comm, int argc, char **argv, int input_count,
                                   const tikho_input *inputs, tikho_monitor monitor, tikho_job **out)
{
  IN_C_LOCALE;
  *out = NULL;
  communicator own;
  TRY(communicator_of_handle(comm, &own));
  NEW(*out, 1);
  tikho_job *j = *out;
  j->own = own;
  TRY(request_parse(argc, argv, &j->request));
  if (j->request.format && !j->request.out) return refuse("--format needs --out; or give it when you save");
  ENSURE(input_count <= MAX_FILES, "there are more inputs than the arguments can name");
  for (int i = 0; i < input_count; i++) {
    j->inputs[i] = (host_input){inputs[i].name, inputs[i].matrix};
    /* An array does not change within one job, so the solver need not hash it to see. */
    if (matrix_has_entries(inputs[i].matrix)) inputs[i].matrix->borrowed = false;
  }
  j->host = (host){input_count, j->inputs, monitor};
  j->request.host = &j->host;
  if (j->request.solver.memory == 0) TRY(launch_default_memory(own.comm, &j->request.solver.memory));
  TRY(run_with_shared_cpus(j));
  if (j->job.end == SOLVED && !j->request.out) describe_run(j);
  return OK;
}

const tikho_plan *tikho_binding_plan(const tikho_job *j)
{
  return &j->job.preflight.plan;
}

const tikho_run *tikho_binding_run(const tikho_job *j)
{
  return &j->run;
}

PetscErrorCode tikho_binding_release(tikho_job *j)
{
  if (!j) return OK;
  TRY(job_destroy(&j->job));
  request_destroy(&j->request);
  free(j->summary);
  TRY(PetscContainerDestroy(&j->own.holder));
  return PetscFree(j);
}
