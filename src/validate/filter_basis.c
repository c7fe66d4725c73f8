#include "validate/filter_basis.h"

#include "linalg/blas.h"

static const double accuracy = 1e-10;

void filter_basis_destroy(filter_basis *b)
{
  if (b->vectors != b->left) free_scratch(&b->vectors);
  free_scratch(&b->left);
  free_scratch(&b->mixing);
}

/* The strength whose remainder is largest against its factors, or -1 once all are accurate. */
static int64_t worst_strength(const filter_basis *b, const double *remainder)
{
  int64_t worst = -1;
  double largest = accuracy;
  for (int64_t i = 0; i < b->count * b->strengths; i++)
    if (fabs(remainder[i]) > largest * b->left[i])
      largest = fabs(remainder[i]) / b->left[i], worst = i % b->strengths;
  return worst;
}

/* Gram-Schmidt with pivoting, given up once the basis is no longer much smaller. */
static PetscErrorCode find_basis(filter_basis *b)
{
  const int64_t n = b->count, strengths = b->strengths, most = 2 * strengths / 3;
  SCRATCH(double, remainder, n *strengths);
  SCRATCH(double, vectors, most *n);
  SCRATCH(double, mixing, most *strengths);
  memcpy(remainder, b->left, (size_t)(n * strengths) * sizeof *remainder);
  int64_t size = 0;
  for (int64_t pivot; (pivot = worst_strength(b, remainder)) >= 0; size++) {
    if (size == most) return OK;
    double *q = vectors + size * n, *weights = mixing + size * strengths, square = 0;
    for (int64_t j = 0; j < n; j++) q[j] = remainder[j * strengths + pivot], square += q[j] * q[j];
    if (square == 0) return OK;
    TRY(gemm(PLAIN, PLAIN, 1, strengths, n, 1 / square, q, n, remainder, strengths, 0, weights, strengths));
    TRY(gemm(PLAIN, PLAIN, n, strengths, 1, -1, q, 1, weights, strengths, 1, remainder, strengths));
  }
  b->size = size;
  NEW(b->vectors, n * size + 1);
  NEW(b->mixing, strengths * size + 1);
  for (int64_t k = 0; k < size; k++) {
    for (int64_t j = 0; j < n; j++) b->vectors[j * size + k] = vectors[k * n + j];
    for (int64_t a = 0; a < strengths; a++) b->mixing[a * size + k] = mixing[k * strengths + a];
  }
  return OK;
}

PetscErrorCode filter_basis_create(const spectrum *model, const grid *g, int64_t first, int64_t strengths,
                                   bool compress, filter_basis *b)
{
  const int64_t n = model->count;
  *b = (filter_basis){.count = n, .strengths = strengths, .size = strengths};
  NEW(b->left, n * strengths + 1);
  b->vectors = b->left;
  for (int64_t a = 0; n > 0 && a < strengths; a++) {
    /* Least squares is taken as the limit of small alpha, which stays defined for a row of leverage 1. */
    tikho_point point = g->points[(first + a) * g->ranks];
    point.alpha = fmax(point.alpha, 1e-40 * model->sigma[n - 1] * model->sigma[n - 1]);
    point.rank = TIKHO_UNSET;
    for (int64_t j = 0; j < n; j++)
      b->left[j * strengths + a] = filter_at(point, j, model->sigma[j], model->sigma[0]).left;
  }
  return compress && n > 2 * strengths ? find_basis(b) : OK;
}
