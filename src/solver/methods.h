/* The methods that a user can name, and what each can serve. Not collective. */
#pragma once

#include "choose/rule.h"
#include "routes/route.h"

typedef struct {
  const char *name, *summary;
  const route *route;
  const route *general; /* for a penalty other than the identity, or NULL */
  bool direct;          /* finds the whole spectrum */
  bool truncates;       /* finds singular triplets */
} method;

enum { SVD, GRAM, PARTIAL, LSQR, METHODS };
extern const method methods[METHODS];
extern const method saved_method;        /* the only one for a problem that brings its triplets */
extern const method equilibrated_method; /* what lsqr turns into where the sizes differ too much */

/* Knows that last one too, whose name only checkpoints use. */
const method *method_named(const char *name);

/* Whether its fit describes itself by singular values, or estimates of them. */
bool method_has_model(const method *m, const tikho_outline *outline);

/* What the method lacks for this work, as words that follow "cannot serve"; NULL if nothing. */
const char *method_lacks(const method *m, const tikho_outline *outline, const demand *d);
