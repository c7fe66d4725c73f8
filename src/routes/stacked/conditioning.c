/* From a start of zero, LSQR finds the solution of least |D x|. That is the one of least |x| if D is constant
 * on the columns that any null vector involves, so those columns then get a common scale. A few columns that
 * are far larger than the rest may keep their own, if they are independent: the common scale is partial. */
#include "routes/stacked/eigenvalue_search.h"
#include "routes/stacked/equilibration.h"

#include <float.h>

static const double useful_bound = 1e-8; /* on the eigenvalue; a lower one is not worth inferring */
/* Ratios of column norms. */
static const double widest_safe = 1e8;    /* over a wider one, a small singular value could pass for zero */
static const double widest_whole = 1e6;   /* over a wider one, a partial common scale is tried first */
static const double widest_partial = 1e5; /* what that then covers */
/* Along a null vector of large columns, rounding moves x by about eps / lowest on those columns' scale. */
static const double least_wide_eigenvalue = 1e-10;
static const double overlooked = 1e-4;    /* the chance of missing a direction that a common scale loses */
static const double null_accuracy = 1e-9; /* of the entries of a null vector, relative to the largest */

/* Sets the scales, and leaves the findings in q->S. */
static PetscErrorCode search(equilibration *q, const conditioning *c)
{
  const char *name = c->common.partial ? "partial scale" : c->common.high > 0 ? "common scale" : "own scales";
  TRY(equilibration_set(q, c->alpha, c->cap, c->common));
  q->S.known.uncentred *= 64 * DBL_EPSILON / NULL_LEVEL;
  return find_lowest_eigenvalue(&q->S, name, bits_of(c->alpha) ^ mix_bits(bits_of(c->cap)));
}

/* Whether a null vector of S is one of both terms too, each on the scale of its own columns. If not, it only
 * looks like one because a term has little weight. */
static PetscErrorCode is_null_in_both(const equilibration *q, bool *is)
{
  const block *null = &q->S.null_vector;
  *is = true;
  for (int term = 0; term < 2; term++) {
    double left, size;
    EMPTY_BLOCK(image);
    COPIED_BLOCK(parts, null);
    block_scale_rows(&parts, term ? q->l_factors.values : q->a_factors.values);
    block_scale_rows(&parts, term ? q->penalty.values : q->light.values);
    TRY(matrix_product(term ? q->S.L : q->S.A, PLAIN, null, &image));
    TRY(block_column_norms(&image, &left));
    TRY(block_column_norms(&parts, &size));
    *is &= left <= 1e-7 * size;
  }
  return OK;
}

/* The range of the scales that the null vector involves; zeros if it only involves empty columns. */
static PetscErrorCode range_of_support(const equilibration *q, common_scale *out)
{
  double largest;
  COPIED_BLOCK(involved, &q->scales);
  TRY(block_largest(&q->S.null_vector, &largest));
  const double level = fmax(null_accuracy, 1024 * DBL_EPSILON * q->cancelled) * fmax(1, largest);
  for (int64_t j = 0; j < involved.rows->count; j++)
    involved.values[j] *= fabs(q->S.null_vector.values[j]) > level;
  TRY(block_largest(&involved, &out->high));
  return out->high > 0 ? positive_range(involved.rows, involved.values, &out->low, &out->high) : OK;
}

/* The factor by which the rows differ, beyond what a cap takes out. */
static double ratio_of_rows(const equilibration *q, double cap)
{
  const scales *s = &q->plain->e->scales;
  return has_uneven_rows(s) ? (isinf(cap) ? s->heaviest : 1) / s->lightest : 1;
}

typedef struct {
  equilibration *q;
  const conditioning *c;
  const block *own_scales;
  double image_norm;
  bool passed;
} rank_test;

/* A common scale may push a singular value down to where it passes for zero. The image of a random vector
 * under the columns' own scales has a part of about sqrt(lowest) or more along each direction of the range.
 * So none is lost if, under the common scale, that image is fitted by a vector no longer than the lowest
 * eigenvalue there allows. */
static PetscErrorCode prepare_rank_test(void *context, subproblem *p, subproblem_vectors *v)
{
  rank_test *t = context;
  const stacked_matrix *S = &t->q->S;
  double norms[2];
  SCRATCH_BLOCK(y, S->A->columns, 1);
  random_fill(&y, random_normal, random_stream(S->d->seed, "rank"), 0);
  for (int64_t j = 0; j < y.rows->count; j++)
    y.values[j] *= quotient(t->q->scales.values[j], t->own_scales->values[j]);
  p->alpha = 1;
  p->rounding = 16 * DBL_EPSILON;
  TRY(matrix_multiply(S->A, &y, &v->b));
  TRY(matrix_multiply(S->L, &y, &v->d));
  TRY(block_column_norms(&v->b, &norms[0]));
  TRY(block_column_norms(&v->d, &norms[1]));
  t->image_norm = hypot(norms[0], norms[1]);
  return OK;
}

static PetscErrorCode finish_rank_test(void *context, const subproblem *p, subproblem_vectors *solved)
{
  (void)solved;
  rank_test *t = context;
  const double left = p->residual + 64 * DBL_EPSILON * t->q->cancelled * p->x_norm;
  t->passed =
      left < overlooked * sqrt(t->c->lowest) && sqrt(t->c->common_lowest) * p->x_norm < 10 * t->image_norm;
  return OK;
}

/* Whether a random null vector has next to nothing in the columns above a partial common scale. It has a
 * standard normal part along any dependence among those. */
static PetscErrorCode spares_larger(const equilibration *q, double high, bool *spares)
{
  const block *null = &q->S.null_vector;
  double square = 0;
  for (int64_t j = 0; j < null->rows->count; j++)
    if (q->scales.values[j] > high) square += null->values[j] * null->values[j];
  TRY(sum_all(null->rows->comm, 1, &square));
  *spares = sqrt(square) < 10 * overlooked;
  return OK;
}

/* Leaves common_lowest at 0 if the scale does not serve. */
static PetscErrorCode try_common_scale(equilibration *q, const block *own_scales, conditioning *c)
{
  const bool partial = c->common.partial;
  const bool safe = c->common.high * ratio_of_rows(q, c->cap) <= widest_safe * c->common.low;
  /* Eliminating covariates among uneven rows leaves rounding errors that the tests would take for rank. */
  const bool testable = c->lowest > 0 && !q->plain->e->reflectors.values;
  if (!testable && (!safe || partial)) return OK;
  TRY(search(q, c));
  c->common_lowest = q->S.known.lowest;
  const double least = partial ? 1 / (widest_safe * widest_safe) : safe ? 0 : least_wide_eigenvalue;
  rank_test t = {q, c, own_scales,
                 .passed = c->common_lowest > least && (q->S.known.shared_null || !partial)};
  if (t.passed && partial) TRY(spares_larger(q, c->common.high, &t.passed));
  const subproblem_queue queue = {0, 1, prepare_rank_test, finish_rank_test, .context = &t};
  if (t.passed && !safe) TRY(equilibration_set(q, c->alpha, c->cap, c->common)); /* without the findings */
  if (t.passed && !safe) TRY(stacked_lsqr_solve(&q->S, &queue));
  if (!t.passed) c->common_lowest = 0;
  return OK;
}

static PetscErrorCode find_common_scale(equilibration *q, conditioning *c)
{
  common_scale whole = {.alpha = c->alpha};
  TRY(range_of_support(q, &whole));
  c->common = whole;
  c->common_lowest = whole.high == 0 ? c->lowest : 0;
  if (whole.high == 0) return OK;
  bool genuine = true;
  if (c->alpha > 0) TRY(is_null_in_both(q, &genuine));
  if (!genuine || ratio_of_rows(q, c->cap) > widest_safe) return OK;
  COPIED_BLOCK(own_scales, &q->scales);
  c->common = (common_scale){c->alpha, whole.low, widest_partial * whole.low, .partial = true};
  if (whole.high > widest_whole * whole.low) TRY(try_common_scale(q, &own_scales, c));
  if (c->common_lowest > 0) return OK;
  c->common = whole;
  return try_common_scale(q, &own_scales, c);
}

/* K(alpha) and the squares of its scales are both linear in alpha. So between two alphas the lowest
 * eigenvalue is at least the lower of theirs, and near one it falls no faster than the ratio of the alphas.
 * For L = I it tends to 1 as alpha grows. */
PetscErrorCode find_conditioning(equilibration *q, double alpha, double cap, conditioning *out)
{
  double below = 0, above = q->plain->e->L ? 0 : 1, near = 0;
  for (int64_t i = 0; i < min64(q->known.searches, LENGTH(q->known.latest)); i++) {
    *out = q->known.latest[i];
    if (out->cap == cap && out->alpha == alpha) return OK;
    if (out->cap != cap || out->singular) continue;
    const double ratio = fmin(alpha, out->alpha) / fmax(alpha, out->alpha);
    if (out->alpha < alpha) below = fmax(below, out->lowest);
    if (out->alpha > alpha) above = fmax(above, out->lowest);
    if (ratio > 0.09) near = fmax(near, ratio * out->lowest);
  }
  *out = (conditioning){alpha, cap, .lowest = fmax(near, fmin(below, above))};
  if (out->lowest >= useful_bound) return OK;
  TRY(search(q, out));
  out->lowest = q->S.known.lowest;
  out->singular = q->S.known.shared_null;
  if (out->singular) TRY(find_common_scale(q, out));
  q->known.shared_null |= out->common.high > 0 && out->common_lowest > 0 && alpha > 0;
  q->known.latest[q->known.searches++ % LENGTH(q->known.latest)] = *out;
  return OK;
}
