#include "parallel/allocation.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

long environment_number(const char *name)
{
  const char *text = getenv(name);
  return text ? strtol(text, NULL, 10) : 0;
}

/* The least of the counts for the nodes from first to last, in a list such as "72(x2),36"; 0 without any. */
static long least_in_list(const char *name, long first, long last)
{
  long least = LONG_MAX, node = 0;
  for (char *text = getenv(name), *end; text && node <= last; text = *end == ',' ? end + 1 : NULL) {
    const long count = strtol(text, &end, 10);
    node += strncmp(end, "(x", 2) ? 1 : strtol(end + 2, &end, 10);
    end += *end == ')';
    if (node > first && count < least) least = count;
  }
  return least == LONG_MAX ? 0 : least;
}

long allocated_processes(void)
{
  /* Those of Open MPI and MPICH come first, since either may itself run inside a step of Slurm's. */
  long count = environment_number("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (count < 1) count = environment_number("MPI_LOCALNRANKS");
  const long node = environment_number("SLURM_NODEID");
  return count < 1 ? least_in_list("SLURM_STEP_TASKS_PER_NODE", node, node) : count;
}

/* The CPUs that --mem-per-cpu counts. In a step, SLURM_CPUS_ON_NODE also has the hyper-threads that
 * --hint=nomultithread leaves idle, which bring no memory. The job's list leaves them out, but a process does
 * not know its node's place in it. So take the list's least entry, or what the processes here occupy. */
static double usable_cpus(long processes)
{
  const double occupied = (double)processes * fmax(1, (double)environment_number("SLURM_CPUS_PER_TASK"));
  const double least = (double)least_in_list("SLURM_JOB_CPUS_PER_NODE", 0, LONG_MAX);
  return fmin((double)environment_number("SLURM_CPUS_ON_NODE"), fmax(occupied, least));
}

double allocated_memory(long processes)
{
  double mebibytes = (double)environment_number("SLURM_MEM_PER_CPU") * usable_cpus(processes);
  if (mebibytes <= 0) mebibytes = (double)environment_number("SLURM_MEM_PER_NODE");
  return mebibytes > 0 ? mebibytes * 1024 * 1024 : INFINITY; /* --mem=0 asks for all there is */
}
