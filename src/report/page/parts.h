/* The parts of a run's page, as JSON of bounded size. They show the first target. */
#pragma once

#include "report/page/write.h"
#include "report/report.h"

enum { LONGEST_NAME = 200 };

/* The grid, thinned along each axis but never of the chosen point. Not collective. */
PetscErrorCode page_add_sweep(const tikho_result *result, json_t *page);

/* x as "coefficients", "images" or "lines", and the "residual". Collective. */
PetscErrorCode page_add_solution(const run *r, json_t *page);

/* The first column of an array on a grid, reduced over cells of the grid. The same on every process. */
typedef struct {
  int64_t size[3], cell[3], cells[3]; /* along each axis: entries, entries in a cell, and cells */
  int64_t count;                      /* of cells */
  double *mean, *low, *high;          /* for each cell */
} coarse;

/* With at most limit[axis] cells along each axis. Collective. */
PetscErrorCode coarse_create(MPI_Comm comm, const tikho_array *array, const int64_t size[3],
                             const int64_t limit[3], coarse *out);
void coarse_destroy(coarse *c);
