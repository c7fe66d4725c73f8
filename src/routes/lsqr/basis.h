/* Blocks of Lanczos vectors that are kept, one block for each step. Only the checkpoint is collective. */
#pragma once

#include "store/store.h"

typedef struct {
  int64_t count;
  block *vectors;
} krylov_basis;

/* Appends a block of zeros. */
PetscErrorCode basis_extend(krylov_basis *b, const layout *rows, int64_t width);
void basis_drop(krylov_basis *b);
PetscErrorCode basis_checkpoint(krylov_basis *b, const layout *rows, int64_t width, store *file);

/* Adds to column j of Y the sum of coefficients[j * stride + step] times each step's given column. */
PetscErrorCode basis_add_combinations(const krylov_basis *b, int64_t column, const double *coefficients,
                                      int64_t stride, block *Y);

static inline block *basis_last(const krylov_basis *b)
{
  return &b->vectors[b->count - 1];
}
