/* The matrix S = [A; sqrt(alpha) L], and what is known about K = S^T S for every alpha at once. */
#pragma once

#include "matrix/probes.h"
#include "routes/lsqr/golub_kahan.h"
#include "routes/route.h"
#include "routes/stacked/cosine.h"

typedef struct {
  double norm_a, norm_l; /* squared spectral norms, roughly */
  double uncentred;      /* the largest column norm before centring, which sets the rounding level of A */
  double balance;        /* the alpha at which both terms have one norm, and K is about best conditioned */
  double lowest;         /* K's lowest nonzero eigenvalue there; 0 while unknown */
  bool shared_null;      /* A and L share a null vector */
  bool definite;         /* they are known not to */
  bool image;            /* there is a cosine transform */
} stacked_estimates;

typedef struct stacked_matrix {
  const equations *e;
  const demand *d;
  matrix *A, *L; /* L is an identity matrix if the equations have none */
  tikho_outline outline;
  int64_t max_iterations, max_width;
  int64_t passes; /* that LSQR has made over it */

  stacked_estimates known;
  block null_vector; /* a random one, if they share any */
  block diagonals;   /* of A^T A and L^T L, or their means where they vary little */
  cosine transform;
  block symbols; /* the same diagonals in the cosine basis */
} stacked_matrix;

/* Borrows both arguments, and measures nothing. */
PetscErrorCode stacked_matrix_create(const equations *e, const demand *d, stacked_matrix *out);
PetscErrorCode stacked_matrix_destroy(stacked_matrix *S);
/* Finds the norms and the diagonals, and last of all the balance. */
PetscErrorCode stacked_matrix_measure(stacked_matrix *S);
PetscErrorCode stacked_matrix_checkpoint(stacked_matrix *S, store *file);

/* |M|^2 from below, by a few steps of the power method. M is one of the terms. */
PetscErrorCode squared_spectral_norm(const stacked_matrix *S, const matrix *M, uint64_t stream, double *norm);

/* The best preconditioner that cannot change which solution is found. */
PetscErrorCode best_preconditioner(const stacked_matrix *S, double alpha, preconditioner *out);
/* The method `divide` of golub_kahan, with S as its context. */
PetscErrorCode divide_by_symbols(const void *context, double alpha, const block *T, int64_t j, block *V,
                                 double *product);

/* Of solving `count` subproblems side by side, with or without equilibration. */
typedef struct {
  int width;             /* how many of them the memory allows */
  bool image;            /* it allows a cosine transform */
  double bytes, seconds; /* on each process, and for one pass */
  double reusable;       /* the bytes that the end of a solve frees */
} stacked_cost;
/* Not collective. */
stacked_cost stacked_cost_of(const tikho_outline *o, ledger memory, bool scaled, int64_t count);

/* A lower bound on the nonzero eigenvalues of K, since K(alpha) >= min(1, alpha / balance) K(balance). An x
 * whose gradient is g is therefore within |g| / bound of the solution. */
static inline double eigenvalue_bound(const stacked_matrix *S, double alpha)
{
  return S->e->L ? S->known.lowest * fmin(1, alpha / S->known.balance) : alpha;
}
