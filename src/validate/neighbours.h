/* How alike neighbouring rows are. Results are the same on every process. */
#pragma once

#include "problem/equations.h"

/* For one column, and the steps from each row to the next. */
typedef struct {
  double squares, step_squares, rises, falls;
} neighbour_sums;

/* Sets the sums of each column. */
PetscErrorCode neighbour_sums_of(const block *b, neighbour_sums *sums);
/* The correlation of neighbours in a typical column of A, whatever its size. */
PetscErrorCode neighbour_correlation_of_columns(const equations *e, double *correlation);

/* 1 - d/2 for the statistic d of Durbin and Watson (1950), in a column of mean 0. Not collective. */
static inline double neighbour_correlation(neighbour_sums s)
{
  return s.squares > 0 ? 1 - s.step_squares / (2 * s.squares) : 0;
}
