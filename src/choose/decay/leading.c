/* In a severely ill-posed problem, the one or two coefficients at the edge of the noise decide the error.
 * Their likely size is read from those before them. In units of the noise, the size of coefficient i follows
 *
 *   mu_i = level sigma_i^power i^rise exp(-fall i),
 *
 * and its true value is normal about +-sqrt(1 - s^2) mu_i, with deviation s mu_i. A scatter of s = 1 is the
 * Gaussian of the fitted decay; a smooth x keeps much closer to its trend. Solutions are drawn from the
 * posterior over the level, the power and the scatter.
 *
 * Their mean would serve the draws with a large error, which no alpha can help. The aim is the least expected
 * log error instead, which treats twice the best error alike in every draw. */
#include "choose/decay/leading.h"

#include "choose/decay/cluster.h"
#include "parallel/random.h"

enum {
  SCATTERS = 2,
  POWERS = 13, /* 0.875, 1, ..., 2.375 */
  LEVELS = 16, /* exp(-1.5), exp(-1.25), ..., exp(2.25) times the last clear coefficient */
  TRENDS = SCATTERS * POWERS * LEVELS,
  ALPHAS = 64,
};

/* Set on the tuning problems of the trial in bench/, with their own solutions and with random ones. */
static const double scatters[SCATTERS] = {0.17, 0.6}, scatter_odds[SCATTERS] = {1, 10};
static const double rise = 0.9, fall = 0.4;
static const double power_deviation = 0.28; /* of its normal prior, about usual_power */
static const double confidence = 1.5;       /* the likelihood counts to this power */

/* The gap is the mean fall in log sigma from one value to the next. */
static double usual_power(double gap)
{
  return 0.82 + 0.3 * gap;
}

typedef struct {
  int count;
  int64_t first[LEADING_LIMIT], end[LEADING_LIMIT]; /* each one's range of the spectrum */
  double sigma[LEADING_LIMIT], size[LEADING_LIMIT]; /* size is |beta| over the noise */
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
 * directions, whose summed noise would pass for signal. False unless the rest reach well into the noise. */
static bool gather(const spectrum *s, const double *beta, double noise, const double *kept, leading *l)
{
  const double close = 0.99, faint = 1e-2, discarded = 1e-5;
  *l = (leading){0};
  for (cluster c = {0}; l->count < LEADING_LIMIT && cluster_next(s, beta, noise, close, &c);) {
    const int i = l->count++;
    l->first[i] = c.first, l->end[i] = c.end, l->size[i] = c.size;
    l->sigma[i] = s->sigma[c.first] / s->sigma[0];
    if (kept[c.first] < discarded) break;
  }
  for (; l->count > 1 && kept[l->first[l->count - 1]] < faint; l->count--)
    if (directions_from(s, s->sigma[l->first[l->count - 1]] / 2) <= 1.5 * l->count + 3) return true;
  return false;
}

/* The last coefficient of a size that noise never reaches, or else the first. */
static int last_clear(const leading *l)
{
  int i = l->count - 1;
  while (i > 0 && l->size[i] < 6) i--;
  return i;
}

typedef struct {
  double usual_power, level[LEVELS], shape[POWERS][LEADING_LIMIT];
  double cumulative[TRENDS]; /* of the posterior, not normalised */
} trends;

static double power_of(int step)
{
  return 0.875 + 0.125 * step;
}

static void lay_trends(const leading *l, trends *t)
{
  const int anchor = last_clear(l), next = anchor + 1 < l->count ? anchor + 1 : anchor;
  t->usual_power = usual_power(-log(l->sigma[next]) / (anchor + 1));
  for (int k = 0; k < LEVELS; k++) t->level[k] = l->size[anchor] * exp(0.25 * (k - 6));
  for (int i = 0; i < l->count; i++) {
    const double log_sigma = log(l->sigma[i] / l->sigma[anchor]),
                 envelope = rise * log((i + 1.0) / (anchor + 1)) - fall * (i - anchor);
    for (int p = 0; p < POWERS; p++) t->shape[p][i] = exp(envelope + power_of(p) * log_sigma);
  }
}

/* What a trend says of one coefficient of observed size y. */
typedef struct {
  double centre;    /* the true value is normal about + or - this, */
  double precision; /* and the observed one has a variance of 1 over this; */
  double odds;      /* of the sign opposite to the observed one */
} belief;

static belief belief_in(const trends *t, int trend, int i, double y)
{
  const double s = scatters[trend / (POWERS * LEVELS)],
               mu = t->level[trend % LEVELS] * t->shape[trend / LEVELS % POWERS][i];
  const double centre = sqrt(1 - s * s) * mu, precision = 1 / (1 + s * s * mu * mu),
               lead = 2 * y * centre * precision;
  return (belief){centre, precision, lead > 20 ? 0 : exp(-lead)};
}

static double log_posterior(const leading *l, const trends *t, int trend)
{
  const double departure = (power_of(trend / LEVELS % POWERS) - t->usual_power) / power_deviation;
  double misfit = 0, density = 1;
  for (int i = 0; i < l->count; i++) {
    const double y = l->size[i];
    const belief b = belief_in(t, trend, i, y);
    misfit += (y - b.centre) * (y - b.centre) * b.precision;
    density *= sqrt(b.precision) * (1 + b.odds);
  }
  return confidence * (log(density) - 0.5 * misfit) + log(scatter_odds[trend / (POWERS * LEVELS)]) -
         0.5 * departure * departure;
}

static void weigh_trends(const leading *l, trends *t)
{
  double peak = -INFINITY, total = 0;
  for (int k = 0; k < TRENDS; k++) peak = fmax(peak, t->cumulative[k] = log_posterior(l, t, k));
  for (int k = 0; k < TRENDS; k++) t->cumulative[k] = total += exp(t->cumulative[k] - peak);
}

typedef double solutions[LEADING_DRAWS][LEADING_LIMIT];

/* Draws coordinates of x, with the observed signs counted as positive. */
static void draw_solutions(const leading_draws *draws, const leading *l, const trends *t, solutions x)
{
  for (int d = 0, trend = 0; d < LEADING_DRAWS; d++) {
    while (t->cumulative[trend] < (d + 0.5) / LEADING_DRAWS * t->cumulative[TRENDS - 1]) trend++;
    for (int i = 0; i < l->count; i++) {
      const belief b = belief_in(t, trend, i, l->size[i]);
      const double centre = draws->uniform[i][d] * (1 + b.odds) > 1 ? -b.centre : b.centre,
                   share = 1 - b.precision;
      x[d][i] = (share * l->size[i] + b.precision * centre + sqrt(share) * draws->normal[i][d]) / l->sigma[i];
    }
  }
}

/* The squared error in each draw at the alpha with the least mean log error. */
VECTORISED static void errors_at_best_alpha(const leading *l, solutions x, double *least)
{
  const double top = 10 * pow(l->sigma[last_clear(l)], 2), bottom = pow(l->sigma[l->count - 1], 2),
               ratio = pow(bottom / top, 1.0 / (ALPHAS - 1));
  double tikhonov[LEADING_LIMIT][ALPHAS], errors[LEADING_DRAWS][ALPHAS] = {{0}}, loss[ALPHAS] = {0},
                                          alpha = top;
  for (int a = 0; a < ALPHAS; a++) {
    for (int i = 0; i < l->count; i++)
      tikhonov[i][a] = l->size[i] * l->sigma[i] / (l->sigma[i] * l->sigma[i] + alpha);
    alpha *= ratio;
  }
  for (int d = 0; d < LEADING_DRAWS; d++)
    for (int i = 0; i < l->count; i++)
      for (int a = 0; a < ALPHAS; a++)
        errors[d][a] += (tikhonov[i][a] - x[d][i]) * (tikhonov[i][a] - x[d][i]);
  for (int d = 0; d < LEADING_DRAWS; d += 4) /* four to a logarithm */
    for (int a = 0; a < ALPHAS; a++)
      loss[a] += log(errors[d][a] * errors[d + 1][a] * errors[d + 2][a] * errors[d + 3][a]);
  int best = 0;
  for (int a = 0; a < ALPHAS; a++)
    if (loss[a] < loss[best]) best = a;
  for (int d = 0; d < LEADING_DRAWS; d++) least[d] = errors[d][best];
}

void leading_refine(const leading_draws *draws, const spectrum *s, const double *beta, double noise,
                    double *kept)
{
  leading l;
  if (!gather(s, beta, noise, kept, &l)) return;
  trends t;
  solutions x;
  double error[LEADING_DRAWS];
  lay_trends(&l, &t);
  weigh_trends(&l, &t);
  draw_solutions(draws, &l, &t, x);
  errors_at_best_alpha(&l, x, error);

  /* Near that alpha, the mean log error changes as the squared distance to this weighted mean does. */
  for (int i = 0; i < l.count; i++) {
    double sum = 0, total = 0;
    for (int d = 0; d < LEADING_DRAWS; d++) sum += x[d][i] / error[d], total += 1 / error[d];
    for (int64_t j = l.first[i]; j < l.end[i]; j++) kept[j] = sum / total * l.sigma[i] / l.size[i];
  }
}

/* Each draw has a mirror image, which takes most of the sampling error out of a mean. */
void leading_draws_fill(leading_draws *draws)
{
  const uint64_t signs = random_stream(0, "leading signs"), values = random_stream(0, "leading values");
  for (int i = 0; i < LEADING_LIMIT; i++)
    for (int d = 0; d < LEADING_DRAWS; d += 2) {
      const double uniform = random_uniform(signs, i * LEADING_DRAWS + d),
                   normal = random_normal(values, i * LEADING_DRAWS + d);
      draws->uniform[i][d] = uniform, draws->uniform[i][d + 1] = 1 - uniform;
      draws->normal[i][d] = normal, draws->normal[i][d + 1] = -normal;
    }
}
