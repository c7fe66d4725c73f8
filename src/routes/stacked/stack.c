#include "routes/stacked/stack.h"

#include "parallel/random.h"

static PetscErrorCode copy_vectors(const matrix *identity, const block *from, block *to)
{
  (void)identity;
  block_copy_columns(from, 0, from->width, to, 0);
  return OK;
}

PetscErrorCode stack_create(const equations *e, const demand *d, stack *out)
{
  static const matrix_kind identity = {.multiply = copy_vectors, .multiply_transposed = copy_vectors};
  const layout *columns = e->A->columns;
  const int64_t limit = d->max_iterations ? d->max_iterations : min64(max64(5000, 20 * columns->size), 20000);
  *out = (stack){.e = e, .A = e->A, .L = e->L, .max_iterations = limit, .seed = d->seed};
  if (!e->L) {
    TRY(matrix_create(&identity, TIKHO_MATRIX_FREE, columns, columns, 0, columns->size, NULL,
                      &out->identity));
    out->L = out->identity;
  }
  return block_create(columns, 2, &out->diagonals);
}

PetscErrorCode stack_destroy(stack *s)
{
  block_destroy(&s->diagonals);
  return tikho_matrix_destroy(&s->identity);
}

PetscErrorCode normal_product(const matrix *M, const block *X, block *Y, block *Z, double *squares)
{
  SCRATCH(double, keep, X->width);
  return matrix_step(M, &(fused_step){.keep = keep, .squares = squares}, X, Y, Z);
}

double probe_entry(uint64_t stream, int64_t index, int64_t count, int64_t i, int64_t size)
{
  if (count < size) return random_sign(random_bits(stream, index), i);
  return i == index ? sqrt((double)count) : 0;
}

/* |M|^2 from below, by a few steps of the power method. */
static PetscErrorCode squared_norm(const matrix *M, uint64_t stream, double *norm)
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

/* Over random signs z, the mean of (M^T z)_j^2 is the squared norm of column j. */
static PetscErrorCode probe_diagonal(const matrix *M, uint64_t stream, int64_t width, block *diagonal)
{
  enum { PROBES = 32 };
  SCRATCH_BLOCK(signs, M->rows, width);
  SCRATCH_BLOCK(image, M->columns, width);
  for (int64_t first = 0; first < PROBES; first += width) {
    random_fill(&signs, random_sign, stream, first);
    TRY(matrix_multiply_transposed(M, &signs, &image));
    for (int64_t k = 0; k < block_local_size(&image); k++)
      diagonal->values[k / width] += image.values[k] * image.values[k] / PROBES;
  }
  return OK;
}

/* Scaling by a diagonal that is nearly constant gains nothing, and its noise would cost iterations. */
static PetscErrorCode flatten_if_even(block *diagonal)
{
  const double n = (double)diagonal->rows->size;
  double sums[2] = {0};
  for (int64_t j = 0; j < diagonal->rows->count; j++)
    sums[0] += diagonal->values[j] / n, sums[1] += 1 / fmax(diagonal->values[j], 1e-200) / n;
  TRY(sum_all(diagonal->rows->comm, 2, sums));
  for (int64_t j = 0; sums[0] * sums[1] < 1.5 && j < diagonal->rows->count; j++)
    diagonal->values[j] = sums[0];
  return OK;
}

PetscErrorCode stack_measure(stack *s, int64_t width)
{
  const uint64_t stream = random_stream(s->seed, "stack");
  const block *norms = &s->e->column_norms;
  const bool stored = norms->values && s->A->storage != TIKHO_MATRIX_FREE;
  stack_facts *f = &s->facts;
  TRY(squared_norm(s->A, stream, &f->norm_a));
  TRY(squared_norm(s->L, stream, &f->norm_l));
  f->balance = f->norm_a > 0 ? f->norm_a / f->norm_l : 1;
  TRY(equations_largest_column(s->e, &f->uncentred));

  for (int term = 0; term < 2; term++) {
    SCRATCH_BLOCK(diagonal, s->A->columns, 1);
    if (term == 0 && stored && !s->e->centred)
      for (int64_t j = 0; j < norms->rows->count; j++)
        diagonal.values[j] = norms->values[j] * norms->values[j];
    else
      TRY(probe_diagonal(term ? s->L : s->A, stream, width, &diagonal));
    TRY(flatten_if_even(&diagonal));
    block_copy_columns(&diagonal, 0, 1, &s->diagonals, term);
  }
  return OK;
}
