/* The distinct values of a categorical column. Only levels_merge is collective. */
#pragma once

#include "io/budget.h"

typedef struct {
  char *name;
  double value; /* NaN unless it is a number */
  int arrival;  /* its index on this process before the merge */
  bool shared;  /* every process has it */
} category;

/* A zeroed struct is empty. */
typedef struct {
  category *levels; /* in order of arrival, until they are merged */
  int count;
  int64_t capacity;
  int *buckets; /* a hash table of twice the capacity: the index of a level plus 1, or 0 */
  double bytes; /* of all this, and of the names that the levels will give to columns */
} level_set;

/* The index of a level, or -1. */
int levels_find(const level_set *set, const char *name);
/* The same, after adding the level if it is new. */
PetscErrorCode levels_add(level_set *set, const char *name, int *index);
/* Gives every process all levels, sorted: numbers by value, then words by their bytes. Refuses the file if
 * they exceed the budget. */
PetscErrorCode levels_merge(MPI_Comm comm, const char *file, load_budget budget, level_set *set);
void levels_destroy(level_set **set);
