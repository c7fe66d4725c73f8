/* Text that could be read in two ways, and what to tell the user of it. Nothing here is collective. */
#pragma once

#include "io/input.h"

enum { FEW_ROWS = 4 }; /* with fewer below it, any pattern in a first row may be chance */

/* Refuses a file whose first row is strongly ambiguous. */
PetscErrorCode check_first_row(const char *name, const input_outline *o);

/* For two files with as many rows each. If the first row of one is certainly data, so is that of the other.
 * But two headers would add a false equation and go unnoticed. */
PetscErrorCode check_first_rows(const char *const names[2], const input_outline *A, const input_outline *B);

/* These add to the refusal of a file's size, where they have something to say: that the first row, which is
 * one too many, may be no data; and that the file looks like the entries of a sparse matrix. The second
 * passes the refusal on. */
void explain_extra_row(const char *name, const input_outline *o);
PetscErrorCode explain_triplets(PetscErrorCode refusal, const char *name, bool triplets);
