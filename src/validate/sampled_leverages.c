/* Leave-one-out from estimated slacks s_i = 1 - h_i. With t_i = s_i over its mean, the sum of squared errors
 * is
 *
 *   sum (r_i / s_i)^2  =  |r|^2 / mean(s)^2  x  sum (r_i / t_i)^2 / sum r_i^2.
 *
 * The first factor is that of GCV, and the fit knows it for all rows. The second is taken from a sample of
 * them.
 *
 * Noise in t_i would blow up 1 / t_i^2, so each is drawn towards 1 by as much as its variance v calls for:
 * t <- 1 + w (t - 1), with w = 1 / (1 + v / spread^2). The noise that remains raises the mean of 1 / t^2 as
 * taking 3 w^2 v from t^2 would, so that is added. Exact slacks thus give exact leave-one-out, and useless
 * ones GCV. */
#include "validate/errors.h"

enum { POINT_BATCH = 64 };
static const double spread = 0.5;      /* the prior deviation of t */
static const double rounding = 1e-13;  /* of t: no other data can predict such a row, and it adds nothing */
static const double saturation = 1e-4; /* this far below the spectrum, alpha no longer changes the errors */

/* Over the sample, with e = r / t and the weights w. */
typedef struct {
  double residual, error, fourth; /* sums of r^2, e^2 and e^4 / w */
} sample_sums;

static void slacks_destroy(sampled_slacks *s)
{
  block_destroy(&s->slack);
  block_destroy(&s->variance);
}

/* A row of leverage 1 has the error 0 / 0 at alpha = 0, so smaller alphas are scored at this one. A node
 * without weight is spurious. */
static PetscErrorCode least_alpha(fit *f, int64_t target, double *alpha)
{
  spectrum s;
  *alpha = 0;
  if (!fit_offers(f, SPECTRUM)) return OK; /* it knows only the alphas that it has solved */
  TRY(f->methods->describe(f, target, 1, &s));
  double least = f->sigma_max > 0 ? f->sigma_max : 1;
  for (int64_t i = 0; i < s.nodes; i++)
    if (s.node[i] > 0 && s.weight[i] > saturation) least = fmin(least, s.node[i]);
  *alpha = saturation * least * least;
  return broadcast_bytes(f->comm, alpha, sizeof *alpha);
}

static double weight_of(const problem *p, const sampled_slacks *s, int64_t k)
{
  return pow(root_weight(p, s->rows[k]), 2);
}

/* Replaces each slack by the estimate of 1 / t^2, and gives the weight of the sample. */
static PetscErrorCode find_factors(const problem *p, sampled_slacks *s, double *weight)
{
  const int64_t count = s->slack.width;
  SCRATCH(double, sums, count + 2);
  for (int64_t k = 0; k < s->slack.rows->count; k++) {
    if (weight_of(p, s, k) == 0) continue;
    add_multiple(count, 1, block_row(&s->slack, k), sums);
    sums[count] += 1;
    sums[count + 1] += weight_of(p, s, k);
  }
  TRY(sum_all(s->slack.rows->comm, count + 2, sums));
  *weight = sums[count + 1];
  for (int64_t k = 0; k < s->slack.rows->count; k++)
    for (int64_t a = 0; a < count; a++) {
      double *slack = block_row(&s->slack, k) + a;
      const double mean = sums[a] / sums[count],
                   noise = block_row(&s->variance, k)[a] / pow(spread * mean, 2);
      const double trust = 1 / (1 + noise), doubt = isinf(noise) ? 1 : noise * trust;
      const double t = fmax(0, doubt + trust * *slack / mean),
                   square = t * t + 3 * spread * spread * trust * doubt;
      *slack = !(mean > 0) ? 1 : square > rounding * rounding ? 1 / square : 0;
    }
  return OK;
}

static PetscErrorCode sum_sample(const problem *p, const sampled_slacks *factors, const block *R,
                                 sample_sums *sums)
{
  memset(sums, 0, (size_t)R->width * sizeof *sums);
  for (int64_t k = 0; k < R->rows->count; k++) {
    const double weight = weight_of(p, factors, k);
    for (int64_t a = 0; weight > 0 && a < R->width; a++) {
      const double square = pow(block_row(R, k)[a], 2), error = square * block_row(&factors->slack, k)[a];
      sums[a].residual += square;
      sums[a].error += error;
      sums[a].fourth += error * error / weight;
    }
  }
  return sum_all(R->rows->comm, 3 * R->width, (double *)sums);
}

/* Scores the points of `whole` from `first` on, as many as a batch holds. Without a sample, the errors count
 * as normal, whose kurtosis is 3. */
static PetscErrorCode score_batch(const problem *p, fit *f, const table *whole, int64_t first,
                                  error_sums *out)
{
  const int64_t count = min64(POINT_BATCH, whole->point_count - first);
  SCOPED(slacks_destroy) sampled_slacks factors = {0};
  double weight;
  TRY(f->methods->slacks(f, count, whole->points + first, &factors));
  TRY(find_factors(p, &factors, &weight));
  SCRATCH_BLOCK(R, factors.slack.rows, count);
  for (int64_t row = 0; row < whole->targets; row++) {
    sample_sums sums[POINT_BATCH];
    TRY(f->methods->residuals(f, whole->first_target + row, whole->points + first, &R));
    TRY(sum_sample(p, &factors, &R, sums));
    for (int64_t a = 0; a < count; a++) {
      const sample_sums s = sums[a];
      const double mean_slack = table_row(whole, FREEDOM, row)[first + a] / (double)p->e.data;
      const double plain = /* NaN at a point that has not been solved */
          mean_slack <= 0 ? 0 : table_row(whole, RESIDUAL, row)[first + a] / mean_slack / mean_slack;
      const double sum = s.error > 0 ? plain * (s.error / s.residual) : plain;
      const double kurtosis = s.error > 0 ? s.fourth / s.error * (weight / s.error) : 3;
      out[row * whole->point_count + first + a] = (error_sums){sum, kurtosis * sum * sum / p->total_weight};
    }
  }
  return OK;
}

PetscErrorCode sampled_leave_one_out(const problem *p, fit *f, monitor *m, const table *t, error_sums *sums)
{
  double least;
  TRY(least_alpha(f, t->first_target, &least));
  SCRATCH(tikho_point, points, t->point_count);
  for (int64_t i = 0; i < t->point_count; i++)
    points[i] = (tikho_point){fmax(least, t->points[i].alpha), TIKHO_UNSET, TIKHO_UNSET};
  SCOPED(table_destroy) table whole = {0};
  TRY(table_create(SET(RESIDUAL) | SET(FREEDOM), t->first_target, t->targets, t->point_count, points,
                   &whole));
  TRY(fit_evaluate(f, NULL, &whole));
  for (int64_t first = 0; first < t->point_count; first += POINT_BATCH) {
    TRY(monitor_poll(m, f->iterations, NAN));
    TRY(score_batch(p, f, &whole, first, sums));
  }
  return OK;
}
