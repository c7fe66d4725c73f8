/* A symmetric, separable convolution as a matrix-free operator. Processes own whole planes across the first
 * axis. Each plane of the result is finished along every axis while it is in cache. */
#include "gallery/family.h"
#include "parallel/ranges.h"

typedef struct {
  layout *planes;
  int64_t shape[3], radius;
  const double **pointers; /* to the 2 radius + 1 arrays that the taps multiply */
  double taps[];           /* from the centre outwards */
} separable;

enum { PADDED, PASSING, SCALED }; /* workspaces; the first holds the halo, a plane and a line */

/* Left to itself, the compiler would vectorise across the taps instead, with gathers. */
typedef double octet __attribute__((vector_size(64), aligned(8), may_alias));

/* out = taps[0] centre + sum_k taps[k] (before[k] + after[k]), a strip of registers at a time. */
VECTORISED static void combine(const separable *s, const double *const *around, int64_t count, double *out)
{
  enum { STRIP = 4 };
  int64_t i = 0;
  for (; i + 8 * STRIP <= count; i += 8 * STRIP) {
    octet sum[STRIP];
    for (int j = 0; j < STRIP; j++) sum[j] = s->taps[0] * ((const octet *)(around[0] + i))[j];
    for (int64_t k = 1; k <= s->radius; k++) {
      const octet *before = (const octet *)(around[-k] + i), *after = (const octet *)(around[k] + i);
      for (int j = 0; j < STRIP; j++) sum[j] += s->taps[k] * (before[j] + after[j]);
    }
    for (int j = 0; j < STRIP; j++) ((octet *)(out + i))[j] = sum[j];
  }
  for (; i < count; i++) {
    out[i] = s->taps[0] * around[0][i];
    for (int64_t k = 1; k <= s->radius; k++) out[i] += s->taps[k] * (around[-k][i] + around[k][i]);
  }
}

/* Along an axis whose neighbours are `stride` apart, in an array with room for the radius at both ends. */
static void convolve(const separable *s, const double **around, const double *in, int64_t stride,
                     int64_t count, double *out)
{
  for (int64_t k = -s->radius; k <= s->radius; k++) around[k] = in + k * stride;
  combine(s, around, count, out);
}

/* Plane `index` of X, or its place in the halo: `radius` planes before our own, then as many after. */
static double *plane_at(const separable *s, const block *X, double *halo, int64_t size, int64_t index)
{
  const int64_t local = index - s->planes->first;
  if (local >= 0 && local < s->planes->count) return X->values + local * size;
  return halo + (s->radius + (local < 0 ? local : local - s->planes->count)) * size;
}

/* Y = A X; or, with a step, U is updated from each plane of that product, and Y may be NULL. */
static PetscErrorCode pass(const matrix *A, const block *X, block *Y, const fused_step *step, block *U)
{
  const separable *s = A->data;
  const int64_t radius = s->radius, width = X->width, line = max64(1, s->shape[2]) * width;
  const int64_t size = s->shape[1] * line, cells = size / width;
  const int64_t halo_size = 2 * radius * size, plane_size = size + 2 * radius * line;
  const int64_t padded_size = halo_size + plane_size + line + 2 * radius * width;
  double *halo, *passing;
  TRY(matrix_workspace(A, PADDED, padded_size, &halo));
  TRY(matrix_workspace(A, PASSING, Y ? 0 : size, &passing));
  TRY(PetscArrayzero(halo, padded_size));
  const double **around = s->pointers + radius;
  double *plane = halo + halo_size + radius * line, *row = halo + halo_size + plane_size + radius * width;
  const int64_t *starts = s->planes->starts;
  const ranges before = {starts, starts, 1, -radius, 0}, after = {starts + 1, starts + 1, 1, 0, radius};
  TRY(fetch_ranges(s->planes, X->values, (size_t)size * sizeof *halo, before, halo));
  TRY(fetch_ranges(s->planes, X->values, (size_t)size * sizeof *halo, after, halo + radius * size));

  for (int64_t p = 0; p < s->planes->count; p++) {
    double *out = Y ? Y->values + p * size : passing;
    for (int64_t k = -radius; k <= radius; k++)
      around[k] = plane_at(s, X, halo, size, s->planes->first + p + k);
    combine(s, around, size, plane);
    if (!s->shape[2]) convolve(s, around, plane, line, size, out);
    for (int64_t y = 0; s->shape[2] && y < s->shape[1]; y++) {
      convolve(s, around, plane + y * line, line, line, row);
      convolve(s, around, row, width, line, out + y * line);
    }
    if (step) fused_step_update(step, p * cells, cells, U, out);
  }
  return OK;
}

static PetscErrorCode apply(const matrix *A, const fused_step *step, const block *V, block *U, block *Z)
{
  if (!U->width) return OK;
  if (!step) return V ? pass(A, V, U, NULL, NULL) : pass(A, U, Z, NULL, NULL);
  block scaled = *U;
  if (step->row_scale) TRY(matrix_work_block(A, SCALED, A->rows, U->width, &scaled));
  TRY(pass(A, V, step->row_scale ? &scaled : NULL, step, U));
  return pass(A, &scaled, Z, NULL, NULL);
}

static PetscErrorCode destroy(void *data)
{
  separable *s = data;
  layout_destroy(&s->planes);
  FREE(s->pointers);
  return PetscFree(s);
}

PetscErrorCode separable_create(MPI_Comm comm, const int64_t shape[3], int64_t radius, const double *taps,
                                matrix **out)
{
  static const matrix_kind kind = {apply, .destroy = destroy};
  separable *s;
  TRY(PetscCalloc(sizeof *s + (size_t)(radius + 1) * sizeof *taps, &s));
  s->radius = radius;
  memcpy(s->shape, shape, sizeof s->shape);
  memcpy(s->taps, taps, (size_t)(radius + 1) * sizeof *taps);
  TRY(layout_even(comm, shape[0], &s->planes));
  NEW(s->pointers, 2 * radius + 1);
  COUNTED_LAYOUT(cells, comm, s->planes->count * shape[1] * max64(1, shape[2]));
  const int64_t work = cells->size * (2 * radius + 1) * (shape[2] ? 3 : 2);
  return matrix_create(&kind, TIKHO_MATRIX_FREE, cells, cells, cells->size, work, s, out);
}
