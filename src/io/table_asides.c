/* Columns that options name, such as weights. They are read as the last features, and are then taken out. */
#include "io/table.h"

/* Labels that are all numbers keep their values, as they would in a file of their own. Longer ones than a
 * double holds are text. */
static PetscErrorCode name_labels(const level_set *levels, aside *out)
{
  bool numbers = true;
  for (int k = 0; k < levels->count; k++) numbers &= fabs(levels->levels[k].value) < 1e15;
  if (numbers) return OK;
  out->name_count = levels->count;
  NEW(out->names, levels->count);
  for (int k = 0; k < levels->count; k++) TRY(PetscStrallocpy(levels->levels[k].name, &out->names[k]));
  return OK;
}

static PetscErrorCode copy_column(MPI_Comm comm, const table *t, const table_column *c, aside *out)
{
  out->found = true;
  if (t->discard) return OK;
  if (c->levels) TRY(name_labels(c->levels, out));
  COUNTED_LAYOUT(rows, comm, t->count);
  TRY(block_create(rows, 1, &out->values));
  for (int64_t i = 0; i < t->count; i++) {
    const double read = t->features[i * t->slots + c->slot];
    out->values.values[i] = c->levels && !out->names ? c->levels->levels[(int)read].value : read;
  }
  return OK;
}

PetscErrorCode table_take_asides(MPI_Comm comm, table *t, dataset *d)
{
  const int64_t width = t->slots;
  for (int k = 0; k < MAX_ASIDES; k++)
    if (t->asides[k]) TRY(copy_column(comm, t, t->asides[k], &d->asides[k]));
  for (table_column *c = t->header.columns; c < t->header.columns + t->header.width; c++) {
    if (!c->only_aside) continue;
    c->role = COLUMN_IGNORED;
    levels_destroy(&c->levels);
    t->slots--;
  }
  for (int64_t i = 1; t->slots < width && !t->discard && i < t->count; i++)
    memmove(t->features + i * t->slots, t->features + i * width, (size_t)t->slots * sizeof(double));
  return OK;
}
