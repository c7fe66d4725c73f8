#include "solver/methods.h"

const method methods[METHODS] = {
    [SVD] = {"svd", "QR and a factored SVD: exact, for any matrix that fits as a dense one", &svd_route,
             &svd_route, true, true},
    [GRAM] = {"gram", "the same from A^T A or A A^T: faster, where A is well conditioned", &gram_route,
              &gram_route, true, true},
    [PARTIAL] = {"partial", "the leading singular triplets, by thick-restart Lanczos", &partial_route, NULL,
                 false, true},
    [LSQR] = {"lsqr", "Golub-Kahan with damping: one run for every alpha", &lsqr_route, &stacked_route, false,
              false},
};

const method saved_method = {"svd", "saved singular triplets", &saved_route, NULL, true, true};

const method equilibrated_method = {"scaled lsqr",
                                    "LSQR with equilibrated columns, one alpha at a time",
                                    &equilibrated_route,
                                    &equilibrated_route,
                                    false,
                                    false};

const method *method_named(const char *name)
{
  if (!strcmp(name, equilibrated_method.name)) return &equilibrated_method;
  for (int i = 0; i < METHODS; i++)
    if (!strcmp(methods[i].name, name)) return &methods[i];
  return NULL;
}

bool method_has_model(const method *m, const tikho_outline *outline)
{
  return m->truncates || (m == &methods[LSQR] && !outline->penalty);
}

const char *method_lacks(const method *m, const tikho_outline *outline, const demand *d)
{
  if (outline->penalty && !m->general) return "a penalty other than the identity";
  if (m->direct) return NULL;
  if (d->quantities & SET(LOO)) return "leave-one-out (the rule cv would do)";
  if (d->steps) return "gradient steps";
  if (d->truncation && d->spread) return "uncertainty under truncation";
  if (m->truncates) return NULL;
  if (d->truncation) return "a truncation";
  if (d->vectors) return "singular vectors";
  if (!method_has_model(m, outline) && d->quantities & (SET(RISK) | SET(LOG_DET)))
    return "this rule with a penalty other than the identity (gcv, rgcv or cv would do)";
  return NULL;
}

tikho_entry tikho_method(int index)
{
  if (index == 0) return (tikho_entry){"auto", "the fastest that fits in memory and serves the request"};
  return index > 0 && index <= METHODS ? (tikho_entry){methods[index - 1].name, methods[index - 1].summary}
                                       : (tikho_entry){0};
}
