#include "choose/pick.h"

static bool usable(const curve *c, const double *scores, const bool *allowed, int64_t i)
{
  return i >= 0 && i < c->grid->count && allowed[i] && isfinite(scores[i]);
}

static int64_t lowest(const curve *c, const double *scores, const bool *allowed)
{
  int64_t best = -1;
  for (int64_t i = 0; i < c->grid->count; i++)
    if (usable(c, scores, allowed, i) && (best < 0 || scores[i] < scores[best])) best = i;
  return best;
}

/* A dip must be deeper than rounding, which ripples the flat ends of a curve. */
static int64_t lowest_dip(const curve *c, const double *scores, const bool *allowed)
{
  int64_t best = -1, before = -1, here = -1;
  for (int64_t after = 0; after < c->grid->count; after++) {
    if (!usable(c, scores, allowed, after)) continue;
    const bool dip = before >= 0 && scores[here] < scores[before] && scores[here] <= scores[after] &&
                     scores[before] + scores[after] - 2 * scores[here] > 1e-7 * fabs(scores[here]);
    if (dip && (best < 0 || scores[here] < scores[best])) best = here;
    before = here;
    here = after;
  }
  return best;
}

static int64_t smallest_within(const curve *c, const double *scores, const bool *allowed, double limit)
{
  const double *penalty = c->values[PENALTY];
  int64_t best = -1;
  for (int64_t i = 0; i < c->grid->count; i++)
    if (usable(c, scores, allowed, i) && scores[i] <= limit && (best < 0 || penalty[i] < penalty[best]))
      best = i;
  return best;
}

/* A rule that finds nothing of what it looks for has seen no noise to remove. */
static pick or_least_regularised(const curve *c, const double *scores, const bool *allowed, int64_t found)
{
  if (found >= 0) return (pick){found, false};
  int64_t last = c->grid->count - 1;
  while (last >= 0 && !usable(c, scores, allowed, last)) last--;
  return (pick){last, true};
}

pick pick_point(const rule *r, const curve *c, const double *scores, const bool *allowed, bool one_se)
{
  if (r->prefers == WITHIN_ONE)
    return or_least_regularised(c, scores, allowed, smallest_within(c, scores, allowed, 1));
  if (r->prefers != LOWEST) {
    const int64_t dip = lowest_dip(c, scores, allowed);
    return or_least_regularised(c, scores, allowed,
                                dip >= 0 && r->prefers == CORNER && scores[dip] >= 0 ? -1 : dip);
  }
  const int64_t best = lowest(c, scores, allowed);
  if (best < 0 || !one_se) return (pick){best, best < 0};
  return (pick){
      smallest_within(c, scores, allowed, scores[best] + fmax(0, c->values[r->standard_error][best])), false};
}

/* Whether the points within `steps` of alpha on both sides can be used, and are on the lattice. */
static bool flanked(const curve *c, const double *scores, const bool *allowed, int64_t here, int steps)
{
  for (int step = -steps; step <= steps; step++) {
    const int64_t i = here + step * c->grid->ranks;
    if (!usable(c, scores, allowed, i) || c->grid->points[i].alpha == 0) return false;
  }
  return true;
}

double pick_refine(const rule *r, const curve *c, const double *scores, const bool *allowed, pick p)
{
  const int64_t h = c->grid->ranks;
  const double *f = scores + p.index;
  if (p.failed || !usable(c, scores, allowed, p.index - h) || c->grid->points[p.index].alpha == 0) return 0;
  if (r->prefers == WITHIN_ONE) return f[-h] > 1 && f[0] > 0 ? log(f[0]) / log(f[-h] / f[0]) : 0;
  if (!flanked(c, scores, allowed, p.index, 1)) return 0;

  const double slope = (f[h] - f[-h]) / 2, bend = f[h] - 2 * f[0] + f[-h];
  if (bend <= 0 || fabs(slope) > bend / 2) return 0;
  const double vertex = -slope / bend;
  if (!flanked(c, scores, allowed, p.index, 2)) return vertex;
  /* The parabola's vertex is off by a few percent in alpha; one Newton step on the cubic term mends that. */
  const double third = (f[2 * h] - f[-2 * h]) / 2 - 2 * slope;
  return vertex + fmax(-0.25, fmin(0.25, third * (1.0 / 6 - vertex * vertex / 2) / bend));
}
