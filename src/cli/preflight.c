/* The plan and the memory of a run, from headers alone: a job should fail in its first seconds or not at all.
 */
#include "cli/loaded_problem.h"
#include "problem/noise.h"
#include "problem/penalty.h"

enum {
  BATCH_VALUES = 1 << 22, /* of the solutions that a process forms at once, if there is the memory */
  USUAL_POINTS = 100      /* of an automatic grid */
};

/* What forming so many solutions at once takes beyond the one that the solver's plan counts. They are checked
 * in smaller batches, each with its residual. */
static double solutions_bytes(const tikho_outline *o, int64_t count)
{
  const double m = (double)o->m / o->processes, n = (double)o->n / o->processes;
  const double checked = fmin((double)count, fmax(4, BATCH_VALUES / (m + n)));
  return sizeof(double) * (2 * n * (double)(count - 1) + (m + 2 * n) * (checked - 1));
}

/* For --save-path, or for the page's paths of named coefficients, which only a direct route gets. */
static int64_t solutions_wanted(const preflight *f, const dataset *d)
{
  const tikho_grid *g = &f->request->grid;
  const int64_t listed =
      max64(1, g->alpha.count) * max64(1, g->rank.count + g->cutoff.count + g->steps.count);
  const int64_t points = listed > 1 || g->alpha.count ? listed : USUAL_POINTS;
  if (f->request->save_path) return points * f->outline.targets;
  const bool direct = !strcmp(f->plan.method, "svd") || !strcmp(f->plan.method, "gram");
  return d->features && direct ? min64(points, PATH_POINTS) : 1;
}

/* Divides the memory between the inputs, the solver and the results. `inputs` is what they all take on each
 * process, but the solver counts A and b itself. */
static PetscErrorCode plan_run(preflight *f, const dataset *d, double inputs)
{
  const request *r = f->request;
  tikho_outline *o = &f->outline;
  o->m = d->outline.m;
  o->n = d->outline.n;
  o->targets = d->target_count;
  o->nonzeros = d->outline.nonzeros;
  o->storage = f->stream ? TIKHO_STREAMED : d->outline.storage;
  const double counted =
      (matrix_stored_bytes(o) + sizeof(double) * (double)o->m * (double)o->targets) / o->processes;
  const double limit = r->solver.memory, reserved = fmax(0, inputs - counted) + report_bytes(d);
  tikho_outline solved = *o;
  if (r->covariance.count || r->ar1 != 0) whiten_outline(&solved, f->covariance_entries);
  f->options = r->solver;
  f->options.memory = fmax(1, limit - reserved);
  const PetscErrorCode outcome = tikho_make_plan(f->comm, &solved, &f->options, &r->grid, &f->plan);
  if (outcome == TIKHO_ERR_INPUT && reserved >= MEBIBYTE && f->plan.bytes > f->options.memory)
    return refuse("%s; names and other inputs take %.0f MiB of the %.0f MiB that each may use",
                  tikho_message(), reserved / MEBIBYTE, limit / MEBIBYTE);
  TRY(outcome);
  f->batch = max64(8, BATCH_VALUES / (1 + o->n / o->processes));
  while (f->batch > 1 && f->plan.bytes + solutions_bytes(o, f->batch) > f->options.memory)
    f->batch -= 1 + f->batch / 8;
  f->plan.bytes += reserved + solutions_bytes(o, min64(f->batch, solutions_wanted(f, d)));
  f->plan.budget = limit;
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

/* At least one, where text has not been counted yet. */
static int64_t count_covariates(const request *r, const loaded_problem *in)
{
  return max64(r->covariates || r->unpenalized, in->covariate_count + in->problem.unpenalized_count);
}

/* A real run makes no counting pass over text, which would cost as much as reading it. */
static PetscErrorCode measure_and_plan(preflight *f, loaded_problem *in)
{
  const request *r = f->request;
  const loader *files = &in->files;
  TRY(loaded_problem_destroy(in));
  TRY(problem_load(f, r->dry_run ? READ_SIZES : READ_HEADERS, in));
  f->outline = (tikho_outline){.processes = files->processes,
                               .intercept = in->problem.intercept,
                               .covariates = count_covariates(r, in),
                               .standardize = r->standardize,
                               .bounds = r->lower || r->upper,
                               .holdout = r->holdout[0] != NULL,
                               .svd = r->use_svd != NULL,
                               .folds = r->folds != NULL,
                               .start = r->start != NULL,
                               .chosen_weights = r->column_groups.count,
                               .column_groups = r->column_groups.count,
                               .weight_nodes = penalty_weight_nodes(r->penalty.count, in->weight_axes),
                               .penalty_rows = in->penalty_rows,
                               .penalty_nonzeros = in->penalty_nonzeros};
  const int64_t *shape = in->problem.shape;
  if (!r->mask && !r->unpenalized) memcpy(f->outline.shape, shape, sizeof f->outline.shape);
  for (int i = 0; i < r->penalty.count; i++) {
    const named_penalty *named = penalty_named(r->penalty.terms[i].name);
    const int64_t rows = named ? in->data.outline.n * (1 + (shape[1] > 1) + (shape[2] > 1)) : 0; /* at most */
    f->outline.chosen_weights += r->penalty.terms[i].axis.automatic;
    f->outline.penalty |= !penalty_is_plain(r->penalty.terms[i].name) && !in->vector_penalty;
    f->outline.nonsmooth |= named && named->norm != SUM_OF_SQUARES;
    if (named && named->norm != SUM_OF_SQUARES) continue;
    f->outline.penalty_rows += rows;
    f->outline.penalty_nonzeros += named ? named->least_axis * rows : 0;
  }
  f->covariance_entries = in->covariance_entries;
  if (!in->data.outline.m) return plan_in_miniature(f->comm, r, f->outline);
  TRY(plan_run(f, &in->data, footprint_on(files->held, files->processes)));
  TRY(budget_check((load_budget){.limit = files->limit}, files->largest, files->peak, files->processes));
  f->plan.bytes = fmax(f->plan.bytes, footprint_on(files->peak, files->processes));
  const double fewest = ceil(files->peak.split / fmax(1, files->limit - files->peak.each));
  f->plan.suggested_processes = (int)fmax(f->plan.suggested_processes, fewest);
  return OK;
}

PetscErrorCode preflight_create(MPI_Comm comm, const request *r, preflight *out)
{
  *out = (preflight){.comm = comm, .request = r};
  loaded_problem measured = {0};
  PetscErrorCode outcome = measure_and_plan(out, &measured);
  /* If streaming fails too, the refusal should be about the matrix as the user gave it: so plan that again.
   */
  for (int turn = 0; turn < 2 && outcome == TIKHO_ERR_INPUT && measured.data.outline.streamable; turn++) {
    out->stream = !out->stream;
    outcome = measure_and_plan(out, &measured);
  }
  TRY(loaded_problem_destroy(&measured));
  return outcome;
}

PetscErrorCode preflight_accept(void *context, const input_outline *A)
{
  preflight trial = *(const preflight *)context;
  const PetscErrorCode outcome = plan_run(&trial, &(dataset){.outline = *A, .target_count = 1}, 0);
  if (outcome != TIKHO_ERR_INPUT) return outcome;
  return refuse("%s is %" PRId64 " x %" PRId64 ": %s", trial.request->operands[0], A->m, A->n,
                tikho_message());
}

PetscErrorCode preflight_confirm(preflight *f, const loaded_problem *in)
{
  if (!f->request->host) loading_is_over();
  f->outline.covariates = count_covariates(f->request, in);
  f->covariance_entries = in->covariance_entries;
  return plan_run(f, &in->data, footprint_on(in->files.held, in->files.processes));
}
