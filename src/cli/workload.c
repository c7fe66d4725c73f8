/* Reading or building everything that a request names. */
#include "cli/workload.h"

#include "cli/kept_rows.h"
#include "cli/saved_svd.h"
#include "cli/values.h"

/* A place for one more matrix that lives as long as the workload. */
static matrix **own(workload *in)
{
  return &in->owned[in->owned_count++];
}

static PetscErrorCode own_block(workload *in, block *values, const matrix **out)
{
  matrix **place = own(in);
  TRY(matrix_from_block(values, place));
  *out = *place;
  return OK;
}

bool is_named_penalty(const char *name)
{
  return !strcmp(name, "identity") || !strcmp(name, "diff1") || !strcmp(name, "diff2");
}

PetscErrorCode check_vectors(const char *name, int64_t m, int64_t n, int64_t length, const char *along,
                             bool several)
{
  if (m * n == length || (several && m == length)) return OK;
  return refuse("%s is %" PRId64 " x %" PRId64 ", but A has %" PRId64 " %s", name, m, n, length, along);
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

static PetscErrorCode shape_vectors(const char *name, const matrix *A, vector_role role, block *out)
{
  const int64_t m = A->rows->size, n = A->columns->size;
  TRY(check_vectors(name, m, n, role.length, role.along, role.several));
  return m == role.length ? matrix_to_block(A, NULL, out) : flatten(A, out);
}

PetscErrorCode read_vectors(MPI_Comm comm, const char *name, vector_role role, block *out)
{
  matrix *A = NULL;
  TRY(input_read(comm, name, (input_options){.vectors = true, .allow_infinite = role.infinite}, &A, NULL));
  const PetscErrorCode outcome = shape_vectors(name, A, role, out);
  TRY(tikho_matrix_destroy(&A));
  return outcome;
}

/* A matrix and its right-hand sides, from two files. */
static PetscErrorCode read_pair(MPI_Comm comm, const char *const names[2], bool stream, workload *in,
                                const matrix **A, const matrix **B)
{
  matrix **place = own(in);
  TRY(input_read(comm, names[0], (input_options){.stream = stream}, place, NULL));
  *A = *place;
  EMPTY_BLOCK(values);
  TRY(read_vectors(comm, names[1], (vector_role){(*A)->rows->size, "rows", .several = true}, &values));
  return own_block(in, &values, B);
}

static PetscErrorCode build_problem(MPI_Comm comm, gallery_request wanted, bool stream, workload *in)
{
  gallery_problem built = {0};
  wanted.stream = stream;
  const PetscErrorCode outcome = gallery_create(comm, &wanted, &built);
  in->problem.A = *own(in) = built.A;
  in->problem.B = *own(in) = built.b;
  in->problem.truth = *own(in) = built.x;
  return outcome;
}

static PetscErrorCode load_data(MPI_Comm comm, const request *r, bool stream, workload *in)
{
  if (r->gallery.name) return build_problem(comm, r->gallery, stream, in);
  if (r->operand_count == 2) return read_pair(comm, r->operands, stream, in, &in->problem.A, &in->problem.B);
  TRY(dataset_read(comm, r->operands[0], &r->table, &in->table));
  in->problem.A = in->table.A;
  in->problem.B = in->table.B;
  return OK;
}

static PetscErrorCode load_holdout(MPI_Comm comm, const request *r, workload *in)
{
  tikho_problem *p = &in->problem;
  if (r->holdout[1]) return read_pair(comm, r->holdout, false, in, &p->holdout_A, &p->holdout_B);
  TRY(dataset_read_like(comm, r->holdout[0], &in->table, r->table.drop_missing, &in->holdout));
  p->holdout_A = in->holdout.A;
  p->holdout_B = in->holdout.B;
  return p->holdout_B ? OK : refuse("%s has no targets to score", r->holdout[0]);
}

/* A value for each row. The file counts the rows that --drop-missing left out. */
static PetscErrorCode read_row_values(MPI_Comm comm, const char *name, const workload *in, block *out)
{
  if (!in->table.kept_rows.rows)
    return read_vectors(comm, name, (vector_role){.length = in->problem.A->rows->size, .along = "rows"}, out);
  EMPTY_BLOCK(all);
  TRY(read_vectors(comm, name, (vector_role){.length = in->table.file_rows, .along = "rows in its file"},
                   &all));
  return kept_rows_select(&in->table, &all, out);
}

static PetscErrorCode invert_variances(const char *name, block *deviations)
{
  for (int64_t i = 0; i < deviations->rows->count; i++) {
    const double s = deviations->values[i];
    deviations->values[i] = 1 / (s * s);
    if (s <= 0 || isinf(deviations->values[i]))
      return refuse("%s, row %" PRId64 ": the standard deviation %g is %s", name,
                    deviations->rows->first + i + 1, s, s <= 0 ? "not positive" : "too small");
  }
  return OK;
}

static PetscErrorCode load_rows(MPI_Comm comm, const char *name, bool deviations, workload *in,
                                const matrix **out)
{
  if (!name) return OK;
  EMPTY_BLOCK(values);
  TRY(read_row_values(comm, name, in, &values));
  if (deviations) TRY(agree(comm, invert_variances(name, &values)));
  return own_block(in, &values, out);
}

/* A value for each unknown, from a file. */
static PetscErrorCode load_unknowns(MPI_Comm comm, const char *name, vector_role role, workload *in,
                                    const matrix **out)
{
  if (!name) return OK;
  role.length = in->problem.A->columns->size;
  role.along = "columns";
  EMPTY_BLOCK(values);
  TRY(read_vectors(comm, name, role, &values));
  return own_block(in, &values, out);
}

static PetscErrorCode load_number_or_file(MPI_Comm comm, const char *text, vector_role role, workload *in,
                                          const matrix **out)
{
  double number;
  if (!text || !read_number(text, &number)) return load_unknowns(comm, text, role, in, out);
  matrix **place = own(in);
  TRY(tikho_matrix_from_constant(comm, number, place));
  *out = *place;
  return OK;
}

static PetscErrorCode load_model(MPI_Comm comm, const char *name, workload *in)
{
  tikho_problem *p = &in->problem;
  if (!name || strcmp(name, CHECKERBOARD) != 0)
    return load_unknowns(comm, name, (vector_role){0}, in, &p->model);
  const int64_t line[3] = {p->A->columns->size};
  matrix **place = own(in);
  TRY(gallery_checkerboard(comm, p->shape[0] ? p->shape : line, place));
  p->model = *place;
  return OK;
}

static PetscErrorCode load_penalty(MPI_Comm comm, const penalty_list *list, workload *in)
{
  in->problem.penalty = in->penalty;
  in->problem.penalty_terms = list->count;
  for (int i = 0; i < list->count; i++) {
    in->penalty[i] = (tikho_penalty){.name = list->terms[i].name, .weight = list->terms[i].weight};
    if (is_named_penalty(list->terms[i].name)) continue;
    matrix **place = own(in);
    TRY(input_read(comm, list->terms[i].name, (input_options){0}, place, NULL));
    in->penalty[i].name = NULL;
    in->penalty[i].L = *place;
  }
  return OK;
}

static PetscErrorCode load_svd(MPI_Comm comm, const char *directory, workload *in)
{
  const matrix **factors[] = {&in->problem.U, &in->problem.sigma, &in->problem.V};
  for (int i = 0; i < LENGTH(factors); i++) {
    matrix **place = own(in);
    TRY(saved_svd_read(comm, directory, i, place));
    *factors[i] = *place;
  }
  return OK;
}

static PetscErrorCode check_shape(const tikho_problem *p)
{
  const int64_t size = p->shape[0] * max64(1, p->shape[1]) * max64(1, p->shape[2]), n = p->A->columns->size;
  return !size || size == n ? OK
                            : refuse("--shape has %" PRId64 " cells, but A has %" PRId64 " columns", size, n);
}

PetscErrorCode workload_draw_noise(const request *r, uint64_t seed, workload *in)
{
  if (r->noise_level == 0) return OK;
  TRY(tikho_matrix_destroy(&in->noisy_B));
  TRY(gallery_add_noise(in->exact_B, r->noise_level, r->noise_correlation, seed, &in->noisy_B,
                        &in->added_noise_std));
  in->problem.B = in->noisy_B;
  return OK;
}

PetscErrorCode workload_load(MPI_Comm comm, const request *r, const forecast *f, workload *out)
{
  *out = (workload){.problem = {.intercept = f->outline.intercept, .standardize = r->standardize}};
  tikho_problem *p = &out->problem;
  memcpy(p->shape, f->shape, sizeof p->shape);
  TRY(load_data(comm, r, f->outline.storage == TIKHO_STREAMED, out));
  TRY(check_shape(p));
  out->exact_B = p->B;
  TRY(workload_draw_noise(r, r->gallery.seed, out));

  TRY(load_rows(comm, r->sigma ? r->sigma : r->weights, r->sigma != NULL, out, &p->weights));
  TRY(load_rows(comm, r->folds, false, out, &p->folds));
  if (r->holdout[0]) TRY(load_holdout(comm, r, out));
  TRY(load_penalty(comm, &r->penalty, out));
  TRY(load_number_or_file(comm, r->prior, (vector_role){0}, out, &p->prior));
  TRY(load_number_or_file(comm, r->lower, (vector_role){.infinite = true}, out, &p->lower));
  TRY(load_number_or_file(comm, r->upper, (vector_role){.infinite = true}, out, &p->upper));
  TRY(load_unknowns(comm, r->truth, (vector_role){.several = true}, out, &p->truth));
  TRY(load_model(comm, r->recover, out));
  if (r->use_svd) TRY(load_svd(comm, r->use_svd, out));
  return p->truth ? matrix_to_block(p->truth, NULL, &out->truth) : OK;
}

PetscErrorCode workload_destroy(workload *in)
{
  while (in->owned_count) TRY(tikho_matrix_destroy(&in->owned[--in->owned_count]));
  block_destroy(&in->truth);
  TRY(tikho_matrix_destroy(&in->noisy_B));
  TRY(dataset_destroy(&in->holdout));
  return dataset_destroy(&in->table);
}

run workload_run(const request *r, const workload *in, const tikho_result *result)
{
  run finished = {.comm = matrix_comm(in->problem.A),
                  .command = r->line,
                  .title = r->gallery.name ? r->gallery.name : r->operands[0],
                  .notes = in->table.notes,
                  .problem = &in->problem,
                  .result = result,
                  .table = in->table.A ? &in->table : NULL,
                  .truth = block_as_array(&in->truth)};
  memcpy(finished.shape, in->problem.shape, sizeof finished.shape);
  return finished;
}
