/* How far the rows and the columns of the equations differ in size. A method whose errors are relative to the
 * whole matrix loses the light rows and the small columns, so routes and the final check look here first.
 * A zeroed struct says that all are alike. */
#pragma once

#include "problem/moments.h"

/* Sizes within this factor are alike: ignoring the difference costs four digits at most. */
#define UNEVEN 1e4

typedef struct {
  /* The size of each weighted row over that of the median row, with the columns' own scales taken out. An
   * empty row has 0. The block has no values unless the rows are uneven. */
  block rows;
  double heaviest, lightest; /* of the rows that are not empty */
  block unweighted; /* the same without the weights, if uneven; kept only until the equations are made */
  bool uneven_weights;
  block occupied; /* 0 for a row of the equations that is empty, else 1; no values if none is known to be */

  /* The same by the rows' plain norms, in which a row is also heavy if it holds a huge entry of a sparse
   * column. The block has no values unless some row is heavy in that sense. */
  block norms;

  /* The norm of each column of the equations' A, centred if that is, where no row counts for more than the
   * median row. Estimates when A is matrix-free, or when centring has been among uneven rows. */
  block columns;
  double column_span; /* the largest over the smallest that is not zero */
} scales;

/* row_scale has the root of each local row's weight, or is NULL. Fills all that concerns the rows. */
PetscErrorCode scales_measure_rows(const matrix *A, const moments *m, const double *row_scale, scales *out);
/* Fills `occupied`, and uses up the sizes of the rows in m. A centred row of zeros is not empty. */
PetscErrorCode scales_find_empty_rows(moments *m, const double *row_scale, bool centred, scales *out);
/* Counts the rows whose scale is now 0 as empty. */
PetscErrorCode scales_drop_rows(scales *s, const double *row_scale);
void scales_destroy(scales *s);

/* Such a row does not affect x, whatever its datum. */
static inline bool is_empty_row(const scales *s, int64_t i)
{
  return s->occupied.values && s->occupied.values[i] == 0;
}

/* Whether some rows are far above the median row, as a pinned constraint is. */
static inline bool has_heavy_rows(const scales *s)
{
  return s->heaviest > UNEVEN;
}

/* The same, or some are far below it. */
static inline bool has_uneven_rows(const scales *s)
{
  return s->heaviest > UNEVEN * s->lightest;
}

static inline bool has_uneven_columns(const scales *s)
{
  return s->column_span > UNEVEN;
}
