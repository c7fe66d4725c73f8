/* In a severely ill-posed problem, the one or two coefficients at the edge of the noise decide the error.
 * Their likely size is read from those before them. The size of coefficient i follows
 *
 *   mu_i = level sigma_i^power i^rise exp(-fall i),
 *
 * and its true value is normal about +-sqrt(1 - s^2) mu_i, with deviation s mu_i. A scatter of s = 1 is the
 * Gaussian of the fitted decay; a smooth x keeps much closer to its trend. Solutions are drawn from the
 * posterior over the level, the power and the scatter.
 *
 * The posterior mean would be dominated by draws in which every alpha has a large error. So the aim is the
 * least expected logarithm of the error, which weighs relative losses alike in every draw. */
#include "choose/decay/corrections.h"
#include "choose/decay/logarithm.h"
#include "parallel/random.h"

enum {
  SCATTERS = 2,
  POWERS = 13, /* 0.875, 1, ..., 2.375 */
  LEVELS = 16, /* exp(-1.5), exp(-1.25), ..., exp(2.25) times the anchor's size */
  TRENDS = SCATTERS * POWERS * LEVELS,
  ALPHAS = 64,
  CLUSTERS = 16, /* at most */
  DRAWS = 128,
};

typedef struct {
  int count;
  int anchor; /* the last cluster of a size that noise never reaches, or else the first */
  cluster at[CLUSTERS];
  double sigma[CLUSTERS];     /* over the largest */
  double deviation[CLUSTERS]; /* of the noise, over that of white noise */
} leading;

/* How many singular values of A are at least sigma. */
static double directions_from(const spectrum *s, double sigma)
{
  double count = 0;
  for (int64_t i = 0; i < trace_term_count(s); i++) {
    const trace_term term = trace_term_at(s, i);
    if (term.sigma >= sigma) count += term.weight;
  }
  return count;
}

/* Takes the clusters until the filter discards one. The last are left out while they stand for many more
 * directions, whose summed noise would look like signal. False unless the rest reach well into the noise. */
static bool gather(const spectrum *s, const double *beta, double noise, const double *kept, leading *l)
{
  const double close = 0.99;
  for (cluster c = {0}; l->count < CLUSTERS && cluster_next(s, beta, noise, close, &c);) {
    l->at[l->count] = c;
    l->sigma[l->count++] = s->sigma[c.first] / s->sigma[0];
    if (kept[c.first] < negligible) break;
  }
  for (; l->count > 1 && kept[l->at[l->count - 1].first] < faint; l->count--) {
    l->anchor = l->count - 1;
    while (l->anchor > 0 && l->at[l->anchor].size < clear_of_noise) l->anchor--;
    if (directions_from(s, s->sigma[l->at[l->count - 1].first] / 2) <= 1.5 * l->count + 3) return true;
  }
  return false;
}

typedef struct {
  double mean_power, level[LEVELS], shape[POWERS][CLUSTERS];
  double cumulative[TRENDS]; /* of the posterior, not normalised */
} trends;

static double power_of(int step)
{
  return 0.875 + 0.125 * step;
}

static bool is_wide(int trend)
{
  return trend >= POWERS * LEVELS;
}

static void tabulate_trends(const leading *l, trends *t)
{
  const int anchor = l->anchor, next = anchor + 1 < l->count ? anchor + 1 : anchor;
  const double gap = -log(l->sigma[next]) / (anchor + 1); /* the mean fall in log sigma between values */
  t->mean_power = trend_power + power_per_gap * gap;
  for (int k = 0; k < LEVELS; k++) t->level[k] = l->at[anchor].size * exp(0.25 * (k - 6));
  for (int i = 0; i < l->count; i++) {
    const double log_sigma = log(l->sigma[i] / l->sigma[anchor]),
                 envelope = rise * log((i + 1.0) / (anchor + 1)) - fall * (i - anchor);
    for (int p = 0; p < POWERS; p++)
      t->shape[p][i] = exp(envelope + power_of(p) * log_sigma) * l->deviation[anchor] / l->deviation[i];
  }
}

/* What a trend says of one coefficient of observed size y. */
typedef struct {
  double centre;    /* the true value is normal about + or - this, */
  double precision; /* and the observed one has a variance of 1 over this; */
  double odds;      /* of the sign opposite to the observed one */
} prediction;

static prediction predict(const trends *t, int trend, int i, double y)
{
  const double s = is_wide(trend) ? wide_scatter : close_scatter,
               mu = t->level[trend % LEVELS] * t->shape[trend / LEVELS % POWERS][i];
  const double centre = sqrt(1 - s * s) * mu, precision = 1 / (1 + s * s * mu * mu),
               log_odds = 2 * y * centre * precision;
  return (prediction){centre, precision, log_odds > 20 ? 0 : exp(-log_odds)};
}

static double log_posterior(const leading *l, const trends *t, int trend)
{
  const double departure = (power_of(trend / LEVELS % POWERS) - t->mean_power) / power_deviation;
  double misfit = 0, density = 1;
  for (int i = 0; i < l->count; i++) {
    const double y = l->at[i].size;
    const prediction b = predict(t, trend, i, y);
    misfit += (y - b.centre) * (y - b.centre) * b.precision;
    density *= sqrt(b.precision) * (1 + b.odds);
  }
  return log(density) - 0.5 * (misfit + departure * departure) + (is_wide(trend) ? log(wide_odds) : 0);
}

static void weigh_trends(const leading *l, trends *t)
{
  double peak = -INFINITY, total = 0;
  for (int k = 0; k < TRENDS; k++) peak = fmax(peak, t->cumulative[k] = log_posterior(l, t, k));
  for (int k = 0; k < TRENDS; k++) t->cumulative[k] = total += exp(t->cumulative[k] - peak);
}

typedef double solutions[DRAWS][CLUSTERS];

/* Draws coordinates of x, with the observed signs counted as positive. The variates are the same for every
 * target and process, so that a choice depends on its data alone. They come in antithetic pairs (Hammersley
 * and Morton, 1956), which takes most of the sampling error out of a mean. */
static void draw_solutions(const leading *l, const trends *t, solutions x)
{
  static _Thread_local double uniform[CLUSTERS * DRAWS], normal[CLUSTERS * DRAWS];
  for (int k = uniform[0] > 0 ? LENGTH(uniform) : 0; k < LENGTH(uniform); k++) { /* only in the first call */
    uniform[k] = k % 2 ? 1 - uniform[k - 1] : random_uniform(random_stream(0, "leading signs"), k);
    normal[k] = k % 2 ? -normal[k - 1] : random_normal(random_stream(0, "leading values"), k);
  }
  for (int d = 0, trend = 0; d < DRAWS; d++) {
    while (t->cumulative[trend] < (d + 0.5) / DRAWS * t->cumulative[TRENDS - 1]) trend++;
    for (int i = 0; i < l->count; i++) {
      const prediction b = predict(t, trend, i, l->at[i].size);
      const double centre = uniform[i * DRAWS + d] * (1 + b.odds) > 1 ? -b.centre : b.centre,
                   share = 1 - b.precision;
      x[d][i] = (share * l->at[i].size + b.precision * centre + sqrt(share) * normal[i * DRAWS + d]) *
                l->deviation[i] / l->sigma[i];
    }
  }
}

/* The squared error in each draw at the alpha with the least mean log error. */
VECTORISED static void errors_at_best_alpha(const leading *l, solutions x, double *least)
{
  const double top = 10 * pow(l->sigma[l->anchor], 2), bottom = pow(l->sigma[l->count - 1], 2),
               ratio = pow(bottom / top, 1.0 / (ALPHAS - 1));
  double tikhonov[CLUSTERS][ALPHAS], errors[DRAWS][ALPHAS] = {{0}}, loss[ALPHAS] = {0}, alpha = top;
  for (int a = 0; a < ALPHAS; a++) {
    for (int i = 0; i < l->count; i++)
      tikhonov[i][a] = l->at[i].size * l->deviation[i] * l->sigma[i] / (l->sigma[i] * l->sigma[i] + alpha);
    alpha *= ratio;
  }
  for (int d = 0; d < DRAWS; d++)
    for (int i = 0; i < l->count; i++)
      for (int a = 0; a < ALPHAS; a++)
        errors[d][a] += (tikhonov[i][a] - x[d][i]) * (tikhonov[i][a] - x[d][i]);
  for (int d = 0; d < DRAWS; d += 4) /* one logarithm serves four draws */
    for (int a = 0; a < ALPHAS; a++)
      loss[a] += quick_log(errors[d][a] * errors[d + 1][a] * errors[d + 2][a] * errors[d + 3][a]);
  int best = 0;
  for (int a = 0; a < ALPHAS; a++)
    if (loss[a] < loss[best]) best = a;
  for (int d = 0; d < DRAWS; d++) least[d] = errors[d][best];
}

void leading_refine(const spectrum *s, const double *beta, double noise, const double *colour, double *kept)
{
  leading l = {0};
  if (!gather(s, beta, noise, kept, &l)) return;
  for (int i = 0; i < l.count; i++) l.deviation[i] = colour ? sqrt(colour[l.at[i].first]) : 1;
  trends t;
  solutions x;
  double error[DRAWS];
  tabulate_trends(&l, &t);
  weigh_trends(&l, &t);
  draw_solutions(&l, &t, x);
  errors_at_best_alpha(&l, x, error);

  /* Near that alpha, the mean log error changes as the squared distance to this weighted mean does. */
  double total = 0;
  for (int d = 0; d < DRAWS; d++) total += 1 / error[d];
  for (int i = 0; i < l.count; i++) {
    double sum = 0;
    for (int d = 0; d < DRAWS; d++) sum += x[d][i] / error[d];
    for (int64_t j = l.at[i].first; j < l.at[i].end; j++)
      kept[j] = sum / total * l.sigma[i] / (l.at[i].size * l.deviation[i]);
  }
}
