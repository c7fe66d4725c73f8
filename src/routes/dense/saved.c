/* Triplets that an earlier run saved. They may be only the leading ones. */
#include "dense/sketch.h"
#include "parallel/random.h"
#include "routes/dense/svd_fit.h"

#include <inttypes.h>

enum { PROBES = 4 };
static const double mismatch = 1e-9; /* of the norm of A: far above what any route leaves */

static PetscErrorCode check_shapes(const svd_fit *f)
{
  const matrix *A = f->e->A, *U = f->d.saved.U, *V = f->d.saved.V, *sigma = f->d.saved.sigma;
  const int64_t count = U->columns->size;
  if (U->rows->size != A->rows->size || V->rows->size != A->columns->size)
    return refuse("the saved SVD is of a %" PRId64 " x %" PRId64 " matrix, but A is %" PRId64 " x %" PRId64,
                  U->rows->size, V->rows->size, A->rows->size, A->columns->size);
  if (V->columns->size != count || sigma->rows->size * sigma->columns->size != count)
    return refuse("the saved U, sigma and V do not hold the same number of triplets");
  return OK;
}

static PetscErrorCode read_sigma(const svd_fit *f, double *sigma)
{
  EMPTY_BLOCK(values);
  TRY(matrix_to_block(f->d.saved.sigma, NULL, &values));
  TRY(block_gather(&values, 0, values.rows->size, sigma));
  for (int64_t i = 0; i < f->d.saved.U->columns->size; i++) {
    sigma[i] /= f->d.saved.scale;
    if (!isfinite(sigma[i]) || sigma[i] < 0 || (i && sigma[i] > sigma[i - 1]))
      return refuse("the saved singular values must be finite, descending and not negative");
  }
  return OK;
}

/* For random g: V^T V g = g and A V g = U Sigma g, or the same from the left. */
static PetscErrorCode check_side(svd_fit *f, side s)
{
  svd *triplets = &f->chain.svd;
  SCRATCH_BLOCK(g, triplets->modes, PROBES);
  EMPTY_BLOCK(vectors);
  EMPTY_BLOCK(back);
  EMPTY_BLOCK(image);
  EMPTY_BLOCK(expected);
  random_fill(&g, random_normal, random_stream(f->d.seed, "saved triplets"), 0);
  block_scale(&g, 1 / sqrt((double)svd_count(triplets) + 1));
  TRY(svd_lift(triplets, s, &g, &vectors));
  TRY(svd_project(triplets, s, &vectors, &back));
  TRY(matrix_product(f->e->A, s == RIGHT ? PLAIN : TRANSPOSED, &vectors, &image));
  double skew, error;
  block_add(-1, &g, &back);
  TRY(mean_column_norm(&back, &skew));
  for (int64_t i = 0; i < block_local_size(&g); i++)
    g.values[i] *= triplets->sigma[g.rows->first + i / PROBES];
  TRY(svd_lift(triplets, opposite(s), &g, &expected));
  block_add(-1, &expected, &image);
  TRY(mean_column_norm(&image, &error));
  if (!(error <= mismatch * fmax(svd_largest(triplets), largest_norm(&f->rounding))))
    return refuse(
        "the saved SVD does not belong to this A, with these weights, intercept, covariates and scaling");
  return skew <= 1e-6 ? OK : refuse("the saved singular vectors are not orthonormal");
}

static PetscErrorCode adopt(svd_fit *f)
{
  const matrix *A = f->e->A;
  const rounding_model *p = &f->rounding;
  svd *s = &f->chain.svd;
  TRY(check_shapes(f));
  SCRATCH(double, sigma, f->d.saved.U->columns->size + 1);
  EMPTY_BLOCK(U);
  EMPTY_BLOCK(V);
  TRY(read_sigma(f, sigma));
  TRY(matrix_to_block(f->d.saved.U, A->rows, &U));
  if (f->e->reflectors.values) TRY(equations_enter_rows(f->e, &U));
  TRY(matrix_to_block(f->d.saved.V, A->columns, &V));
  TRY(svd_from_triplets(&U, sigma, &V, s));
  for (side which = LEFT; which <= RIGHT; which++) TRY(check_side(f, which));
  TRY(svd_truncate(s, evenly_scaled(p) ? plain_rank(s, p) : min64(p->most, svd_count_above(s, 0))));
  s->monitor = f->d.monitor;

  const int64_t missing = p->most - svd_count(s);
  if (missing) TRY(remainder_bound(A, &s->vectors[RIGHT], f->d.seed, &f->remainder));
  f->head.sigma_max = svd_largest(s);
  f->head.complete = f->remainder <= 2 * sqrt((double)missing) * null_level(p, svd_largest(s));
  if (!f->head.complete)
    (void)snprintf(f->head.remark, sizeof f->head.remark, "only %" PRId64 " triplets were saved",
                   svd_count(s));
  return OK;
}

static PetscErrorCode advance(fit *head, const fit_goal *goal, bool *finished)
{
  (void)goal;
  svd_fit *f = (svd_fit *)head;
  *finished = true;
  if (!f->chain.svd.modes) TRY(adopt(f));
  return f->projected ? OK : svd_fit_project(f, NULL);
}

/* The triplets are read again, so the record says that no reduction follows. */
static PetscErrorCode checkpoint(fit *head, store *s)
{
  (void)head;
  return store_shared(s, "dense.path", &(int){-1}, sizeof(int));
}

PetscErrorCode saved_fit_create(const route *r, const equations *e, const demand *d, fit **out)
{
  TRY(svd_fit_create(r, e, d, sizeof(svd_fit), out));
  fit_methods *methods = &((svd_fit *)*out)->methods;
  methods->advance = advance;
  methods->checkpoint = checkpoint;
  return OK;
}
