#include "parallel/groups.h"

PetscErrorCode group_create(MPI_Comm parent, int64_t wanted, group *out)
{
  int process, processes;
  TRY_MPI(MPI_Comm_rank(parent, &process));
  TRY_MPI(MPI_Comm_size(parent, &processes));
  *out = (group){.parent = parent, .count = (int)max64(1, min64(wanted, processes))};
  out->index = (int)((int64_t)process * out->count / processes);
  TRY_MPI(MPI_Comm_split(parent, out->index, process, &out->comm));
  out->leader = is_first_process(out->comm);
  return OK;
}

PetscErrorCode group_destroy(group *g)
{
  if (g->count) TRY_MPI(MPI_Comm_free(&g->comm));
  *g = (group){0};
  return OK;
}
