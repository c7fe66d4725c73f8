#include "operator/operator.h"
#include "parallel/ranges.h"

enum { PARTS = 2 };                 /* the data are the upper part and the lower */
enum { ON_ROWS, ON_COLUMNS, TERM }; /* workspaces: a block on each side of a part, and one on our columns */

/* Row i of `to` takes row i + offset of `from`, if there is one. */
static PetscErrorCode move_rows(const block *from, int64_t offset, block *to)
{
  const ranges shifted = {to->rows->starts, to->rows->starts + 1, 1, offset, offset};
  return fetch_ranges(from->rows, from->values, (size_t)from->width * sizeof(double), shifted, to->values);
}

static PetscErrorCode apply(const matrix *self, const fused_step *step, const block *X, block *Y, block *Z)
{
  if (step) return matrix_step_unfused(self, step, X, Y, Z);
  matrix *const *parts = self->data;
  block on_rows, on_columns, term;
  if (!X) TRY(matrix_work_block(self, TERM, self->columns, Y->width, &term));
  for (int k = 0; k < PARTS; k++) {
    const int64_t first_row = k * parts[0]->rows->size;
    TRY(matrix_work_block(self, ON_ROWS, parts[k]->rows, Y->width, &on_rows));
    TRY(matrix_work_block(self, ON_COLUMNS, parts[k]->columns, Y->width, &on_columns));
    if (X) {
      TRY(move_rows(X, 0, &on_columns));
      TRY(matrix_multiply(parts[k], &on_columns, &on_rows));
      TRY(move_rows(&on_rows, -first_row, Y));
    } else {
      TRY(move_rows(Y, first_row, &on_rows));
      TRY(matrix_multiply_transposed(parts[k], &on_rows, &on_columns));
      TRY(move_rows(&on_columns, 0, k ? &term : Z));
    }
  }
  if (!X) block_add(1, &term, Z);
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
  static const matrix_kind kind = {.apply = apply, .destroy = destroy};
  matrix **parts;
  NEW(parts, PARTS);
  parts[0] = *M;
  parts[1] = *below;
  *below = NULL;
  EVEN_LAYOUT(rows, matrix_comm(*M), parts[0]->rows->size + parts[1]->rows->size);
  return matrix_create(&kind, TIKHO_MATRIX_FREE, rows, parts[0]->columns, 0, 0, (void *)parts, M);
}
