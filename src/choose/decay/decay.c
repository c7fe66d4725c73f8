/* An empirical Bayes estimate. With s = sigma / sigma_1, take each beta_i as normal, with one of the
 * variances
 *
 *   c (s^q + tau)                   a signal that decays, on a floor of white noise; or
 *   c (s^q + tau s^2 + rounding)    no noise: that signal, and a rough part of x.
 *
 * The scale c is profiled out, and the filter is Wiener's (1949), s^q / (s^q + tau), at the posterior means
 * of q and log tau on a grid. Where many coefficients pass the filter, it is fitted again near the noise;
 * where few do, leading.c refines it. Nothing is filtered if the data do not favour a floor, if the expected
 * gain is too small to rely on, or if the floor is itself signal. constants.h holds every threshold.
 *
 * Columns in mixed units, and heavy rows, break the power law. So the part after a wide gap in the spectrum
 * is fitted by itself if it holds signal, and a coefficient that noise cannot explain is always kept.
 *
 * Correlated noise has tau times a colour in place of tau, and correlation.c chooses the colours.
 *
 * Every sum is an integral over the spectrum, so the spectrum is first spread onto a few nodes in log s. The
 * same code then serves Ritz values with quadrature weights. */
#include "choose/decay/decay.h"

#include "choose/decay/corrections.h"
#include "choose/decay/logarithm.h"
#include "linalg/blas.h"

#include <float.h>

enum {
  POWERS = 7,   /* q = 2, 2.5, ..., 5 */
  FLOORS = 160, /* tau = 1e4 ... 1e-36 */
  FAMILY = POWERS * FLOORS,
  HYPOTHESES = 2 * FAMILY,
  NODES_PER_DECADE = 12,
  MIN_NODES = 24,
  MAX_NODES = 256,
  BATCH = 64,
};

static double log_floor(int hypothesis)
{
  return log(10) * (4 - 0.25 * (hypothesis % FLOORS));
}

static double power_of(int hypothesis)
{
  const int step = hypothesis % FAMILY / FLOORS;
  return 2 + 0.5 * step;
}

/* The spectrum that one fit sees: all of it, or what follows a wide gap. */
typedef struct {
  spectrum s;       /* without the head, except that each target's row of beta still starts with it */
  int64_t head;     /* the number of values before the gap */
  int64_t last_gap; /* and before the gap that precedes it; or 0 */
  double dimension, noise_variance;
  const double *colour; /* as in the context, without the head */
  bool mixed_units;     /* the columns' sizes account for half the decades of the whole spectrum */
  bool gap_from_units;  /* and for nearly all those down to the end of the gap */
} segment;

/* Node j lies at log s = -j spacing. One more, the last, stands for sigma = 0. */
typedef struct {
  int nodes;
  double sigma_max, spacing;
  double weight[MAX_NODES + 1], data_from[MAX_NODES + 2]; /* directions at a node, and from it to the last */
  double colour[MAX_NODES + 1];                           /* the variance of the noise, over tau */
  double signal[POWERS][MAX_NODES + 1];
  double (*precision)[HYPOTHESES], (*log_det_from)[HYPOTHESES]; /* a row for each node, and then zeros */
  double tables[];
} decay;

/* The node before a singular value, and the share that goes to the one after. */
typedef struct {
  int node;
  double share;
  double fall; /* of the signal from the last node to a value below it, at the least power; or else 1 */
} place;

static place locate(const decay *d, double sigma)
{
  const double depth = fmax(0, log(d->sigma_max / sigma) / d->spacing), position = fmin(depth, d->nodes - 1);
  const int node = (int)fmin(position, d->nodes - 2);
  return (place){node, position - node, exp(-2 * d->spacing * (depth - position))};
}

static void deposit(double *nodes, place at, double amount)
{
  nodes[at.node] += (1 - at.share) * amount;
  nodes[at.node + 1] += at.share * amount;
}

static void count_directions(const spectrum *s, double dimension, decay *d)
{
  double null = dimension;
  for (int64_t i = 0; i < trace_term_count(s); i++) {
    const trace_term term = trace_term_at(s, i);
    if (term.sigma == 0) continue;
    deposit(d->weight, locate(d, term.sigma), term.weight);
    null -= term.weight;
  }
  d->weight[d->nodes] = null >= 0.5 ? null : 0; /* less than one direction is an iteration's remainder */
}

/* A node without directions takes the colour of the one before it. */
static void colour_nodes(const segment *part, decay *d)
{
  double directions[MAX_NODES] = {0};
  for (int64_t i = 0; part->colour && i < part->s.count; i++) {
    deposit(d->colour, locate(d, part->s.sigma[i]), part->colour[i]);
    deposit(directions, locate(d, part->s.sigma[i]), 1);
  }
  for (int j = 0; j < d->nodes; j++)
    d->colour[j] = directions[j] > 0 ? d->colour[j] / directions[j] : j ? d->colour[j - 1] : 1;
  d->colour[d->nodes] = 1; /* the squares outside are divided by their colour instead */
}

VECTORISED static void tabulate(decay *d)
{
  double tau[FLOORS];
  for (int f = 0; f < FLOORS; f++) tau[f] = exp(log_floor(f));
  for (int j = d->nodes; j >= 0; j--) {
    d->data_from[j] = d->data_from[j + 1] + d->weight[j];
    if (j == d->nodes && d->weight[j] == 0) continue;
    for (int p = 0; j < d->nodes && p < POWERS; p++)
      d->signal[p][j] = exp(-j * d->spacing * power_of(p * FLOORS));
    for (int h = 0; h < HYPOTHESES; h += FLOORS) {
      const double steady = d->signal[h % FAMILY / FLOORS][j] + (h < FAMILY ? 0 : rounding),
                   shape = h < FAMILY ? d->colour[j] : d->signal[0][j], weight = d->weight[j];
      double *precision = d->precision[j] + h, *log_det = d->log_det_from[j] + h;
      const double *later = d->log_det_from[j + 1] + h;
#pragma omp simd
      for (int f = 0; f < FLOORS; f++) {
        const double variance = steady + tau[f] * shape;
        precision[f] = 1 / variance;
        log_det[f] = later[f] + weight * quick_log(variance);
      }
    }
  }
}

/* A target's fit to the nodes from `first` on. */
typedef struct {
  int first;
  double *misfit;                         /* for each hypothesis, the sum of beta^2 / variance */
  double likelihood[HYPOTHESES], best[2]; /* logarithms; the greatest with noise, and without */
  double wiener[MAX_NODES], noise;
} fitted;

VECTORISED static void find_likelihoods(const decay *d, int families, fitted *f)
{
  const double *log_det = d->log_det_from[f->first], *misfit = f->misfit, data = d->data_from[f->first];
  for (int family = 0; family < families; family++) {
    double best = -DBL_MAX;
#pragma omp simd reduction(max : best)
    for (int h = family * FAMILY; h < (family + 1) * FAMILY; h++) {
      f->likelihood[h] = -0.5 * (log_det[h] + data * quick_log(misfit[h]));
      best = f->likelihood[h] > best ? f->likelihood[h] : best;
    }
    f->best[family] = best;
  }
}

/* A power law alone is the hypothesis without noise that has the least rough part. */
static bool favours_a_floor(const fitted *f, double evidence_over_rough)
{
  double needed = f->best[1] + evidence_over_rough;
  for (int h = FAMILY + FLOORS - 1; h < HYPOTHESES; h += FLOORS)
    needed = fmax(needed, f->likelihood[h] + over_power);
  return f->misfit[0] > 0 && f->best[0] > needed;
}

/* The log likelihood gained over hypothesis 0, which takes every coefficient for noise. */
static double evidence_of_signal(const fitted *f)
{
  return fmax(f->best[0], f->best[1]) - f->likelihood[0];
}

/* Coefficients that are all alike are pure noise, or else all signal from columns in mixed units. If the
 * residual has too few directions to tell, a spectrum that falls by a decade every few values is put down to
 * units. */
static bool flat_from_units(const decay *d, const segment *part, const fitted *f)
{
  const double decades = d->spacing * (d->nodes - 1) / log(10);
  return part->mixed_units && d->weight[d->nodes] < few_rows && d->data_from[0] < few_rows * decades &&
         evidence_of_signal(f) < over_power;
}

static void find_filter(const decay *d, fitted *f)
{
  double posterior[FAMILY], peak = -INFINITY, total = 0, power = 0, floor = 0, scale = 0;
  for (int h = 0; h < FAMILY; h++) {
    const double q = power_of(h);
    posterior[h] = f->likelihood[h] - prior_exponent * fabs(log_floor(h)) / q -
                   0.5 * (q - usual_power) * (q - usual_power);
    if (posterior[h] > peak) peak = posterior[h];
  }
  for (int h = 0; h < FAMILY; h++) {
    if (posterior[h] < peak - 20) continue;
    const double weight = exp(posterior[h] - peak);
    total += weight;
    power += weight * power_of(h);
    floor += weight * log_floor(h);
    scale += weight * log(f->misfit[h] / d->data_from[f->first]);
  }
  for (int j = 0; j < d->nodes; j++)
    f->wiener[j] = 1 / (1 + d->colour[j] * exp((floor + j * d->spacing * power) / total));
  f->noise = exp(0.5 * (scale + floor) / total);
}

/* The first node that is near the noise, or that is needed to have enough directions of signal. */
static int first_near_noise(const decay *d, const double *wiener)
{
  int j = d->nodes - 1;
  for (double directions = 0; j > 0; j--) {
    directions += d->weight[j] * wiener[j];
    if (directions >= enough_signal && wiener[j - 1] > 1 - 1 / far_above_noise) break;
  }
  return j;
}

/* No signal follows one power over its whole range, and only the slope near the noise sets the filter. A
 * smooth x may end before that range begins. The second fit then sees only noise, and says nothing of the
 * nodes before. */
static PetscErrorCode refit_near_noise(const decay *d, const double *energy, fitted *f)
{
  f->first = first_near_noise(d, f->wiener);
  if (!f->first) return OK;
  const int width = d->nodes + 1 - f->first;
  TRY(gemm(PLAIN, PLAIN, 1, FAMILY, width, 1, energy + f->first, width, d->precision[f->first], HYPOTHESES, 0,
           f->misfit, FAMILY));
  find_likelihoods(d, 1, f);
  find_filter(d, f);
  if (f->wiener[f->first - 1] < passed)
    for (int j = 0; j < f->first; j++) f->wiener[j] = 1;
  return OK;
}

/* Filtering divides the expected squared error by sum 1/s^2 over sum w/s^2. When few directions hold the
 * error of least squares, it is often far below its expectation, and the gain must be larger to be relied
 * on; the more so if the filter discards even the leading direction. A modest gain will do if many directions
 * of signal support the power law, and a residual shows the noise. */
static bool gain_is_reliable(const decay *d, const segment *part, const double *wiener)
{
  double plain = 0, square = 0, filtered = 0, signal = 0;
  for (int j = 0; j < d->nodes; j++) {
    const double term = d->weight[j] * d->colour[j] / d->signal[0][j];
    plain += term;
    square += term * d->colour[j] / d->signal[0][j];
    filtered += term * wiener[j];
    signal += d->weight[j] * wiener[j];
  }
  const double directions = plain * plain / square,
               needed = gain_needed / (directions * directions * wiener[0]);
  const bool supported = signal > enough_signal && d->weight[d->nodes] >= few_rows && !part->mixed_units;
  return plain > filtered * (1 + (supported ? fmin(needed, supported_gain) : needed));
}

/* The filter goes on falling below the last node, or noise over a tiny sigma would swamp the estimate. */
static void spread_filter(const fitted *f, int64_t count, const place *places, double *kept)
{
  for (int64_t i = 0; i < count; i++) {
    const place at = places[i];
    kept[i] = (1 - at.share) * f->wiener[at.node] + at.share * f->wiener[at.node + 1];
    if (kept[i] < 1) kept[i] *= at.fall / (1 + kept[i] * (at.fall - 1));
  }
}

static double directions_discarded(const decay *d, const double *wiener)
{
  double sum = 0;
  for (int j = 0; j < d->nodes; j++) sum += d->weight[j] * (1 - wiener[j]);
  return sum;
}

/* The square of what the filter takes from the least-squares solution, over that of what it leaves. */
static double share_removed(const spectrum *s, const double *beta, const double *kept)
{
  double removed = 0, left = 0;
  for (int64_t i = 0; i < s->count; i++) {
    const double x = beta[i] / s->sigma[i];
    removed += (1 - kept[i]) * (1 - kept[i]) * x * x;
    left += kept[i] * kept[i] * x * x;
  }
  return removed / left;
}

/* Correlated noise can look exactly like a rough part of x. It has the benefit of the doubt, unless it would
 * hardly change x. An error in A can make a predictable floor, but least squares is then far too large. */
static bool filtering_pays(const decay *d, const segment *part, const double *beta, const fitted *f,
                           const double *kept)
{
  const double removed = share_removed(&part->s, beta, kept);
  const bool harmful = part->colour && removed > slight_share;
  return favours_a_floor(f, harmful ? coloured_over_rough : over_rough) && !flat_from_units(d, part, f) &&
         gain_is_reliable(d, part, f->wiener) &&
         !(removed < modest_share && floor_is_predictable(&part->s, beta, f->noise));
}

/* One target's filter factors, from its sums of beta^2 at the nodes and the likelihoods of those. */
static PetscErrorCode choose_filter(const decay *d, const segment *part, const place *places,
                                    const double *beta, const double *energy, fitted *f, double *kept)
{
  const spectrum *s = &part->s;
  find_filter(d, f);
  spread_filter(f, s->count, places, kept);
  if (!filtering_pays(d, part, beta, f, kept)) {
    for (int64_t i = 0; i < s->count; i++) kept[i] = 1;
    return OK;
  }
  TRY(refit_near_noise(d, energy, f));
  spread_filter(f, s->count, places, kept);
  SCRATCH(double, whitened, s->count);
  for (int64_t i = 0; i < s->count; i++)
    whitened[i] = part->colour ? beta[i] / sqrt(part->colour[i]) : beta[i];
  leading_refine(s, whitened, f->noise, part->colour, kept);
  const outlier_test test = {energy[d->nodes], d->weight[d->nodes], directions_discarded(d, f->wiener),
                             part->mixed_units};
  outliers_keep(s, whitened, test, kept);
  return OK;
}

/* A gap among directions that the filter already discards is most likely due to chance, and needs decisive
 * evidence. The last few directions of a regression in mixed units need little. */
static double evidence_to_split(const segment *part, const double *kept)
{
  double discarded = 0;
  for (int64_t i = 0; i < part->head; i++) discarded += 1 - kept[i];
  if (discarded > few_values) return decisive;
  return part->mixed_units && (double)part->s.count <= few_values ? significant : over_power;
}

/* Whether the part after a gap is to be fitted by itself, rather than as the noise of the head. It is if
 *  - it holds signal; or
 *  - it shows no noise, and either small columns explain the gap or its coefficients exceed the head's; or
 *  - a joint fit with the values since the last gap would take it for rounding errors. */
static bool is_separate(const decay *d, const segment *part, const double *beta, const double *energy,
                        const double *kept, const fitted *f)
{
  if (evidence_of_signal(f) > evidence_to_split(part, kept)) return true;
  double head = 0, since_gap = 0, tail = 0;
  for (int64_t i = 0; i < part->head; i++) head += beta[i] * beta[i];
  for (int64_t i = part->last_gap; i < part->head; i++) since_gap += beta[i] * beta[i];
  for (int j = 0; j <= d->nodes; j++) tail += energy[j] / d->data_from[0];
  if (!favours_a_floor(f, over_rough) && (part->gap_from_units || head < tail)) return true;
  return tail < 1e3 * rounding * since_gap;
}

/* Writes the filter factors of the targets for which the segment is separate. The head passes unfiltered. */
static PetscErrorCode estimate(const decay *d, const segment *part, double *filters)
{
  const spectrum *s = &part->s;
  const int64_t width = d->nodes + 1, head = part->head, n = head + s->count;
  SCRATCH(place, places, s->count);
  SCRATCH(double, misfit, min64(BATCH, s->targets) * HYPOTHESES + 1);
  for (int64_t i = 0; i < s->count; i++) places[i] = locate(d, s->sigma[i]);

  for (int64_t done = 0; done < s->targets; done += BATCH) {
    const int64_t count = min64(BATCH, s->targets - done);
    SCRATCH(double, energy, count *width);
    for (int64_t t = 0; t < count; t++) {
      const double *beta = s->beta + (done + t) * n + head;
      for (int64_t i = 0; i < s->count; i++) deposit(energy + t * width, places[i], beta[i] * beta[i]);
      energy[t * width + d->nodes] = s->outside[done + t] / (part->colour ? part->colour[s->count] : 1) +
                                     given_noise_weight * part->noise_variance;
    }
    TRY(gemm(PLAIN, PLAIN, count, HYPOTHESES, width, 1, energy, width, d->precision[0], HYPOTHESES, 0, misfit,
             HYPOTHESES));
    for (int64_t t = 0; t < count; t++) {
      const double *beta = s->beta + (done + t) * n;
      double *kept = filters + (done + t) * n;
      fitted f = {.misfit = misfit + t * HYPOTHESES};
      find_likelihoods(d, 2, &f);
      if (head && !is_separate(d, part, beta, energy + t * width, kept, &f)) continue;
      for (int64_t i = 0; i < head; i++) kept[i] = 1;
      TRY(choose_filter(d, part, places, beta + head, energy + t * width, &f, kept + head));
    }
  }
  return OK;
}

/* Values beyond the cap on the span share the last node, since they lie below every floor of the grid. If
 * they hold signal, they are kept as outliers. */
static PetscErrorCode fit_segment(const segment *part, double *filters)
{
  const spectrum *s = &part->s;
  const double span = fmin(fmax(log(s->sigma[0] / s->sigma[s->count - 1]), 0.01), 50);
  const int nodes = (int)fmin(fmax(round(NODES_PER_DECADE * span / log(10)), MIN_NODES), MAX_NODES);
  SCOPED(free_scratch) decay *d = NULL;
  TRY(PetscCalloc(sizeof *d + sizeof *d->precision * (2 * (size_t)nodes + 3), &d));
  d->precision = (double(*)[HYPOTHESES])d->tables;
  d->log_det_from = d->precision + nodes + 1;
  d->nodes = nodes;
  d->sigma_max = s->sigma[0];
  d->spacing = span / (nodes - 1);
  count_directions(s, part->dimension, d);
  if (part->noise_variance > 0) d->weight[nodes] += given_noise_weight;
  colour_nodes(part, d);
  tabulate(d);
  return estimate(d, part, filters);
}

/* In a severely ill-posed problem the ratios of successive values reach a few hundred, but gradually. */
static bool follows_a_gap(const spectrum *s, int64_t i)
{
  const double before = i > 1 ? s->sigma[i - 2] / s->sigma[i - 1] : 1;
  return s->sigma[i - 1] / s->sigma[i] > fmin(wide_gap, sudden_gap * before);
}

/* The nodes of a quadrature that lie above the middle of the gap belong to the head. */
static PetscErrorCode fit_after_gap(const segment *whole, int64_t last_gap, int64_t head, double column_span,
                                    double *filters)
{
  const spectrum *s = &whole->s;
  const double middle = sqrt(s->sigma[head - 1] * s->sigma[head]);
  SCRATCH(double, weight, trace_term_count(s) + 1);
  segment tail = *whole;
  for (int64_t i = 0; i < trace_term_count(s); i++) {
    const trace_term term = trace_term_at(s, i);
    weight[i] = term.sigma < middle ? term.weight : 0;
    tail.dimension -= term.weight - weight[i];
  }
  tail.s.count -= head;
  tail.s.sigma += head;
  tail.s.weight = weight;
  if (tail.colour) tail.colour += head;
  tail.head = head;
  tail.last_gap = last_gap;
  tail.gap_from_units = whole->mixed_units && gap_over_columns * column_span > s->sigma[0] / s->sigma[head];
  return fit_segment(&tail, filters);
}

static bool has_mixed_units(const spectrum *s, double column_span)
{
  return column_span > sqrt(s->sigma[0] / s->sigma[s->count - 1]);
}

bool decay_allows_colours(const spectrum *s, int64_t columns, double column_span)
{
  const double scatter = s->ritz ? sqrt((double)columns) : 0; /* of the probes' count */
  const bool dependent = spectrum_directions(s) < (double)columns - scatter;
  return s->count > 1 && (dependent || column_span < alike_columns || !has_mixed_units(s, column_span));
}

PetscErrorCode decay_fit(const spectrum *s, decay_context context, int64_t first, int64_t targets,
                         double *kept)
{
  const int64_t n = s->count;
  if (!n || !targets) return OK;
  segment whole = {*s, .dimension = context.dimension, .noise_variance = context.noise_variance,
                   .colour = context.colour, .mixed_units = has_mixed_units(s, context.column_span)};
  whole.s.targets = targets;
  whole.s.beta += first * n;
  whole.s.outside += first;
  TRY(fit_segment(&whole, kept));
  for (int64_t head = 1, last_gap = 0; head < n; head++) {
    if (!follows_a_gap(s, head)) continue;
    TRY(fit_after_gap(&whole, last_gap, head, context.column_span, kept));
    last_gap = head;
  }
  return OK;
}
