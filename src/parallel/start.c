#include "parallel/start.h"

#include <signal.h>
#include <slepcsys.h>
#include <unistd.h>

/* The innermost comes first: mpirun may itself run inside a step of Slurm's. */
static const launcher LAUNCHERS[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK"},
    {"PMI_SIZE", "PMI_RANK"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
};

const launcher *find_launcher(void)
{
  for (int i = 0; i < LENGTH(LAUNCHERS); i++)
    if (getenv(LAUNCHERS[i].size)) return &LAUNCHERS[i];
  return NULL;
}

/* A lone process of Open MPI 4 would start a daemon, which only spawning needs. Without one, all such
 * processes would make and remove the same session directory, and those that start together would fail. */
void prepare_for_mpi(void)
{
  setenv("OMPI_MCA_ess_singleton_isolated", "1", 0);
  if (!find_launcher()) setenv("OMPI_MCA_orte_create_session_dirs", "0", 0);
}

static pid_t starter;

/* A forked child inherits this handler, but is no process of the job. */
static void end_mpi(void)
{
  int ended;
  if (getpid() == starter && MPI_Finalized(&ended) == MPI_SUCCESS && !ended) MPI_Finalize();
}

/* Open MPI leaves variables behind that make a child process take itself for a part of this job, so that an
 * mpirun or a worker started later fails. setenv frees no strings, so those of the old list stay valid. */
static PetscErrorCode start_mpi(void)
{
  size_t count = 0;
  while (environ && environ[count]) count++;
  char **before = calloc(count + 1, sizeof *before);
  if (!before) return PETSC_ERR_MEM;
  for (size_t i = 0; i < count; i++) before[i] = environ[i];

  prepare_for_mpi();
  const int outcome = MPI_Init_thread(NULL, NULL, MPI_THREAD_SERIALIZED, &(int){0});
  environ = before;
  starter = getpid();
  return outcome != MPI_SUCCESS || atexit(end_mpi) ? PETSC_ERR_MPI : OK;
}

/* PETSc starts on this process alone, since others may never call the library. Its world is then put right,
 * for a caller who turns to PETSc later. */
static PetscErrorCode start_slepc(void)
{
  if (PetscInitializeCalled) return SlepcInitializeNoArguments();
  PETSC_COMM_WORLD = MPI_COMM_SELF;
  const PetscErrorCode outcome = SlepcInitializeNoArguments();
  PETSC_COMM_WORLD = MPI_COMM_WORLD;
  return outcome;
}

PetscErrorCode start_libraries(void)
{
  int started, ended;
  if (MPI_Initialized(&started) || MPI_Finalized(&ended)) return PETSC_ERR_MPI;
  if (ended) return refuse("MPI has been finalised, and cannot start again");
  if (SlepcInitializeCalled) return OK;

  struct sigaction handlers[NSIG] = {0};
  for (int number = 1; number < NSIG; number++) sigaction(number, NULL, &handlers[number]);
  PetscErrorCode outcome = started ? OK : start_mpi();
  if (!outcome) outcome = start_slepc();
  for (int number = 1; number < NSIG; number++) sigaction(number, &handlers[number], NULL);
  return outcome;
}

/* A failure to start shows when the handle is used. */
tikho_comm tikho_comm_world(void)
{
  return start_libraries() ? TIKHO_UNSET : MPI_Comm_c2f(MPI_COMM_WORLD);
}

tikho_comm tikho_comm_self(void)
{
  return start_libraries() ? TIKHO_UNSET : MPI_Comm_c2f(MPI_COMM_SELF);
}
