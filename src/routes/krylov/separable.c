#include "routes/krylov/separable.h"

#include "linalg/blas.h"
#include "linalg/lapack.h"
#include "parallel/random.h"
#include "routes/krylov/narrow.h"

enum { REACH = 2, COMBS = 2 * REACH + 1 }; /* L^T L may couple cells this far apart */
static const double null_level = 1e-12;    /* of an eigenvalue, where L has columns of norm near 1 */

/* Makes M^T M X. */
static PetscErrorCode gram_product(const matrix *M, const block *X, block *out)
{
  double squares[MAX_NARROW];
  SCRATCH_BLOCK(image, M->rows, X->width);
  TRY(block_create(X->rows, X->width, out));
  return normal_product(M, X, &image, out, squares);
}

/* The part of L^T L on the line from the first cell along an axis. A comb of every fifth cell gives several
 * of its columns at once. Each diagonal entry also holds the first of every other axis. */
static PetscErrorCode read_axis(const separable_form *s, int which, double *M)
{
  const layout *cells = s->e->A->columns;
  const int64_t length = s->transform.length[which];
  int64_t stride = 1;
  for (int a = which + 1; a < s->transform.axes; a++) stride *= s->transform.length[a];
  SCRATCH_BLOCK(combs, cells, COMBS);
  EMPTY_BLOCK(images);
  const int64_t first = (cells->first + stride - 1) / stride,
                end = min64(length, (cells->first + cells->count + stride - 1) / stride);
  for (int64_t i = first; i < end; i++) block_row(&combs, i * stride - cells->first)[i % COMBS] = 1;
  TRY(gram_product(s->e->L, &combs, &images));
  for (int64_t i = first; i < end; i++)
    for (int64_t j = max64(0, i - REACH); j < min64(length, i + REACH + 1); j++)
      M[i * length + j] = block_row(&images, i * stride - cells->first)[j % COMBS];
  return sum_all(cells->comm, length * length, M);
}

static PetscErrorCode diagonalise_axis(separable_form *s, int which)
{
  const int64_t length = s->transform.length[which];
  double *M = s->transform.basis[which];
  TRY(PetscArrayzero(M, length * length));
  NEW(s->eigenvalues[which], length);
  TRY(read_axis(s, which, M));
  const double counted_twice = which ? M[0] : 0;
  TRY(symmetric_eigenvectors((int)length, M, s->eigenvalues[which]));
  for (int64_t k = 0; k < length; k++) s->eigenvalues[which][k] -= counted_twice;
  TRY(broadcast_bytes(s->modes->comm, M, length * length * (int64_t)sizeof *M));
  return broadcast_bytes(s->modes->comm, s->eigenvalues[which], length * (int64_t)sizeof *M);
}

/* The first axis is the fastest among the modes. The others keep their order. */
static int64_t mode_of(const cosine *c, const int64_t *frequencies)
{
  const int64_t line = c->axes == 3 ? frequencies[1] * c->length[2] + frequencies[2] : frequencies[1];
  return line * c->length[0] + frequencies[0];
}

static double eigenvalue_of(const separable_form *s, int64_t mode)
{
  const cosine *c = &s->transform;
  const int64_t line = mode / c->length[0];
  const double first = s->eigenvalues[0][mode % c->length[0]];
  if (c->axes == 2) return first + s->eigenvalues[1][line];
  return first + s->eigenvalues[1][line / c->length[2]] + s->eigenvalues[2][line % c->length[2]];
}

/* Makes the basis vectors of the listed modes. */
static PetscErrorCode mode_vectors(const separable_form *s, int count, const int64_t *modes, block *out)
{
  TRY(block_create(s->e->A->columns, count, out));
  for (int j = 0; j < count; j++) {
    for (int64_t k = 0; k < s->modes->count; k++) s->transform.work[0][k] = s->modes->first + k == modes[j];
    TRY(cosine_backward(&s->transform, out, j));
  }
  return OK;
}

/* Tests the eigenvectors on a random vector. */
static PetscErrorCode is_separable(const separable_form *s, bool *is)
{
  double size, error;
  SCRATCH_BLOCK(z, s->e->A->columns, 1);
  EMPTY_BLOCK(image);
  random_fill(&z, random_normal, random_stream(0, "separable"), 0);
  TRY(gram_product(s->e->L, &z, &image));
  TRY(cosine_forward(&s->transform, &z, 0));
  for (int64_t k = 0; k < s->modes->count; k++)
    s->transform.work[0][k] *= eigenvalue_of(s, s->modes->first + k);
  TRY(cosine_backward(&s->transform, &z, 0));
  block_add(-1, &image, &z);
  TRY(block_column_norms(&image, &size));
  TRY(block_column_norms(&z, &error));
  *is = error < 1e-12 * size;
  return broadcast_bytes(s->modes->comm, is, sizeof *is);
}

static PetscErrorCode find_null_space(separable_form *s, bool *suits)
{
  const equations *e = s->e;
  int64_t modes[MAX_NARROW + 1];
  int count = 0;
  for (int64_t mode = 0; mode < s->modes->size && count <= MAX_NARROW; mode++)
    if (eigenvalue_of(s, mode) < null_level) modes[count++] = mode;
  for (int64_t k = 0; k < s->modes->count; k++) {
    const double eigenvalue = eigenvalue_of(s, s->modes->first + k);
    s->scales.values[k] = eigenvalue < null_level ? 0 : 1 / sqrt(eigenvalue);
  }
  *suits = count <= MAX_NARROW;
  if (!*suits || !count) return OK;

  double R[MAX_NARROW * MAX_NARROW], largest;
  block *blocks[] = {&s->free_basis, &s->free_image, &s->free_dual};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  TRY(mode_vectors(s, count, modes, &s->free_basis));
  TRY(matrix_product(e->A, PLAIN, &s->free_basis, &s->free_image));
  TRY(equations_largest_column(e, &largest));
  TRY(narrow_orthonormalise(&s->free_image, &s->free_basis, 1e-4 * largest, R, &(double){0}));
  for (int j = 0; j < count; j++) *suits &= R[j * count + j] > 0;
  return matrix_product(e->A, TRANSPOSED, &s->free_image, &s->free_dual);
}

PetscErrorCode separable_form_create(const equations *e, separable_form *out, bool *suits)
{
  const layout *cells = e->A->columns;
  *out = (separable_form){.e = e};
  TRY(cosine_create(cells, e->shape, &out->transform));
  TRY(layout_from_count(cells->comm, out->transform.count, &out->modes));
  TRY(block_create(out->modes, 1, &out->scales));
  for (int a = 0; a < out->transform.axes; a++) TRY(diagonalise_axis(out, a));
  TRY(is_separable(out, suits));
  return *suits ? find_null_space(out, suits) : OK;
}

PetscErrorCode separable_form_checkpoint(separable_form *s, store *file)
{
  for (int a = 0; a < s->transform.axes; a++) {
    const size_t length = (size_t)s->transform.length[a];
    TRY(store_shared(file, "eigenvectors", s->transform.basis[a], length * length * sizeof(double)));
    TRY(store_shared(file, "eigenvalues", s->eigenvalues[a], length * sizeof(double)));
  }
  return store_reading(file) ? find_null_space(s, &(bool){0}) : OK;
}

void separable_form_destroy(separable_form *s)
{
  block *blocks[] = {&s->scales, &s->free_basis, &s->free_image, &s->free_dual};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  for (int a = 0; a < 3; a++) free_scratch(&s->eigenvalues[a]);
  layout_destroy(&s->modes);
  cosine_destroy(&s->transform);
}

PetscErrorCode separable_form_lift(const separable_form *s, const block *Y, block *X)
{
  for (int64_t j = 0; j < Y->width; j++) {
    for (int64_t k = 0; k < s->modes->count; k++)
      s->transform.work[0][k] = s->scales.values[k] * block_row(Y, k)[j];
    TRY(cosine_backward(&s->transform, X, j));
  }
  return narrow_add_outer(-1, &s->free_basis, &s->free_dual, X, X);
}

PetscErrorCode separable_form_project(const separable_form *s, block *X, block *Y)
{
  TRY(narrow_add_outer(-1, &s->free_dual, &s->free_basis, X, X));
  for (int64_t j = 0; j < Y->width; j++) {
    TRY(cosine_forward(&s->transform, X, j));
    for (int64_t k = 0; k < s->modes->count; k++)
      block_row(Y, k)[j] = s->scales.values[k] * s->transform.work[0][k];
  }
  return OK;
}

/* The frequencies reach a third of the highest, in several directions. */
PetscErrorCode separable_form_alignment(const separable_form *s, double *alignment)
{
  int64_t modes[MAX_NARROW];
  for (int j = 0; j < MAX_NARROW; j++) {
    int64_t frequencies[3] = {0};
    for (int a = 0; a < s->transform.axes; a++)
      frequencies[a] = s->transform.length[a] * (1 + (j * (2 * a + 1) + 2 * a) % MAX_NARROW) / MAX_NARROW / 3;
    modes[j] = mode_of(&s->transform, frequencies);
  }
  double along[MAX_NARROW], squares[MAX_NARROW];
  EMPTY_BLOCK(vectors);
  EMPTY_BLOCK(images);
  TRY(mode_vectors(s, MAX_NARROW, modes, &vectors));
  TRY(gram_product(s->e->A, &vectors, &images));
  TRY(block_dots(&vectors, &images, along));
  TRY(block_dots(&images, &images, squares));
  double whole = 0;
  for (int j = 0; j < MAX_NARROW; j++) whole += squares[j];
  *alignment = whole > 0 ? dot_product(MAX_NARROW, along, along) / whole : 1;
  return broadcast_bytes(s->modes->comm, alignment, sizeof *alignment);
}
