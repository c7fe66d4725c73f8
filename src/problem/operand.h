/* The one matrix that routes see:  scale D_r (A - centres) D_c,  never formed. */
#pragma once

#include "matrix/matrix.h"

/* All borrowed. What is NULL, or a block without values, is left out. */
typedef struct {
  const matrix *A;
  double scale;
  const double *row_scale; /* for each local row */
  const block *centres, *column_scale;
  const int *groups; /* for each local row, the column of the centres that it loses; NULL means the first */
} operand_parts;

PetscErrorCode operand_create(operand_parts parts, matrix **out);
