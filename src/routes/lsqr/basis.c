#include "routes/lsqr/basis.h"

#include "linalg/blas.h"

enum { PANEL_ROWS = 512, PANEL_STEPS = 64 };

PetscErrorCode basis_extend(krylov_basis *b, const layout *rows, int64_t width)
{
  if (!(b->count & (b->count - 1))) /* at each power of two */
    TRY(PetscRealloc((size_t)max64(1, 2 * b->count) * sizeof *b->vectors, &b->vectors));
  return block_create(rows, width, &b->vectors[b->count++]);
}

void basis_drop(krylov_basis *b)
{
  for (; b->count; b->count--) block_destroy(basis_last(b));
  free_scratch(&b->vectors);
  b->vectors = NULL;
}

PetscErrorCode basis_checkpoint(krylov_basis *b, const layout *rows, int64_t width, store *file)
{
  int64_t count = b->count;
  TRY(store_shared(file, "stored", &count, sizeof count));
  if (store_reading(file)) basis_drop(b);
  for (int64_t j = 0; j < count; j++) {
    if (j == b->count) TRY(basis_extend(b, rows, width));
    TRY(store_block(file, "basis", &b->vectors[j]));
  }
  return OK;
}

PetscErrorCode basis_add_combinations(const krylov_basis *b, int64_t column, const double *coefficients,
                                      int64_t stride, block *Y)
{
  SCRATCH(double, panel, min64(PANEL_ROWS, Y->rows->count) * min64(PANEL_STEPS, b->count) + 1);
  for (int64_t row = 0; row < Y->rows->count; row += PANEL_ROWS)
    for (int64_t step = 0; step < b->count; step += PANEL_STEPS) {
      const int64_t rows = min64(PANEL_ROWS, Y->rows->count - row),
                    steps = min64(PANEL_STEPS, b->count - step);
      for (int64_t j = 0; j < steps; j++)
        for (int64_t i = 0; i < rows; i++)
          panel[j * rows + i] = block_row(&b->vectors[step + j], row + i)[column];
      TRY(gemm(TRANSPOSED, TRANSPOSED, rows, Y->width, steps, 1, panel, rows, coefficients + step, stride, 1,
               block_row(Y, row), Y->width));
    }
  return OK;
}
