#include "choose/decay/general_nodes.h"

#include "choose/decay/constants.h"

enum { NODES_PER_DECADE = 8, MIN_NODES = 13 };

static place place_at(double position, int count)
{
  position = fmin(fmax(0, position), count - 1);
  const int before = (int)fmax(0, fmin(position, count - 2));
  return (place){before, position - before};
}

place node_of(const nodes *n, double sigma)
{
  return place_at(log(n->sigma_max / sigma) / n->spacing, n->count);
}

double sigma_at(const nodes *n, int j)
{
  return n->sigma_max * exp(-j * n->spacing);
}

place rung_of(const ladder *l, double alpha)
{
  const double *a = l->alpha;
  int k = 0;
  while (k + 2 < l->rungs && a[k + 1] > alpha) k++;
  return place_at(k + log(a[k] / alpha) / log(a[k] / a[k + 1]), l->rungs);
}

/* A step stands at the geometric mean of its alphas. */
static place step_of(const ladder *l, double sigma)
{
  const double *a = l->alpha, fourth = pow(sigma, 4);
  int k = 0;
  while (k + 3 < l->rungs && a[k + 1] * a[k + 2] > fourth) k++;
  return place_at(k + log(a[k] * a[k + 1] / fourth) / log(a[k] / a[k + 2]), l->rungs - 1);
}

static void read_ladder(nodes *n)
{
  const ladder *l = n->known->ladder;
  double log_norms[MAX_RUNGS];
  for (int k = 0; k + 1 < l->rungs; k++) log_norms[k] = 0.5 * log(l->norm[k]);
  n->residual_directions = n->directions[n->count];
  for (int j = 0; j < n->count; j++) {
    const double sigma = sigma_at(n, j), last = l->alpha[l->rungs - 1];
    n->step[j] = step_of(l, sigma);
    n->log_norm[j] = value_at(log_norms, 1, n->step[j]);
    n->residual_directions += n->directions[j] * pow(last / (sigma * sigma + last), 2);
  }
}

void nodes_create(const spectrum *s, const general_context *known, nodes *out)
{
  const double span = fmin(fmax(log(s->sigma[0] / s->sigma[s->count - 1]), 0.01), 50);
  const int count = (int)fmin(fmax(1 + NODES_PER_DECADE * span / log(10), MIN_NODES), MAX_NODES);
  *out = (nodes){known, count, s->sigma[0], .spacing = span / (count - 1)};
  double rest = known->dimension;
  for (int64_t i = 0; i < trace_term_count(s); i++) {
    const trace_term term = trace_term_at(s, i);
    if (term.sigma == 0) continue;
    deposit(out->directions, node_of(out, term.sigma), term.weight);
    rest -= term.weight;
  }
  out->directions[count] = rest >= 0.5 ? rest : 0; /* less than one direction is a quadrature's remainder */
  if (known->ladder->rungs) read_ladder(out);
  for (int j = 0; j < count; j++) out->gain[j] = pow(exp(out->log_norm[j]) / sigma_at(out, j), 2);
}

/* Where the rows show no lines, a power of the colour along one axis stands in for that along two. */
static double ladder_colour(const ladder *l, int model, place step)
{
  const bool stands_in = model >= CORRELATIONS && !l->line;
  const double colour =
      value_at(&l->colour[0][stands_in ? model_correlation(model) : model], NOISE_MODELS, step);
  return stands_in ? pow(colour, general_across_power) : colour;
}

/* Below the ladder, the colour is that of the last residual. */
void node_colours(const nodes *n, int model, double *colour)
{
  const ladder *l = n->known->ladder;
  for (int j = 0; j <= n->count; j++) colour[j] = 1;
  if (!model) return;
  double mean = 0;
  for (int j = 0; j <= n->count; j++) {
    const bool below = j == n->count || pow(sigma_at(n, j), 2) < l->alpha[l->rungs - 1];
    colour[j] = ladder_colour(l, model, below ? (place){l->rungs - 1, 0} : n->step[j]);
    mean += colour[j] * n->directions[j] / n->known->dimension;
  }
  for (int j = 0; j <= n->count; j++) colour[j] /= mean;
}
