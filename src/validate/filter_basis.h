/* The factors g = 1 - f at many strengths, as combinations of few vectors. They are smooth in alpha, so over
 * a band of the spectrum their matrix has a low numerical rank, and sums weighted by g need only be formed
 * for a basis. Not collective. */
#pragma once

#include "fit/grid.h"

enum { MAX_BANDS = 16 };

/* Singular values [first, end), whose vectors are numbers [offset, offset + size) of the whole basis. */
typedef struct {
  int64_t first, end, offset, size;
} filter_band;

typedef struct {
  int64_t count, strengths;
  double *left; /* count x strengths */

  int bands;
  filter_band band[MAX_BANDS];
  int64_t size, widest; /* vectors in all bands, and in one */
  double *vectors;      /* count x strengths, of which each row uses its band's size */
  double *mixing; /* size x strengths, which gives `left` to 10 digits; NULL if the vectors are `left` */
} filter_basis;

/* For some strengths of the grid, without truncation. */
PetscErrorCode filter_basis_create(const spectrum *model, const grid *g, int64_t first, int64_t strengths,
                                   bool compress, filter_basis *b);
void filter_basis_destroy(filter_basis *b);
