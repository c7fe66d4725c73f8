/* The thin SVD of a dense matrix of any shape, factored or explicit. Coordinates, in either basis, are blocks
 * on `modes` with a column for each vector. */
#pragma once

#include "dense/blocks.h"

typedef struct {
  layout *space[2]; /* the rows and the columns of the matrix */
  layout *modes;    /* the triplets, dealt out evenly */
  double *sigma;    /* descending, on every process */
  block vectors[2]; /* U and V, once they are formed */
  struct factors *factors;
  monitor *monitor; /* polled while it is computed, and while many vectors are formed; or NULL */
} svd;

/* Uses up A, which is released as early as it can be. V follows `columns`, or is dealt out evenly. */
PetscErrorCode svd_compute(block *A, const layout *columns, monitor *m, svd *out);
/* The same in two parts. The first does not poll, and the second goes on from wherever the SVD has come. */
PetscErrorCode svd_begin(block *A, const layout *columns, monitor *m, svd *out);
PetscErrorCode svd_finish(svd *s);
/* Replaces U by a basis that it takes over. Not collective. */
void svd_set_left(svd *s, block *U);
/* Takes over U and V, and copies sigma. */
PetscErrorCode svd_from_triplets(block *U, const double *sigma, block *V, svd *out);
void svd_destroy(svd *s);

static inline int64_t svd_count(const svd *s)
{
  return s->modes->size;
}

static inline double svd_largest(const svd *s)
{
  return svd_count(s) ? s->sigma[0] : 0;
}

/* How many values lie above the level. */
int64_t svd_count_above(const svd *s, double level);
/* Forgets all but the leading triplets. */
PetscErrorCode svd_truncate(svd *s, int64_t count);

/* Makes Y = U C or V C, and C = U^T Y or V^T Y. */
PetscErrorCode svd_lift(svd *s, side which, const block *C, block *Y);
PetscErrorCode svd_project(svd *s, side which, const block *Y, block *C);
/* Makes C as svd_project does, and takes its lift off Y. */
PetscErrorCode svd_deflate(svd *s, side which, block *Y, block *C);
/* Forms s->vectors[which], unless it is there. */
PetscErrorCode svd_form(svd *s, side which);

/* Writes an SVD that is finished or under way; or makes one, without a monitor, on the given layouts and
 * reads it. */
PetscErrorCode svd_store(svd *s, const layout *rows, const layout *columns, store *file);
