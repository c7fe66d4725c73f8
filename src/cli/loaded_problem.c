/* Reading or building everything that a request names. */
#include "cli/loaded_problem.h"

#include "cli/saved_svd.h"
#include "cli/values.h"
#include "io/buffer.h"

#include <malloc.h>

#define AT(option, member) .text = offsetof(request, option), .matrix = offsetof(tikho_problem, member)

const vector_option VECTOR_OPTIONS[] = {
    {AT(weights, weights), .per_row = true, .role = {.measured = true}},
    {AT(sigma, weights), .per_row = true, .role = {.measured = true}},
    {AT(folds, folds), .per_row = true},
    {AT(prior, prior), .constant = true},
    {AT(lower, lower), .constant = true, .role = {.infinite = true}},
    {AT(upper, upper), .constant = true, .role = {.infinite = true}},
    {AT(truth, truth), .role = {.several = true}},
    {AT(recover, model)},
    {AT(start, start), .constant = true, .role = {.several = true}},
    {0},
};

static const char *option_text(const request *r, const vector_option *option)
{
  return *(const char *const *)((const char *)r + option->text);
}

const char *vector_file(const request *r, const vector_option *option)
{
  const char *text = option_text(r, option);
  if (!text || (option->constant && read_number(text, &(double){0}))) return NULL;
  return text == r->recover && !strcmp(text, "checkerboard") ? NULL : text;
}

int request_files(const request *r, const char *names[MAX_FILES])
{
  int count = 0;
  for (int i = 0; i < r->operand_count; i++) names[count++] = r->operands[i];
  for (int i = 0; i < LENGTH(r->holdout) && r->holdout[i]; i++) names[count++] = r->holdout[i];
  for (const vector_option *option = VECTOR_OPTIONS; option->text; option++)
    if (vector_file(r, option)) names[count++] = vector_file(r, option);
  for (int i = 0; i < r->penalty.count; i++)
    if (!penalty_named(r->penalty.terms[i].name)) names[count++] = r->penalty.terms[i].name;
  return count;
}

/* A place for one more matrix that lives as long as the problem. */
static matrix **own(loaded_problem *in)
{
  return &in->owned[in->owned_count++];
}

/* A and B, from two files, or from one that holds a dataset. */
static PetscErrorCode load_data(const char *const names[2], input_options options, loaded_problem *in,
                                dataset *d, const matrix **A, const matrix **B)
{
  if (!names[1]) {
    TRY(read_dataset(&in->files, names[0], options, d));
    *A = d->A;
    *B = d->B;
    return d->B ? OK : refuse("%s has no targets to score", names[0]);
  }
  matrix **features = own(in), **targets = own(in);
  EMPTY_BLOCK(values);
  TRY(read_pair(&in->files, names, options, features, &values));
  TRY(matrix_from_block(&values, targets));
  *A = *features;
  *B = *targets;
  return OK;
}

static PetscErrorCode build_problem(MPI_Comm comm, gallery_request wanted, bool stream, loaded_problem *in)
{
  gallery_problem built = {0};
  wanted.stream = stream;
  const PetscErrorCode outcome = gallery_create(comm, &wanted, &built);
  in->problem.A = *own(in) = built.A;
  in->problem.B = *own(in) = built.b;
  in->problem.truth = *own(in) = built.x;
  return outcome;
}

/* A file with a value for each row counts the rows that --drop-missing left out. */
static PetscErrorCode read_option(const char *name, const vector_option *option, loaded_problem *in,
                                  block *out)
{
  const bool dropped = option->per_row && in->table.kept_rows.rows;
  vector_role role = option->role;
  role.length =
      dropped ? in->table.file_rows : (option->per_row ? in->problem.A->rows : in->problem.A->columns)->size;
  role.along = dropped ? "rows in its file" : option->per_row ? "rows" : "columns";
  EMPTY_BLOCK(all);
  TRY(read_vectors(&in->files, name, role, dropped ? &all : out));
  return dropped ? kept_rows_select(&in->table, &all, out) : OK;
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

static PetscErrorCode load_option(const request *r, const vector_option *option, loaded_problem *in)
{
  MPI_Comm comm = in->files.comm;
  tikho_problem *p = &in->problem;
  const char *text = option_text(r, option);
  if (!text) return OK;
  matrix **place = own(in);
  double number;
  if (vector_file(r, option)) {
    EMPTY_BLOCK(values);
    TRY(read_option(text, option, in, &values));
    if (text == r->sigma) TRY(agree(comm, invert_variances(text, &values)));
    TRY(matrix_from_block(&values, place));
  } else if (read_number(text, &number)) {
    TRY(tikho_matrix_from_constant(comm, number, place));
  } else {
    TRY(gallery_checkerboard(comm, p->shape[0] ? p->shape : (int64_t[3]){p->A->columns->size}, place));
  }
  *(const matrix **)((char *)p + option->matrix) = *place;
  return OK;
}

static PetscErrorCode load_penalty(const penalty_list *list, loaded_problem *in)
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

static PetscErrorCode load_svd(const char *directory, loaded_problem *in)
{
  const matrix **factors[] = {&in->problem.U, &in->problem.sigma, &in->problem.V};
  for (int i = 0; i < LENGTH(factors); i++) {
    matrix **place = own(in);
    TRY(read_matrix(&in->files, path_join(directory, SVD_FOLDER.files[i]).text, (input_options){0}, false,
                    place, NULL));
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

PetscErrorCode loaded_problem_draw_noise(const request *r, uint64_t seed, loaded_problem *in)
{
  if (r->noise_level == 0) return OK;
  TRY(tikho_matrix_destroy(&in->noisy_B));
  TRY(gallery_add_noise(in->exact_B, r->noise_level, r->noise_correlation, seed, &in->noisy_B,
                        &in->added_noise_std));
  in->problem.B = in->noisy_B;
  return OK;
}

typedef struct {
  MPI_Comm comm;
  const request *request;
  const preflight *preflight;
} acceptance;

static PetscErrorCode accept_sizes(void *context, const input_outline *A)
{
  const acceptance *a = context;
  return preflight_accept(a->comm, a->request, *a->preflight, A);
}

PetscErrorCode problem_load(MPI_Comm comm, const request *r, const preflight *f, loaded_problem *out)
{
  *out = (loaded_problem){.problem = {.intercept = f->outline.intercept, .standardize = r->standardize},
                          .files = loader_create(comm, r)};
  tikho_problem *p = &out->problem;
  memcpy(p->shape, f->shape, sizeof p->shape);
  const input_options data = {.stream = f->outline.storage == TIKHO_STREAMED,
                              .dataset = r->table,
                              .accept = f->outline.m ? NULL : accept_sizes,
                              .context = &(acceptance){comm, r, f}};
  TRY(r->gallery.name ? build_problem(comm, r->gallery, data.stream, out)
                      : load_data(r->operands, data, out, &out->table, &p->A, &p->B));
  if (out->table.notes) TRY(append_text(&out->files.notes, "%s", out->table.notes));
  TRY(check_shape(p));
  out->exact_B = p->B;
  TRY(loaded_problem_draw_noise(r, r->gallery.seed, out));

  for (const vector_option *option = VECTOR_OPTIONS; option->text; option++) TRY(load_option(r, option, out));
  const input_options held_out = {
      .dataset = {.drop_missing = r->table.drop_missing, .like = r->holdout[1] ? NULL : &out->table}};
  if (r->holdout[0]) TRY(load_data(r->holdout, held_out, out, &out->holdout, &p->holdout_A, &p->holdout_B));
  TRY(load_penalty(&r->penalty, out));
  if (r->use_svd) TRY(load_svd(r->use_svd, out));
  malloc_trim(0); /* what the readers have freed must not count against the solver */
  return p->truth ? matrix_to_block(p->truth, NULL, &out->truth) : OK;
}

PetscErrorCode loaded_problem_destroy(loaded_problem *in)
{
  while (in->owned_count) TRY(tikho_matrix_destroy(&in->owned[--in->owned_count]));
  block_destroy(&in->truth);
  FREE(in->files.notes);
  TRY(tikho_matrix_destroy(&in->noisy_B));
  TRY(dataset_destroy(&in->holdout));
  return dataset_destroy(&in->table);
}

run loaded_problem_run(const request *r, const loaded_problem *in, const tikho_result *result)
{
  run finished = {.comm = matrix_comm(in->problem.A),
                  .command = r->line,
                  .title = r->gallery.name ? r->gallery.name : r->operands[0],
                  .notes = in->files.notes,
                  .missing = r->conventions.missing.list,
                  .problem = &in->problem,
                  .result = result,
                  .table = in->table.A ? &in->table : NULL,
                  .truth = block_as_array(&in->truth)};
  memcpy(finished.shape, in->problem.shape, sizeof finished.shape);
  return finished;
}
