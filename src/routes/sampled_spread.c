/* With K = A^T A + alpha L^T L, and random e, d and z whose outer products average to the identity:
 *   x = K^+ (A^T e + sqrt(alpha) L^T d) has the covariance K^+, so the mean of x_j^2 is the variance;
 *   x = K^+ A^T A z, so the mean of z_j x_j is the resolution (Bekas, Kokiopoulou and Saad, 2007). */
#include "routes/sampled_spread.h"

#include "routes/size_range.h"
#include "routes/stacked/eigenvalue_search.h"
#include "routes/stacked/equilibration.h"

enum { SAMPLES = 128 };                /* of each kind: a deviation then has a standard error of about 6% */
static const double sample_tol = 1e-2; /* far below that */

/* Subproblems are numbered by alpha, then by kind, and then by sample. */
typedef struct {
  stacked_matrix S;
  equilibration solver; /* has a matrix only if the sizes differ too much for plain LSQR */
  const tikho_point *points;
  const int64_t *columns; /* for each distinct alpha, its first point */
  block *sums, *squares;  /* of the samples of each kind, in those columns */
  bool converged;
} sampler;

static int64_t probe_length(const sampler *s, spread_kind kind)
{
  return kind == VARIANCE ? s->S.A->rows->size + s->S.L->rows->size : s->S.A->columns->size;
}

/* Sets z to the entries from `offset` of a subproblem's probe. Short probes are the unit vectors. */
static void fill_probe(const sampler *s, const subproblem *p, int64_t offset, block *z)
{
  const spread_kind kind = p->number / SAMPLES % SPREAD_KINDS;
  const uint64_t stream = random_bits(random_stream(s->S.d->seed, "spread"), kind);
  probes_fill(sign_probes(stream, SAMPLES, probe_length(s, kind)), p->number % SAMPLES, offset, z);
}

/* Among columns of very different sizes, z_j is divided by the norm of its column, and x_j multiplied.
 * Otherwise the large columns' parts would drown the resolution of the others. */
static double column_size(const sampler *s, double alpha, int64_t j)
{
  const equilibration *q = &s->solver;
  const double size = q->plain ? hypot(q->light.values[j], sqrt(alpha) * q->penalty.values[j]) : 1;
  return size > 0 ? size : 1;
}

static PetscErrorCode prepare(void *context, subproblem *p, subproblem_vectors *v)
{
  const sampler *s = context;
  const spread_kind kind = p->number / SAMPLES % SPREAD_KINDS;
  p->alpha = s->points[s->columns[p->number / SAMPLES / SPREAD_KINDS]].alpha;
  p->tol = probe_length(s, kind) <= SAMPLES ? s->S.d->tol : sample_tol;
  if (kind == VARIANCE) {
    fill_probe(s, p, 0, &v->b);
    fill_probe(s, p, v->b.rows->size, &v->d);
    block_scale(&v->d, quotient(1, sqrt(p->alpha)));
    if (s->solver.plain) { /* this bounds the error of each x_j by tol times its deviation */
      p->measure = ERROR_IN_RESIDUAL;
      p->tol /= sqrt((double)probe_length(s, kind));
    }
    return OK;
  }
  p->measure = ERROR_IN_SCALED_X;
  SCRATCH_BLOCK(z, v->x.rows, 1);
  fill_probe(s, p, 0, &z);
  for (int64_t j = 0; j < z.rows->count; j++) z.values[j] /= column_size(s, p->alpha, j);
  return matrix_multiply(s->S.A, &z, &v->b);
}

static PetscErrorCode finish(void *context, const subproblem *p, subproblem_vectors *solved)
{
  sampler *s = context;
  const spread_kind kind = p->number / SAMPLES % SPREAD_KINDS;
  const int64_t column = s->columns[p->number / SAMPLES / SPREAD_KINDS];
  const double *x = solved->x.values;
  SCRATCH_BLOCK(z, solved->x.rows, 1);
  if (kind == RESOLUTION) fill_probe(s, p, 0, &z);
  for (int64_t j = 0; j < z.rows->count; j++) {
    const double sample = x[j] * (kind == VARIANCE ? x[j] : z.values[j] * column_size(s, p->alpha, j));
    block_row(&s->sums[kind], j)[column] += sample;
    block_row(&s->squares[kind], j)[column] += sample * sample;
  }
  s->converged &= p->converged;
  return OK;
}

static PetscErrorCode checkpoint(void *context, store *file)
{
  sampler *s = context;
  for (spread_kind kind = 0; kind < SPREAD_KINDS; kind++) {
    TRY(store_block(file, "sums", &s->sums[kind]));
    TRY(store_block(file, "squares", &s->squares[kind]));
  }
  return store_shared(file, "converged", &s->converged, sizeof s->converged);
}

/* Turns the sums in one column into means and standard errors in another, which may be the same. */
static void summarise(const sampler *s, spread_kind kind, int64_t from, int64_t to)
{
  for (int64_t j = 0; j < s->sums->rows->count; j++) {
    double *sum = block_row(&s->sums[kind], j), *square = block_row(&s->squares[kind], j);
    sum[to] = sum[from] / SAMPLES;
    const double scatter = fmax(0, square[from] / SAMPLES - sum[to] * sum[to]);
    square[to] = probe_length(s, kind) <= SAMPLES ? 0 : sqrt(scatter / (SAMPLES - 1));
  }
}

PetscErrorCode sampled_spread(const equations *e, const demand *d, const tikho_point *points,
                              block means[SPREAD_KINDS], block errors[SPREAD_KINDS], bool *converged)
{
  SCRATCH(int64_t, columns, means->width);
  SCRATCH(int64_t, first, means->width); /* for each point, the first with its alpha */
  sampler s = {.points = points, .columns = columns, .sums = means, .squares = errors, .converged = true};
  subproblem_queue queue = {0, 0, prepare, finish, &s, .name = "samples"};
  size_range range;
  TRY(size_range_of(e, &range));
  for (int64_t t = 0, distinct = 0; t < means->width; t++) {
    while (points[first[t]].alpha != points[t].alpha) first[t]++;
    if (first[t] == t) columns[distinct++] = t;
    queue.end = distinct * SPREAD_KINDS * SAMPLES;
    queue.key = hash_numbers(queue.key, 1, &points[t].alpha);
    if ((e->L ? 0 : points[t].alpha) < size_range_least_alpha(&range, PLAIN_SPAN)) s.solver.plain = &s.S;
  }
  OPEN_SECTION(kept, d->monitor, "spread", queue.key, checkpoint, .state = &s);
  TRY(stacked_matrix_create(e, d, &s.S));
  PetscErrorCode outcome = s.solver.plain ? equilibrated_solve(&s.solver, &queue)
                                          : find_lowest_eigenvalue(&s.S, "lowest eigenvalue", 0);
  if (!outcome && !s.solver.plain) outcome = stacked_lsqr_solve(&s.S, &queue);
  if (is_fault(outcome)) return outcome;
  for (int64_t t = means->width - 1; t >= 0; t--)
    for (spread_kind kind = 0; kind < SPREAD_KINDS; kind++) summarise(&s, kind, first[t], t);
  *converged = s.converged;
  TRY(equilibration_destroy(&s.solver));
  TRY(stacked_matrix_destroy(&s.S));
  return outcome;
}
