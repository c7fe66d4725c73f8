/* One step towards the restricted likelihood's estimates of the noise (Patterson and Thompson, 1971).
 *
 * If the model of the noise is right, the whitened residual r has the covariance S^2 (I - H), where H takes
 * the data to their fit. So each quadratic form r^T M r is matched to S^2 trace(M (I - H)). The traces come
 * from the columns E of unit noise that follow the targets, as the mean of E^T M (I - H) E. */
#include "drivers/drivers.h"

/* The fit takes the slowest part of the noise, and what is left can hardly tell a high correlation from 1. So
 * rho has the prior (1 - rho^2)^prior_power, and the rows span at least so many lengths 1 / (1 - rho). */
static const double prior_power = 3, least_spans = 8;
static const double least_step = 0.1;    /* in rho, in standard errors: a smaller one ends the estimation */
static const double greatest_step = 100; /* in the weight of a group, relative to the common step */

/* Column 0 of both is the residual. The others are E on the left, and (I - H) E on the right. */
typedef struct {
  block left, right;
} samples;

static void samples_destroy(samples *s)
{
  block_destroy(&s->left);
  block_destroy(&s->right);
}

static PetscErrorCode samples_create(core *c, tikho_point point, const block *residual, samples *out)
{
  const problem *p = c->problem;
  const int64_t first = problem_first_noise_column(p);
  SCRATCH_SOLUTIONS(x, c, NOISE_PROBES);
  for (int64_t j = 0; j < x.count; j++) {
    x.targets[j] = first + j;
    x.points[j] = core_point(c, point);
  }
  SCOPED(section_close) section kept = {0};
  TRY(core_expand(c, &x, &kept));
  EMPTY_BLOCK(noise);
  EMPTY_BLOCK(fitted);
  TRY(block_columns(&p->e.B, first, x.count, &noise));
  TRY(matrix_product(p->e.A, PLAIN, &x.X, &fitted));
  TRY(equations_leave_rows(&p->e, &noise));
  TRY(equations_leave_rows(&p->e, &fitted));
  TRY(block_create(residual->rows, 1 + x.count, &out->left));
  block_copy_columns(residual, 0, 1, &out->left, 0);
  block_scale_rows(&out->left, p->root_weights.values);
  block_copy_columns(&noise, 0, x.count, &out->left, 1);
  TRY(block_duplicate(&out->left, &out->right));
  block_add(-1, &fitted, &noise);
  block_copy_columns(&noise, 0, x.count, &out->right, 1);
  return OK;
}

/* Helmert's estimate: a group's variance is its sum of squares over its share of the free degrees. A group
 * with no residual, or with less than half a degree, says nothing of its variance and follows the others. */
static PetscErrorCode balance(const problem *p, const samples *s, double noise_std, double *factors)
{
  const labels *groups = &p->in->noise.groups;
  SCRATCH(double, sums, 4 * groups->count);
  double *squares = sums, *rows = sums + groups->count, *kept = rows + groups->count,
         *drawn = kept + groups->count;
  for (int64_t i = 0; i < s->left.rows->count; i++) {
    const int64_t g = label_index(groups, i);
    const double *left = block_row(&s->left, i), *right = block_row(&s->right, i);
    squares[g] += left[0] * left[0];
    rows[g] += root_weight(p, i) > 0 ? 1 - equations_leverage(&p->e, i) : 0;
    kept[g] += dot_product(NOISE_PROBES, left + 1, right + 1);
    drawn[g] += dot_product(NOISE_PROBES, left + 1, left + 1);
  }
  TRY(sum_all(s->left.rows->comm, 4 * groups->count, sums));
  double all_squares = 0, all_freedom = 0, *freedom = rows;
  for (int64_t g = 0; g < groups->count; g++) {
    freedom[g] *= drawn[g] > 0 ? kept[g] / drawn[g] : 0;
    if (!(freedom[g] > 0.5 && squares[g] > 0)) freedom[g] = squares[g] = 0;
    all_squares += squares[g];
    all_freedom += freedom[g];
  }
  const double variance = noise_std > 0 ? noise_std * noise_std : 1;
  const bool noisy = all_squares > 1e-24 * p->data_scale * p->data_scale;
  const double common = noisy ? variance * all_freedom / all_squares : 1;
  for (int64_t g = 0; g < groups->count; g++) {
    const double own = noisy && squares[g] > 0 ? variance * freedom[g] / squares[g] : common;
    factors[g] = fmin(fmax(own, common / greatest_step), common * greatest_step);
  }
  return OK;
}

/* A step of Fisher's scoring. An error d in rho leaves the whitened rows that are k apart with the
 * correlation d rho^(k - 1), so M sums the lags with those factors, and gives d / (1 - rho^2). */
static PetscErrorCode score_ar1(const problem *p, const samples *s, double *rho)
{
  const noise_model *n = &p->in->noise;
  COPIED_BLOCK(lagged, &s->right);
  SCRATCH_BLOCK(next, lagged.rows, lagged.width);
  double forms[1 + NOISE_PROBES], squares[1 + NOISE_PROBES], factor = 1, excess = 0, freedom = 0;
  TRY(block_dots(&s->left, &s->right, squares));
  for (int j = 1; j <= NOISE_PROBES; j++) freedom += squares[j];
  *rho = n->ar1;
  if (!(squares[0] > 1e-24 * p->data_scale * p->data_scale && freedom > NOISE_PROBES)) return OK;
  for (int k = 0; k < 200 && fabs(factor) > 1e-3; k++) {
    TRY(matrix_multiply(n->series.lag, &lagged, &next));
    TRY(PetscArraycpy(lagged.values, next.values, block_local_size(&next)));
    TRY(block_dots(&s->left, &lagged, forms));
    excess += factor * forms[0] / squares[0];
    for (int j = 1; j <= NOISE_PROBES; j++) excess -= factor * forms[j] / freedom;
    factor *= n->ar1;
  }
  const double m = (double)p->e.data, gap = 1 - n->ar1 * n->ar1;
  const double limit = fmax(0.5, 1 - least_spans / m);
  const double step = excess * gap - 2 * prior_power * n->ar1 / m;
  if (fabs(step) > least_step * sqrt(gap / m)) *rho = fmin(fmax(n->ar1 + step, -limit), limit);
  return OK;
}

PetscErrorCode estimate_noise(core *c, tikho_point point, const block *residual, noise_step *out)
{
  const problem *p = c->problem;
  const tikho_options *o = &c->plan.spec.options;
  SCOPED(samples_destroy) samples s = {0};
  TRY(samples_create(c, point, residual, &s));
  if (o->estimate_ar1) TRY(score_ar1(p, &s, &out->ar1));
  TRY(broadcast_bytes(c->fit->comm, &out->ar1, sizeof out->ar1));
  return o->balance ? balance(p, &s, o->noise_std, out->factors) : OK;
}
