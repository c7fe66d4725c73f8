/* AR(1) noise. The rows of each group, in their order, are one series, in which rows k places apart have the
 * correlation rho^k. A row of weight zero keeps its place in the series, but is no row's predecessor. */
#pragma once

#include "matrix/matrix.h"
#include "problem/labels.h"

typedef struct {
  matrix *lag;    /* takes a vector to the values of each row's predecessor, or to 0 where there is none */
  block row;      /* the predecessor's global index */
  block distance; /* in places; 0 where there is no predecessor */
} series;

PetscErrorCode series_create(const block *root_weights, const labels *groups, series *out);
PetscErrorCode series_destroy(series *s);

/* The sparse W that whitens such noise, whose deviations are 1 / root_weights. */
PetscErrorCode series_whitener(const series *s, const block *root_weights, double rho, matrix **W);
