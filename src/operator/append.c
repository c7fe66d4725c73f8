#include "operator/operator.h"
#include "parallel/ranges.h"

enum { PARTS = 2 };                 /* the data are the upper part and the lower */
enum { ON_ROWS, ON_COLUMNS, TERM }; /* workspaces: a block on each side of a part, and one on our columns */

/* Row i of `to` takes row i + offset of `from`, if there is one. */
static PetscErrorCode move_rows(const block *from, int64_t offset, block *to)
{
  return fetch_shifted(from->rows, from->values, (size_t)from->width * sizeof(double), to->rows, offset,
                       to->values);
}

static PetscErrorCode multiply(const matrix *self, const block *X, block *Y)
{
  matrix *const *parts = self->data;
  for (int k = 0; k < PARTS; k++) {
    block input, image;
    TRY(matrix_work_block(self, ON_COLUMNS, parts[k]->columns, X->width, &input));
    TRY(matrix_work_block(self, ON_ROWS, parts[k]->rows, X->width, &image));
    TRY(move_rows(X, 0, &input));
    TRY(matrix_multiply(parts[k], &input, &image));
    TRY(move_rows(&image, -k * parts[0]->rows->size, Y));
  }
  return OK;
}

static PetscErrorCode multiply_transposed(const matrix *self, const block *Y, block *X)
{
  matrix *const *parts = self->data;
  block input, image, term;
  TRY(matrix_work_block(self, TERM, self->columns, X->width, &term));
  for (int k = 0; k < PARTS; k++) {
    TRY(matrix_work_block(self, ON_ROWS, parts[k]->rows, X->width, &input));
    TRY(matrix_work_block(self, ON_COLUMNS, parts[k]->columns, X->width, &image));
    TRY(move_rows(Y, k * parts[0]->rows->size, &input));
    TRY(matrix_multiply_transposed(parts[k], &input, &image));
    TRY(move_rows(&image, 0, k ? &term : X));
  }
  block_add(1, &term, X);
  return OK;
}

static PetscErrorCode destroy(void *data)
{
  matrix **parts = data;
  for (int k = 0; k < PARTS; k++) TRY(tikho_matrix_destroy(&parts[k]));
  return PetscFree(parts);
}

PetscErrorCode operator_append(matrix **M, matrix **below)
{
  static const matrix_kind kind = {multiply, multiply_transposed, .destroy = destroy};
  matrix **parts;
  NEW(parts, PARTS);
  parts[0] = *M;
  parts[1] = *below;
  *below = NULL;
  EVEN_LAYOUT(rows, matrix_comm(*M), parts[0]->rows->size + parts[1]->rows->size);
  return matrix_create(&kind, TIKHO_MATRIX_FREE, rows, parts[0]->columns, 0, 0, (void *)parts, M);
}
