#include "dense/projection.h"

#include "dense/svd.h"
#include "linalg/lapack.h"
#include "parallel/random.h"

#include <float.h>

enum { MOST_ROUNDS = 8, BATCH = 128 };

/* An entry that cancels is left as a rounding error of its old size. It is set to zero, and each of two more
 * projections then gains it sixteen digits from the other entries. */
PetscErrorCode project_out(const block *Q, block *Y, block *coefficients)
{
  EMPTY_BLOCK(before);
  EMPTY_BLOCK(sum);
  TRY(block_duplicate(Y, &before));
  TRY(block_deflate(Q, Y, &sum));
  for (int64_t k = 0; k < block_local_size(Y); k++)
    if (fabs(Y->values[k]) <= 32 * DBL_EPSILON * fabs(before.values[k])) Y->values[k] = 0;
  block_destroy(&before);
  for (int round = 0; round < 2; round++) {
    EMPTY_BLOCK(more);
    TRY(block_deflate(Q, Y, &more));
    block_add(1, &more, &sum);
  }
  if (coefficients) block_replace(coefficients, &sum);
  return OK;
}

/* Q <- Q (I - E), where E is the lower triangle of Q^T Q - I with half its diagonal. This is Newton's method
 * for the triangular factor, so a round squares the error. */
PetscErrorCode orthonormalise_backwards(block *Q, monitor *m)
{
  double error = 1;
  for (int round = 0; round < MOST_ROUNDS && error > 1e-10; round++) {
    EMPTY_BLOCK(E);
    TRY(block_product(Q, TRANSPOSED, Q, m, &E));
    error = 0;
    for (int64_t i = 0; i < E.rows->count; i++) {
      const int64_t diagonal = E.rows->first + i;
      double *row = block_row(&E, i);
      row[diagonal] = (row[diagonal] - 1) / 2;
      for (int64_t j = 0; j <= diagonal; j++) error = fmax(error, fabs(row[j]));
      for (int64_t j = diagonal + 1; j < E.width; j++) row[j] = 0;
    }
    TRY(reduce_all(E.rows->comm, MPI_MAX, 1, &error));
    TRY(block_add_product(-1, Q, &E, m, Q));
  }
  return OK;
}

PetscErrorCode cholesky_qr(block *Q, monitor *m)
{
  const int k = (int)Q->width;
  const int64_t parts = 1 + (int64_t)((double)layout_largest_share(Q->rows) * k * k / POLL_FLOPS);
  SCRATCH(double, G, Q->width *k + 1);
  for (int64_t step = 0; step < 2 * parts; step++) {
    const int64_t first = even_start(Q->rows->count, parts, step % parts);
    const int64_t count = even_start(Q->rows->count, parts, step % parts + 1) - first;
    if (step < parts) gram_add(count, k, block_row(Q, first), G);
    if (step == parts) TRY(sum_all(Q->rows->comm, Q->width * k, G));
    if (step == parts) TRY(gram_factor(k, G));
    if (step >= parts) divide_by_triangle((int)count, k, G, k, block_row(Q, first));
    if (parts > 1) TRY(poll_fraction(m, NAN));
  }
  return OK;
}

/* Y V / sigma, and not U itself, since a product from the right keeps each row's own accuracy. */
PetscErrorCode orthonormalise_span(block *Y, monitor *m)
{
  double condition = INFINITY;
  for (int round = 0; Y->width && round < MOST_ROUNDS && condition > 2; round++) {
    SCOPED(svd_destroy) svd s = {0};
    EMPTY_BLOCK(copy);
    EMPTY_BLOCK(rotated);
    TRY(block_duplicate(Y, &copy));
    TRY(svd_compute(&copy, NULL, m, &s));
    TRY(svd_form(&s, RIGHT));
    TRY(block_product(Y, PLAIN, &s.vectors[RIGHT], m, &rotated));
    const double largest = svd_largest(&s);
    for (int64_t j = 0; j < Y->width; j++) s.sigma[j] = 1 / fmax(s.sigma[j], DBL_EPSILON * largest);
    condition = largest * s.sigma[Y->width - 1];
    block_scale_columns(&rotated, s.sigma);
    block_replace(Y, &rotated);
  }
  return OK;
}

PetscErrorCode orthogonal_complement(const block *Q, monitor *m, block *out)
{
  TRY(block_create(Q->rows, Q->rows->size - Q->width, out));
  random_fill(out, random_normal, random_stream(0, "complement"), 0);
  for (int round = 0; round < 2; round++) {
    TRY(project_out(Q, out, NULL));
    TRY(orthonormalise_span(out, m));
  }
  return OK;
}

/* The squared norms of the projections of Y's columns, which it overwrites. A column leaves rounding errors
 * of its own size, and less in proportion in the rows that are lighter than its own. */
static PetscErrorCode projected_squares(const block *Q, const double *sizes, block *Y, double *squares)
{
  double whole[BATCH], relative[BATCH] = {0}, above_rounding[BATCH] = {0};
  TRY(block_dots(Y, Y, whole));
  for (int64_t i = 0; sizes && i < Y->rows->count; i++)
    for (int64_t t = 0; sizes[i] > 0 && t < Y->width; t++)
      relative[t] += pow(block_row(Y, i)[t] / sizes[i], 2);
  TRY(sum_all(Y->rows->comm, Y->width, relative));

  TRY(project_out(Q, Y, NULL));
  const double rounding = pow(share_rounding(Q->width), 2);
  for (int64_t i = 0; i < Y->rows->count; i++)
    for (int64_t t = 0; t < Y->width; t++) {
      const double level = sizes ? fmin(whole[t], sizes[i] * sizes[i] * relative[t]) : whole[t];
      above_rounding[t] += level > 0 && pow(block_row(Y, i)[t], 2) > rounding * level;
    }
  TRY(sum_all(Y->rows->comm, Y->width, above_rounding));
  TRY(block_dots(Y, Y, squares));
  for (int64_t t = 0; t < Y->width; t++)
    if (above_rounding[t] == 0) squares[t] = 0;
  return OK;
}

PetscErrorCode refine_small_shares(const block *Q, const share_space *space, double *shares)
{
  const double small = 1e-4;
  SCRATCH(int64_t, rows, Q->rows->count + 1);
  int64_t count = 0;
  for (int64_t i = 0; i < Q->rows->count; i++)
    if (shares[i] < small) rows[count++] = i;
  SCOPED(layout_destroy) layout *chosen = NULL;
  TRY(layout_from_count(Q->rows->comm, count, &chosen));

  for (int64_t first = 0; first < chosen->size; first += BATCH) {
    const int64_t width = min64(BATCH, chosen->size - first);
    const int64_t begin = max64(first, chosen->first), end = min64(first + width, chosen->first + count);
    double squares[BATCH];
    SCRATCH_BLOCK(units, Q->rows, width);
    for (int64_t k = begin; k < end; k++) block_row(&units, rows[k - chosen->first])[k - first] = 1;
    if (space->enter) TRY(space->enter(space->context, &units));
    TRY(projected_squares(Q, space->sizes, &units, squares));
    for (int64_t k = begin; k < end; k++) shares[rows[k - chosen->first]] = squares[k - first];
  }
  return OK;
}
