/* With K = A^T A + alpha L^T L, and random e, d and z whose outer products average to the identity:
 *   x = K^+ (A^T e + sqrt(alpha) L^T d) has the covariance K^+, so the mean of x_j^2 is the variance;
 *   x = K^+ A^T A z, so the mean of z_j x_j is the resolution. */
#include "routes/sampled_spread.h"

#include "parallel/random.h"
#include "routes/size_range.h"
#include "routes/stacked/equilibrated.h"
#include "routes/stacked/survey.h"

enum { SAMPLES = 128 }; /* of each kind: a deviation then has a standard error of about 6% */
#define SAMPLE_TOL 1e-2 /* far below that */

typedef struct {
  stack stack;
  equilibrated solver; /* made if the sizes differ too much for the stack as it is */
  uint64_t stream;
  double alpha, tol;
  block sums; /* of the variance's samples and of their squares, then the same of the resolution's */
  bool converged;
} sampler;

/* Rows from `offset` of one probe with `size` entries. */
static void fill(const sampler *p, int64_t number, int64_t offset, int64_t size, block *b)
{
  const uint64_t stream = random_bits(p->stream, number / SAMPLES);
  probes_fill(sign_probes(stream, SAMPLES, size), number % SAMPLES, offset, b);
}

static int64_t stack_height(const stack *s)
{
  return s->A->rows->size + s->L->rows->size;
}

/* Where the probes are unit vectors, sampling leaves no error. */
static bool exact(const sampler *p, int64_t kind)
{
  return (kind ? p->stack.A->columns->size : stack_height(&p->stack)) <= SAMPLES;
}

/* Among columns of very different sizes, z_j is divided by the norm of its column, and x_j multiplied.
 * Otherwise the large columns' parts would drown the resolution of the others. */
static double column_size(const sampler *p, int64_t j)
{
  const column_norms *n = p->solver.scaled.norms;
  const double size = n ? hypot(n[j].light, sqrt(p->alpha) * n[j].penalty) : 1;
  return size > 0 ? size : 1;
}

static PetscErrorCode prepare(void *context, int64_t number, job *out, block *b, block *d, block *x)
{
  const sampler *p = context;
  *out = job_at(&p->stack, p->alpha, exact(p, number / SAMPLES) ? p->tol : SAMPLE_TOL);
  if (number < SAMPLES) {
    fill(p, number, 0, stack_height(&p->stack), b);
    fill(p, number, b->rows->size, stack_height(&p->stack), d);
    block_scale(d, p->alpha > 0 ? 1 / sqrt(p->alpha) : 0);
    if (p->solver.d) { /* this bounds the error of each x_j by tol times its deviation */
      out->by_objective = true;
      out->tol /= sqrt((double)stack_height(&p->stack));
    }
    return OK;
  }
  out->by_columns = true;
  SCRATCH_BLOCK(z, x->rows, 1);
  fill(p, number, 0, z.rows->size, &z);
  for (int64_t j = 0; j < z.rows->count; j++) z.values[j] /= column_size(p, j);
  return matrix_multiply(p->stack.A, &z, b);
}

static PetscErrorCode finish(void *context, const lane *done, const block *x)
{
  sampler *p = context;
  const int64_t kind = done->number / SAMPLES;
  SCRATCH_BLOCK(z, x->rows, 1);
  if (kind) fill(p, done->number, 0, z.rows->size, &z);
  for (int64_t j = 0; j < x->rows->count; j++) {
    const double sample = x->values[j] * (kind ? z.values[j] * column_size(p, j) : x->values[j]);
    block_row(&p->sums, j)[2 * kind] += sample;
    block_row(&p->sums, j)[2 * kind + 1] += sample * sample;
  }
  p->converged &= done->converged;
  return OK;
}

static void summarise(const sampler *p, int64_t kind, block *means, block *errors, int64_t column)
{
  for (int64_t j = 0; j < p->sums.rows->count; j++) {
    const double *sum = block_row(&p->sums, j) + 2 * kind, mean = sum[0] / SAMPLES;
    block_row(means, j)[column] = mean;
    block_row(errors, j)[column] =
        exact(p, kind) ? 0 : sqrt(fmax(0, sum[1] / SAMPLES - mean * mean) / (SAMPLES - 1));
  }
}

PetscErrorCode sampled_spread(const equations *e, const demand *d, int64_t count, const tikho_point *points,
                              spread_estimate *out, bool *converged)
{
  sampler p = {.stream = random_stream(d->seed, "spread"), .tol = d->tol, .converged = true};
  size_range range;
  TRY(size_range_of(e, &range));
  bool uneven = e->L && size_range_exceeds(&range, PLAIN_SPAN);
  for (int64_t t = 0; t < count; t++) uneven |= points[t].alpha < size_range_least_alpha(&range, PLAIN_SPAN);
  TRY(uneven ? stack_create(e, d, &p.stack) : stack_create_surveyed(e, d, &p.stack));
  if (uneven) TRY(equilibrated_create(e, d, &p.solver));
  const job_queue queue = {2 * SAMPLES, prepare, finish, &p};
  SCRATCH(bool, filled, count);
  for (int64_t first = 0; first < count; first++) {
    if (filled[first]) continue;
    p.alpha = points[first].alpha;
    TRY(block_create(e->A->columns, 4, &p.sums));
    TRY(uneven ? equilibrated_solve(&p.solver, &queue) : lanes_solve(&p.stack, d, &queue));
    for (int64_t t = first; t < count; t++) {
      if (points[t].alpha != p.alpha) continue;
      summarise(&p, 0, &out->variance, &out->variance_error, t);
      summarise(&p, 1, &out->resolution, &out->resolution_error, t);
      filled[t] = true;
    }
    block_destroy(&p.sums);
  }
  *converged = p.converged;
  TRY(equilibrated_destroy(&p.solver));
  return stack_destroy(&p.stack);
}
