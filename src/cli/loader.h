/* The files of one command: read under the user's conventions and within the memory, and checked against each
 * other's sizes. */
#pragma once

#include "cli/options.h"

typedef struct {
  MPI_Comm comm;
  int processes;
  conventions conventions;
  load_budget budget; /* what has been read counts as used */
  char *notes;        /* lines for the summary, which the owner frees */
} loader;

/* What a file of vectors must hold: `length` values in any shape, or if `several`, columns of that length. */
typedef struct {
  int64_t length;
  const char *along; /* "rows" or "columns", of A */
  bool several, infinite;
  bool measured; /* it holds data, and so perhaps the codes of --missing */
} vector_role;

/* These are not collective. */
loader loader_create(MPI_Comm comm, const request *r);
/* The options, with the loader's conventions and budget. */
input_options loader_options(const loader *l, input_options options);
PetscErrorCode check_vectors(const char *name, const input_outline *found, vector_role role);
PetscErrorCode check_pair(const char *const names[2], const input_outline *A, const input_outline *B);
PetscErrorCode check_penalty(const char *name, const input_outline *L, int64_t n);

/* The outline may be NULL. */
PetscErrorCode read_matrix(loader *l, const char *name, input_options options, bool measured, matrix **A,
                           input_outline *outline);
PetscErrorCode read_dataset(loader *l, const char *name, input_options options, dataset *out);
PetscErrorCode read_vectors(loader *l, const char *name, vector_role role, block *out);
/* Any number of vectors, under the given layout. */
PetscErrorCode read_onto(loader *l, const char *name, const layout *rows, vector_role role, block *out);
/* A matrix and its right-hand sides. *A may be set after a refusal too. */
PetscErrorCode read_pair(loader *l, const char *const names[2], input_options options, matrix **A, block *B);
/* Those of a finished run, on every process. */
PetscErrorCode read_intercepts(loader *l, const char *directory, int64_t targets, double *intercepts);

/* From values for the rows of a table's file to values for those that --drop-missing kept, and back, with NaN
 * for a row that was dropped. */
PetscErrorCode kept_rows_select(const dataset *d, const block *all, block *out);
PetscErrorCode kept_rows_restore(const dataset *d, const block *kept, block *out);
