#include "dense/factors.h"

#include "dense/blocks.h"

static const double stage_flops = 5e10;   /* for each process, between two returns */
static const double band_share = 0.8; /* of the time */

PetscErrorCode factors_create(MPI_Comm comm, int64_t m, int64_t n, bool iterate, factors *out)
{
  *out = (factors){.iterated = iterate};
  return band_create(comm, m, n, &out->band);
}

void factors_destroy(factors *f)
{
  band_destroy(&f->band);
  chase_destroy(&f->chase);
  bidiagonal_destroy(&f->tree);
  for (side s = LEFT; s <= RIGHT; s++) block_destroy(&f->vectors[s]);
  free_scratch(&f->order);
}

static PetscErrorCode create_later_stages(factors *f)
{
  const int64_t n = f->band.A.n;
  NEW(f->order, n);
  TRY(chase_create(f->band.on.comm, n, &f->chase));
  return bidiagonal_create(n, &f->tree);
}

/* Every process runs the same iteration on its own rows of U and V, and on a spare one if it has none: without
 * vectors LAPACK would take another algorithm. */
static PetscErrorCode iterate(factors *f, double *d, double *e)
{
  const int64_t n = f->band.A.n;
  EVEN_LAYOUT(rows, f->band.on.comm, n);
  const int64_t count = max64(1, rows->count);
  SCRATCH(double, Ut, n *count);
  SCRATCH(double, V, count *n);
  for (int64_t i = 0; i < rows->count; i++) Ut[(rows->first + i) * count + i] = V[i * n + rows->first + i] = 1;
  TRY(bidiagonal_iterate((int)n, 0, d, e, (int)count, Ut, (int)count, V));
  TRY(block_duplicate(&(block){rows, n, V}, &f->vectors[RIGHT]));
  TRY(block_create(rows, n, &f->vectors[LEFT]));
  for (int64_t i = 0; i < rows->count; i++)
    for (int64_t j = 0; j < n; j++) block_row(&f->vectors[LEFT], i)[j] = Ut[j * count + i];
  TRY_MPI(MPI_Bcast(d, (int)n, MPI_DOUBLE, 0, rows->comm));
  return OK;
}

static int by_descending_value(const void *a, const void *b, void *values)
{
  const int i = *(const int *)a, j = *(const int *)b;
  const double x = ((const double *)values)[i], y = ((const double *)values)[j];
  return x != y ? (x < y) - (x > y) : i - j;
}

static PetscErrorCode finish(factors *f, double *sigma)
{
  const int n = (int)f->band.A.n;
  SCRATCH(double, d, n);
  SCRATCH(double, e, n);
  TRY(create_later_stages(f));
  TRY(chase_run(&f->chase, &f->band, d, e));
  bool converged = false;
  if (!f->iterated) TRY(bidiagonal_factor(f->band.on.comm, &f->tree, d, e, &converged));
  f->iterated = !converged;
  if (f->iterated) TRY(iterate(f, d, e));
  double *values = f->iterated ? d : f->tree.sigma;
  for (int i = 0; i < n; i++) f->order[i] = i;
  qsort_r(f->order, (size_t)n, sizeof *f->order, by_descending_value, values);
  for (int i = 0; i < n; i++) sigma[i] = values[f->order[i]];
  return OK;
}

PetscErrorCode factors_advance(factors *f, double *sigma, double *progress)
{
  band *b = &f->band;
  const double start = band_progress(b), n = (double)b->A.n;
  if (start == 1) {
    *progress = 1;
    return finish(f, sigma);
  }
  const double flops = 3 * (double)band_input(b).rows.size * n * n / (b->on.rows * b->on.columns);
  do TRY(band_step(b));
  while (band_progress(b) < fmin(1, start + stage_flops / flops));
  *progress = band_share * band_progress(b);
  return OK;
}

/* Whole vectors of n entries, dealt out by a layout. */
static view view_of_bundle(const layout *vectors, int64_t n, bundle X)
{
  view v = view_transposed(view_of_block(&(block){(layout *)vectors, n, X.values}));
  v.rows.stride = X.count, v.columns.stride = 1;
  return v;
}

static PetscErrorCode apply_bidiagonal(const factors *f, side s, orientation op, const layout *vectors, bundle X)
{
  if (!f->iterated) return bidiagonal_apply(&f->tree, s, op, X);
  const view whole = view_of_bundle(vectors, f->band.A.n, X);
  SCRATCH_BLOCK(before, f->vectors[s].rows, vectors->size);
  EMPTY_BLOCK(after);
  TRY(redistribute(vectors->comm, whole, view_of_block(&before)));
  TRY(block_product(&f->vectors[s], op, &before, &after));
  return redistribute(vectors->comm, view_of_block(&after), whole);
}

/* Sorted coordinates to the bidiagonal's own order, or back. */
static PetscErrorCode reorder(const factors *f, orientation op, bundle X)
{
  const int64_t n = f->band.A.n;
  SCRATCH(double, old, n *X.count + 1);
  memcpy(old, X.values, (size_t)(n * X.count) * sizeof *old);
  for (int64_t i = 0; i < n; i++)
    memcpy(X.values + (op == PLAIN ? f->order[i] : i) * X.count,
           old + (op == PLAIN ? i : f->order[i]) * X.count, (size_t)X.count * sizeof *old);
  return OK;
}

PetscErrorCode factors_apply(const factors *f, side s, orientation op, view from, view to)
{
  const int64_t n = f->band.A.n;
  EVEN_LAYOUT(vectors, f->band.on.comm, from.columns.size);
  SCRATCH(double, values, (n + CHASE_PADDING) * vectors->count + 1);
  const bundle X = {vectors->count, values};
  const view whole = view_of_bundle(vectors, n, X);
  if (op == PLAIN) {
    TRY(redistribute(vectors->comm, from, whole));
    TRY(reorder(f, op, X));
    TRY(apply_bidiagonal(f, s, op, vectors, X));
    TRY(chase_apply(&f->chase, s, op, X));
    return band_apply(&f->band, s, op, whole, to);
  }
  TRY(band_apply(&f->band, s, op, from, whole));
  TRY(chase_apply(&f->chase, s, op, X));
  TRY(apply_bidiagonal(f, s, op, vectors, X));
  TRY(reorder(f, op, X));
  return redistribute(vectors->comm, whole, to);
}

PetscErrorCode factors_store(factors *f, store *s)
{
  const int64_t n = f->band.A.n;
  if (store_reading(s)) TRY(create_later_stages(f));
  TRY(band_store(&f->band, s));
  TRY(chase_store(&f->chase, s));
  TRY(store_shared(s, "factors.order", f->order, (size_t)n * sizeof *f->order));
  TRY(store_shared(s, "factors.iterated", &f->iterated, sizeof f->iterated));
  if (!f->iterated) return store_shared(s, "factors.tree", f->tree.sigma, f->tree.bytes);
  EVEN_LAYOUT(rows, f->band.on.comm, n);
  for (side each = LEFT; each <= RIGHT; each++) TRY(store_new_block(s, "factors.vectors", rows, &f->vectors[each]));
  return OK;
}
