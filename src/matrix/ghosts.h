/* The columns that a process's sparse rows touch, numbered locally: its own first, then the ghosts, which
 * other processes own. */
#pragma once

#include "matrix/sparse.h"

#include <petscsf.h>

typedef struct {
  int64_t first, owned, count;
  int32_t *global; /* of each ghost, ascending */
  PetscSF owners;
} ghosts;

/* Renumbers the rows' columns. */
PetscErrorCode ghosts_create(const layout *columns, sparse_rows *rows, ghosts *out);
PetscErrorCode ghosts_destroy(ghosts *g);

/* For `width` doubles to a column: copies the owners' values to the ghosts, or adds the ghosts' to them. */
PetscErrorCode ghosts_fetch(const ghosts *g, int width, double *values);
PetscErrorCode ghosts_add_to_owners(const ghosts *g, int width, double *values);

static inline int64_t ghosts_global_column(const ghosts *g, int64_t local)
{
  return local < g->owned ? g->first + local : g->global[local - g->owned];
}
