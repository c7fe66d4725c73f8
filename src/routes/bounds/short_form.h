/* A matrix with as few rows as least squares needs, whole on every process. Rows of like size form a class,
 * and a class with many rows is replaced by the triangle of its QR factorisation. So heavy rows
 * never mix with light ones, and a wide matrix stays as it is. */
#pragma once

#include "matrix/matrix.h"

typedef struct {
  int64_t rows, columns;
  double *values;
  block data;      /* the right-hand sides that go with these rows; still distributed */
  int *triangles;  /* for each row, which triangle it belongs to, from 1; or 0 */
  int count;       /* of the triangles */
  double *squares; /* the squared column norms of the whole, and then of each triangle */
  int64_t *starts; /* for each row, its first column that is not zero; `columns` if there is none */
} short_form;

/* `sizes` has one for each row, or no values if all are alike. B may be NULL. A class of up to
 * `kept` rows, which is at least the number of columns, stays as it is. */
PetscErrorCode short_form_create(const matrix *A, const block *sizes, int64_t kept, const block *B,
                                 short_form *out);
/* How many rows that would have, at most. */
PetscErrorCode short_form_rows(const matrix *A, const block *sizes, int64_t kept, int64_t *rows);
/* Not collective. */
void short_form_destroy(short_form *s);
