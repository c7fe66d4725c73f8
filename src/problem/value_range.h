/* The values that the inputs may hold. */
#pragma once

#include "parallel/status.h"

/* Magnitudes whose squares, summed, stay well inside the range of a double. */
#define LARGEST_VALUE 1e140
#define SMALLEST_VALUE 1e-140

/* The refusal of the first value out of range among those of a global row, or OK. Not collective. */
PetscErrorCode check_row_values(const char *name, bool unbounded, int64_t row, int64_t count,
                                const int64_t *columns, const double *values);
