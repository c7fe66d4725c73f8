#pragma once

#include "io/binary.h"

/* The netCDF library believes the header of a classic file: it allocates what that promises, and reads zeros
 * past the end of the file. This refuses a file that ends within its header, or within `span` bytes from the
 * first value of a variable, which is -1 for none. netCDF-4 passes. Not collective. */
PetscErrorCode netcdf_check_length(const char *path, int variable, double span);
