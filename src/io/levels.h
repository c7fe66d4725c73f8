/* The distinct values of a categorical column. Only levels_merge is collective. */
#pragma once

#include "io/portion.h"

enum { MAX_LEVELS = 10000 };

typedef struct {
  char *name;
  double value; /* NaN unless it is a number */
  int id;       /* on this process, in order of arrival */
  bool shared;  /* every process has it */
} level;

/* In order: numbers by value, then words by their bytes. The first is the baseline. */
typedef struct {
  level *levels;
  int count;
  bool closed; /* no level may be added */
} level_set;

/* Finds or adds a level. Its id is -1 if the set is closed or full. */
PetscErrorCode levels_find(level_set *set, const char *name, int *id);
/* Gives every process all levels. */
PetscErrorCode levels_merge(MPI_Comm comm, const char *file, const char *column, level_set *set);
/* Keeps the first `count` to have arrived. */
void levels_truncate(level_set *set, int count);
void levels_destroy(level_set **set);
