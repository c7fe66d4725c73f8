/* LAPACK reads a row-major array as its transpose, so upper and lower, and left and right, change places. */
#include "linalg/lapack.h"

#include "linalg/fortran.h"

static const int one = 1, none = 0;
static const double unit = 1;
enum { MOST_ROWS = 1 << 30 };

double householder(int length, double *x)
{
  double tau;
  dlarfg_(&length, x, x + 1, &one, &tau);
  return tau;
}

PetscErrorCode vectors_qr(int count, int length, double *V, double *T)
{
  int info;
  dgeqrt3_(&length, &count, V, &length, T, &count, &info);
  ENSURE(info == 0, "dgeqrt3 gave INFO = %d", info);
  return OK;
}

PetscErrorCode vectors_rank(int count, int length, double *V, double tolerance, int *rank)
{
  const int size = 66 * (count + 1);
  int info;
  SCRATCH(int, pivots, count);
  SCRATCH(double, work, count + size);
  dgeqp3_(&length, &count, V, &length, pivots, work, work + count, &size, &info);
  ENSURE(info == 0, "dgeqp3 gave INFO = %d", info);
  for (*rank = 0; *rank < min64(count, length); ++*rank)
    if (fabs(V[(int64_t)*rank * (length + 1)]) <= tolerance * fabs(V[0])) break;
  return OK;
}

void gram_add_scaled(int64_t rows, int n, double scale, const double *A, double *G)
{
  for (int64_t first = 0; n > 0 && first < rows; first += MOST_ROWS) {
    const int count = (int)min64(MOST_ROWS, rows - first);
    dsyrk_("L", "N", &n, &count, &scale, A + first * n, &n, &unit, G, &n, 1, 1);
  }
}

void gram_add(int64_t rows, int n, const double *A, double *G)
{
  gram_add_scaled(rows, n, 1, A, G);
}

void gram_mirror(int n, double *G)
{
  for (int64_t band = 0; band < n; band += 8)
    for (int64_t i = band; i < n; i++)
      for (int64_t j = band; j < min64(band + 8, i); j++) G[i * n + j] = G[j * n + i];
}

PetscErrorCode gram_rank(int n, double *G, double tolerance, int *rank)
{
  SCRATCH(int, pivots, n);
  SCRATCH(double, diagonal, n);
  SCRATCH(double, work, 2 * n);
  double least = 0;
  for (int64_t i = 0; i < n; i++) {
    diagonal[i] = G[i * (n + 1)];
    least = fmax(least, tolerance * diagonal[i]);
  }
  gram_mirror(n, G);
  int info;
  dpstrf_("U", &n, G, &n, pivots, rank, &least, work, &info, 1);
  ENSURE(info >= 0, "dpstrf gave INFO = %d", info);
  for (int64_t i = 0; i < n; i++) G[i * (n + 1)] = diagonal[i];
  return OK;
}

PetscErrorCode gram_factor(int n, double *G)
{
  int info = 0;
  if (n > 0) dpotrf_("L", &n, G, &n, &info, 1);
  ENSURE(info == 0, "dpotrf gave INFO = %d", info);
  return OK;
}

bool gram_invert_factor(int n, double *G)
{
  int info;
  dpotrf_("L", &n, G, &n, &info, 1);
  if (info == 0) dtrtri_("L", "N", &n, G, &n, &info, 1, 1);
  return info == 0;
}

void gram_complete_inverse(int n, double *G)
{
  int info;
  dlauum_("L", &n, G, &n, &info, 1);
}

bool cholesky_lower(int n, double *S)
{
  int info;
  dpotrf_("U", &n, S, &n, &info, 1);
  return info == 0;
}

PetscErrorCode symmetric_eigenvectors(int n, double *S, double *eigenvalues)
{
  const int size = 1 + 70 * n + 2 * n * n, integers = 3 + 5 * n;
  int info;
  SCRATCH(double, work, size);
  SCRATCH(int, integer_work, integers);
  dsyevd_("V", "U", &n, S, &n, eigenvalues, work, &size, integer_work, &integers, &info, 1, 1);
  ENSURE(info == 0, "dsyevd gave INFO = %d", info);
  return OK;
}

PetscErrorCode bidiagonal_iterate(int n, int extra, double *d, double *e, double *Ut, double *V)
{
  const int columns = n + extra;
  int info;
  SCRATCH(double, work, 4 * columns);
  for (int i = 0; i < n; i++) Ut[i * n + i] = 1;
  for (int i = 0; i < columns; i++) V[i * columns + i] = 1;
  dlasdq_("U", &extra, &n, &columns, &n, &none, d, e, V, &columns, Ut, &n, NULL, &one, work, &info, 1);
  ENSURE(info == 0, "dlasdq gave INFO = %d", info);
  return OK;
}

double secular_root(int count, int j, const double *poles, const double *row, double square, double *gaps,
                    double *work)
{
  const int index = j + 1;
  double root;
  int info;
  dlasd4_(&count, &index, poles, row, gaps, &square, &root, work, &info);
  if (count == 1) gaps[0] = poles[0] - root;
  return info ? NAN : root;
}

static int by_descending_value(const void *a, const void *b, void *values)
{
  const int i = *(const int *)a, j = *(const int *)b;
  const double x = ((const double *)values)[i], y = ((const double *)values)[j];
  return x != y ? (x < y) - (x > y) : i - j;
}

void order_descending(int count, const double *values, int *order)
{
  for (int i = 0; i < count; i++) order[i] = i;
  qsort_r(order, (size_t)count, sizeof *order, by_descending_value, (void *)values);
}

PetscErrorCode golub_kahan_dense(int64_t rows, int64_t columns, double *values, double *norms_u,
                                 double *norms_v)
{
  ENSURE(rows * columns <= INT32_MAX, "a projected problem is too large for LAPACK");
  const int m = (int)rows, n = (int)columns, length = 16 * (m + n);
  int info;
  SCRATCH(double, work, 2 * n + length);
  dgebrd_(&m, &n, values, &m, norms_u, norms_v, work, work + n, work + 2 * n, &length, &info);
  ENSURE(info == 0, "dgebrd gave INFO = %d", info);
  return OK;
}

PetscErrorCode lower_bidiagonal_svd(int64_t order, double *diagonal, double *subdiagonal, double *b)
{
  const int n = (int)order;
  int info;
  SCRATCH(double, work, 4 * order);
  dbdsqr_("L", &n, &none, &none, &one, diagonal, subdiagonal, NULL, &one, NULL, &one, b, &n, work, &info, 1);
  ENSURE(info == 0, "dbdsqr gave INFO = %d", info);
  return OK;
}
