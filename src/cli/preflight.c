/* The plan and the memory of a run, from headers alone: a job should fail in its first seconds or not at all.
 */
#include "cli/loaded_problem.h"
#include "cli/saved_svd.h"
#include "report/page/page.h"
#include "report/report.h"

enum { BATCH_VALUES = 1 << 22 }; /* of the solutions that a process forms at once, if there is the memory */

/* The inputs, as far as they are known. */
typedef struct {
  MPI_Comm comm;
  const request *request;
  preflight *out;
  input_outline A;
  dataset table;                 /* its names, in a dry run */
  footprint others, others_peak; /* the memory of the other inputs: once all are loaded, and at most */
  char largest[PATH_MAX];        /* the one whose loading reaches that peak */
} inventory;

/* A real run makes no counting pass over text, which would cost as much as reading it. */
static input_options measuring(const inventory *v, bool vectors)
{
  const loader files = loader_create(v->comm, v->request);
  return loader_options(
      &files,
      (input_options){.vectors = vectors, .allow_infinite = true, .headers_only = !v->request->dry_run});
}

static void count_input(inventory *v, const char *name, const input_outline *found)
{
  const int processes = v->out->outline.processes;
  const footprint peak = footprint_sum(v->others, input_peak(found, processes));
  v->others = footprint_sum(v->others, found->kept);
  if (footprint_on(peak, processes) <= footprint_on(v->others_peak, processes)) return;
  v->others_peak = peak;
  snprintf(v->largest, sizeof v->largest, "%s", name);
}

static PetscErrorCode measure_input(inventory *v, const char *name, input_options options,
                                    input_outline *found)
{
  TRY(input_measure(v->comm, name, options, found));
  count_input(v, name, found);
  return OK;
}

/* The sizes are left at 0, but in a dry run. */
static PetscErrorCode measure_dataset(const inventory *v, const char *name, const dataset *like, dataset *out)
{
  input_options options = measuring(v, false);
  if (options.headers_only) return input_measure(v->comm, name, options, &(input_outline){0});
  options.allow_infinite = false;
  options.dataset = v->request->table;
  options.dataset.like = like;
  options.dataset.sizes_only = true;
  return dataset_read(v->comm, name, options, out);
}

static PetscErrorCode measure_data(inventory *v)
{
  const request *r = v->request;
  tikho_outline *o = &v->out->outline;
  if (r->gallery.name) {
    tikho_outline built = {0};
    TRY(gallery_outline(&r->gallery, &built, v->A.shape));
    v->A.m = built.m;
    v->A.n = built.n;
    v->A.nonzeros = built.nonzeros;
    v->A.storage = built.storage;
    v->A.streamable = built.storage == TIKHO_DENSE;
    o->targets = built.targets;
    return OK;
  }
  if (r->operand_count == 1) {
    TRY(measure_dataset(v, r->operands[0], NULL, &v->table));
    v->A = v->table.outline;
    o->targets = v->table.target_count;
    return OK;
  }
  input_outline B;
  input_options targets = measuring(v, true);
  TRY(input_measure(v->comm, r->operands[0], measuring(v, false), &v->A));
  targets.headers_only = targets.allow_infinite = !v->A.m; /* counting b is cheap, and completes the plan */
  TRY(measure_input(v, r->operands[1], targets, &B));
  o->targets = B.m == v->A.m ? B.n : 1;
  return v->A.m ? check_pair(r->operands, &v->A, &B) : OK;
}

/* Finds the other files now, and checks the sizes that are known. */
static PetscErrorCode measure_others(inventory *v)
{
  const request *r = v->request;
  input_outline found;
  for (const vector_option *option = VECTOR_OPTIONS; option->text; option++) {
    const char *name = vector_file(r, option);
    if (!name) continue;
    TRY(measure_input(v, name, measuring(v, true), &found));
    const vector_role role = {option->per_row ? v->A.m : v->A.n, option->per_row ? "rows" : "columns",
                              .several = true};
    if (found.m && role.length && !r->table.drop_missing) TRY(check_vectors(name, &found, role));
  }
  for (int i = 0; r->holdout[1] && i < 2; i++)
    TRY(measure_input(v, r->holdout[i], measuring(v, i == 1), &found));
  if (r->holdout[0] && !r->holdout[1]) {
    dataset held_out = {0};
    TRY(measure_dataset(v, r->holdout[0], &v->table, &held_out));
    count_input(v, r->holdout[0], &held_out.outline);
    TRY(dataset_destroy(&held_out));
  }
  for (int i = 0; i < r->penalty.count; i++) {
    const char *name = r->penalty.terms[i].name;
    v->out->outline.penalty |= strcmp(name, "identity") != 0;
    if (penalty_named(name)) continue;
    if (measure_input(v, name, measuring(v, false), &found))
      return refuse("--penalty takes %s or a file: %s", penalty_names(), tikho_message());
    if (found.n && v->A.n) TRY(check_penalty(name, &found, v->A.n));
    v->out->outline.penalty_rows += found.m;
    v->out->outline.penalty_nonzeros += found.nonzeros;
  }
  if (r->use_svd) TRY(saved_svd_check(v->comm, r->use_svd, &v->out->outline, r->weights || r->sigma));
  for (const char *const *factor = SVD_FOLDER.files; r->use_svd && *factor; factor++)
    TRY(measure_input(v, path_join(r->use_svd, *factor).text, measuring(v, false), &found));
  return OK;
}

static void take_sizes(const input_outline *A, tikho_outline *o)
{
  o->m = A->m;
  o->n = A->n;
  o->nonzeros = A->nonzeros;
  o->storage = A->storage;
}

/* What forming so many solutions at once takes beyond the one that the solver's plan counts. They are checked
 * in smaller batches, with vectors of both lengths. */
static double solutions_bytes(const tikho_outline *o, int64_t count)
{
  const double m = (double)o->m / o->processes, n = (double)o->n / o->processes;
  const double checked = fmin((double)count, fmax(4, BATCH_VALUES / (m + n)));
  return sizeof(double) * (2 * n * (double)(count - 1) + (2 * m + 2 * n) * (checked - 1));
}

/* Divides the memory between the inputs, the solver and the results. `inputs` is what all of those take on
 * each process, and the solver counts A and b itself. */
static PetscErrorCode plan_run(MPI_Comm comm, const request *r, double inputs, const dataset *table,
                               preflight *f)
{
  const tikho_outline *o = &f->outline;
  const double counted =
      (matrix_stored_bytes(o) + sizeof(double) * (double)o->m * (double)o->targets) / o->processes;
  const double limit = r->solver.memory, reserved = fmax(0, inputs - counted) + report_bytes(table);
  f->options = r->solver;
  f->options.memory = fmax(1, limit - reserved);
  const PetscErrorCode outcome = tikho_make_plan(comm, o, &f->options, &r->grid, &f->plan);
  if (outcome == TIKHO_ERR_INPUT && reserved >= MEBIBYTE && f->plan.bytes > f->options.memory)
    return refuse("%s; names and other inputs take %.0f MiB of the %.0f MiB that each may use",
                  tikho_message(), reserved / MEBIBYTE, limit / MEBIBYTE);
  TRY(outcome);
  const int64_t points = r->grid.alpha.count && !r->grid.rank.automatic
                             ? r->grid.alpha.count * max64(1, r->grid.rank.count)
                             : 100;
  const bool direct = !strcmp(f->plan.method, "svd") || !strcmp(f->plan.method, "gram");
  const int64_t wanted = r->save_path                ? points * o->targets
                         : table->features && direct ? min64(points, PATH_POINTS)
                                                     : 1;
  f->batch = max64(8, BATCH_VALUES / (1 + o->n / o->processes));
  while (f->batch > 1 && f->plan.bytes + solutions_bytes(o, f->batch) > f->options.memory)
    f->batch -= 1 + f->batch / 8;
  f->plan.bytes += reserved + solutions_bytes(o, min64(f->batch, wanted));
  f->plan.budget = limit;
  return OK;
}

static PetscErrorCode plan_with_storage(const inventory *v, tikho_storage storage)
{
  const request *r = v->request;
  preflight *f = v->out;
  const int processes = f->outline.processes;
  const bool streamed = storage == TIKHO_STREAMED;
  const footprint kept = streamed ? (footprint){0} : v->A.kept;
  const footprint peaks[] = {streamed ? kept : input_peak(&v->A, processes),
                             footprint_sum(kept, v->others_peak)};
  f->outline.storage = storage;
  TRY(plan_run(v->comm, r, footprint_on(footprint_sum(kept, v->others), processes), &v->table, f));
  for (int i = 0; i < LENGTH(peaks); i++) {
    TRY(budget_check((load_budget){.limit = f->plan.budget}, i ? v->largest : r->operands[0], peaks[i],
                     processes));
    f->plan.bytes = fmax(f->plan.bytes, footprint_on(peaks[i], processes));
    const double fewest = ceil(peaks[i].split / fmax(1, f->plan.budget - peaks[i].each));
    f->plan.suggested_processes = (int)fmax(f->plan.suggested_processes, fewest);
  }
  return OK;
}

/* Without sizes, the plan of a tiny problem of the same kind still finds the options that cannot work. */
static PetscErrorCode plan_in_miniature(MPI_Comm comm, const request *r, tikho_outline outline)
{
  static const double ranks[] = {1, 2};
  outline.m = outline.n = LENGTH(ranks);
  outline.targets = 1;
  tikho_grid grid = r->grid;
  grid.rank.values = ranks;
  grid.rank.count = min64(grid.rank.count, LENGTH(ranks));
  tikho_options options = r->solver;
  options.memory = INFINITY;
  return tikho_make_plan(comm, &outline, &options, &grid, &(tikho_plan){0});
}

static PetscErrorCode measure_and_plan(inventory *v)
{
  const request *r = v->request;
  TRY(measure_data(v));
  take_sizes(&v->A, &v->out->outline);
  memcpy(v->out->shape, r->shape[0] ? r->shape : v->A.shape, sizeof v->out->shape);
  TRY(measure_others(v));
  if (!v->A.m) return plan_in_miniature(v->comm, r, v->out->outline);
  const PetscErrorCode stored = plan_with_storage(v, v->A.storage);
  if (stored != TIKHO_ERR_INPUT || !v->A.streamable) return stored;
  const PetscErrorCode streamed = plan_with_storage(v, TIKHO_STREAMED);
  /* The refusal should be about the matrix as the user gave it. */
  return streamed == TIKHO_ERR_INPUT ? plan_with_storage(v, v->A.storage) : streamed;
}

PetscErrorCode preflight_create(MPI_Comm comm, const request *r, preflight *out)
{
  *out = (preflight){.outline = {.processes = (int)r->processes,
                                 .intercept = r->operand_count == 1 ? !r->no_intercept : r->intercept,
                                 .standardize = r->standardize,
                                 .bounds = r->lower || r->upper,
                                 .holdout = r->holdout[0] != NULL,
                                 .svd = r->use_svd != NULL,
                                 .folds = r->folds != NULL,
                                 .start = r->start != NULL}};
  if (!r->processes) TRY_MPI(MPI_Comm_size(comm, &out->outline.processes));
  inventory v = {.comm = comm, .request = r, .out = out};
  const PetscErrorCode outcome = measure_and_plan(&v);
  TRY(dataset_destroy(&v.table));
  return outcome;
}

PetscErrorCode preflight_accept(MPI_Comm comm, const request *r, preflight f, const input_outline *A)
{
  take_sizes(A, &f.outline);
  f.outline.targets = 1; /* at least */
  return plan_run(comm, r, 0, &(dataset){0}, &f);
}

PetscErrorCode preflight_confirm(const request *r, const loaded_problem *in, preflight *f)
{
  const tikho_outline A = matrix_outline(in->problem.A);
  if (!f->outline.m)
    take_sizes(&(input_outline){.m = A.m, .n = A.n, .nonzeros = A.nonzeros, .storage = A.storage},
               &f->outline);
  f->outline.targets = in->problem.B->columns->size;
  return plan_run(in->files.comm, r, in->files.budget.used, &in->table, f);
}
