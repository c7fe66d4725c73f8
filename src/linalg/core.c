#include "linalg/core.h"

#include "linalg/fortran.h"

#include <limits.h>

/* Reflections from the right never touch the first column, so the upper bidiagonal of [b, A] is the core. */
PetscErrorCode core_reduce(int64_t rows, int64_t columns, double *values, double *norms_u, double *norms_v)
{
  ENSURE(rows * columns <= INT_MAX, "a core problem is too large for LAPACK");
  const int m = (int)rows, n = (int)columns, length = 16 * (m + n);
  int info;
  SCRATCH(double, work, 2 * n + length);
  dgebrd_(&m, &n, values, &m, norms_u, norms_v, work, work + n, work + 2 * n, &length, &info);
  ENSURE(info == 0, "dgebrd gave INFO = %d", info);
  return OK;
}

PetscErrorCode core_spectrum(int64_t order, double *diagonal, double *subdiagonal, double *b)
{
  const int n = (int)order, none = 0, one = 1;
  int info;
  SCRATCH(double, work, 4 * order);
  dbdsqr_("L", &n, &none, &none, &one, diagonal, subdiagonal, NULL, &one, NULL, &one, b, &n, work, &info, 1);
  ENSURE(info == 0, "dbdsqr gave INFO = %d", info);
  return OK;
}
