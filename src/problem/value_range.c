#include "problem/value_range.h"

PetscErrorCode check_row_values(const char *name, bool unbounded, int64_t row, int64_t count,
                                const int64_t *columns, const double *values)
{
  for (int64_t k = 0; k < count; k++)
    if (!(fabs(values[k]) <= (unbounded ? INFINITY : LARGEST_VALUE)))
      return refuse("%s holds %g in row %" PRId64 ", column %" PRId64
                    "; values must be finite and at most %g",
                    name, values[k], row + 1, (columns ? columns[k] : k) + 1, LARGEST_VALUE);
  return OK;
}
