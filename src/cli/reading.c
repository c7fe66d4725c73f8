#include "cli/reading.h"

#include "io/doubt.h"
#include "io/portion.h"

#include <inttypes.h>

PetscErrorCode check_vectors(const char *name, const input_outline *found, vector_role role)
{
  const int64_t m = found->m, n = found->n;
  if (m * n == role.length || (role.several && m == role.length)) return OK;
  record_refusal("%s is %" PRId64 " x %" PRId64 ", but A has %" PRId64 " %s", name, m, n, role.length,
                 role.along);
  if (m - 1 == role.length || (m - 1) * n == role.length) doubt_explain_extra_row(name, found);
  doubt_explain_triplets(name, found->triplets);
  return TIKHO_ERR_INPUT;
}

PetscErrorCode check_pair(const char *const names[2], const input_outline *A, const input_outline *B)
{
  if (!check_vectors(names[1], B, (vector_role){A->m, "rows", .several = true}))
    return B->m == A->m ? doubt_check_pair(names, A, B) : OK;
  if (A->m - 1 == B->m || A->m - 1 == B->m * B->n) doubt_explain_extra_row(names[0], A);
  doubt_explain_triplets(names[0], A->triplets);
  return TIKHO_ERR_INPUT;
}

PetscErrorCode check_penalty(const char *name, const input_outline *L, int64_t n)
{
  if (L->n == n) return OK;
  record_refusal("the penalty %s has %" PRId64 " columns, but A has %" PRId64, name, L->n, n);
  doubt_explain_triplets(name, L->triplets);
  return TIKHO_ERR_INPUT;
}

PetscErrorCode read_matrix(reading *r, const char *name, input_options options, bool measured, matrix **A,
                           input_outline *outline)
{
  options.conventions = r->conventions;
  if (!measured) options.conventions.missing = (missing_codes){0};
  input_outline found;
  TRY(input_read(r->comm, name, options, A, &found));
  if (outline) *outline = found;
  for (char *rest = found.notes; rest && *rest;)
    TRY(append_text(&r->notes, "%s: %s\n", name, strsep(&rest, "\n")));
  return OK;
}

/* The same values, row after row, as one column. */
static PetscErrorCode flatten(const matrix *A, block *out)
{
  EMPTY_BLOCK(values);
  SCOPED(layout_destroy) layout *as_read = NULL;
  SCOPED(layout_destroy) layout *even = NULL;
  TRY(matrix_to_block(A, NULL, &values));
  TRY(layout_from_count(matrix_comm(A), block_local_size(&values), &as_read));
  TRY(layout_even(matrix_comm(A), as_read->size, &even));
  return block_move(&(block){as_read, 1, values.values}, even, out);
}

/* Destroys the matrix, and gives its values if they have passed the check of their size. */
static PetscErrorCode take_vectors(matrix **B, PetscErrorCode checked, int64_t length, block *out)
{
  const PetscErrorCode outcome = checked                      ? checked
                                 : (*B)->rows->size == length ? matrix_to_block(*B, NULL, out)
                                                              : flatten(*B, out);
  if (!is_fault(outcome)) TRY(tikho_matrix_destroy(B));
  return outcome;
}

PetscErrorCode read_vectors(reading *r, const char *name, vector_role role, block *out)
{
  matrix *B = NULL;
  input_outline found;
  const input_options options = {.vectors = true, .allow_infinite = role.infinite, .vouched = true};
  TRY(read_matrix(r, name, options, role.measured, &B, &found));
  return take_vectors(&B, check_vectors(name, &found, role), role.length, out);
}

PetscErrorCode read_pair(reading *r, const char *const names[2], bool stream, matrix **A, block *B)
{
  matrix *targets = NULL;
  input_outline found[2];
  TRY(read_matrix(r, names[0], (input_options){.stream = stream, .vouched = true}, true, A, &found[0]));
  TRY(read_matrix(r, names[1], (input_options){.vectors = true, .vouched = true}, true, &targets, &found[1]));
  return take_vectors(&targets, check_pair(names, &found[0], &found[1]), found[0].m, B);
}
