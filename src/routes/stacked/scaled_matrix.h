/* diag(rows) M diag(columns), never formed. */
#pragma once

#include "matrix/matrix.h"

/* Single columns of factors, which may change between products. A block without values stands for ones. */
typedef struct {
  const matrix *M;
  block rows, columns;
} scaled_matrix;

/* The matrix borrows the parts. */
PetscErrorCode scaled_matrix_create(scaled_matrix *parts, matrix **out);
