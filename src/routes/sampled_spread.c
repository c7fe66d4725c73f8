/* With K = A^T A + alpha L^T L, and random e, d and z whose outer products average to the identity:
 *   x = K^+ (A^T e + sqrt(alpha) L^T d) has the covariance K^+, so the mean of x_j^2 is the variance;
 *     an error model makes e correlated, and scales d;
 *   x = K^+ A^T A z, so the mean of z_j x_j is the resolution (Bekas, Kokiopoulou and Saad, 2007);
 *   x = K^+ A^T e, so the mean of (A^T e)_j x_j is the resolution too.
 * The model probes z scatter little where the resolution is near 1. The data probes e scatter little where
 * the data touch an unknown lightly, since both factors are then small. So both are tried, the better kind
 * goes on until the error is small, and each unknown weights the two means by their precisions. */
#include "routes/sampled_spread.h"

#include "routes/size_range.h"
#include "routes/stacked/eigenvalue_search.h"
#include "routes/stacked/equilibration.h"

enum {
  SAMPLES =
      128, /* of the variance, whose root then has a standard error of 6%; and the first of the resolution */
  ROUND = 64,        /* further samples of the resolution at a time */
  MOST_SAMPLES = 576 /* in all */
};
static const double wanted_error = 0.125; /* the median relative standard error of the resolution */
static const double sample_tol = 1e-2;    /* far below those */

typedef enum { POSTERIOR_DRAW, MODEL_PROBE, DATA_PROBE, SAMPLE_KINDS } sample_kind;

/* The subproblems of a round are numbered by alpha, then by kind, and then by sample. */
typedef struct {
  stacked_matrix S;
  equilibration solver; /* has a matrix only if the sizes differ too much for plain LSQR */
  const tikho_point *points;
  const error_model *models;
  const int64_t *columns; /* for each distinct alpha and model, its first point */
  int64_t alphas;
  int64_t taken[SAMPLE_KINDS], round[SAMPLE_KINDS]; /* for each alpha: in earlier rounds, and in this one */
  block sums[SAMPLE_KINDS], squares[SAMPLE_KINDS];  /* of the samples, in those columns */
  bool correlated;                                  /* some model's noise is */
  bool converged;
} sampler;

typedef struct {
  sample_kind kind;
  int64_t column, index;
} sample;

static int64_t total(const int64_t counts[SAMPLE_KINDS])
{
  return counts[POSTERIOR_DRAW] + counts[MODEL_PROBE] + counts[DATA_PROBE];
}

static sample sample_of(const sampler *s, const subproblem *p)
{
  sample at = {POSTERIOR_DRAW, s->columns[p->number / total(s->round)], p->number % total(s->round)};
  while (at.kind < DATA_PROBE && at.index >= s->round[at.kind]) at.index -= s->round[at.kind++];
  at.index += s->taken[at.kind];
  return at;
}

static int64_t probe_length(const sampler *s, sample_kind kind)
{
  return kind == MODEL_PROBE ? s->S.A->columns->size
                             : s->S.A->rows->size + (kind == POSTERIOR_DRAW ? s->S.L->rows->size : 0);
}

/* Short probes are the unit vectors, which leave no sampling error. */
static bool is_exact(const sampler *s, sample_kind kind)
{
  return probe_length(s, kind) <= SAMPLES && !(kind == POSTERIOR_DRAW && s->correlated);
}

/* Sets z to the entries from `offset` of a sample's probe. */
static void fill_probe(const sampler *s, sample at, int64_t offset, block *z)
{
  const uint64_t stream = random_bits(random_stream(s->S.d->seed, "spread"), at.kind);
  const probe_set signs = {stream, random_sign, .count = SAMPLES};
  probes_fill(is_exact(s, at.kind) ? sign_probes(stream, SAMPLES, probe_length(s, at.kind)) : signs, at.index,
              offset, z);
}

/* The noise and the departure from the prior, in a block of zeros each. */
static void draw_errors(const sampler *s, sample at, block *noise, block *departure)
{
  const error_model model = s->models[at.column];
  if (model.correlation == 0)
    fill_probe(s, at, 0, noise);
  else
    random_add_series(noise, NULL, model.correlation, random_stream(s->S.d->seed, "spread series"), at.index);
  fill_probe(s, at, noise->rows->size, departure);
  block_scale(departure, quotient(sqrt(model.prior_factor), sqrt(s->points[at.column].alpha)));
}

/* Least squares misses the part z - A^+ A z of a truth z. Makes a draw of z where the model has one. */
static PetscErrorCode draw_unseen(const sampler *s, sample at, block *z)
{
  const double variance = s->models[at.column].unseen_variance;
  if (at.kind != POSTERIOR_DRAW || variance == 0 || s->S.e->L) return OK;
  TRY(block_create(s->S.A->columns, 1, z));
  fill_probe(s, at, s->S.A->rows->size, z);
  block_scale(z, sqrt(variance));
  return OK;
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
  const sample at = sample_of(s, p);
  p->alpha = s->points[at.column].alpha;
  p->tol = is_exact(s, at.kind) ? s->S.d->tol : sample_tol;
  if (at.kind == DATA_PROBE) fill_probe(s, at, 0, &v->b);
  if (at.kind == POSTERIOR_DRAW) {
    EMPTY_BLOCK(truth);
    EMPTY_BLOCK(image);
    draw_errors(s, at, &v->b, &v->d);
    TRY(draw_unseen(s, at, &truth));
    if (truth.values) TRY(matrix_product(s->S.A, PLAIN, &truth, &image));
    if (truth.values) block_add(1, &image, &v->b);
    if (s->solver.plain) { /* this bounds the error of each x_j by tol times its deviation */
      p->measure = ERROR_IN_RESIDUAL;
      p->tol /= sqrt((double)probe_length(s, at.kind));
    }
    return OK;
  }
  p->measure = ERROR_IN_SCALED_X;
  if (at.kind == DATA_PROBE) return OK;
  SCRATCH_BLOCK(z, v->x.rows, 1);
  fill_probe(s, at, 0, &z);
  for (int64_t j = 0; j < z.rows->count; j++) z.values[j] /= column_size(s, p->alpha, j);
  return matrix_multiply(s->S.A, &z, &v->b);
}

static PetscErrorCode finish(void *context, const subproblem *p, subproblem_vectors *solved)
{
  sampler *s = context;
  const sample at = sample_of(s, p);
  if (at.kind == POSTERIOR_DRAW) TRY(equations_fill_unpenalised(s->S.e, &solved->x));
  EMPTY_BLOCK(truth);
  TRY(draw_unseen(s, at, &truth));
  if (truth.values) block_add(-1, &truth, &solved->x);
  COPIED_BLOCK(factors, &solved->x);
  if (at.kind == MODEL_PROBE) {
    fill_probe(s, at, 0, &factors);
    for (int64_t j = 0; j < factors.rows->count; j++) factors.values[j] *= column_size(s, p->alpha, j);
  } else if (at.kind == DATA_PROBE) {
    SCRATCH_BLOCK(e, s->S.A->rows, 1);
    fill_probe(s, at, 0, &e);
    TRY(matrix_multiply_transposed(s->S.A, &e, &factors));
  }
  for (int64_t j = 0; j < factors.rows->count; j++) {
    const double value = solved->x.values[j] * factors.values[j];
    block_row(&s->sums[at.kind], j)[at.column] += value;
    block_row(&s->squares[at.kind], j)[at.column] += value * value;
  }
  s->converged &= p->converged;
  return OK;
}

static PetscErrorCode checkpoint(void *context, store *file)
{
  sampler *s = context;
  for (sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) {
    TRY(store_block(file, "sums", &s->sums[kind]));
    TRY(store_block(file, "squares", &s->squares[kind]));
  }
  TRY(store_shared(file, "taken", s->taken, sizeof s->taken));
  TRY(store_shared(file, "round", s->round, sizeof s->round));
  return store_shared(file, "converged", &s->converged, sizeof s->converged);
}

/* ---- From sums to estimates ---- */

typedef struct {
  double mean, error;
} estimate;

static estimate estimate_of(const sampler *s, sample_kind kind, int64_t j, int64_t column)
{
  const double count = (double)s->taken[kind], mean = block_row(&s->sums[kind], j)[column] / count;
  const double scatter = fmax(0, block_row(&s->squares[kind], j)[column] / count - mean * mean);
  return (estimate){mean, is_exact(s, kind) ? 0 : sqrt(scatter / (count - 1))};
}

/* The resolution lies between 0 and 1 for L = I, and otherwise with few exceptions. So an estimate that its
 * error can have carried outside is brought back. */
static estimate resolution_of(const sampler *s, int64_t j, int64_t column)
{
  if (s->S.e->column_norms.values[j] == 0) return (estimate){0, 0};
  estimate r = estimate_of(s, s->taken[MODEL_PROBE] ? MODEL_PROBE : DATA_PROBE, j, column);
  if (s->taken[MODEL_PROBE] && s->taken[DATA_PROBE]) {
    const estimate other = estimate_of(s, DATA_PROBE, j, column);
    const double share = quotient(r.error, hypot(r.error, other.error));
    r = (estimate){r.mean + share * share * (other.mean - r.mean), share * other.error};
  }
  const double inside = fmax(0, fmin(1, r.mean));
  if (fabs(r.mean - inside) <= 4 * r.error) r.mean = inside;
  return r;
}

/* ---- Rounds ---- */

/* A data probe on a pinned row would drown all the others. */
static void plan_first_round(sampler *s)
{
  const bool by_model = is_exact(s, MODEL_PROBE) || has_heavy_rows(&s->S.e->scales),
             by_data = is_exact(s, DATA_PROBE);
  s->round[POSTERIOR_DRAW] = SAMPLES;
  s->round[MODEL_PROBE] = by_model ? SAMPLES : by_data ? 0 : SAMPLES / 2;
  s->round[DATA_PROBE] = SAMPLES - s->round[MODEL_PROBE];
}

/* While most of the resolutions are too uncertain, takes the kind of probe that serves most of those better.
 */
static PetscErrorCode plan_next_round(sampler *s)
{
  enum { TOUCHED, UNCERTAIN, FOR_DATA, COUNTS };
  double counts[COUNTS] = {0};
  for (sample_kind kind = 0; kind < SAMPLE_KINDS; kind++) s->taken[kind] += s->round[kind];
  memset(s->round, 0, sizeof s->round);
  for (int64_t j = 0; j < s->sums->rows->count; j++)
    for (const int64_t *column = s->columns; column < s->columns + s->alphas; column++) {
      const estimate r = resolution_of(s, j, *column);
      counts[TOUCHED] += r.error > 0;
      if (r.error <= wanted_error * r.mean || r.error == 0) continue;
      counts[UNCERTAIN]++;
      counts[FOR_DATA] +=
          s->taken[DATA_PROBE] &&
          estimate_of(s, DATA_PROBE, j, *column).error * sqrt((double)s->taken[DATA_PROBE]) <
              estimate_of(s, MODEL_PROBE, j, *column).error * sqrt((double)s->taken[MODEL_PROBE]);
    }
  TRY(sum_all(s->sums->rows->comm, COUNTS, counts));
  if (s->converged && total(s->taken) < MOST_SAMPLES && 2 * counts[UNCERTAIN] > counts[TOUCHED])
    s->round[2 * counts[FOR_DATA] > counts[UNCERTAIN] ? DATA_PROBE : MODEL_PROBE] = ROUND;
  return OK;
}

static PetscErrorCode take_rounds(sampler *s, section *whole)
{
  if (!s->solver.plain) TRY(find_lowest_eigenvalue(&s->S, "lowest eigenvalue", 0));
  while (total(s->round)) {
    const subproblem_queue queue = {0,
                                    s->alphas * total(s->round),
                                    prepare,
                                    finish,
                                    s,
                                    "samples",
                                    random_bits(whole->key, total(s->taken))};
    section_parts(whole, total(s->taken), total(s->round), MOST_SAMPLES);
    TRY(s->solver.plain ? equilibrated_solve(&s->solver, &queue) : stacked_lsqr_solve(&s->S, &queue));
    TRY(plan_next_round(s));
  }
  return OK;
}

/* Turns the sums in one column into means and standard errors in another, which may be the same. */
static void summarise(const sampler *s, int64_t from, int64_t to, block *means, block *errors)
{
  for (int64_t j = 0; j < means->rows->count; j++) {
    const estimate found[] = {
        [VARIANCE] = estimate_of(s, POSTERIOR_DRAW, j, from), [RESOLUTION] = resolution_of(s, j, from)};
    for (spread_kind kind = 0; kind < SPREAD_KINDS; kind++) {
      block_row(&means[kind], j)[to] = found[kind].mean;
      block_row(&errors[kind], j)[to] = found[kind].error;
    }
  }
}

static bool share_samples(const sampler *s, int64_t a, int64_t b)
{
  return s->points[a].alpha == s->points[b].alpha && s->models[a].correlation == s->models[b].correlation &&
         s->models[a].prior_factor == s->models[b].prior_factor &&
         s->models[a].unseen_variance == s->models[b].unseen_variance;
}

PetscErrorCode sampled_spread(const equations *e, const demand *d, const tikho_point *points,
                              const error_model *models, block means[SPREAD_KINDS],
                              block errors[SPREAD_KINDS], bool *converged)
{
  SCRATCH(int64_t, columns, means->width);
  SCRATCH(int64_t, first, means->width); /* for each point, the first with its samples */
  SCRATCH_BLOCK(data_sums, means->rows, means->width);
  SCRATCH_BLOCK(data_squares, means->rows, means->width);
  sampler s = {.points = points,
               .models = models,
               .columns = columns,
               .sums = {means[VARIANCE], means[RESOLUTION], data_sums},
               .squares = {errors[VARIANCE], errors[RESOLUTION], data_squares},
               .converged = true};
  uint64_t key = 0;
  size_range range;
  TRY(size_range_of(e, &range));
  for (int64_t t = 0; t < means->width; t++) {
    while (!share_samples(&s, first[t], t)) first[t]++;
    s.correlated |= models[t].correlation != 0;
    if (first[t] == t) columns[s.alphas++] = t;
    key = hash_numbers(key, 1, &points[t].alpha);
    if ((e->L ? 0 : points[t].alpha) < size_range_least_alpha(&range, PLAIN_SPAN)) s.solver.plain = &s.S;
  }
  OPEN_SECTION(kept, d->monitor, "spread", key, checkpoint, .state = &s);
  TRY(stacked_matrix_create(e, d, &s.S));
  if (!kept.restored) plan_first_round(&s);
  const PetscErrorCode outcome = take_rounds(&s, &kept);
  if (is_fault(outcome)) return outcome;
  for (int64_t t = means->width - 1; !outcome && t >= 0; t--) summarise(&s, first[t], t, means, errors);
  *converged = s.converged;
  TRY(equilibration_destroy(&s.solver));
  TRY(stacked_matrix_destroy(&s.S));
  return outcome;
}
