#include "linalg/triangle.h"

#include "linalg/fortran.h"
#include "linalg/lapack.h"

/* The panels of a band all have this order, for which the loops are unrolled. */
enum { SMALL = 8 };
#define UNROLLED _Pragma("GCC unroll 8")

/* x <- op(L)^-1 x */
static inline __attribute__((always_inline)) void substitute(orientation op, int64_t n,
                                                             const double *restrict L, double *restrict x)
{
  UNROLLED for (int64_t step = 0; step < n; step++)
  {
    const int64_t i = op == PLAIN ? step : n - 1 - step;
    double left = x[i];
    UNROLLED for (int64_t k = 0; k < step; k++)
    {
      const int64_t j = op == PLAIN ? k : n - 1 - k;
      left -= L[op == PLAIN ? i * n + j : j * n + i] * x[j];
    }
    x[i] = left * (1 / L[i * n + i]); /* the division need not wait for the sum */
  }
}

VECTORISED static void solve_small(orientation op, int64_t n, const double *L, double *x)
{
  if (n < SMALL)
    substitute(op, n, L, x);
  else if (op == PLAIN)
    substitute(PLAIN, SMALL, L, x);
  else
    substitute(TRANSPOSED, SMALL, L, x);
}

static inline __attribute__((always_inline)) bool eliminate(int64_t n, double *S)
{
  UNROLLED for (int64_t j = 0; j < n; j++)
  {
    if (!(S[j * n + j] > 0)) return false;
    S[j * n + j] = sqrt(S[j * n + j]);
    const double inverse = 1 / S[j * n + j];
    UNROLLED for (int64_t i = j + 1; i < n; i++)
    {
      S[i * n + j] *= inverse;
      UNROLLED for (int64_t k = j + 1; k <= i; k++) S[i * n + k] -= S[i * n + j] * S[k * n + j];
    }
  }
  return true;
}

bool triangle_factor(int n, double *S)
{
  return n > SMALL ? cholesky_lower(n, S) : n == SMALL ? eliminate(SMALL, S) : eliminate(n, S);
}

void triangle_divide(orientation op, int m, int n, const double *L, double *X)
{
  const double one = 1;
  if (n <= SMALL && m <= 4 * SMALL)
    for (int64_t i = 0; i < m; i++) solve_small(op == PLAIN ? TRANSPOSED : PLAIN, n, L, X + i * n);
  else if (m > 0)
    dtrsm_("L", "U", op == PLAIN ? "N" : "T", "N", &n, &m, &one, L, &n, X, &n, 1, 1, 1, 1);
}

void triangle_solve(orientation op, int n, int width, const double *L, double *X)
{
  const int step = 1;
  if (width > 1)
    solve_lower(op, n, width, L, X);
  else if (n <= SMALL)
    solve_small(op, n, L, X);
  else
    dtrsv_("U", op == PLAIN ? "T" : "N", "N", &n, L, &n, X, &step, 1, 1, 1);
}
