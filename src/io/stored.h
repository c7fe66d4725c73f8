/* A matrix as binary files keep it: one dense array, or arrays of indices beside one of values. */
#pragma once

#include "io/array.h"

typedef enum {
  STORED_DENSE,
  STORED_ROWS,        /* major: where each row starts; minor: columns */
  STORED_ROW_LENGTHS, /* major: the length of each row */
  STORED_COLUMNS,     /* major: where each column starts; minor: rows */
  STORED_BLOCK_ROWS,  /* as rows, of dense blocks */
  STORED_COORDINATES, /* major: rows; minor: columns */
  STORED_DIAGONALS,   /* major: offsets; a row of values for each, by column */
} arrangement;

struct stored {
  load_budget budget; /* set before opening, for a format that reads values to open a variable */
  arrangement arrangement;
  int64_t m, n; /* of a sparse matrix */
  raw_array values, major, minor;
  bool coordinate; /* it only labels an axis of other variables */
  bool object;     /* it is an object of the program that saved it, with who knows what inside */
  char *sources;   /* files that hold the values, a line each; or NULL */
  void *owner;     /* what the arrays depend on */
  void (*release)(void *owner);
};

/* These are not collective. A zeroed struct may be closed. */
void stored_close(stored *s);
PetscErrorCode stored_outline(const stored *s, input_outline *out);

/* Each process reads its part of a matrix that has passed stored_outline. */
PetscErrorCode stored_read(MPI_Comm comm, stored *s, bool allow_infinite, local_rows *out);
