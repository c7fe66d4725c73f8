/* The svd and gram routes. A reduction builds the chain in the quickest way that may do. If the result shows
 * that this way has lost digits, it starts again with a more careful one. */
#include "dense/kept_compression.h"
#include "dense/projection.h"
#include "dense/sketch.h"
#include "routes/dense/cost.h"
#include "routes/dense/reduction.h"

#include <float.h>
#include <inttypes.h>

static void attempt_destroy(attempt *a)
{
  compression_destroy(&a->compression);
  penalty_split_destroy(&a->split);
  block_destroy(&a->M);
  block_destroy(&a->data);
  free_scratch(&a->outside);
  free_scratch(&a->rounding.norms);
  *a = (attempt){0};
}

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
  attempt *a = &r->attempt;
  const int64_t rank = full_rank(&f->rounding);
  if (a->step == NOT_BEGUN) {
    if (gram_unsuited(&r->outline)) return pass_over_gram(r, gram_unsuited(&r->outline));
    f->chain.compression = GRAM_MATRIX;
    TRY(begin_compression(r));
  }
  OPEN_SECTION(stages, f->d.monitor, .name = "reduction");
  stages.share = compression_share(&r->outline);
  if (a->step == COMPRESSING) {
    TRY(kept_gram(f->e->kept, &a->compression, f->d.automatic ? rank : 0, DBL_EPSILON / tolerated_loss(&f->d),
                  f->d.monitor, &a->M));
    compression_destroy(&a->compression);
    if (!a->M.values) return pass_over_gram(r, "a sample of A is too ill-conditioned");
    TRY(svd_begin(&a->M, inner_columns(&f->chain), f->d.monitor, s));
    a->step = FACTORING;
  }
  next_stage(&stages, 1);
  TRY(svd_finish(s));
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
static PetscErrorCode to_standard_form(reduction *r, const block *triangle, const row_grading *rows,
                                       standard_matrix *out)
{
  svd_fit *f = &r->fit;
  const equations *e = f->e;
  const block *sizes = &e->scales.columns;
  const double least_scale = sqrt(TINIEST); /* or columns of L, divided by the scales, would count as empty */
  SCRATCH(double, whole, f->rounding.columns);
  general_problem g = {.L = e->L, .rounding = &f->rounding, .rows = rows, .monitor = f->d.monitor};
  if (has_uneven_columns(&e->scales) || (f->d.thorough && sizes->values)) {
    double smallest, largest;
    TRY(positive_range(sizes->rows, sizes->values, &smallest, &largest));
    TRY(block_gather(sizes, 0, sizes->rows->size, whole));
    for (int64_t j = 0; j < sizes->rows->size; j++)
      whole[j] = fmax(whole[j], fmax(smallest, least_scale * largest));
    g.scales = whole;
  }
  matrix *R = NULL;
  if (triangle)
    TRY(matrix_borrow_rows(f->head.comm, triangle->rows->count, triangle->width, triangle->values, &R));
  g.A = triangle ? R : e->A;
  f->chain.penalised = true;
  const PetscErrorCode outcome = standard_form_create(&g, &r->attempt.split, &f->chain.form, out);
  penalty_split_destroy(&r->attempt.split);
  TRY(tikho_matrix_destroy(&R));
  return outcome;
}

/* Decides the rank on unit columns. Unless the SVD has resolved that many values, it is redone in levels. */
static PetscErrorCode settle_graded_rank(reduction *r, const rounding_model *p)
{
  svd_fit *f = &r->fit;
  svd *s = &f->chain.svd;
  attempt *a = &r->attempt;
  SCOPED(svd_destroy) svd range = {0};
  if (!a->M.values) TRY(matrix_to_block(f->e->A, NULL, &a->M));
  TRY(rank_equilibrated(&a->M, p, f->d.monitor, &range));
  if (a->step == FACTORING && rank_resolved(s, p, svd_count(&range)))
    return svd_truncate(s, svd_count(&range));
  a->step = LEVELLING;
  svd_destroy(s);
  return rank_graded_svd(&range, &a->M, p, inner_columns(&f->chain), s);
}

/* Drops the null directions from the SVD, if it has resolved columns of very different scales. */
static PetscErrorCode settle_rank(reduction *r, const rounding_model *p)
{
  svd_fit *f = &r->fit;
  svd *s = &f->chain.svd;
  const bool transposed = chain_transposes(&f->chain); /* then the triangle has mixed the columns */
  const bool stiff = may_be_stiff(r) && svd_count_above(s, svd_largest(s) / UNEVEN) < full_rank(&f->rounding);
  const bool graded =
      !evenly_scaled(p) && !rank_resolved(s, p, min64(p->most, svd_count(s))) &&
      has_room_for_levels(&r->outline, &f->d, transposed ? UNCOMPRESSED : f->chain.compression);
  if (stiff || (graded && transposed)) r->state = stiff ? TRY_PIVOTING : TRY_WHOLE;
  return graded && !stiff && !transposed ? settle_graded_rank(r, p) : svd_truncate(s, plain_rank(s, p));
}

static const rounding_model *inner_rounding(const reduction *r)
{
  return r->fit.e->L ? &r->attempt.rounding : &r->fit.rounding;
}

static PetscErrorCode make_triangle(reduction *r)
{
  attempt *a = &r->attempt;
  NEW(a->outside, r->fit.e->B.width + 1);
  TRY(kept_triangle(r->fit.e->kept, &a->compression, r->fit.d.monitor, &a->M, &a->data, a->outside));
  compression_destroy(&a->compression);
  a->step = STANDARDISING;
  return OK;
}

/* Hands the SVD stage its matrix: A or its triangle, in standard form. */
static PetscErrorCode begin_svd(reduction *r)
{
  svd_fit *f = &r->fit;
  attempt *a = &r->attempt;
  SCOPED(standard_matrix_destroy) standard_matrix inner = {0};
  if (f->e->L) {
    TRY(to_standard_form(r, f->chain.compression ? &a->M : NULL, NULL, &inner));
    a->rounding = inner.rounding;
    inner.rounding.norms = NULL;
    block_destroy(&a->M);
  } else if (f->chain.compression) {
    block_replace(&inner.A, &a->M);
  } else {
    TRY(matrix_to_block(f->e->A, NULL, &inner.A));
  }
  /* The SVD may have to be redone, and only A itself is quick to make again. */
  if (!evenly_scaled(inner_rounding(r)) && (f->e->L || chain_forgets(&f->chain, LEFT)))
    TRY(block_duplicate(&inner.A, &a->M));
  a->step = FACTORING;
  return svd_begin(&inner.A, inner_columns(&f->chain), f->d.monitor, &f->chain.svd);
}

static PetscErrorCode try_orthogonal(reduction *r)
{
  svd_fit *f = &r->fit;
  attempt *a = &r->attempt;
  const reduction_state tried = r->state;
  const bool compressed = tried == TRY_TRIANGLE;
  f->chain.compression = compressed ? TRIANGLE : UNCOMPRESSED;
  if (a->step == NOT_BEGUN && compressed) TRY(begin_compression(r));
  if (a->step == NOT_BEGUN) a->step = STANDARDISING;
  OPEN_SECTION(stages, f->d.monitor, .name = "reduction");
  stages.share = compressed ? compression_share(&r->outline) : 0;
  if (a->step == COMPRESSING) TRY(make_triangle(r));
  if (f->e->L) next_stage(&stages, 0.7);
  if (a->step == STANDARDISING) TRY(begin_svd(r));
  next_stage(&stages, 1);
  TRY(svd_finish(&f->chain.svd));
  next_stage(&stages, 1);
  if (a->step == FACTORING)
    TRY(settle_rank(r, inner_rounding(r)));
  else if (a->step == LEVELLING)
    TRY(settle_graded_rank(r, inner_rounding(r)));
  block_destroy(&a->M);
  a->step = PROJECTING;
  if (r->state != tried) return OK;
  if (a->data.values) {
    TRY(PetscArraycpy(f->outside, a->outside, f->e->B.width));
    TRY(svd_fit_project(f, &a->data));
  }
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
    TRY(to_standard_form(r, NULL, &rows, &M));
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

/* One attempt, or the rest of one that a checkpoint has brought. */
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
    if (r->attempt.step == NOT_BEGUN) svd_fit_clear(f);
    const PetscErrorCode outcome = attempts[r->state](r);
    attempt_destroy(&r->attempt);
    TRY(outcome);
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

static PetscErrorCode checkpoint(fit *head, store *s)
{
  reduction *r = (reduction *)head;
  TRY(reduction_store(r, may_be_stiff(r), s));
  if (store_reading(s)) publish(r);
  return OK;
}

static PetscErrorCode destroy(fit *head)
{
  attempt_destroy(&((reduction *)head)->attempt);
  return svd_fit_destroy(head);
}

/* Heavy rows and large columns can balance each other, and leave the data uneven under a good condition. So
 * no ordinary SVD could show that they are harmless. */
static PetscErrorCode create(const route *how, const equations *e, const demand *d, fit **out)
{
  TRY(svd_fit_create(how, e, d, sizeof(reduction), out));
  reduction *r = (reduction *)*out;
  r->fit.methods.advance = advance;
  r->fit.methods.checkpoint = checkpoint;
  r->fit.methods.destroy = destroy;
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
