#include "report/report.h"

enum { U, SIGMA, V, FACTORS };

const folder_kind SVD_FOLDER = {
    .manifest = "svd.json",
    .files = (const char *const[]){[U] = "U.npy", [SIGMA] = "sigma.npy", [V] = "V.npy", NULL},
};

PetscErrorCode saved_svd_write(tikho_solver *solver, const run *r, folder *f)
{
  tikho_array factors[FACTORS];
  TRY(tikho_svd(solver, &factors[U], &factors[SIGMA], &factors[V]));
  for (int i = 0; i < FACTORS; i++)
    TRY(output_array(r->comm, folder_stage(f, SVD_FOLDER.files[i]), "npy", &factors[i], i == SIGMA, NULL));
  const tikho_problem *p = r->problem;
  json_t *contents =
      json_pack("{so sI sI sI sb sb sb}", "command", json_text(r->command), "m", (json_int_t)factors[U].rows,
                "n", (json_int_t)factors[V].rows, "count", (json_int_t)factors[SIGMA].rows, "intercept",
                p->intercept, "standardize", p->standardize, "weights", p->weights != NULL);
  return folder_commit(f, contents);
}

PetscErrorCode saved_svd_check(const char *directory, const tikho_problem *p, const input_outline *A,
                               bool weighted)
{
  json_auto_t *saved = NULL;
  TRY(manifest_read(directory, SVD_FOLDER.manifest, &saved));
  const int64_t m = json_integer_value(json_object_get(saved, "m")),
                n = json_integer_value(json_object_get(saved, "n"));
  if (A->m && (m != A->m || n != A->n))
    return refuse("the SVD in %s is of a %" PRId64 " x %" PRId64 " matrix, but A is %" PRId64 " x %" PRId64,
                  directory, m, n, A->m, A->n);
  const struct {
    const char *name;
    bool given;
  } options[] = {{"intercept", p->intercept}, {"standardize", p->standardize}, {"weights", weighted}};
  for (int i = 0; i < LENGTH(options); i++)
    if (json_is_true(json_object_get(saved, options[i].name)) != options[i].given)
      return refuse("the SVD in %s was saved %s --%s, and serves only runs that are too", directory,
                    options[i].given ? "without" : "with", options[i].name);
  return OK;
}
