#include "routes/krylov/block_space.h"

#include "linalg/blas.h"

enum { SQUARE = MAX_NARROW * MAX_NARROW };
static const double negligible = 1e-14; /* of the largest entry of B: the space is exhausted */

/* Makes room for the columns of so many steps, and the next block. */
static PetscErrorCode reserve(block_space *s, int64_t steps)
{
  const int64_t count = ((steps + 1) * s->width + SPACE_PANEL - 1) / SPACE_PANEL;
  if (count <= s->panel_count) return OK;
  TRY(PetscRealloc((size_t)count * sizeof *s->panels, &s->panels));
  TRY(PetscRealloc((size_t)count * SPACE_PANEL * sizeof *s->band, &s->band));
  for (; s->panel_count < count; s->panel_count++) {
    memset(s->band + s->panel_count * SPACE_PANEL, 0, SPACE_PANEL * sizeof *s->band);
    TRY(block_create(s->form->modes, SPACE_PANEL, &s->panels[s->panel_count]));
  }
  return OK;
}

/* Makes the next block of V from A^T U, which is in Z. */
static PetscErrorCode extend(block_space *s)
{
  const int64_t p = s->width, first = space_size(s);
  double overlaps[SPACE_PANEL * MAX_NARROW], R[SQUARE];
  SCRATCH_BLOCK(next, s->form->modes, p);
  TRY(separable_form_project(s->form, &s->Z, &next));
  if (s->steps) TRY(block_deflate_using(&s->V, &next, overlaps));
  for (int64_t k = 0; k < s->panel_count; k++) TRY(block_deflate_using(&s->panels[k], &next, overlaps));
  TRY(narrow_orthonormalise(&next, NULL, negligible * s->largest, R, &(double){0}));
  block_replace(&s->V, &next);
  TRY(reserve(s, s->steps));
  for (int64_t j = 0; j < p; j++) {
    block_copy_columns(&s->V, j, 1, &s->panels[(first + j) / SPACE_PANEL], (first + j) % SPACE_PANEL);
    for (int64_t i = j; i < p; i++) s->band[first + j][i - j] = R[j * p + i];
    s->largest = fmax(s->largest, R[j * p + j]);
  }
  return OK;
}

PetscErrorCode space_start(const separable_form *form, block *start, block_space *out)
{
  const matrix *A = form->e->A;
  *out = (block_space){form, .width = start->width};
  block_replace(&out->U, start);
  TRY(block_create(A->columns, out->width, &out->X));
  for (int round = 0; round < 2; round++)
    TRY(narrow_add_outer(-1, &form->free_image, &form->free_image, &out->U, &out->U));
  TRY(narrow_orthonormalise(&out->U, NULL, 0, out->start, &(double){0}));
  TRY(matrix_product(A, TRANSPOSED, &out->U, &out->Z));
  return extend(out);
}

/* The pass gives A^T U before U is orthonormal. Where that would lose digits, the product is made again. */
PetscErrorCode space_step(block_space *s)
{
  const matrix *A = s->form->e->A;
  const int64_t p = s->width, first = space_size(s);
  double diagonal[SQUARE] = {0}, below[SQUARE], ones[MAX_NARROW], squares[MAX_NARROW], independence;
  for (int64_t j = 0; j < p; j++) {
    ones[j] = 1;
    for (int64_t i = j; i < p; i++) diagonal[i * p + j] = s->band[first + j][i - j];
  }
  TRY(separable_form_lift(s->form, &s->V, &s->X));
  TRY(narrow_transform(&s->U, diagonal));
  TRY(matrix_step(A, &(fused_step){.keep = ones, .squares = squares}, &s->X, &s->U, &s->Z));
  TRY(sum_all(matrix_comm(A), p, squares));
  if (!isfinite(dot_product(p, ones, squares)))
    return refuse("a product with A gave NaN or Inf, in iteration %" PRId64, s->steps);
  TRY(narrow_orthonormalise(&s->U, &s->Z, negligible * s->largest, below, &independence));
  if (independence < 1e-3) TRY(matrix_multiply_transposed(A, &s->U, &s->Z));
  for (int64_t j = 0; j < p; j++) {
    for (int64_t i = 0; i <= j; i++) s->band[first + j][p + i - j] = below[i * p + j];
    s->largest = fmax(s->largest, below[j * p + j]);
  }
  s->steps++;
  return extend(s);
}

PetscErrorCode space_checkpoint(block_space *s, store *file)
{
  TRY(store_shared(file, "steps", &s->steps, sizeof s->steps));
  TRY(store_shared(file, "start", s->start, sizeof s->start));
  TRY(store_shared(file, "largest", &s->largest, sizeof s->largest));
  TRY(reserve(s, s->steps));
  TRY(store_shared(file, "band", s->band, (size_t)s->panel_count * SPACE_PANEL * sizeof *s->band));
  for (int64_t k = 0; k < s->panel_count; k++) TRY(store_block(file, "basis", &s->panels[k]));
  TRY(store_block(file, "u", &s->U));
  return store_block(file, "v", &s->V);
}

void space_destroy(block_space *s)
{
  block *blocks[] = {&s->U, &s->V, &s->X, &s->Z};
  for (int i = 0; i < LENGTH(blocks); i++) block_destroy(blocks[i]);
  for (int64_t k = 0; k < s->panel_count; k++) block_destroy(&s->panels[k]);
  free_scratch(&s->panels);
  free_scratch(&s->band);
}

PetscErrorCode space_lift(const block_space *s, const double *C, block *X)
{
  SCRATCH_BLOCK(Y, s->form->modes, X->width);
  for (int64_t first = 0; first < space_size(s); first += SPACE_PANEL)
    TRY(gemm(PLAIN, PLAIN, Y.rows->count, Y.width, min64(SPACE_PANEL, space_size(s) - first), 1,
             s->panels[first / SPACE_PANEL].values, SPACE_PANEL, C + first * Y.width, Y.width, 1, Y.values,
             Y.width));
  return separable_form_lift(s->form, &Y, X);
}
