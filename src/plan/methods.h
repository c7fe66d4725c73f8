/* The table of routes, and the methods by which users name them. Not collective. */
#pragma once

#include "routes/route.h"

/* The method's first route that serves the problem's penalty, or else its first. */
const route *route_of_method(const char *method, const tikho_outline *outline);
/* NULL if there is none. */
const route *route_named(const char *name);

/* What the route lacks for this work, as words that follow "cannot handle"; NULL if nothing. */
const char *route_lacks(const route *r, const tikho_outline *outline, const demand *d);
