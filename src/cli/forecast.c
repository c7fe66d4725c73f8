/* The plan, from headers alone: a job should fail in its first seconds or not at all. */
#include "cli/values.h"
#include "cli/workload.h"
#include "problem/named_penalties.h"
#include "report/report.h"

/* A real run makes no counting pass over text, which would cost as much as reading it. */
static input_options probing(const request *r, bool vectors)
{
  return (input_options){.vectors = vectors,
                         .allow_infinite = true,
                         .headers_only = !r->dry_run,
                         .conventions = r->table.conventions};
}

static PetscErrorCode probe_gallery(const request *r, forecast *f, input_outline *A)
{
  tikho_outline built = {0};
  TRY(gallery_outline(&r->gallery, &built, A->shape));
  A->m = built.m;
  A->n = built.n;
  A->nonzeros = built.nonzeros;
  A->storage = built.storage;
  A->streamable = built.storage == TIKHO_DENSE;
  f->outline.targets = built.targets;
  return OK;
}

static PetscErrorCode probe_table(MPI_Comm comm, const request *r, forecast *f, input_outline *A)
{
  if (r->dry_run) return dataset_probe(comm, r->operands[0], &r->table, A, &f->outline.targets);
  TRY(input_probe(comm, r->operands[0], probing(r, false), A));
  *A = (input_outline){0};
  return OK;
}

static PetscErrorCode probe_pair(MPI_Comm comm, const request *r, forecast *f, input_outline *A)
{
  input_outline B;
  TRY(input_probe(comm, r->operands[0], probing(r, false), A));
  if (!A->m) return input_probe(comm, r->operands[1], probing(r, true), &B);
  TRY(input_probe(comm, r->operands[1], (input_options){.vectors = true, .conventions = r->table.conventions},
                  &B));
  f->outline.targets = B.m == A->m ? B.n : 1;
  return check_pair(r->operands, A, &B);
}

/* Finds the other files now, and checks the sizes that are known. */
static PetscErrorCode probe_others(MPI_Comm comm, const request *r, const tikho_outline *o)
{
  double number;
  const struct {
    const char *name;
    int64_t length; /* 0 when the reader or the solver must judge */
    const char *along;
    bool skip;
  } files[] = {
      {r->weights, o->m, "rows", false},
      {r->sigma, o->m, "rows", false},
      {r->folds, o->m, "rows", false},
      {r->prior, o->n, "columns", r->prior && read_number(r->prior, &number)},
      {r->lower, o->n, "columns", r->lower && read_number(r->lower, &number)},
      {r->upper, o->n, "columns", r->upper && read_number(r->upper, &number)},
      {r->truth, o->n, "columns", false},
      {r->recover, o->n, "columns", r->recover && !strcmp(r->recover, CHECKERBOARD)},
      {r->holdout[0], 0, NULL, false},
      {r->holdout[1], 0, NULL, false},
  };
  for (int i = 0; i < LENGTH(files); i++) {
    if (!files[i].name || files[i].skip) continue;
    input_outline found;
    const input_options options = {
        .vectors = files[i].name != r->holdout[0], .headers_only = true, .conventions = r->table.conventions};
    TRY(input_probe(comm, files[i].name, options, &found));
    if (found.m && files[i].length && !r->table.drop_missing)
      TRY(check_vectors(files[i].name, &found,
                        (vector_role){files[i].length, files[i].along, .several = true}));
  }
  return OK;
}

static PetscErrorCode probe_penalty(MPI_Comm comm, const request *r, tikho_outline *o)
{
  for (int i = 0; i < r->penalty.count; i++) {
    const char *name = r->penalty.terms[i].name;
    o->penalty |= strcmp(name, "identity") != 0;
    if (penalty_named(name)) continue;
    input_outline L;
    if (input_probe(comm, name, (input_options){.headers_only = true, .conventions = r->table.conventions},
                    &L))
      return refuse("--penalty takes %s or a file: %s", penalty_names(), tikho_message());
    if (L.n && o->n) TRY(check_penalty(name, &L, o->n));
  }
  return OK;
}

static PetscErrorCode plan_in_memory(MPI_Comm comm, const request *r, const input_outline *A, forecast *f)
{
  TRY(tikho_make_plan(comm, &f->outline, &r->solver, &r->grid, &f->plan));
  const double loading = A->load_bytes / f->outline.processes;
  if (loading > f->plan.budget)
    return refuse("loading %s takes %.0f MiB on each process, which may use %.0f MiB: use %.0f processes",
                  r->operands[0], loading / MEBIBYTE, f->plan.budget / MEBIBYTE,
                  ceil(A->load_bytes / f->plan.budget));
  f->plan.bytes = fmax(f->plan.bytes, loading);
  return OK;
}

static PetscErrorCode plan(MPI_Comm comm, const request *r, const input_outline *A, forecast *f)
{
  const PetscErrorCode stored = plan_in_memory(comm, r, A, f);
  if (stored != TIKHO_ERR_INPUT || !A->streamable) return stored;
  f->outline.storage = TIKHO_STREAMED;
  const PetscErrorCode streamed = tikho_make_plan(comm, &f->outline, &r->solver, &r->grid, &f->plan);
  if (streamed != TIKHO_ERR_INPUT) return streamed;
  f->outline.storage = A->storage;
  return plan_in_memory(comm, r, A, f); /* for its refusal, which is about what the user asked for */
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
  tikho_plan unused;
  return tikho_make_plan(comm, &outline, &options, &grid, &unused);
}

PetscErrorCode forecast_create(MPI_Comm comm, const request *r, forecast *out)
{
  *out = (forecast){0};
  input_outline A = {0};
  TRY(r->gallery.name         ? probe_gallery(r, out, &A)
      : r->operand_count == 1 ? probe_table(comm, r, out, &A)
                              : probe_pair(comm, r, out, &A));
  tikho_outline *o = &out->outline;
  *o = (tikho_outline){.m = A.m,
                       .n = A.n,
                       .targets = o->targets,
                       .nonzeros = A.nonzeros,
                       .storage = A.storage,
                       .processes = (int)r->processes,
                       .intercept = r->operand_count == 1 ? !r->no_intercept : r->intercept,
                       .standardize = r->standardize,
                       .bounds = r->lower || r->upper,
                       .holdout = r->holdout[0] != NULL,
                       .svd = r->use_svd != NULL};
  if (!o->processes) TRY_MPI(MPI_Comm_size(comm, &o->processes));
  memcpy(out->shape, r->shape[0] ? r->shape : A.shape, sizeof out->shape);
  TRY(probe_others(comm, r, o));
  TRY(probe_penalty(comm, r, o));
  return o->m ? plan(comm, r, &A, out) : plan_in_miniature(comm, r, *o);
}
