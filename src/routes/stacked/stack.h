/* The matrix [A; sqrt(alpha) L], and what is known about K = A^T A + alpha L^T L for every alpha at once. */
#pragma once

#include "matrix/probes.h"
#include "routes/route.h"
#include "routes/stacked/cosine.h"

typedef struct {
  double norm_a, norm_l; /* squared spectral norms, roughly */
  double uncentred;      /* the largest column norm before centring, which sets the rounding level of A */
  double balance;        /* the alpha at which both terms have one norm, and K is about best conditioned */
  double lowest;         /* K's lowest nonzero eigenvalue there; 0 while unknown */
  bool shared_null;      /* A and L share a null vector */
  bool definite;         /* they are known not to */
  bool image;            /* the stack has a cosine transform */
} stack_facts;

typedef struct {
  const equations *e;
  const matrix *A, *L;
  matrix *identity; /* stands in for a missing L */
  int64_t max_iterations;
  uint64_t seed;
  ledger memory;

  stack_facts facts;
  block diagonals; /* of A^T A and L^T L, or their means where they vary little */
  cosine transform;
  block symbols; /* the same diagonals in the cosine basis */
} stack;

/* Not collective, and leaves the facts to a survey. */
PetscErrorCode stack_create(const equations *e, const demand *d, stack *out);
PetscErrorCode stack_destroy(stack *s);

/* |M|^2 from below, by a few steps of the power method. */
PetscErrorCode squared_spectral_norm(const matrix *M, uint64_t stream, double *norm);
/* Finds the norms, the balance and the diagonals, `width` vectors at a time. */
PetscErrorCode stack_measure(stack *s, int64_t width);
/* Writes or reads what that and the survey found. */
PetscErrorCode stack_checkpoint(stack *s, store *to);

/* K is preconditioned by its diagonal in one basis or another. */
typedef enum { UNSCALED, BY_COLUMNS, BY_COSINES } scaling;

/* The best one that cannot change which solution is found. */
PetscErrorCode stack_scaling(const stack *s, double alpha, scaling *out);
/* Column j of V becomes that of T, divided by K's diagonal in the cosine basis. *product is this process's
 * part of their dot product. */
PetscErrorCode stack_divide(const stack *s, double alpha, const block *T, int64_t j, block *V,
                            double *product);

/* |K|, roughly. */
static inline double stack_norm(const stack_facts *f, double alpha)
{
  return f->norm_a + alpha * f->norm_l;
}

/* A floor under the nonzero eigenvalues of K, since K(alpha) >= min(1, alpha / balance) K(balance).
 * An x whose gradient is g is therefore within |g| / floor of the solution. */
static inline double stack_floor(const stack *s, double alpha)
{
  return s->identity ? alpha : s->facts.lowest * fmin(1, alpha / s->facts.balance);
}
