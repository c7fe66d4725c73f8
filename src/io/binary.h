/* What the binary formats share: choosing a variable, reading it, and describing it. */
#pragma once

#include "io/stored.h"

/* As file_format.describe. */
PetscErrorCode binary_describe(const input_set *set, char **text);

/* A shard_reader. */
PetscErrorCode binary_read_shard(MPI_Comm comm, const input_set *set, const char *path,
                                 input_outline *outline, local_rows *rows);
/* A matrix that takes over a streamable set, and reads its rows on every pass. A pass is refused if a file
 * has changed. */
PetscErrorCode stream_create(input_set *set, matrix **out);
/* Opens the variable that the set names, or else the one that is meant. Not collective. */
PetscErrorCode binary_open(const input_set *set, const char *path, stored *s, input_outline *outline);

/* Opens a->file, and names the place as PATH or PATH:VARIABLE. Not collective. */
PetscErrorCode binary_open_file(const char *path, const char *variable, raw_array *a, int64_t *size);
void binary_name_place(const char *path, const char *variable, raw_array *a);
/* Not collective. */
PetscErrorCode refuse_variable(const char *path, const char *variable);

/* The netCDF library believes the header of a classic file: it allocates what that promises, and reads zeros
 * past the end of the file. This refuses a file that ends within its header, or within `span` bytes from the
 * first value of a variable, which is -1 for none. netCDF-4 passes. Not collective. */
PetscErrorCode netcdf_check_length(const char *path, int variable, double span);
