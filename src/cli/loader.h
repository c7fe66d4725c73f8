/* The files of one command: read under the user's conventions and within the memory, and checked against each
 * other's sizes. */
#pragma once

#include "cli/options.h"

typedef struct {
  MPI_Comm comm;
  const host *host; /* or NULL */
  int processes;    /* that share the memory; in a dry run, not those of comm */
  read_depth depth; /* short of READ_VALUES, nothing below gives a matrix or a block */
  conventions conventions;
  double limit;           /* the bytes that each process may use */
  footprint held, peak;   /* by what has been read: now, and at most */
  char largest[PATH_MAX]; /* the file whose loading reached that peak */
  char *notes;            /* lines for the summary, which the owner frees */
} loader;

/* What a file of vectors must hold: `length` values in any shape, or if `several`, columns of that length. */
typedef struct {
  int64_t length;    /* 0 if it is unknown */
  const char *along; /* "rows" or "columns", of A */
  bool several, infinite;
  int64_t targets;  /* the number of columns, for read_onto */
  bool holds_data;  /* and so perhaps the codes of --missing */
  int64_t *columns; /* receives their number; or NULL */
} vector_role;

/* These are not collective. */
loader loader_create(MPI_Comm comm, const request *r, read_depth depth);
/* Returns what the readers have freed to the system, and sets malloc up for the solver. */
void loading_is_over(void);
/* The options, with the loader's depth, conventions and budget. */
input_options loader_options(const loader *l, input_options options);
/* Counts memory that is needed for the named file. At READ_VALUES, refuses what exceeds the limit. */
PetscErrorCode loader_reserve(loader *l, const char *name, footprint peak, footprint kept);

/* Whether a name is that of a file, or of one of the host's arrays. */
PetscErrorCode loader_finds(const loader *l, const char *name, bool *found);

PetscErrorCode read_matrix(loader *l, const char *name, input_options options, bool holds_data, matrix **A,
                           input_outline *outline);
PetscErrorCode read_dataset(loader *l, const char *name, input_options options, dataset *out);
PetscErrorCode read_vectors(loader *l, const char *name, vector_role role, block *out);
/* A column for each target, under the given layout. */
PetscErrorCode read_onto(loader *l, const char *name, const layout *rows, vector_role role, block *out);
/* A and B from a file each, as a dataset without names. Destroy *out after a refusal too. */
PetscErrorCode read_pair(loader *l, const char *const names[2], input_options options, dataset *out);
/* Reads the x of a finished run, and gives A x + c. */
PetscErrorCode apply_run(loader *l, const char *directory, const matrix *A, int64_t targets, bool intercept,
                         block *x, block *predicted);

/* From values for the rows of a table's file to values for those that --drop-missing kept, and back, with NaN
 * for a row that was dropped. */
PetscErrorCode kept_rows_select(const dataset *d, const block *all, block *out);
PetscErrorCode kept_rows_restore(const dataset *d, const block *kept, block *out);
