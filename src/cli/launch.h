/* What a launcher has made of this process. */
#pragma once

#include "parallel/status.h"

/* Call it before MPI starts. */
void launch_prepare(void);

/* Whether this is the launcher's first process, or has no launcher. Needs no MPI. */
bool launch_is_first(void);

/* Whether standard error reaches a terminal. Not collective. */
bool launch_has_terminal(void);

/* Refuses a job that a launcher of another MPI has started as so many one-process copies. */
PetscErrorCode launch_check(MPI_Comm world);

/* Unless the user has set a thread count, shares each node's CPUs among the BLAS of its processes. */
PetscErrorCode launch_share_cpus(MPI_Comm world);
