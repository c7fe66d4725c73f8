/* The penalties that have names: each is a function and a row in the table of named_penalties.c. */
#pragma once

#include "matrix/sparse.h"

typedef struct {
  tikho_entry entry;
  int least_axis; /* the length that some axis of the shape must reach */
  /* Writes the rows whose first unknown is number j. Unused axes of the shape are 1. */
  void (*write_rows)(const int64_t shape[3], int64_t j, row_writer *w);
} named_penalty;

/* NULL for a name that is NULL or unknown. Not collective, like the next. */
const named_penalty *penalty_named(const char *name);
/* All the names, with commas between them. */
const char *penalty_names(void);
