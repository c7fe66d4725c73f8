#include "matrix/given.h"

#include "parallel/random.h"

/* Digests are saved with runs and checkpoints, and depend on these names. */
static const struct {
  const char *name;
  size_t offset;
} FIELDS[] = {
    {"A", offsetof(tikho_problem, A)},
    {"b", offsetof(tikho_problem, B)},
    {"the vector of weights", offsetof(tikho_problem, weights)},
    {"the prior", offsetof(tikho_problem, prior)},
    {"the lower bound", offsetof(tikho_problem, lower)},
    {"the upper bound", offsetof(tikho_problem, upper)},
    {"the vector of folds", offsetof(tikho_problem, folds)},
    {"the held-out matrix", offsetof(tikho_problem, holdout_A)},
    {"the held-out b", offsetof(tikho_problem, holdout_B)},
    {"the truth", offsetof(tikho_problem, truth)},
    {"the model to recover", offsetof(tikho_problem, model)},
    {"the saved U", offsetof(tikho_problem, U)},
    {"the saved sigma", offsetof(tikho_problem, sigma)},
    {"the saved V", offsetof(tikho_problem, V)},
    {"the vector of groups", offsetof(tikho_problem, row_groups)},
    {"the mask", offsetof(tikho_problem, mask)},
    {"the vector of column groups", offsetof(tikho_problem, column_groups)},
    {"the matrix of covariates", offsetof(tikho_problem, covariates)},
    {"the matrix of held-out covariates", offsetof(tikho_problem, holdout_covariates)},
};

static int term_count(const tikho_problem *p)
{
  return p->penalty && p->penalty_terms > 0 ? p->penalty_terms : 0;
}

int given_count(const tikho_problem *p)
{
  return LENGTH(FIELDS) + term_count(p) +
         (p->covariance && p->covariance_blocks > 0 ? p->covariance_blocks : 0);
}

const matrix *given_matrix(const tikho_problem *p, int index, const char **name)
{
  const int term = index - LENGTH(FIELDS), part = term - term_count(p);
  if (name) *name = term < 0 ? FIELDS[index].name : part < 0 ? "the penalty" : "the covariance";
  if (term < 0) return *(const matrix *const *)((const char *)p + FIELDS[index].offset);
  return part < 0 ? p->penalty[term].L : p->covariance[part];
}

PetscErrorCode given_digest(const tikho_problem *p, uint64_t *digest)
{
  *digest = random_bits(p->intercept, p->standardize);
  for (int axis = 0; axis < LENGTH(p->shape); axis++) *digest = random_bits(*digest, p->shape[axis]);
  for (int t = 0; t < p->penalty_terms; t++) {
    const tikho_penalty *term = &p->penalty[t];
    *digest = random_stream(*digest + row_digest(t, 1, NULL, &term->weight), term->name ? term->name : "");
    const tikho_axis *axis = p->weight_axes ? &p->weight_axes[t] : &(tikho_axis){0};
    if (axis->automatic || axis->count)
      *digest = hash_numbers(mix_bits(*digest + 1), axis->count, axis->values);
  }
  const uint64_t spacing = row_digest(0, LENGTH(p->spacing), NULL, p->spacing);
  if (p->spacing[0] != 0 || p->spacing[1] != 0 || p->spacing[2] != 0)
    *digest = random_stream(*digest + spacing, "spacing");
  for (int64_t u = 0; u < p->unpenalized_count; u++)
    *digest = random_stream(random_bits(*digest, p->unpenalized[u]), "unpenalised");
  if (p->ar1 != 0) *digest = random_stream(*digest + row_digest(0, 1, NULL, &p->ar1), "ar1");
  for (int i = 0; i < given_count(p); i++) {
    const char *name;
    const matrix *M = given_matrix(p, i, &name);
    uint64_t part;
    TRY(matrix_digest(M, &part));
    if (M) *digest = random_stream(mix_bits(*digest) + part, name);
  }
  return OK;
}
