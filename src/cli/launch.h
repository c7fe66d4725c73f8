/* What a launcher has made of this process. */
#pragma once

#include "parallel/status.h"

/* Whether this is the launcher's first process, or has no launcher. Needs no MPI. */
bool launch_is_first(void);

/* Whether standard error reaches a terminal. Not collective. */
bool launch_has_terminal(void);

/* Refuses a job that a launcher of another MPI has started as so many one-process copies. */
PetscErrorCode launch_check(MPI_Comm world);

/* The threads for this process's BLAS: the user's count, or else its share of the node's CPUs. */
PetscErrorCode launch_share_cpus(MPI_Comm world, int *count);

/* What each process may use. Call it before anything is loaded, and on all processes, since a group cannot
 * tell how many share its node. */
PetscErrorCode launch_default_memory(MPI_Comm comm, double *bytes);
