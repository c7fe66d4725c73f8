/* With K = A^T A + alpha L^T L, and random e, d and z whose outer products average to the identity:
 *   x = K^+ (A^T e + sqrt(alpha) L^T d) has the covariance K^+, so the mean of x_j^2 is the variance;
 *   x = K^+ A^T A z, so the mean of z_j x_j is the resolution. */
#include "routes/sampled_spread.h"

#include "parallel/random.h"
#include "routes/size_range.h"
#include "routes/stacked/eigenvalue_search.h"
#include "routes/stacked/equilibrated.h"

enum { SAMPLES = 128 }; /* of each kind: a deviation then has a standard error of about 6% */
#define SAMPLE_TOL 1e-2 /* far below that */

typedef struct {
  stacked_matrix S;
  equilibrated solver; /* has S only if the sizes differ too much for plain LSQR */
  uint64_t stream;
  double alpha, tol;
  block sums; /* of the variance's samples and of their squares, then the same of the resolution's */
  bool converged;
  int64_t point; /* the one being sampled */
  spread_estimate *out;
} sampler;

/* Rows from `offset` of one probe with `size` entries. */
static void fill(const sampler *p, int64_t number, int64_t offset, int64_t size, block *b)
{
  const uint64_t stream = random_bits(p->stream, number / SAMPLES);
  probes_fill(sign_probes(stream, SAMPLES, size), number % SAMPLES, offset, b);
}

static int64_t stack_height(const stacked_matrix *s)
{
  return s->A->rows->size + s->L->rows->size;
}

/* Where the probes are unit vectors, sampling leaves no error. */
static bool exact(const sampler *p, int64_t kind)
{
  return (kind ? p->S.A->columns->size : stack_height(&p->S)) <= SAMPLES;
}

/* Among columns of very different sizes, z_j is divided by the norm of its column, and x_j multiplied.
 * Otherwise the large columns' parts would drown the resolution of the others. */
static double column_size(const sampler *p, int64_t j)
{
  const column_norms *n = p->solver.scaled.norms;
  const double size = n ? hypot(n[j].light, sqrt(p->alpha) * n[j].penalty) : 1;
  return size > 0 ? size : 1;
}

static PetscErrorCode prepare(void *context, subproblem *out, subproblem_vectors *v)
{
  const int64_t number = out->number;
  const sampler *p = context;
  out->alpha = p->alpha;
  out->tol = exact(p, number / SAMPLES) ? p->tol : SAMPLE_TOL;
  if (number < SAMPLES) {
    fill(p, number, 0, stack_height(&p->S), &v->b);
    fill(p, number, v->b.rows->size, stack_height(&p->S), &v->d);
    block_scale(&v->d, p->alpha > 0 ? 1 / sqrt(p->alpha) : 0);
    if (p->solver.S) { /* this bounds the error of each x_j by tol times its deviation */
      out->measure = ERROR_IN_RESIDUAL;
      out->tol /= sqrt((double)stack_height(&p->S));
    }
    return OK;
  }
  out->measure = ERROR_IN_SCALED_X;
  SCRATCH_BLOCK(z, v->x.rows, 1);
  fill(p, number, 0, z.rows->size, &z);
  for (int64_t j = 0; j < z.rows->count; j++) z.values[j] /= column_size(p, j);
  return matrix_multiply(p->S.A, &z, &v->b);
}

static PetscErrorCode finish(void *context, const subproblem *done, const subproblem_vectors *solved)
{
  const block *x = &solved->x;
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

static PetscErrorCode checkpoint(void *state, store *file)
{
  sampler *p = state;
  spread_estimate *out = p->out;
  block *blocks[] = {&p->sums, &out->variance, &out->resolution, &out->variance_error,
                     &out->resolution_error};
  for (int i = 0; i < LENGTH(blocks); i++) TRY(store_block(file, "samples", blocks[i]));
  TRY(store_shared(file, "converged", &p->converged, sizeof p->converged));
  return store_shared(file, "point", &p->point, sizeof p->point);
}

/* Points with one alpha share their samples. */
static PetscErrorCode sample_points(sampler *p, int64_t count, const tikho_point *points)
{
  const subproblem_queue queue = {0, 2 * SAMPLES, prepare, finish, p, .name = "samples"};
  if (!p->solver.S) TRY(find_lowest_eigenvalue(&p->S));
  uint64_t key = 0;
  for (int64_t t = 0; t < count; t++) key = hash_numbers(key, 1, &points[t].alpha);
  OPEN_SECTION(sampling, p->S.d->monitor, "spread", key, checkpoint, .state = p);
  for (; p->point < count; p->point++) {
    int64_t first = 0;
    p->alpha = points[p->point].alpha;
    while (points[first].alpha != p->alpha) first++;
    if (first < p->point) continue;
    section_parts(&sampling, first, 1, count);
    TRY(p->solver.S ? equilibrated_solve(&p->solver, &queue) : stacked_lsqr_solve(&p->S, &queue));
    for (int64_t t = first; t < count; t++) {
      if (points[t].alpha != p->alpha) continue;
      summarise(p, 0, &p->out->variance, &p->out->variance_error, t);
      summarise(p, 1, &p->out->resolution, &p->out->resolution_error, t);
    }
    block_fill(&p->sums, 0);
  }
  return OK;
}

PetscErrorCode sampled_spread(const equations *e, const demand *d, int64_t count, const tikho_point *points,
                              spread_estimate *out, bool *converged)
{
  sampler p = {.stream = random_stream(d->seed, "spread"), .tol = d->tol, .converged = true, .out = out};
  size_range range;
  TRY(size_range_of(e, &range));
  bool uneven = e->L && size_range_exceeds(&range, PLAIN_SPAN);
  for (int64_t t = 0; t < count; t++) uneven |= points[t].alpha < size_range_least_alpha(&range, PLAIN_SPAN);
  TRY(stacked_matrix_create(e, d, &p.S));
  TRY(block_create(e->A->columns, 4, &p.sums));
  if (uneven) p.solver.S = &p.S;
  const PetscErrorCode outcome = sample_points(&p, count, points);
  if (is_fault(outcome)) return outcome;
  *converged = p.converged;
  block_destroy(&p.sums);
  TRY(equilibration_destroy(&p.solver.scaled));
  TRY(stacked_matrix_destroy(&p.S));
  return outcome;
}
