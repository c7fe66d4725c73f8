/* Reading or building everything that a request names. */
#include "cli/loaded_problem.h"

#include "cli/column_groups.h"
#include "cli/loaded_covariates.h"
#include "cli/loaded_geometry.h"
#include "cli/values.h"
#include "io/ambiguity.h"
#include "io/buffer.h"
#include "problem/penalty.h"

/* An option that gives a value for each row or each column of A. */
typedef struct {
  size_t text, matrix; /* the offsets of its value in a request, and of what that gives in a tikho_problem */
  bool per_row;
  const char *name; /* of one that is per row, and so may name a column of a table */
  bool labels;      /* that column may hold text */
  bool constant;    /* a number may stand for the file */
  vector_role role; /* but for its length */
} vector_option;

#define AT(option, member) .text = offsetof(request, option), .matrix = offsetof(tikho_problem, member)

/* The first are a dataset's asides, in this order. */
enum { WEIGHTS, SIGMA, FOLDS, ROW_GROUPS, ROW_OPTIONS };
_Static_assert((int)ROW_OPTIONS <= (int)MAX_ASIDES, "each may name a column");

static const vector_option VECTOR_OPTIONS[] = {
    [WEIGHTS] = {AT(weights, weights), .per_row = true, .name = "weights", .role = {.holds_data = true}},
    [SIGMA] = {AT(sigma, weights), .per_row = true, .name = "sigma", .role = {.holds_data = true}},
    [FOLDS] = {AT(folds, folds), .per_row = true, .name = "folds", .labels = true},
    [ROW_GROUPS] = {AT(row_groups, row_groups), .per_row = true, .name = "row-groups", .labels = true},
    {AT(prior, prior), .constant = true},
    {AT(lower, lower), .constant = true, .role = {.infinite = true}},
    {AT(upper, upper), .constant = true, .role = {.infinite = true}},
    {AT(truth, truth), .role = {.several = true}},
    {AT(recover, model)},
    {AT(start, start), .constant = true, .role = {.several = true}},
};

static const char *option_text(const request *r, const vector_option *option)
{
  return *(const char *const *)((const char *)r + option->text);
}

/* NULL unless the option names a file. */
static const char *vector_file(const request *r, const vector_option *option)
{
  const char *text = option_text(r, option);
  if (!text || (option->constant && read_number(text, &(double){0}))) return NULL;
  return text == r->recover && r->checkerboard ? NULL : text;
}

int request_files(const request *r, const char *names[MAX_FILES])
{
  int count = 0;
  for (int i = 0; i < r->operand_count; i++) names[count++] = r->operands[i];
  for (int i = 0; i < LENGTH(r->holdout) && r->holdout[i]; i++) names[count++] = r->holdout[i];
  for (int i = 0; i < LENGTH(VECTOR_OPTIONS); i++)
    if (vector_file(r, &VECTOR_OPTIONS[i])) names[count++] = option_text(r, &VECTOR_OPTIONS[i]);
  for (int i = 0; i < r->penalty.count; i++)
    if (!penalty_named(r->penalty.terms[i].name)) names[count++] = r->penalty.terms[i].name;
  if (r->covariates) names[count++] = r->covariates;
  if (r->holdout_covariates) names[count++] = r->holdout_covariates;
  if (r->mask) names[count++] = r->mask;
  if (column_groups_file(r)) names[count++] = column_groups_file(r);
  for (int i = 0; i < r->covariance.count; i++) names[count++] = r->covariance.names[i];
  return count;
}

/* A place for one more matrix that lives as long as the problem. */
static matrix **own(loaded_problem *in)
{
  return &in->owned[in->owned_count++];
}

/* A and B, from one file that holds a dataset, or from two. */
static PetscErrorCode load_data(loader *files, const char *const names[2], input_options options, dataset *d)
{
  if (names[1]) return read_pair(files, names, options, d);
  TRY(read_dataset(files, names[0], options, d));
  return d->target_count || !d->outline.m ? OK : refuse("%s has no targets to score", names[0]);
}

static PetscErrorCode build_problem(gallery_request wanted, bool stream, loaded_problem *in)
{
  dataset *d = &in->data;
  tikho_outline o = {0};
  TRY(gallery_outline(&wanted, &o, d->outline.shape));
  d->outline.m = o.m;
  d->outline.n = o.n;
  d->outline.nonzeros = o.nonzeros;
  d->outline.storage = o.storage;
  d->outline.streamable = o.storage == TIKHO_DENSE;
  d->target_count = o.targets;
  if (in->files.depth != READ_VALUES) return OK;
  gallery_problem built = {0};
  wanted.stream = stream;
  const PetscErrorCode outcome = gallery_create(in->files.comm, &wanted, &built);
  d->A = built.A;
  d->B = built.b;
  in->problem.truth = *own(in) = built.x;
  return outcome;
}

/* Asks a table for the columns that the options may name. */
static PetscErrorCode request_asides(const request *r, const loader *files, aside_request *asides)
{
  for (int i = 0; r->operand_count == 1 && i < ROW_OPTIONS; i++) {
    const vector_option *option = &VECTOR_OPTIONS[i];
    asides[i] = (aside_request){option->name, option_text(r, option), .labels = option->labels};
    if (asides[i].name) TRY(loader_finds(files, asides[i].name, &asides[i].is_file));
  }
  return OK;
}

/* Gives *taken for an option that is a table's to answer. Its header alone does not say which those are. */
static PetscErrorCode take_aside(const aside_request *wanted, const aside *column, loaded_problem *in,
                                 block *out, bool *taken)
{
  const input_outline *o = &in->data.outline;
  const bool unread = in->files.depth == READ_HEADERS && wanted->name && !strcmp(o->format, "table");
  *taken = column->found || (unread && !wanted->is_file);
  if (!column->found) return OK;
  const footprint copies = {.split = 2 * sizeof(double) * (double)o->m};
  TRY(loader_reserve(&in->files, wanted->name, copies, copies));
  return column->values.rows ? block_duplicate(&column->values, out) : OK;
}

/* A file with a value for each row counts the rows that --drop-missing left out. */
static PetscErrorCode read_option(const char *name, const vector_option *option, loaded_problem *in,
                                  block *out)
{
  const dataset *d = &in->data;
  const bool dropped = option->per_row && d->file_rows;
  vector_role role = option->role;
  role.length = dropped ? d->file_rows->size : option->per_row ? d->outline.m : d->outline.n;
  role.along = dropped ? "rows in its file" : option->per_row ? "rows" : "columns";
  EMPTY_BLOCK(all);
  TRY(read_vectors(&in->files, name, role, dropped ? &all : out));
  return all.rows ? kept_rows_select(d, &all, out) : OK;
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

static PetscErrorCode load_option(const request *r, int index, const aside_request *asides,
                                  loaded_problem *in)
{
  const vector_option *option = &VECTOR_OPTIONS[index];
  MPI_Comm comm = in->files.comm;
  tikho_problem *p = &in->problem;
  const char *text = option_text(r, option);
  EMPTY_BLOCK(values);
  bool in_table = false;
  if (index < ROW_OPTIONS) TRY(take_aside(&asides[index], &in->data.asides[index], in, &values, &in_table));
  if (vector_file(r, option) && !in_table) TRY(read_option(text, option, in, &values));
  if (!text || in->files.depth != READ_VALUES) return OK;
  if (text == r->sigma) TRY(agree(comm, invert_variances(text, &values)));
  matrix **place = own(in);
  double number = 0;
  if (!values.rows && !read_number(text, &number)) TRY(make_checkerboard(r, in, &values));
  TRY(values.rows ? matrix_from_block(&values, place) : tikho_matrix_from_constant(comm, number, place));
  *(const matrix **)((char *)p + option->matrix) = *place;
  return OK;
}

static PetscErrorCode load_penalty(const char *name, loaded_problem *in, tikho_penalty *term)
{
  term->name = penalty_named(name) ? name : NULL;
  if (term->name) return OK;
  matrix **place = own(in);
  input_outline L;
  PetscErrorCode outcome = read_matrix(&in->files, name, (input_options){0}, false, place, &L);
  if (!outcome && !L.m && L.fields <= 2 && in->files.depth == READ_HEADERS) /* the plan must know a vector */
    outcome = read_matrix(&in->files, name, (input_options){.depth = READ_SIZES}, false, place, &L);
  if (outcome == TIKHO_ERR_INPUT && in->files.depth != READ_VALUES)
    return refuse("--penalty takes %s or a file: %s", penalty_names(), tikho_message());
  TRY(outcome);
  term->L = *place;
  in->penalty_rows += L.m;
  in->penalty_nonzeros += L.nonzeros;
  const int64_t n = in->data.outline.n;
  const bool vector = L.n == 1 && L.m > 1 && n != 1;
  in->vector_penalty = vector && in->problem.penalty_terms == 1;
  if (vector && n && L.m != n)
    return refuse("the diagonal penalty %s has %" PRId64 " values, but A has %" PRId64 " columns", name, L.m,
                  n);
  if (L.m == 1 && L.n == n && n > 1)
    TRY(append_text(&in->files.notes,
                    "%s: is one row, so it penalises one sum of the unknowns; a diagonal is a column\n",
                    name));
  if (vector || !L.n || !n || L.n == n) return OK;
  return explain_triplets(refuse("the penalty %s has %" PRId64 " columns, but A has %" PRId64, name, L.n, n),
                          name, L.triplets);
}

static PetscErrorCode load_column_groups(const request *r, loaded_problem *in)
{
  EMPTY_BLOCK(groups);
  TRY(column_groups_read(r, &in->files, &in->data, &groups));
  if (!groups.rows) return OK;
  matrix **place = own(in);
  TRY(matrix_from_block(&groups, place));
  in->problem.column_groups = *place;
  return OK;
}

static PetscErrorCode load_covariance(const file_list *blocks, loaded_problem *in)
{
  int64_t rows = 0;
  bool measured = in->data.outline.m;
  for (int k = 0; k < blocks->count; k++) {
    matrix **place = own(in);
    input_outline C;
    TRY(read_matrix(&in->files, blocks->names[k], (input_options){0}, false, place, &C));
    if (C.m && C.n && C.m != C.n)
      return explain_triplets(refuse("the covariance %s is %" PRId64 " x %" PRId64 ", but must be square",
                                     blocks->names[k], C.m, C.n),
                              blocks->names[k], C.triplets);
    in->covariance[k] = *place;
    in->covariance_entries += max64(1, storage_is_dense(C.storage) ? C.m * C.n : C.nonzeros);
    measured &= C.m > 0;
    rows += C.m;
  }
  in->problem.covariance = in->covariance;
  in->problem.covariance_blocks = blocks->count;
  if (!blocks->count || !measured || rows == in->data.outline.m) return OK;
  return refuse("the covariance has %" PRId64 " rows, but A has %" PRId64, rows, in->data.outline.m);
}

static PetscErrorCode load_svd(const request *r, loaded_problem *in)
{
  tikho_problem *p = &in->problem;
  TRY(agree(in->files.comm, saved_svd_check(r->use_svd, p, &in->data.outline, r->weights || r->sigma)));
  const matrix **factors[] = {&p->U, &p->sigma, &p->V};
  for (int i = 0; i < LENGTH(factors); i++) {
    matrix **place = own(in);
    const file_path path = path_join(r->use_svd, SVD_FOLDER.files[i]);
    TRY(read_matrix(&in->files, path.text, (input_options){0}, false, place, &(input_outline){0}));
    *factors[i] = *place;
  }
  return OK;
}

PetscErrorCode loaded_problem_draw_noise(const request *r, uint64_t seed, loaded_problem *in)
{
  if (r->noise_level == 0 || !in->data.B) return OK;
  TRY(tikho_matrix_destroy(&in->noisy_B));
  TRY(gallery_add_noise(in->data.B, r->noise_level, r->noise_correlation, seed, &in->noisy_B,
                        &in->added_noise_std));
  in->problem.B = in->noisy_B;
  return OK;
}

PetscErrorCode problem_load(const preflight *f, read_depth depth, loaded_problem *out)
{
  const request *r = f->request;
  *out = (loaded_problem){.problem = {.intercept = r->command != GENERATE && r->operand_count == 1
                                                       ? !r->no_intercept
                                                       : r->intercept,
                                      .standardize = r->standardize,
                                      .penalty = out->penalty,
                                      .weight_axes = out->weight_axes,
                                      .penalty_terms = r->penalty.count},
                          .files = loader_create(f->comm, r, depth)};
  tikho_problem *p = &out->problem;
  const dataset *d = &out->data;
  input_options data = {.stream = f->stream,
                        .dataset = r->table,
                        .accept = f->outline.m ? NULL : preflight_accept,
                        .context = (void *)f};
  TRY(request_asides(r, &out->files, data.dataset.asides));
  TRY(r->gallery.name ? build_problem(r->gallery, f->stream, out)
                      : load_data(&out->files, r->operands, data, &out->data));
  p->A = d->A;
  p->B = d->B;
  if (d->notes) TRY(append_text(&out->files.notes, "%s", d->notes));
  TRY(load_unpenalized(r, out));
  TRY(load_geometry(r, out));
  TRY(loaded_problem_draw_noise(r, r->gallery.seed, out));

  for (int i = 0; i < LENGTH(VECTOR_OPTIONS); i++) TRY(load_option(r, i, data.dataset.asides, out));
  const input_options held_out = {
      .dataset = {.drop_missing = r->table.drop_missing, .like = r->holdout[1] ? NULL : d}};
  if (r->holdout[0]) TRY(load_data(&out->files, r->holdout, held_out, &out->holdout));
  p->holdout_A = out->holdout.A;
  p->holdout_B = out->holdout.B;
  TRY(load_covariates(r, out));
  for (int i = 0; i < r->penalty.count; i++) {
    out->penalty[i].weight = r->penalty.terms[i].weight;
    out->weight_axes[i] = r->penalty.terms[i].axis;
    TRY(load_penalty(r->penalty.terms[i].name, out, &out->penalty[i]));
  }
  if (r->column_groups.count) TRY(load_column_groups(r, out));
  TRY(load_covariance(&r->covariance, out));
  p->ar1 = r->solver.estimate_ar1 ? 0 : r->ar1;
  if (r->use_svd) TRY(load_svd(r, out));
  return p->truth ? matrix_to_block(p->truth, NULL, &out->truth) : OK;
}

PetscErrorCode loaded_problem_destroy(loaded_problem *in)
{
  while (in->owned_count) TRY(tikho_matrix_destroy(&in->owned[--in->owned_count]));
  block_destroy(&in->truth);
  block_destroy(&in->mask_values);
  geometry_destroy(&in->geometry);
  FREE(in->unpenalized);
  for (int i = 0; i < LENGTH(in->covariates); i++) TRY(tikho_matrix_destroy(&in->covariates[i]));
  TRY(tikho_matrix_destroy(&in->mask));
  FREE(in->files.notes);
  TRY(tikho_matrix_destroy(&in->noisy_B));
  TRY(dataset_destroy(&in->holdout));
  return dataset_destroy(&in->data);
}

run loaded_problem_run(const request *r, const loaded_problem *in, const tikho_result *result)
{
  return (run){.comm = matrix_comm(in->problem.A),
               .command = r->line,
               .title = r->gallery.name ? r->gallery.name : r->operands[0],
               .notes = in->files.notes,
               .missing = r->conventions.missing.list,
               .problem = &in->problem,
               .result = result,
               .geometry = &in->geometry,
               .squares = r->checkerboard ? in->squares : NULL,
               .table = in->data.target_names ? &in->data : NULL,
               .group_names = in->data.asides[ROW_GROUPS].names,
               .truth = block_as_array(&in->truth)};
}
