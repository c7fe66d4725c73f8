/* Triplets that an earlier run saved. They may be only the leading ones. */
#include "dense/sketch.h"
#include "parallel/random.h"
#include "routes/dense/reduction.h"

#include <inttypes.h>

enum { PROBES = 4 };
static const double mismatch = 1e-9; /* of the norm of A: far above what any route leaves */

static PetscErrorCode check_shapes(const reduction *r)
{
  const matrix *A = r->e->A, *U = r->d.saved.U, *V = r->d.saved.V, *sigma = r->d.saved.sigma;
  const int64_t count = U->columns->size;
  if (U->rows->size != A->rows->size || V->rows->size != A->columns->size)
    return refuse("the saved SVD is of a %" PRId64 " x %" PRId64 " matrix, but A is %" PRId64 " x %" PRId64,
                  U->rows->size, V->rows->size, A->rows->size, A->columns->size);
  if (V->columns->size != count || sigma->rows->size * sigma->columns->size != count)
    return refuse("the saved U, sigma and V do not hold the same number of triplets");
  return OK;
}

static PetscErrorCode read_sigma(const reduction *r, double *sigma)
{
  EMPTY_BLOCK(values);
  TRY(matrix_to_block(r->d.saved.sigma, NULL, &values));
  TRY(block_gather(&values, 0, values.rows->size, sigma));
  for (int64_t i = 0; i < r->d.saved.U->columns->size; i++) {
    sigma[i] /= r->d.saved.scale;
    if (!isfinite(sigma[i]) || sigma[i] < 0 || (i && sigma[i] > sigma[i - 1]))
      return refuse("the saved singular values must be finite, descending and not negative");
  }
  return OK;
}

/* The root mean square of the columns of X - Y. Overwrites X. */
static PetscErrorCode distance(block *X, const block *Y, double *out)
{
  double squares[PROBES], sum = 0;
  block_add(-1, Y, X);
  TRY(block_dots(X, X, squares));
  for (int j = 0; j < PROBES; j++) sum += squares[j];
  *out = sqrt(sum / PROBES);
  return OK;
}

/* For random g: V^T V g = g and A V g = U Sigma g, or the same from the left. */
static PetscErrorCode check_side(reduction *r, side s)
{
  svd *core = &r->core;
  SCRATCH_BLOCK(g, core->modes, PROBES);
  EMPTY_BLOCK(vectors);
  EMPTY_BLOCK(back);
  EMPTY_BLOCK(image);
  EMPTY_BLOCK(expected);
  random_fill(&g, random_normal, random_stream(r->d.seed, "saved triplets"), 0);
  block_scale(&g, 1 / sqrt((double)svd_count(core) + 1));
  TRY(svd_combine(core, s, &g, &vectors));
  TRY(svd_project(core, s, &vectors, &back));
  TRY(matrix_product(r->e->A, s == RIGHT ? PLAIN : TRANSPOSED, &vectors, &image));
  double skew, error;
  TRY(distance(&back, &g, &skew));
  for (int64_t i = 0; i < block_local_size(&g); i++) g.values[i] *= core->sigma[g.rows->first + i / PROBES];
  TRY(svd_combine(core, opposite(s), &g, &expected));
  TRY(distance(&image, &expected, &error));
  if (!(error <= mismatch * fmax(svd_largest(core), largest_norm(&r->origin))))
    return refuse("the saved SVD does not belong to this A, with these weights, intercept and scaling");
  return skew <= 1e-6 ? OK : refuse("the saved singular vectors are not orthonormal");
}

PetscErrorCode adopt_saved_triplets(reduction *r)
{
  const matrix *A = r->e->A;
  TRY(check_shapes(r));
  SCRATCH(double, sigma, r->d.saved.U->columns->size + 1);
  EMPTY_BLOCK(U);
  EMPTY_BLOCK(V);
  TRY(read_sigma(r, sigma));
  TRY(matrix_to_block(r->d.saved.U, A->rows, &U));
  if (r->e->reflectors.values) TRY(equations_enter_rows(r->e, &U));
  TRY(matrix_to_block(r->d.saved.V, A->columns, &V));
  svd_destroy(&r->core);
  TRY(svd_from_triplets(&U, sigma, &V, &r->core));
  for (side s = LEFT; s <= RIGHT; s++) TRY(check_side(r, s));
  TRY(evenly_scaled(&r->origin)
          ? rank_settle_plain(&r->core, &r->origin)
          : svd_truncate(&r->core, min64(r->origin.most, svd_count_above(&r->core, 0))));

  const int64_t missing = r->origin.most - svd_count(&r->core);
  if (missing) TRY(remainder_bound(A, &r->core.vectors[RIGHT], r->d.seed, &r->remainder));
  r->head.complete =
      r->remainder <= 2 * sqrt((double)missing) * null_level(&r->origin, svd_largest(&r->core));
  if (!r->head.complete)
    (void)snprintf(r->head.remark, sizeof r->head.remark, "only %" PRId64 " triplets were saved",
                   svd_count(&r->core));
  return OK;
}
