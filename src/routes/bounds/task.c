#include "routes/bounds/task.h"

/* The columns of L have norms near 1. The geometric mean of A's ignores a few that are very large. */
PetscErrorCode balanced_alpha(const equations *e, double *alpha)
{
  const block *norms = typical_column_norms(e);
  double sums[2] = {0};
  for (int64_t j = 0; j < norms->rows->count; j++)
    if (norms->values[j] > 0) sums[0] += log(norms->values[j]), sums[1]++;
  TRY(sum_all(norms->rows->comm, 2, sums));
  *alpha = sums[1] > 0 ? exp(2 * sums[0] / sums[1]) : INFINITY;
  return OK;
}

PetscErrorCode heavy_penalty_alpha(const equations *e, double *alpha)
{
  TRY(balanced_alpha(e, alpha));
  *alpha = e->L ? UNEVEN * UNEVEN * *alpha : INFINITY;
  return OK;
}
