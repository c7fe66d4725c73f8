#include "io/levels.h"

#include "io/buffer.h"
#include "io/number.h"
#include "parallel/random.h"

enum { LEVEL_BYTES = 112 }; /* a level, its buckets, and malloc's margins around its name and its column's */

/* The bucket that holds the name, or the empty one where it belongs, by linear probing. */
static int *bucket_of(const level_set *set, const char *name)
{
  for (uint64_t hash = random_stream(0, name);; hash++) {
    int *bucket = &set->buckets[hash % (uint64_t)(2 * set->capacity)];
    if (!*bucket || !strcmp(set->levels[*bucket - 1].name, name)) return bucket;
  }
}

/* Leaves room for as many levels again. */
static PetscErrorCode rehash(level_set *set)
{
  set->capacity = 2 * (int64_t)set->count + 8;
  RESIZE(set->levels, set->capacity);
  FREE(set->buckets);
  NEW(set->buckets, 2 * set->capacity);
  for (int k = 0; k < set->count; k++) *bucket_of(set, set->levels[k].name) = k + 1;
  return OK;
}

int levels_find(const level_set *set, const char *name)
{
  return set->count ? *bucket_of(set, name) - 1 : -1;
}

PetscErrorCode levels_add(level_set *set, const char *name, int *index)
{
  if (set->count == set->capacity) TRY(rehash(set));
  int *bucket = bucket_of(set, name);
  if (!*bucket) {
    if (set->count == INT_MAX) return refuse("a column has more than %d categories", INT_MAX);
    category *added = &set->levels[set->count];
    *added = (category){.arrival = set->count};
    const char *end = strchr(name, 0);
    if (number_parse(name, end, '.', &added->value) != end) added->value = NAN;
    TRY(PetscStrallocpy(name, &added->name));
    set->bytes += LEVEL_BYTES + 2 * (double)(end - name);
    *bucket = ++set->count;
  }
  *index = *bucket - 1;
  return OK;
}

static int compare(const void *left, const void *right)
{
  const category *a = left, *b = right;
  if (!isnan(a->value) != !isnan(b->value)) return isnan(a->value) ? 1 : -1;
  return a->value < b->value ? -1 : a->value > b->value ? 1 : strcmp(a->name, b->name);
}

/* The names that other processes may lack, each with its terminator. */
static PetscErrorCode list_unshared(const level_set *set, char **names, int64_t *size)
{
  for (const category *l = set->levels; l < set->levels + set->count; l++)
    if (!l->shared) *size += (int64_t)strlen(l->name) + 1;
  RESIZE(*names, *size);
  char *end = *names;
  for (const category *l = set->levels; l < set->levels + set->count; l++)
    if (!l->shared) end = stpcpy(end, l->name) + 1;
  return OK;
}

static PetscErrorCode add_shared(level_set *set, const char *file, load_budget budget, const char *names,
                                 int64_t size)
{
  for (const char *name = names; name < names + size; name += strlen(name) + 1) {
    int index;
    TRY(levels_add(set, name, &index));
    set->levels[index].shared = true;
    TRY(budget_check(budget, file, (footprint){.each = set->bytes}, 1));
  }
  return OK;
}

/* In each round, the first process that knows levels which others may not broadcasts them. */
PetscErrorCode levels_merge(MPI_Comm comm, const char *file, load_budget budget, level_set *set)
{
  int process;
  TRY_MPI(MPI_Comm_rank(comm, &process));
  TRY(rehash(set));
  for (;;) {
    SCOPED(free_scratch) char *names = NULL;
    int64_t size = 0;
    TRY(list_unshared(set, &names, &size));
    int root = size ? process : INT_MAX;
    TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &root, 1, MPI_INT, MPI_MIN, comm));
    if (root == INT_MAX) break;
    TRY(broadcast_buffer(comm, root, &names, &size));
    TRY(agree(comm, add_shared(set, file, budget, names, size)));
  }
  qsort(set->levels, (size_t)set->count, sizeof *set->levels, compare);
  return rehash(set);
}

void levels_destroy(level_set **set)
{
  if (!*set) return;
  for (int k = 0; k < (*set)->count; k++) free_scratch(&(*set)->levels[k].name);
  free_scratch(&(*set)->levels);
  free_scratch(&(*set)->buckets);
  free_scratch(set);
}
