/* The test of every solution, whatever made it: the optimality conditions, from A and L themselves. It is
 * necessary, and not sufficient: see docs/accuracy.md. */
#pragma once

#include "fit/fit.h"
#include "problem/equations.h"

/* Solutions, and the problems that they are to solve. */
typedef struct {
  const equations *e;
  const block *B;             /* the pairs' targets are its columns */
  const block *lower, *upper; /* single columns; both NULL without bounds */
  selection pairs;
  const block *X;
  int64_t batch; /* how many to test at once: each takes about 2 m + 4 n doubles, over all processes */
  double spare_bytes, spare_flops; /* what each process may spend on the span of the heavy rows */
  double resolved_size;            /* over the median row's: light rows above it need no test of their own */
} candidates;

/* errors[j] is a lower estimate of the relative error of solution j, beyond what rounding explains. If there
 * are `residuals`, they are set to A X - B. */
PetscErrorCode check_optimality(const candidates *c, double *errors, block *residuals);
