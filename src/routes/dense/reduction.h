/* What the svd, gram and saved routes share. A is reduced to a core, whose SVD is the model:
 *
 *   A  ->  its triangle or Gram matrix, if it is long  ->  standard form, if L is not I  ->  SVD. */
#pragma once

#include "dense/condenser.h"
#include "dense/standard_form.h"
#include "routes/route.h"

/* After TRIANGLE and GRAM the core's right vectors are those of A's short side, and the long side's come from
 * products with A. */
typedef enum { PATH_WHOLE, PATH_TRIANGLE, PATH_GRAM } dense_path;
typedef enum { STARTING, CONDENSING, FACTORING, REDUCED } dense_stage;

typedef struct {
  fit head;
  const equations *e;
  const block *B;  /* the equations', less its rows where A is empty */
  block seen_data; /* holds that, if it differs */
  demand d;
  bool wide;
  dense_path path;
  dense_stage stage;
  double *norms;
  pedigree origin;

  condenser condenser;
  block triangle, data; /* R and Q^T B, until the core is factored */
  standard_problem standard;

  standard_form form;
  svd core;
  block beta;       /* on the core's modes */
  double *outside;  /* for each target */
  double remainder; /* bounds the singular values that saved triplets leave out */

  /* A prior that the equations keep: its coordinates on the core's modes, and the part that no datum sees. */
  block prior_coordinates, prior_rest;

  block vectors[2];  /* U and V, where they are not the core's own */
  double *described; /* beta of the last targets described */
} reduction;

/* fit.c */
PetscErrorCode reduction_create(const equations *e, const demand *d, dense_path path, fit **out);

/* plan.c. Not collective. */
dense_path path_without_gram(int64_t m, int64_t n, int processes, tikho_storage storage, bool penalty,
                             const demand *d);
const char *gram_unsuited(int64_t m, int64_t n, int processes, tikho_storage storage, bool penalty);
int64_t sketch_limit(int64_t m, int64_t n, int processes, const demand *d);

/* reduce.c */
PetscErrorCode reduction_advance(fit *head, const fit_goal *goal, bool *finished);
PetscErrorCode reduction_checkpoint(fit *head, store *s);
void reduction_clear(reduction *r);

/* gram.c */
/* The relative error of x from a core whose solution grows by at most `gain` times its data. */
double reduction_loss(const reduction *r, double gain);
/* Starts the condenser, and judges a finished core. Both give the reason to pass the Gram matrix over, or
 * NULL. */
PetscErrorCode gram_begin(reduction *r, const char **why);
const char *gram_objection(const reduction *r, const fit_goal *goal);
/* The number of eigenvalues that must be resolved. */
int64_t gram_expected_rank(const reduction *r);

/* uneven.c */
/* Whether the rows differ so much that an ordinary SVD may lose the light ones, and there is room for a stiff
 * one. Not collective. */
bool may_be_stiff(const reduction *r);
/* The same, where no ordinary SVD could show otherwise. Not collective. */
bool is_surely_stiff(const reduction *r);
/* Whether the finished core shows that it has lost nothing all the same. Not collective. */
bool core_is_well_conditioned(const reduction *r);
/* Makes the standard form, of the triangle if there is one. */
PetscErrorCode make_standard_form(reduction *r, const row_grading *rows);
/* Makes the core, and any standard form, accurate by rows and by columns. */
PetscErrorCode reduce_stiff(reduction *r);

/* Sets B. A huge datum on an empty row would otherwise leak into the modes. Not collective. */
PetscErrorCode set_aside_empty_rows(reduction *r);
/* Adds the data that were set aside to what lies outside. */
PetscErrorCode count_empty_rows(reduction *r);
/* Splits a prior that the equations keep, once the core is settled. */
PetscErrorCode split_prior(reduction *r);

/* saved.c */
PetscErrorCode adopt_saved_triplets(reduction *r);

/* solve.c */
/* Makes beta and adds to outside, given the data of the core. */
PetscErrorCode reduction_project(reduction *r, const block *B);
PetscErrorCode reduction_solve(reduction *r, const selection *wanted, block *X);

/* vectors.c */
PetscErrorCode reduction_left_vectors(fit *head, const block **U);
PetscErrorCode reduction_right_vectors(fit *head, const block **V);
PetscErrorCode reduction_spread(fit *head, int64_t count, const tikho_point *points, block *variance,
                                block *resolution);

static inline bool condensed_wide(const reduction *r)
{
  return r->path != PATH_WHOLE && r->wide;
}

static inline bool condensed_tall(const reduction *r)
{
  return r->path != PATH_WHOLE && !r->wide;
}

/* The coordinate of a target's prior on a local mode. */
static inline double prior_coordinate(const reduction *r, int64_t target, int64_t mode)
{
  return target < r->e->prior_columns ? r->prior_coordinates.values[mode] : 0;
}

static inline filter filter_of(const reduction *r, tikho_point point, int64_t mode)
{
  return filter_at(point, mode, r->core.sigma[mode], r->core.sigma[0]);
}
