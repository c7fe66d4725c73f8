/* The state of the svd and gram routes. */
#pragma once

#include "routes/dense/svd_fit.h"

typedef enum { TRY_SKETCH, TRY_GRAM, TRY_TRIANGLE, TRY_WHOLE, TRY_PIVOTING, REDUCED } reduction_state;

/* How far an attempt by a Gram matrix or by orthogonal transformations has come. */
typedef enum {
  NOT_BEGUN,
  COMPRESSING,
  STANDARDISING,
  FACTORING, /* the chain's SVD is under way, or its rank is being settled */
  LEVELLING, /* that SVD is being redone in levels */
  PROJECTING
} attempt_step;

/* What such an attempt holds beside the chain. It is valid at every poll. */
typedef struct {
  attempt_step step;
  compression compression;
  penalty_split split;
  block M;                 /* the triangle; from FACTORING on, a copy of the SVD's matrix if it needs one */
  block data;              /* Q^T B, beside a tall triangle */
  double *outside;         /* the squares of the rest of B */
  rounding_model rounding; /* of the standard form's matrix */
} attempt;

typedef struct {
  svd_fit fit;
  tikho_outline outline;
  reduction_state state;
  reduction_state planned; /* what follows a sketch that fails */
  attempt attempt;
} reduction;

/* Begins to compress, in the way that the chain names. Not collective. */
static inline PetscErrorCode begin_compression(reduction *r)
{
  const equations *e = r->fit.e;
  r->attempt.step = COMPRESSING;
  return compression_create(r->fit.chain.compression, e->A, &e->B, e->scales.occupied.values,
                            &r->attempt.compression);
}

/* The columns of the matrix that the SVD stage factors. NULL deals them out evenly. */
static inline const layout *inner_columns(const chain *c)
{
  return c->penalised ? NULL : chain_transposes(c) ? c->A->rows : c->A->columns;
}

/* Writes a reduction at any poll, or reads it into a new one, on any number of processes. A file of release
 * 0.1.0 does not say whether the reduction is stiff, so the caller says whether it may be. */
PetscErrorCode reduction_store(reduction *r, bool may_be_stiff, store *s);
