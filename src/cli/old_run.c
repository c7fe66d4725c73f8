/* A finished run of release 0.1.0 has no hash of its inputs, but its x and its residual must still give b. */
#include "cli/resume.h"
#include "matrix/probes.h"

/* Of the terms that A x sums, and of b: above their rounding errors, on any CPU and process count. */
static const double TOLERANCE = 1e-11;

static PetscErrorCode check_residual(const char *directory, loaded_problem *in)
{
  const matrix *A = in->problem.A;
  EMPTY_BLOCK(x);
  EMPTY_BLOCK(misfit);
  EMPTY_BLOCK(residual);
  EMPTY_BLOCK(B);
  TRY(matrix_to_block(in->problem.B, A->rows, &B));
  const vector_role role = {.along = "rows", .targets = B.width};
  TRY(read_onto(&in->files, path_join(directory, "residual.npy").text, A->rows, role, &residual));
  TRY(apply_run(&in->files, directory, A, B.width, in->problem.intercept, &x, &misfit));
  block_add(1, &residual, &misfit);
  block_add(-1, &B, &misfit);

  EMPTY_BLOCK(terms);
  TRY(probe_term_sizes(A, &x, &terms));
  for (int64_t k = 0; k < block_local_size(&B); k++) terms.values[k] = hypot(terms.values[k], B.values[k]);
  SCRATCH(double, misfits, B.width);
  SCRATCH(double, sizes, B.width);
  TRY(block_column_norms(&misfit, misfits));
  TRY(block_column_norms(&terms, sizes));
  for (int64_t t = 0; t < B.width; t++)
    if (!(misfits[t] <= TOLERANCE * sizes[t])) return refuse("its x no longer gives its residual");
  return OK;
}

PetscErrorCode old_run_compare(const request *r, const folder *f, loaded_problem *in, const char **unchecked)
{
  *unchecked = "the input files";
  if (!(f->earlier_files & 1)) return OK; /* the first is x.npy, which a run that chose nothing lacks */
  const bool others = r->use_svd || request_files(r, (const char *[MAX_FILES]){0}) > r->operand_count;
  *unchecked = others ? "input files other than A and b" : NULL;
  const PetscErrorCode outcome = check_residual(f->path, in);
  if (outcome != TIKHO_ERR_INPUT) return outcome;
  return refuse("%s holds a finished run, but A or b has changed since (%s); --overwrite replaces it",
                f->path, tikho_message());
}
