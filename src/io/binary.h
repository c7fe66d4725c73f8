/* What the binary formats share. Unless it takes a communicator or makes a matrix, nothing is collective. */
#pragma once

#include "io/array.h"

/* A matrix as binary files keep it: one dense array, or arrays of indices beside one of values. */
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

/* A zeroed struct may be closed. */
void stored_close(stored *s);
PetscErrorCode stored_outline(const stored *s, input_outline *out);

/* Each process reads its part of a matrix that has passed stored_outline. */
PetscErrorCode stored_read(MPI_Comm comm, stored *s, bool allow_infinite, local_rows *out);

/* The variables of a file. */
struct catalogue {
  char *names;       /* a line each, or NULL */
  char *coordinates; /* those that others name as such, with spaces between them; or NULL */
};

PetscErrorCode catalogue_add_coordinates(catalogue *c, attribute_reader read, const void *variable);
void catalogue_destroy(catalogue *c);

/* As file_format.describe, and collective. */
PetscErrorCode binary_describe(const input_set *set, char **text);

/* A shard_reader. */
PetscErrorCode binary_read_shard(MPI_Comm comm, const input_set *set, const char *path,
                                 input_outline *outline, local_rows *rows);
/* A matrix that takes over a streamable set, and reads its rows on every pass. A pass is refused if a file
 * has changed. */
PetscErrorCode stream_create(input_set *set, matrix **out);
/* Opens the variable that the set names, or else the one that is meant. */
PetscErrorCode binary_open(const input_set *set, const char *path, stored *s, input_outline *outline);

/* Opens a->file, and names the place as PATH or PATH:VARIABLE. */
PetscErrorCode binary_open_file(const char *path, const char *variable, raw_array *a, int64_t *size);
void binary_name_place(const char *path, const char *variable, raw_array *a);
PetscErrorCode refuse_variable(const char *path, const char *variable);

/* The netCDF library believes the header of a classic file: it allocates what that promises, and reads zeros
 * past the end of the file. This refuses a file that is shorter than its header says. */
PetscErrorCode netcdf_check_length(const char *path);
