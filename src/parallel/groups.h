/* Independent jobs, dealt out to groups of consecutive processes. */
#pragma once

#include "parallel/status.h"

typedef struct {
  MPI_Comm parent, comm;
  int index, count; /* group `index` takes the jobs index, index + count, ... */
  bool leader;      /* the first process of its group */
} group;

/* Splits parent into min(wanted, its size) groups of nearly equal size. */
PetscErrorCode group_create(MPI_Comm parent, int64_t wanted, group *out);
PetscErrorCode group_destroy(group *g);
