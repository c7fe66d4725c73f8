/* What the dense algorithms share: the sides of a factorisation, products of blocks, and progress. */
#pragma once

#include "matrix/matrix.h"
#include "monitor/monitor.h"

/* Every factorisation here has the form A = Q_left M Q_right^T. */
typedef enum { LEFT, RIGHT } side;

static inline side opposite(side s)
{
  return s == LEFT ? RIGHT : LEFT;
}

/* Whole vectors on one process: entry i of vector j is values[i * count + j]. */
typedef struct {
  int64_t count;
  double *values;
} local_vectors;

#define POLL_FLOPS 2e10 /* for each process, between two polls of work that can be cut anywhere */

/* A direct method counts no iterations, and leaves alone those of any iteration that it serves. */
static inline PetscErrorCode poll_fraction(monitor *m, double fraction)
{
  return monitor_poll(m, m ? m->progress.iterations : 0, fraction);
}

/* Begins the next stage of a section, which takes this fraction of all that is left. Not collective. */
static inline void next_stage(section *s, double fraction)
{
  s->done += s->share;
  s->share = fraction * (1 - s->done);
}

/* Makes Y = op(A) X. Under a monitor, a long product goes in batches of columns, with polls between them. */
PetscErrorCode polled_product(const matrix *A, orientation op, const block *X, monitor *m, block *Y);

/* The same for a block F. Whichever of X and Y meets F's columns is dealt out evenly. */
PetscErrorCode block_product(const block *F, orientation op, const block *X, monitor *m, block *Y);
/* Y <- Y + scale F X */
PetscErrorCode block_add_product(double scale, const block *F, const block *X, monitor *m, block *Y);
/* Makes Y = |op(F)| |X|: the size of the terms in each entry of the product. */
PetscErrorCode block_product_levels(const block *F, orientation op, const block *X, monitor *m, block *Y);
