#include "problem/penalty_stack.h"

#include "parallel/ranges.h"

typedef struct {
  matrix *stored; /* the first term */
  int count;
  tikho_penalty terms[];
} stack;

static PetscErrorCode multiply(const matrix *L, const block *X, block *Y)
{
  const stack *s = L->data;
  int64_t top = 0;
  for (const tikho_penalty *term = s->terms; term < s->terms + s->count; top += term++->L->rows->size) {
    EMPTY_BLOCK(moved);
    SCRATCH_BLOCK(image, term->L->rows, X->width);
    TRY(block_move(X, term->L->columns, &moved));
    TRY(matrix_multiply(term->L, &moved, &image));
    block_scale(&image, term->weight);
    const int64_t first = max64(top, L->rows->first);
    const int64_t count = max64(0, min64(top + image.rows->size, L->rows->first + L->rows->count) - first);
    TRY(fetch_range(image.rows, image.values, (size_t)X->width * sizeof(double), first - top, count,
                    count ? block_row(Y, first - L->rows->first) : NULL));
  }
  return OK;
}

static PetscErrorCode multiply_transposed(const matrix *L, const block *Y, block *X)
{
  const stack *s = L->data;
  int64_t top = 0;
  memset(X->values, 0, (size_t)block_local_size(X) * sizeof(double));
  for (const tikho_penalty *term = s->terms; term < s->terms + s->count; top += term++->L->rows->size) {
    EMPTY_BLOCK(moved);
    SCRATCH_BLOCK(own, term->L->rows, X->width);
    SCRATCH_BLOCK(image, term->L->columns, X->width);
    TRY(fetch_range(L->rows, Y->values, (size_t)X->width * sizeof(double), top + own.rows->first,
                    own.rows->count, own.values));
    TRY(matrix_multiply_transposed(term->L, &own, &image));
    TRY(block_move(&image, L->columns, &moved));
    block_add(term->weight, &moved, X);
  }
  return OK;
}

static PetscErrorCode destroy(void *data)
{
  stack *s = data;
  TRY(tikho_matrix_destroy(&s->stored));
  FREE(s);
  return OK;
}

PetscErrorCode penalty_stack(matrix **L, int count, const tikho_penalty *terms)
{
  static const matrix_kind kind = {
      .multiply = multiply, .multiply_transposed = multiply_transposed, .destroy = destroy};
  stack *s;
  TRY(PetscCalloc(sizeof *s + (size_t)(count + 1) * sizeof *terms, &s));
  s->stored = *L;
  s->count = count + 1;
  s->terms[0] = (tikho_penalty){.L = *L, .weight = 1};
  memcpy(s->terms + 1, terms, (size_t)count * sizeof *terms);
  int64_t height = 0;
  for (int t = 0; t < s->count; t++) height += s->terms[t].L->rows->size;
  EVEN_LAYOUT(rows, matrix_comm(*L), height);
  return matrix_create(&kind, TIKHO_MATRIX_FREE, rows, s->stored->columns, 0, 0, s, L);
}
