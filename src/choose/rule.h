/* Rules for choosing a point: pure functions of one target's quantities along the grid. Not collective. */
#pragma once

#include "fit/grid.h"
#include "fit/table.h"

typedef struct {
  const grid *grid;
  const double *values[QUANTITIES];
  double data;           /* rows of positive weight */
  double eliminated;     /* independent covariates, the intercept among them */
  double unpenalised;    /* directions in the null space of L */
  double noise_variance; /* 0 when the user gave none */
} curve;

typedef enum {
  LOWEST,     /* the lowest score */
  LOWEST_DIP, /* the lowest local minimum: these scores also fall, spuriously, at the grid's ends */
  CORNER,     /* the same, and it must be negative */
  WITHIN_ONE  /* the smallest solution whose score is at most 1 */
} preference;

typedef enum { PLAIN_NUMBER, DATA_SQUARED, SOLUTION_SQUARED } score_unit;

typedef struct {
  const char *name, *summary;
  double (*score)(const curve *c, int64_t point); /* NULL: the score is the quantity `source` */
  quantity source, standard_error;                /* the latter is RESIDUAL, or 0, when there is none */
  quantity_set needs;
  unsigned undefined_on; /* axes */
  bool single_axis, needs_noise;
  preference prefers;
  score_unit unit;
  bool averaged;     /* an automatic alpha is the mean of those that score nearly as well as the best */
  const char *pilot; /* the rule that leads the search, and from whose choice this one's scores are made */
  bool on_request;   /* it is computed only where it decides */
} rule;

/* In the order in which they are listed. "auto" and "none" are the solver's, and have no entry. */
extern const rule rules[];
extern const int rule_count;

const rule *rule_named(const char *name);
bool rule_defined(const rule *r, unsigned axes);

/* A score that is in the units of the data means the same under any penalty. */
static inline bool rule_compares_penalties(const rule *r)
{
  return r->unit == DATA_SQUARED;
}
