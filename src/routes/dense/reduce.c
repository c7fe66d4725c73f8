/* The svd and gram routes. A reduction builds the chain in the quickest way that may do. If the result shows
 * that this way has lost digits, it starts again with a more careful one. */
#include "dense/kept_compression.h"
#include "dense/projection.h"
#include "dense/sketch.h"
#include "routes/dense/cost.h"
#include "routes/dense/svd_fit.h"

#include <float.h>
#include <inttypes.h>

typedef enum { TRY_SKETCH, TRY_GRAM, TRY_TRIANGLE, TRY_WHOLE, TRY_PIVOTING, REDUCED } reduction_state;

typedef struct {
  svd_fit fit;
  tikho_outline outline;
  reduction_state state;
  reduction_state planned; /* what follows a sketch that fails */
} reduction;

static reduction_state orthogonal_attempt(const reduction *r)
{
  return orthogonal_compression(&r->outline, &r->fit.d) == TRIANGLE ? TRY_TRIANGLE : TRY_WHOLE;
}

/* The rank of A if its columns are as independent as they can be. */
static int64_t full_rank(const rounding_model *p)
{
  int64_t nonzero = 0;
  for (int64_t j = 0; j < p->columns; j++) nonzero += p->norms[j] > 0;
  return min64(nonzero, p->most);
}

/* The columns of the matrix that the SVD stage factors. NULL deals them out evenly. */
static const layout *inner_columns(const chain *c)
{
  return c->penalised ? NULL : chain_transposes(c) ? c->A->rows : c->A->columns;
}

static PetscErrorCode try_sketch(reduction *r)
{
  svd_fit *f = &r->fit;
  svd *s = &f->chain.svd;
  double bound;
  TRY(sketch_try(f->e->A, &f->rounding, sketch_limit(&r->outline, &f->d), f->d.seed, f->d.monitor, s,
                 &bound));
  r->state = s->modes ? REDUCED : r->planned;
  if (!s->modes) return OK;
  TRY(svd_truncate(s, plain_rank(s, &f->rounding)));
  (void)snprintf(f->head.remark, sizeof f->head.remark,
                 "stopped early at numerical rank %" PRId64
                 ": a sketch left out at most %.1e of the norm of A",
                 svd_count(s), bound > 0 ? bound / svd_largest(s) : 0);
  return OK;
}

/* ---- The Gram matrix costs x a relative error of eps sigma_1^2 / (sigma_n^2 + alpha), and eps sigma_1^2 /
 * (sigma_k^2 - sigma_k+1^2) at a truncation. The first must be negligible at alpha = 0, and so at any. ----
 */

static double tolerated_loss(const demand *d)
{
  return d->automatic ? fmin(d->tol, 1e-6) / 10 : fmin(d->tol, 1e-4);
}

static const char *gram_objection(const svd_fit *f, const fit_goal *goal)
{
  const int64_t count = svd_count(&f->chain.svd);
  const double *sigma = f->chain.svd.sigma, least = count ? sigma[count - 1] : 1;
  const double least_gap = rounding_loss(f, 1) / tolerated_loss(&f->d); /* between squares */
  if (least == 0 || least * least < least_gap) return "A is too ill-conditioned";
  for (int64_t i = 0; i < goal->count; i++) {
    const int64_t k = goal->points[i].rank;
    if (k > 0 && k < count && (sigma[k - 1] - sigma[k]) * (sigma[k - 1] + sigma[k]) < least_gap)
      return "singular values are too close at a truncation";
  }
  return NULL;
}

static PetscErrorCode pass_over_gram(reduction *r, const char *why)
{
  fit *head = &r->fit.head;
  (void)snprintf(head->remark, sizeof head->remark, "the Gram matrix was passed over: %s", why);
  r->state = orthogonal_attempt(r);
  return OK;
}

/* The share of the time that compression takes. */
static double compression_share(const tikho_outline *o)
{
  return (double)max64(o->m, o->n) / (double)(max64(o->m, o->n) + 4 * min64(o->m, o->n));
}

static PetscErrorCode try_gram(reduction *r)
{
  svd_fit *f = &r->fit;
  svd *s = &f->chain.svd;
  if (gram_unsuited(&r->outline)) return pass_over_gram(r, gram_unsuited(&r->outline));
  const int64_t rank = full_rank(&f->rounding);
  EMPTY_BLOCK(G);
  OPEN_SECTION(stages, f->d.monitor, .name = "reduction");
  f->chain.compression = GRAM_MATRIX;
  stages.share = compression_share(&r->outline);
  TRY(kept_gram(f->e->kept, f->e->A, f->e->scales.occupied.values, f->d.automatic ? rank : 0,
                DBL_EPSILON / tolerated_loss(&f->d), f->d.monitor, &G));
  if (!G.values) return pass_over_gram(r, "a sample of A is too ill-conditioned");
  next_stage(&stages, 1);
  TRY(svd_compute(&G, inner_columns(&f->chain), f->d.monitor, s));
  for (int64_t i = 0; i < svd_count(s); i++) s->sigma[i] = sqrt(s->sigma[i]);
  r->state = REDUCED;
  return svd_truncate(s, rank);
}

/* ---- Orthogonal transformations ---- */

/* Whether an ordinary SVD may lose the light rows. Those are common, as rays that clip a corner are, and
 * seldom matter. A large problem takes care of them only if the user weighted them, or once the final check
 * has found that they do. */
static bool may_be_stiff(const reduction *r)
{
  const scales *s = &r->fit.e->scales;
  const bool light_rows =
      has_uneven_rows(s) && (s->uneven_weights || pivoting_is_cheap(r->outline.m, r->outline.n));
  return (has_heavy_rows(s) || s->norms.values || light_rows || r->fit.d.thorough) &&
         has_room_for_pivoting(&r->outline, &r->fit.d);
}

/* Puts the standard form of A, or of its triangle if there is one, in the chain. An empty column takes the
 * smallest scale, so that it hides no other. */
static PetscErrorCode to_standard_form(svd_fit *f, const block *triangle, const row_grading *rows,
                                       standard_matrix *out)
{
  const equations *e = f->e;
  const block *sizes = &e->scales.columns;
  SCRATCH(double, whole, f->rounding.columns);
  general_problem g = {.L = e->L, .rounding = &f->rounding, .rows = rows, .monitor = f->d.monitor};
  if (has_uneven_columns(&e->scales) || (f->d.thorough && sizes->values)) {
    double smallest, largest;
    TRY(positive_range(sizes->rows, sizes->values, &smallest, &largest));
    TRY(block_gather(sizes, 0, sizes->rows->size, whole));
    for (int64_t j = 0; j < sizes->rows->size; j++)
      whole[j] = fmax(whole[j], fmax(smallest, TINIEST * largest));
    g.scales = whole;
  }
  matrix *R = NULL;
  if (triangle)
    TRY(matrix_borrow_rows(f->head.comm, triangle->rows->count, triangle->width, triangle->values, &R));
  g.A = triangle ? R : e->A;
  f->chain.penalised = true;
  const PetscErrorCode outcome = standard_form_create(&g, &f->chain.form, out);
  TRY(tikho_matrix_destroy(&R));
  return outcome;
}

/* Drops the null directions from the SVD of M, or of A itself if M is empty. If it has not resolved columns
 * of very different scales, the rank is decided on unit columns, and the SVD is redone in levels. */
static PetscErrorCode settle_rank(reduction *r, block *M, const rounding_model *p)
{
  svd_fit *f = &r->fit;
  svd *s = &f->chain.svd;
  const bool transposed = chain_transposes(&f->chain); /* then the triangle has mixed the columns */
  const bool stiff = may_be_stiff(r) && svd_count_above(s, svd_largest(s) / UNEVEN) < full_rank(&f->rounding);
  const bool graded =
      !evenly_scaled(p) && !rank_resolved(s, p, min64(p->most, svd_count(s))) &&
      has_room_for_levels(&r->outline, &f->d, transposed ? UNCOMPRESSED : f->chain.compression);
  if (stiff || (graded && transposed)) r->state = stiff ? TRY_PIVOTING : TRY_WHOLE;
  if (!graded || stiff || transposed) return svd_truncate(s, plain_rank(s, p));

  SCOPED(svd_destroy) svd range = {0};
  if (!M->values) TRY(matrix_to_block(f->e->A, NULL, M));
  TRY(rank_equilibrated(M, p, f->d.monitor, &range));
  if (rank_resolved(s, p, svd_count(&range))) return svd_truncate(s, svd_count(&range));
  svd_destroy(s);
  return rank_graded_svd(&range, M, p, inner_columns(&f->chain), s);
}

static PetscErrorCode try_orthogonal(reduction *r)
{
  svd_fit *f = &r->fit;
  const equations *e = f->e;
  const reduction_state attempt = r->state;
  const bool compressed = attempt == TRY_TRIANGLE;
  SCOPED(standard_matrix_destroy) standard_matrix standard = {0};
  EMPTY_BLOCK(M);
  EMPTY_BLOCK(copy);
  EMPTY_BLOCK(data);
  OPEN_SECTION(stages, f->d.monitor, .name = "reduction");
  f->chain.compression = compressed ? TRIANGLE : UNCOMPRESSED;
  stages.share = compressed ? compression_share(&r->outline) : 0;
  if (compressed)
    TRY(kept_triangle(e->kept, e->A, &e->B, e->scales.occupied.values, f->d.monitor, &M, &data, f->outside));
  else if (!e->L)
    TRY(matrix_to_block(e->A, NULL, &M));
  if (e->L) {
    next_stage(&stages, 0.7);
    TRY(to_standard_form(f, compressed ? &M : NULL, NULL, &standard));
    block_replace(&M, &standard.A);
  }
  const rounding_model *p = e->L ? &standard.rounding : &f->rounding;
  next_stage(&stages, 1);
  /* The SVD may have to be redone, and only A itself is quick to make again. */
  if (!evenly_scaled(p) && (e->L || chain_forgets(&f->chain, LEFT))) TRY(block_duplicate(&M, &copy));
  TRY(svd_compute(&M, inner_columns(&f->chain), f->d.monitor, &f->chain.svd));
  next_stage(&stages, 1);
  TRY(settle_rank(r, &copy, p));
  block_destroy(&copy);
  if (r->state != attempt) return OK;
  if (data.values) TRY(svd_fit_project(f, &data));
  r->state = REDUCED;
  return OK;
}

/* An entry of A is known to its own rounding error, and to that of the centre, which is a few units. */
static PetscErrorCode find_levels(const equations *e, const block *entries, block *levels)
{
  SCRATCH(double, centre, entries->width);
  if (e->centre.values) TRY(block_gather(&e->centre, 0, entries->width, centre));
  TRY(block_create(entries->rows, entries->width, levels));
  for (int64_t i = 0; i < entries->rows->count; i++) {
    const double root = equations_centre_multiple(e, i);
    for (int64_t j = 0; j < entries->width; j++)
      block_row(levels, i)[j] = fabs(block_row(entries, i)[j]) + root * fabs(centre[j]) / 8;
  }
  return OK;
}

/* Makes every stage accurate by rows and by columns. */
static PetscErrorCode try_pivoting(reduction *r)
{
  svd_fit *f = &r->fit;
  const equations *e = f->e;
  svd *s = &f->chain.svd;
  SCOPED(standard_matrix_destroy) standard_matrix M = {0};
  EMPTY_BLOCK(levels);
  TRY(matrix_to_block(e->A, NULL, &M.A));
  TRY(find_levels(e, &M.A, &levels));
  row_grading rows = {levels, e->scales.rows.values,
                      f->d.thorough || pivoting_is_cheap(r->outline.m, r->outline.n)};
  if (e->L) {
    block_destroy(&M.A);
    TRY(to_standard_form(f, NULL, &rows, &M));
    block_destroy(&levels);
    rows.levels = M.levels;
  }
  TRY(stiff_svd(&M.A, &rows, inner_columns(&f->chain), (e->L ? M.rounding : f->rounding).most, f->d.monitor,
                s));
  f->head.stiff = true;
  r->state = REDUCED;
  /* A heavy row that the null space of L fits was left as zeros. Orthogonality gives its tiny entries. */
  return e->L ? project_out(&f->chain.form.free_image, &s->vectors[LEFT], NULL) : OK;
}

/* ---- The fit ---- */

static void publish(reduction *r)
{
  const chain *c = &r->fit.chain;
  fit *head = &r->fit.head;
  head->method =
      r->state == TRY_GRAM || (r->state == REDUCED && c->compression == GRAM_MATRIX) ? "gram" : "svd";
  head->progress = r->state == REDUCED;
  head->sigma_max = r->state == REDUCED ? svd_largest(&c->svd) : 0;
  head->unpenalised = c->form.free_basis.width;
  head->shared_null = c->form.shared_null;
}

/* One attempt. One that is stopped begins again. */
static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  static PetscErrorCode (*const attempts[])(reduction *) = {[TRY_SKETCH] = try_sketch,
                                                            [TRY_GRAM] = try_gram,
                                                            [TRY_TRIANGLE] = try_orthogonal,
                                                            [TRY_WHOLE] = try_orthogonal,
                                                            [TRY_PIVOTING] = try_pivoting};
  reduction *r = (reduction *)head;
  svd_fit *f = &r->fit;
  if (r->state != REDUCED) {
    svd_fit_clear(f);
    TRY(attempts[r->state](r));
  }
  const char *why =
      r->state == REDUCED && f->chain.compression == GRAM_MATRIX ? gram_objection(f, goal) : NULL;
  if (why) TRY(pass_over_gram(r, why));
  if (r->state == REDUCED && !f->projected) TRY(svd_fit_project(f, NULL));
  if (r->state == REDUCED && !f->projected) r->state = TRY_TRIANGLE; /* new targets need Q after all */
  publish(r);
  *finished = r->state == REDUCED;
  return OK;
}

/* Only a finished reduction is kept, and only as many processes can use it. */
static PetscErrorCode checkpoint(fit *head, store *s)
{
  reduction *r = (reduction *)head;
  svd_fit *f = &r->fit;
  chain *c = &f->chain;
  const equations *e = f->e;
  int kind = r->state == REDUCED && f->projected && !e->prior.values ? (int)c->compression : -1;
  TRY(store_shared(s, "dense.path", &kind, sizeof kind));
  if (kind < 0 || (store_reading(s) && !store_same_processes(s))) return OK;
  c->compression = (compression_kind)kind;
  c->penalised = e->L;
  TRY(store_shared(s, "dense.remark", head->remark, sizeof head->remark));
  TRY(store_shared(s, "dense.outside", f->outside, (size_t)e->B.width * sizeof *f->outside));

  EVEN_LAYOUT(short_side, head->comm, min64(r->outline.m, r->outline.n));
  const layout *rows = c->compression ? short_side : e->A->rows;
  if (e->L) TRY(standard_form_store(&c->form, rows, e->A->columns, s));
  EVEN_LAYOUT(free, head->comm, c->form.free_basis.width);
  if (e->L) TRY(store_new_block(s, "form.free_data", free, &f->free_data));
  EVEN_LAYOUT(penalised, head->comm, c->form.basis.width);
  TRY(svd_store(&c->svd, rows, e->L ? penalised : inner_columns(c), s));
  TRY(store_new_block(s, "dense.beta", c->svd.modes, &f->beta));
  if (!store_reading(s)) return OK;
  c->svd.monitor = f->d.monitor;
  head->stiff = may_be_stiff(r) && !c->svd.factors;
  f->projected = true;
  r->state = REDUCED;
  publish(r);
  return OK;
}

/* Heavy rows and large columns can balance each other, and leave the data uneven under a good condition. So
 * no ordinary SVD could show that they are harmless. */
static PetscErrorCode create(const route *how, const equations *e, const demand *d, fit **out)
{
  TRY(svd_fit_create(how, e, d, sizeof(reduction), out));
  reduction *r = (reduction *)*out;
  r->fit.methods.advance = advance;
  r->fit.methods.checkpoint = checkpoint;
  r->outline = matrix_outline(e->A);
  r->outline.penalty = e->L;
  r->outline.targets = e->B.width;
  r->state = r->planned = how == &gram_route ? TRY_GRAM : orthogonal_attempt(r);
  if (may_be_stiff(r)) {
    if (e->L || d->thorough || (has_heavy_rows(&e->scales) && has_uneven_columns(&e->scales)))
      r->state = TRY_PIVOTING;
  } else if (sketch_limit(&r->outline, d) && evenly_scaled(&r->fit.rounding)) {
    r->state = TRY_SKETCH;
  }
  if (d->thorough && !may_be_stiff(r))
    snprintf(r->fit.head.remark, sizeof r->fit.head.remark, "there was no memory for that");
  return OK;
}

static PetscErrorCode svd_create(const equations *e, const demand *d, fit **out)
{
  return (d->saved.U ? saved_fit_create : create)(&svd_route, e, d, out);
}

static PetscErrorCode gram_create(const equations *e, const demand *d, fit **out)
{
  return create(&gram_route, e, d, out);
}

enum { OFFERS = PENALTY_MATRIX | SPECTRUM | TRIPLETS | DIRECT | NEW_TARGETS | COLOURS | LEVERAGES | PATHS };

const route svd_route = {"svd", "svd", OFFERS, svd_cost, svd_create};
const route gram_route = {"gram", "gram", OFFERS, gram_cost, gram_create};
