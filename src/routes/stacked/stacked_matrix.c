#include "routes/stacked/stacked_matrix.h"

#include "operator/operator.h"
#include "routes/machine.h"

/* The cosine basis must lower the mean logarithm of K's diagonal by this much, to pay for its transforms. */
static const double least_gain = 0.1;

/* A column of LSQR has six vectors of unknowns and one on the rows, and its outer iteration about as many.
 * The probes before it take the widest block that is allowed. A sparse kernel keeps two vectors for each
 * column of its widest product. If the outline does not describe L, this takes differences on an image. */
stacked_cost stacked_cost_of(const tikho_outline *o, ledger memory, bool scaled, int64_t count)
{
  const int64_t rows = !o->penalty ? o->n : o->penalty_rows ? o->penalty_rows : 2 * o->n;
  const double unit = (double)sizeof(double) / o->processes, transform = cosine_bytes(o->shape, o->processes);
  const double m = unit * (double)o->m, n = unit * (double)o->n,
               p = unit * (double)rows; /* bytes of a vector */
  const double column = 6 * n + m + p, outer = scaled ? 5 * n + 3 * m + p : 0;
  int widest = MAX_STACKED_WIDTH;
  while (widest > 1 && widest * (column + outer + 4 * n) > ledger_allowance(memory, FOR_WIDE_BLOCKS))
    widest /= 2;
  stacked_cost c = {widest, .image = !scaled && transform <= ledger_allowance(memory, FOR_PRECONDITIONER)};
  while (c.width / 2 >= max64(1, count)) c.width /= 2;

  const bool probes_a = scaled || c.image || outline_eliminated(o) || o->storage == TIKHO_MATRIX_FREE;
  c.reusable = fmax(widest * (n + fmax(m, p)), column + c.width * (column + outer));
  c.bytes = c.reusable + (scaled ? 13 : 3) * n + (c.image ? transform : 0);
  c.bytes += 2 * n * ((probes_a ? widest : c.width) + o->penalty * widest);
  const tikho_outline L = {rows, o->n, .nonzeros = max64(o->penalty_nonzeros, 2 * rows), TIKHO_SPARSE,
                           o->processes};
  c.seconds = machine_pass_seconds(o, c.width) + machine_pass_seconds(&L, c.width);
  return c;
}

PetscErrorCode stacked_matrix_create(const equations *e, const demand *d, stacked_matrix *out)
{
  *out = (stacked_matrix){e, d, e->A, e->L ? matrix_share(e->L) : NULL, .outline = matrix_outline(e->A)};
  if (!e->L) TRY(operator_identity(e->A->columns, &out->L));
  tikho_outline *o = &out->outline;
  o->penalty = e->L;
  o->penalty_rows = out->L->rows->size;
  o->penalty_nonzeros = out->L->nonzeros;
  o->start = d->start && d->start->values;
  memcpy(o->shape, e->shape, sizeof o->shape);
  out->max_iterations = d->max_iterations ? d->max_iterations : min64(max64(5000, 20 * o->n), 20000);
  out->max_width = stacked_cost_of(o, d->memory, false, MAX_STACKED_WIDTH).width;
  return block_create(e->A->columns, 2, &out->diagonals);
}

PetscErrorCode stacked_matrix_destroy(stacked_matrix *S)
{
  block_destroy(&S->null_vector);
  block_destroy(&S->diagonals);
  block_destroy(&S->symbols);
  cosine_destroy(&S->transform);
  return tikho_matrix_destroy(&S->L);
}

PetscErrorCode squared_spectral_norm(const stacked_matrix *S, const matrix *M, uint64_t stream, double *norm)
{
  SCRATCH_BLOCK(x, M->columns, 1);
  SCRATCH_BLOCK(y, M->rows, 1);
  SCRATCH_BLOCK(z, M->columns, 1);
  random_fill(&z, random_normal, stream, 0);
  for (int steps_left = 8;; steps_left--) {
    double square;
    TRY(block_column_norms(&z, norm));
    if (!steps_left || *norm == 0) return OK;
    block_combine(&(double){1 / *norm}, &z, &(double){0}, &x, &square);
    TRY(normal_product(M, &x, &y, &z, &square));
    TRY(monitor_poll(S->d->monitor, S->passes, NAN));
  }
}

/* Over random signs z, the mean of (M^T z)_j^2 is the squared norm of column j, and likewise in any basis.
 * Finds the diagonal of A^T A (term 0) or of L^T L (term 1) and, for an image, its symbol. */
static PetscErrorCode probe_term(stacked_matrix *S, int term, uint64_t stream, block *diagonal)
{
  enum { PROBES = 32 };
  const probe_set signs = {stream, random_sign, .count = PROBES};
  for (int64_t first = 0; first < PROBES; first += S->max_width) {
    EMPTY_BLOCK(images);
    TRY(probe_images(term ? S->L : S->A, TRANSPOSED, NULL, signs, first, S->max_width, &images));
    block_add_row_squares(1.0 / PROBES, &images, diagonal);
    for (int64_t j = 0; S->known.image && j < images.width; j++) {
      TRY(cosine_forward(&S->transform, &images, j));
      for (int64_t k = 0; k < S->transform.count; k++)
        S->symbols.values[2 * k + term] += pow(S->transform.work[0][k], 2) / PROBES;
    }
    TRY(monitor_poll(S->d->monitor, S->passes, NAN));
  }
  return OK;
}

static PetscErrorCode make_transform(stacked_matrix *S)
{
  block_destroy(&S->symbols);
  if (!S->transform.axes) TRY(cosine_create(S->A->columns, S->e->shape, &S->transform));
  return block_create(S->transform.lines, 2 * S->transform.length[0], &S->symbols);
}

PetscErrorCode stacked_matrix_measure(stacked_matrix *S)
{
  const equations *e = S->e;
  const uint64_t stream = random_stream(S->d->seed, "stack");
  TRY(squared_spectral_norm(S, S->A, stream, &S->known.norm_a));
  TRY(squared_spectral_norm(S, S->L, stream, &S->known.norm_l));
  TRY(equations_largest_column(e, &S->known.uncentred));
  S->known.image = stacked_cost_of(&S->outline, S->d->memory, false, 1).image;
  if (S->known.image) TRY(make_transform(S));

  for (int term = 0; term < 2; term++) {
    SCRATCH_BLOCK(diagonal, S->A->columns, 1);
    const bool exact = term == 0 && S->A->storage != TIKHO_MATRIX_FREE && !e->eliminated;
    if (!exact || S->known.image) TRY(probe_term(S, term, stream, &diagonal));
    if (exact) block_copy_scaled(e->column_norms.values, &e->column_norms, &diagonal);
    TRY(level_if_alike(&diagonal));
    block_copy_columns(&diagonal, 0, 1, &S->diagonals, term);
  }
  S->known.balance = S->known.norm_a > 0 ? S->known.norm_a / S->known.norm_l : 1;
  S->known.definite = !e->L;
  return OK;
}

PetscErrorCode stacked_matrix_checkpoint(stacked_matrix *S, store *file)
{
  TRY(store_shared(file, "facts", &S->known, sizeof S->known));
  TRY(store_block(file, "diagonals", &S->diagonals));
  if (!S->known.image) return OK;
  if (store_reading(file)) TRY(make_transform(S));
  return store_block(file, "symbols", &S->symbols);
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
PetscErrorCode best_preconditioner(const stacked_matrix *S, double alpha, preconditioner *out)
{
  *out = S->known.definite && alpha > 0 ? BY_COLUMNS : UNSCALED;
  if (*out == UNSCALED || !S->known.image) return OK;
  double gain = log_product(&S->diagonals, alpha) - log_product(&S->symbols, alpha);
  TRY(sum_all(matrix_comm(S->A), 1, &gain));
  if (isfinite(gain) && gain > least_gain * (double)S->A->columns->size) *out = BY_COSINES;
  return OK;
}

PetscErrorCode divide_by_symbols(const void *context, double alpha, const block *T, int64_t j, block *V,
                                 double *product)
{
  const stacked_matrix *S = context;
  const double *symbols = S->symbols.values;
  double *coefficients = S->transform.work[0], sum = 0;
  TRY(cosine_forward(&S->transform, T, j));
#pragma omp simd reduction(+ : sum)
  for (int64_t k = 0; k < S->transform.count; k++) {
    const double t = coefficients[k];
    coefficients[k] = t / (symbols[2 * k] + alpha * symbols[2 * k + 1]);
    sum += t * coefficients[k];
  }
  *product = sum;
  return cosine_backward(&S->transform, V, j);
}
