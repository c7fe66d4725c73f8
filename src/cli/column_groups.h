/* The value of --column-groups: a file of labels, or lists of a table's columns. */
#pragma once

#include "cli/loader.h"

/* NULL unless it is a file. Not collective. */
const char *column_groups_file(const request *r);
/* A label for each column of A, at READ_VALUES. Lists are numbered from 1, and other columns come last. */
PetscErrorCode column_groups_read(const request *r, loader *files, const dataset *d, block *out);
