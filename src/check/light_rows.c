/* A heavy row's residual is a rounding error, and that error times the row is larger than all that the light
 * rows add to the gradient. But what the heavy rows C add lies in their own span. So the gradient of the
 * lighter rows and the penalty must vanish on the null space of C, however heavy C is, as if C x = b were a
 * constraint. This is tested for each threshold between heavy and light, from the largest. */
#include "check/gradient.h"

#include "dense/pivoted_qr.h"
#include "dense/projection.h"
#include "dense/svd.h"
#include "parallel/random.h"

#include <float.h>

static const double threshold_ratio = 1e3; /* at least, between one threshold and the next */
static const double negligible =
    1e-10; /* an error below any tolerance that rounding could make a result miss */
enum { OVERSAMPLING = 4 };

typedef struct {
  double size;         /* of the heaviest light row */
  double heavy, light; /* how many rows are above it, and how many are not, nor empty */
  block caps;          /* for each row, the factor that brings it down to that size; at most 1 */
  block columns, levels;
  problem_norms norms;
} threshold;

static void threshold_destroy(threshold *k)
{
  block_destroy(&k->caps);
  block_destroy(&k->columns);
  block_destroy(&k->levels);
  free_scratch(&k->norms.data);
}

/* Finds the size of the heaviest row that is well below `above`, or 0, and counts the rows on each side. */
static PetscErrorCode next_threshold(const block *sizes, double above, threshold *k)
{
  double counts[2] = {0};
  for (int64_t i = 0; i < sizes->rows->count; i++)
    if (sizes->values[i] * threshold_ratio < above) k->size = fmax(k->size, sizes->values[i]);
  TRY(reduce_all(sizes->rows->comm, MPI_MAX, 1, &k->size));
  for (int64_t i = 0; i < sizes->rows->count; i++)
    if (sizes->values[i] > 0) counts[sizes->values[i] > k->size]++;
  TRY(sum_all(sizes->rows->comm, 2, counts));
  k->light = counts[0];
  k->heavy = counts[1];
  return OK;
}

/* Makes the caps, and the sizes of the columns and of the data under them. */
static PetscErrorCode cap_heavy_rows(const candidates *c, const first_pass *f, threshold *k)
{
  const equations *e = c->e;
  const int64_t count = c->pairs.count;
  double weight = 0, *data;
  NEW(data, count);
  k->norms = (problem_norms){&k->columns, &k->levels, f->penalty, data};
  TRY(block_create(e->A->rows, 1, &k->caps));
  for (int64_t i = 0; i < e->A->rows->count; i++) {
    const double own = e->scales.rows.values[i], cap = k->caps.values[i] = own > k->size ? k->size / own : 1;
    weight += pow(cap * equations_centre_multiple(e, i), 2);
    for (int64_t t = 0; own > 0 && t < count; t++)
      data[t] += pow(cap * block_row(c->B, i)[c->pairs.targets[t]], 2);
  }
  TRY(sum_all(matrix_comm(e->A), 1, &weight));
  TRY(sum_all(matrix_comm(e->A), count, data));
  for (int64_t t = 0; t < count; t++) data[t] = sqrt(data[t]);

  TRY(probe_norms(e->A, TRANSPOSED, k->caps.values, NORM_PROBES, &k->columns));
  TRY(block_duplicate(&k->columns, &k->levels));
  for (int64_t j = 0; e->centre.values && j < e->A->columns->count; j++)
    k->levels.values[j] = hypot(k->levels.values[j], sqrt(weight) * e->centre.values[j]);
  return OK;
}

static int64_t sketch_width(const candidates *c, const threshold *k)
{
  return min64((int64_t)k->heavy, c->e->A->columns->size) + OVERSAMPLING;
}

static bool has_room(const candidates *c, const threshold *k)
{
  const matrix *A = c->e->A;
  const double width = (double)sketch_width(c, k), n = (double)A->columns->size;
  const double flops = 2 * width * ((double)A->nonzeros + 6 * n * width);
  const double bytes = sizeof(double) * width * ((double)A->rows->size + 5 * n);
  return bytes <= c->spare_bytes * A->rows->processes &&
         (k->heavy < k->light || flops <= c->spare_flops * A->rows->processes);
}

/* Makes random combinations of the capped heavy rows, which span them (Halko, Martinsson and Tropp, 2011). */
static PetscErrorCode sketch_heavy_rows(const candidates *c, const threshold *k, block *out)
{
  const matrix *A = c->e->A;
  SCRATCH_BLOCK(mixing, A->rows, sketch_width(c, k));
  const uint64_t stream = random_stream(0, "heavy rows");
  for (int64_t i = 0; i < A->rows->count; i++) {
    const uint64_t of_row = random_bits(stream, A->rows->first + i);
    for (int64_t j = 0; k->caps.values[i] < 1 && j < mixing.width; j++)
      block_row(&mixing, i)[j] = k->caps.values[i] * (random_uniform(of_row, j) - 0.5);
  }
  return matrix_product(A, TRANSPOSED, &mixing, out);
}

/* Multiplies row j of b by the norm of column j of [A; sqrt(alpha) L], to the power 1 or -1. The row of an
 * unknown that is on a bound in the given pair becomes zero, since its gradient need not vanish. */
static void scale_unknowns(const candidates *c, const threshold *k, int64_t pair, double alpha, int power,
                           block *b)
{
  for (int64_t j = 0; j < b->rows->count; j++) {
    const double d = stack_norm(&k->norms, j, k->columns.values[j], alpha), x = block_row(c->X, j)[pair];
    const bool on_bound = c->lower && (x <= c->lower->values[j] || x >= c->upper->values[j]);
    const double factor = d == 0 || on_bound ? 0 : power > 0 ? d : 1 / d;
    for (int64_t t = 0; t < b->width; t++) block_row(b, j)[t] *= factor;
  }
}

/* Makes a basis of the heavy rows' span, orthonormal in the pair's scaled unknowns. Its rank is decided in
 * the scales of A alone, since the penalty may dominate a column. *error is the span's rounding error. */
static PetscErrorCode heavy_span(const candidates *c, const threshold *k, const block *sketch, int64_t pair,
                                 block *basis, double *error)
{
  SCOPED(svd_destroy) svd s = {0};
  COPIED_BLOCK(scaled, sketch);
  scale_unknowns(c, k, pair, 0, -1, &scaled);
  TRY(svd_compute(&scaled, NULL, NULL, &s));
  const double unit = 16 * DBL_EPSILON * sqrt((double)sketch->width);
  TRY(svd_truncate(&s, svd_count_above(&s, unit * svd_largest(&s))));
  *error = svd_count(&s) ? unit * s.sigma[0] / s.sigma[svd_count(&s) - 1] : 0;
  TRY(svd_form(&s, LEFT));
  block_replace(basis, &s.vectors[LEFT]);
  scale_unknowns(c, k, pair, 0, 1, basis);
  scale_unknowns(c, k, pair, c->pairs.points[pair].alpha, -1, basis);
  return orthonormalise_span(basis, NULL);
}

/* Takes that span out of `count` columns of G from `first`, which share their scales. Sets their `noise` to
 * the rounding error of that: the span's error times the size of what was taken out. */
static PetscErrorCode remove_heavy_span(const candidates *c, const threshold *k, const block *sketch,
                                        int64_t first, int64_t count, block *G, double *noise)
{
  const double alpha = c->pairs.points[first].alpha;
  EMPTY_BLOCK(basis);
  EMPTY_BLOCK(part);
  double error, share = 0;
  TRY(heavy_span(c, k, sketch, first, &basis, &error));
  TRY(block_columns(G, first, count, &part));
  COPIED_BLOCK(removed, &part);
  scale_unknowns(c, k, first, alpha, -1, &part);
  TRY(project_out(&basis, &part, NULL));
  scale_unknowns(c, k, first, alpha, 1, &part);
  block_copy_columns(&part, 0, count, G, first);

  block_add(-1, &part, &removed);
  scale_unknowns(c, k, first, 0, -1, &removed);
  TRY(block_column_norms(&removed, noise + first));
  for (int64_t j = 0; j < G->rows->count; j++)
    if (k->columns.values[j] > 0)
      share = fmax(share, k->columns.values[j] / stack_norm(&k->norms, j, k->columns.values[j], alpha));
  TRY(reduce_all(G->rows->comm, MPI_MAX, 1, &share));
  for (int64_t t = first; t < first + count; t++) noise[t] *= error * share;
  return OK;
}

static PetscErrorCode test_on_null_space(const candidates *c, const first_pass *f, const threshold *k,
                                         double *errors)
{
  const int64_t count = c->pairs.count;
  EMPTY_BLOCK(G);
  EMPTY_BLOCK(sketch);
  SCRATCH(double, noise, count);
  COPIED_BLOCK(light, f->residuals);
  for (int64_t i = 0; i < light.rows->count; i++)
    if (k->caps.values[i] < 1) memset(block_row(&light, i), 0, (size_t)count * sizeof *light.values);
  TRY(matrix_product(c->e->A, TRANSPOSED, &light, &G));
  block_add(1, f->penalty_part, &G);
  TRY(sketch_heavy_rows(c, k, &sketch));
  for (int64_t first = 0, end; first < count; first = end) {
    end = first + 1;
    while (!c->lower && end < count && c->pairs.points[end].alpha == c->pairs.points[first].alpha) end++;
    TRY(remove_heavy_span(c, k, &sketch, first, end - first, &G, noise));
  }
  return gradient_errors(c, &k->norms, &G, noise, errors);
}

/* The whole gradient decides if it is small enough, or if there is no room to span the heavy rows. */
static PetscErrorCode test_threshold(const candidates *c, const first_pass *f, const threshold *k,
                                     double *errors)
{
  const int64_t count = c->pairs.count;
  SCRATCH(double, whole, count);
  SCRATCH(double, light, count);
  TRY(gradient_errors(c, &k->norms, f->gradients, NULL, whole));
  bool doubtful = false;
  for (int64_t t = 0; t < count; t++) doubtful |= is_tikhonov(c, c->pairs.points[t]) && whole[t] > negligible;
  if (!doubtful) return OK;
  const bool projected = has_room(c, k);
  if (projected) TRY(test_on_null_space(c, f, k, light));
  for (int64_t t = 0; t < count; t++)
    if (is_tikhonov(c, c->pairs.points[t]))
      errors[t] = fmax(errors[t], projected ? fmin(whole[t], light[t]) : whole[t]);
  return OK;
}

/* A minority of light rows is not tested if the heavy ones are too many to span, or if the problem is large
 * and the route has resolved rows of that size. */
PetscErrorCode check_light_rows(const candidates *c, const first_pass *f, double *errors)
{
  const bool small = pivoting_is_cheap(c->e->A->rows->size, c->e->A->columns->size);
  for (double size = c->e->scales.heaviest;;) {
    SCOPED(threshold_destroy) threshold k = {0};
    TRY(next_threshold(&c->e->scales.rows, size, &k));
    size = k.size;
    if (size == 0) return OK;
    if (k.heavy >= k.light && !has_room(c, &k)) return OK;
    if (k.heavy >= k.light && size > c->resolved_size && !small) continue;
    TRY(cap_heavy_rows(c, f, &k));
    TRY(test_threshold(c, f, &k, errors));
  }
}
