#include "cli/loader.h"

#include "io/ambiguity.h"
#include "io/buffer.h"
#include "report/json.h"

#include <inttypes.h>

loader loader_create(MPI_Comm comm, const request *r)
{
  loader l = {.comm = comm, .conventions = r->conventions, .budget.limit = r->solver.memory};
  MPI_Comm_size(comm, &l.processes);
  return l;
}

input_options loader_options(const loader *l, input_options options)
{
  options.conventions = l->conventions;
  options.budget = l->budget;
  return options;
}

PetscErrorCode check_vectors(const char *name, const input_outline *found, vector_role role)
{
  const int64_t m = found->m, n = found->n;
  if (m * n == role.length || (role.several && m == role.length)) return OK;
  record_refusal("%s is %" PRId64 " x %" PRId64 ", but A has %" PRId64 " %s", name, m, n, role.length,
                 role.along);
  if (m - 1 == role.length || (m - 1) * n == role.length) explain_extra_row(name, found);
  explain_triplets(name, found->triplets);
  return TIKHO_ERR_INPUT;
}

PetscErrorCode check_pair(const char *const names[2], const input_outline *A, const input_outline *B)
{
  if (!check_vectors(names[1], B, (vector_role){A->m, "rows", .several = true}))
    return B->m == A->m ? check_first_rows(names, A, B) : OK;
  if (A->m - 1 == B->m || A->m - 1 == B->m * B->n) explain_extra_row(names[0], A);
  explain_triplets(names[0], A->triplets);
  return TIKHO_ERR_INPUT;
}

PetscErrorCode check_penalty(const char *name, const input_outline *L, int64_t n)
{
  if (L->n == n) return OK;
  record_refusal("the penalty %s has %" PRId64 " columns, but A has %" PRId64, name, L->n, n);
  explain_triplets(name, L->triplets);
  return TIKHO_ERR_INPUT;
}

PetscErrorCode read_matrix(loader *l, const char *name, input_options options, bool measured, matrix **A,
                           input_outline *outline)
{
  options = loader_options(l, options);
  if (!measured) options.conventions.missing = (missing_codes){0};
  input_outline found;
  TRY(input_read(l->comm, name, options, A, &found));
  if ((*A)->storage != TIKHO_STREAMED) l->budget.used += footprint_on(found.kept, l->processes);
  if (outline) *outline = found;
  for (char *rest = found.notes; rest && *rest;)
    TRY(append_text(&l->notes, "%s: %s\n", name, strsep(&rest, "\n")));
  return OK;
}

PetscErrorCode read_dataset(loader *l, const char *name, input_options options, dataset *out)
{
  TRY(dataset_read(l->comm, name, loader_options(l, options), out));
  l->budget.used += footprint_on(out->outline.kept, l->processes);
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
static PetscErrorCode take_vectors(loader *l, const char *name, matrix **B, PetscErrorCode outcome,
                                   int64_t length, block *out)
{
  const tikho_outline read = matrix_outline(*B);
  const double bytes = sizeof(double) * (double)read.m * (double)read.n;
  if (!outcome)
    outcome = budget_check(l->budget, name, (footprint){.split = read.m == length ? bytes : 2 * bytes},
                           l->processes);
  if (!outcome) outcome = read.m == length ? matrix_to_block(*B, NULL, out) : flatten(*B, out);
  l->budget.used += (bytes - matrix_stored_bytes(&read)) / l->processes;
  if (!is_fault(outcome)) TRY(tikho_matrix_destroy(B));
  return outcome;
}

PetscErrorCode read_vectors(loader *l, const char *name, vector_role role, block *out)
{
  matrix *B = NULL;
  input_outline found;
  const input_options options = {.vectors = true, .allow_infinite = role.infinite, .rows_checked = true};
  TRY(read_matrix(l, name, options, role.measured, &B, &found));
  return take_vectors(l, name, &B, check_vectors(name, &found, role), role.length, out);
}

PetscErrorCode read_onto(loader *l, const char *name, const layout *rows, vector_role role, block *out)
{
  EMPTY_BLOCK(values);
  role.length = rows->size;
  role.several = true;
  TRY(read_vectors(l, name, role, &values));
  return block_move(&values, rows, out);
}

PetscErrorCode read_pair(loader *l, const char *const names[2], input_options options, matrix **A, block *B)
{
  matrix *targets = NULL;
  input_outline found[2];
  options.rows_checked = true;
  TRY(read_matrix(l, names[0], options, true, A, &found[0]));
  TRY(read_matrix(l, names[1], (input_options){.vectors = true, .rows_checked = true}, true, &targets,
                  &found[1]));
  return take_vectors(l, names[1], &targets, check_pair(names, &found[0], &found[1]), found[0].m, B);
}

PetscErrorCode read_intercepts(loader *l, const char *directory, int64_t targets, double *intercepts)
{
  EMPTY_BLOCK(stored);
  const vector_role role = {.length = targets, .along = "targets"};
  TRY(read_vectors(l, path_join(directory, "intercept.npy").text, role, &stored));
  return block_gather(&stored, 0, targets, intercepts);
}
