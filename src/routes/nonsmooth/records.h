/* The solutions that have been found for one target. Each keeps its figures, and as many as there is room for
 * keep their vectors. Only the checkpoint is collective. */
#pragma once

#include "routes/nonsmooth/primal_dual.h"

typedef struct {
  double alpha;
  solution_figures figures; /* from the solve for the sweep, which later ones leave alone */
  bool traced;              /* that solve was asked for the traces */
  optimality asked, found;  /* of the last solve, which gave the vectors */
  step_sizes sizes;
  block X, P;
} record;

typedef struct {
  int64_t count;
  record *items;
  block refit; /* the last, if any, which no checkpoint holds */
  double refit_alpha;
} records;

void record_drop_vectors(record *r);
void records_destroy(records *list);

/* The one at an alpha, allowing for a grid that was computed again; or NULL. */
record *records_find(const records *list, double alpha);
/* The one with vectors whose alpha is nearest in ratio; or NULL. */
const record *records_nearest(const records *list, double alpha);
/* Finds or makes the one at an alpha, without vectors. The farthest others give up theirs, until fewer than
 * `capacity` have any. */
PetscErrorCode records_claim(records *list, double alpha, int64_t capacity, record **out);

PetscErrorCode records_checkpoint(records *list, const equations *e, store *file);
