/* Driving a route through the fit interface, as the solver does. */
#pragma once

#include "routes/route.h"
#include "support/reference.h"

/* Sparse equations from whole row-major arrays. The norm of A should be near 1. */
equations equations_of(int64_t m, int64_t n, const double *A, int64_t targets, const double *B);
void release_equations(equations *e);

/* A fit that knows sigma_max. */
fit *started_fit(const route *r, const equations *e, const demand *d);
void reach(fit *f, int64_t count, const tikho_point *points);
/* A new fit that has read the checkpoint of the old one, which it destroys. */
fit *resumed_fit(fit *old, const route *r, const equations *e, const demand *d);
/* A run that is resumed from a checkpoint after every advance must give an unbroken run's very bits. */
void check_resumption(const route *r, const equations *e, const demand *d, int64_t count,
                      const tikho_point *points);

/* Every target at every point. */
table evaluated(fit *f, const equations *e, quantity_set wanted, int64_t count, const tikho_point *points);
double *solution_at(fit *f, const equations *e, int64_t target, tikho_point point);

/* |A x - b|^2, or |x|^2 */
double squared_residual(int64_t m, int64_t n, const double *A, const double *x, const double *b);
double squared_norm(int64_t n, const double *x);
