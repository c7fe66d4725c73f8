/* Banded ridge: an alpha for each group of columns and each target. Term j of the likelihood is the identity
 * on group j - 1. */
#pragma once

#include "drivers/drivers.h"
#include "drivers/likelihood/evaluation.h"

typedef struct {
  int64_t steps; /* of the search */
  bool settled;
  double error; /* relative, of x */
} banded_outcome;

typedef struct {
  const labels *groups;
  int terms;
  const char *method;
  section kept; /* open for as long as the fit lives */
  reml_search common;
  /* The stages go through the targets, then the folds or held-out pairs, and then the targets again. */
  int64_t searched, validated, rescaled;
  prediction_errors errors;
  variance_component *components; /* targets x terms */
  banded_outcome *outcomes;
  block X, residuals; /* A X - B */
} banded_fit;

/* The likelihood gives each target's alphas. If the core's rule is cv or holdout, without a
 * one-standard-error pick, that then chooses their common scale. The key is that of the monitor's section.
 * This uses up the likelihood, and leaves the core's fit alone. */
PetscErrorCode banded_fit_create(const core *c, const folds *by, likelihood *l, const labels *groups,
                                 uint64_t key, banded_fit *f);
void banded_fit_destroy(banded_fit *f);

static inline double banded_alpha(const banded_fit *f, int64_t target, int64_t local_column)
{
  return f->components[target * f->terms + 1 + label_index(f->groups, local_column)].alpha;
}

/* ---- each_target.c: where each process has the whole likelihood, the targets are dealt out ---- */

/* Searches for so many targets from the fit's next one, and sets their parts of the fit. */
PetscErrorCode search_each_target(likelihood *l, int64_t count, banded_fit *f);
/* Makes X, on A's columns. Each pair's point has a factor on that target's alphas; 0 gives a column of zeros.
 * The right-hand sides are the likelihood's images. The records may be NULL. */
PetscErrorCode solve_each_target(likelihood *l, const banded_fit *f, const selection *pairs, bool with_dof,
                                 block *X, solve_record *records);

/* ---- banded_validation.c ---- */

enum { BANDED_SCALES = 9 };
/* Goes on adding to the fit's errors, at each scale. */
PetscErrorCode banded_validate(const core *c, const folds *by, banded_fit *f);
/* The factor on a target's alphas that predicted best. Not collective. */
double banded_best_scale(const banded_fit *f, int64_t target);
