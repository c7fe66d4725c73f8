#include "routes/stacked/stack.h"

#include "operator/operator.h"

/* The cosine basis must lower the mean logarithm of K's diagonal by this much, to pay for its transforms. */
#define LEAST_GAIN 0.1

PetscErrorCode stack_create(const equations *e, const demand *d, stack *out)
{
  const layout *columns = e->A->columns;
  const int64_t limit = d->max_iterations ? d->max_iterations : min64(max64(5000, 20 * columns->size), 20000);
  *out = (stack){.e = e, .A = e->A, .L = e->L, .max_iterations = limit, .seed = d->seed, .memory = d->memory};
  if (!e->L) {
    TRY(operator_identity(columns, &out->identity));
    out->L = out->identity;
  }
  return block_create(columns, 2, &out->diagonals);
}

PetscErrorCode stack_destroy(stack *s)
{
  block_destroy(&s->diagonals);
  block_destroy(&s->symbols);
  cosine_destroy(&s->transform);
  return tikho_matrix_destroy(&s->identity);
}

PetscErrorCode squared_spectral_norm(const matrix *M, uint64_t stream, double *norm)
{
  SCRATCH_BLOCK(x, M->columns, 1);
  SCRATCH_BLOCK(y, M->rows, 1);
  SCRATCH_BLOCK(z, M->columns, 1);
  random_fill(&z, random_normal, stream, 0);
  for (int steps_left = 8;; steps_left--) {
    double square;
    TRY(block_dots(&z, &z, &square));
    *norm = sqrt(square);
    if (!steps_left || square == 0) return OK;
    for (int64_t j = 0; j < x.rows->count; j++) x.values[j] = z.values[j] / *norm;
    TRY(normal_product(M, &x, &y, &z, &square));
  }
}

/* Over random signs z, the mean of (M^T z)_j^2 is the squared norm of column j, and likewise in any basis.
 * Finds the term's diagonal and, for an image, its symbol. */
static PetscErrorCode probe_term(stack *s, int term, uint64_t stream, int64_t width, block *diagonal)
{
  enum { PROBES = 32 };
  const matrix *M = term ? s->L : s->A;
  const probe_set signs = {stream, random_sign, .count = PROBES};
  EMPTY_BLOCK(waves);
  if (s->facts.image) TRY(cosine_coefficients(&s->transform, 1, &waves));
  for (int64_t first = 0; first < PROBES; first += width) {
    EMPTY_BLOCK(image);
    TRY(probe_images(M, TRANSPOSED, NULL, signs, first, width, &image));
    block_add_row_squares(1.0 / PROBES, &image, diagonal);
    for (int64_t j = 0; s->facts.image && j < width; j++) {
      TRY(cosine_forward(&s->transform, &image, j, &waves));
      for (int64_t k = 0; k < block_local_size(&waves); k++)
        s->symbols.values[2 * k + term] += waves.values[k] * waves.values[k] / PROBES;
    }
  }
  return OK;
}

static PetscErrorCode make_transform(stack *s)
{
  TRY(cosine_create(matrix_comm(s->A), s->e->shape, &s->transform));
  return cosine_coefficients(&s->transform, 2, &s->symbols);
}

PetscErrorCode stack_measure(stack *s, int64_t width)
{
  const uint64_t stream = random_stream(s->seed, "stack");
  const block *norms = &s->e->column_norms;
  const bool stored = norms->values && s->A->storage != TIKHO_MATRIX_FREE;
  stack_facts *f = &s->facts;
  TRY(squared_spectral_norm(s->A, stream, &f->norm_a));
  TRY(squared_spectral_norm(s->L, stream, &f->norm_l));
  f->balance = f->norm_a > 0 ? f->norm_a / f->norm_l : 1;
  TRY(equations_largest_column(s->e, &f->uncentred));
  f->image =
      cosine_bytes(s->e->shape, s->A->rows->processes) <= ledger_allowance(s->memory, FOR_PRECONDITIONER);
  if (f->image) TRY(make_transform(s));

  for (int term = 0; term < 2; term++) {
    SCRATCH_BLOCK(diagonal, s->A->columns, 1);
    const bool known = term == 0 && stored && !s->e->centred;
    if (!known || f->image) TRY(probe_term(s, term, stream, width, &diagonal));
    for (int64_t j = 0; known && j < norms->rows->count; j++)
      diagonal.values[j] = norms->values[j] * norms->values[j];
    TRY(level_if_alike(&diagonal));
    block_copy_columns(&diagonal, 0, 1, &s->diagonals, term);
  }
  return OK;
}

PetscErrorCode stack_checkpoint(stack *s, store *to)
{
  TRY(store_shared(to, "facts", &s->facts, sizeof s->facts));
  TRY(store_block(to, "diagonals", &s->diagonals));
  if (!s->facts.image) return OK;
  if (store_reading(to)) TRY(make_transform(s));
  return store_block(to, "symbols", &s->symbols);
}

static double log_product(const block *pairs, double alpha)
{
  double sum = 0;
  for (int64_t k = 0; k < block_local_size(pairs); k += 2)
    sum += log(pairs->values[k] + alpha * pairs->values[k + 1]);
  return sum;
}

/* In any orthonormal basis, the product of K's diagonal is at least det K, and reaches it where K is diagonal
 * (Hadamard's inequality). So the basis with the smaller product is the better one. */
PetscErrorCode stack_scaling(const stack *s, double alpha, scaling *out)
{
  *out = s->facts.definite && alpha > 0 ? BY_COLUMNS : UNSCALED;
  if (*out == UNSCALED || !s->facts.image) return OK;
  double gain = log_product(&s->diagonals, alpha) - log_product(&s->symbols, alpha);
  TRY(sum_all(matrix_comm(s->A), 1, &gain));
  if (isfinite(gain) && gain > LEAST_GAIN * (double)s->A->columns->size) *out = BY_COSINES;
  return OK;
}

PetscErrorCode stack_divide(const stack *s, double alpha, const block *T, int64_t j, block *V,
                            double *product)
{
  EMPTY_BLOCK(waves);
  TRY(cosine_coefficients(&s->transform, 1, &waves));
  TRY(cosine_forward(&s->transform, T, j, &waves));
  const double *symbols = s->symbols.values;
  double sum = 0;
#pragma omp simd reduction(+ : sum)
  for (int64_t k = 0; k < block_local_size(&waves); k++) {
    const double t = waves.values[k];
    waves.values[k] = t / (symbols[2 * k] + alpha * symbols[2 * k + 1]);
    sum += t * waves.values[k];
  }
  *product = sum;
  return cosine_backward(&s->transform, &waves, V, j);
}
