#include "plan/methods.h"

static const route *const routes[] = {&svd_route,      &gram_route,         &partial_route, &lsqr_route,
                                      &stacked_route,  &equilibrated_route, &factor_route,  &krylov_route,
                                      &interior_route, &primal_dual_route};

tikho_entry tikho_method(int index)
{
  static const tikho_entry methods[] = {
      {"auto", "the fastest that fits in memory and can do what is asked"},
      {"svd", "QR and a factored SVD: exact, for any matrix that fits as a dense one"},
      {"gram", "the same from A^T A or A A^T: faster, where A is well conditioned"},
      {"partial", "the leading singular triplets, by thick-restart Lanczos"},
      {"lsqr", "Golub-Kahan with damping: one run for every alpha"},
      {"factor",
       "a sparse Cholesky factorisation for each alpha, where A and L are sparse and the fill is small"},
      {"interior", "for tv and l1: an interior-point method, for few unknowns at any condition"},
      {"pdhg", "for tv and l1: a primal-dual iteration on products with A"},
  };
  return index >= 0 && index < LENGTH(methods) ? methods[index] : (tikho_entry){0};
}

const route *route_of_method(const char *method, const tikho_outline *outline)
{
  const route *first = NULL;
  for (int i = 0; i < LENGTH(routes); i++) {
    if (strcmp(routes[i]->method, method) != 0) continue;
    if (!outline->penalty || routes[i]->offers & PENALTY_MATRIX) return routes[i];
    if (!first) first = routes[i];
  }
  return first;
}

const route *route_named(const char *name)
{
  for (int i = 0; i < LENGTH(routes); i++)
    if (!strcmp(routes[i]->name, name)) return routes[i];
  return NULL;
}

const char *route_lacks(const route *r, const tikho_outline *outline, const demand *d)
{
  const struct {
    bool wanted;
    capability needed;
    const char *words;
  } needs[] = {
      {outline->nonsmooth, NONSMOOTH, "the penalties tv and l1"},
      {outline->penalty, PENALTY_MATRIX, "a penalty other than the identity"},
      {d->quantities & SET(LOO), LEVERAGES, "leave-one-out"},
      {d->steps, DIRECT, "gradient steps"},
      {d->truncation && d->uncertainty, DIRECT, "uncertainty under truncation"},
      {d->truncation, TRIPLETS, "a truncation"},
      {d->vectors, TRIPLETS, "singular vectors"},
      {d->quantities & SET(RISK), isnan(d->least_alpha) ? SPECTRUM | PATHS : SPECTRUM,
       "this rule on this grid with a penalty other than the identity (gcv, rgcv and cv work)"},
      {d->quantities & SET(LOG_DET), SPECTRUM,
       "this rule with a penalty other than the identity (gcv, rgcv and cv work)"},
  };
  if (r->offers & FACTOR && outline->storage != TIKHO_SPARSE)
    return "an A that is not stored as a sparse matrix";
  if (r->offers & NONSMOOTH && !outline->nonsmooth) return "a penalty without tv or l1";
  for (int i = 0; i < LENGTH(needs); i++)
    if (needs[i].wanted && !(r->offers & needs[i].needed)) return needs[i].words;
  return NULL;
}
