#pragma once

#include "io/binary.h"

/* The netCDF library reads zeros past the end of a classic file. This refuses one that ends before the values
 * of a variable do. They take `bytes` in each of `records` records; without a record dimension there is one.
 * Not collective. */
PetscErrorCode netcdf_check_length(const char *path, int variable, int64_t bytes, int64_t records,
                                   int64_t record_size);
