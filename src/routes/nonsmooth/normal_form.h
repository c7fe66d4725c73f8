/* Equations of few unknowns in the form of A^T A and L^T L, whole on every process. */
#pragma once

#include "monitor/monitor.h"
#include "routes/nonsmooth/objective.h"

/* A row of D: weight (x[next] - x[cell]). The weight is 0 at the boundary. */
typedef struct {
  int64_t next;
  double weight;
} difference;

typedef struct {
  unknowns all;
  double *gram, *penalty;  /* n x n. The latter is NULL for the identity */
  difference *differences; /* n x axes */
  double typical;          /* the mean of the diagonal of A^T A, or 1 if that is 0 */
  double *vectors;         /* what `all` points to */
} normal_form;

/* Destroy it after a stop too. */
PetscErrorCode normal_form_create(const equations *e, monitor *m, normal_form *f);
/* Not collective. */
void normal_form_destroy(normal_form *f);
