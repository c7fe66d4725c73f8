/* Arrays and strings that grow while a file is read. */
#pragma once

#include "parallel/layout.h"

/* Gives an array, which may be NULL, room for `count` elements. Keeps its contents, and clears nothing. */
#define RESIZE(pointer, count) TRY(resize_bytes(&(pointer), (count) * (int64_t)sizeof *(pointer)))
PetscErrorCode resize_bytes(void *address_of_pointer, int64_t bytes);

/* Appends to a string, which may be NULL. */
PetscErrorCode append_text(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Whether the word is an item of a list, which may be NULL. */
bool list_holds(const char *list, char separator, const char *word);

/* Gives every process the *size bytes that the root has. Collective. */
PetscErrorCode broadcast_buffer(MPI_Comm comm, int root, char **bytes, int64_t *size);

/* The sum over the processes before this one, and over all. Either may be NULL. Collective. */
PetscErrorCode sum_counts(MPI_Comm comm, int64_t count, int64_t *before, int64_t *total);
