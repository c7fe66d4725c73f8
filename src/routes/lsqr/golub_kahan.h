/* The bidiagonalisation of Golub and Kahan (1965), without reorthogonalisation, for a block of vectors. The
 * columns share nothing but the passes over the matrices. For a matrix S and a preconditioner D,
 *
 *   norm_u[0] u_0 = b,                                 norm_v[0] D v_0 = S^T u_0,
 *   norm_u[j] u_j = S v_{j-1} - norm_v[j-1] u_{j-1},   norm_v[j] D v_j = S^T u_j - norm_u[j] D v_{j-1},
 *
 * with u^T u = v^T D v = 1. After k steps S V = U B, where B is (k + 1) x k, with norm_v on its diagonal and
 * norm_u[1 ...] below. Without L, S = A, D = I, and B is kept. With L, S = [A; sqrt(alpha) L], and each
 * column has its own alpha and D, and may start again at any step. */
#pragma once

#include "matrix/matrix.h"
#include "store/store.h"

enum { MAX_STACKED_WIDTH = 8 }; /* with L, the width is a power of two up to this */

typedef struct {
  double norm_u, norm_v;
  double truth; /* v_j . truth, where that is tracked */
} bidiagonal_entry;

/* One column's entries 0 to steps. Valid until the next step. */
typedef struct {
  const bidiagonal_entry *first;
  int64_t steps, stride;
} bidiagonal;

/* D is the identity, or the diagonal of S^T S in one basis or another. */
typedef enum { UNSCALED, BY_COLUMNS, BY_COSINES } preconditioner;

/* A zeroed column is idle. */
typedef struct {
  bidiagonal_entry latest;
  double u_scale, t_norm; /* the norms of this column of U and of T */
  double alpha;
  preconditioner preconditioner;
  bool starting; /* V holds -x and U the right-hand side, so that the next step makes u_0 of x's residual */
} golub_kahan_column;

typedef struct {
  const matrix *A, *L;
  const block *truth;     /* one column for all, or one for each of the first columns; or NULL */
  const block *diagonals; /* with L: those of A^T A and L^T L, side by side */
  /* For BY_COSINES: sets column j of V to that of D^-1 T, and *product to this process's part of T . V. */
  PetscErrorCode (*divide)(const void *context, double alpha, const block *T, int64_t j, block *V,
                           double *product);
  const void *context;

  int64_t width, steps, capacity;
  golub_kahan_column *columns;
  bidiagonal_entry *entries; /* (steps + 1) x width, the same on every process */
  block U, V, Z;             /* multiples of u and v, since dividing would take one more pass; and A^T U */
  block U_L, T, Z_L;         /* with L: the rest of U, over sqrt(alpha); D V; and L^T U_L */
  double *scratch;
} golub_kahan;

/* Makes idle columns, for a struct whose first fields are set. Not collective. */
PetscErrorCode golub_kahan_allocate(golub_kahan *g, int64_t width);
/* Step 0 without L. Takes over the starting vectors, which are on A's rows, and zeroes the caller's struct.
 */
PetscErrorCode golub_kahan_start(const matrix *A, const block *truth, block *start, golub_kahan *out);
/* One pass over A and L, and two reductions. A column that has exhausted its Krylov space gives zeros. */
PetscErrorCode golub_kahan_step(golub_kahan *g);
/* Without L. Reads into a struct of the same width. */
PetscErrorCode golub_kahan_checkpoint(golub_kahan *g, store *s);
void golub_kahan_destroy(golub_kahan *g);

static inline bidiagonal golub_kahan_bidiagonal(const golub_kahan *g, int64_t column)
{
  return (bidiagonal){g->entries + column, g->steps, g->width};
}

static inline bidiagonal_entry entry_at(bidiagonal l, int64_t step)
{
  return l.first[step * l.stride];
}

/* a / b, or 0 where an exhausted Krylov space has made b zero. */
static inline double quotient(double a, double b)
{
  return b == 0 ? 0 : a / b;
}
