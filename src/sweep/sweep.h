/* One sweep on a core: the search for each target's point, and then what was asked for at those points. */
#pragma once

#include "drivers/drivers.h"

enum { MAX_WARNINGS = 16, MAX_COLUMNS = 5 + TIKHO_MAX_PICKS, SWEPT_BY_DEFAULT = 100 };

/* What the search has asked of the fit. */
typedef enum {
  ESTIMATING, /* no points yet: only enough to lay out a grid */
  EXPLORING,  /* the leading points of a grid that may still grow */
  COMPLETING  /* every point of a grid that is fixed */
} search_stage;

typedef struct {
  search_stage stage;
  tikho_point *goal;
  int64_t goal_count;
  bool goal_met;
  int64_t iterations_before;    /* when the goal was set */
  int64_t headroom;             /* as the grid takes it */
  double required_alpha;        /* an automatic search may not stop above it; found again on resuming */
  prediction_errors validation; /* of the goal's points, by folds or on the held-out set */
  bool presumes_white;          /* the scores do not yet allow for correlated noise */
  int64_t validated;            /* folds, or held-out pairs of target and point */
} search;

/* What is known of a target's choice, for the warnings. */
typedef enum {
  UNSETTLED = 1 << 0,
  RULE_FAILED = 1 << 1,
  UNSCORED = 1 << 2,
  NEAR_TOP = 1 << 3,
  IN_GAP = 1 << 4, /* the search could not reach the alphas at which smaller columns count */
  X_UNCONVERGED = 1 << 5,
  ERROR_BARS_UNCONVERGED = 1 << 6,
  RECOVERY_UNCONVERGED = 1 << 7,
  ENSEMBLE_UNCONVERGED = 1 << 8,
  EXCESS_MISFIT = 1 << 9, /* chi-squared shows that the stated noise level is too small */
} finding;

/* What follows the search, in order. */
typedef enum {
  MAPPING,
  LOWERING_ALPHA,
  SOLVING,
  REWEIGHTING,
  MINIMISING_DEVIATIONS,
  BOUNDING_PATH,
  COLOURING_NOISE,
  FINDING_ERROR_BARS,
  RECOVERING,
  REFITTING,
  FINISHED
} sweep_step;

/* Under a loss, each round of new weights is a sweep. After the first, the inputs' start is the last x. */
typedef struct {
  int64_t number;
  tikho_point point; /* the last choice */
  double change;     /* the last relative change in x */
  bool held;         /* the choice is final, and these go with it: */
  bool at_edge;
  double dof, noise_correlation;
} loss_round;

/* A bounded solution at one point of the grid. */
typedef struct {
  bounded_outcome outcome;
  double error; /* against the truth */
} path_point;

typedef struct {
  core *core;
  const folds *folds;
  const tikho_options *options;
  const tikho_grid *wanted;
  loss_round round;
  tikho_result result;

  search search;
  grid grid;
  int64_t ties; /* ranks that split a repeated singular value */
  tikho_column columns[MAX_COLUMNS];
  tikho_pick *picks; /* for each swept target and each rule; alpha is NaN where that has none */

  /* With the blocks, this is what a checkpoint holds beyond the search. */
  sweep_step step;
  tikho_choice *choices; /* NULL when nothing is chosen */
  unsigned *findings;
  bool last_point_failed; /* the check, when nothing is chosen */
  path_point *path;       /* for each swept target and point, under bounds when nothing is chosen */
  int64_t path_done;
  block x; /* between lowering alpha and solving, guesses in the units of the equations */
  block residual, recovered, ensemble, ensemble_std;
  error_bars error_bars;
  double *coefficients; /* a row for each covariate, and a column for each target */

  tikho_warning warnings[MAX_WARNINGS];
  double *spectrum, *history;
  block plain_residual; /* b - A x - c, where the residual above is whitened */
  tikho_group *groups;
} sweep;

/* Borrows the core and the folds. Not collective. */
sweep sweep_create(core *c, const folds *f, loss_round round);
/* Does what is left to do, and fills the result. It ends early if the core finds a remedy. */
PetscErrorCode sweep_run(sweep *w);
/* Its last part: collects the warnings, and fills the result. */
PetscErrorCode sweep_finish(sweep *w);
/* Checkpoints hold all that follows the search, until the caller closes the section. */
PetscErrorCode sweep_keep_results(sweep *w, section *kept);
void sweep_destroy(sweep *w);

static inline int64_t sweep_coefficient_count(const sweep *w)
{
  return inputs_covariate_count(w->core->problem->in) * w->result.targets;
}

static inline PetscErrorCode sweep_allocate_coefficients(sweep *w)
{
  if (!w->coefficients) NEW(w->coefficients, sweep_coefficient_count(w) + 1);
  return OK;
}

/* Rules score the sweep without its bounds. When none has to, the columns describe the bounded solutions. */
static inline bool sweep_shows_bounds(const sweep *w)
{
  return is_bounded(w->core) && (!w->core->plan.rule || w->grid.count == 1);
}
