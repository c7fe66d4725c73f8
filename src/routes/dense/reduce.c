/* The stages of a reduction. One that turns out too coarse starts over on a more careful path. */
#include "dense/sketch.h"
#include "routes/dense/reduction.h"

#include <inttypes.h>

static void release_intermediates(reduction *r)
{
  condenser_destroy(&r->condenser);
  block_destroy(&r->triangle);
  block_destroy(&r->data);
  standard_problem_destroy(&r->standard);
}

void reduction_clear(reduction *r)
{
  release_intermediates(r);
  standard_form_destroy(&r->form);
  svd_destroy(&r->core);
  block_destroy(&r->beta);
  block_destroy(&r->prior_coordinates);
  block_destroy(&r->prior_rest);
  for (side s = LEFT; s <= RIGHT; s++) block_destroy(&r->vectors[s]);
  memset(r->outside, 0, (size_t)r->e->B.width * sizeof *r->outside);
}

static void start_over(reduction *r, dense_path path)
{
  reduction_clear(r);
  r->path = path, r->stage = STARTING;
  r->head.method = "svd", r->head.progress = r->head.sigma_max = 0;
}

static PetscErrorCode decline_gram(reduction *r, const char *why)
{
  const matrix *A = r->e->A;
  (void)snprintf(r->head.remark, sizeof r->head.remark, "the Gram matrix was passed over: %s", why);
  start_over(
      r, path_without_gram(A->rows->size, A->columns->size, A->rows->processes, A->storage, r->e->L, &r->d));
  return OK;
}

static void publish(reduction *r)
{
  release_intermediates(r);
  r->stage = REDUCED;
  r->head.progress = 1;
  r->head.sigma_max = svd_largest(&r->core);
  r->head.unpenalised = r->form.free_basis.width;
  r->head.shared_null = r->form.shared_null;
}

static PetscErrorCode conclude(reduction *r)
{
  TRY(reduction_project(r, r->e->L ? &r->standard.B : r->data.values ? &r->data : r->B));
  TRY(count_empty_rows(r));
  if (r->e->prior.values) TRY(split_prior(r));
  publish(r);
  return OK;
}

/* The matrix that the core factors, in `copy` if it is A itself. */
static PetscErrorCode core_matrix(const reduction *r, block *copy, const block **out)
{
  *out = r->e->L ? &r->standard.A : r->path == PATH_WHOLE ? copy : &r->triangle;
  return *out == copy ? matrix_to_block(r->e->A, NULL, copy) : OK;
}

static PetscErrorCode begin_core(reduction *r)
{
  const matrix *A = r->e->A;
  EMPTY_BLOCK(copy);
  const block *entries;
  if (r->e->L) TRY(make_standard_form(r, NULL));
  TRY(core_matrix(r, &copy, &entries));
  TRY(svd_begin(entries, r->e->L ? NULL : condensed_wide(r) ? A->rows : A->columns, &r->core));
  if (r->path == PATH_GRAM || r->wide || evenly_scaled(&r->origin)) block_destroy(&r->triangle);
  r->stage = FACTORING;
  return OK;
}

static PetscErrorCode try_sketch(reduction *r)
{
  const matrix *A = r->e->A;
  const int64_t most = sketch_limit(A->rows->size, A->columns->size, A->rows->processes, &r->d);
  if (!most || r->e->L || A->storage == TIKHO_MATRIX_FREE || !evenly_scaled(&r->origin)) return OK;
  double bound;
  TRY(sketch_try(A, &r->origin, most, r->d.seed, &r->core, &bound));
  if (!r->core.modes) return OK;
  r->path = PATH_WHOLE, r->head.method = "svd";
  TRY(rank_settle_plain(&r->core, &r->origin));
  (void)snprintf(r->head.remark, sizeof r->head.remark,
                 "stopped early at numerical rank %" PRId64
                 ": a sketch left out at most %.1e of the norm of A",
                 svd_count(&r->core), bound > 0 ? bound / svd_largest(&r->core) : 0);
  return conclude(r);
}

static PetscErrorCode start_over_stiff(reduction *r)
{
  start_over(r, PATH_WHOLE);
  r->head.stiff = true;
  TRY(reduce_stiff(r));
  return conclude(r);
}

static PetscErrorCode start(reduction *r)
{
  const equations *e = r->e;
  if (r->d.saved.U) {
    TRY(adopt_saved_triplets(r));
    return conclude(r);
  }
  if (is_surely_stiff(r)) return start_over_stiff(r);
  if (!*r->head.remark && !may_be_stiff(r)) TRY(try_sketch(r));
  if (r->stage == REDUCED) return OK;
  if (r->path == PATH_WHOLE) return begin_core(r);
  r->stage = CONDENSING;
  if (r->path == PATH_TRIANGLE)
    return condenser_create(TRIANGLE, e->A, r->B, e->scales.occupied.values, &r->condenser);
  const char *why;
  TRY(gram_begin(r, &why));
  return why ? decline_gram(r, why) : OK;
}

/* The share of the time that goes to condensing. */
static double condensing_share(const reduction *r)
{
  const double m = (double)r->e->A->rows->size, n = (double)r->e->A->columns->size;
  return r->path == PATH_WHOLE ? 0 : fmax(m, n) / (fmax(m, n) + 4 * fmin(m, n));
}

static PetscErrorCode condense(reduction *r)
{
  double progress;
  TRY(condenser_advance(&r->condenser, &progress));
  r->head.progress = progress * condensing_share(r);
  if (progress < 1) return OK;
  TRY(condenser_finish(&r->condenser, &r->triangle, &r->data, r->outside));
  condenser_destroy(&r->condenser);
  return begin_core(r);
}

static PetscErrorCode settle_gram(reduction *r, const fit_goal *goal)
{
  for (int64_t i = 0; i < svd_count(&r->core); i++) r->core.sigma[i] = sqrt(r->core.sigma[i]);
  TRY(svd_truncate(&r->core, gram_expected_rank(r)));
  const char *why = gram_objection(r, goal);
  return why ? decline_gram(r, why) : conclude(r);
}

static PetscErrorCode settle(reduction *r)
{
  if (may_be_stiff(r) && !core_is_well_conditioned(r)) return start_over_stiff(r);
  pedigree p = r->origin;
  if (r->e->L) {
    p.columns = r->standard.A.width, p.norms = r->standard.norms;
    p.most -= r->form.free_basis.width;
  }
  if (rank_is_plain(&r->core, &p)) {
    TRY(rank_settle_plain(&r->core, &p));
  } else if (condensed_wide(r)) { /* its triangle has mixed the columns */
    start_over(r, PATH_WHOLE);
    return OK;
  } else {
    EMPTY_BLOCK(copy);
    const block *entries;
    TRY(core_matrix(r, &copy, &entries));
    TRY(rank_settle_graded(&r->core, &p, entries));
  }
  return conclude(r);
}

static PetscErrorCode factor(reduction *r, const fit_goal *goal)
{
  double progress;
  TRY(svd_advance(&r->core, &progress));
  r->head.progress = 1 - (1 - progress) * (1 - condensing_share(r));
  if (progress < 1) return OK;
  return r->path == PATH_GRAM ? settle_gram(r, goal) : settle(r);
}

PetscErrorCode reduction_advance(fit *head, const fit_goal *goal, bool *finished)
{
  reduction *r = (reduction *)head;
  const char *why = r->stage == REDUCED && r->path == PATH_GRAM ? gram_objection(r, goal) : NULL;
  if (why) TRY(decline_gram(r, why));
  if (r->stage == STARTING)
    TRY(start(r));
  else if (r->stage == CONDENSING)
    TRY(condense(r));
  else if (r->stage == FACTORING)
    TRY(factor(r, goal));
  *finished = r->stage == REDUCED;
  return OK;
}

/* Only a finished reduction is kept, and only as many processes can use it. Saved triplets are read again. */
PetscErrorCode reduction_checkpoint(fit *head, store *s)
{
  reduction *r = (reduction *)head;
  const equations *e = r->e;
  int path = r->stage == REDUCED && !r->d.saved.U && !e->prior.values ? (int)r->path : -1;
  TRY(store_shared(s, "dense.path", &path, sizeof path));
  if (path < 0 || (store_reading(s) && !store_same_processes(s))) return OK;
  r->path = (dense_path)path;
  head->method = r->path == PATH_GRAM ? "gram" : "svd";
  TRY(store_shared(s, "dense.remark", head->remark, sizeof head->remark));
  TRY(store_shared(s, "dense.outside", r->outside, (size_t)e->B.width * sizeof *r->outside));

  EVEN_LAYOUT(short_side, head->comm, min64(e->A->rows->size, e->A->columns->size));
  const layout *rows = r->path == PATH_WHOLE ? e->A->rows : short_side;
  if (e->L) TRY(standard_form_store(&r->form, rows, e->A->columns, s));
  EVEN_LAYOUT(penalised, head->comm, r->form.basis.width);
  TRY(svd_store(&r->core, rows, e->L ? penalised : condensed_wide(r) ? e->A->rows : e->A->columns, s));
  TRY(store_new_block(s, "dense.beta", r->core.modes, &r->beta));
  head->stiff = may_be_stiff(r) && !r->core.factors;
  publish(r);
  return OK;
}
