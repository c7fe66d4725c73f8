/* What a residual costs. A loss rho other than the square is minimised by weights rho'(r) / 2r. Not
 * collective. */
#pragma once

#include "parallel/status.h"

typedef struct {
  tikho_entry entry;
  double (*weight)(double size); /* from |r| in deviations of the noise; NULL for the square */
} loss;

/* NULL if there is none. */
const loss *loss_named(const char *name);
