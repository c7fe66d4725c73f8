/* How much memory a process may use, and has used. */
#pragma once

#include "parallel/layout.h"

/* The smallest share of any process: the least of its node's memory, its cgroup's limit and Slurm's grant,
 * split among the job's processes on that node, and no more than its address-space limit. In bytes. */
PetscErrorCode memory_budget(MPI_Comm comm, double *bytes);

/* The least that any process may still map under its limits on address space and data, or infinity. */
PetscErrorCode memory_unmapped(MPI_Comm comm, double *bytes);

/* The largest peak resident size of any process, in bytes. */
PetscErrorCode memory_peak(MPI_Comm comm, double *bytes);
/* Returns freed memory to the system, and measures this process's peak from here. Not collective. */
void memory_forget_peak(void);

/* The tightest memory limit on the cgroups that the file `membership` lists, as /proc/self/cgroup does, and
 * on their ancestors under `mount`. Infinite without one. Not collective. */
double cgroup_memory_limit(const char *membership, const char *mount);
