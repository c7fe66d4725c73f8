#include "validate/filter_basis.h"

#include "linalg/blas.h"
#include "parallel/layout.h"

static const double accuracy = 1e-10;

void filter_basis_destroy(filter_basis *b)
{
  if (b->mixing) free_scratch(&b->vectors);
  free_scratch(&b->left);
  free_scratch(&b->mixing);
}

/* The entry of the remainder that is largest against its factor, or -1 once all are accurate. */
static int64_t worst_entry(int64_t count, const double *remainder, const double *left)
{
  int64_t worst = -1;
  double largest = accuracy;
  for (int64_t i = 0; i < count; i++)
    if (fabs(remainder[i]) > largest * left[i]) {
      largest = fabs(remainder[i]) / left[i];
      worst = i;
    }
  return worst;
}

/* Gram-Schmidt with pivoting, on one more band. *done is false if its factors have no smaller basis. */
static PetscErrorCode add_band(filter_basis *b, int64_t first, int64_t end, bool *done)
{
  const int64_t n = end - first, strengths = b->strengths;
  const double *left = b->left + first * strengths;
  filter_band *band = &b->band[b->bands++];
  SCRATCH(double, remainder, (size_t)n *strengths);
  memcpy(remainder, left, (size_t)(n * strengths) * sizeof *remainder);
  *band = (filter_band){first, end, .offset = b->size};
  *done = false;
  for (int64_t worst; (worst = worst_entry(n * strengths, remainder, left)) >= 0; band->size++, b->size++) {
    if (band->size == strengths || b->size == b->count) return OK;
    double *q = b->vectors + first * strengths + band->size, *weights = b->mixing + b->size * strengths,
           square = 0;
    for (int64_t j = 0; j < n; j++)
      square += pow(q[j * strengths] = remainder[j * strengths + worst % strengths], 2);
    if (square == 0) return OK;
    TRY(gemm(TRANSPOSED, PLAIN, 1, strengths, n, 1 / square, q, strengths, remainder, strengths, 0, weights,
             strengths));
    TRY(gemm(PLAIN, PLAIN, n, strengths, 1, -1, q, strengths, weights, strengths, 1, remainder, strengths));
  }
  b->widest = max64(b->widest, band->size);
  *done = true;
  return OK;
}

/* Multiplications for each row and target, with the trip of each sum through memory counted as 16. */
static int64_t cost(const filter_basis *b)
{
  int64_t total = b->mixing ? b->size * (b->strengths + 16) : 0;
  for (int i = 0; i < b->bands; i++) total += (b->band[i].end - b->band[i].first) * b->band[i].size;
  return total;
}

/* Narrower bands have smaller bases, and more to mix. Takes this many, if that is cheaper. */
static PetscErrorCode try_bands(filter_basis *best, int bands)
{
  filter_basis b = {best->count, best->strengths, .left = best->left};
  NEW(b.vectors, b.count * b.strengths);
  NEW(b.mixing, b.count * b.strengths);
  bool done = true;
  for (int i = 0; done && i < bands; i++)
    TRY(add_band(&b, even_start(b.count, bands, i), even_start(b.count, bands, i + 1), &done));
  if (done && cost(&b) < cost(best)) {
    const filter_basis loser = *best;
    *best = b;
    b = loser;
  }
  b.left = NULL;
  filter_basis_destroy(&b);
  return OK;
}

PetscErrorCode filter_basis_create(const spectrum *model, const grid *g, int64_t first, int64_t strengths,
                                   bool compress, filter_basis *b)
{
  const int64_t n = model->count;
  *b = (filter_basis){
      n, strengths, .bands = 1, .band = {{0, n, 0, strengths}}, .size = strengths, .widest = strengths};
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
  for (int bands = 1; compress && bands <= MAX_BANDS && 16 * (int64_t)bands <= n; bands += 1 + bands / 3)
    TRY(try_bands(b, bands));
  return OK;
}
