#include "linalg/scalapack.h"

#include "linalg/fortran.h"

#include <limits.h>

static const int one = 1;

int grid_rows_for(int processes, int64_t m, int64_t n)
{
  int best = 1;
  for (int rows = 2; rows <= processes; rows++)
    if (processes % rows == 0 && (double)m * processes > (double)n * best * rows) best = rows;
  return best;
}

process_grid process_grid_of_context(MPI_Comm comm, int context)
{
  process_grid g = {comm, context, -1, -1, -1, -1};
  if (context >= 0) Cblacs_gridinfo(context, &g.rows, &g.columns, &g.row, &g.column);
  return g;
}

PetscErrorCode process_grid_create(MPI_Comm comm, int64_t m, int64_t n, process_grid *out)
{
  int processes;
  TRY_MPI(MPI_Comm_size(comm, &processes));
  const int rows = grid_rows_for(processes, m, n), handle = Csys2blacs_handle(comm);
  int context = handle;
  Cblacs_gridinit(&context, "R", rows, processes / rows);
  Cfree_blacs_system_handle(handle);
  *out = process_grid_of_context(comm, context);
  return OK;
}

void process_grid_destroy(process_grid *g)
{
  if (g->rows) Cblacs_gridexit(g->context);
  *g = (process_grid){0};
}

int64_t cyclic_share(int64_t size, int64_t tile, int parts, int part)
{
  return size / (tile * parts) * tile + max64(0, min64(tile, size % (tile * parts) - part * tile));
}

static int64_t share(int64_t size, int parts, int part)
{
  return cyclic_share(size, CYCLIC_TILE, parts, part);
}

PetscErrorCode cyclic_create(const process_grid *g, int64_t m, int64_t n, cyclic *out)
{
  if (max64(m, n) > INT_MAX || share(m, g->rows, 0) * share(n, g->columns, 0) > INT_MAX)
    return refuse("a dense %lld x %lld matrix is too large for ScaLAPACK's 32-bit sizes on %d processes",
                  (long long)m, (long long)n, g->rows * g->columns);
  const int64_t rows = share(m, g->rows, g->row), columns = share(n, g->columns, g->column);
  *out = (cyclic){
      .on = *g,
      .m = m,
      .n = n,
      .local_rows = rows,
      .local_columns = columns,
      .descriptor = {1, g->context, (int)m, (int)n, CYCLIC_TILE, CYCLIC_TILE, 0, 0, (int)max64(1, rows)}};
  NEW(out->values, max64(1, rows * columns));
  return OK;
}

void cyclic_destroy(cyclic *A)
{
  free_scratch(&A->values);
  *A = (cyclic){0};
}

view cyclic_view(const cyclic *A)
{
  return (view){{A->m, A->on.rows, .period = A->on.columns, .cycle = CYCLIC_TILE, .stride = 1},
                {A->n, A->on.columns, .period = 1, .cycle = CYCLIC_TILE, .stride = A->local_rows},
                A->values};
}

static int64_t global_index(int64_t local, int parts, int part)
{
  return (local / CYCLIC_TILE * parts + part) * CYCLIC_TILE + local % CYCLIC_TILE;
}

int64_t cyclic_row(const cyclic *A, int64_t local_row)
{
  return global_index(local_row, A->on.rows, A->on.row);
}

int64_t cyclic_column(const cyclic *A, int64_t local_column)
{
  return global_index(local_column, A->on.columns, A->on.column);
}

void cyclic_keep_upper(cyclic *A)
{
  for (int64_t j = 0; j < A->local_columns; j++)
    for (int64_t i = share(cyclic_column(A, j) + 1, A->on.rows, A->on.row); i < A->local_rows; i++)
      A->values[j * A->local_rows + i] = 0;
}

/* Enough for any routine here that updates A with one panel. */
static int64_t workspace(const cyclic *A)
{
  return CYCLIC_TILE * (A->local_rows + A->local_columns + CYCLIC_TILE);
}

static int panel_length(panel p)
{
  return (int)(p.across ? p.A->n - p.column : p.A->m - p.row);
}

static int panel_reflectors(panel p)
{
  return (int)min64(CYCLIC_TILE, min64(p.A->m - p.row, p.A->n - p.column));
}

PetscErrorCode panel_factor(panel p)
{
  const cyclic *A = p.A;
  const int row = p.row + 1, column = p.column + 1, length = panel_length(p), count = panel_reflectors(p);
  const int breadth = (int)min64(CYCLIC_TILE, p.across ? A->m - p.row : A->n - p.column);
  const int size = (int)(workspace(A) / CYCLIC_TILE) + CYCLIC_TILE * CYCLIC_TILE;
  int info;
  SCRATCH(double, tau, size);
  SCRATCH(double, work, size);
  if (p.across)
    pdgelq2_(&breadth, &length, A->values, &row, &column, A->descriptor, tau, work, &size, &info);
  else
    pdgeqr2_(&length, &breadth, A->values, &row, &column, A->descriptor, tau, work, &size, &info);
  ENSURE(info == 0, "a panel's factorisation gave INFO = %d", info);
  pdlarft_("F", p.across ? "R" : "C", &length, &count, A->values, &row, &column, A->descriptor, tau, p.T,
           work, 1, 1);
  return OK;
}

PetscErrorCode panel_apply(panel p, orientation op, cyclic *C, int skip)
{
  const int row = p.row + 1, column = p.column + 1, count = panel_reflectors(p);
  const int m = p.across ? (int)C->m - skip : panel_length(p), first_row = p.across ? skip + 1 : row;
  const int n = p.across ? panel_length(p) : (int)C->n - skip, first_column = p.across ? column : skip + 1;
  if (m <= 0 || n <= 0) return OK;
  SCOPED(free_scratch) double *work = NULL;
  TRY(PetscMalloc1(workspace(C), &work));
  pdlarfb_(p.across ? "R" : "L", op == PLAIN ? "N" : "T", "F", p.across ? "R" : "C", &m, &n, &count,
           p.A->values, &row, &column, p.A->descriptor, p.T, C->values, &first_row, &first_column,
           C->descriptor, work, 1, 1, 1, 1);
  return OK;
}

PetscErrorCode cyclic_orthonormalise(cyclic *A)
{
  const int m = (int)A->m, n = (int)A->n, size = (int)workspace(A);
  int info;
  SCRATCH(int, pivots, A->local_columns + CYCLIC_TILE);
  SCRATCH(double, tau, A->local_columns + CYCLIC_TILE);
  SCRATCH(double, work, size);
  pdgeqpf_(&m, &n, A->values, &one, &one, A->descriptor, pivots, tau, work, &size, &info);
  ENSURE(info == 0, "pdgeqpf gave INFO = %d", info);
  pdorgqr_(&m, &n, &n, A->values, &one, &one, A->descriptor, tau, work, &size, &info);
  ENSURE(info == 0, "pdorgqr gave INFO = %d", info);
  return OK;
}

bool cyclic_invert_factor(cyclic *G)
{
  const int n = (int)G->n;
  int info;
  pdpotrf_("U", &n, G->values, &one, &one, G->descriptor, &info, 1);
  if (info == 0) pdtrtri_("U", "N", &n, G->values, &one, &one, G->descriptor, &info, 1, 1);
  return info == 0;
}

void cyclic_complete_inverse(cyclic *G)
{
  const int n = (int)G->n;
  pdlauum_("U", &n, G->values, &one, &one, G->descriptor, 1);
}
