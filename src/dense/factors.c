#include "dense/factors.h"

#include "dense/blocks.h"
#include "linalg/lapack.h"

static const double stage_flops = 5e10; /* for each process, between two returns */
static const double band_share = 0.8;   /* of the time */

PetscErrorCode factors_create(MPI_Comm comm, int64_t m, int64_t n, factors *out)
{
  *out = (factors){0};
  return band_create(comm, m, n, &out->band);
}

void factors_destroy(factors *f)
{
  band_destroy(&f->band);
  chase_destroy(&f->chase);
  bidiagonal_destroy(&f->tree);

  free_scratch(&f->order);
}

static PetscErrorCode create_later_stages(factors *f)
{
  const int64_t n = f->band.A.n;
  NEW(f->order, n);
  TRY(chase_create(f->band.on.comm, n, &f->chase));
  return bidiagonal_create(n, &f->tree);
}

static PetscErrorCode finish(factors *f, double *sigma)
{
  const int n = (int)f->band.A.n;
  SCRATCH(double, d, n);
  SCRATCH(double, e, n);
  TRY(create_later_stages(f));
  TRY(chase_run(&f->chase, &f->band, d, e));
  TRY(bidiagonal_factor(f->band.on.comm, &f->tree, d, e));
  order_descending(n, f->tree.sigma, f->order);
  for (int i = 0; i < n; i++) sigma[i] = f->tree.sigma[f->order[i]];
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
  MPI_Comm comm = f->band.on.comm;
  const int64_t n = f->band.A.n, total = from.columns.size;
  SCOPED(layout_destroy) layout *vectors = NULL;
  TRY(total <= CHASE_FEW ? layout_from_count(comm, is_first_process(comm) ? total : 0, &vectors)
                         : layout_even(comm, total, &vectors));
  SCRATCH(double, values, (n + CHASE_PADDING) * vectors->count + 1);
  const bundle X = {vectors->count, values};
  const view whole = view_of_bundle(vectors, n, X);
  if (op == PLAIN) {
    TRY(redistribute(comm, from, whole));
    TRY(reorder(f, op, X));
    TRY(bidiagonal_apply(&f->tree, s, op, X));
    TRY(chase_apply(&f->chase, s, op, total, X));
    return band_apply(&f->band, s, op, whole, to);
  }
  TRY(band_apply(&f->band, s, op, from, whole));
  TRY(chase_apply(&f->chase, s, op, total, X));
  TRY(bidiagonal_apply(&f->tree, s, op, X));
  TRY(reorder(f, op, X));
  return redistribute(comm, whole, to);
}

PetscErrorCode factors_store(factors *f, store *s)
{
  const int64_t n = f->band.A.n;
  if (store_reading(s)) TRY(create_later_stages(f));
  TRY(band_store(&f->band, s));
  TRY(chase_store(&f->chase, s));
  TRY(store_shared(s, "factors.order", f->order, (size_t)n * sizeof *f->order));
  return store_shared(s, "factors.tree", f->tree.sigma, f->tree.bytes);
}
