/* The consecutive rows that one process has read, and the arrays that grow while it reads them. */
#pragma once

#include "io/input.h"
#include "matrix/sparse.h"

/* Dense rows, or sparse ones when there are offsets. A zeroed struct is empty. */
typedef struct {
  int64_t count;
  double *dense; /* row-major */
  sparse_rows sparse;
} portion;

/* These are not collective. New rows are not initialised, but for the offsets, which are zero. */
PetscErrorCode portion_create_dense(int64_t count, int64_t n, portion *out);
PetscErrorCode portion_create_sparse(int64_t count, int64_t entries, portion *out);
/* Moves the rows of `tail` to the end of `p`. */
PetscErrorCode portion_append(portion *p, portion *tail, int64_t n);
void portion_destroy(portion *p);

/* Joins the portions in process order, takes them over, and evens them out. */
PetscErrorCode portion_to_matrix(MPI_Comm comm, portion *p, tikho_storage storage, int64_t n, matrix **out);

/* Gives an array, which may be NULL, room for `count` elements. Keeps its contents, and clears nothing. */
#define RESIZE(pointer, count) TRY(resize_bytes(&(pointer), (count) * (int64_t)sizeof *(pointer)))
PetscErrorCode resize_bytes(void *address_of_pointer, int64_t bytes);

/* Refuses a load of `bytes` in all that the processes have no memory for. */
PetscErrorCode check_memory(MPI_Comm comm, const char *name, double bytes);

/* The sum over the processes before this one, and over all. Either may be NULL. */
PetscErrorCode sum_counts(MPI_Comm comm, int64_t count, int64_t *before, int64_t *total);

/* Appends to a string, which may be NULL. Not collective. */
PetscErrorCode append_text(char **text, const char *format, ...) __attribute__((format(printf, 2, 3)));
