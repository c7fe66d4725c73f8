/* What the binary formats share: choosing a variable, reading it, and leaving it on disk. */
#pragma once

#include "io/stored.h"

PetscErrorCode binary_read(const input_set *set, input_outline *outline, portion *rows);
PetscErrorCode binary_describe(const input_set *set, char **text);

/* A matrix that reads the rows of a streamable set on every pass. */
PetscErrorCode binary_stream(const input_set *set, matrix **out);

/* Opens a->file, and names the place as PATH or PATH:VARIABLE. Not collective. */
PetscErrorCode binary_open_file(const char *path, const char *variable, raw_array *a, int64_t *size);
void binary_name_place(const char *path, const char *variable, raw_array *a);
/* Not collective. */
PetscErrorCode refuse_variable(const char *path, const char *variable);
