/* tikho generate. */
#include "cli/commands.h"
#include "cli/loaded_problem.h"

static const folder_kind PROBLEM_FOLDER = {
    .manifest = "problem.json",
    .files = (const char *const[]){"A.npy", "A.mtx", "b.npy", "x_true.npy", NULL},
};

static PetscErrorCode write_vector(const matrix *v, const char *path)
{
  EMPTY_BLOCK(values);
  TRY(matrix_to_block(v, NULL, &values));
  const tikho_array array = block_as_array(&values);
  return output_array(matrix_comm(v), path, "npy", &array, true, NULL);
}

static PetscErrorCode generate(MPI_Comm comm, const request *r, folder *f, loaded_problem *in)
{
  tikho_outline o = {0};
  TRY(gallery_outline(&r->gallery, &o, (int64_t[3]){0}));
  if (o.storage == TIKHO_MATRIX_FREE)
    return refuse("%s is matrix-free, so it has no entries to write", r->gallery.name);
  TRY(folder_claim(comm, r->out, &PROBLEM_FOLDER, r->fingerprint, f));
  if (!r->overwrite) TRY(folder_require_unfinished(f));

  TRY(problem_load(&(preflight){comm, r, .stream = o.storage == TIKHO_DENSE}, READ_VALUES, in));
  const tikho_problem *p = &in->problem;
  TRY(output_matrix(folder_stage(f, "A"), p->A));
  TRY(write_vector(p->B, folder_stage(f, "b.npy")));
  TRY(write_vector(p->truth, folder_stage(f, "x_true.npy")));
  const int64_t m = p->A->rows->size, n = p->A->columns->size;
  json_t *contents =
      json_pack("{so sI sI so sf}", "command", json_text(r->line), "m", (json_int_t)m, "n", (json_int_t)n,
                "shape", json_shape(p->shape), "noise_std", in->added_noise_std);
  TRY(folder_commit(f, contents));
  if (is_first_process(comm))
    printf("%s: %s (%" PRId64 " x %" PRId64 "), b.npy (noise of deviation %.4g) and x_true.npy\n", f->path,
           p->A->storage == TIKHO_SPARSE ? "A.mtx" : "A.npy", m, n, in->added_noise_std);
  return OK;
}

PetscErrorCode command_generate(MPI_Comm comm, const request *r)
{
  SCOPED(folder_release) folder f = {0};
  loaded_problem in = {0};
  const PetscErrorCode outcome = generate(comm, r, &f, &in);
  if (!is_fault(outcome)) TRY(loaded_problem_destroy(&in));
  return outcome;
}
