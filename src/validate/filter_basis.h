/* The factors g = 1 - f at many strengths, as combinations of few vectors. They are smooth in alpha, so their
 * matrix has a low numerical rank, and sums weighted by g need only be formed for a basis. Not collective. */
#pragma once

#include "fit/grid.h"

typedef struct {
  int64_t count, strengths, size;
  double *left;    /* count x strengths */
  double *vectors; /* count x size; `left` itself when nothing is gained */
  double *mixing;  /* strengths x size, with left = vectors mixing^T to 10 digits in every entry; or NULL */
} filter_basis;

/* For some strengths of the grid, without truncation. */
PetscErrorCode filter_basis_create(const spectrum *model, const grid *g, int64_t first, int64_t strengths,
                                   bool compress, filter_basis *out);
void filter_basis_destroy(filter_basis *b);
