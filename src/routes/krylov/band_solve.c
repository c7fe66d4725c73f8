/* The rows of B are rotated into sqrt(alpha) I one at a time, which leaves an upper triangle with as many
 * diagonals (Elden, 1977). */
#include "routes/krylov/band_solve.h"

#include "linalg/blas.h"

/* A row of the triangle or of B, from its first entry, and its right-hand sides. */
typedef struct {
  double entries[MAX_NARROW + 1], sides[MAX_NARROW];
} band_row;

static band_row row_of(const block_space *s, int64_t i, int64_t first, int64_t end)
{
  band_row row = {0};
  for (int64_t j = first; j < end; j++) row.entries[j - first] = s->band[j][i - j];
  if (i < s->width) memcpy(row.sides, s->start + i * s->width, (size_t)s->width * sizeof *row.sides);
  return row;
}

static void rotate(int64_t count, double by_cosine, double by_sine, double *kept, double *other)
{
  for (int64_t k = 0; k < count; k++) {
    const double first = kept[k];
    kept[k] = by_cosine * first + by_sine * other[k];
    other[k] = by_cosine * other[k] - by_sine * first;
  }
}

static void triangulate(const block_space *s, double alpha, band_row *R)
{
  const int64_t p = s->width, size = space_size(s);
  for (int64_t j = 0; j < size; j++) R[j].entries[0] = sqrt(alpha);
  for (int64_t i = 0; i < size + p; i++) {
    const int64_t first = max64(0, i - p), end = min64(i + 1, size);
    band_row row = row_of(s, i, first, end);
    for (int64_t j = first; j < end; j++) {
      double *rest = row.entries + (j - first);
      const double pivot = R[j].entries[0], inverse = 1 / sqrt(pivot * pivot + *rest * *rest),
                   by_cosine = pivot * inverse, by_sine = *rest * inverse;
      rotate(end - j, by_cosine, by_sine, R[j].entries, rest);
      rotate(p, by_cosine, by_sine, R[j].sides, row.sides);
    }
  }
}

/* Leaves the solutions in place of the right-hand sides. */
static void substitute(int64_t size, int64_t p, band_row *R)
{
  for (int64_t j = size - 1; j >= 0; j--) {
    for (int64_t k = 1; k <= p && j + k < size; k++)
      add_multiple(p, -R[j].entries[k], R[j + k].sides, R[j].sides);
    for (int64_t c = 0; c < p; c++) R[j].sides[c] /= R[j].entries[0];
  }
}

/* Only the last block of the residual reaches the next block of V. */
static void measure(const block_space *s, const band_row *solved, band_norms *norms)
{
  const int64_t p = s->width, size = space_size(s);
  double gradient[MAX_NARROW][MAX_NARROW] = {{0}};
  memset(norms, 0, (size_t)p * sizeof *norms);
  for (int64_t i = 0; i < size + p; i++) {
    band_row residual = row_of(s, i, 0, 0);
    for (int64_t c = 0; i < p && c < p; c++) norms[c].data += residual.sides[c] * residual.sides[c];
    for (int64_t j = max64(0, i - p); j < min64(i + 1, size); j++)
      add_multiple(p, -s->band[j][i - j], solved[j].sides, residual.sides);
    for (int64_t j = size; j <= i; j++)
      add_multiple(p, s->band[j][i - j], residual.sides, gradient[j - size]);
    for (int64_t c = 0; c < p; c++) {
      norms[c].residual += residual.sides[c] * residual.sides[c];
      if (i < size) norms[c].penalty += solved[i].sides[c] * solved[i].sides[c];
    }
  }
  for (int64_t j = 0; j < p; j++)
    for (int64_t c = 0; c < p; c++) norms[c].gradient += gradient[j][c] * gradient[j][c];
}

PetscErrorCode band_solve(const block_space *s, double alpha, band_norms *norms, double *coordinates)
{
  const int64_t p = s->width, size = space_size(s);
  SCRATCH(band_row, R, size + 1);
  triangulate(s, alpha, R);
  substitute(size, p, R);
  measure(s, R, norms);
  for (int64_t j = 0; coordinates && j < size; j++) TRY(PetscArraycpy(coordinates + j * p, R[j].sides, p));
  return OK;
}
