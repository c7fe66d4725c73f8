/* One target's choice, from its quantities along the grid. Not collective. */
#pragma once

#include "choose/rule.h"

typedef struct {
  const rule *rule;    /* NULL takes the first point */
  const bool *tied;    /* for each rank of the grid */
  bool first_minimum;  /* a lower one at a smaller alpha must be clearly lower */
  bool one_se;         /* take the smallest solution whose score is within a standard error of the best */
  bool cautious;       /* distrust points that leave under 5% of the data free */
  bool open_alpha;     /* the axis is automatic, so alpha is refined, and the search may go on below */
  bool saturated;      /* the axis is automatic, and the filters no longer change at its end */
  bool more_ranks;     /* the rank is automatic, and the spectrum is not complete */
  bool solved_singly;  /* each point costs a solve, and a smaller alpha a longer one */
  bool needs_head;     /* the scores rest on the spectrum far above the choice too */
  int64_t known_ranks; /* no truncation lies beyond this one */
  int64_t required;    /* a point that must converge before any choice is settled, or 0 */
  double window;       /* the ratio of alpha below a choice in which no point may be better */
  bool open_ended;     /* an automatic alpha has no last point at which the scores settle */
  bool steep_cost;     /* far from the choice, each further alpha costs more than all those before it */
} criteria;

typedef struct {
  int64_t index;
  double shift; /* of the optimum from that point, in steps of the grid towards smaller alpha: -1 to 1 */
  bool converged, at_edge, failed, unscored;
  bool near_top; /* of an automatic alpha, where the solution still changes */
  int64_t reach; /* how many of the grid's points must converge before the choice holds; 0 if it does */
} decision;

/* Also gives the rule's score at each point of the grid. */
decision decide(const criteria *t, const curve *c, double *scores);

/* A positive quantity at the decision's place, interpolated in its logarithm. */
double decision_value(const decision *d, const grid *g, const double *values);
/* The decision's point, in the user's units. */
tikho_point decision_point(const decision *d, const grid *g);
