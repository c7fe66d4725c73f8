#include "io/buffer.h"

#include "parallel/pages.h"

#include <stdarg.h>

PetscErrorCode resize_bytes(void *address_of_pointer, int64_t bytes)
{
  const size_t size = (size_t)max64(1, bytes);
  char *data;
  memcpy(&data, address_of_pointer, sizeof data);
  TRY(data ? PetscRealloc(size, &data) : PetscMalloc(size, &data));
  pages_advise(data, size);
  memcpy(address_of_pointer, &data, sizeof data);
  return OK;
}

PetscErrorCode append_text(char **text, const char *format, ...)
{
  va_list arguments;
  va_start(arguments, format);
  const int64_t held = *text ? (int64_t)strlen(*text) : 0, added = vsnprintf(NULL, 0, format, arguments);
  va_end(arguments);
  RESIZE(*text, held + added + 1);
  va_start(arguments, format);
  vsnprintf(*text + held, (size_t)added + 1, format, arguments);
  va_end(arguments);
  return OK;
}

bool list_holds(const char *list, char separator, const char *word)
{
  for (const char *end; list && *list; list = end + (*end != 0)) {
    end = strchrnul(list, separator);
    if ((size_t)(end - list) == strlen(word) && !strncmp(list, word, strlen(word))) return true;
  }
  return false;
}

PetscErrorCode broadcast_buffer(MPI_Comm comm, int root, char **bytes, int64_t *size)
{
  TRY_MPI(MPI_Bcast(size, 1, MPI_INT64_T, root, comm));
  RESIZE(*bytes, *size);
  for (int64_t done = 0; done < *size; done += INT_MAX)
    TRY_MPI(MPI_Bcast(*bytes + done, (int)min64(INT_MAX, *size - done), MPI_CHAR, root, comm));
  return OK;
}

PetscErrorCode sum_counts(MPI_Comm comm, int64_t count, int64_t *before, int64_t *total)
{
  if (before) {
    TRY_MPI(MPI_Scan(&count, before, 1, MPI_INT64_T, MPI_SUM, comm));
    *before -= count;
  }
  if (total) TRY_MPI(MPI_Allreduce(&count, total, 1, MPI_INT64_T, MPI_SUM, comm));
  return OK;
}
