/* Starting MPI and SLEPc for a caller who has not. */
#pragma once

#include "parallel/status.h"

/* The environment variables in which a launcher tells the number of processes, and which one this is. */
typedef struct {
  const char *size, *process;
} launcher;

/* NULL if none has started this process. These two need no MPI, and the second comes before it. */
const launcher *find_launcher(void);
void prepare_for_mpi(void);

/* Collective only if it has to start MPI. Signal handlers and the environment stay as they were. */
PetscErrorCode start_libraries(void);
