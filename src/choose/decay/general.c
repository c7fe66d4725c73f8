/* Each case of the posterior gives Wiener's filter, and with it the expected squared error in x at every
 * alpha. Their mean would be dominated by cases in which every alpha has a large error. So the aim is the
 * least mean logarithm, which weighs relative losses alike in every case.
 *
 * Those errors take the generalised singular vectors to be orthogonal. The ladder shows two ways in which
 * they are not:
 *
 * - Where the data cover x unevenly, noise adds up along the vectors in squares, but a smooth x adds up in
 *   phase. It then counts for more in |x| than its coefficients say, and that excess is added to the signal.
 * - The penalty extrapolates x into regions that the data hardly see, and can overshoot there. Then |x| falls
 *   as alpha falls, which it never does for L = I. A solution pays for the norm that a later one sheds. */
#include "choose/decay/general.h"

#include "choose/decay/constants.h"
#include "choose/decay/general_posterior.h"
#include "choose/decay/logarithm.h"

#include <float.h>

enum { ABOVE = 12, ALPHAS = ABOVE + MAX_NODES }; /* sigma^2 at each node, after a few larger alphas */

/* What the targets share. */
typedef struct {
  nodes n;
  double colour[NOISE_MODELS][MAX_NODES + 1];
  int alphas;
  double factor[MAX_NODES][ALPHAS]; /* Tikhonov's */
} setting;

static double alpha_at(const nodes *n, int a)
{
  return pow(sigma_at(n, a - ABOVE), 2);
}

static void setting_create(const spectrum *s, const general_context *known, setting *out)
{
  const nodes *n = &out->n;
  nodes_create(s, known, &out->n);
  for (int model = 0; model < (known->ladder->rungs ? NOISE_MODELS : 1); model++)
    node_colours(n, model, out->colour[model]);
  out->alphas = ABOVE + n->count;
  for (int j = 0; j < n->count; j++)
    for (int a = 0; a < out->alphas; a++) out->factor[j][a] = 1 / (1 + exp(2 * (j + ABOVE - a) * n->spacing));
}

/* ---- What the ladder shows of one target ---- */

typedef struct {
  double excess[MAX_NODES];    /* of the signal's variance */
  double inflation[MAX_NODES]; /* of a coefficient's part of |x|^2, by that excess */
  double overshoot[MAX_RUNGS]; /* log |x|^2, less its least value at any later rung */
  double norm[MAX_RUNGS];      /* |x|^2 */
} departures;

/* The squared norm of a step, if the vectors were orthogonal. */
typedef struct {
  double target, noise; /* for the target, and for white noise of variance 1 */
  double deviation;     /* of the latter, relative to it */
} orthogonal_step;

static orthogonal_step predict_step(const nodes *n, const double *squares, int k)
{
  const double *alpha = n->known->ladder->alpha + k;
  orthogonal_step out = {0};
  double variance = 0;
  for (int j = 0; j < n->count; j++) {
    const double square = pow(sigma_at(n, j), 2);
    const double change = square * (alpha[0] - alpha[1]) / (square + alpha[0]) / (square + alpha[1]);
    const double gain = change * change * n->gain[j];
    out.target += gain * squares[j];
    out.noise += gain * n->directions[j];
    variance += 2 * gain * gain * n->directions[j];
  }
  out.deviation = sqrt(variance) / out.noise;
  return out;
}

/* How far each step exceeds that, over the noise's. A ratio that lasts to the foot of the ladder is no
 * signal, but a bias in the norms that the probes gave. A step of few directions can be short by chance. */
static void find_excess(const nodes *n, const double *squares, const double *steps, double *excess,
                        double *inflation)
{
  double bias = 1;
  for (int k = n->known->ladder->rungs - 2; k >= 0; k--) {
    const orthogonal_step expected = predict_step(n, squares, k);
    const double chance =
        (1 + general_chance_share) * exp(fmin(general_chance_deviations * expected.deviation, 20));
    const double least_bias = fmin(1, 1 / general_most_bias + 4 * expected.deviation);
    const double most_bias = fmax(1, general_most_bias - 15 * expected.deviation);
    if (k + 2 == n->known->ladder->rungs) bias = most_bias;
    bias = fmin(bias, fmax(least_bias, steps[k] / expected.target));
    excess[k] =
        general_excess_factor * fmax(0, (steps[k] - bias * chance * expected.target) / expected.noise);
    inflation[k] = excess[k] > 0 && expected.target > 0 ? excess[k] * expected.noise / expected.target : 0;
  }
}

static departures find_departures(const nodes *n, const double *squares, int64_t row)
{
  const ladder *l = n->known->ladder;
  departures out = {0};
  if (!l->rungs) return out;
  const ladder_target *path = &l->targets[row];
  double excess[MAX_RUNGS], inflation[MAX_RUNGS], least = INFINITY;
  find_excess(n, squares, path->step, excess, inflation);
  for (int j = 0; j < n->count; j++) {
    out.excess[j] = value_at(excess, 1, n->step[j]);
    out.inflation[j] = value_at(inflation, 1, n->step[j]);
  }
  for (int k = l->rungs - 1; k >= 0; k--) {
    out.norm[k] = fmax(path->norm[k], DBL_MIN);
    least = fmin(least, out.norm[k]);
    out.overshoot[k] = log(out.norm[k]) - log(least);
  }
  return out;
}

/* ---- One target's estimate ---- */

typedef struct {
  double kept[MAX_CASES][MAX_NODES]; /* Wiener's filter */
  double variance[MAX_CASES];        /* of x about the filtered solution */
  double error[MAX_CASES][ALPHAS];   /* squared, and expected */
} outcomes;

VECTORISED static void follow_case(const setting *s, const posterior *p, const departures *seen, int d,
                                   outcomes *out)
{
  const nodes *n = &s->n;
  const double *colour = s->colour[p->cases[d].model], noise = p->cases[d].noise;
  double signal[MAX_NODES], error[ALPHAS] = {0};
  double variance = fmax(n->known->ladder->undamped, 1e-6 * n->gain[0]);
  law_signal(n, p->cases[d].law, signal);
  for (int j = 0; j < n->count; j++) {
    const double whole =
        general_signal_factor * signal[j] + fmin(seen->excess[j] / noise, general_most_excess * signal[j]);
    const double kept = out->kept[d][j] = whole / (whole + colour[j]),
                 size = n->gain[j] * p->square[j] * (1 + seen->inflation[j]);
    variance += n->directions[j] * n->gain[j] * colour[j] * kept;
    for (int a = 0; size > 0 && a < s->alphas; a++)
      error[a] += size * (s->factor[j][a] - kept) * (s->factor[j][a] - kept);
  }
  out->variance[d] = fmax(noise * variance, DBL_MIN);
  for (int a = 0; a < s->alphas; a++) out->error[d][a] = error[a] + out->variance[d];
}

static int least_of(int count, const double *values)
{
  int least = 0;
  for (int i = 1; i < count; i++)
    if (values[i] < values[least]) least = i;
  return least;
}

typedef struct {
  double kept[MAX_NODES]; /* the filter that makes it from least squares */
  double variance;        /* of x about it */
  double price;           /* of the overshoot, in the logarithm of the squared error */
  departures seen;
} estimate;

static double overshoot_cost(const ladder *l, const estimate *e, double alpha)
{
  return l->rungs ? e->price * value_at(e->seen.overshoot, 1, rung_of(l, alpha)) : 0;
}

/* Sets the price. Where x is known well, its norm changes by more than its error can, and tells nothing. */
static int best_alpha(const setting *s, const posterior *p, const outcomes *o, estimate *e)
{
  const ladder *l = s->n.known->ladder;
  double loss[ALPHAS] = {0};
  for (int d = 0; d < p->count; d++)
    for (int a = 0; a < s->alphas; a++) loss[a] += p->cases[d].weight * quick_log(o->error[d][a]);
  const int best = least_of(s->alphas, loss);
  if (!l->rungs) return best;
  const double norm = value_at(e->seen.norm, 1, rung_of(l, alpha_at(&s->n, best)));
  e->price = general_overshoot_price / (1 + general_known_well * norm / exp(loss[best]));
  for (int a = 0; a < s->alphas; a++) loss[a] += overshoot_cost(l, e, alpha_at(&s->n, a));
  return least_of(s->alphas, loss);
}

/* Near the best alpha, the mean log error changes as the squared distance to this weighted mean does. */
static void average_cases(const nodes *n, const posterior *p, const outcomes *o, int best, estimate *e)
{
  double weight[MAX_CASES] = {0}, total = 0;
  for (int d = 0; d < p->count; d++) weight[d] = o->error[d][best];
  const double least = weight[least_of(p->count, weight)];
  for (int d = 0; d < p->count; d++) total += weight[d] = p->cases[d].weight * least / weight[d];
  for (int d = 0; d < p->count; d++)
    for (int j = 0; j < n->count; j++) e->kept[j] += weight[d] / total * o->kept[d][j];
  for (int d = 0; d < p->count; d++) {
    double variance = o->variance[d];
    for (int j = 0; j < n->count; j++)
      variance += n->gain[j] * p->square[j] * (1 + e->seen.inflation[j]) * pow(o->kept[d][j] - e->kept[j], 2);
    e->variance += weight[d] / total * variance;
  }
}

/* Without a residual, a rough part of x looks like noise. So a small gain from filtering is not relied on,
 * unless A is wide: what no datum sees then outweighs what filtering can lose. */
static bool gain_is_reliable(const nodes *n, const double *colour, const double *kept)
{
  double plain = 0, filtered = 0;
  for (int j = 0; j < n->count; j++) {
    plain += n->directions[j] * n->gain[j] * colour[j];
    filtered += n->directions[j] * n->gain[j] * colour[j] * kept[j];
  }
  return n->directions[n->count] > 0 || n->known->noise_variance > 0 || n->known->wide ||
         plain > pow(general_least_gain, 2) * filtered;
}

/* The estimate comes as zeros. */
static void find_estimate(const setting *s, const posterior *p, int64_t row, outcomes *o, estimate *e)
{
  const nodes *n = &s->n;
  e->seen = find_departures(n, p->square, row);
  for (int d = 0; d < p->count; d++) follow_case(s, p, &e->seen, d, o);
  average_cases(n, p, o, best_alpha(s, p, o, e), e);
  if (gain_is_reliable(n, s->colour[p->likeliest], e->kept)) return;
  for (int j = 0; j < n->count; j++) e->kept[j] = 1;
}

/* ---- All targets of a patch ---- */

/* A spectrum may reach far below the last node. The signal goes on falling there. */
static double kept_at(const nodes *n, const estimate *e, place at, double sigma)
{
  const double kept = value_at(e->kept, 1, at), below = sigma / sigma_at(n, n->count - 1);
  if (below >= 1 || kept >= 1) return kept;
  const double signal = kept * pow(below, general_power);
  return signal / (signal + 1 - kept);
}

/* The distance in x is the plain one, once each coefficient is multiplied by the norm of its vector. */
static PetscErrorCode score_target(const nodes *n, const spectrum *s, const place *places, patch one,
                                   const estimate *e, table *t)
{
  const int64_t size = s->count, row = one.row + one.first_target;
  SCRATCH(double, beta, size);
  SCRATCH(double, mean, size);
  for (int64_t i = 0; i < size; i++) {
    const double norm =
        exp(value_at(n->log_norm, 1, places[i])) * sqrt(1 + value_at(e->seen.inflation, 1, places[i]));
    beta[i] = norm * s->beta[one.first_target * size + i];
    mean[i] = kept_at(n, e, places[i], s->sigma[i]) * beta[i] / s->sigma[i];
  }
  spectrum weighted = *s;
  weighted.beta = beta;
  TRY(model_squares(&weighted, (patch){row, 0, 1, one.first_point, one.end_point}, mean, RISK, t));
  double *risk = table_row(t, RISK, row);
  for (int64_t i = one.first_point; i < one.end_point; i++)
    risk[i] +=
        (risk[i] + e->variance) * expm1(fmin(overshoot_cost(n->known->ladder, e, t->points[i].alpha), 20));
  return OK;
}

PetscErrorCode general_risk(const void *context, const spectrum *s, patch part, table *t)
{
  const general_context *known = context;
  const ladder *l = known->ladder;
  const int64_t size = s->count, first = part.first_target, count = part.end_target - first;
  if (!size || !count) return model_squares(s, part, NULL, RISK, t);
  SCRATCH(setting, shared, 1);
  SCRATCH(outcomes, work, 1);
  SCRATCH(place, places, size);
  SCRATCH(posterior, targets, count);
  const nodes *n = &shared->n;
  setting_create(s, known, shared);
  for (int64_t i = 0; i < size; i++) places[i] = node_of(n, s->sigma[i]);
  for (int64_t k = 0; k < count; k++) {
    const double *beta = s->beta + (first + k) * size;
    for (int64_t i = 0; i < size; i++) deposit(targets[k].square, places[i], beta[i] * beta[i]);
    targets[k].square[n->count] = s->outside[first + k];
    targets[k].lag = l->rungs ? l->targets[part.row + first + k].lag : NAN;
  }
  TRY(posteriors_find(n, count, targets));
  for (int64_t k = 0; k < count; k++) {
    const int64_t row = part.row + first + k;
    const patch one = {part.row, first + k, first + k + 1, part.first_point, part.end_point};
    estimate e = {0};
    find_estimate(shared, &targets[k], row, work, &e);
    TRY(score_target(n, s, places, one, &e, t));
    if (l->rungs) known->correlation[row] = correlations[model_correlation(targets[k].likeliest)];
  }
  return OK;
}
