/* The columns that a process's sparse rows touch, numbered locally: its own first, then the ghosts, which
 * other processes own. */
#pragma once

#include "matrix/sparse.h"
#include "parallel/pages.h"

/* A local column's slot in a work vector. A gap follows each run of columns: a ray down an image whose width
 * is a power of two would otherwise fall into a single set of the cache. */
enum { SLOT_RUN = 256, SLOT_GAP = 5 };

static inline int64_t slot_of(int64_t local)
{
  return local + local / SLOT_RUN * SLOT_GAP;
}

/* The slots that are exchanged with each process in turn. */
typedef struct {
  int *counts, *starts; /* for each process; the starts end with the total */
  int32_t *slots;
  pages buffer;
} slot_list;

typedef struct {
  const layout *columns;
  int64_t count;
  int32_t *global;          /* of each ghost, ascending */
  slot_list borrowed, lent; /* the ghosts, and our own columns that are ghosts elsewhere */
  MPI_Request *requests;
  int pending;
} ghosts;

/* Replaces the rows' columns by slots, and borrows the layout. */
PetscErrorCode ghosts_create(const layout *columns, sparse_rows *rows, ghosts *out);
void ghosts_destroy(ghosts *g);

typedef enum { COPY_TO_GHOSTS, ADD_TO_OWNERS } exchange;

/* One exchange at a time, for `width` doubles to a slot. It reads the values as it begins, and writes
 * them as it ends. PetscSF would allocate memory in every exchange of more than one double. */
PetscErrorCode ghosts_begin(ghosts *g, exchange direction, int width, const double *values);
PetscErrorCode ghosts_end(ghosts *g, exchange direction, int width, double *values);

static inline int64_t ghosts_global_column(const ghosts *g, int32_t slot)
{
  const int64_t local = slot - slot / (SLOT_RUN + SLOT_GAP) * SLOT_GAP;
  return local < g->columns->count ? g->columns->first + local : g->global[local - g->columns->count];
}
