#include "parallel/status.h"

#include <limits.h>
#include <stdarg.h>

static _Thread_local char message[1024];

const char *tikho_message(void)
{
  return message;
}

void record_refusal(const char *format, ...)
{
  char text[sizeof message]; /* an argument may be the previous message */
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  memcpy(message, text, sizeof message);
}

PetscErrorCode agree(MPI_Comm comm, PetscErrorCode local)
{
  if (local && local != TIKHO_ERR_INPUT) return local;
  int first = INT_MAX;
  if (local) TRY_MPI(MPI_Comm_rank(comm, &first));
  TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &first, 1, MPI_INT, MPI_MIN, comm));
  if (first == INT_MAX) return local;
  TRY_MPI(MPI_Bcast(message, sizeof message, MPI_CHAR, first, comm));
  return TIKHO_ERR_INPUT;
}

void trace_fault(PetscErrorCode code, const char *file, int line, const char *function)
{
  (void)PetscError(PETSC_COMM_SELF, line, function, file, code, PETSC_ERROR_REPEAT, " ");
}

void free_scratch(void *address_of_pointer)
{
  void *pointer;
  memcpy(&pointer, address_of_pointer, sizeof pointer);
  (void)PetscFree(pointer);
  memcpy(address_of_pointer, &pointer, sizeof pointer); /* now NULL */
}
