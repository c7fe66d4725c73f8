/* The Jacobian J = d(A x)/db, which says how much each datum pulls its own fit, as random probes show it. */
#pragma once

#include "routes/nonsmooth/objective.h"

/* Without values if there are none. */
typedef struct {
  block Z;      /* random signs, projected on the space of the data */
  block images; /* A^T Z */
} data_probes;

PetscErrorCode data_probes_create(const equations *e, int64_t count, uint64_t seed, data_probes *p);
/* Not collective. */
void data_probes_destroy(data_probes *p);

/* From J Z, and the residual in the first column of R: sets the traces and the unevenness. */
PetscErrorCode measure_influence(const equations *e, const data_probes *p, const block *JZ, const block *R,
                                 solution_figures *out);
