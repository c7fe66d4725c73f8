#include "matrix/ghosts.h"

/* Which of 32 consecutive columns are ghosts, and how many ghosts come before them. */
typedef struct {
  uint32_t present;
  int32_t before;
} marks;

static bool is_ghost(const ghosts *g, int32_t column)
{
  return column < g->first || column >= g->first + g->owned;
}

VECTORISED static PetscErrorCode renumber(sparse_rows *rows, ghosts *g)
{
  const int64_t entries = rows->offsets[rows->count];
  int32_t *columns = rows->columns, low = INT32_MAX, high = 0;
  for (int64_t k = 0; k < entries; k++) {
    low = columns[k] < low ? columns[k] : low;
    high = columns[k] > high ? columns[k] : high;
  }
  const int64_t words = entries ? (high - low) / 32 + 1 : 0;
  SCRATCH(marks, map, words + 1);
  for (int64_t k = 0; k < entries; k++)
    if (is_ghost(g, columns[k])) map[(columns[k] - low) / 32].present |= 1U << (columns[k] - low) % 32;
  for (int64_t w = 0; w < words; w++) map[w + 1].before = map[w].before + __builtin_popcount(map[w].present);

  g->count = map[words].before;
  NEW(g->global, g->count + 1);
  for (int64_t k = 0; k < entries; k++) {
    if (!is_ghost(g, columns[k])) {
      columns[k] -= (int32_t)g->first;
      continue;
    }
    const marks word = map[(columns[k] - low) / 32];
    const int32_t ghost =
        word.before + __builtin_popcount(word.present & ((1U << (columns[k] - low) % 32) - 1));
    g->global[ghost] = columns[k];
    columns[k] = (int32_t)g->owned + ghost;
  }
  return OK;
}

PetscErrorCode ghosts_create(const layout *columns, sparse_rows *rows, ghosts *out)
{
  *out = (ghosts){.first = columns->first, .owned = columns->count};
  if (columns->processes > 1) TRY(renumber(rows, out));
  const int64_t entries = rows->offsets[rows->count];
  for (int64_t k = 0; k < entries; k++) rows->columns[k] = (int32_t)slot_of((uint32_t)rows->columns[k]);

  PetscInt *local;
  PetscSFNode *remote;
  NEW(local, out->count + 1);
  NEW(remote, out->count + 1);
  for (int64_t j = 0; j < out->count; j++) {
    const int owner = layout_owner(columns, out->global[j]);
    local[j] = (PetscInt)slot_of(out->owned + j);
    remote[j] =
        (PetscSFNode){.rank = owner, .index = (PetscInt)slot_of(out->global[j] - columns->starts[owner])};
  }
  TRY(PetscSFCreate(columns->comm, &out->owners));
  TRY(PetscSFSetGraph(out->owners, (PetscInt)slot_of(out->owned), (PetscInt)out->count, local,
                      PETSC_OWN_POINTER, remote, PETSC_OWN_POINTER));
  return PetscSFSetUp(out->owners);
}

PetscErrorCode ghosts_destroy(ghosts *g)
{
  FREE(g->global);
  return PetscSFDestroy(&g->owners);
}

PetscErrorCode ghosts_begin(ghosts *g, exchange direction, int width, double *values)
{
  g->unit = MPI_DOUBLE; /* PetscSF cannot add a derived type of one double */
  if (width > 1) {
    TRY_MPI(MPI_Type_contiguous(width, MPI_DOUBLE, &g->unit));
    TRY_MPI(MPI_Type_commit(&g->unit));
  }
  return direction == ADD_TO_OWNERS ? PetscSFReduceBegin(g->owners, g->unit, values, values, MPI_SUM)
                                    : PetscSFBcastBegin(g->owners, g->unit, values, values, MPI_REPLACE);
}

PetscErrorCode ghosts_end(ghosts *g, exchange direction, double *values)
{
  TRY(direction == ADD_TO_OWNERS ? PetscSFReduceEnd(g->owners, g->unit, values, values, MPI_SUM)
                                 : PetscSFBcastEnd(g->owners, g->unit, values, values, MPI_REPLACE));
  if (g->unit != MPI_DOUBLE) TRY_MPI(MPI_Type_free(&g->unit));
  return OK;
}
