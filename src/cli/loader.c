#include "cli/loader.h"

#include "io/ambiguity.h"
#include "io/buffer.h"
#include "report/json.h"

#include <inttypes.h>
#include <malloc.h>

loader loader_create(MPI_Comm comm, const request *r, read_depth depth)
{
  /* Large arrays must grow by remapping, and not by a copy that doubles them. SuperLU_DIST, which PETSc may
   * link, switches that off for the whole process. */
  if (!r->host) mallopt(M_MMAP_MAX, 1 << 16);
  if (!r->host) malloc_trim(0);
  loader l = {.comm = comm,
              .host = r->host,
              .processes = (int)r->processes,
              .depth = depth,
              .conventions = r->conventions,
              .limit = r->solver.memory};
  if (!l.processes) MPI_Comm_size(comm, &l.processes);
  return l;
}

/* What the solver frees stays in the heap, so that its work areas are not mapped afresh each time. */
void loading_is_over(void)
{
  malloc_trim(0);
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
}

input_options loader_options(const loader *l, input_options options)
{
  if (options.depth == READ_VALUES) options.depth = l->depth;
  options.conventions = l->conventions;
  options.budget = (load_budget){l->limit, l->depth == READ_VALUES ? footprint_on(l->held, l->processes) : 0};
  return options;
}

PetscErrorCode loader_reserve(loader *l, const char *name, footprint peak, footprint kept)
{
  peak = footprint_sum(l->held, peak);
  l->held = footprint_sum(l->held, kept);
  if (footprint_on(peak, l->processes) <= footprint_on(l->peak, l->processes)) return OK;
  l->peak = peak;
  snprintf(l->largest, sizeof l->largest, "%s", name);
  return l->depth == READ_VALUES ? budget_check((load_budget){.limit = l->limit}, name, peak, l->processes)
                                 : OK;
}

static PetscErrorCode check_vectors(const char *name, const input_outline *found, vector_role role)
{
  const int64_t m = found->m, n = found->n;
  if (!m || !role.length || m * n == role.length || (role.several && m == role.length)) return OK;
  record_refusal("%s is %" PRId64 " x %" PRId64 ", but A has %" PRId64 " %s", name, m, n, role.length,
                 role.along);
  if (m - 1 == role.length || (m - 1) * n == role.length) explain_extra_row(name, found);
  return explain_triplets(TIKHO_ERR_INPUT, name, found->triplets);
}

static PetscErrorCode check_pair(const char *const names[2], const input_outline *A, const input_outline *B)
{
  if (!check_vectors(names[1], B, (vector_role){A->m, "rows", .several = true}))
    return A->m && B->m == A->m ? check_first_rows(names, A, B) : OK;
  if (A->m - 1 == B->m || A->m - 1 == B->m * B->n) explain_extra_row(names[0], A);
  return explain_triplets(TIKHO_ERR_INPUT, names[0], A->triplets);
}

/* Once a file is loaded, its peak no longer matters. */
static PetscErrorCode count_input(loader *l, const char *name, const input_outline *found)
{
  const footprint peak = l->depth == READ_VALUES ? (footprint){0} : input_peak(found, l->processes);
  return loader_reserve(l, name, peak, found->kept);
}

static matrix *find_in_host(const host *h, const char *name)
{
  for (int i = 0; h && i < h->input_count; i++)
    if (!strcmp(name, h->inputs[i].name)) return h->inputs[i].matrix;
  return NULL;
}

PetscErrorCode loader_finds(const loader *l, const char *name, bool *found)
{
  *found = find_in_host(l->host, name);
  return *found ? OK : input_exists(l->comm, name, found);
}

/* An array that is too large to count against the memory, such as a memory map, is taken for streamed. */
static void share_input(matrix *M, input_options options, matrix **A, input_outline *outline)
{
  const bool dense = storage_is_dense(M->storage);
  if (dense) M->storage = options.stream ? TIKHO_STREAMED : TIKHO_DENSE;
  *outline = outline_of_matrix(M->rows->size, M->columns->size, M->storage, M->nonzeros);
  outline->streamable = dense;
  if (options.depth == READ_VALUES) *A = matrix_share(M);
}

PetscErrorCode read_matrix(loader *l, const char *name, input_options options, bool holds_data, matrix **A,
                           input_outline *outline)
{
  options = loader_options(l, options);
  if (!holds_data) options.conventions.missing = (missing_codes){0};
  matrix *given = find_in_host(l->host, name);
  if (given)
    share_input(given, options, A, outline);
  else
    TRY(input_read(l->comm, name, options, A, outline));
  for (const char *line = outline->notes; *line; line = strchr(line, '\n') + 1)
    TRY(append_text(&l->notes, "%s: %.*s\n", name, (int)strcspn(line, "\n"), line));
  return count_input(l, name, outline);
}

PetscErrorCode read_dataset(loader *l, const char *name, input_options options, dataset *out)
{
  TRY(dataset_read(l->comm, name, loader_options(l, options), out));
  return count_input(l, name, &out->outline);
}

/* The same values, row after row, as one column. */
static PetscErrorCode flatten(const matrix *A, block *out)
{
  EMPTY_BLOCK(values);
  SCOPED(layout_destroy) layout *as_read = NULL;
  TRY(matrix_to_block(A, NULL, &values));
  TRY(layout_from_count(matrix_comm(A), block_local_size(&values), &as_read));
  EVEN_LAYOUT(even, matrix_comm(A), as_read->size);
  return block_move(&(block){as_read, 1, values.values}, even, out);
}

/* Destroys the matrix, if there is one, and gives its values if they have passed the check of their size. */
static PetscErrorCode take_vectors(loader *l, const char *name, matrix **B, const input_outline *found,
                                   PetscErrorCode outcome, int64_t length, block *out)
{
  const double bytes = sizeof(double) * (double)found->m * (double)found->n;
  const footprint copies = {.split = found->m == length ? bytes : 2 * bytes};
  if (!outcome) outcome = loader_reserve(l, name, copies, (footprint){.split = bytes - found->kept.split});
  if (!outcome && *B) outcome = found->m == length ? matrix_to_block(*B, NULL, out) : flatten(*B, out);
  if (!is_fault(outcome)) TRY(tikho_matrix_destroy(B));
  return outcome;
}

PetscErrorCode read_vectors(loader *l, const char *name, vector_role role, block *out)
{
  matrix *B = NULL;
  input_outline found;
  const input_options options = {.vectors = true, .allow_infinite = role.infinite, .rows_checked = true};
  TRY(read_matrix(l, name, options, role.holds_data, &B, &found));
  if (role.columns) *role.columns = found.m && role.length && found.m != role.length ? 1 : found.n;
  return take_vectors(l, name, &B, &found, check_vectors(name, &found, role), role.length, out);
}

PetscErrorCode read_onto(loader *l, const char *name, const layout *rows, vector_role role, block *out)
{
  EMPTY_BLOCK(values);
  role.length = rows->size;
  role.several = true;
  TRY(read_vectors(l, name, role, &values));
  if (values.width == role.targets) return block_move(&values, rows, out);
  return refuse("%s has %" PRId64 " columns, but the run has %" PRId64 " targets", name, values.width,
                role.targets);
}

PetscErrorCode read_pair(loader *l, const char *const names[2], input_options options, dataset *out)
{
  const input_outline *A = &out->outline;
  options.rows_checked = true;
  TRY(read_matrix(l, names[0], options, true, &out->A, &out->outline));
  options = (input_options){.vectors = true, .rows_checked = true};
  if (l->depth == READ_HEADERS && A->m)
    options.depth = READ_SIZES; /* that pass is cheap, and allows a plan */
  matrix *vectors = NULL;
  input_outline B;
  EMPTY_BLOCK(values);
  TRY(read_matrix(l, names[1], options, true, &vectors, &B));
  TRY(take_vectors(l, names[1], &vectors, &B, check_pair(names, A, &B), A->m, &values));
  out->target_count = B.m == A->m ? B.n : 1;
  return values.rows ? matrix_from_block(&values, &out->B) : OK;
}

PetscErrorCode apply_run(loader *l, const char *directory, const matrix *A, int64_t targets, bool intercept,
                         block *x, block *predicted)
{
  const vector_role solution = {.along = "columns", .targets = targets};
  TRY(read_onto(l, path_join(directory, "x.npy").text, A->columns, solution, x));
  TRY(block_create(A->rows, targets, predicted));
  TRY(matrix_multiply(A, x, predicted));
  if (!intercept) return OK;
  EMPTY_BLOCK(stored);
  SCRATCH(double, intercepts, targets);
  TRY(read_vectors(l, path_join(directory, "intercept.npy").text, (vector_role){targets, .along = "targets"},
                   &stored));
  TRY(block_gather(&stored, 0, targets, intercepts));
  for (int64_t i = 0; i < A->rows->count; i++)
    for (int64_t j = 0; j < targets; j++) block_row(predicted, i)[j] += intercepts[j];
  return OK;
}

static double *file_row(const dataset *d, const block *in_file, int64_t kept_row)
{
  return block_row(in_file, (int64_t)d->kept_rows.values[kept_row] - in_file->rows->first);
}

PetscErrorCode kept_rows_select(const dataset *d, const block *all, block *out)
{
  EMPTY_BLOCK(in_file);
  TRY(block_move(all, d->file_rows, &in_file));
  TRY(block_create(d->kept_rows.rows, all->width, out));
  for (int64_t i = 0; i < out->rows->count; i++)
    memcpy(block_row(out, i), file_row(d, &in_file, i), (size_t)out->width * sizeof(double));
  return OK;
}

PetscErrorCode kept_rows_restore(const dataset *d, const block *kept, block *out)
{
  EMPTY_BLOCK(aligned);
  TRY(block_move(kept, d->kept_rows.rows, &aligned));
  TRY(block_create(d->file_rows, kept->width, out));
  for (int64_t i = 0; i < block_local_size(out); i++) out->values[i] = NAN;
  for (int64_t i = 0; i < aligned.rows->count; i++)
    memcpy(file_row(d, out, i), block_row(&aligned, i), (size_t)out->width * sizeof(double));
  return OK;
}
