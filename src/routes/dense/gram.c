/* When the Gram matrix may stand in for A. Forming it costs x a relative error of eps sigma_1^2 /
 * (sigma_n^2 + alpha), and eps sigma_1^2 / (sigma_k^2 - sigma_k+1^2) at a truncation. The first must be
 * negligible at alpha = 0, and so for every alpha, for the whole spectrum and for what the rules see. */
#include "routes/dense/reduction.h"

#include <float.h>

static double tolerated_loss(const demand *d)
{
  return d->automatic ? fmin(d->tol, 1e-6) / 10 : fmin(d->tol, 1e-4);
}

/* Centring cancels in products with A, so the columns' own norms count if they are larger. */
double reduction_loss(const reduction *r, double gain)
{
  const double sigma_max = svd_largest(&r->core);
  const double loss = DBL_EPSILON * fmax(sigma_max, largest_norm(&r->origin)) * gain;
  return r->path == PATH_GRAM ? loss * sigma_max * gain : loss;
}

int64_t gram_expected_rank(const reduction *r)
{
  int64_t nonzero = 0;
  for (int64_t j = 0; j < r->origin.columns; j++) nonzero += r->norms[j] > 0;
  return min64(nonzero, r->origin.most);
}

PetscErrorCode gram_begin(reduction *r, const char **why)
{
  const equations *e = r->e;
  *why = gram_unsuited(e->A->rows->size, e->A->columns->size, e->A->rows->processes, e->A->storage, e->L);
  if (*why) return OK;
  TRY(condenser_create(GRAM_MATRIX, e->A, NULL, e->scales.occupied.values, &r->condenser));
  bool promising = true;
  if (r->d.automatic)
    TRY(condenser_sample(&r->condenser, gram_expected_rank(r), DBL_EPSILON / tolerated_loss(&r->d),
                         &promising));
  if (!promising) *why = "a sample of A is too ill-conditioned";
  return OK;
}

static bool separated(const reduction *r, int64_t rank, double least_gap)
{
  if (rank <= 0 || rank >= svd_count(&r->core)) return true;
  const double above = r->core.sigma[rank - 1], below = r->core.sigma[rank];
  return (above - below) * (above + below) >= least_gap;
}

const char *gram_objection(const reduction *r, const fit_goal *goal)
{
  const int64_t count = svd_count(&r->core);
  const double least = count ? r->core.sigma[count - 1] : 1;
  const double least_gap = reduction_loss(r, 1) / tolerated_loss(&r->d); /* between squares */
  if (least == 0 || least * least < least_gap) return "A is too ill-conditioned";
  bool apart = true;
  for (int64_t i = 0; i < goal->count; i++) apart = apart && separated(r, goal->points[i].rank, least_gap);
  return apart ? NULL : "singular values are too close at a truncation";
}
