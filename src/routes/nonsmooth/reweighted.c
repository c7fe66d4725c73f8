/* Each term s |z| of the penalty, for a difference or an entry z, gives way to one that grows only as a
 * logarithm (Candes, Wakin and Boyd, 2008):
 *
 *   steepness s k log(1 + |z| / k),    k = knee S^2 / s,
 *
 * where S^2 / s is the size of z that the penalty expects, as a prior. A few rounds of reweighted least
 * squares go downhill from the solution. Each is solved by conjugate gradients, and only roughly. */
#include "routes/nonsmooth/reweighted.h"

#include "routes/nonsmooth/objective.h"

enum { ROUNDS = 4, MOST_STEPS = 100 };
static const double steepness = 1.5, knee = 2;
static const double flat = 0.005;  /* over the expected size: below it a term is quadratic */
static const double enough = 1e-2; /* the fall in the residual that ends a round */

/* A round minimises the smooth terms plus (|D x|^2 + |x|^2) / 2, with these weights in the squares. */
typedef struct {
  const equations *e;
  strengths s;
  double variance;
  block difference_weights, entry_weights;
  evaluation work;
} model;

static void model_destroy(model *q)
{
  block_destroy(&q->difference_weights);
  block_destroy(&q->entry_weights);
  evaluation_destroy(&q->work);
}

/* The slope of each term over its z. */
static void weigh(double strength, double variance, const block *z, block *weights)
{
  const double expected = variance / strength;
  for (int64_t i = 0; strength > 0 && i < z->rows->count; i++) {
    const double size = fabs(z->values[i]) / expected + flat;
    weights->values[i] = steepness * strength / (expected * size * (1 + size / knee));
  }
}

static PetscErrorCode set_weights(model *q, const block *x)
{
  weigh(q->s.l1, q->variance, x, &q->entry_weights);
  if (!q->e->nonsmooth.D) return OK;
  TRY(matrix_multiply(q->e->nonsmooth.D, x, &q->work.differences));
  weigh(q->s.tv, q->variance, &q->work.differences, &q->difference_weights);
  return OK;
}

/* Adds the gradient of the penalty at x to work.gradient. */
static PetscErrorCode add_penalty(model *q, const block *x)
{
  const matrix *D = q->e->nonsmooth.D;
  evaluation *v = &q->work;
  TRY(evaluate_damping(q->e, q->s, x, v));
  if (D) {
    TRY(matrix_multiply(D, x, &v->differences));
    block_scale_rows(&v->differences, q->difference_weights.values);
    TRY(matrix_multiply_transposed(D, &v->differences, &v->divergence));
  }
  for (int64_t j = 0; j < x->rows->count; j++)
    v->gradient.values[j] +=
        v->damping.values[j] + v->divergence.values[j] + q->entry_weights.values[j] * x->values[j];
  return OK;
}

/* The reciprocal of about the diagonal of the Hessian, or 0 where a bound holds x against work.gradient. A
 * cell's own differences stand in for those that end at it. */
static void precondition(const model *q, const block *x, block *scale)
{
  const equations *e = q->e;
  const int axes = e->nonsmooth.axes;
  for (int64_t j = 0; j < x->rows->count; j++) {
    double diagonal = pow(e->scales.columns.values[j], 2) + q->s.quadratic + q->entry_weights.values[j];
    for (int k = 0; k < axes; k++)
      diagonal += pow(e->nonsmooth.D_norm, 2) / (2 * axes) * q->difference_weights.values[j * axes + k];
    const bool held =
        is_blocked(x->values[j], q->work.gradient.values[j], e->lower.values[j], e->upper.values[j]);
    scale->values[j] = held ? 0 : 1 / diagonal;
  }
}

static PetscErrorCode shared_dot(const block *a, const block *b, double *dot)
{
  TRY(block_dots(a, b, dot));
  return broadcast_bytes(a->rows->comm, dot, sizeof *dot);
}

/* Conjugate gradients, from an x whose gradient is in work.gradient. */
static PetscErrorCode descend(model *q, monitor *m, block *x)
{
  evaluation *v = &q->work;
  COPIED_BLOCK(slope, &v->gradient);
  SCRATCH_BLOCK(scale, x->rows, 1);
  SCRATCH_BLOCK(scaled, x->rows, 1);
  SCRATCH_BLOCK(direction, x->rows, 1);
  precondition(q, x, &scale);
  double first = 0, before = INFINITY, square, curvature;
  for (int step = 0; step < MOST_STEPS; step++) {
    block_copy_scaled(scale.values, &slope, &scaled);
    TRY(shared_dot(&slope, &scaled, &square));
    if (!step) first = square;
    if (!(square > enough * enough * first)) break;
    block_scale(&direction, square / before);
    block_add(-1, &scaled, &direction);
    before = square;
    TRY(normal_product(q->e->A, &direction, &v->residual, &v->gradient, &(double){0}));
    TRY(add_penalty(q, &direction));
    TRY(shared_dot(&direction, &v->gradient, &curvature));
    if (!(curvature > 0)) break;
    block_add(square / curvature, &direction, x);
    block_add(square / curvature, &v->gradient, &slope);
    TRY(monitor_poll(m, m ? m->progress.iterations : 0, NAN));
  }
  return OK;
}

PetscErrorCode reweighted_refit(const equations *e, int64_t target, double alpha, double variance, monitor *m,
                                block *x)
{
  SCOPED(model_destroy) model q = {e, strengths_at(e, alpha), .variance = variance};
  evaluation *v = &q.work;
  TRY(evaluation_create(e, 1, v));
  TRY(block_create(x->rows, 1, &q.entry_weights));
  if (e->nonsmooth.D) TRY(block_create(e->nonsmooth.D->rows, 1, &q.difference_weights));
  for (int round = 0; round < ROUNDS; round++) {
    TRY(set_weights(&q, x));
    block_copy_columns(&e->B, target, 1, &v->residual, 0);
    const fused_step less_data = {.keep = &(double){1}, .squares = &(double){0}};
    TRY(matrix_step(e->A, &less_data, x, &v->residual, &v->gradient));
    TRY(add_penalty(&q, x));
    TRY(descend(&q, m, x));
    for (int64_t j = 0; j < x->rows->count; j++)
      x->values[j] = clamp(x->values[j], e->lower.values[j], e->upper.values[j]);
  }
  return OK;
}

double reweighted_bytes(const tikho_outline *o, double axes)
{
  return sizeof(double) * ((double)o->n * (9 + 2 * axes) + (double)(o->m + o->penalty_rows)) / o->processes;
}
