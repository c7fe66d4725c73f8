/* Between the rows of a table's file and those that --drop-missing kept. Collective. */
#pragma once

#include "io/input.h"

PetscErrorCode kept_rows_select(const dataset *d, const block *all, block *out);
/* A dropped row is NaN. */
PetscErrorCode kept_rows_restore(const dataset *d, const block *kept, block *out);
