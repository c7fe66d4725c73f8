#include "choose/decision.h"

static bool converged(const curve *c, int64_t i)
{
  return c->values[CONVERGED][i] == 1;
}

/* The points that the rule may pick from. */
typedef struct {
  const criteria *criteria;
  const curve *curve;
  const double *scores;
  bool estimates; /* those that have not converged are among them */
  double least_alpha;
} eligible;

typedef struct {
  int64_t index; /* -1 when no point is eligible */
  bool failed;   /* no corner, no dip, or a target out of reach: this is only the best there is */
} pick;

static bool is_eligible(const eligible *e, int64_t i)
{
  const curve *c = e->curve;
  const grid *g = c->grid;
  if (i < 0 || i >= g->count || !isfinite(e->scores[i]) || e->criteria->tied[i % g->ranks]) return false;
  if (e->criteria->cautious && c->values[FREEDOM][i] < 0.05 * c->data) return false;
  return g->points[i].alpha >= e->least_alpha && (e->estimates || converged(c, i));
}

/* The point of least value among those whose score is within the limit; of equals, the most regularised. */
static int64_t least_within(const eligible *e, const double *values, double limit)
{
  int64_t best = -1;
  for (int64_t i = 0; i < e->curve->grid->count; i++)
    if (is_eligible(e, i) && e->scores[i] <= limit && (best < 0 || values[i] < values[best])) best = i;
  return best;
}

/* A dip must be deeper than the rounding errors in the flat ends of a curve. */
static int64_t lowest_dip(const eligible *e)
{
  const double *scores = e->scores;
  int64_t best = -1, before = -1, here = -1;
  for (int64_t after = 0; after < e->curve->grid->count; after++) {
    if (!is_eligible(e, after)) continue;
    const bool dip = before >= 0 && scores[here] < scores[before] && scores[here] <= scores[after] &&
                     scores[before] + scores[after] - 2 * scores[here] > 1e-7 * fabs(scores[here]);
    if (dip && (best < 0 || scores[here] < scores[best])) best = here;
    before = here;
    here = after;
  }
  return best;
}

/* A rule that does not find what it looks for has seen no noise, and takes the least regularised point. */
static pick pick_point(const eligible *e)
{
  const preference prefers = e->criteria->rule->prefers;
  int64_t i = prefers == LOWEST       ? least_within(e, e->scores, INFINITY)
              : prefers == WITHIN_ONE ? least_within(e, e->curve->values[PENALTY], 1)
                                      : lowest_dip(e);
  if (i >= 0 && (prefers != CORNER || e->scores[i] < 0)) return (pick){i, false};
  i = e->curve->grid->count - 1;
  while (i >= 0 && !is_eligible(e, i)) i--;
  return (pick){i, true};
}

/* Where the singular values fall fast, each direction that alpha lets in moves a score of prediction up or
 * down by chance, and the lowest minimum may lie decades below the first, at a useless x (Hall and Marron,
 * 1991). So an earlier minimum is kept unless the lowest beats it by two standard errors, or by more than its
 * further degrees of freedom could by chance. Under normal errors each of those is worth 2 / m of the score,
 * which is the square of its relative standard error. That form also serves for outliers. */
static int64_t first_minimum(const eligible *e, int64_t lowest)
{
  const double *scores = e->scores, *dof = e->curve->values[DOF];
  const double error = e->curve->values[e->criteria->rule->standard_error][lowest];
  for (int64_t i = 1; i < lowest; i++) {
    const bool dip = is_eligible(e, i) && scores[i] < scores[i - 1] && scores[i] <= scores[i + 1];
    const double chance = (dof[lowest] - dof[i]) * error * error / scores[lowest];
    if (dip && scores[i] - scores[lowest] <= fmin(2 * error, chance)) return i;
  }
  return lowest;
}

/* Whether the points within `steps` of alpha on both sides are eligible, and evenly spaced in log alpha. */
static bool has_neighbours(const eligible *e, int64_t here, int steps)
{
  for (int step = -steps; step <= steps; step++) {
    const int64_t i = here + step * e->curve->grid->ranks;
    if (!is_eligible(e, i) || e->curve->grid->points[i].alpha == 0) return false;
  }
  return true;
}

/* Interpolates the rule's optimum between the neighbours of a point, as the decision's shift. Where a
 * spectral model estimates the scores, only the nearest neighbours need have converged. Whether the next ones
 * have is a matter of rounding, and must not move alpha. */
static double refine(eligible e, int64_t index)
{
  const grid *g = e.curve->grid;
  const int64_t h = g->ranks;
  const double *f = e.scores + index;
  e.estimates = !e.criteria->solved_singly && index + h < g->count && converged(e.curve, index + h);
  if (!is_eligible(&e, index - h) || g->points[index].alpha == 0) return 0;
  if (e.criteria->rule->prefers == WITHIN_ONE)
    return f[-h] > 1 && f[0] > 0 ? log(f[0]) / log(f[-h] / f[0]) : 0;
  if (!has_neighbours(&e, index, 1)) return 0;

  const double slope = (f[h] - f[-h]) / 2, bend = f[h] - 2 * f[0] + f[-h];
  if (bend <= 0 || fabs(slope) > bend / 2) return 0;
  const double vertex = -slope / bend;
  if (!has_neighbours(&e, index, 2)) return vertex;
  /* The parabola's vertex is off by a few percent in alpha; a Newton step on the cubic corrects that. */
  const double third = (f[2 * h] - f[-2 * h]) / 2 - 2 * slope;
  return vertex + fmax(-0.25, fmin(0.25, third * (1.0 / 6 - vertex * vertex / 2) / bend));
}

/* Where the degrees of freedom jump, a score has shallow dips of no meaning. m log(score) is like a deviance,
 * so this takes the mean of log alpha under the root of that likelihood. A sharp minimum is left as it is. */
static void average(const eligible *e, decision *d)
{
  const grid *g = e->curve->grid;
  const double sharp = 1.5; /* the sum of the weights, of which the best point's is 1 */
  double total = 0, moment = 0;
  for (int64_t i = d->index % g->ranks; i < g->count; i += g->ranks) {
    if (!is_eligible(e, i) || g->points[i].alpha == 0) continue;
    const double weight = pow(e->scores[d->index] / e->scores[i], e->curve->data / 4);
    total += weight;
    moment += weight * (double)(i - d->index) / (double)g->ranks;
  }
  if (d->at_edge || !(total > sharp)) return;
  const int64_t nearest = d->index + lround(moment / total) * g->ranks;
  if (!is_eligible(e, nearest)) return;
  d->shift = has_neighbours(e, nearest, 1) ? moment / total - round(moment / total) : 0;
  d->index = nearest;
}

/* When no score can decide: the least regularised point that converged, or else the most regularised. */
static int64_t last_resort(const criteria *t, const curve *c)
{
  int64_t i = c->grid->count - 1;
  while (i > 0 && (!converged(c, i) || t->tied[i % c->grid->ranks])) i--;
  return i;
}

/* A score may fall for ever towards that of least squares, which an open-ended grid never reaches. So the
 * search goes by the first point that is as good as the lowest, to a small share of what one degree of
 * freedom costs, which is 2 / m of the score, or of its standard error. */
static pick first_of_equals(const eligible *e, pick lowest)
{
  const rule *r = e->criteria->rule;
  const curve *c = e->curve;
  if (!e->criteria->open_ended || r->prefers != LOWEST || lowest.failed) return lowest;
  const double score = e->scores[lowest.index], share = 0.05;
  const double error = r->standard_error ? c->values[r->standard_error][lowest.index] : 0;
  const double limit = score + share * fmax(2 * fabs(score) / c->data, error);
  int64_t i = 0;
  while (!is_eligible(e, i) || e->scores[i] > limit) i++;
  return (pick){i, false};
}

static const double decade = 10.1, clear_rise = 0.02;

/* Where the cost is steep, the search ends at the first point whose score has risen, and at a decade at the
 * latest. A rise of five degrees of freedom will do, if loose solves cannot explain it. Folds start afresh
 * for each request, so they ask for the whole decade at once. */
static double steep_window(const criteria *t, const curve *c, const double *scores, int64_t chosen)
{
  const grid *g = c->grid;
  const bool predicts = t->rule->standard_error;
  const double rise = predicts ? clear_rise : fmin(clear_rise, fmax(0.005, 10 / c->data));
  int64_t next = chosen + 1;
  for (; next < g->count && converged(c, next); next++)
    if (scores[next] >= scores[chosen] + rise * fabs(scores[chosen])) return 1;
  if (predicts || next == g->count) return decade;
  return fmin(decade, 1.01 * g->points[chosen].alpha / g->points[next].alpha);
}

/* The ratio of alpha below a choice that must be searched. Points that are solved singly are asked for a
 * decade at a time, and one decade is enough if the score clearly rises over it. A level score may only be
 * crossing a gap in the spectrum. */
static double window_below(const criteria *t, const curve *c, const double *scores, int64_t chosen)
{
  const grid *g = c->grid;
  if (!t->solved_singly || t->rule->prefers != LOWEST) return t->window;
  if (t->steep_cost) return steep_window(t, c, scores, chosen);
  int64_t last = chosen;
  while (last + 1 < g->count && g->points[last + 1].alpha >= g->points[chosen].alpha / decade) last++;
  const bool level = scores[last] - scores[chosen] < clear_rise * fabs(scores[chosen]);
  return level ? t->window : fmin(t->window, decade);
}

/* A shallow dip may lie above a deeper one. Estimates of the change in x cannot show that, since they
 * vanish below the Ritz values. So the points must converge until the score has doubled. */
static int64_t dip_reach(const curve *c, const double *scores, int64_t dip)
{
  const int64_t stride = 4;
  int64_t i = dip;
  while (i < c->grid->count && converged(c, i) && scores[i] < 2 * scores[dip]) i++;
  return i < c->grid->count && !converged(c, i) ? min64(c->grid->count, i + stride) : 0;
}

/* Points that have not converged still have estimates, which say whether they are worth the iterations. */
static int64_t alpha_reach(const criteria *t, const curve *c, const double *scores, pick chosen)
{
  const grid *g = c->grid;
  if (chosen.index < 0) chosen.index = last_resort(t, c);
  const double least = g->points[chosen.index].alpha / window_below(t, c, scores, chosen.index);
  int64_t end = chosen.index;
  while (end < g->count && g->points[end].alpha >= least) end++;
  end = min64(g->count, max64(end, (chosen.index / g->ranks + 2) * g->ranks));

  const eligible window = {t, c, scores, true, g->points[end - 1].alpha};
  const pick estimated = first_of_equals(&window, pick_point(&window));
  int64_t needed = estimated.index < 0 ? end : min64(g->count, (estimated.index / g->ranks + 2) * g->ranks);
  for (int64_t i = chosen.index; i < end; i++)
    if (isnan(scores[i]) && (!converged(c, i) || t->rule->standard_error))
      return end; /* not even estimated */
  for (int64_t i = chosen.index; i < needed; i++)
    if (!converged(c, i)) return needed;
  return t->rule->prefers == LOWEST_DIP && !t->solved_singly ? dip_reach(c, scores, chosen.index) : 0;
}

/* A rule that has seen only a few directions can take all of b for noise. So a choice that keeps hardly more
 * than the top of the grid stands only once the points below it have shown enough, or span many decades. */
static int64_t reach_for_signal(const curve *c, int64_t chosen)
{
  const double hardly = 3, enough = 10, span = 1e10, *dof = c->values[DOF];
  const grid *g = c->grid;
  int64_t last = chosen;
  while (last + 1 < g->count && converged(c, last + 1)) last++;
  const bool unsure = dof[chosen] < dof[0] + hardly && dof[last] < fmin(dof[0] + enough, c->data / 2);
  return unsure && last + 1 < g->count && g->points[last].alpha > g->points[chosen].alpha / span
             ? min64(g->count, last + 3)
             : 0;
}

/* Whether some point fits its own rows so much better than held-out ones that it all but interpolates them.
 * Smaller alphas then predict alike. */
static bool has_interpolated(const eligible *e)
{
  const double *residual = e->curve->values[RESIDUAL], share = 0.01;
  for (int64_t i = 1; e->criteria->rule->standard_error && i < e->curve->grid->count; i++)
    if (is_eligible(e, i) && residual[i] / residual[0] < share * e->scores[i] / e->scores[0]) return true;
  return false;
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

/* Whether a choice is within a decade of the top of the grid, where the solution still changes; or within
 * four, for a rule that needs the directions above the top. Where the cost is steep, only the top itself
 * counts. */
static bool is_near_top(const criteria *t, const curve *c, int64_t index)
{
  const int64_t h = c->grid->ranks;
  if (index >= 8 * h) return false;
  const double rise = c->values[RESIDUAL][0] / c->values[RESIDUAL][h];
  if (t->steep_cost) return index == 0 && rise > 1.001;
  const bool frees = c->values[DOF] && c->values[DOF][h] > c->values[DOF][0] + 0.1;
  /* Among many data, a few degrees of freedom change the residual only slightly. */
  if (index <= 2 * h && rise > (frees ? 1.00001 : 1.001)) return true;
  return t->needs_head && frees;
}

static decision decide_alone(const criteria *t, const curve *c, double *scores)
{
  const grid *g = c->grid;
  const rule *r = t->rule;
  for (int64_t i = 0; r && i < g->count; i++) scores[i] = r->score ? r->score(c, i) : c->values[r->source][i];
  const eligible e = {t, c, .scores = scores};
  const pick best = r ? pick_point(&e) : (pick){-1, true};
  pick p = best;
  if (t->one_se && !p.failed && r->prefers == LOWEST)
    p.index = least_within(&e, c->values[PENALTY],
                           scores[p.index] + fmax(0, c->values[r->standard_error][p.index]));
  else if (t->first_minimum && !p.failed)
    p.index = first_minimum(&e, p.index);
  decision d = {.index = p.index >= 0 ? p.index : last_resort(t, c),
                .failed = p.failed && p.index >= 0 && g->count > 1};
  d.converged = converged(c, d.index);
  d.unscored = p.index < 0 && g->count > 1 && d.converged;
  d.at_edge = p.index >= 0 && at_edge(t, g, d.index);
  if (!r) return d;

  if (t->open_alpha && !t->one_se && !p.failed) d.shift = refine(e, p.index);
  if (t->open_alpha) d.reach = alpha_reach(t, c, scores, first_of_equals(&e, best));
  if (t->open_alpha && t->solved_singly && t->needs_head)
    d.reach = max64(d.reach, reach_for_signal(c, d.index));
  if (t->required && !converged(c, t->required)) d.reach = max64(d.reach, t->required + 1);
  if (t->open_alpha && t->steep_cost && has_interpolated(&e)) d.reach = 0;
  d.near_top = t->open_alpha && is_near_top(t, c, d.index);
  if (t->more_ranks && (p.failed || 2 * g->points[best.index].rank + 8 > g->ranks)) d.reach = g->count + 1;
  if (r->averaged && t->open_alpha && !p.failed) average(&e, &d);
  return d;
}

/* The pilot's decision stands until there are scores. The search then goes on only while the last is best. */
decision decide(const criteria *t, const curve *c, double *scores)
{
  const grid *g = c->grid;
  if (!t->rule || !t->rule->pilot) return decide_alone(t, c, scores);
  criteria of_pilot = *t;
  of_pilot.rule = rule_named(t->rule->pilot);
  const decision pilot = decide_alone(&of_pilot, c, scores);
  memcpy(scores, c->values[t->rule->source], (size_t)g->count * sizeof *scores);
  criteria own = *t;
  own.cautious = false;
  const eligible e = {&own, c, .scores = scores};
  const int64_t best = least_within(&e, scores, INFINITY);
  if (best < 0 || pilot.reach) return pilot;

  decision d = {.index = best, .converged = true, .at_edge = at_edge(t, g, best)};
  if (!t->open_alpha) return d;
  d.shift = refine(e, best);
  d.near_top = pilot.near_top || is_near_top(t, c, best);
  const double least_gain = 0.02;
  const bool falls = best > 0 && scores[best] < (1 - least_gain) * scores[best - 1];
  if (falls && best + 1 < g->count && isnan(c->values[RESIDUAL][best + 1])) d.reach = best + 2;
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
