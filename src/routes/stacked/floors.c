/* From a start of zero, LSQR finds the solution of least |D x|. That is the one of least |x| if D is constant
 * on the columns that any null vector involves, so those columns then share one scale. A few columns that
 * tower over the rest may keep their own scales, if they are independent: the share is then partial. */
#include "routes/stacked/floors.h"

#include "parallel/random.h"
#include "routes/stacked/survey.h"

#include <float.h>

static const double useful_floor = 1e-8; /* a lower one, found for another alpha, is not worth borrowing */
static const double widest_shared = 1e8; /* over a wider span, a small singular value could pass for zero */
static const double widest_share_tried = 1e6; /* over a wider span, a partial share is tried first */
static const double partial_span = 1e5;
/* Along a null vector of large columns, rounding moves x by about eps / floor on those columns' scale. */
static const double least_wide_floor = 1e-10;
static const double overlooked = 1e-4;    /* the chance of missing a direction that a shared scale loses */
static const double null_accuracy = 1e-9; /* of the entries of a null vector, relative to the largest */

/* Surveys the stack as it is scaled now. `null` gets a random null vector, if there is one and it is given.
 */
static PetscErrorCode run_survey(floors *known, equilibration *scaled, const demand *d, double *floor,
                                 block *null)
{
  stack *s = &scaled->stack;
  const stack_facts facts = s->facts;
  SCOPED(survey_destroy) survey v = survey_for(s, d);
  v.solves = 1; /* the facts need no measuring */
  s->facts.uncentred *= 64 * DBL_EPSILON / NULL_LEVEL;
  while (!survey_done(&v)) {
    TRY(survey_advance(&v, INT64_MAX));
    if (null && v.null_part.values) TRY(block_duplicate(&v.null_part, null));
  }
  *floor = s->facts.lowest;
  known->passes += v.lanes.state.passes;
  s->facts = facts;
  return OK;
}

/* Whether a null vector of the whole stack is one of this term too, on the scale of the term's own columns.
 * If not, it only looks like one because the term has little weight. */
static PetscErrorCode annihilates(const equilibration *scaled, bool penalty, const block *null, bool *is)
{
  const matrix *M = penalty ? scaled->stack.L : scaled->stack.A;
  const block *factors = penalty ? &scaled->l.columns : &scaled->a.columns;
  SCRATCH_BLOCK(image, M->rows, 1);
  double left, size = 0;
  TRY(matrix_multiply(M, null, &image));
  TRY(block_dots(&image, &image, &left));
  for (int64_t j = 0; j < null->rows->count; j++)
    size += pow((penalty ? scaled->norms[j].penalty : scaled->norms[j].light) * factors->values[j] *
                    null->values[j],
                2);
  TRY(sum_all(matrix_comm(M), 1, &size));
  *is = left <= 1e-14 * size;
  return OK;
}

/* The range of the scales that the null vector involves; zeros if it only involves empty columns. */
static PetscErrorCode range_of_support(const equilibration *scaled, const block *null, shared_scale *out)
{
  const layout *columns = null->rows;
  double largest = 0, ends[] = {-INFINITY, 0};
  for (int64_t j = 0; j < columns->count; j++) largest = fmax(largest, fabs(null->values[j]));
  TRY(reduce_all(columns->comm, MPI_MAX, 1, &largest));
  const double level = fmax(null_accuracy, 1024 * DBL_EPSILON * scaled->cancelled) * fmax(1, largest);
  for (int64_t j = 0; j < columns->count; j++) {
    const double scale = scaled->scales.values[j];
    if (scale > 0 && fabs(null->values[j]) > level)
      ends[0] = fmax(ends[0], -scale), ends[1] = fmax(ends[1], scale);
  }
  TRY(reduce_all(columns->comm, MPI_MAX, 2, ends));
  if (ends[1] > 0) out->low = -ends[0], out->high = ends[1];
  return OK;
}

/* The factor by which the rows differ, beyond what a cap takes out. */
static double span_of_rows(const equations *e, double cap)
{
  const scales *s = &e->scales;
  if (!has_uneven_rows(s)) return 1;
  return (isinf(cap) ? s->heaviest : 1) / s->lightest;
}

/* A job whose right-hand side is the image of y. */
typedef struct {
  const stack *stack;
  const block *y;
  double image_norm;
  lane done;
} rank_test;

static PetscErrorCode prepare_image(void *context, int64_t number, job *out, block *b, block *d, block *x)
{
  (void)number, (void)x;
  rank_test *t = context;
  double squares[2];
  *out = (job){.alpha = 1, .rounding = 16 * DBL_EPSILON, .limit = t->stack->max_iterations};
  TRY(matrix_multiply(t->stack->A, t->y, b));
  TRY(matrix_multiply(t->stack->L, t->y, d));
  TRY(block_dots(b, b, &squares[0]));
  TRY(block_dots(d, d, &squares[1]));
  t->image_norm = sqrt(squares[0] + squares[1]);
  return OK;
}

static PetscErrorCode finish_image(void *context, const lane *done, const block *x)
{
  (void)x;
  ((rank_test *)context)->done = *done;
  return OK;
}

/* A shared scale may push a singular value down to where it passes for zero. The image of a random vector
 * under the columns' own scales has a part of about sqrt(floor) or more along each direction of the range. So
 * none is lost if, under the shared scale, that image is fitted by a vector no longer than the shared floor
 * allows. */
static PetscErrorCode keeps_rank(floors *known, equilibration *scaled, const demand *d,
                                 const block *own_scales, const spectrum_floor *f, bool *keeps)
{
  SCRATCH_BLOCK(y, own_scales->rows, 1);
  random_fill(&y, random_normal, random_stream(scaled->plain.seed, "rank"), 0);
  for (int64_t j = 0; j < y.rows->count; j++)
    y.values[j] *= own_scales->values[j] > 0 ? scaled->scales.values[j] / own_scales->values[j] : 0;
  rank_test t = {.stack = &scaled->stack, .y = &y};
  SCOPED(lanes_destroy) lanes l = lanes_for(&scaled->stack, d);
  TRY(lanes_run(&l, &(job_queue){1, prepare_image, finish_image, &t}, INT64_MAX));
  known->passes += l.state.passes;
  const double left = fabs(t.done.phi_bar) + 64 * DBL_EPSILON * scaled->cancelled * t.done.x_norm;
  *keeps = left < overlooked * sqrt(f->floor) && sqrt(f->shared_floor) * t.done.x_norm < 10 * t.image_norm;
  return OK;
}

/* Whether a random null vector has next to nothing in the columns above a partial share. It has a standard
 * normal part along any dependence among those. */
static PetscErrorCode spares_larger(const equilibration *scaled, const block *null, double high, bool *spares)
{
  double square = 0;
  for (int64_t j = 0; j < null->rows->count; j++)
    if (scaled->scales.values[j] > high) square += null->values[j] * null->values[j];
  TRY(sum_all(null->rows->comm, 1, &square));
  *spares = sqrt(square) < 10 * overlooked;
  return OK;
}

/* Leaves a shared floor of 0 if the scale does not serve. */
static PetscErrorCode try_shared_scale(floors *known, equilibration *scaled, const demand *d,
                                       const block *own_scales, spectrum_floor *f)
{
  const bool narrow = f->shared.high * span_of_rows(scaled->plain.e, f->cap) <= widest_shared * f->shared.low;
  /* Eliminating the intercept among uneven rows leaves rounding errors that the tests would take for rank. */
  const bool testable = f->floor > 0 && !scaled->plain.e->reflectors.values;
  if (!testable && (!narrow || f->shared.partial)) return OK;
  EMPTY_BLOCK(null);
  TRY(equilibration_set(scaled, f->alpha, f->cap, f->shared));
  TRY(run_survey(known, scaled, d, &f->shared_floor, &null));
  const double least_floor = f->shared.partial ? 1 / (widest_shared * widest_shared)
                             : narrow          ? 0
                                               : least_wide_floor;
  bool serves = f->shared_floor > least_floor && (null.values || !f->shared.partial);
  if (serves && f->shared.partial) TRY(spares_larger(scaled, &null, f->shared.high, &serves));
  if (serves && !narrow) TRY(keeps_rank(known, scaled, d, own_scales, f, &serves));
  if (!serves) f->shared_floor = 0;
  return OK;
}

static PetscErrorCode find_shared_scale(floors *known, equilibration *scaled, const demand *d,
                                        const block *null, spectrum_floor *f)
{
  const equations *e = scaled->plain.e;
  f->shared.alpha = f->alpha;
  TRY(range_of_support(scaled, null, &f->shared));
  if (f->shared.high == 0) {
    f->shared_floor = f->floor;
    return OK;
  }
  bool of_a = true, of_l = true;
  if (f->alpha > 0) TRY(annihilates(scaled, false, null, &of_a));
  if (f->alpha > 0) TRY(annihilates(scaled, true, null, &of_l));
  if (!of_a || !of_l || span_of_rows(e, f->cap) > widest_shared) return OK;
  EMPTY_BLOCK(own_scales);
  TRY(block_duplicate(&scaled->scales, &own_scales));
  const shared_scale whole = f->shared;
  if (whole.high > widest_share_tried * whole.low) {
    f->shared.high = partial_span * whole.low, f->shared.partial = true;
    TRY(try_shared_scale(known, scaled, d, &own_scales, f));
  }
  if (f->shared_floor == 0) {
    f->shared = whole;
    TRY(try_shared_scale(known, scaled, d, &own_scales, f));
  }
  known->shared_null |= f->shared_floor > 0 && f->alpha > 0;
  return OK;
}

/* K(alpha) and the squares of its scales are both linear in alpha. So between two surveys the floor is at
 * least the lower of theirs, and near one it falls no faster than the ratio of the alphas. For L = I it
 * tends to 1 as alpha grows. */
static double borrowed_floor(const floors *known, const equilibration *scaled, double alpha, double cap)
{
  double below = 0, above = scaled->plain.identity ? 1 : 0, near = 0;
  for (const spectrum_floor *f = known->found; f < known->found + min64(known->surveys, MAX_SURVEYS); f++) {
    if (f->cap != cap || f->singular) continue;
    const double ratio = alpha > 0 ? fmin(alpha, f->alpha) / fmax(alpha, f->alpha) : 0;
    if (f->alpha <= alpha) below = fmax(below, f->floor);
    if (f->alpha >= alpha) above = fmax(above, f->floor);
    if (ratio > 0.09) near = fmax(near, ratio * f->floor);
  }
  return fmax(near, fmin(below, above));
}

PetscErrorCode floors_find(floors *known, equilibration *scaled, const demand *d, double alpha, double cap,
                           spectrum_floor *out)
{
  for (int64_t i = 0; i < min64(known->surveys, MAX_SURVEYS); i++) {
    *out = known->found[i];
    if (out->alpha == alpha && out->cap == cap) return OK;
  }
  *out = (spectrum_floor){alpha, cap, .floor = borrowed_floor(known, scaled, alpha, cap)};
  if (out->floor >= useful_floor) return OK;
  EMPTY_BLOCK(null);
  TRY(equilibration_set(scaled, alpha, cap, (shared_scale){0}));
  TRY(run_survey(known, scaled, d, &out->floor, &null));
  out->singular = null.values;
  if (out->singular) TRY(find_shared_scale(known, scaled, d, &null, out));
  known->found[known->surveys++ % MAX_SURVEYS] = *out;
  return OK;
}
