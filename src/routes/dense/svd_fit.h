/* A fit from singular triplets, whether a reduction of A computed them or an earlier run saved them. */
#pragma once

#include "dense/chain.h"
#include "routes/route.h"

typedef struct {
  fit head;
  fit_methods methods;
  const equations *e;
  demand d;
  rounding_model rounding; /* of A; the fit owns its norms */

  chain chain;
  double remainder;  /* bounds the singular values that the chain leaves out */
  block vectors[2];  /* U and V, where they are not the SVD stage's own */
  colouring colours; /* without bands until it is asked for */

  bool projected;        /* what follows belongs to the present B */
  block beta, free_data; /* U^T B, and (A F)^T B for the F of a standard form */
  double *outside;       /* for each target, the squares of the rest */
  double *described;     /* beta of the last targets described */
  /* A prior that the equations keep: its coordinates on the triplets, and the part that no datum sees. */
  block prior_coordinates, prior_rest;
} svd_fit;

/* Makes the head of a struct of `size` bytes. The caller adds the methods advance and checkpoint. */
PetscErrorCode svd_fit_create(const route *r, const equations *e, const demand *d, size_t size, fit **out);
PetscErrorCode svd_fit_destroy(fit *head);
/* Forgets the triplets, and all that came from them. */
void svd_fit_clear(svd_fit *f);
/* The fit of the demand's saved triplets. */
PetscErrorCode saved_fit_create(const route *r, const equations *e, const demand *d, fit **out);

/* Projects B on the finished chain. A tall triangle has forgotten its Q: give it Q^T B with the squares of
 * the rest in `outside`, or else NULL, and then `projected` stays false if A is too ill-conditioned to do
 * without. */
PetscErrorCode svd_fit_project(svd_fit *f, const block *compressed);
/* Given G = A^T Y, makes U^T Y = Sigma^-1 V^T G; and (A F)^T Y, if there is a standard form. */
PetscErrorCode svd_fit_project_gradient(svd_fit *f, const block *G, block *C, block *free);
/* Makes Y = U C + (A F) free, where `free` may be NULL. Overwrites C. */
PetscErrorCode svd_fit_lift_to_data(svd_fit *f, block *C, const block *free, block *Y);
/* Makes C = U^T Y, and the same for A F if there is a standard form. */
PetscErrorCode svd_fit_project_data(svd_fit *f, const block *Y, block *C, block *free);
PetscErrorCode svd_fit_path(fit *head, int64_t column, int64_t count, const tikho_point *points, block *b,
                            block *X);
PetscErrorCode svd_fit_colours(fit *head, const colouring **out);
PetscErrorCode svd_fit_outside_lags(fit *head, int64_t first, int64_t count, double *lags);
PetscErrorCode svd_fit_solve(svd_fit *f, const selection *wanted, block *X);
PetscErrorCode svd_fit_vectors(svd_fit *f, side s, const block **out);
PetscErrorCode svd_fit_uncertainty(fit *head, int64_t count, const tikho_point *points,
                                   const error_model *models, block *variance, block *resolution);

/* The relative error of a solution that is at most `gain` times its data. Centring cancels in products with
 * A, so the columns' own norms count if they are larger than sigma_max. */
static inline double rounding_loss(const svd_fit *f, double gain)
{
  const double sigma_max = svd_largest(&f->chain.svd);
  const double loss = PETSC_MACHINE_EPSILON * fmax(sigma_max, largest_norm(&f->rounding)) * gain;
  return f->chain.compression == GRAM_MATRIX ? loss * sigma_max * gain : loss;
}

/* The coordinate of a target's prior on a local triplet. */
static inline double prior_coordinate(const svd_fit *f, int64_t target, int64_t mode)
{
  return target < f->e->prior_columns ? f->prior_coordinates.values[mode] : 0;
}

static inline filter filter_of(const svd_fit *f, tikho_point point, int64_t mode)
{
  return filter_at(point, mode, f->chain.svd.sigma[mode], f->chain.svd.sigma[0]);
}
