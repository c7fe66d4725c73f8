/* Reading or building everything that a request names. */
#include "cli/workload.h"

#include "cli/kept_rows.h"
#include "cli/saved_svd.h"
#include "cli/values.h"
#include "io/portion.h"
#include "problem/named_penalties.h"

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

static PetscErrorCode load_pair(const char *const names[2], bool stream, workload *in, const matrix **A,
                                const matrix **B)
{
  matrix **place = own(in);
  EMPTY_BLOCK(values);
  TRY(read_pair(&in->files, names, stream, place, &values));
  *A = *place;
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
  if (r->operand_count == 2) return load_pair(r->operands, stream, in, &in->problem.A, &in->problem.B);
  TRY(dataset_read(comm, r->operands[0], &r->table, &in->table));
  if (in->table.notes) TRY(append_text(&in->files.notes, "%s", in->table.notes));
  in->problem.A = in->table.A;
  in->problem.B = in->table.B;
  return OK;
}

static PetscErrorCode load_holdout(MPI_Comm comm, const request *r, workload *in)
{
  tikho_problem *p = &in->problem;
  if (r->holdout[1]) return load_pair(r->holdout, false, in, &p->holdout_A, &p->holdout_B);
  TRY(dataset_read_like(comm, r->holdout[0], &in->table, &r->table, &in->holdout));
  p->holdout_A = in->holdout.A;
  p->holdout_B = in->holdout.B;
  return p->holdout_B ? OK : refuse("%s has no targets to score", r->holdout[0]);
}

/* A value for each row. The file counts the rows that --drop-missing left out. */
static PetscErrorCode read_row_values(const char *name, bool measured, workload *in, block *out)
{
  vector_role role = {in->problem.A->rows->size, "rows", .measured = measured};
  if (!in->table.kept_rows.rows) return read_vectors(&in->files, name, role, out);
  role.length = in->table.file_rows, role.along = "rows in its file";
  EMPTY_BLOCK(all);
  TRY(read_vectors(&in->files, name, role, &all));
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

typedef enum { WEIGHTS, DEVIATIONS, LABELS } row_values;

static PetscErrorCode load_rows(MPI_Comm comm, const char *name, row_values kind, workload *in,
                                const matrix **out)
{
  if (!name) return OK;
  EMPTY_BLOCK(values);
  TRY(read_row_values(name, kind != LABELS, in, &values));
  if (kind == DEVIATIONS) TRY(agree(comm, invert_variances(name, &values)));
  return own_block(in, &values, out);
}

/* A value for each unknown, from a file. */
static PetscErrorCode load_unknowns(const char *name, vector_role role, workload *in, const matrix **out)
{
  if (!name) return OK;
  role.length = in->problem.A->columns->size;
  role.along = "columns";
  EMPTY_BLOCK(values);
  TRY(read_vectors(&in->files, name, role, &values));
  return own_block(in, &values, out);
}

static PetscErrorCode load_number_or_file(MPI_Comm comm, const char *text, vector_role role, workload *in,
                                          const matrix **out)
{
  double number;
  if (!text || !read_number(text, &number)) return load_unknowns(text, role, in, out);
  matrix **place = own(in);
  TRY(tikho_matrix_from_constant(comm, number, place));
  *out = *place;
  return OK;
}

static PetscErrorCode load_model(MPI_Comm comm, const char *name, workload *in)
{
  tikho_problem *p = &in->problem;
  if (!name || strcmp(name, CHECKERBOARD) != 0) return load_unknowns(name, (vector_role){0}, in, &p->model);
  const int64_t line[3] = {p->A->columns->size};
  matrix **place = own(in);
  TRY(gallery_checkerboard(comm, p->shape[0] ? p->shape : line, place));
  p->model = *place;
  return OK;
}

static PetscErrorCode load_penalty(const penalty_list *list, workload *in)
{
  in->problem.penalty = in->penalty;
  in->problem.penalty_terms = list->count;
  for (int i = 0; i < list->count; i++) {
    in->penalty[i] = (tikho_penalty){.name = list->terms[i].name, .weight = list->terms[i].weight};
    if (penalty_named(list->terms[i].name)) continue;
    matrix **place = own(in);
    input_outline L;
    TRY(read_matrix(&in->files, list->terms[i].name, (input_options){0}, false, place, &L));
    TRY(check_penalty(list->terms[i].name, &L, in->problem.A->columns->size));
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
  *out = (workload){.problem = {.intercept = f->outline.intercept, .standardize = r->standardize},
                    .files = {.comm = comm, .conventions = r->table.conventions}};
  tikho_problem *p = &out->problem;
  memcpy(p->shape, f->shape, sizeof p->shape);
  TRY(load_data(comm, r, f->outline.storage == TIKHO_STREAMED, out));
  TRY(check_shape(p));
  out->exact_B = p->B;
  TRY(workload_draw_noise(r, r->gallery.seed, out));

  TRY(load_rows(comm, r->sigma ? r->sigma : r->weights, r->sigma ? DEVIATIONS : WEIGHTS, out, &p->weights));
  TRY(load_rows(comm, r->folds, LABELS, out, &p->folds));
  if (r->holdout[0]) TRY(load_holdout(comm, r, out));
  TRY(load_penalty(&r->penalty, out));
  TRY(load_number_or_file(comm, r->prior, (vector_role){0}, out, &p->prior));
  TRY(load_number_or_file(comm, r->lower, (vector_role){.infinite = true}, out, &p->lower));
  TRY(load_number_or_file(comm, r->upper, (vector_role){.infinite = true}, out, &p->upper));
  TRY(load_unknowns(r->truth, (vector_role){.several = true}, out, &p->truth));
  TRY(load_model(comm, r->recover, out));
  if (r->use_svd) TRY(load_svd(comm, r->use_svd, out));
  return p->truth ? matrix_to_block(p->truth, NULL, &out->truth) : OK;
}

PetscErrorCode workload_destroy(workload *in)
{
  while (in->owned_count) TRY(tikho_matrix_destroy(&in->owned[--in->owned_count]));
  block_destroy(&in->truth);
  FREE(in->files.notes);
  TRY(tikho_matrix_destroy(&in->noisy_B));
  TRY(dataset_destroy(&in->holdout));
  return dataset_destroy(&in->table);
}

run workload_run(const request *r, const workload *in, const tikho_result *result)
{
  run finished = {.comm = matrix_comm(in->problem.A),
                  .command = r->line,
                  .title = r->gallery.name ? r->gallery.name : r->operands[0],
                  .notes = in->files.notes,
                  .missing = r->table.conventions.missing.list,
                  .problem = &in->problem,
                  .result = result,
                  .table = in->table.A ? &in->table : NULL,
                  .truth = block_as_array(&in->truth)};
  memcpy(finished.shape, in->problem.shape, sizeof finished.shape);
  return finished;
}
