#include "dense/band.h"

enum { TILE = CYCLIC_TILE, STORED_AT_ONCE = 1 << 18 /* doubles for each process */ };

typedef enum { FIRST_QR, DOWN, ACROSS, PANEL_KINDS } panel_kind;

static int64_t tiles(const band *b)
{
  return (b->A.n + TILE - 1) / TILE;
}

static int64_t panel_count(const band *b, panel_kind kind)
{
  if (kind == FIRST_QR) return b->tall.values ? tiles(b) : 0;
  return kind == DOWN ? tiles(b) : tiles(b) - 1;
}

static panel panel_at(const band *b, panel_kind kind, int64_t index)
{
  const int corner = (int)index * TILE;
  return (panel){.A = kind == FIRST_QR ? &b->tall : &b->A,
                 .across = kind == ACROSS,
                 .row = corner,
                 .column = kind == ACROSS ? corner + TILE : corner,
                 .T = b->factors + (index * PANEL_KINDS + kind) * TILE * TILE};
}

/* The band costs 4 m n^2 - 4 n^3 / 3 flops, or 2 m n^2 + 2 n^3 by way of a triangle. */
PetscErrorCode band_create(MPI_Comm comm, int64_t m, int64_t n, band *out)
{
  const bool tall = 3 * m > 5 * n;
  *out = (band){0};
  TRY(process_grid_create(comm, m, n, &out->on));
  if (tall) TRY(cyclic_create(&out->on, m, n, &out->tall));
  TRY(cyclic_create(&out->on, tall ? n : m, n, &out->A));
  NEW(out->factors, tiles(out) * PANEL_KINDS * TILE * TILE);
  return OK;
}

void band_destroy(band *b)
{
  cyclic_destroy(&b->tall);
  cyclic_destroy(&b->A);
  free_scratch(&b->factors);
  process_grid_destroy(&b->on);
}

view band_input(const band *b)
{
  return cyclic_view(b->tall.values ? &b->tall : &b->A);
}

static PetscErrorCode eliminate(band *b, panel_kind kind, int64_t index)
{
  const panel p = panel_at(b, kind, index);
  TRY(panel_factor(p));
  return panel_apply(p, p.across ? PLAIN : TRANSPOSED, kind == FIRST_QR ? &b->tall : &b->A, p.row + TILE);
}

/* The work that is left falls about as the square of the columns that are left. */
PetscErrorCode band_reduce(band *b, monitor *m)
{
  const int64_t first_qr = panel_count(b, FIRST_QR), steps = first_qr + tiles(b);
  for (int64_t index = b->done - first_qr; index < tiles(b); index++) {
    TRY(index < 0 ? eliminate(b, FIRST_QR, index + first_qr) : eliminate(b, DOWN, index));
    if (index >= 0 && index < panel_count(b, ACROSS)) TRY(eliminate(b, ACROSS, index));
    if (index == -1) {
      TRY(redistribute(b->on.comm, cyclic_view(&b->tall), cyclic_view(&b->A)));
      cyclic_keep_upper(&b->A);
    }
    TRY(poll_fraction(m, 1 - pow(1 - (double)++b->done / (double)steps, 2)));
  }
  return OK;
}

PetscErrorCode band_gather(const band *b, int64_t stride, double *entries)
{
  const cyclic *A = &b->A;
  for (int64_t j = 0, top = 0; j < A->local_columns; j++) {
    const int64_t column = cyclic_column(A, j);
    while (cyclic_row(A, top) < column - TILE) top++;
    for (int64_t i = top; cyclic_row(A, i) <= column; i++)
      entries[cyclic_row(A, i) * stride + column] = A->values[j * A->local_rows + i];
  }
  return sum_all(b->on.comm, A->n * (stride + 1), entries);
}

/* Vectors are the columns of a cyclic matrix for panels that go down, and its rows for those that go across:
 * the layouts in which they line up with the reflectors. */
static view as_columns(const cyclic *C, panel_kind kind)
{
  return kind == ACROSS ? view_transposed(cyclic_view(C)) : cyclic_view(C);
}

/* Makes C = op(Q) from, for the panels of one kind. */
static PetscErrorCode reflect(const band *b, panel_kind kind, orientation op, view from, monitor *m,
                              cyclic *C)
{
  const int64_t count = panel_count(b, kind), vectors = from.columns.size;
  if (kind == ACROSS)
    TRY(cyclic_create(&b->on, vectors, b->A.n, C));
  else
    TRY(cyclic_create(&b->on, kind == DOWN ? b->A.m : b->tall.m, vectors, C));
  TRY(redistribute(b->on.comm, from, as_columns(C, kind)));
  const orientation each = (kind == ACROSS) == (op == PLAIN) ? TRANSPOSED : PLAIN;
  for (int64_t i = 0; i < count; i++) {
    TRY(panel_apply(panel_at(b, kind, op == PLAIN ? count - 1 - i : i), each, C, 0));
    TRY(poll_fraction(m, NAN));
  }
  return OK;
}

PetscErrorCode band_apply(const band *b, side s, orientation op, view from, view to, monitor *m)
{
  panel_kind kind = s == LEFT ? DOWN : ACROSS;
  SCOPED(cyclic_destroy) cyclic between = {0};
  SCOPED(cyclic_destroy) cyclic C = {0};
  if (s == LEFT && b->tall.values) {
    TRY(reflect(b, op == PLAIN ? DOWN : FIRST_QR, op, from, m, &between));
    from = cyclic_view(&between);
    kind = op == PLAIN ? FIRST_QR : DOWN;
  }
  TRY(reflect(b, kind, op, from, m, &C));
  return redistribute(b->on.comm, as_columns(&C, kind), to);
}

/* By rows, whatever the grid. They pass through a block, some whole cycles of tile rows at a time. */
static PetscErrorCode store_cyclic(store *s, const char *name, cyclic *A)
{
  const int64_t word = sizeof *A->values, cycle = (int64_t)TILE * A->on.rows;
  if (store_version(s) == 1)
    return store_local(s, name, A->values, (size_t)(A->local_rows * A->local_columns * word));
  const int64_t height = cycle * max64(1, (int64_t)STORED_AT_ONCE * A->on.columns / (TILE * A->n));
  TRY(store_begin(s, name, A->m * A->n * word));
  for (int64_t first = 0; first < A->m; first += height) {
    EVEN_LAYOUT(rows, A->on.comm, min64(height, A->m - first));
    SCRATCH_BLOCK(slab, rows, A->n);
    view tiled = cyclic_view(A);
    tiled.rows.size = rows->size;
    if (A->local_columns) tiled.values += first / A->on.rows;
    if (!store_reading(s)) TRY(redistribute(rows->comm, tiled, view_of_block(&slab)));
    TRY(store_piece(s, (first + rows->first) * A->n * word, slab.values, block_local_size(&slab) * word));
    if (store_reading(s)) TRY(redistribute(rows->comm, view_of_block(&slab), tiled));
  }
  return store_end(s);
}

/* A panel's factor is right only on the process that holds its corner. This gives it to the first too. */
static PetscErrorCode share_factors(band *b)
{
  for (int64_t index = 0; index < tiles(b); index++)
    for (panel_kind kind = 0; kind < PANEL_KINDS; kind++) {
      const panel p = panel_at(b, kind, index);
      if (p.row / TILE % b->on.rows != b->on.row || p.column / TILE % b->on.columns != b->on.column)
        TRY(PetscArrayzero(p.T, (size_t)TILE * TILE));
    }
  return sum_all(b->on.comm, tiles(b) * PANEL_KINDS * TILE * TILE, b->factors);
}

PetscErrorCode band_store(band *b, store *s)
{
  TRY(store_shared(s, "band.done", &b->done, sizeof b->done));
  if (b->tall.values) TRY(store_cyclic(s, "band.tall", &b->tall));
  TRY(store_cyclic(s, "band.A", &b->A));
  if (!store_reading(s)) TRY(share_factors(b));
  return (store_version(s) == 1 ? store_local : store_shared)(
      s, "band.factors", b->factors, (size_t)tiles(b) * PANEL_KINDS * TILE * TILE * sizeof *b->factors);
}
