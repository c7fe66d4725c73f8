/* The matrix, or its transpose if it is wide, is reduced in three steps, and the vectors stay factored:
 *
 *   U = Q_band Q_chase U_bidiagonal,    and V likewise.
 *
 * A product with k of them costs O(m n k). */
#include "dense/svd.h"

#include "dense/bidiagonal.h"
#include "dense/chase.h"
#include "linalg/lapack.h"

enum { BATCH = 256 }; /* vectors for each process that are formed at a time */

typedef enum { BANDING, CHASING, FACTORED } factor_stage;

typedef struct factors {
  factor_stage stage;
  band band;
  chase chase;
  bidiagonal tree;
  int *order; /* of the bidiagonal's vectors, by descending value */
} factors;

static bool is_wide(const svd *s)
{
  return s->space[LEFT]->size < s->space[RIGHT]->size;
}

static PetscErrorCode create(const layout *rows, const layout *columns, int64_t count, svd *out)
{
  *out = (svd){.space = {layout_share(rows), layout_share(columns)}};
  NEW(out->sigma, count + 1);
  return layout_even(rows->comm, count, &out->modes);
}

static PetscErrorCode create_factors(svd *s)
{
  const int64_t m = s->space[LEFT]->size, n = s->space[RIGHT]->size;
  NEW(s->factors, 1);
  return band_create(s->modes->comm, max64(m, n), min64(m, n), &s->factors->band);
}

/* Made late, when the matrix has been released. */
static PetscErrorCode create_later_factors(factors *f)
{
  NEW(f->order, f->band.A.n);
  TRY(chase_create(f->band.on.comm, f->band.A.n, &f->chase));
  return bidiagonal_create(f->band.A.n, &f->tree);
}

/* The band takes about four fifths of the time. */
PetscErrorCode svd_finish(svd *s)
{
  factors *f = s->factors;
  if (!f || f->stage == FACTORED) return OK;
  OPEN_SECTION(steps, s->monitor, .name = "svd");
  steps.share = 0.8;
  TRY(band_reduce(&f->band, s->monitor));
  next_stage(&steps, 1);
  const int n = (int)f->band.A.n;
  SCRATCH(double, d, n);
  SCRATCH(double, e, n);
  if (f->stage == BANDING) TRY(create_later_factors(f));
  f->stage = CHASING;
  TRY(chase_run(&f->chase, &f->band, s->monitor, d, e));
  TRY(bidiagonal_factor(f->band.on.comm, &f->tree, d, e));
  order_descending(n, f->tree.sigma, f->order);
  for (int i = 0; i < n; i++) s->sigma[i] = f->tree.sigma[f->order[i]];
  f->stage = FACTORED;
  return OK;
}

PetscErrorCode svd_begin(block *A, const layout *columns, monitor *m, svd *out)
{
  EVEN_LAYOUT(even, A->rows->comm, A->width);
  TRY(create(A->rows, columns ? columns : even, min64(A->rows->size, A->width), out));
  out->monitor = m;
  if (svd_count(out) == 0) return OK;
  TRY(create_factors(out));
  const view entries = view_of_block(A);
  TRY(redistribute(even->comm, is_wide(out) ? view_transposed(entries) : entries,
                   band_input(&out->factors->band)));
  block_destroy(A);
  return OK;
}

PetscErrorCode svd_compute(block *A, const layout *columns, monitor *m, svd *out)
{
  TRY(svd_begin(A, columns, m, out));
  return svd_finish(out);
}

PetscErrorCode svd_from_triplets(block *U, const double *sigma, block *V, svd *out)
{
  TRY(create(U->rows, V->rows, V->width, out));
  memcpy(out->sigma, sigma, (size_t)V->width * sizeof *sigma);
  block_replace(&out->vectors[LEFT], U);
  block_replace(&out->vectors[RIGHT], V);
  return OK;
}

void svd_set_left(svd *s, block *U)
{
  layout_destroy(&s->space[LEFT]);
  s->space[LEFT] = layout_share(U->rows);
  block_replace(&s->vectors[LEFT], U);
}

void svd_destroy(svd *s)
{
  if (s->factors) {
    band_destroy(&s->factors->band);
    chase_destroy(&s->factors->chase);
    bidiagonal_destroy(&s->factors->tree);
    free_scratch(&s->factors->order);
  }
  free_scratch(&s->factors);
  free_scratch(&s->sigma);
  layout_destroy(&s->modes);
  for (side which = LEFT; which <= RIGHT; which++) {
    layout_destroy(&s->space[which]);
    block_destroy(&s->vectors[which]);
  }
}

int64_t svd_count_above(const svd *s, double level)
{
  int64_t count = 0;
  while (count < svd_count(s) && s->sigma[count] > level) count++;
  return count;
}

PetscErrorCode svd_truncate(svd *s, int64_t count)
{
  if (count >= svd_count(s)) return OK;
  layout_destroy(&s->modes);
  for (side which = LEFT; which <= RIGHT; which++) {
    if (!s->vectors[which].values) continue;
    EMPTY_BLOCK(leading);
    TRY(block_columns(&s->vectors[which], 0, count, &leading));
    block_replace(&s->vectors[which], &leading);
  }
  return layout_even(s->space[LEFT]->comm, count, &s->modes);
}

/* Whole vectors of n entries, dealt out by a layout. */
static view view_of_vectors(const layout *vectors, int64_t n, local_vectors X)
{
  view v = view_transposed(view_of_block(&(block){(layout *)vectors, n, X.values}));
  v.rows.stride = X.count, v.columns.stride = 1;
  return v;
}

/* Sorted coordinates to the bidiagonal's own order, or back. */
static PetscErrorCode reorder(const factors *f, orientation op, local_vectors X)
{
  const int64_t n = f->band.A.n;
  SCRATCH(double, old, n *X.count + 1);
  memcpy(old, X.values, (size_t)(n * X.count) * sizeof *old);
  for (int64_t i = 0; i < n; i++)
    memcpy(X.values + (op == PLAIN ? f->order[i] : i) * X.count,
           old + (op == PLAIN ? i : f->order[i]) * X.count, (size_t)X.count * sizeof *old);
  return OK;
}

/* to <- op(U) from or op(V) from. A view of coordinates may stop short of n rows. */
static PetscErrorCode apply_factors(const factors *f, side s, orientation op, view from, view to, monitor *m)
{
  MPI_Comm comm = f->band.on.comm;
  const int64_t n = f->band.A.n, total = from.columns.size;
  SCOPED(layout_destroy) layout *vectors = NULL;
  TRY(total <= CHASE_FEW ? layout_from_count(comm, is_first_process(comm) ? total : 0, &vectors)
                         : layout_even(comm, total, &vectors));
  SCRATCH(double, values, (n + CHASE_PADDING) * vectors->count + 1);
  const local_vectors X = {vectors->count, values};
  const view whole = view_of_vectors(vectors, n, X);
  if (op == PLAIN) {
    TRY(redistribute(comm, from, whole));
    TRY(reorder(f, op, X));
    TRY(bidiagonal_apply(&f->tree, s, op, X));
    TRY(chase_apply(&f->chase, s, op, total, X, m));
    return band_apply(&f->band, s, op, whole, to, m);
  }
  TRY(band_apply(&f->band, s, op, from, whole, m));
  TRY(chase_apply(&f->chase, s, op, total, X, m));
  TRY(bidiagonal_apply(&f->tree, s, op, X));
  TRY(reorder(f, op, X));
  return redistribute(comm, whole, to);
}

/* The same in batches of vectors, to bound the memory. NULL is the identity. Only many vectors take long. */
static PetscErrorCode apply_in_batches(const svd *s, side which, orientation op, const block *from, block *to)
{
  const int64_t total = from ? from->width : svd_count(s), batch = (int64_t)BATCH * s->modes->processes;
  monitor *m = total < CYCLIC_TILE ? NULL : s->monitor;
  OPEN_SECTION(vectors, m, .name = "singular vectors");
  SCRATCH_BLOCK(all, op == PLAIN ? s->space[which] : s->modes, total);
  for (int64_t first = 0; first < total; first += batch) {
    const int64_t count = min64(batch, total - first);
    EMPTY_BLOCK(part);
    section_parts(&vectors, first, 0, total);
    TRY(from ? block_columns(from, first, count, &part) : block_identity(s->modes, first, count, &part));
    view image = view_of_block(&all); /* redistribution fills only its first `count` columns */
    image.values += first;
    TRY(apply_factors(s->factors, is_wide(s) ? opposite(which) : which, op, view_of_block(&part), image, m));
  }
  block_replace(to, &all);
  return OK;
}

PetscErrorCode svd_form(svd *s, side which)
{
  return s->vectors[which].values ? OK : apply_in_batches(s, which, PLAIN, NULL, &s->vectors[which]);
}

/* Past as many vectors as triplets, it pays to form the basis. */
static PetscErrorCode apply(svd *s, side which, orientation op, const block *from, block *to)
{
  if (s->factors && from->width <= svd_count(s)) return apply_in_batches(s, which, op, from, to);
  TRY(svd_form(s, which));
  return block_product(&s->vectors[which], op, from, s->monitor, to);
}

PetscErrorCode svd_lift(svd *s, side which, const block *C, block *Y)
{
  return apply(s, which, PLAIN, C, Y);
}

PetscErrorCode svd_project(svd *s, side which, const block *Y, block *C)
{
  return apply(s, which, TRANSPOSED, Y, C);
}

PetscErrorCode svd_deflate(svd *s, side which, block *Y, block *C)
{
  EMPTY_BLOCK(inside);
  TRY(svd_project(s, which, Y, C));
  TRY(svd_lift(s, which, C, &inside));
  block_add(-1, &inside, Y);
  return OK;
}

static PetscErrorCode store_factors(factors *f, store *s)
{
  if (store_version(s) == 1)
    f->stage = FACTORED;
  else
    TRY(store_shared(s, "factors.stage", &f->stage, sizeof f->stage));
  TRY(band_store(&f->band, s));
  if (f->stage == BANDING) return OK;
  if (store_reading(s)) TRY(create_later_factors(f));
  TRY(chase_store(&f->chase, s));
  if (f->stage == CHASING) return OK;
  TRY(store_shared(s, "factors.order", f->order, (size_t)f->band.A.n * sizeof *f->order));
  return store_shared(s, "factors.tree", f->tree.sigma, f->tree.bytes);
}

PetscErrorCode svd_store(svd *s, const layout *rows, const layout *columns, store *file)
{
  const bool reading = store_reading(file);
  int64_t head[] = {reading ? 0 : svd_count(s), s->factors != NULL};
  TRY(store_shared(file, "svd.head", head, sizeof head));
  if (reading) TRY(create(rows, columns, head[0], s));
  TRY(store_shared(file, "svd.sigma", s->sigma, (size_t)svd_count(s) * sizeof *s->sigma));
  if (head[1] && reading) TRY(create_factors(s));
  if (head[1]) TRY(store_factors(s->factors, file));
  for (side which = LEFT; which <= RIGHT; which++) {
    if (!head[1] && !reading) TRY(svd_form(s, which));
    if (!head[1] || store_version(file) > 1)
      TRY((head[1] ? store_optional_block : store_new_block)(file, "svd.vectors", s->space[which],
                                                             &s->vectors[which]));
  }
  return OK;
}
