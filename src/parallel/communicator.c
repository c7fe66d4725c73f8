/* PETSc keeps one inner communicator for each of the caller's, and frees it with the last object on it. The
 * caller's PETSc objects send on that one, so ours is a further duplicate, cached on it as an attribute. */
#include "parallel/communicator.h"

static int free_duplicate(MPI_Comm inner, int key, void *attribute, void *context)
{
  (void)inner, (void)key, (void)context;
  const int outcome = MPI_Comm_free(attribute);
  free_scratch(&attribute);
  return outcome;
}

PetscErrorCode communicator_duplicate(MPI_Comm callers, MPI_Comm *own, PetscContainer *comm_holder)
{
  static int key = MPI_KEYVAL_INVALID;
  if (callers == MPI_COMM_NULL) return refuse("the communicator is MPI_COMM_NULL");
  if (key == MPI_KEYVAL_INVALID)
    TRY_MPI(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_duplicate, &key, NULL));
  TRY(PetscContainerCreate(callers, comm_holder));
  MPI_Comm inner = PetscObjectComm((PetscObject)*comm_holder), *duplicate;
  int cached;
  TRY_MPI(MPI_Comm_get_attr(inner, key, (void *)&duplicate, &cached));
  if (!cached) {
    TRY(PetscMalloc(sizeof(MPI_Comm), &duplicate));
    TRY_MPI(MPI_Comm_dup(inner, duplicate));
    TRY_MPI(MPI_Comm_set_attr(inner, key, (void *)duplicate));
  }
  *own = *duplicate;
  return OK;
}
