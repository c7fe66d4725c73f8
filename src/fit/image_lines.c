#include "fit/image_lines.h"

#include "linalg/blas.h"

enum { WINDOW = 1 << 15, SHORTEST_LINE = 6, FEWEST_LINES = 4 };

/* Gathers `count` rows of one column, from the middle, starting at a multiple of `line`. */
static PetscErrorCode gather_window(const block *Y, int64_t column, int64_t count, int64_t line, double *y)
{
  EMPTY_BLOCK(one);
  TRY(block_columns(Y, column, 1, &one));
  return block_gather(&one, (Y->rows->size - count) / 2 / line * line, count, y);
}

/* The mean square of y_(i + lag) - y_i. */
static double mean_change(int64_t count, const double *y, int64_t lag)
{
  double sum = 0;
  for (int64_t i = lag; i < count; i++) sum += (y[i] - y[i - lag]) * (y[i] - y[i - lag]);
  return sum / (double)(count - lag);
}

/* A smooth image changes less over a whole line, which leads to the pixel below, than over half of one. The
 * length must divide the number of rows. */
PetscErrorCode image_line_length(const block *smooth, int64_t *line)
{
  const int64_t m = smooth->rows->size, count = min64(m, WINDOW), longest = count / FEWEST_LINES;
  *line = 0;
  if (longest < SHORTEST_LINE) return OK;
  SCRATCH(double, y, count);
  SCRATCH(double, whole, longest + 1);
  SCRATCH(double, half, longest + 1);
  for (int64_t j = 0; j < smooth->width; j++) {
    TRY(gather_window(smooth, j, count, 1, y));
    const double square = dot_product(count, y, y);
    for (int64_t length = SHORTEST_LINE; square > 0 && length <= longest; length++) {
      if (m % length) continue;
      whole[length] += mean_change(count, y, length) / square;
      half[length] += mean_change(count, y, length / 2) / square;
    }
  }
  double least = 0.5;
  for (int64_t length = SHORTEST_LINE; length <= longest; length++) {
    if (!(whole[length] < least * half[length])) continue;
    least = whole[length] / half[length];
    *line = length;
  }
  return broadcast_bytes(smooth->rows->comm, line, sizeof *line);
}

/* Y <- G^T Y for `count` rows of this width, where G G^T is the covariance of AR(1) noise down the rows. */
static void multiply_by_root(int64_t count, int64_t width, double correlation, double *Y)
{
  for (int64_t i = (count - 1) * width - 1; i >= 0; i--) Y[i] += correlation * Y[i + width];
  const double innovation = sqrt(1 - correlation * correlation);
  for (int64_t i = width; i < count * width; i++) Y[i] *= innovation;
}

PetscErrorCode image_add_forms(const block *Y, int64_t first, int64_t end, int64_t line, int count,
                               const double *correlation, double *forms)
{
  const int64_t lines = min64(Y->rows->size, WINDOW) / line, size = lines * line;
  SCRATCH(double, y, size);
  SCRATCH(double, z, size);
  for (int64_t j = first; j < end; j++) {
    TRY(gather_window(Y, j, size, line, y));
    for (int k = 0; k < count; k++) {
      TRY(PetscArraycpy(z, y, size));
      multiply_by_root(lines, line, correlation[k], z);
      for (int64_t i = 0; i < lines; i++) multiply_by_root(line, 1, correlation[k], z + i * line);
      forms[k] += dot_product(size, z, z);
    }
  }
  return OK;
}
