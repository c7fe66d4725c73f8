#include "problem/noise.h"

#include "operator/operator.h"

PetscErrorCode noise_model_destroy(noise_model *n)
{
  block_destroy(&n->given_B);
  block_destroy(&n->given_covariates);
  block_destroy(&n->root_weights);
  block_destroy(&n->ones);
  labels_destroy(&n->groups);
  FREE(n->group_weights);
  TRY(series_destroy(&n->series));
  TRY(tikho_matrix_destroy(&n->whitened_A));
  return tikho_matrix_destroy(&n->W);
}

/* Beside the whitened A there are the user's, a copy while the product is formed, the user's B and residuals,
 * and W with the workspaces of its products. A block of a covariance lies on one process, as sparse rows and
 * as a factor. A product with that factor may bring all of a dense A there. */
void whiten_outline(tikho_outline *o, int64_t covariance_entries)
{
  const double m = (double)o->m, given = matrix_stored_bytes(o);
  const bool dense = storage_is_dense(o->storage);
  o->storage = product_storage(o->storage, !covariance_entries);
  const bool formed = o->storage != TIKHO_MATRIX_FREE;
  o->whitening_bytes = ((formed ? 2 : 1) * given + m * (16 * (double)o->targets + 500)) / o->processes;
  if (covariance_entries)
    o->whitening_bytes += 20 * (double)covariance_entries + 33 * m + (formed ? given : 0);
  if (o->storage == TIKHO_SPARSE) o->nonzeros *= 2;
  if (!formed && (dense || o->nonzeros))
    o->nonzeros = (dense ? o->m * o->n : o->nonzeros) + (covariance_entries ? covariance_entries : 2 * o->m);
}
