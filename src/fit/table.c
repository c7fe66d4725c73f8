#include "fit/table.h"

PetscErrorCode table_create(quantity_set wanted, int64_t first_target, int64_t targets, int64_t point_count,
                            const tikho_point *points, table *out)
{
  *out = (table){wanted, first_target, targets, point_count, .points = points};
  for (int q = 0; q < QUANTITIES; q++) {
    if (!(wanted & SET(q))) continue;
    NEW(out->values[q], max64(1, targets * point_count));
    for (int64_t i = 0; i < targets * point_count; i++) out->values[q][i] = NAN;
  }
  return OK;
}

void table_destroy(table *t)
{
  for (int q = 0; q < QUANTITIES; q++) free_scratch(&t->values[q]);
  *t = (table){0};
}
