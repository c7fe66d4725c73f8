/* The one matrix that routes see:  scale D_r (A - 1 mean^T) D_c,  never formed. */
#pragma once

#include "matrix/matrix.h"

/* All borrowed. What is NULL, or a block without values, is left out. */
typedef struct {
  const matrix *A;
  double scale;
  const double *row_scale; /* for each local row */
  const block *mean, *column_scale;
} operand_parts;

PetscErrorCode operand_create(operand_parts parts, matrix **out);
