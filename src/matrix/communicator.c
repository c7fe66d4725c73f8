/* PETSc keeps one inner communicator for each of the caller's, and frees it with the last object on it. The
 * caller's PETSc objects send on that one, so ours is a further duplicate, cached on it as an attribute. */
#include "matrix/matrix.h"
#include "parallel/start.h"

static int free_duplicate(MPI_Comm inner, int key, void *attribute, void *context)
{
  (void)inner, (void)key, (void)context;
  const int outcome = MPI_Comm_free(attribute);
  free_scratch(&attribute);
  return outcome;
}

PetscErrorCode communicator_duplicate(MPI_Comm callers, communicator *out)
{
  static int key = MPI_KEYVAL_INVALID;
  TRY(start_libraries());
  if (callers == MPI_COMM_NULL) return refuse("the communicator is MPI_COMM_NULL");
  if (key == MPI_KEYVAL_INVALID)
    TRY_MPI(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, free_duplicate, &key, NULL));
  TRY(PetscContainerCreate(callers, &out->holder));
  MPI_Comm inner = PetscObjectComm((PetscObject)out->holder), *duplicate;
  int cached;
  TRY_MPI(MPI_Comm_get_attr(inner, key, (void *)&duplicate, &cached));
  if (!cached) {
    TRY(PetscMalloc(sizeof(MPI_Comm), &duplicate));
    TRY_MPI(MPI_Comm_dup(inner, duplicate));
    TRY_MPI(MPI_Comm_set_attr(inner, key, (void *)duplicate));
  }
  out->comm = *duplicate;
  return OK;
}

PetscErrorCode communicator_of_handle(tikho_comm callers, communicator *out)
{
  TRY(start_libraries());
  MPI_Comm comm = MPI_Comm_f2c(callers);
  return comm ? communicator_duplicate(comm, out) : refuse("%d is not the handle of a communicator", callers);
}

PetscErrorCode matrix_check_sizes(MPI_Comm comm, int64_t local_rows, int64_t columns)
{
  double extremes[] = {(double)columns, -(double)columns, -(double)min64(local_rows, columns)};
  TRY(reduce_all(comm, MPI_MAX, LENGTH(extremes), extremes));
  if (extremes[0] != -extremes[1]) return refuse("the processes disagree on the number of columns");
  return extremes[2] > 0 ? refuse("a matrix needs sizes that are not negative") : OK;
}

PetscErrorCode matrix_keep_communicator(PetscErrorCode outcome, communicator own, matrix **out)
{
  if (outcome == OK) (*out)->comm_holder = own.holder;
  if (outcome == TIKHO_ERR_INPUT) TRY(PetscContainerDestroy(&own.holder));
  return outcome;
}
