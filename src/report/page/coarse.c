#include "report/page/parts.h"

/* Takes the entries from `index` to the end of their row of the cell, or of this process's share. */
static int64_t absorb_run(coarse *c, const tikho_array *array, int64_t index, double *members)
{
  const int64_t k = index % c->size[2], j = index / c->size[2] % c->size[1],
                i = index / c->size[2] / c->size[1];
  const int64_t at = (i / c->cell[0] * c->cells[1] + j / c->cell[1]) * c->cells[2] + k / c->cell[2];
  const int64_t length =
      min64(min64(c->cell[2] - k % c->cell[2], c->size[2] - k), array->first + array->count - index);
  for (int64_t step = 0; step < length; step++) {
    const double value = array->values[(index + step - array->first) * array->columns];
    c->mean[at] += value;
    c->low[at] = PetscMin(c->low[at], value);
    c->high[at] = PetscMax(c->high[at], value);
  }
  members[at] += (double)length;
  return length;
}

PetscErrorCode coarse_create(MPI_Comm comm, const tikho_array *array, const int64_t size[3],
                             const int64_t limit[3], coarse *out)
{
  *out = (coarse){.count = 1};
  for (int axis = 0; axis < 3; axis++) {
    out->size[axis] = size[axis];
    out->cell[axis] = (size[axis] + limit[axis] - 1) / limit[axis];
    out->cells[axis] = (size[axis] + out->cell[axis] - 1) / out->cell[axis];
    out->count *= out->cells[axis];
  }
  const int64_t count = out->count;
  SCRATCH(double, members, count);
  NEW(out->mean, 3 * count);
  out->low = out->mean + count;
  out->high = out->low + count;
  for (int64_t i = 0; i < count; i++) out->low[i] = INFINITY, out->high[i] = -INFINITY;

  for (int64_t index = array->first; index < array->first + array->count;)
    index += absorb_run(out, array, index, members);
  TRY(sum_all(comm, count, members));
  TRY(sum_all(comm, count, out->mean));
  TRY(reduce_all(comm, MPI_MIN, count, out->low));
  TRY(reduce_all(comm, MPI_MAX, count, out->high));
  for (int64_t i = 0; i < count; i++) out->mean[i] /= members[i];
  return OK;
}

void coarse_destroy(coarse *c)
{
  (void)PetscFree(c->mean);
}
