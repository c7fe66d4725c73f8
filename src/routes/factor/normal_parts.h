/* What the files behind normal.h share.
 *
 * An intercept or covariates make A dense: A = (I - Q Q^T) S, for a sparse S and a few orthonormal columns Q.
 * So what is factored is K0 = S^T S + sum_j alpha_j L_j^T L_j, and K = K0 - U U^T with U = S^T Q. By the
 * formula of Sherman, Morrison and Woodbury,
 *
 *   K^-1 = K0^-1 + V V^T,    V = W R^-T,    W = K0^-1 U,    R R^T = I - U^T W. */
#pragma once

#include "routes/factor/cholesky.h"
#include "routes/factor/normal.h"

typedef struct normal_parts {
  int terms;
  matrix **M;      /* S, then the penalties */
  double *weights; /* 1, then the alphas */
  gram gram;
  analysis analysis;
  int64_t *places;        /* of the Gram matrices' entries in the factor */
  double *F, *Z;          /* the factor of K0, and the entries of its inverse */
  const double *diagonal; /* added to K; or NULL */
  bool current;           /* F belongs to it */
  bool definite;
  bool inverted; /* Z belongs to F */
  block Q, U, W, V;
  block border;    /* (S W - Q) R^-T */
  equations whole; /* only its unpenalised unknowns and their dependence, on this process */
} parts;
