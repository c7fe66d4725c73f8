/* Copying a result into the caller's own distribution. */
#include "matrix/matrix.h"
#include "parallel/ranges.h"

static PetscErrorCode fetch(MPI_Comm comm, const tikho_array *array, int64_t first, int64_t count,
                            double *values)
{
  COUNTED_LAYOUT(rows, comm, array->count);
  if (rows->size != array->rows) return refuse("these are not the processes that hold the array");
  const bool inside = first >= 0 && count >= 0 && count <= array->rows - first;
  TRY(agree(comm, inside ? OK
                         : refuse("an array of %" PRId64 " rows has no %" PRId64 " rows from index %" PRId64,
                                  array->rows, count, first)));
  return fetch_range(rows, array->values, (size_t)array->columns * sizeof *values, first, count, values);
}

static PetscErrorCode fetch_column(MPI_Comm comm, const tikho_array *array, int64_t column, Vec v)
{
  if (column < 0 || column >= array->columns)
    return refuse("there is no column %" PRId64 " in an array of %" PRId64, column, array->columns);
  PetscInt size, first, end;
  TRY(VecGetSize(v, &size));
  TRY(VecGetOwnershipRange(v, &first, &end));
  if (size != array->rows)
    return refuse("the Vec has length %" PRId64 ", and the array has %" PRId64 " rows", (int64_t)size,
                  array->rows);
  SCRATCH(double, own, array->count);
  for (int64_t i = 0; i < array->count; i++) own[i] = array->values[i * array->columns + column];
  double *values;
  TRY(VecGetArrayWrite(v, &values));
  const PetscErrorCode outcome = fetch(comm, &(tikho_array){array->rows, 1, array->first, array->count, own},
                                       first, end - first, values);
  TRY(VecRestoreArrayWrite(v, &values));
  return outcome;
}

static PetscErrorCode release(PetscErrorCode outcome, communicator own)
{
  if (!is_fault(outcome)) TRY(PetscContainerDestroy(&own.holder));
  return outcome;
}

PetscErrorCode tikho_array_fetch(tikho_comm comm, const tikho_array *array, int64_t first, int64_t count,
                                 double *values)
{
  if (!array || !array->columns) return refuse("that array was not computed");
  communicator own;
  TRY(communicator_of_handle(comm, &own));
  return release(fetch(own.comm, array, first, count, values), own);
}

PetscErrorCode tikho_array_to_vec(const tikho_array *array, int64_t column, Vec v)
{
  if (!array || !v) return refuse("the array or the Vec is NULL");
  communicator own;
  TRY(communicator_duplicate(PetscObjectComm((PetscObject)v), &own));
  return release(fetch_column(own.comm, array, column, v), own);
}
