#include "choose/decision.h"

static bool converged(const curve *c, int64_t i)
{
  return c->values[CONVERGED][i] == 1;
}

static void allow(const criteria *t, const curve *c, bool only_converged, double least_alpha, bool *allowed)
{
  const grid *g = c->grid;
  for (int64_t i = 0; i < g->count; i++)
    allowed[i] = !t->tied[i % g->ranks] && g->points[i].alpha >= least_alpha &&
                 (converged(c, i) || !only_converged) &&
                 !(t->cautious && c->values[FREEDOM][i] < 0.05 * c->data);
}

/* The best among the points with at least this alpha. */
static pick best(const criteria *t, const curve *c, const double *scores, bool *allowed, bool only_converged,
                 double least_alpha)
{
  allow(t, c, only_converged, least_alpha, allowed);
  return t->rule ? pick_point(t->rule, c, scores, allowed, t->one_se && only_converged) : (pick){-1, true};
}

/* When no score can decide: the least regularised point that converged, or else the most regularised. */
static int64_t last_resort(const criteria *t, const curve *c)
{
  int64_t i = c->grid->count - 1;
  while (i > 0 && (!converged(c, i) || t->tied[i % c->grid->ranks])) i--;
  return i;
}

/* Points that are solved singly are asked for a decade at a time, and a score that has clearly risen over one
 * decade needs no second. A level one does: it may be crossing a gap in the spectrum. */
static double window_below(const criteria *t, const grid *g, const double *scores, int64_t chosen)
{
  const double decade = 10.1, clear_rise = 0.02;
  if (!t->solved_singly || t->rule->prefers != LOWEST) return t->window;
  int64_t last = chosen;
  while (last + 1 < g->count && g->points[last + 1].alpha >= g->points[chosen].alpha / decade) last++;
  const bool level = scores[last] - scores[chosen] < clear_rise * fabs(scores[chosen]);
  return level ? t->window : fmin(t->window, decade);
}

/* A shallow dip may be a ripple above the real one, and estimates of the change in x cannot tell: they fade
 * below the Ritz values. So the points must converge until the score has doubled. */
static int64_t dip_reach(const curve *c, const double *scores, int64_t dip)
{
  const int64_t stride = 4;
  int64_t i = dip;
  while (i < c->grid->count && converged(c, i) && scores[i] < 2 * scores[dip]) i++;
  return i < c->grid->count && !converged(c, i) ? min64(c->grid->count, i + stride) : 0;
}

/* Points that have not converged still have estimates, which say whether they are worth the iterations. */
static int64_t alpha_reach(const criteria *t, const curve *c, const double *scores, bool *allowed,
                           pick chosen)
{
  const grid *g = c->grid;
  if (chosen.index < 0) chosen.index = last_resort(t, c);
  const double least = g->points[chosen.index].alpha / window_below(t, g, scores, chosen.index);
  int64_t end = chosen.index;
  while (end < g->count && g->points[end].alpha >= least) end++;
  end = min64(g->count, max64(end, (chosen.index / g->ranks + 2) * g->ranks));

  const pick estimated = best(t, c, scores, allowed, false, g->points[end - 1].alpha);
  int64_t needed = estimated.index < 0 ? end : min64(g->count, (estimated.index / g->ranks + 2) * g->ranks);
  for (int64_t i = chosen.index; i < end; i++)
    if (isnan(scores[i]) && (!converged(c, i) || t->rule->standard_error))
      return end; /* not even estimated */
  for (int64_t i = chosen.index; i < needed; i++)
    if (!converged(c, i)) return needed;
  return t->rule->prefers == LOWEST_DIP && !t->solved_singly ? dip_reach(c, scores, chosen.index) : 0;
}

static bool at_edge(const criteria *t, const grid *g, int64_t index)
{
  const int64_t strength = index / g->ranks, r = index % g->ranks;
  const tikho_point point = g->points[index];
  const bool stepped = point.steps != TIKHO_UNSET;
  if (g->strengths > 1 && strength == 0 && !(stepped && point.steps <= 1)) return true;
  if (g->strengths > 1 && strength == g->strengths - 1 && !t->saturated && (stepped || point.alpha > 0))
    return true;
  return g->ranks > 1 && ((r == 0 && point.rank > 1) || (r == g->ranks - 1 && point.rank < t->known_ranks));
}

/* Where a spectral model estimates the scores, only the nearest neighbours need have converged. Whether the
 * next ones have is a matter of rounding, and must not move alpha. */
static double refine(const criteria *t, const curve *c, const double *scores, bool *allowed, pick p)
{
  const int64_t next = p.index + c->grid->ranks;
  if (!t->solved_singly && next < c->grid->count && converged(c, next)) allow(t, c, false, 0, allowed);
  return pick_refine(t->rule, c, scores, allowed, p);
}

decision decide(const criteria *t, const curve *c, double *scores, bool *allowed)
{
  const grid *g = c->grid;
  if (t->rule) rule_scores(t->rule, c, scores);
  const pick p = best(t, c, scores, allowed, true, 0);
  decision d = {.index = p.index >= 0 ? p.index : last_resort(t, c),
                .failed = p.failed && p.index >= 0 && g->count > 1};
  d.converged = converged(c, d.index);
  d.unscored = p.index < 0 && g->count > 1 && d.converged;
  d.at_edge = p.index >= 0 && at_edge(t, g, d.index);
  if (!t->rule) return d;

  const pick plain = t->one_se ? pick_point(t->rule, c, scores, allowed, false) : p;
  if (t->open_alpha && !t->one_se && p.index >= 0) d.shift = refine(t, c, scores, allowed, p);
  if (t->open_alpha) d.reach = alpha_reach(t, c, scores, allowed, plain);
  if (t->required && !converged(c, t->required)) d.reach = max64(d.reach, t->required + 1);
  d.near_top = t->open_alpha && d.index <= 2 * g->ranks &&
               c->values[RESIDUAL][0] > 1.001 * c->values[RESIDUAL][g->ranks];
  if (t->more_ranks && (p.failed || 2 * g->points[plain.index].rank + 8 > g->ranks)) d.reach = g->count + 1;
  return d;
}

double decision_value(const decision *d, const grid *g, const double *values)
{
  const double here = values[d->index];
  if (d->shift == 0 || here <= 0) return here;
  return here * pow(values[d->index + (d->shift > 0 ? g->ranks : -g->ranks)] / here, fabs(d->shift));
}

tikho_point decision_point(const decision *d, const grid *g)
{
  tikho_point point = g->shown[g->place[d->index]];
  if (d->shift != 0)
    point.alpha *= pow(g->points[d->index].alpha / g->points[d->index - g->ranks].alpha, d->shift);
  return point;
}
