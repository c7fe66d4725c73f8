#include "linalg/triangle.h"

#include "linalg/fortran.h"
#include "linalg/lapack.h"

enum { SMALL = 8 };

/* x <- op(L)^-1 x */
static inline void substitute(orientation op, int64_t n, int64_t stride, const double *L, double *x)
{
  for (int64_t i = 0; op == PLAIN && i < n; i++) {
    double left = x[i];
    for (int64_t j = 0; j < i; j++) left -= L[i * stride + j] * x[j];
    x[i] = left * (1 / L[i * stride + i]); /* the division need not wait for the sum */
  }
  for (int64_t i = n - 1; op == TRANSPOSED && i >= 0; i--) {
    double left = x[i];
    for (int64_t j = n - 1; j > i; j--) left -= L[j * stride + i] * x[j];
    x[i] = left * (1 / L[i * stride + i]);
  }
}

bool triangle_factor(int n, double *S)
{
  if (n > SMALL) return cholesky_lower(n, S);
  for (int64_t i = 0; i < n; i++) {
    double *row = S + i * n;
    substitute(PLAIN, i, n, S, row);
    for (int64_t j = 0; j < i; j++) row[i] -= row[j] * row[j];
    if (!(row[i] > 0)) return false;
    row[i] = sqrt(row[i]);
  }
  return true;
}

void triangle_divide(orientation op, int m, int n, const double *L, double *X)
{
  const double one = 1;
  if (n <= SMALL && m <= 4 * SMALL)
    for (int64_t i = 0; i < m; i++) substitute(op == PLAIN ? TRANSPOSED : PLAIN, n, n, L, X + i * n);
  else if (m > 0)
    dtrsm_("L", "U", op == PLAIN ? "N" : "T", "N", &n, &m, &one, L, &n, X, &n, 1, 1, 1, 1);
}

void triangle_solve(orientation op, int n, int width, const double *L, double *X)
{
  const int step = 1;
  if (width > 1)
    solve_lower(op, n, width, L, X);
  else if (n <= SMALL)
    substitute(op, n, n, L, X);
  else
    dtrsv_("U", op == PLAIN ? "T" : "N", "N", &n, L, &n, X, &step, 1, 1, 1);
}
