/* From a rule's scores to a point. Nothing here is collective. */
#pragma once

#include "choose/rule.h"

typedef struct {
  int64_t index; /* -1 when no allowed point has a finite score */
  bool failed;   /* no corner, no dip, or a target out of reach: this is only the best there is */
} pick;

/* Among the allowed points with finite scores; of equals, the most regularised. With `one_se`, the smallest
 * solution whose score is within a standard error of the best. */
pick pick_point(const rule *r, const curve *c, const double *scores, const bool *allowed, bool one_se);

/* Where the rule's optimum lies between the neighbours of a pick along alpha, which must be evenly spaced in
 * its logarithm: in steps of the grid towards smaller alpha, from -1 to 1. */
double pick_refine(const rule *r, const curve *c, const double *scores, const bool *allowed, pick p);
