#include "io/levels.h"

#include "io/number.h"

static int compare(const level *a, const level *b)
{
  if (isnan(a->value) && isnan(b->value)) return strcmp(a->name, b->name);
  if (isnan(a->value) || isnan(b->value)) return isnan(a->value) ? 1 : -1;
  if (a->value != b->value) return a->value < b->value ? -1 : 1;
  return strcmp(a->name, b->name);
}

/* *found is NULL if the level is new and cannot be added. */
static PetscErrorCode find(level_set *set, const char *name, level **found)
{
  level wanted = {.name = (char *)name, .id = set->count};
  const char *end = name + strlen(name);
  if (number_parse(name, end, '.', &wanted.value) != end) wanted.value = NAN;
  int low = 0;
  for (int high = set->count; low < high;) {
    const int middle = (low + high) / 2, order = compare(&set->levels[middle], &wanted);
    *found = &set->levels[middle];
    if (!order) return OK;
    if (order < 0)
      low = middle + 1;
    else
      high = middle;
  }
  *found = NULL;
  if (set->closed || set->count == MAX_LEVELS) return OK;
  RESIZE(set->levels, set->count + 1);
  *found = &set->levels[low];
  memmove(*found + 1, *found, (size_t)(set->count++ - low) * sizeof **found);
  **found = wanted;
  return PetscStrallocpy(name, &(*found)->name);
}

PetscErrorCode levels_find(level_set *set, const char *name, int *id)
{
  level *found;
  TRY(find(set, name, &found));
  *id = found ? found->id : -1;
  return OK;
}

/* In each round, the first process that knows levels which others may not tells them. */
PetscErrorCode levels_merge(MPI_Comm comm, const char *file, const char *column, level_set *set)
{
  int process;
  TRY_MPI(MPI_Comm_rank(comm, &process));
  for (;;) {
    SCOPED(free_scratch) char *news = NULL;
    for (int k = 0; k < set->count; k++)
      if (!set->levels[k].shared) TRY(append_text(&news, "%s\n", set->levels[k].name));
    int teller = news ? process : INT_MAX, size = news ? (int)strlen(news) + 1 : 0;
    TRY_MPI(MPI_Allreduce(MPI_IN_PLACE, &teller, 1, MPI_INT, MPI_MIN, comm));
    if (teller == INT_MAX) return OK;
    TRY_MPI(MPI_Bcast(&size, 1, MPI_INT, teller, comm));
    RESIZE(news, size);
    TRY_MPI(MPI_Bcast(news, size, MPI_CHAR, teller, comm));
    bool full = false;
    for (char *rest = news; *rest && !full;) {
      level *found;
      TRY(find(set, strsep(&rest, "\n"), &found));
      if (found) found->shared = true;
      full = !found;
    }
    TRY(agree(comm,
              full ? refuse("%s: column '%s' has more than %d categories", file, column, MAX_LEVELS) : OK));
  }
}

void levels_truncate(level_set *set, int count)
{
  for (int k = 0, kept = 0; k < set->count; k++)
    if (set->levels[k].id < count)
      set->levels[kept++] = set->levels[k];
    else
      free_scratch(&set->levels[k].name);
  set->count = count;
}

void levels_destroy(level_set **set)
{
  if (!*set) return;
  levels_truncate(*set, 0);
  free_scratch(&(*set)->levels);
  free_scratch(set);
  *set = NULL;
}
