/* Prototypes of BLAS, LAPACK, BLACS and ScaLAPACK, for linalg/ alone. A routine written in Fortran takes a
 * trailing length for each character argument. */
#pragma once

#include <stddef.h>

void dgemm_(const char *, const char *, const int *, const int *, const int *, const double *, const double *,
            const int *, const double *, const int *, const double *, double *, const int *, size_t, size_t);
void dgemv_(const char *, const int *, const int *, const double *, const double *, const int *,
            const double *, const int *, const double *, double *, const int *, size_t);
