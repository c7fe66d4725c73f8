/* A matrix with as few rows as least squares needs, whole on every process. Rows of like size form a class,
 * and a class with more rows than columns is replaced by the triangle of its QR factorisation. So heavy rows
 * never mix with light ones, and a wide matrix stays as it is. */
#pragma once

#include "matrix/matrix.h"
#include "monitor/monitor.h"

typedef struct {
  int64_t rows, columns;
  double *values;
  block data;      /* the right-hand sides that go with these rows; still distributed */
  int *triangles;  /* for each row, which triangle it belongs to, from 1; or 0 */
  int count;       /* of the triangles */
  double *squares; /* the squared column norms of the whole, and then of each triangle */
  int64_t *starts; /* for each row, its first column that is not zero; `columns` if there is none */
} reduced_matrix;

/* `sizes` has one for each row, or no values if all are alike. B may be NULL. With `whole`, every row stays.
 */
PetscErrorCode reduced_matrix_create(const matrix *A, const block *sizes, bool whole, const block *B,
                                     monitor *m, reduced_matrix *s);
/* How many rows that has, unless it is whole. */
PetscErrorCode reduced_matrix_rows(const matrix *A, const block *sizes, int64_t *rows);
/* Not collective. */
void reduced_matrix_destroy(reduced_matrix *s);
