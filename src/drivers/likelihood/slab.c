#include "drivers/likelihood/slab.h"

#include "linalg/lapack.h"
#include "linalg/scalapack.h"

enum { LEAST_DEALT_ORDER = 512 }; /* a smaller matrix is inverted in milliseconds */

PetscErrorCode slab_layout(MPI_Comm comm, int64_t n, bool shared, layout **out)
{
  return layout_even(shared && n >= LEAST_DEALT_ORDER ? comm : PETSC_COMM_SELF, n, out);
}

PetscErrorCode slab_from_sum(MPI_Comm comm, const layout *columns, double **values)
{
  const int64_t n = columns->size, count = columns->count;
  TRY(sum_all(comm, n * n, *values));
  if (count == n) return OK;
  for (int64_t i = 0; i < n; i++)
    TRY(PetscArraymove(*values + i * count, *values + i * n + columns->first, count));
  return PetscRealloc((size_t)(n * count + 1) * sizeof **values, values);
}

static PetscErrorCode invert_together(const layout *columns, slab_inverse wanted, double *G, bool *definite)
{
  const int64_t n = columns->size;
  SCOPED(process_grid_destroy) process_grid grid = {0};
  SCOPED(cyclic_destroy) cyclic tiles = {0};
  TRY(process_grid_create(columns->comm, n, n, &grid));
  TRY(cyclic_create(&grid, n, n, &tiles));
  view slabs = view_transposed(view_of_block(&(block){(layout *)columns, n, G}));
  slabs.rows.stride = columns->count;
  slabs.columns.stride = 1;
  TRY(redistribute(columns->comm, slabs, cyclic_view(&tiles)));
  *definite = cyclic_invert_factor(&tiles);
  if (*definite && wanted == INVERSE) cyclic_complete_inverse(&tiles);
  return redistribute(columns->comm, cyclic_view(&tiles), slabs);
}

PetscErrorCode slab_invert(const layout *columns, slab_inverse wanted, double *G, bool *definite)
{
  const int n = (int)columns->size;
  if (columns->processes > 1) {
    TRY(invert_together(columns, wanted, G, definite));
  } else {
    *definite = gram_invert_factor(n, G);
    if (*definite && wanted == INVERSE) gram_complete_inverse(n, G);
  }
  for (int64_t i = columns->first + 1; i < n; i++)
    TRY(PetscArrayzero(G + i * columns->count, min64(columns->count, i - columns->first)));
  return OK;
}
