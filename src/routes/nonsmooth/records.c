#include "routes/nonsmooth/records.h"

void record_drop_vectors(record *r)
{
  block_destroy(&r->X);
  block_destroy(&r->P);
}

void records_destroy(records *list)
{
  for (int64_t i = 0; i < list->count; i++) record_drop_vectors(&list->items[i]);
  block_destroy(&list->refit);
  free_scratch(&list->items);
  list->count = 0;
}

record *records_find(const records *list, double alpha)
{
  for (int64_t i = 0; i < list->count; i++)
    if (fabs(list->items[i].alpha - alpha) <= 1e-12 * alpha) return &list->items[i];
  return NULL;
}

/* Among those with vectors, the one for which `sign` times the distance is least. Of two that rounding alone
 * tells apart, it is the earlier. */
static record *extreme(const records *list, double alpha, double sign)
{
  record *best = NULL;
  double least = INFINITY;
  for (int64_t i = 0; i < list->count; i++) {
    const double distance = sign * fabs(log(list->items[i].alpha / alpha));
    if (!list->items[i].X.values || (best && distance > least - 1e-9)) continue;
    best = &list->items[i];
    least = distance;
  }
  return best;
}

const record *records_nearest(const records *list, double alpha)
{
  return extreme(list, alpha, 1);
}

PetscErrorCode records_claim(records *list, double alpha, int64_t capacity, record **out)
{
  *out = records_find(list, alpha);
  if (!*out) {
    TRY(PetscRealloc((size_t)(list->count + 1) * sizeof *list->items, &list->items));
    *out = &list->items[list->count++];
    **out = (record){.alpha = alpha, .figures.residual = NAN};
  }
  record_drop_vectors(*out);
  int64_t kept = 0;
  for (int64_t i = 0; i < list->count; i++) kept += list->items[i].X.values != NULL;
  for (; kept >= capacity; kept--) record_drop_vectors(extreme(list, alpha, -1));
  return OK;
}

PetscErrorCode records_checkpoint(records *list, const equations *e, store *file)
{
  int64_t count = list->count;
  TRY(store_shared(file, "records", &count, sizeof count));
  if (store_reading(file) && count) NEW(list->items, count);
  list->count = count;
  for (int64_t i = 0; i < count; i++) {
    record *r = &list->items[i];
    bool made[] = {r->X.values, r->P.values};
    TRY(store_shared(file, "record", r, offsetof(record, X)));
    TRY(store_shared(file, "made", made, sizeof made));
    if (made[0]) TRY(store_new_block(file, "x", e->A->columns, &r->X));
    if (made[1]) TRY(store_new_block(file, "p", e->nonsmooth.D->rows, &r->P));
  }
  return OK;
}
