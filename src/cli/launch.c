#include "cli/launch.h"

#include "cli/blas_threads.h"
#include "io/budget.h"
#include "parallel/allocation.h"
#include "parallel/memory.h"
#include "parallel/start.h"

#include <sched.h>
#include <unistd.h>

bool launch_is_first(void)
{
  const launcher *l = find_launcher();
  return !l || environment_number(l->process) == 0;
}

/* A launcher gives each process pipes or terminals of its own, so ask where the launcher's stream leads. */
bool launch_has_terminal(void)
{
  if (!find_launcher()) return isatty(STDERR_FILENO);
  char link[64], target[64] = "";
  snprintf(link, sizeof link, "/proc/%ld/fd/2", (long)getppid());
  return readlink(link, target, sizeof target - 1) > 0 &&
         (strstr(target, "/dev/pts/") || strstr(target, "/dev/tty"));
}

PetscErrorCode launch_check(MPI_Comm world)
{
  int processes;
  TRY_MPI(MPI_Comm_size(world, &processes));
  const launcher *l = find_launcher();
  if (processes > 1 || !l || environment_number(l->size) <= 1) return OK;
  return refuse(
      "the launcher started %ld separate copies instead of one job: use srun --mpi=pmix, or the mpirun "
      "that tikho was built with (unset %s if the copies are meant)",
      environment_number(l->size), l->size);
}

PetscErrorCode launch_share_cpus(MPI_Comm world, int *count)
{
  MPI_Comm node;
  int neighbours;
  cpu_set_t own, all;
  if (sched_getaffinity(0, sizeof own, &own) != 0) CPU_ZERO(&own);
  TRY_MPI(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node));
  TRY_MPI(MPI_Comm_size(node, &neighbours));
  TRY_MPI(MPI_Allreduce(&own, &all, sizeof all, MPI_BYTE, MPI_BOR, node));
  TRY_MPI(MPI_Comm_free(&node));

  int64_t threads = blas_threads_asked();
  if (threads < 1) threads = max64(1, min64(CPU_COUNT(&own), CPU_COUNT(&all) / neighbours));
  *count = (int)threads;
  return OK;
}

PetscErrorCode launch_default_memory(MPI_Comm comm, double *bytes)
{
  const double buffers = 16 * MEBIBYTE; /* of fixed sizes, which no budget counts */
  double unmapped;
  TRY(memory_budget(comm, bytes));
  TRY(memory_unmapped(comm, &unmapped));
  *bytes = fmax(1, fmin(*bytes, unmapped - buffers));
  return OK;
}
